"""Precision weights for log counts per million (Law, Chen, Shi and Smyth 2014).

The logarithm of a small count is noisier than that of a large one. Across genes, a curve gives the root of the
residual SD from the mean log count. Read at each observation's own fitted log count, its fourth power is that
observation's variance.
"""

from dataclasses import dataclass

import numpy as np

from glminteract.arrays import CHUNK, Array
from glminteract.fitting.many.solving.batch import BatchFit
from glminteract.fitting.many.variances.smoothers import Polyline, lowess
from glminteract.fitting.many.variances.weighting import LinearModel, Weighting

_SPAN = 0.5  # the share of the genes in each local line
_LEAST_ROOT_SD = 1e-3  # keeps the weights finite where the model fits most genes exactly


@dataclass(frozen=True)
class MeanVariance:
    """Each gene's mean log2 count and the root of its residual SD, with the curve through them."""

    log_count: Array
    root_sd: Array
    curve: Polyline


def log_cpm(counts: Array, sizes: Array) -> Array:
    """Return log2 counts per million. Half a read is added to each count, and one to each library."""
    values = counts + 0.5
    values /= _millions(sizes)
    return np.log2(values, out=values)


def weigh_counts(model: LinearModel, values: Array, sizes: Array) -> tuple[Weighting, MeanVariance]:
    """Weigh each of the log counts per million, and return the curve that the weights come from."""
    weights, relation = _read_weights(model, model.fit(values), sizes)
    weighting = model.weigh(values, weights)
    if not model.estimates_noise:
        return weighting, relation
    # The curve took the samples as equal and independent. Draw it again with what is now known; once is enough.
    batch = model.fit(values, weighting.sample_weights, weighting.correlation)
    weights, relation = _read_weights(model, batch, sizes)
    return model.weigh(values, weights), relation


def _read_weights(model: LinearModel, batch: BatchFit, sizes: Array) -> tuple[Array, MeanVariance]:
    to_log_count = np.log2(_millions(sizes))
    relation = _fit_curve(batch.mean + to_log_count.mean(), batch.variance**0.25)
    weights = np.empty((len(batch.mean), len(sizes)))
    step = CHUNK // len(sizes) + 1
    for start in range(0, len(weights), step):
        genes = slice(start, start + step)
        fitted = batch.coefficients[:, genes].T @ model.basis.T
        sd = np.square(relation.curve(fitted + to_log_count))
        weights[genes] = 1 / np.square(sd)
    return weights, relation


def _fit_curve(log_count: Array, root_sd: Array) -> MeanVariance:
    curve = lowess(log_count, root_sd, _SPAN)
    # A local line can overshoot the points at an end, even to below 0.
    heights = np.maximum(curve.heights, max(root_sd.min(), _LEAST_ROOT_SD))
    return MeanVariance(log_count, root_sd, Polyline(curve.knots, heights))


def _millions(sizes: Array) -> Array:
    return (sizes + 1) / 1e6
