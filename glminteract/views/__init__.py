"""Public objects that join a computation to its display."""
