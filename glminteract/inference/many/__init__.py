"""Moderated tests of many responses."""
