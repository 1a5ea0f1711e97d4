"""statsmodels' models that are not one predictor through one link. Importing an adapter registers it."""

from glminteract.models.multiple import multinomial, ordinal, within_sets, zero_inflated

__all__ = ["multinomial", "ordinal", "within_sets", "zero_inflated"]
