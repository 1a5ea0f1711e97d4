"""Tests of several df: of whole terms, and of all the rows of a table."""
