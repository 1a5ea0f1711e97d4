"""`design`: a formula's columns, and the product blocks that they come in."""

import itertools
import math
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array, combinations
from glminteract.errors import listing, unknown
from glminteract.formula.columns.expansion import multiply
from glminteract.formula.columns.terms import Block, Points, Term
from glminteract.formula.learning.frame import model_frame
from glminteract.formula.rows import Rows
from glminteract.limits import check_limit
from glminteract.output.tables.sheets import Sheet, Shown
from glminteract.output.text import phrases

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWN = 400  # rows
_MOST_SHOWN = 500  # columns of a block's table
_MOST_BLOCKS = 4  # shown below a design's overview


class ProductBlock(Shown):
    """The columns of one term, and the coding columns that were multiplied to make them.

    Examples
    --------
    >>> gi.design("~ wool * tension", warpbreaks).blocks["wool:tension"].columns
    ['wool[T.B]:tension[T.M]', 'wool[T.B]:tension[T.H]']
    """

    def __init__(self, term: Term, blocks: list[Block]) -> None:
        self._term, self._blocks = term, blocks

    @property
    def columns(self) -> list[str]:
        """The names of the term's columns in the design."""
        return [name for block in self._blocks for name in block.column_names]

    @cached_property
    def codings(self) -> dict[str, pd.DataFrame]:
        """Each parent factor's coding matrix, with a row per level, by the variable's name."""
        columns: dict[Any, dict[str, Array]] = {factor: {} for factor in self._term.factors}
        for block in self._blocks:
            for factor, coding in zip(block.factors, block.codings, strict=True):
                for suffix, column in zip(coding.suffixes, coding.matrix.T, strict=True):
                    columns[factor][factor.label + suffix] = column
        codings = {}
        for factor, own in columns.items():
            name = factor.variable.name
            codings[name] = pd.DataFrame(own, pd.Index(factor.levels, name=name, tupleize_cols=False))
        return codings

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per combination of levels: the levels, the parents' columns, and their products.

        A numeric parent stands at 1, so each entry is what multiplies that number in that cell.
        """
        term = self._term
        count = math.prod(term.shape)
        remedy = "Read its codings instead."
        check_limit("matrix entries", count * len(self.columns), f"The table of {term.label}", remedy)
        codes = dict(zip(term.factors, combinations(term.shape), strict=True))
        known: dict[Any, Any] = {operand: np.ones((len(operand.suffixes), count)) for operand in term.numbers}
        points = Points({}, known | codes)
        table: dict[str, Any] = {}
        for factor, code in codes.items():
            table[factor.variable.name] = pd.Index(factor.levels, tupleize_cols=False)[code]
        for factor, code in codes.items():
            for name, column in self.codings[factor.variable.name].items():
                table[name] = column.to_numpy()[code]
        for number in term.numbers:
            for suffix in number.suffixes:
                table[number.label + suffix] = np.ones(count)
        for block in self._blocks:
            products = np.broadcast_to(multiply(block.parents(points)), (block.width, count)) + 0.0  # no -0.0
            table |= dict(zip(block.column_names, products, strict=True))
        return pd.DataFrame(table)

    def plot(self, ax: Any = None) -> "Figure":
        """Draw `table`: each parent's coding columns, and their products beside them.

        Parameters
        ----------
        ax : Axes or Figure, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> figure = gi.design("~ wool * tension", warpbreaks).blocks["wool:tension"].plot(Figure())
        >>> figure.axes[0].images[0].get_array().shape
        (6, 5)
        """
        from glminteract.output.plots.maps import draw_columns

        term, table = self._term, self.table
        groups = {}
        if len(term.operands) > 1:
            groups = {name: list(coding.columns) for name, coding in self.codings.items()}
            for number in term.numbers:
                groups[number.label] = [number.label + suffix for suffix in number.suffixes]
        groups[term.label] = self.columns
        cells = itertools.product(*(factor.levels for factor in term.factors))
        rows = [", ".join(map(phrases.level, cell)) for cell in cells]
        columns = {title: table[names] for title, names in groups.items()}
        return draw_columns(rows, ", ".join(self.codings), columns, " ".join(self._notes), ax)

    @property
    def _notes(self) -> list[str]:
        notes = []
        if len(self._term.operands) > 1:
            notes.append("Each product column multiplies one column from each parent.")
        if self._term.numbers:
            notes.append("Numbers stand at 1, so an entry is what multiplies them in that cell.")
        return notes

    def sheets(self) -> list[Sheet]:
        title = f"{self._term.label}: {phrases.count(len(self.columns), 'column')}"
        return [Sheet(title, self.table if len(self.columns) <= _MOST_SHOWN else None, self._notes)]


class _Blocks(dict[str, ProductBlock]):
    """Blocks by their term's label. ``"B:A"`` and the variables' own names find them too."""

    def __missing__(self, key: str) -> ProductBlock:
        names = sorted(name.strip() for name in str(key).split(":"))
        for block in self.values():
            if names in (sorted(block._term.names), sorted(operand.label for operand in block._term.operands)):
                return block
        raise unknown("term", key, self)


class Design(Shown):
    """The result of `design`: a formula's columns on some data.

    Examples
    --------
    >>> gi.design("~ wool + tension", warpbreaks).transform({"wool": ["B"], "tension": ["H"]}).to_numpy()
    array([[1., 1., 0., 1.]])
    """

    def __init__(self, rows: Rows) -> None:
        self._rows, self._spec = rows, rows.design

    @property
    def columns(self) -> list[str]:
        """The columns' names, as statsmodels gives them."""
        return list(self._spec.columns)

    @cached_property
    def matrix(self) -> pd.DataFrame:
        """The dense design on the complete rows, built when first read."""
        return pd.DataFrame(self._rows.matrix(), self._rows.index, self._spec.columns, copy=False)

    @cached_property
    def blocks(self) -> dict[str, ProductBlock]:
        """Each term's `ProductBlock`."""
        blocks = _Blocks()
        for term in self._spec.terms:
            blocks[term.label] = ProductBlock(term, [block for block in self._spec.blocks if block.term is term])
        return blocks

    def transform(self, new_data: Any) -> pd.DataFrame:
        """Evaluate the design on new data, with the training levels and constants.

        Parameters
        ----------
        new_data : DataFrame or dict

        Returns
        -------
        DataFrame
            One row per row given; NaN where a variable is missing.

        Examples
        --------
        >>> gi.design("~ wool", warpbreaks).transform({"wool": ["B", "A"]})["wool[T.B]"].tolist()
        [1.0, 0.0]
        """
        spec = self._spec
        table = spec.open(new_data)
        points, complete = spec.read(table)
        matrix = spec.matrix(points, int(complete.sum()))
        if not complete.all():
            matrix, known = np.full((len(table), len(spec.columns)), np.nan), matrix
            matrix[complete] = known
        return pd.DataFrame(matrix, table.index, spec.columns, copy=False)

    def plot(self, ax: Any = None) -> "Figure":
        """Draw the design's columns in their blocks: a row for each cell, or sorted rows if it has numbers.

        Parameters
        ----------
        ax : Axes or Figure, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> gi.design("~ wool * tension", warpbreaks).plot(Figure()).axes[0].images[0].get_array().shape
        (6, 6)
        """
        from glminteract.output.plots.maps import draw_columns

        spec = self._spec
        variables = sorted(spec.variables.values(), key=lambda variable: not variable.is_factor)
        keys = pd.DataFrame({each.name: self._rows.values[each] for each in variables}, pd.RangeIndex(len(self._rows)))
        are_cells = all(variable.is_factor for variable in variables)
        if not variables:
            keys = keys.iloc[:1]
        elif are_cells:
            keys = keys.drop_duplicates()
        some = keys.iloc[np.unique(np.linspace(0, len(keys) - 1, _MOST_DRAWN).astype(int))]
        rows = some.sort_values(list(keys.columns)).index.to_numpy()
        matrix = pd.DataFrame(spec.matrix(self._rows.points(rows), len(rows)), columns=spec.columns)
        groups = {"Intercept": ["Intercept"]} if "Intercept" in spec.columns else {}
        groups |= {label: block.columns for label, block in self.blocks.items()}
        if are_cells:
            cells = zip(*(each.shown(self._rows.values[each][rows]) for each in variables), strict=True)
            title, labels = ", ".join(keys.columns), [", ".join(map(phrases.level, cell)) for cell in cells]
        else:
            title, labels = f"Rows, sorted by {listing(keys.columns, most=3)}", []
        caption = "Each column is shaded against its largest entry."
        if len(rows) < len(keys):
            caption += f" {len(rows):,} of {len(keys):,} rows are shown."
        return draw_columns(labels, title, {name: matrix[own] for name, own in groups.items()}, caption, ax)

    def sheets(self) -> list[Sheet]:
        spec = self._spec
        rows = [(label, len(block.columns), listing(block.columns, most=3)) for label, block in self.blocks.items()]
        if "Intercept" in spec.columns:
            rows.insert(0, ("Intercept", 1, "Intercept"))
        notes = []
        if self._rows.n_dropped:
            notes.append(f"Rows dropped for missing values: {self._rows.n_dropped:,}.")
        overview = Sheet(
            f"Design of {spec.formula}: {len(self._rows):,} rows, {len(spec.columns):,} columns",
            pd.DataFrame(rows, columns=["term", "columns", "names"]),
            notes,
        )
        products = [block for block in self.blocks.values() if len(block._term.operands) > 1 and block._term.factors]
        sheets = [overview]
        for block in products[:_MOST_BLOCKS]:
            sheets += block.sheets()
        return sheets


def design(formula: str, data: Any, *, context: Mapping[str, Any] | None = None) -> Design:
    """Expand a formula into its columns, and show which coding columns each product multiplies.

    Parameters
    ----------
    formula : str
        As in `glm`. The response may be left out.
    data : DataFrame or dict
        Rows with a missing value are dropped.
    context : dict, optional
        As in `glm`.

    Returns
    -------
    Design

    Examples
    --------
    >>> gi.design("~ C(wool, Sum) * tension", warpbreaks).blocks["wool:tension"].codings["wool"]
          C(wool, Sum)[S.A]
    wool
    A                   1.0
    B                  -1.0
    """
    return Design(model_frame(formula, data, context=context).rows)
