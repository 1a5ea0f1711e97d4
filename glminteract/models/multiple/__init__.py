"""statsmodels' models that are not one predictor through one link. Importing an adapter registers it."""

from glminteract.models.multiple import cox, multinomial, ordinal, zero_inflated

__all__ = ["cox", "multinomial", "ordinal", "zero_inflated"]
