"""Means, slopes, contrasts, term tests and regions, from any `Model`."""
