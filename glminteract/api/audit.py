"""`audit`: what a design can and cannot determine, and why."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.diagnostics.advice import find_advice
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.factors import cells_where, factor_sets, factors_of, shape_of
from glminteract.diagnostics.faults import equation, find_faults
from glminteract.diagnostics.finding import Finding
from glminteract.effects.description import column_for
from glminteract.errors import GlmInteractError, unknown
from glminteract.fitting.families import read_family
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.reading import read_sample
from glminteract.formula.learning import model_frame
from glminteract.formula.variables import Variable
from glminteract.limits import check_limit
from glminteract.models.adapters import as_model
from glminteract.output.tables.sheets import Sheet, Shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_FINDINGS = 12
_MOST_MAPS = 6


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
        """False when something is not estimable or is separated. Advice leaves it true."""
        return not self._faults

    @property
    def rank(self) -> int:
        """The number of independent columns."""
        return self._diagnosis.basis.rank

    @property
    def n_columns(self) -> int:
        """The number of columns."""
        return len(self._diagnosis.design.columns)

    @cached_property
    def _faults(self) -> list[Finding]:
        return find_faults(self._diagnosis)

    @cached_property
    def findings(self) -> list[Finding]:
        """The faults, then the advice; each has a ``kind``, a ``message`` and a ``remedy``."""
        return self._faults + find_advice(self._diagnosis)

    @cached_property
    def missing_cells(self) -> pd.DataFrame:
        """Each combination of a term's factors that has no data: ``term``, then the factors."""
        masks = {
            frozenset(factors): (factors, empty) for factors, empty in self._diagnosis.missing.items() if empty.any()
        }
        records = [
            {"term": term.label} | {column_for(name, ["term"]): level for name, level in cell.items()}
            for term in self._diagnosis.design.terms
            if (key := frozenset(factors_of(term))) in masks
            for cell in cells_where(*masks[key])
        ]
        table = pd.DataFrame(records, columns=None if records else ["term"], dtype=object)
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
        diagnosis, names = self._diagnosis, self._diagnosis.design.columns
        rows = [
            (
                names[column],
                equation(diagnosis, column),
                {names[other]: weight for other, weight in others.items()},
            )
            for column, others in diagnosis.aliased.items()
        ]
        return pd.DataFrame(rows, columns=["column", "equals", "combination"])

    def _factors(self, term: Any) -> tuple[Variable, ...]:
        design = self._diagnosis.design
        terms = {each.label: each for each in design.terms}
        if isinstance(term, str) and term in terms:
            factors = factors_of(terms[term])
        else:
            is_one = pd.api.types.is_hashable(term) and term in design.variables
            names = term if pd.api.types.is_list_like(term) else [term] if is_one else str(term).split(":")
            try:
                factors = tuple(
                    dict.fromkeys(v for name in names if (v := design.variable(str(name).strip())).is_factor)
                )
            except GlmInteractError:
                raise unknown("term", term, terms) from None
        if not factors:
            raise GlmInteractError(f"{term} has no factor, so it has no cells.")
        check_limit(
            "cells",
            float(np.prod(shape_of(factors), dtype=float)),
            f"The table of {term}",
            "Cross fewer factors.",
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
        diagnosis, factors = self._diagnosis, self._factors(term)
        counts = diagnosis.counts(factors).ravel()
        separated = (diagnosis.separated(factors, -1) | diagnosis.separated(factors, 1)).ravel()
        names = [column_for(factor.name, ["n", "status"]) for factor in factors]
        table = pd.MultiIndex.from_product([factor.levels for factor in factors], names=names).to_frame(index=False)
        status = np.where(counts == 0, "empty", np.where(separated, "separated", "ok"))
        return table.assign(n=counts if (counts % 1).any() else counts.astype(int), status=status)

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
        sets = [[factor.name for factor in each] for each in factor_sets(self._diagnosis.design.terms)]
        if not sets:
            raise GlmInteractError("The model has no factor, so it has no cells to map.")
        tables = [self.cells(names) for names in sets if not any(set(names) < set(other) for other in sets)]
        is_sound = [bool((table["status"] == "ok").all()) for table in tables]
        # A lone factor is worth a map beside a crossing only if it is at fault.
        shown = [
            (ok, t) for ok, t in zip(is_sound, tables, strict=True) if not ok or t.shape[1] > 3 or len(sets[-1]) == 1
        ]
        return [table for _, table in sorted(shown, key=lambda pair: pair[0])[:_MOST_MAPS]]

    def sheets(self) -> list[Sheet]:
        design, rest = self._diagnosis.design, len(self.findings) - _MOST_FINDINGS
        verdict = "everything is estimable" if self.ok else "the data do not determine everything"
        dropped = (
            f" ({self._diagnosis.rows.n_dropped:,} more dropped for missing values)"
            if self._diagnosis.rows.n_dropped
            else ""
        )
        rank = f"Rank {self.rank:,} of {self.n_columns:,} columns, from {len(self._diagnosis.rows):,} rows{dropped}."
        sheets = [Sheet(f"Audit of {design.formula}: {verdict}", self.terms, [rank, *self._notes])]
        for finding in self.findings[:_MOST_FINDINGS]:
            title = f"{'Advice' if finding.is_advice else 'Fault'}: {finding.kind}"
            sheets.append(Sheet(title, None, [f"Cause: {finding.message}", f"Remedy: {finding.remedy}"]))
        return sheets + [Sheet(f"The other {rest:,} findings are in .findings.")] * (rest > 0)


def audit(
    fit: Any, data: Any = None, *, family: Any = None, link: Any = None, freq_weights: Any = None, context: Any = None
) -> Audit:
    """Find what a design cannot determine, and say why. Works before or after fitting.

    Parameters
    ----------
    fit
        A formula, or a result of `glm`, `fit_many` or ``statsmodels.formula.api``.
    data : DataFrame or dict
        The data, with a formula.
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
    if chosen and not fit.strip().startswith("~") and "~" in fit:
        frame, sample = read_sample(fit, data, chosen, context=context, freq_weights=freq_weights)
        return Audit(GlmFit.of(frame.rows, chosen, sample).diagnose(), [])
    rows = model_frame(fit, data, context=context, freq_weights=freq_weights).rows
    return Audit(Diagnosis.of_rows(rows, needs_residuals=not (chosen and chosen.fixes_dispersion)), [])
