"""Find the coefficients that run off to infinity."""
