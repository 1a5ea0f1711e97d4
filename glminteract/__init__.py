"""Interactions in generalized linear models."""
