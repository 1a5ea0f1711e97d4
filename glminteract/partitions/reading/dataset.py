"""Learn a design from all partitions of a Dask DataFrame."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.fitting.data.reading import name_clusters, refuse_no_response
from glminteract.fitting.families import Family, read_family
from glminteract.formula.columns.operands import FactorOperand
from glminteract.formula.learning.frame import LeftSide, ModelFrame, model_frame, refuse_lost_rows
from glminteract.formula.learning.training import learn_operands
from glminteract.formula.syntax.expressions import Expression
from glminteract.formula.syntax.parsing import parse
from glminteract.formula.syntax.scope import Scope, caller_names
from glminteract.formula.values.frames import is_dask
from glminteract.formula.values.table import Table
from glminteract.formula.values.variables import Variable
from glminteract.limits import check_limit
from glminteract.partitions.reading.columns import Reader
from glminteract.partitions.reading.overview import Moments, Overview, take_overview
from glminteract.partitions.reading.passes import Passes
from glminteract.partitions.reading.rows import Encoder, PartitionedRows, Piece, number_summaries
from glminteract.partitions.reading.teaching import NewLevels, teach
from glminteract.partitions.reading.witnesses import Witnesses

_COUNTS_ROWS = re.compile(r" of [\d,]+ rows")


class CountedCells(NamedTuple):
    """The cells into which the factors divide each partition, with what the first pass summed in them."""

    codes: dict[Variable, Array]
    observations: Array
    response: Moments


@dataclass(frozen=True)
class Dataset:
    """A design, with its partitions and its witnesses."""

    passes: Passes
    encoder: Encoder
    overview: Overview
    clusters: Mapping[str, str]  # the column of each grouping, by the name that its user knows

    def read(self, witnesses: Witnesses) -> Piece:
        return self.encoder.encode(self.passes.reader.read_complete(witnesses.frame))

    @cached_property
    def witnesses(self) -> Piece:
        return self.read(self.overview.witnesses)

    @cached_property
    def rows(self) -> PartitionedRows:
        return PartitionedRows(self.passes, self.encoder, self.witnesses.rows, self.overview.total)

    @cached_property
    def cells(self) -> CountedCells | None:
        sums = self.overview.cells
        if sums is None:
            return None
        examples, response = self.read(sums.examples), sums.response
        if isinstance(self.encoder.outcome, FactorOperand):  # whose levels split the cells
            response = replace(response, mean=examples.sample.y)
        inputs = [variable for operand in self.encoder.design.operands for variable in operand.inputs]
        codes = {variable: examples.rows.values[variable] for variable in inputs if variable.is_factor}
        return CountedCells(codes, sums.examples.stands_for, response)

    def adding(self, more: Witnesses) -> "Dataset":
        return replace(self, overview=replace(self.overview, witnesses=self.overview.witnesses + more))


def read_dataset(
    formula: str,
    data: Any,
    family: Family | None,
    context: Mapping[str, Any] | None,
    extras: Mapping[str, Any],
    clusters: Mapping[str, Any],
) -> Dataset:
    """Read a Dask DataFrame. `extras` and `clusters` are by role. With no family, the response only drops gaps."""
    if data.ndim != 2:
        raise GlmInteractError("The data are a Dask Series. Pass a Dask DataFrame.")
    data, extra_columns = as_columns(data, extras)
    data, cluster_columns = as_columns(data, clusters)
    table = Table(data._meta)
    parsed = parse(formula, table.names)
    scope = Scope(table, parsed.aliases, caller_names(context))
    terms = [Expression(code, scope) for code in dict.fromkeys(code for term in parsed.terms for code in term)]
    others = [Expression(code, scope) for code in parsed.offsets]
    left = LeftSide(parsed.response, scope) if parsed.response else None
    if family is not None and left is None:
        refuse_no_response(formula)
    if left is not None:
        others.append(left.expression)

    is_binomial = family is not None and family.kind == "binomial"
    inputs = list(dict.fromkeys(name for expression in (*terms, *others) for name in expression.inputs))
    if not inputs:
        raise GlmInteractError(f"{formula!r} uses no column of the data.")
    factors = {name for expression in terms for name in expression.factors}
    pair = left.expression if left is not None and left.is_pair and is_binomial else None
    passes = Passes(data, Reader(inputs, factors, extra_columns, list(cluster_columns.values()), pair, is_binomial))

    plain_response = None
    has_offset = parsed.offsets or {"offset", "exposure"} & extra_columns.keys()
    if family is not None and left is not None and left.expression.is_column and not has_offset:
        (plain_response,) = left.expression.inputs
    overview = take_overview(passes, plain_response)
    refuse_lost_rows(passes.tally.gaps, [*terms, *others], passes.tally.n_read, overview is None)
    assert overview is not None

    overview, frame = _learn(formula, passes, overview, context)
    names = {name: cluster_columns[role] for name, role in name_clusters(clusters).items()}
    return Dataset(passes, _encoder(frame, passes, overview, family), overview, names)


def as_columns(data: Any, extras: Mapping[str, Any]) -> tuple[Any, dict[str, str]]:
    """Make each extra that is given a column of the data, and return their names by role."""
    names = {}
    for role, extra in extras.items():
        if isinstance(extra, str):
            names[role] = extra
        elif isinstance(extra, Real) or (is_dask(extra) and extra.ndim == 1):
            names[role] = f"({role})"
            data = data.assign(**{names[role]: extra})
        elif extra is not None:
            raise GlmInteractError(
                f"{role} is a {type(extra).__name__}, which cannot be lined up with partitions. "
                "Give the name of a column, or a Series that was computed from the same Dask DataFrame."
            )
    return data, names


def _learn(formula: str, passes: Passes, overview: Overview, context: Any) -> tuple[Overview, ModelFrame]:
    """Learn the design on the witnesses, adding any that an expression's levels need."""
    while True:
        try:
            frame = model_frame(
                formula, overview.witnesses.frame, context=context, absorbs=True, teach=partial(teach, passes)
            )
        except NewLevels as new:
            overview = replace(overview, witnesses=overview.witnesses + new.examples)
        except GlmInteractError as error:
            raise GlmInteractError(_COUNTS_ROWS.sub(r"\g<0> sampled", str(error))) from error.__cause__
        else:
            return overview, frame


def _encoder(frame: ModelFrame, passes: Passes, overview: Overview, family: Family | None) -> Encoder:
    # Each partition sums the products of every two columns, so the effects of units are not eliminated.
    design = replace(frame.rows.design, units=None)
    remedy = (
        "Absorbed factors count here: their effects are eliminated only in memory. Leave one out, or cluster by it."
    )
    check_limit("partitioned columns", len(design.columns), "The model", remedy)
    summaries = number_summaries(frame.rows, overview.numbers, passes.tally.n_kept)
    response = frame.response
    if family is None or response is None or response.expression is None:
        return Encoder(design, read_family("gaussian"), None, None, summaries)
    columns = passes.reader.read_complete(overview.witnesses.frame).columns
    outcome = learn_operands({None: response.expression}, columns).operands[None]
    return Encoder(design, family, replace(response, values=np.zeros((0, 0))), outcome, summaries)
