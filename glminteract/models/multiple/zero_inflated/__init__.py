"""statsmodels' zero-inflated counts. Importing the adapter registers it."""

from glminteract.models.multiple.zero_inflated import adapter

__all__ = ["adapter"]
