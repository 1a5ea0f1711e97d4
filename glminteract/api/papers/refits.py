"""How `subgroups` fits each of its formulas: by `glm` or the user's fitter, to one table or to imputed copies."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from glminteract.api.glm import glm
from glminteract.api.pool import pool
from glminteract.arrays import Array, joint_code
from glminteract.effects.subgroups.refitting import name_of_pairs
from glminteract.errors import GlmInteractError, listing
from glminteract.formula.values.table import Table, as_factor
from glminteract.models.adapters import as_model
from glminteract.models.model import Model


@dataclass(frozen=True)
class Refits:
    """All that a fit needs but its formula."""

    copies: Sequence[Any]
    family: Any
    fitter: Callable[[str, Any], Any] | None
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        if self.fitter is not None:
            _refuse_beside_fitter(self.family, self.options)

    def model(self, formula: str, added: Sequence[str] = (), pairs: Sequence[str] = ()) -> Model:
        """Fit a formula that has gained the subgroups `added`, and may have one factor for two columns' `pairs`."""
        if self.fitter is None:
            fits = [glm(formula, copy, self.family, **self._options_for(copy, pairs)) for copy in self.copies]
        else:
            fits = [self.fitter(formula, _for_fitter(copy, added)) for copy in self.copies]
        return as_model(pool(fits) if len(fits) > 1 else fits[0])

    def _options_for(self, data: Any, pairs: Sequence[str]) -> Mapping[str, Any]:
        if not pairs:
            return self.options
        context = {**(self.options.get("context") or {}), name_of_pairs(pairs): _number_pairs(data, pairs)}
        return {**self.options, "context": context}


def read_copies(data: Any) -> list[Any]:
    """Tell a list of imputed copies from one table."""
    is_copies = isinstance(data, list | tuple) and len(data) > 0 and all(np.ndim(each) == 2 for each in data)
    return list(data) if is_copies else [data]


def _number_pairs(data: Any, names: Sequence[str]) -> Array:
    table = Table(data)
    factors = [as_factor(table.series(name)) for name in names]
    codes = [factor.codes for factor in factors]
    pairs = joint_code(codes, [len(factor.categories) for factor in factors])
    return np.where(np.min(codes, axis=0) < 0, np.nan, pairs)


def _refuse_beside_fitter(family: Any, options: Mapping[str, Any]) -> None:
    unknown = [f"{name}=" for name in options if name not in inspect.signature(glm).parameters]
    if unknown:
        raise GlmInteractError(f"subgroups has no option {listing(unknown)}.")
    given = [f"{name}=" for name in options]
    if family != "gaussian":
        given.append("the family")
    if given:
        raise GlmInteractError(f"fitter= makes the whole fit, so give {listing(given)} to the model inside it.")


def _for_fitter(data: Any, added: Sequence[str]) -> Any:
    """Prepare the variables that the user's own formula lacks. Not every class of statsmodels drops their gaps."""
    if not added or not isinstance(data, pd.DataFrame):
        return data
    return reduce(_as_levels, added, data.dropna(subset=list(added)))


def _as_levels(data: pd.DataFrame, name: str) -> pd.DataFrame:
    """Give a column of pandas' own types the one that patsy reads as levels, without any that no row has."""
    if isinstance(data[name].dtype, np.dtype):
        return data
    if isinstance(data[name].dtype, pd.CategoricalDtype):
        return data.assign(**{name: data[name].cat.remove_unused_categories()})
    return data.assign(**{name: data[name].astype(object).astype("category")})
