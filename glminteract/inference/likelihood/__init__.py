"""Tests and intervals from fits that are constrained to a null value."""
