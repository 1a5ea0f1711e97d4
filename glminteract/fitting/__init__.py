"""The plain `Fit` record, and the ways to get one."""
