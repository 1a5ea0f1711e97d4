"""Refuse values that are not read counts. Fractional counts, as estimated from transcripts, are welcome."""

import numpy as np
import pandas as pd

from glminteract.arrays import Array, Matrix, dense
from glminteract.errors import GlmInteractError, listing
from glminteract.fitting.many.reading.scales import LARGEST_LOG, is_whole, refuse_values
from glminteract.fitting.many.reading.storage import stored_values

_SAME_TOTAL = 1e-4  # relative; totals this close were scaled to be equal, and then rounded
_STEADIER_THAN_COUNTS = 0.3  # a typical variance over the mean; for counts it is 1 or more
_FEW_READS = (1, 5)  # the mean counts at which sampling makes most of the variance
_FEWEST_LOW_GENES = 50  # for their median to be sure

_UNSCALE = 'Pass the raw counts, or use gi.fit_many with transform="log2" and trend=True.'
_PASS_RAW = "Pass the raw counts (of an AnnData, perhaps by layer=), or use gi.fit_many for values on a log scale."


def check_counts(counts: Array, names: pd.Index, labels: pd.Index) -> None:
    """Refuse negative, missing, logged or normalised values, and empty libraries."""
    require_countable(counts, names, labels)
    sizes = counts.sum(axis=0)
    require_reads(sizes, labels, "at all")
    if counts.max() <= LARGEST_LOG or _are_equal(sizes):
        row, column = np.unravel_index(counts.argmax(), counts.shape)
        peak = f"{names[row]} in sample {labels[column]}"
        if not is_whole(counts):
            refuse_fractions(counts.max(), peak, sizes)
        elif counts.max() <= LARGEST_LOG and _is_too_steady(counts):
            raise _logged(counts.max(), peak)
    if not is_whole(sizes):
        means = counts.mean(axis=1)
        low = counts[(means > _FEW_READS[0]) & (means < _FEW_READS[1])]
        if len(low) >= _FEWEST_LOW_GENES and _is_too_steady(low):
            raise GlmInteractError(
                f"The small values vary less than counts of reads can, so they are normalised, as FPKM are. {_UNSCALE}"
            )


def require_countable(counts: Matrix, names: pd.Index, labels: pd.Index) -> None:
    """Refuse a negative, infinite or missing value in a matrix of genes by samples."""
    stored = stored_values(counts)
    if not (stored.min(initial=0) >= 0 and stored.max(initial=0) < np.inf):  # NaN fails both
        values = dense(counts)
        remedy = f"A count is 0 or more, and never missing: write 0 where a gene has no reads. {_PASS_RAW}"
        refuse_values(~np.isfinite(values) | (values < 0), values, names, labels, "counts", remedy)


def refuse_fractions(top: float, peak: str, sizes: Array) -> None:
    """Refuse fractional values that are logged or normalised. `peak` says where the largest, `top`, is."""
    if top <= LARGEST_LOG:
        raise _logged(top, peak)
    if _are_equal(sizes):
        raise GlmInteractError(
            f"The counts of every sample add up to {sizes.mean():,.0f}, so they are normalised, and no longer say "
            f"how many reads there were. {_UNSCALE}"
        )


def require_reads(sizes: Array, labels: pd.Index, where: str) -> None:
    """Refuse an empty library."""
    if not sizes.all():
        empty = listing(map(repr, labels[sizes == 0].tolist()), most=5)
        raise GlmInteractError(
            f"The library of {empty} is empty: it has no reads {where}. Leave it out of the samples."
        )


def _logged(top: float, peak: str) -> GlmInteractError:
    return GlmInteractError(f"The counts look logged: the largest is only {top:.3g}, for {peak}. {_PASS_RAW}")


def _are_equal(sizes: Array) -> bool:
    return bool(np.ptp(sizes) <= _SAME_TOTAL * sizes.max())


def _is_too_steady(counts: Array) -> bool:
    """Tell whether values vary less than any counts would, as rounded logarithms and FPKM do."""
    present = counts[counts.any(axis=1)]
    return bool(np.median(present.var(axis=1, ddof=1) / present.mean(axis=1)) < _STEADIER_THAN_COUNTS)
