"""One linear model for many responses, with their variances moderated toward a common prior."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from glminteract.arrays import Array
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.errors import GlmInteractError
from glminteract.fitting.many import blocks as blocking
from glminteract.fitting.many import prior as priors
from glminteract.fitting.many.batched import Batch, fit_batch
from glminteract.fitting.many.matrices import read_matrices
from glminteract.formula.learning import model_frame
from glminteract.formula.table import Table

FEWEST_FOR_PRIOR = 3


@dataclass(frozen=True, eq=False)
class ResponseFits:
    """The fits of many responses to one design."""

    diagnosis: Diagnosis  # which holds the rows
    root: Array  # from the coordinates of the batch to the coefficients
    batch: Batch
    names: pd.Index
    values: Array  # responses by samples, NaN where missing or of weight 0
    weights: Array | float
    variance: Array  # moderated, unless moderation is off
    df: Array
    label: str  # says what the variance is
    constant: Array
    prior: priors.Prior | None
    correlation: float | None
    notes: list[str]


def fit_responses(
    formula: str,
    samples: Any,
    responses: Any,
    weights: Any,
    block: Any,
    correlation: float | None,
    *,
    trend: bool,
    robust: bool,
    moderate: bool,
) -> ResponseFits:
    if correlation is not None and block is None:
        raise GlmInteractError("correlation= is that of samples in one block. Pass block= too.")
    table = Table(samples)
    values, names, weights, notes = read_matrices(responses, weights, table)
    per_sample = weights if weights is not None and weights.ndim == 1 else None
    frame = model_frame(formula, table, with_response=False, block=block, var_weights=per_sample)
    rows, values = frame.rows, values[:, frame.positions]
    weights = None if weights is None else weights[..., frame.positions]
    if weights is not None and not weights.all():
        values = np.where(weights > 0, values, np.nan)
    if frame.offset is not None:
        raise GlmInteractError("gi.fit_many takes no offset(). Subtract it from the responses.")
    diagnosis = Diagnosis.of_rows(rows, has_blocks=True)
    if diagnosis.df_resid <= 0:
        raise GlmInteractError(
            f"The model has as many parameters as samples ({len(rows)}), which leaves no residual df to estimate "
            "a variance from. Leave out the highest interaction, or add replicates."
        )
    root = diagnosis.basis.span.root
    basis, triangle = np.linalg.qr(rows.matrix() @ root)
    root = linalg.solve_triangular(triangle, root.T, trans="T").T
    blocks = None if block is None else frame.extras["block"].codes.astype(np.intp)
    if blocks is not None and correlation is None:
        correlation = blocking.consensus_correlation(basis, values, weights, blocks)
    batch = fit_batch(basis, values, weights, blocks, correlation or 0.0)

    usable = (batch.df > 0) & ~batch.constant
    constant = _constant(values, batch.constant)
    notes += _notes(values, constant, correlation)
    prior, variance, df, label = (
        None,
        np.where(usable, batch.variance, np.nan),
        batch.df,
        "each response's own variance",
    )
    if moderate and usable.sum() >= FEWEST_FOR_PRIOR:
        prior = priors.estimate_prior(
            batch.variance, batch.df, usable, covariate=batch.mean if trend else None, robust=robust
        )
        variance, df = priors.moderate(batch.variance, batch.df, usable, prior)
        label = (
            f"moderated by empirical Bayes ({'robust ' * robust}prior df "
            f"{np.max(prior.df):.3g}{', with a trend in the mean' * trend})"
        )
    elif moderate:
        notes.append(f"No moderation: a variance prior needs at least {FEWEST_FOR_PRIOR} responses that vary.")
    given = 1.0 if weights is None else weights
    return ResponseFits(
        diagnosis, root, batch, names, values, given, variance, df, label, constant, prior, correlation, notes
    )


def _constant(values: Array, no_residuals: Array) -> Array:
    constant = no_residuals.copy()
    constant[no_residuals] = np.fmin.reduce(values[no_residuals], axis=1) == np.fmax.reduce(
        values[no_residuals], axis=1
    )
    return constant


def _notes(values: Array, constant: Array, correlation: float | None) -> list[str]:
    notes = []
    some = np.nan_to_num(values[:: len(values) // 200 + 1])
    if some.min() >= 0 and some.max() > 30 and not (some % 1).any():
        notes.append(
            "The values look like raw counts, but the model expects log expression, such as log2 counts per million."
        )
    if constant.any():
        notes.append(f"Constant responses ({constant.sum():,}) have no tests, and are left out of the prior.")
    if correlation is not None:
        notes.append(f"Samples in one block share a correlation of {correlation:.3g}.")
    return notes
