"""Titles, footnotes and sentences."""
