"""Robust and clustered covariances, from partitions.

All sums are in coordinates of unit information, so the informations of all clusters add up to the identity.

A sandwich needs each cluster's sum of scores. A cluster may span partitions, and the clusters may be too many for one
process, so Dask brings each one's sums together. The small-sample methods also need each cluster's information, but
only of the *heavy* ones, whose leverage is not slight. Leverages add up to the rank, so those are few. A second pass
condenses each to as many rows as there are columns, at most, for an ordinary `Grouping`. Copies of their average
stand for the light clusters, as they do in memory.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glminteract.arrays import Array, Matrix, dense
from glminteract.errors import GlmInteractError
from glminteract.fitting.glm_fit import GlmFit
from glminteract.formula.values.table import as_factor
from glminteract.inference.clusters.grouping import LIGHT, MANY_LIGHT, SLIGHT_LEVERAGE, Grouping
from glminteract.inference.clusters.scores import Scores, sandwich_root
from glminteract.inference.covariance import Covariance
from glminteract.inference.sandwich import (
    FITTED_EXACTLY,
    CrossedClusters,
    blind_along,
    group_clusters,
    group_rows,
    of_one_copy,
    row_factor,
    row_meat,
    row_sandwich,
    row_squares,
    scores_of,
)
from glminteract.limits import check_limit
from glminteract.partitions.fitting.bridge import Carried
from glminteract.partitions.fitting.fit import PartitionedFit
from glminteract.partitions.reading.columns import Partition, hash_levels, mix
from glminteract.partitions.reading.rows import Encoder, Piece

_DENSE_ENTRIES = 1 << 22  # of the rows that are formed at once
_COPIES = 4  # of the heavy clusters' rows that are held at once
_LEVERAGE, _SIZE = -2, -1  # the last columns of a table of sums, after the scores


def _own_scores(fit: GlmFit) -> Scores:
    return scores_of(fit, fit.solution.whitener)


def _whitened(scores: Scores, slots: Array) -> Array:
    return dense(scores.rows(slots, np.ones(len(slots)))) @ scores.whitener


@row_sandwich.register
def _(fit: PartitionedFit, robust: Covariance, root: Matrix, cov_type: str) -> Covariance:
    meat, exact = fit.reduce(partial(_own_meat, cov_type), _add_meats)
    if len(exact):
        if robust.blind is not None:  # which holds the rows that are pinned to a bound
            exact = np.vstack([exact, np.linalg.lstsq(robust.root, robust.blind, rcond=None)[0].T])
        robust = blind_along(robust, exact, FITTED_EXACTLY)
    return replace(robust, root=sandwich_root(root, meat * row_factor(fit, cov_type)))


def _own_meat(cov_type: str, fit: GlmFit) -> tuple[Array, Array]:
    scores = _own_scores(fit)
    squares, exact = row_squares(fit, scores, cov_type)
    return row_meat(fit, scores, squares), _whitened(scores, exact)


def _add_meats(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    return first[0] + second[0], np.vstack([first[1], second[1]])


@dataclass(frozen=True)
class _Census:
    """The heavy clusters, and the light ones while they are few, in a table. The others are only summed."""

    heavy: pd.DataFrame
    light: pd.DataFrame | None
    n_light: int
    light_sums: Any  # of rows, their copies; of clusters, the products of the table's columns

    @classmethod
    def of(cls, heavy: pd.DataFrame, light: pd.DataFrame | None, n_light: int, light_sums: Any) -> "_Census":
        return cls(heavy, light if n_light < MANY_LIGHT else None, n_light, light_sums)

    def __add__(self, other: "_Census") -> "_Census":
        light = None
        if self.light is not None and other.light is not None:
            light = pd.concat([self.light, other.light])
        heavy = pd.concat([self.heavy, other.heavy])
        return _Census.of(heavy, light, self.n_light + other.n_light, self.light_sums + other.light_sums)

    @cached_property
    def listed(self) -> pd.DataFrame:
        return self.heavy if self.light is None else pd.concat([self.heavy, self.light])

    @property
    def count(self) -> int:
        return len(self.heavy) + self.n_light


class _Entries(NamedTuple):
    """Rows of some clusters."""

    cluster: Array
    rows: Array
    information: Array
    score: Array


@dataclass(frozen=True, eq=False)
class _CensusGrouping(Grouping):
    """Its first clusters are listed, and its last may stand for all others."""

    n_clusters: int = field(kw_only=True)
    all_totals: Array = field(kw_only=True)  # of the listed clusters, and then a root of the others' squares

    def __len__(self) -> int:
        return self.n_clusters

    @cached_property
    def totals(self) -> Matrix:
        return self.all_totals


@dataclass(frozen=True, eq=False)
class _CondensedScores(Scores):
    """Rows with the clusters' information and scores. They are mixtures, so they do not add up as the fit's own do."""

    fit: PartitionedFit = field(kw_only=True)

    @cached_property
    def shift(self) -> Array:
        return self.fit.reduce(_own_shift)


def _own_shift(fit: GlmFit) -> Array:
    return _own_scores(fit).shift


def _with_the_rest(
    fit: PartitionedFit, entries: _Entries, copies: Array, n_others: float, root: Array
) -> tuple[Scores, Array]:
    """Add one cluster that has the average information of so many others. Return the scores, and their clusters."""
    rank = root.shape[1]
    if n_others:
        rest = np.eye(rank) - (entries.rows.T * entries.information * copies[entries.cluster]) @ entries.rows
        information, vectors = np.linalg.eigh(rest / n_others)
        average = _Entries(np.full(rank, len(copies)), vectors.T, information.clip(0), np.zeros(rank))
        entries = _Entries(*map(np.concatenate, zip(entries, average, strict=True)))
    scores = Scores.of_rows(entries.rows, entries.information, entries.score, root)
    return _CondensedScores.like(scores, fit=fit), entries.cluster


@group_rows.register
def _(fit: PartitionedFit, root: Matrix) -> Grouping:
    census = fit.rows.over_pieces(partial(_census_of_rows, fit.carried()))
    table = census.listed.to_numpy()
    information, score, copies = table[:, -3:].T
    entries = _Entries(np.arange(len(table)), table[:, :-3], information, score)
    n_others = census.light_sums if census.light is None else 0
    scores, clusters = _with_the_rest(fit, entries, copies, n_others, root)
    labels = list(census.listed.index)
    if n_others:
        labels, copies = [*labels, None], np.append(copies, n_others)
    return Grouping(scores, "row", clusters, labels, np.ones(len(labels)), copies)


def _census_of_rows(carried: Carried, piece: Piece) -> _Census:
    fit, _ = carried.fit(piece)
    repeats, count = fit.sample.freq_weights, len(fit.rows)
    scores = of_one_copy(_own_scores(fit), repeats)
    copies = np.ones(count) if repeats is None else repeats
    entries = np.arange(count) if fit.problem.cells.is_collapsed else fit.problem.cells.slot_of_row
    is_light = scores.leverage[entries] <= LIGHT

    def table(rows: Array) -> pd.DataFrame:
        own = entries[rows]
        columns = [
            _whitened(scores, scores.slot_of_entry[own]),
            scores.information[own],
            scores.score[own],
            copies[rows],
        ]
        return pd.DataFrame(np.column_stack(columns), piece.partition.raw(rows).index)

    light = np.flatnonzero(is_light)
    return _Census.of(table(np.flatnonzero(~is_light)), table(light[:MANY_LIGHT]), len(light), copies[light].sum())


@group_clusters.register
def _(fit: PartitionedFit, root: Matrix, clusters: Mapping[str, Any]) -> tuple[list[Grouping], CrossedClusters | None]:
    groupings = [_group(fit, root, name, column) for name, column in clusters.items()]
    if len(groupings) == 1:
        return groupings, None
    census = _take_census(fit, root, list(clusters.values()))
    return groupings, CrossedClusters(census.count, partial(groupings[0].scores.sandwich, _totals(census)))


def _take_census(fit: PartitionedFit, root: Array, columns: Sequence[str]) -> _Census:
    sums = partial(_sum_clusters, fit.rows.encoder, fit.carried(), columns)
    return fit.rows.passes.reduce_by_key(sums, root.shape[1] + 2, _census_of_clusters)


def _clusters_of(partition: Partition, columns: Sequence[str]) -> tuple[Array, Array]:
    """Number the rows' clusters, and give each cluster a key that it has in every partition."""
    first, *others = map(partition.factor, columns)
    codes, keys = first.codes, _keys_of(first)
    for other in others:
        codes, keys = pd.factorize(mix(keys[codes], _keys_of(other)[other.codes]))
    return codes, keys


def _keys_of(factor: pd.Categorical) -> Array:
    return np.maximum(hash_levels(factor), np.uint64(1))  # 0 is no key


def _sum_clusters(encoder: Encoder, carried: Carried, columns: Sequence[str], partition: Partition) -> pd.DataFrame:
    scores = _own_scores(carried.fit(encoder.encode(partition))[0])
    codes, keys = _clusters_of(partition, columns)
    codes = codes[scores.row_of_entry]
    totals = dense(scores.totals(codes, len(keys))) @ scores.whitener
    sums = [np.bincount(codes, values, len(keys)) for values in (scores.leverage, scores.information)]
    return pd.DataFrame(np.column_stack([totals, *sums]), keys)


def _census_of_clusters(sums: pd.DataFrame) -> _Census:
    is_light = sums.iloc[:, _LEVERAGE] <= LIGHT
    light = sums[is_light].to_numpy(copy=True)
    light[:, _LEVERAGE] = 1  # so that the products also hold the sum of the sizes
    return _Census.of(sums[~is_light], sums[is_light], len(light), light.T @ light)


def _totals(census: _Census) -> Array:
    totals = census.listed.to_numpy(copy=True)[:, :_LEVERAGE]
    if census.light is not None:
        return totals
    return np.vstack([totals, sandwich_root(np.eye(totals.shape[1]), census.light_sums[:_LEVERAGE, :_LEVERAGE]).T])


def _group(fit: PartitionedFit, root: Array, name: str, column: str) -> Grouping:
    census, rank = _take_census(fit, root, [column]), root.shape[1]
    if census.count < 2:
        raise GlmInteractError(f"{name} has only one value. A cluster-robust covariance needs two or more.")
    totals, sums = _totals(census), census.listed.to_numpy()
    if sums[:, _LEVERAGE].max(initial=0) <= SLIGHT_LEVERAGE:  # then no cluster needs to be known by itself
        entries = _Entries(np.zeros(0, np.intp), np.zeros((0, rank)), np.zeros(0), np.zeros(0))
        labels, sizes = [], []
    else:
        entries, factor = _fetch_clusters(fit, name, column, census.listed.index.to_numpy())
        order = np.argsort(factor.codes)  # the clusters are named in the order of their labels
        totals[: len(order)] = totals[order]
        labels, sizes = list(factor[order]), list(sums[order, _SIZE])
        entries = entries._replace(cluster=np.argsort(order)[entries.cluster])
    copies, n_others = np.ones(len(labels)), census.count - len(labels)
    scores, clusters = _with_the_rest(fit, entries, copies, n_others, root)
    if n_others:
        sizes.append(census.light_sums[_LEVERAGE, _SIZE] / max(census.n_light, 1))
        labels, copies = [*labels, None], np.append(copies, n_others)
    return _CensusGrouping(
        scores, name, clusters, labels, np.array(sizes), copies, n_clusters=census.count, all_totals=totals
    )


class _Condensed(NamedTuple):
    """Weighted rows of the listed clusters, each with its residual as a last column."""

    cluster: Array  # by its place in the list
    rows: Array
    labels: dict[int, Any]

    def join(self, other: "_Condensed") -> "_Condensed":
        """Replace the rows of each tall cluster by a triangle, which has the same products of its columns."""
        cluster, rows = np.append(self.cluster, other.cluster), np.vstack([self.rows, other.rows])
        rank, heights = rows.shape[1] - 1, np.bincount(cluster)
        order, ends = np.argsort(cluster, kind="stable"), np.cumsum(heights)
        is_kept = np.ones(len(rows), bool)
        for tall in np.flatnonzero(heights > rank).tolist():
            own = order[ends[tall] - heights[tall] : ends[tall]]
            rows[own[:rank]] = np.linalg.qr(rows[own], mode="r")[:rank]
            is_kept[own[rank:]] = False
        return _Condensed(cluster[is_kept], rows[is_kept], self.labels | other.labels)


def _fetch_clusters(fit: PartitionedFit, name: str, column: str, keys: Array) -> tuple[_Entries, pd.Categorical]:
    """Return rows that have each listed cluster's information and scores, and the clusters' labels."""
    rank = fit.solution.active.rank
    subject = f"Allowing for the {len(keys):,} heaviest clusters of {name} in partitions"
    size = _COPIES * min(len(keys) * rank, len(fit.rows)) * rank
    check_limit("matrix entries", size, subject, "Use fewer columns, or fit in memory.")
    look = partial(_condense_clusters, fit.carried(), column, keys)
    cluster, rows, labels = fit.rows.over_pieces(look, _Condensed.join)
    factor = as_factor(pd.Series([labels[place] for place in range(len(keys))]))
    return _Entries(cluster, rows[:, :-1], np.ones(len(rows)), rows[:, -1]), factor


def _condense_clusters(carried: Carried, column: str, keys: Array, piece: Piece) -> _Condensed:
    scores, factor = _own_scores(carried.fit(piece)[0]), piece.partition.factor(column)
    place_of_level = pd.Index(keys).get_indexer(_keys_of(factor))  # threads cannot share an Index
    is_listed = place_of_level >= 0
    labels = dict(zip(place_of_level[is_listed].tolist(), factor.categories[is_listed], strict=True))
    condensed = _Condensed(np.zeros(0, np.intp), np.zeros((0, scores.rank + 1)), labels)

    places = place_of_level[factor.codes[scores.row_of_entry]]
    entries = np.flatnonzero((places >= 0) & (scores.information > 0))
    entries = entries[np.argsort(places[entries], kind="stable")]
    step = _DENSE_ENTRIES // (scores.rank + 1)
    for start in range(0, len(entries), step):
        chunk = entries[start : start + step]
        roots = np.sqrt(scores.information[chunk])
        weighted = _whitened(scores, scores.slot_of_entry[chunk]) * roots[:, None]
        rows = np.column_stack([weighted, scores.score[chunk] / roots])
        condensed = condensed.join(_Condensed(places[chunk], rows, {}))
    return condensed
