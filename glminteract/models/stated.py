"""A model given by its coefficients, without data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glminteract.errors import GlmInteractError, listing
from glminteract.fitting.families import read_family
from glminteract.formula.placeholders import stated_design
from glminteract.inference.covariance import Covariance, read_covariance
from glminteract.models.model import Fit


def from_coefficients(
    formula: str,
    coefficients: Mapping[str, float] | pd.Series | Sequence[float],
    *,
    levels: Mapping[str, Sequence[Any]] | None = None,
    family: Any = "gaussian",
    link: Any = None,
    cov: Any = None,
) -> Fit:
    """State a model without data, for teaching or for reading a published table.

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

    Returns
    -------
    Fit
        For `means`, `slopes`, `interaction` and the rest. Its ``params`` are the coefficients.

    Examples
    --------
    >>> coefficients = {"Intercept": -1, "z[T.1]": 0.5, "x": 0.8, "z[T.1]:x": -0.3}
    >>> model = gi.from_coefficients("~ z * x", coefficients, levels={"z": [0, 1]}, family="binomial")
    >>> gi.slopes(model, "x", by="z").table["estimate"].round(5).tolist()
    [0.8, 0.5, 0.15729, 0.1175]
    """
    design, response = stated_design(formula, {} if levels is None else levels)
    labelled = isinstance(coefficients, Mapping | pd.Series)
    try:
        given = pd.Series(coefficients, index=None if labelled else design.columns).astype(float)
    except (TypeError, ValueError):
        raise GlmInteractError(f"Give one number for each of the columns {listing(design.columns, most=40)}.") from None
    places = pd.Index([_canonical(name) for name in given.index.astype(str)])
    wanted = [_canonical(name) for name in design.columns]
    if sorted(places) != sorted(wanted) or not np.isfinite(given).all():
        absent = [
            name for name, key in zip(design.columns, wanted, strict=True) if key not in places[np.isfinite(given)]
        ]
        spare = [name for name, key in zip(given.index, places, strict=True) if key not in wanted]
        faults = [
            f"{what}: {listing(map(repr, names))}."
            for what, names in (("No value for", absent), ("Not columns", spare))
            if names
        ]
        raise GlmInteractError(
            f"{' '.join(faults)} Give one number for each of {listing(design.columns, most=40)}, "
            "and each factor's levels=."
        )
    order = places.get_indexer(wanted)
    covariance = Covariance(np.full((len(order), 1), np.nan), "none given", np.inf, why_none="no covariance was given")
    if cov is not None:
        covariance = replace(covariance, root=read_covariance(cov, list(given.index))[order], label="as stated")
    return Fit(
        design,
        read_family(family, link),
        response,
        given.to_numpy()[order],
        covariance,
        no_likelihood="a stated model has no data",
    )


def _canonical(name: str) -> str:
    """Let ``x:z[T.1]`` stand for ``z[T.1]:x``, and R's ``(Intercept)`` for ``Intercept``."""
    parts = re.split(r":(?![^\[]*\])", name.replace("(Intercept)", "Intercept").replace("^", "**"))
    return ":".join(sorted(re.sub(r"\s(?![^\[]*\])", "", part) for part in parts))
