"""Rank, null space, missing cells and separation, with their causes in words."""
