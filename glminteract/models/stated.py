"""A model given by its coefficients."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import Estimability
from glminteract.errors import GlmInteractError, check_df, listing
from glminteract.fitting.data.reading import read_sample
from glminteract.fitting.families import read_family
from glminteract.fitting.glm_fit import GlmFit
from glminteract.formula.learning.placeholders import stated_design
from glminteract.inference.automatic import distance_tests
from glminteract.inference.covariance import Covariance, read_covariance
from glminteract.models.model import Model, Predictor
from glminteract.models.transformed import response_scale

NO_COVARIANCE = "none given"
_MOST_LISTED = 40  # columns that a refusal names: the user needs each to write the call


def from_coefficients(
    formula: str,
    coefficients: Mapping[str, float] | pd.Series | Sequence[float],
    *,
    levels: Mapping[str, Sequence[Any]] | None = None,
    family: Any = "gaussian",
    link: Any = None,
    cov: Any = None,
    df: float = np.inf,
    data: Any = None,
    context: Mapping[str, Any] | None = None,
) -> Model:
    """State a model by its coefficients: a published table, an example, or the fit of another library.

    Parameters
    ----------
    formula : str
        The model. The response may be left out.
    coefficients : dict, Series or sequence
        A value for every column, by statsmodels' names or in their order.
    levels : dict, optional
        Each factor's levels, the reference first. Other variables are numbers, and stand at 0 unless ``at``
        says otherwise.
    family, link
        As in `glm`.
    cov : DataFrame or array, optional
        The coefficients' covariance; an array follows the order of `coefficients`. Without it there are
        estimates, but no standard errors.
    df : float
        The degrees of freedom of its tests. The default gives normal tests.
    data : DataFrame or dict, optional
        The rows that the model was fitted to, in place of `levels`. They give it averages over rows and an audit.
    context : dict, optional
        As in `glm`.

    Returns
    -------
    Model
        For `means`, `slopes`, `interaction` and the rest. Its ``params`` are the coefficients.

    Examples
    --------
    >>> coefficients = {"Intercept": -1, "z[T.1]": 0.5, "x": 0.8, "z[T.1]:x": -0.3}
    >>> model = gi.from_coefficients("~ z * x", coefficients, levels={"z": [0, 1]}, family="binomial")
    >>> gi.slopes(model, "x", by="z").table["estimate"].round(5).tolist()
    [0.8, 0.5, 0.15729, 0.1175]
    """
    chosen = read_family(family, link)
    sample, diagnosis, event, fit = None, None, None, None
    if data is None:
        rows, response = stated_design(formula, {} if levels is None else levels, context)
        estimability = Estimability(rows.design)
    elif levels is not None:
        raise GlmInteractError("The data give the levels. Pass data= or levels=, not both.")
    else:
        frame, sample = read_sample(formula, data, chosen, context=context)
        # Our own fit of the same rows finds what they leave undetermined, whatever the coefficients say.
        fit = GlmFit.of(frame.rows, chosen, sample)
        diagnosis = fit.diagnose()
        rows, estimability = diagnosis.rows, Estimability.of(diagnosis)
        response, event = sample.label, sample.event
    given, order = _read_coefficients(coefficients, rows.design.columns)
    unknown = np.full((len(order), 1), np.nan)
    covariance = Covariance(unknown, NO_COVARIANCE, check_df(df), why_none="no covariance was given")
    parameters, inferences = given.to_numpy()[order], {}
    if cov is not None:
        covariance = replace(covariance, root=read_covariance(cov, list(given.index))[order], label="as stated")
        if chosen.is_discrete:
            inferences["auto"] = partial(distance_tests, covariance, parameters, fit)
    outcomes, labels = response_scale(response, chosen, event)
    return Model(
        predictors=[Predictor(estimability)],
        parameters=parameters,
        outcomes=outcomes,
        uncertainty=covariance,
        inferences=inferences,
        labels=labels,
        rows=rows,
        sample=sample,
        family=chosen,
        diagnosis=diagnosis,
        no_likelihood="a stated model has no likelihood",
        is_stated=True,
    )


def _read_coefficients(coefficients: Any, columns: list[str]) -> tuple[pd.Series, Array]:
    """Return the coefficients as given, and the position among them of each column's."""
    is_labelled = isinstance(coefficients, Mapping | pd.Series)
    try:
        given = pd.Series(coefficients, index=None if is_labelled else columns).astype(float)
    except (TypeError, ValueError):
        raise GlmInteractError(
            f"Give one number for each of the columns {listing(columns, most=_MOST_LISTED)}."
        ) from None
    keys = pd.Index([_canonical(name) for name in given.index.astype(str)])
    wanted = [_canonical(name) for name in columns]
    if sorted(keys) == sorted(wanted) and np.isfinite(given).all():
        return given, keys.get_indexer(wanted)
    absent = [name for name, key in zip(columns, wanted, strict=True) if key not in keys[np.isfinite(given)]]
    spare = [name for name, key in zip(given.index, keys, strict=True) if key not in wanted]
    faults = ""
    if absent:
        faults += f"No value for: {listing(map(repr, absent))}. "
    if spare:
        faults += f"Not columns: {listing(map(repr, spare))}. "
    raise GlmInteractError(
        f"{faults}Give one number for each of {listing(columns, most=_MOST_LISTED)}, and each factor's levels=."
    )


def _canonical(name: str) -> str:
    """Let ``x:z[T.1]`` stand for ``z[T.1]:x``, and R's ``(Intercept)`` for ``Intercept``."""
    parts = re.split(r":(?![^\[]*\])", name.replace("(Intercept)", "Intercept").replace("^", "**"))
    return ":".join(sorted(re.sub(r"\s(?![^\[]*\])", "", part) for part in parts))
