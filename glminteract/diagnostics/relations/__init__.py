"""Whether one column of numbers was computed from others: a screen on a few rows, then proof on all."""
