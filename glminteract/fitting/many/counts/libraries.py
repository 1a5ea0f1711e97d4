"""Which genes have enough reads, and how large each library effectively is.

A few abundant genes can take much of a library, which makes all the others look lower. Most genes do not
change, so a trimmed mean of their log ratios against one reference sample measures that bias.

The filter is that of Chen, Lun and Smyth (2016), and the trimmed mean (TMM) of Robinson and Oshlack (2010).
"""

import math

import numpy as np

from glminteract.arrays import Array

LEAST_TOTAL = 15  # reads of a gene, over all samples
_LARGE_GROUP = 10  # samples; beyond this many, only a share of a group need express the gene
_SHARE_OF_LARGE_GROUP = 0.7
_LEVERAGE_ROUNDING = 1e-8  # so that one over a leverage of a third is 3 samples, not 4
_RATIO_TRIM, _ABUNDANCE_TRIM = 0.3, 0.05  # the shares that TMM leaves out at each end


def samples_needed(basis: Array) -> int:
    """Count the samples that must express a gene: about the smallest group of an orthonormal design."""
    leverage = np.sum(basis**2, axis=1)
    size = 1 / leverage.max()
    if size > _LARGE_GROUP:
        size = _LARGE_GROUP + _SHARE_OF_LARGE_GROUP * (size - _LARGE_GROUP)
    return math.ceil(size - _LEVERAGE_ROUNDING)


def is_expressed(counts: Array, min_count: float, n_samples: int) -> Array:
    """Mark the genes that reach, in `n_samples` samples, the share that `min_count` is of the median library."""
    sizes = counts.sum(axis=0)
    least_counts = min_count * (sizes / np.median(sizes))
    n_reaching = np.count_nonzero(counts >= least_counts, axis=1)
    return (n_reaching >= n_samples) & (counts.sum(axis=1) >= LEAST_TOTAL)


def norm_factors(counts: Array) -> Array:
    """Return the TMM factors, with geometric mean 1, that multiply the library sizes."""
    libraries = np.ascontiguousarray(counts.T)
    reference = _choose_reference(libraries)
    log_factors = np.array([_trimmed_log_ratio(library, reference) for library in libraries])
    return np.exp(log_factors - log_factors.mean())


def _choose_reference(libraries: Array) -> Array:
    """Return the library whose upper quartile is most typical. Of several such, take the largest."""
    sizes = libraries.sum(axis=1)
    quartiles = np.quantile(libraries, 0.75, axis=1) / sizes
    distances = np.abs(quartiles - quartiles.mean())
    return libraries[np.lexsort([-sizes, distances])[0]]


def _trimmed_log_ratio(library: Array, reference: Array) -> float:
    size, reference_size = library.sum(), reference.sum()
    in_both = (library > 0) & (reference > 0)
    library, reference = library[in_both], reference[in_both]
    if not len(library):
        return 0.0

    # Ratios and products of counts rank as their logarithms do, and their ties are exact.
    ratios = library / reference
    kept = np.flatnonzero(_is_central(ratios, _RATIO_TRIM) & _is_central(library * reference, _ABUNDANCE_TRIM))
    variances = (1 / library[kept] - 1 / size) + (1 / reference[kept] - 1 / reference_size)
    if not len(kept) or not variances.all():  # ties trimmed every gene, or one gene is all of both libraries
        return 0.0
    return float(np.average(np.log(ratios[kept]), weights=1 / variances) - np.log(size / reference_size))


def _is_central(values: Array, trim: float) -> Array:
    """Mark the values whose rank is not among the share `trim` at either end. Ties share their mean rank."""
    ordered = np.sort(values)
    first = math.floor(trim * len(values))
    last = len(values) - 1 - first
    low, high = ordered[first], ordered[last]
    if _mean_rank(ordered, low) < first:
        low = np.nextafter(low, np.inf)
    if _mean_rank(ordered, high) > last:
        high = np.nextafter(high, -np.inf)
    return (values >= low) & (values <= high)


def _mean_rank(ordered: Array, value: float) -> float:
    """Return the mean place, from 0, of the values that equal this one."""
    return float(ordered.searchsorted(value, "left") + ordered.searchsorted(value, "right") - 1) / 2
