"""`audit`: what a design can and cannot determine, and why."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.factors import Factors, cells_where, factor_sets, factors_of, shape_of, widest
from glminteract.diagnostics.finding import Finding
from glminteract.diagnostics.findings.advice import find_advice
from glminteract.diagnostics.findings.faults import equation, find_faults
from glminteract.diagnostics.findings.separation_causes import explain_averted_separation
from glminteract.effects.description import column_for
from glminteract.errors import GlmInteractError, unknown
from glminteract.fitting.data.reading import read_sample
from glminteract.fitting.families import read_family
from glminteract.fitting.glm_fit import GlmFit
from glminteract.formula.learning.frame import model_frame, open_table
from glminteract.formula.rows import Rows
from glminteract.formula.values.frames import is_dask
from glminteract.formula.values.variables import Variable
from glminteract.limits import check_limit
from glminteract.models.adapters import as_model
from glminteract.output.tables.sheets import Sheet, Shown
from glminteract.partitions.models import partitioned_diagnosis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_FINDINGS = 12  # that are printed
_MOST_MAPS = 6  # in one figure


class Audit(Shown):
    """The rank, the empty cells and the faults of a design.

    Examples
    --------
    >>> audit = gi.audit("mpg ~ factor(cyl) * factor(gear)", mtcars)
    >>> audit.ok, audit.rank, audit.n_columns
    (False, 8, 9)
    >>> audit.missing_cells
                           term  cyl  gear
    0  factor(cyl):factor(gear)    8     4
    """

    def __init__(self, diagnosis: Diagnosis, notes: list[str]) -> None:
        self._diagnosis, self._notes = diagnosis, notes

    @property
    def ok(self) -> bool:
        """False when there is a fault. Notes and advice leave it true."""
        return not any(finding.severity == "fault" for finding in self._faults)

    @property
    def rank(self) -> int:
        """The number of independent columns."""
        return self._diagnosis.basis.rank

    @property
    def n_columns(self) -> int:
        """The number of columns."""
        return len(self._diagnosis.design.columns)

    @cached_property
    def findings(self) -> list[Finding]:
        """The faults, the notes and the advice; each has a ``kind``, a ``severity``, a ``message`` and a ``remedy``."""
        return self._faults + list(explain_averted_separation(self._diagnosis)) + find_advice(self._diagnosis)

    @cached_property
    def _faults(self) -> list[Finding]:
        return find_faults(self._diagnosis)

    @cached_property
    def missing_cells(self) -> pd.DataFrame:
        """Each combination of a term's factors that has no data: ``term``, then the factors."""
        masks = {frozenset(factors): (factors, empty) for factors, empty in self._diagnosis.missing.items()}
        records = []
        for term in self._diagnosis.design.terms:
            if len(factors_of(term)) > 1:
                for cell in cells_where(*masks[frozenset(factors_of(term))]):
                    levels = {column_for(name, ["term"]): level for name, level in cell.items()}
                    records.append({"term": term.label} | levels)
        if not records:
            return pd.DataFrame(columns=["term"], dtype=object)
        table = pd.DataFrame(records, dtype=object)
        # A factor that some terms lack stays as objects, or its whole numbers would become floats.
        return table.astype({name: table[name].infer_objects().dtype for name in table if table[name].notna().all()})

    @cached_property
    def terms(self) -> pd.DataFrame:
        """Each ``term``, its ``df`` (columns), and its ``estimable_df`` after the terms without it."""
        diagnosis, design = self._diagnosis, self._diagnosis.design
        rows = [(term.label, len(design.columns_of([term])), diagnosis.estimable_df(term)) for term in design.terms]
        return pd.DataFrame(rows, columns=["term", "df", "estimable_df"])

    @cached_property
    def aliased(self) -> pd.DataFrame:
        """Each dependent ``column``, what it ``equals`` in words, and that ``combination`` as a dict."""
        names, rows = self._diagnosis.design.columns, []
        for column, others in self._diagnosis.aliased.items():
            combination = {names[other]: weight for other, weight in others.items()}
            rows.append((names[column], equation(self._diagnosis, column), combination))
        return pd.DataFrame(rows, columns=["column", "equals", "combination"])

    def _variables(self, term: Any) -> Sequence[Variable]:
        """Read a term's label, a variable's name, or several names in a list or joined by colons."""
        design = self._diagnosis.design
        terms = {each.label: each for each in design.terms}
        if isinstance(term, str) and term in terms:
            return factors_of(terms[term])
        if pd.api.types.is_list_like(term):
            names = term
        elif isinstance(term, str) and term in design.variables:
            names = [term]
        else:
            names = str(term).split(":")
        try:
            return [design.variable(str(name).strip()) for name in names]
        except GlmInteractError:
            raise unknown("term", term, terms) from None

    def _factors(self, term: Any) -> Factors:
        factors = tuple(dict.fromkeys(variable for variable in self._variables(term) if variable.is_factor))
        if not factors:
            raise GlmInteractError(f"{term} has no factor, so it has no cells.")
        coded = {factor for each in self._diagnosis.design.terms for factor in factors_of(each)}
        for factor in factors:
            if factor not in coded:
                raise GlmInteractError(
                    f"{factor.name} enters the model only inside an expression, so it has no cells. "
                    "Name a term as the audit's .terms lists it."
                )
        return factors

    def cells(self, term: Any) -> pd.DataFrame:
        """Count the rows in each cell of a term.

        Parameters
        ----------
        term : str or list of str
            A term, such as ``"A:B"``, or any factors of the model.

        Returns
        -------
        DataFrame
            One column per factor, then ``n`` (frequency weights count) and ``status``: ``ok``, ``empty``
            or ``separated``.

        Examples
        --------
        >>> gi.audit("mpg ~ factor(cyl) * factor(gear)", mtcars).cells("cyl:gear")["n"].tolist()
        [1, 8, 2, 2, 4, 1, 12, 0, 2]
        """
        return self._cells(self._factors(term))

    def _cells(self, factors: Factors) -> pd.DataFrame:
        diagnosis, subject = self._diagnosis, f"The table of {':'.join(factor.name for factor in factors)}"
        check_limit("cells", math.prod(shape_of(factors)), subject, "Cross fewer factors.")
        counts = diagnosis.counts(factors).ravel()
        status = np.where(counts == 0, "empty", "ok").astype(object)
        if diagnosis.separation:
            for side in (-1, 1):
                status[diagnosis.filled_by(factors, diagnosis.separation.sides == side).ravel()] = "separated"
        if not (counts % 1).any():
            counts = counts.astype(int)
        names = [column_for(factor.name, ["n", "status"]) for factor in factors]
        table = pd.MultiIndex.from_product([factor.levels for factor in factors], names=names).to_frame(index=False)
        columns = {factor.name: table[name] for factor, name in zip(factors, names, strict=True)}
        for finding in diagnosis.known_faults:
            for cell, _ in finding.causes:
                if finding.kind == "separation" and cell and cell.keys() <= columns.keys():
                    is_within = np.all([columns[name] == level for name, level in cell.items()], axis=0)
                    status[is_within & (counts > 0)] = "separated"
        return table.assign(n=counts, status=status)

    def plot(self, term: Any = None, *, ax: Any = None) -> "Figure":
        """Map the rows in each cell, with empty and separated cells marked.

        Parameters
        ----------
        term : str or list of str, optional
            As in `cells`. The default is each of the model's widest crossings of factors, faulty ones first.
        ax : Axes, sequence of Axes or Figure, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> figure = gi.audit("mpg ~ factor(cyl) * factor(gear)", mtcars).plot(ax=Figure())
        >>> figure.axes[0].get_ylabel(), figure.axes[0].get_xlabel()
        ('cyl', 'gear')
        """
        from glminteract.output.plots.maps import draw_cells

        return draw_cells(self._widest_cells() if term is None else [self.cells(term)], ax)

    def _widest_cells(self) -> list[pd.DataFrame]:
        sets = widest(factor_sets(self._diagnosis.design.listed_terms))
        if not sets:
            raise GlmInteractError("The model has no factor, so it has no cells to map.")
        has_crossing = len(sets[-1]) > 1
        faulty, sound = [], []
        for factors in sets:
            table = self._cells(factors)
            if (table["status"] != "ok").any():
                faulty.append(table)
            elif len(factors) > 1 or not has_crossing:  # beside a crossing, a sound lone factor is not worth a map
                sound.append(table)
        return (faulty + sound)[:_MOST_MAPS]

    @property
    def _verdict(self) -> str:
        if not self.ok:
            return "the data do not determine everything"
        if self._diagnosis.is_deficient:
            return "everything is estimable but what the units absorb"
        return "everything is estimable"

    def sheets(self) -> list[Sheet]:
        rows = self._diagnosis.rows
        size = f"Rank {self.rank:,} of {self.n_columns:,} columns, from {self._diagnosis.n_rows:,} rows"
        if rows.n_dropped:
            size += f" ({rows.n_dropped:,} more dropped for missing values)"
        sheets = [Sheet(f"Audit of {rows.design.formula}: {self._verdict}", self.terms, [f"{size}.", *self._notes])]
        for finding in self.findings[:_MOST_FINDINGS]:
            title = f"{finding.severity.capitalize()}: {finding.kind}"
            sheets.append(Sheet(title, None, [f"Cause: {finding.message}", f"Remedy: {finding.remedy}"]))
        if len(self.findings) > _MOST_FINDINGS:
            sheets.append(Sheet(f"The other {len(self.findings) - _MOST_FINDINGS:,} findings are in .findings."))
        return sheets


def audit(
    fit: Any, data: Any = None, *, family: Any = None, link: Any = None, freq_weights: Any = None, context: Any = None
) -> Audit:
    """Find what a design cannot determine, and say why. Works before or after fitting.

    Parameters
    ----------
    fit
        A formula, or a result of `glm`, `fit_many`, `fit_counts`, `pool` or ``statsmodels.formula.api``.
    data : DataFrame or dict
        The data, with a formula. As in `glm`, they may be a LazyFrame, a DuckDB relation or a Dask DataFrame.
    family, link : optional
        With a formula, as in `glm`. Given a family, the audit looks for separation and overdispersion too.
    freq_weights, context : optional
        With a formula, as in `glm`.

    Returns
    -------
    Audit

    Examples
    --------
    >>> print(gi.audit("mpg ~ factor(cyl) * factor(gear)", mtcars).findings[0].message)
    no rows with cyl = 8 and gear = 4. Means and contrasts that need this cell are not estimable. ...
    """
    if not isinstance(fit, str):
        if any(option is not None for option in (data, family, link, freq_weights)):
            raise GlmInteractError("A fit brings its own data and family. Pass the fit alone, or a formula with data.")
        model = as_model(fit)
        if model.diagnosis is None:
            raise GlmInteractError("A stated model has no data to audit.")
        return Audit(model.diagnosis, list(model.notes))
    if data is None:
        raise GlmInteractError("An audit of a formula needs its data: gi.audit(formula, data).")
    chosen = None if family is None else read_family(family, link)
    has_response = "~" in fit and not fit.strip().startswith("~")
    needs_residuals = not (chosen and chosen.fixes_dispersion)
    if is_dask(data):
        diagnosis = partitioned_diagnosis(fit, data, chosen if has_response else None, context, freq_weights)
        return Audit(replace(diagnosis, needs_residuals=needs_residuals), [])
    if chosen and has_response:
        frame, sample = read_sample(fit, data, chosen, context=context, absorbs=True, freq_weights=freq_weights)
        return Audit(GlmFit.of(frame.rows, chosen, sample).diagnose(), [])
    rows = _rows_with_weight(fit, data, context, freq_weights)
    return Audit(Diagnosis.of_rows(rows, needs_residuals=needs_residuals), [])


def _rows_with_weight(formula: str, data: Any, context: Any, freq_weights: Any) -> Rows:
    """Read a design without a family. As in a fit, rows with neither successes nor failures count for nothing."""
    table = open_table(formula, data, [freq_weights])
    read = partial(model_frame, formula, table, context=context, absorbs=True, freq_weights=freq_weights)
    rows = read().rows
    if rows.counts is None or rows.counts.all():
        return rows
    has_trials = np.ones(len(table))
    has_trials[rows.positions] = rows.counts > 0
    return read(trials=has_trials).rows
