"""From a formula and data to design columns. Knows nothing of families or fits."""
