"""Rows held by cell, so that a product with the design is a few sums."""
