"""Generalized least squares for thousands of responses at once, each with its own weights and gaps."""
