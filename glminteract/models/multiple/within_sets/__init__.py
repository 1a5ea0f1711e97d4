"""Likelihoods that compare rows only within sets: Cox's risk sets, and matched groups. Importing registers them."""

from glminteract.models.multiple.within_sets import conditional, cox

__all__ = ["conditional", "cox"]
