"""Learn a design from a formula and its training rows."""
