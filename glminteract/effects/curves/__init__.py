"""Results along a number: curves, their data, and where they can be told from zero."""
