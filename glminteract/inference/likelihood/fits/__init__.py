"""Constrained maxima of a surface."""
