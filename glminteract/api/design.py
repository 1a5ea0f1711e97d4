"""`design`: a formula's columns, and the product blocks that they come in."""

import itertools
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.errors import listing, unknown
from glminteract.formula.expansion import multiply
from glminteract.formula.learning import model_frame
from glminteract.formula.rows import Rows
from glminteract.formula.terms import Block, Points, Term
from glminteract.limits import check_limit
from glminteract.output.tables.sheets import Sheet, Shown
from glminteract.output.text import phrases

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWN = 400  # rows


class ProductBlock(Shown):
    """The columns of one term, and the coding columns that were multiplied to make them.

    Examples
    --------
    >>> gi.design("~ wool * tension", warpbreaks).blocks["wool:tension"].columns
    ['wool[T.B]:tension[T.M]', 'wool[T.B]:tension[T.H]']
    """

    def __init__(self, term: Term, blocks: list[Block]) -> None:
        self._term, self._parts = term, blocks

    @property
    def columns(self) -> list[str]:
        """The names of the term's columns in the design."""
        return [name for block in self._parts for name in block.column_names]

    @cached_property
    def codings(self) -> dict[str, pd.DataFrame]:
        """Each parent factor's coding matrix, with a row per level, by the variable's name."""
        columns: dict[Any, dict[str, Any]] = {factor: {} for factor in self._term.factors}
        for block in self._parts:
            for factor, coding in zip(block.factors, block.codings, strict=True):
                columns[factor] |= {
                    factor.label + suffix: column
                    for suffix, column in zip(coding.suffixes, coding.matrix.T, strict=True)
                }
        return {
            f.variable.name: pd.DataFrame(own, pd.Index(f.levels, name=f.variable.name, tupleize_cols=False))
            for f, own in columns.items()
        }

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per combination of levels: the levels, the parents' columns, and their products.

        A numeric parent stands at 1, so each entry is what multiplies that number in that cell.
        """
        term = self._term
        count = int(np.prod(term.shape))
        check_limit(
            "matrix entries",
            count * len(self.columns),
            f"The table of {term.label}",
            "Read its codings instead.",
        )
        codes = dict(zip(term.factors, np.indices(term.shape).reshape(len(term.shape), count), strict=True))
        known: dict[Any, Any] = {operand: np.ones((len(operand.suffixes), count)) for operand in term.numbers}
        points = Points({}, known | codes)
        table: dict[str, Any] = {
            f.variable.name: pd.Index(f.levels, tupleize_cols=False)[code] for f, code in codes.items()
        }
        for factor, code in codes.items():
            table |= {name: column.to_numpy()[code] for name, column in self.codings[factor.variable.name].items()}
        table |= {operand.label + suffix: np.ones(count) for operand in term.numbers for suffix in operand.suffixes}
        for block in self._parts:
            products = np.broadcast_to(multiply(block.parents(points)), (block.width, count)) + 0.0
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
        parents = {name: list(coding.columns) for name, coding in self.codings.items()}
        parents |= {operand.label: [operand.label + suffix for suffix in operand.suffixes] for operand in term.numbers}
        groups = (parents if len(term.operands) > 1 else {}) | {term.label: self.columns}
        cells = itertools.product(*(factor.levels for factor in term.factors))
        rows = [", ".join(map(phrases.level, cell)) for cell in cells]
        columns = {title: table[names] for title, names in groups.items()}
        return draw_columns(rows, ", ".join(self.codings), columns, " ".join(self._notes), ax)

    @property
    def _notes(self) -> list[str]:
        product = "Each product column multiplies one column from each parent."
        numbers = "Numbers stand at 1, so an entry is what multiplies them in that cell."
        return [product] * (len(self._term.operands) > 1) + [numbers] * bool(self._term.numbers)

    def sheets(self) -> list[Sheet]:
        title = f"{self._term.label}: {phrases.count(len(self.columns), 'column')}"
        return [Sheet(title, self.table if len(self.columns) <= 500 else None, self._notes)]


class _Blocks(dict[str, ProductBlock]):
    """Blocks by their term's label. ``"B:A"`` and the variables' own names find them too."""

    def __missing__(self, key: str) -> ProductBlock:
        parts = sorted(part.strip() for part in str(key).split(":"))
        for block in self.values():
            if parts in (sorted(block._term.names), sorted(operand.label for operand in block._term.operands)):
                return block
        raise unknown("term", key, self)


class Design(Shown):
    """A formula's design on some data.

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
        spec = self._spec
        return _Blocks(
            {t.label: ProductBlock(t, [block for block in spec.blocks if block.term is t]) for t in spec.terms}
        )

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
        keys = keys.iloc[:1] if not variables else keys.drop_duplicates() if are_cells else keys
        some = keys.iloc[np.unique(np.linspace(0, len(keys) - 1, _MOST_DRAWN).astype(int))]
        rows = some.sort_values(list(keys.columns)).index.to_numpy()
        matrix = pd.DataFrame(spec.matrix(self._rows.points(rows), len(rows)), columns=spec.columns)
        groups = {"Intercept": ["Intercept"]} if "Intercept" in spec.columns else {}
        groups |= {label: block.columns for label, block in self.blocks.items()}
        cells = (
            zip(*(each.column(self._rows.values[each][rows]) for each in variables), strict=True) if are_cells else ()
        )
        title = ", ".join(keys.columns) if are_cells else f"Rows, sorted by {listing(keys.columns, most=3)}"
        caption = "Each column is shaded against its largest entry."
        caption += f" {len(rows):,} of {len(keys):,} rows are shown." * (len(rows) < len(keys))
        labels = [", ".join(map(phrases.level, cell)) for cell in cells]
        return draw_columns(labels, title, {name: matrix[own] for name, own in groups.items()}, caption, ax)

    def sheets(self) -> list[Sheet]:
        spec = self._spec
        rows = [(label, len(block.columns), listing(block.columns, most=3)) for label, block in self.blocks.items()]
        rows = [("Intercept", 1, "Intercept")] * ("Intercept" in spec.columns) + rows
        dropped = [f"Rows dropped for missing values: {self._rows.n_dropped:,}."] * bool(self._rows.n_dropped)
        overview = Sheet(
            f"Design of {spec.formula}: {len(self._rows):,} rows, {len(spec.columns):,} columns",
            pd.DataFrame(rows, columns=["term", "columns", "names"]),
            dropped,
        )
        products = [block for block in self.blocks.values() if len(block._term.operands) > 1 and block._term.factors]
        return [overview, *(sheet for block in products[:4] for sheet in block.sheets())]


def design(formula: str, data: Any, *, context: Any = None) -> Design:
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
