"""Estimates along a horizontal axis: cell means over a factor, curves over a number, and event studies."""
