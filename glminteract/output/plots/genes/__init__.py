"""Plots of chosen responses: a panel for each, or a heat map of them all."""
