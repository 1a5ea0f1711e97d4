"""Families, links and the solver, for one response or many."""
