"""What the cells of a table mean: levels, dates, and the values that look like slips."""
