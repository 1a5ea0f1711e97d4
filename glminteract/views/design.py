"""`design`: a formula's columns, and the product blocks that they come in."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glminteract.display.tables import Sheet, Shown
from glminteract.errors import listing, unknown
from glminteract.formulas.design import DesignSpec
from glminteract.formulas.learning import model_frame
from glminteract.formulas.products import multiply
from glminteract.formulas.table import Table
from glminteract.formulas.terms import Block, Points, Term
from glminteract.limits import check_limit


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
        columns: dict[Any, dict[str, Any]] = {factor: {} for factor in self._term.factors}
        for block in self._blocks:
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
        points = Points(
            {}, {**codes, **{piece: np.ones((len(piece.suffixes), count)) for piece in term.numbers}}
        )
        table: dict[str, Any] = {
            f.variable.name: pd.Index(f.levels, tupleize_cols=False)[code] for f, code in codes.items()
        }
        for factor, code in codes.items():
            table |= {
                name: column.to_numpy()[code] for name, column in self.codings[factor.variable.name].items()
            }
        table |= {piece.label + suffix: np.ones(count) for piece in term.numbers for suffix in piece.suffixes}
        for block in self._blocks:
            table |= dict(
                zip(
                    block.column_names,
                    np.broadcast_to(multiply(block.parents(points)), (block.width, count)) + 0.0,
                    strict=True,
                )
            )
        return pd.DataFrame(table)

    def sheets(self) -> list[Sheet]:
        term, count = self._term, len(self.columns)
        title = f"{term.label}: {count:,} column{'s' * (count != 1)}"
        notes = ["Each product column multiplies one column from each parent."] * (len(term.pieces) > 1)
        notes += ["Numbers stand at 1, so an entry is what multiplies them in that cell."] * bool(
            term.numbers
        )
        return [Sheet(title, self.table if count <= 500 else None, notes)]


class _Blocks(dict[str, ProductBlock]):
    """Blocks by their term's label. ``"B:A"`` and the variables' own names find them too."""

    def __missing__(self, key: str) -> ProductBlock:
        parts = sorted(part.strip() for part in str(key).split(":"))
        for block in self.values():
            if parts in (sorted(block._term.names), sorted(piece.label for piece in block._term.pieces)):
                return block
        raise unknown("term", key, self)


class Design(Shown):
    """A formula's design on some data.

    Examples
    --------
    >>> gi.design("~ wool + tension", warpbreaks).transform({"wool": ["B"], "tension": ["H"]}).to_numpy()
    array([[1., 1., 0., 1.]])
    """

    def __init__(self, spec: DesignSpec) -> None:
        self._spec = spec

    @property
    def columns(self) -> list[str]:
        """The columns' names, as statsmodels gives them."""
        return list(self._spec.columns)

    @cached_property
    def matrix(self) -> pd.DataFrame:
        """The dense design on the complete rows, built when first read."""
        spec = self._spec
        return pd.DataFrame(spec.matrix(spec.training, spec.n_rows), spec.index, spec.columns, copy=False)

    @cached_property
    def blocks(self) -> dict[str, ProductBlock]:
        """Each term's `ProductBlock`."""
        spec = self._spec
        return _Blocks(
            {
                t.label: ProductBlock(t, [block for block in spec.blocks if block.term is t])
                for t in spec.terms
            }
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
        """
        table, spec = Table(new_data), self._spec
        points, complete = spec.read(table)
        matrix = spec.matrix(points, int(complete.sum()))
        if not complete.all():
            matrix, known = np.full((len(table), len(spec.columns)), np.nan), matrix
            matrix[complete] = known
        return pd.DataFrame(matrix, table.index, spec.columns, copy=False)

    def sheets(self) -> list[Sheet]:
        spec = self._spec
        rows = [
            (label, len(block.columns), listing(block.columns, most=3))
            for label, block in self.blocks.items()
        ]
        rows = [("Intercept", 1, "Intercept")] * ("Intercept" in spec.columns) + rows
        dropped = [f"Rows dropped for missing values: {spec.n_dropped:,}."] * bool(spec.n_dropped)
        overview = Sheet(
            f"Design of {spec.formula}: {spec.n_rows:,} rows, {len(spec.columns):,} columns",
            pd.DataFrame(rows, columns=["term", "columns", "names"]),
            dropped,
        )
        products = [
            block for block in self.blocks.values() if len(block._term.pieces) > 1 and block._term.factors
        ]
        return [overview, *(sheet for block in products[:4] for sheet in block.sheets())]


def design(formula: str, data: Any) -> Design:
    """Expand a formula into its columns, and show which coding columns each product multiplies.

    Parameters
    ----------
    formula : str
        As in `glm`. The response may be left out.
    data : DataFrame or dict
        Rows with a missing value are dropped.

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
    return Design(model_frame(formula, data).design)
