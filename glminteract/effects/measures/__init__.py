"""Nonlinear measures that are made from a table's rows."""
