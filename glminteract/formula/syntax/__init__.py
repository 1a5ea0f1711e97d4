"""The formula language: R's spelling and Python's, turned into expressions of columns."""
