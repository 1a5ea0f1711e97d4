"""Sandwiches beside the effects of many units, whose whitener is an operator.

A function's directions are then one for each unit, perhaps one for each level of a second large factor, and a few for
the other columns' variation within those.

- `scores` holds the estimating equations;
- `groupings` serves clusters of whole units, and rows that are clusters of their own;
- `wide` serves the others, such as years, and `stacks` holds their blocks of the hat matrix without forming them.
"""

from dataclasses import fields

import numpy as np
import pandas as pd

from glminteract.inference.clusters.grouping import Grouping
from glminteract.inference.clusters.scores import Scores
from glminteract.inference.clusters.units.groupings import NestedGrouping, RowGrouping
from glminteract.inference.clusters.units.scores import UnitScores, whitener_for_sandwich
from glminteract.inference.clusters.units.wide import WideGrouping

__all__ = ["RowGrouping", "UnitScores", "group", "whitener_for_sandwich"]


def group(scores: Scores, name: str, clusters: pd.Categorical) -> Grouping:
    """Group the rows in the way that suits their clusters."""
    plain = Grouping.of(scores, name, clusters)
    if not isinstance(scores, UnitScores):
        return plain
    shared = {each.name: getattr(plain, each.name) for each in fields(Grouping)}
    if len(plain) == len(clusters):  # each row is a cluster, as in some surveys
        return RowGrouping(**shared)
    if scores.factor.n_levels:
        return WideGrouping(**shared)
    units, codes = scores.cells.anchor, plain.cluster_of_entry
    unit_of_entry, cluster_of_unit = scores.of_slots(units.cell), np.zeros(units.n_cells, codes.dtype)
    cluster_of_unit[unit_of_entry] = codes
    if np.array_equal(cluster_of_unit.take(unit_of_entry), codes):
        return NestedGrouping(**shared, cluster_of_unit=cluster_of_unit[scores.factor.units])
    return WideGrouping(**shared)
