"""Tests, multiplicity and the variance prior: arrays in, arrays out."""
