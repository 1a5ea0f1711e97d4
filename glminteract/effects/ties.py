"""Variables that a finer one determines, as the month does post in ``trt * post + factor(month)``.

A question that sets the finer variable and leaves the coarser alone takes the coarser along. Held at its mean, or
balanced over, it would put the estimate at a point that cannot exist.

Every column is a function of a number whose values are all distinct, and every column about a patient is a function
of the patient's baseline score. So a number determines only its bands, and only if chance would not sort them so.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import special

from glminteract.arrays import Array, value_by_level
from glminteract.diagnostics.dependence import find_dependences
from glminteract.effects.query import Query, set_names
from glminteract.formula.rows import Rows
from glminteract.formula.values.variables import Variable
from glminteract.models.model import Model

_CHANCE = 0.001  # that unrelated values fall into bands
_MOST_BANDS = 2 / 3  # for each value of a number. With more, the other column is a trend in it.
_SCREENED = 500  # rows, which nearly always show that a column is no band, and have room for hundreds of bands


@dataclass(frozen=True, eq=False)
class Tie:
    """The value of `coarse` in each step of `fine`: a level of a factor, or a band of a number."""

    coarse: Variable
    fine: Variable
    levels: Array  # codes or numbers of `coarse`, by step
    gaps: Array  # rows of the last value of a band and the first of the next. A factor has none.

    def is_renaming(self, rows: Rows) -> bool:
        """Tell whether the two make the same groups, so that the data cannot say whose effect a difference is."""
        are_groups = rows.has_levels(self.coarse) and rows.has_levels(self.fine)
        return are_groups and len(np.unique(self.levels)) == len(self.levels)

    def at(self, values: Mapping[str, Array]) -> Array:
        """Return each point's step. The outer bands have no ends."""
        own = values[self.fine.name]
        return own if self.fine.is_factor else np.searchsorted(self.gaps[:, 0], own)

    def is_between(self, values: Array) -> Array:
        """Mark the values of `fine` that lie between two bands, where no row shows which they belong to."""
        return np.searchsorted(self.gaps[:, 0], values) > np.searchsorted(self.gaps[:, 1], values, side="right")


_FOUND: WeakKeyDictionary[Rows, dict[tuple[Variable, Variable], Tie | None]] = WeakKeyDictionary()


def find_ties(model: Model, names: Collection[str], given: Collection[str]) -> list[Tie]:
    """List the variables outside `given` that one of `names` determines, each tied to the coarsest that does."""
    rows, variables = model.rows, model.rows.design.variables
    if not len(rows):
        return []
    found, ties = _FOUND.setdefault(rows, {}), []
    for coarse in variables.values():
        if coarse.name in given:
            continue
        pairs = [(coarse, fine) for name, fine in variables.items() if name in names]
        found |= {pair: _find(model, *pair) for pair in pairs if pair not in found}
        own = [tie for pair in pairs if (tie := found[pair])]
        if own:
            ties.append(min(own, key=lambda tie: len(tie.levels)))
    return ties


def ties_of(model: Model, query: Query) -> list[Tie]:
    """List the variables that a query leaves alone, though those that it sets determine them."""
    return find_ties(model, set_names(model.rows, query), {*query.by, *query.at})


def followers(model: Model, query: Query) -> list[Tie]:
    return [tie for tie in ties_of(model, query) if not tie.is_renaming(model.rows)]


def gaps_along(model: Model, query: Query, name: str) -> Array:
    """Return the gaps between the bands that follow a number. A curve along it may jump there."""
    return np.concatenate([np.zeros((0, 2)), *(tie.gaps for tie in followers(model, query) if tie.fine.name == name)])


def _find(model: Model, coarse: Variable, fine: Variable) -> Tie | None:
    rows, known = model.rows, model.rows.witnesses
    pairs = known.values[coarse], known.values[fine]
    tie = _tabulate(coarse, fine, *pairs)
    if tie is None or _is_confounder(rows, coarse, fine):
        return None
    if any({coarse.name, fine.name} <= set(each.names) for each in find_dependences(rows)):
        return None  # a curve or a product, whose rows are withheld
    if known is not rows:
        others = rows.reduce(partial(_unexplained, tie), _joined)
        tie = _tabulate(coarse, fine, *_joined(pairs, others))
    return tie if tie and (rows.has_levels(fine) or _are_bands(model, tie)) else None


def _tabulate(coarse: Variable, fine: Variable, values: Array, keys: Array) -> Tie | None:
    """Return the steps, if `coarse` varies, and has one value in each level or a value of its own in each band."""
    if fine.is_factor:
        table = value_by_level(values, keys, fine.n_levels)
        return None if table is None or not np.ptp(table) else Tie(coarse, fine, table, np.zeros((0, 2)))
    for chosen in (slice(None, None, len(keys) // _SCREENED + 1), slice(None)):
        order = np.argsort(keys[chosen])
        own, along = values[chosen][order], keys[chosen][order]
        last = np.flatnonzero(own[1:] != own[:-1])
        levels, gaps = np.append(own[last], own[-1]), np.column_stack([along[last], along[last + 1]])
        if len(levels) > max(_MOST_BANDS * len(own), 2):  # a measurement, which is not worth sorting in full
            return None
        if len(np.unique(levels)) < len(levels) or not (gaps[:, 0] < gaps[:, 1]).all():
            return None
    return Tie(coarse, fine, levels, gaps) if len(gaps) and not np.isnan(along[-1] + levels.sum()) else None


def _is_confounder(rows: Rows, coarse: Variable, fine: Variable) -> bool:
    """Tell whether `coarse` is only adjusted for beside the levels' own effects, as batch is in ``trt + batch``.

    Following would credit its effect to the levels. Left alone, it makes the rows that it bears on not estimable.
    """
    terms = [set(term.names) for term in rows.design.terms]
    is_alone = all(names <= {coarse.name, fine.name} for names in terms if coarse.name in names)
    return is_alone and {fine.name} in terms and rows.has_levels(fine)


def _unexplained(tie: Tie, rows: Rows) -> tuple[Array, Array]:
    """Return the values of those rows of a partition that contradict a tie, or narrow its gaps."""
    values, keys = rows.values[tie.coarse], rows.values[tie.fine]
    is_new = (tie.levels[tie.at({tie.fine.name: keys})] != values) | tie.is_between(keys)
    return values[is_new], keys[is_new]


def _joined(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.append(first[0], second[0]), np.append(first[1], second[1])


def _are_bands(model: Model, tie: Tie) -> bool:
    """Tell whether the steps are coarser than the number, and hold too many observations to be sorted by chance."""
    rows = model.rows.witnesses
    keys = rows.values[tie.fine]
    if len(tie.levels) > _MOST_BANDS * len(pd.unique(keys)):
        return False
    counts = None if rows.counts is None else np.maximum(rows.counts, 1)
    for units in (model.settings.get("clusters"), model.settings.get("groups")):
        if isinstance(units, pd.Categorical) and len(units) == len(keys):
            of_units = value_by_level(keys, units.codes, len(units.categories))
            if of_units is not None:  # the rows of a unit only repeat its value
                keys, counts = of_units, None
                break
    sizes = np.bincount(tie.at({tie.fine.name: keys}), counts)
    log_arrangements = special.gammaln(sizes.sum() + 1) - special.gammaln(sizes + 1).sum()
    return bool(special.gammaln(len(sizes) + 1) - log_arrangements < np.log(_CHANCE))
