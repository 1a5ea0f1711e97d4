"""Set a result that has no intercept beside its likelihood, which has one, and may have absorbed margins."""

from operator import itemgetter
from typing import Any

import numpy as np

from glminteract.arrays import Array
from glminteract.models.multiple.reading import Layout
from glminteract.models.multiple.within_sets.likelihood import WithinSets


def their_parameters(result: Any, likelihood: WithinSets) -> tuple[Array, Layout]:
    """Return the result's coefficients, with 0 for each column that it lacks, and their places."""
    listed = slice(1, 1 + len(result.params))
    parameters = np.zeros(len(likelihood.rows.design.columns))
    parameters[listed] = result.params
    return parameters, Layout(slice(None), listed, itemgetter(listed))
