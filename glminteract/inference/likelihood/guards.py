"""Limits that the likelihood ratio sets on a score chi-square, where that has no chi-square law.

Both failures come from an outcome that the constrained fit calls all but impossible, with a chance m. If it happened,
it adds about 1 / m to the statistic. If it did not, and the link reaches the edge of the mean's range, it still adds
about 1 / m to the information. One row on that edge then seems to fix the coefficients, and the statistic falls to 0.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.fitting.glm_fit import GlmFit

Ratios: TypeAlias = Callable[[], Array]  # gives the likelihood-ratio chi-squares, which may take a pass over the rows
Guard: TypeAlias = Callable[[Array, Ratios], Array]  # given score chi-squares, it returns those to use

_MOST_RATIO = 1.25  # of a score statistic to the likelihood ratio's. Cells of a few events stay within it.
_MOST_MARGIN = 4.0  # just above the 5% point of one df, so that such tests and their intervals are the score's own


def capped(score: Array, ratios: Ratios) -> Array:
    if not (score > _MOST_MARGIN).any():
        return score
    return np.fmin(score, _MOST_RATIO * ratios() + _MOST_MARGIN)


def floored(score: Array, ratios: Ratios) -> Array:
    """Turn to the ratio as the score collapses. In a saturated model the score is never below half the ratio."""
    return np.fmax(score, ratios() - score)


def near_ratio(score: Array, ratios: Ratios) -> Array:
    """Follow the score only down to 1 / 1.25 of the ratio, which is enough to hold the level in small cells."""
    ratio = ratios()
    return np.fmin(ratio, np.fmax(score, ratio - (_MOST_RATIO - 1) * score))


def guard_of(fit: GlmFit, *, is_automatic: bool) -> Guard | None:
    """Choose the guard of a fit's score tests. Those that the user asked for are changed only if they collapse."""
    if not can_collapse(fit):
        return capped if is_automatic else None
    return near_ratio if is_automatic else floored


def can_collapse(fit: GlmFit) -> bool:
    """Tell whether the link reaches an edge, in a model with fewer coefficients than distinct rows of its design."""
    if not fit.family.finite_bounds:
        return False
    rows = fit.rows.witnesses
    fingerprints = rows.times(np.random.default_rng(0).normal(size=len(rows.design.columns)))
    return len(pd.unique(fingerprints)) > fit.solution.basis.rank
