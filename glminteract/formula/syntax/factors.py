"""The functions of a formula that mark a factor, order its levels and choose its coding."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, check_flags, choose, listing, spell
from glminteract.formula.syntax.codings import Scheme, contr
from glminteract.formula.values.levels import locate_levels
from glminteract.formula.values.table import as_factor, used_levels


@dataclass(frozen=True)
class Factor:
    """What ``C(...)``, ``factor(...)`` and ``relevel(...)`` return."""

    values: pd.Categorical
    scheme: Scheme = field(default_factory=Scheme)
    places: Sequence[int] = ()  # of its levels among ``levels=``, which may also list levels without rows

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """Show numpy a value for each row, or it would take the whole factor for one value."""
        return np.asarray(self.values, dtype=dtype)


def C(data: Any, contrast: Any = None, levels: Any = None, *, contrasts: Any = None, how_many: Any = None) -> Factor:
    """Mark values as a factor. patsy says `contrast` where formulaic says `contrasts`."""
    coded = data if isinstance(data, Factor) else Factor(as_factor(pd.Series(data)))
    if isinstance(levels, int):  # R's third argument
        levels, how_many = None, levels
    if levels is not None:
        coded = _in_order(coded, list(levels))
    if contrast is None:
        contrast = contrasts
    if isinstance(contrast, str):
        name = contrast.removeprefix("contr.")
        choose("coding", name, vars(contr))
        contrast = vars(contr)[name]
    if callable(contrast):
        contrast = contrast()
    if contrast is not None:
        coded = replace(coded, scheme=replace(coded.scheme, contrast=contrast))
    if how_many is not None:
        coded = replace(coded, scheme=replace(coded.scheme, how_many=how_many))
    return coded


def _in_order(coded: Factor, levels: list[Any]) -> Factor:
    own = coded.values.categories.tolist()
    places = dict(zip(own, locate_levels(levels, own), strict=True))
    for level in used_levels(coded.values).categories.tolist():
        if places[level] < 0:
            raise GlmInteractError(
                f"The level {level!r} is not among levels= ({listing(map(spell, levels))}). "
                "List it, or filter out its rows."
            )
    listed = sorted((level for level in own if places[level] >= 0), key=places.__getitem__)
    return Factor(coded.values.set_categories(listed), coded.scheme, [places[level] for level in listed])


def factor(data: Any, levels: Any = None, labels: Any = None, *, ordered: bool = False) -> Factor:
    check_flags(ordered=ordered)
    coded = C(data, contr.poly if ordered else None, levels)
    if labels is not None:
        coded = _labelled(coded, list(labels), levels)
    return replace(coded, values=coded.values.as_ordered()) if ordered else coded


def _labelled(coded: Factor, labels: list[Any], levels: Any) -> Factor:
    """Rename the levels. Those that get one label merge."""
    if len(labels) != len(coded.values.categories if levels is None else levels):
        raise GlmInteractError("labels= needs one label for each level.")
    places, distinct = pd.factorize(pd.Series(labels))
    if levels is not None:
        places = places[list(coded.places)]
    used, codes = np.unique(places, return_inverse=True)
    values = pd.Categorical.from_codes(np.append(codes, -1)[coded.values.codes], distinct[used])
    return Factor(values, coded.scheme, used.tolist())


def relevel(data: Any, ref: Any) -> Factor:
    coded = C(data)
    return replace(coded, scheme=replace(coded.scheme, first=ref))
