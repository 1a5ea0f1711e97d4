"""The public functions and results, which join a computation to its output."""
