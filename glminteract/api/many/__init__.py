"""One design for thousands of responses: the two ways to fit it, the fit, and summaries across the responses."""

from glminteract.api.many.calls import Calls, calls
from glminteract.api.many.fitting import fit_counts, fit_many
from glminteract.api.many.patterns import Patterns, patterns
from glminteract.api.many.result import ManyFit

__all__ = ["Calls", "ManyFit", "Patterns", "calls", "fit_counts", "fit_many", "patterns"]
