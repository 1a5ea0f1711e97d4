"""Fits that the user made with statsmodels."""
