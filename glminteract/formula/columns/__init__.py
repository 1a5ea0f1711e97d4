"""A design's terms, and the columns that each one makes."""
