"""Figures. matplotlib loads with the first of them."""
