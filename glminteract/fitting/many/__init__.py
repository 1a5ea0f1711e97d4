"""One linear model for many responses."""
