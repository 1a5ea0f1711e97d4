"""Fits that the user made with statsmodels. Importing an adapter registers it."""

from glminteract.models.foreign import dispatch, glms

__all__ = ["dispatch", "glms"]
