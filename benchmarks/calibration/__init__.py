"""Simulations that compare intervals and tests with the model that drew the data."""
