"""Tell values that a linear model would misread from ordinary ones.

A refusal needs two things: values larger than any logarithm or percentage, and the shape of unlogged abundances,
which is a long upper tail or a spread that grows with the level. Size alone, as of heights or times, is not enough.
Every verdict uses all the values, so none depends on the order of rows or columns.
"""

import numpy as np
import pandas as pd
from scipy import stats

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, warn

LARGEST_LOG = 40  # 2^40 is beyond any count or intensity
_LARGEST_PERCENTAGE = 100
_LARGEST_SCORE = 20  # whole numbers up to this may be ratings, dosages or rounded logarithms
_FEWEST_RESPONSES = 10  # fewer cannot show a shape
_STRAY_SHARE = 0.001  # so few large values are outliers, not the scale
_MOST_NEGATIVE = 0.25  # share of the values that subtracting a background can push below 0
_LONG_TAIL = 1.5  # the ninth decile's distance from the median, over the first decile's
_WIDE_LEVELS = 3  # the ninth decile of the responses' means, over the first
_GROWING_SPREAD = 0.5  # rank correlation of the responses' means and SDs
_POISSON = (0.7, 1.4)  # range of the typical variance over the mean, for counts without further variation
_NEAR_ZERO = 2.5  # the logarithms of one to four reads, plus one, lie below this
_FAR_FROM_ZERO = 5  # standard deviations
_VANISHING = 1e-6  # of the geometric mean; no assay measures so little, but iterative estimates of 0 end there
_RARE = 0.1  # one kind of value is rare beside another when it is under this share of its count

_REMEDIES = (
    'Pass transform="log2" to take logarithms, with zeros as missing, or transform="none" to fit the values as '
    "they are. For read counts, use gi.fit_counts."
)


def refuse_values(is_bad: Array, values: Array, names: pd.Index, labels: pd.Index, what: str, remedy: str) -> None:
    """Refuse the values marked, if any, naming the response and the sample of the first."""
    if not is_bad.any():
        return
    row, column = np.unravel_index(is_bad.argmax(), is_bad.shape)
    raise GlmInteractError(
        f"The {what} hold {values[row, column]:g}, first for {names[row]} in sample {labels[column]}. {remedy}"
    )


def is_whole(values: Array) -> bool:
    """Tell whether all values that are not missing are whole numbers."""
    return not (np.floor(values) < values).any()


def take_log2(values: Array, names: pd.Index, labels: pd.Index) -> tuple[Array, list[str]]:
    """Return the logarithms, with zeros as missing, and notes on those and on values that are all but 0."""
    remedy = "A negative value has no logarithm. Set such values to NaN, or if they are logs, leave transform= out."
    refuse_values(values < 0, values, names, labels, "responses", remedy)
    is_zero = values == 0
    note = "The responses are log2 of the values given."
    if is_zero.any():
        note += f" Zeros ({is_zero.sum():,}) count as missing."
    logs = np.log2(np.where(is_zero, np.nan, values))

    typical = np.nansum(logs) / max(np.count_nonzero(~np.isnan(logs)), 1)
    n_vanishing = np.count_nonzero(logs < typical + np.log2(_VANISHING))
    if not n_vanishing:
        return logs, [note]
    doubt = (
        f"Some values ({n_vanishing:,}) are all but 0. Their logarithms run down to {np.nanmin(logs):.0f}, and will "
        "pass for huge effects. Set them to 0, or add a small constant to all the values."
    )
    warn(doubt)
    return logs, [note, doubt]


def check_log_scale(values: Array, top: float) -> list[str]:
    """Refuse values that are evidently not on a log scale, and return a note on those that may not be.

    `top` is the largest of them.
    """
    if _has_zeros_for_missing(values, top):
        raise GlmInteractError(
            f"The responses hold {np.count_nonzero(values == 0):,} zeros, far below all their other values, so these "
            'seem to stand for missing values. Set them to NaN. If they are real, pass transform="none". '
            'Values that are not yet logged take transform="log2", and read counts gi.fit_counts.'
        )
    if not top > _LARGEST_SCORE:
        return []

    # Testing the largest value first spares nearly all logarithms the test of every value.
    are_counts = top.is_integer() and is_whole(values) and not (values < 0).any()
    if not _is_large(values, _LARGEST_SCORE if are_counts else _LARGEST_PERCENTAGE):
        return []
    if len(values) >= _FEWEST_RESPONSES and _has_unlogged_shape(values, are_counts=are_counts):
        kind = "counts" if are_counts else "abundances"
        raise GlmInteractError(
            f"The responses look like {kind} that are not on a log scale: they run up to {top:,.0f}, and the large "
            f"ones vary most. {_REMEDIES}"
        )
    if are_counts:
        return ["The values may be raw counts, but are fitted as they are. For read counts, use gi.fit_counts."]
    return []


def _is_large(values: Array, ceiling: float) -> bool:
    """Tell whether more than a few values pass the ceiling, with nothing like them below 0."""
    n_large = np.count_nonzero(values > ceiling)
    n_positive = np.count_nonzero(values > 0)
    if n_large <= _STRAY_SHARE * n_positive:
        return False
    is_one_sided = np.count_nonzero(values < -ceiling) < _RARE * n_large
    return bool(is_one_sided and np.count_nonzero(values < 0) < _MOST_NEGATIVE * values.size)


def _has_unlogged_shape(values: Array, *, are_counts: bool) -> bool:
    low, median, high = np.quantile(values[values > 0], [0.1, 0.5, 0.9])
    if high - median > _LONG_TAIL * (median - low):
        return True

    means, sds = _means_and_sds(np.where(values > 0, values, np.nan))
    if len(means) < _FEWEST_RESPONSES:
        return False
    if are_counts and _POISSON[0] < np.median(sds**2 / means) < _POISSON[1]:
        return True
    low, high = np.quantile(means, [0.1, 0.9])
    if high <= _WIDE_LEVELS * low or not np.ptp(sds):
        return False
    return bool(stats.spearmanr(means, sds).statistic > _GROWING_SPREAD)


def _has_zeros_for_missing(values: Array, top: float) -> bool:
    """Tell whether logarithms have zeros that stand apart, unlike those of log(count + 1)."""
    if not _NEAR_ZERO < top <= LARGEST_LOG:
        return False
    is_zero = values == 0
    if not is_zero.any() or is_whole(values):
        return False
    others = np.where(is_zero, np.nan, values)
    is_mixed = is_zero.any(axis=1) & ~np.isnan(others).all(axis=1)
    means, sds = _means_and_sds(others[is_mixed])
    if len(means) < _FEWEST_RESPONSES or np.median(means) < _FAR_FROM_ZERO * np.median(sds):
        return False

    # Where zeros are counts of 0, there are counts of 1 too: near 0, or tied at their sample's smallest value.
    few = _RARE * np.count_nonzero(is_zero[is_mixed])
    n_near_zero = np.count_nonzero(others < _NEAR_ZERO)
    n_tied = np.count_nonzero(others == np.fmin.reduce(others, axis=0)) - values.shape[1]
    return bool(n_near_zero < few and n_tied < few)


def _means_and_sds(values: Array) -> tuple[Array, Array]:
    """Describe the responses that have two values or more."""
    values = values[np.count_nonzero(~np.isnan(values), axis=1) >= 2]
    return np.nanmean(values, axis=1), np.nanstd(values, axis=1, ddof=1)
