"""An adapter for each class of statsmodels with one predictor. Importing one registers it."""

from glminteract.models.foreign.classes import beta, counts, gee, glms, linear, mixed

__all__ = ["beta", "counts", "gee", "glms", "linear", "mixed"]
