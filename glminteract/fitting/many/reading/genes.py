"""What is known about each response: its annotation, the name that plots give it, and a covariate for the trend."""

import difflib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, listing, unknown
from glminteract.fitting.many.reading.matching import as_text, is_reordered, is_unlabelled
from glminteract.fitting.many.reading.matrices import Assay, as_frame
from glminteract.formula.values.table import as_array, as_numbers

# Headings of a column of symbols, in lower case and without punctuation, the likeliest first.
_SYMBOL_HEADINGS = (".*symbols?", ".*gene(short)?names?", "featurenames?", "genes?", "names?")


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The responses' ids, with a row of annotation for each."""

    ids: pd.Index
    annotation: pd.DataFrame

    @cached_property
    def _symbol_heading(self) -> str | None:
        for pattern in _SYMBOL_HEADINGS:
            for heading in self.annotation.columns:
                if re.fullmatch(pattern, "".join(filter(str.isalpha, heading.lower()))):
                    return str(heading)
        return None

    @cached_property
    def keys(self) -> dict[str, Any]:
        """The columns that name a response in a table: its id, and its symbol if there is one."""
        keys = {"response": self.ids.to_flat_index()}
        if self._symbol_heading:
            keys[self._symbol_heading] = self.annotation[self._symbol_heading].to_numpy()
        return keys

    @cached_property
    def details(self) -> dict[str, Array]:
        """The rest of the annotation."""
        return {name: column.to_numpy() for name, column in self.annotation.items() if name not in self.keys}

    @cached_property
    def titles(self) -> Array:
        """What plots call each response."""
        return best_names(pd.DataFrame(self.keys))

    def take(self, places: Array) -> "Catalogue":
        return Catalogue(self.ids[places], self.annotation.iloc[places])

    def find(self, response: Any) -> int:
        """Find one response by its id, which may be a number written as text, or else by its symbol."""
        if pd.api.types.is_hashable(response):
            for spellings in self._spellings:
                places = spellings.get_indexer_for([str(response)])
                if len(places) > 1:
                    raise GlmInteractError(
                        f"{response!r} names {len(places)} responses, whose ids are "
                        f"{listing(map(repr, self.ids[places].tolist()), most=5)}. Choose by an id that is unique."
                    )
                if places[0] >= 0:
                    return int(places[0])
        close = difflib.get_close_matches(str(response), self._spellings[0].union(self._spellings[1]), n=3)
        hint = f" Did you mean {listing(map(repr, close), last='or')}?" if close else ""
        raise GlmInteractError(
            f"Unknown response {response!r}.{hint} fit.responses lists them all; a gene with few reads is left out."
        )

    @cached_property
    def _spellings(self) -> list[pd.Index]:
        return [pd.Index([str(each) for each in self.ids.tolist()]), pd.Index(self.titles)]

    def find_all(self, responses: Any) -> Array:
        """Find one response, a list of them, or those of a result's table."""
        if isinstance(responses, pd.DataFrame):
            responses = responses.get("response", responses.index)
        if not pd.api.types.is_list_like(responses) or (isinstance(responses, tuple) and self.ids.nlevels > 1):
            responses = [responses]
        places = list(dict.fromkeys(self.find(response) for response in responses))
        if not places:
            raise GlmInteractError("No response was chosen. Pass ids, symbols, or rows of a result such as .top(6).")
        return np.array(places)


def best_names(keys: pd.DataFrame) -> Array:
    """Name each response by its symbol, the last of its key columns, and where that is blank by its id, the first."""
    ids, symbols = keys.iloc[:, 0], keys.iloc[:, -1].astype(object)
    is_blank = symbols.isna() | (symbols == "")
    return np.array([str(name) for name in symbols.mask(is_blank, ids.astype(object))], dtype=object)


def repeated_ids(names: pd.Index) -> str:
    """List the ids that occur more than once."""
    return listing(map(repr, names[names.duplicated()].unique().tolist()), most=5)


def read_annotation(genes: Any, assay: Assay) -> pd.DataFrame:
    """Return a copy of the annotation, with a row for each response, numbered from 0."""
    if genes is None and assay.genes is None:
        return pd.DataFrame(index=pd.RangeIndex(len(assay.names)))
    if genes is None:
        table = assay.genes
    elif isinstance(genes, pd.Series):
        table = _align(genes.to_frame(genes.name or "symbol"), assay.names, "genes=")
    elif hasattr(genes, "columns"):
        table = _align(as_frame(genes), assay.names, "genes=")
    else:
        raise GlmInteractError(
            f"genes= is a {type(genes).__name__}. Pass a table or a Series, indexed by the responses' ids."
        )
    assert table is not None
    return table.reset_index(drop=True).rename(columns=str).copy()


def _align(table: pd.DataFrame, names: pd.Index, what: str) -> pd.DataFrame:
    """Give each response its row: by id, in the index or a column, or by position if one side has no ids."""
    if table.index.equals(names):
        return table
    if not is_unlabelled(names):
        wanted = as_text(names)
        by_id = _index_by_id(table, wanted)
        if by_id is not None:
            by_id = by_id[by_id.index.isin(wanted)]
            if not by_id.index.is_unique:
                raise GlmInteractError(
                    f"{what} has several rows for {repeated_ids(by_id.index)}. Give each response one."
                )
            return by_id.reindex(wanted)
        if not is_unlabelled(table.index):
            raise GlmInteractError(
                f"{what} has none of the responses' ids, such as {wanted[0]!r}. Index it by them with set_index()."
            )
    if len(table) != len(names):
        raise GlmInteractError(
            f"{what} has {len(table):,} rows for {len(names):,} responses, and no ids to match them by. "
            "Give one row to each, or index both by id."
        )
    if is_reordered(names) or (is_unlabelled(names) and is_reordered(table.index)):
        raise GlmInteractError(
            f"{what} and the responses have the same row numbers in different orders. Use sort_index() to match by "
            "number, or reset_index(drop=True) to match by position."
        )
    return table


def _index_by_id(table: pd.DataFrame, wanted: pd.Index) -> pd.DataFrame | None:
    """Index a table by whichever of its index and its columns holds the most of these ids, if any does."""
    best, most_found = None, 0
    if not is_unlabelled(table.index):
        ids = as_text(table.index)
        most_found = wanted.isin(ids).sum()
        if most_found:
            best = table.set_axis(ids)
    if len(table.columns) == 1:  # that column is what was to be looked up
        return best
    for name, column in table.items():
        ids = pd.Index(column.astype(str))
        n_found = wanted.isin(ids).sum()
        # Lengths or counts hold a few numeric ids by chance, so a column of numbers must hold most of them.
        is_chance = column.dtype.kind in "iuf" and n_found <= len(wanted) / 2
        if n_found > most_found and not is_chance:
            best, most_found = table.drop(columns=name).set_axis(ids), n_found
    return best


def read_covariate(trend: Any, names: pd.Index, annotation: pd.DataFrame) -> Array:
    """Read `trend=` as one number for each response."""
    if isinstance(trend, str):
        if not len(annotation.columns):
            raise GlmInteractError(
                f"trend={trend!r} names a column of genes=, which was not given. "
                "Pass genes=, one number for each response, or trend=True to follow the mean."
            )
        if trend not in annotation:
            raise unknown("column of genes=", trend, list(annotation.columns))
        series = annotation[trend]
    elif isinstance(trend, pd.Series):
        series = _align(trend.to_frame(), names, "trend=").iloc[:, 0]
    else:
        array = as_array(trend, "trend=")
        if array.shape != (len(names),):
            raise GlmInteractError(
                f"trend= takes True, or one number for each of the {len(names):,} responses, not shape {array.shape}."
            )
        series = pd.Series(array)
    values = as_numbers(series, "trend=")
    if not np.isfinite(values).all():
        lacking = names[~np.isfinite(values)].tolist()
        raise GlmInteractError(f"trend= has no finite number for {listing(map(repr, lacking), most=4)}. Give each one.")
    return values
