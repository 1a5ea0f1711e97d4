"""A model of factors alone, as one row for each cell.

Rows that share a linear predictor have the likelihood of their weighted mean. So the cells are an ordinary small
problem, whose refits and score tests need no pass.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from glminteract.arrays import Array, distinct
from glminteract.diagnostics.factors import shape_of
from glminteract.fitting.data.sample import Sample
from glminteract.fitting.solving.problem import can_merge
from glminteract.formula.rows import Rows
from glminteract.formula.spec import DesignSpec
from glminteract.partitions.reading.dataset import Dataset
from glminteract.partitions.reading.overview import Moments
from glminteract.partitions.reading.rows import Piece

_MOST_CELLS = 200_000  # as many as the witnesses, which the fit would hold in their place


@dataclass(frozen=True)
class Merged:
    """Cells, with the moments of their response. A count y with exposure t is the rate y / t with weight t."""

    design: DesignSpec
    codes: list[Array]  # of each variable
    observations: Array
    response: Moments
    offset: float | None  # that the rates stand at

    @classmethod
    def of(
        cls, design: DesignSpec, codes: list[Array], observations: Array, response: Moments, offset: float | None
    ) -> "Merged":
        """Merge the cells that have the same codes."""
        cell, codes = distinct(codes, shape_of(list(design.variables.values())), len(observations))
        return cls(design, codes, np.bincount(cell, observations), response.merged(cell), offset)

    def __add__(self, other: "Merged") -> "Merged":
        codes = [np.append(*pair) for pair in zip(self.codes, other.codes, strict=True)]
        observations = np.append(self.observations, other.observations)
        return Merged.of(self.design, codes, observations, self.response.beside(other.response), self.offset)

    def rows(self, design: DesignSpec) -> Rows:
        """Return the cells as rows of the caller's `design`. This record's own may be a copy, sent by a worker."""
        by_name = dict(zip(design.variables, self.codes, strict=True))
        operands = {operand: operand.at(by_name) for operand in design.operands}
        values = dict(zip(design.variables.values(), self.codes, strict=True))
        values |= {factor.variable: operands[factor] for block in design.blocks for factor in block.factors}
        return Rows(design, values, operands, pd.RangeIndex(len(self.observations)), counts=self.observations)

    def sample(self) -> Sample:
        offset = None if self.offset is None else np.full(len(self.observations), self.offset)
        return Sample("", self.response.mean, var_weights=self.response.weight, offset=offset)


def merge(dataset: Dataset) -> Merged | None:
    """Merge the rows, if their cells are few enough and no offset keeps them apart."""
    design, family, offset = dataset.encoder.design, dataset.encoder.family, dataset.witnesses.sample.offset
    variables = list(design.variables.values())
    if not all(variable.is_factor for variable in variables) or math.prod(shape_of(variables)) > _MOST_CELLS:
        return None
    cells = dataset.cells
    if cells is not None and set(variables) <= cells.codes.keys():
        codes = [cells.codes[variable] for variable in variables]
        return Merged.of(design, codes, cells.observations, cells.response, offset=None)
    if not can_merge(family, offset):
        return None
    return dataset.rows.over_pieces(partial(_merge_piece, None if offset is None else float(offset.max())))


def _merge_piece(offset: float | None, piece: Piece) -> Merged:
    rows, sample = piece.rows, piece.sample
    variables = list(rows.design.variables.values())
    cell, codes = distinct([rows.values[variable] for variable in variables], shape_of(variables), len(rows))
    y, weights = sample.y, sample.weights
    if offset is not None and sample.offset is not None:
        exposure = np.exp(sample.offset - offset)
        y = y / exposure
        weights = exposure if weights is None else exposure * weights
    observations = np.bincount(cell, sample.freq_weights).astype(float)
    return Merged(rows.design, codes, observations, Moments.by_group(cell, y, weights), offset)
