"""Plots of many responses: checks of the fit, volcanoes, and panels or heat maps of chosen ones."""
