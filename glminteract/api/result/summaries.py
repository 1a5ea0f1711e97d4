"""statsmodels' two summaries, with the fit's faults and notes, and with text that stays text in HTML."""

import html
import textwrap

import numpy as np
from statsmodels.iolib import summary2
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable
from statsmodels.iolib.tableformatting import fmt_params

from glminteract.api.result.rows import InferredRows, shared_df
from glminteract.diagnostics.finding import summarize
from glminteract.models.model import Model

_WIDTH = 78  # of statsmodels' tables
_DF_COLUMN = 4  # after the name, the coefficient, its error and its statistic
_MOST_REASONS = 3
_CLASSICAL = (
    'These tests are those of inference="classical". The default of the other functions also allows for an estimate '
    "that rests on few rows or sampling units, and gi.recode(fit, {}) lists the coefficients with those tests."
)


class _AsText:
    def as_html(self) -> str:
        return f"<pre>{html.escape(self.as_text())}</pre>"  # type: ignore[attr-defined]


class _Summary(_AsText, Summary):
    pass


class _Summary2(_AsText, summary2.Summary):
    pass


def _remarks(model: Model, coefficients: InferredRows, df_resid: float) -> list[str]:
    remarks = []
    df = shared_df(coefficients.df)
    if model.uncertainty.is_robust:
        remarks.append(f"Standard errors are {model.uncertainty.label}.")
        if model.inference == "classical" and "auto" in model.inferences:
            remarks.append(_CLASSICAL)
    if isinstance(df, float) and np.isfinite(df) and df != df_resid:
        remarks.append(f"Tests and intervals use t on {df:.4g} df.")
    remarks += [f"Tests and intervals come from {method}." for method in coefficients.methods]
    if coefficients.why_withheld:
        remarks.append(f"Where a standard error is missing, {summarize(coefficients.why_withheld, _MOST_REASONS)}.")
    remarks += [finding.message for finding in model.faults]
    remarks += model.cautions
    if model.labels.event:
        remarks.append(f"The model is for the probability that {model.labels.response} = {model.labels.event}.")
    return [textwrap.fill(remark, _WIDTH) for remark in remarks]


def _df_vary(coefficients: InferredRows) -> bool:
    return len(np.unique(coefficients.df[np.isfinite(coefficients.df)])) > 1


def complete_summary(summary: Summary, model: Model, coefficients: InferredRows, df_resid: float) -> Summary:
    summary.__class__ = _Summary
    if _df_vary(coefficients):
        header, *rows = summary.tables[1].data
        header.insert(_DF_COLUMN, "df")
        for row, df in zip(rows, coefficients.df, strict=True):
            row.insert(_DF_COLUMN, f"{df:.1f}")
        names = [row.pop(0) for row in rows]
        summary.tables[1] = SimpleTable(rows, header[1:], names, txt_fmt=fmt_params)
    remarks = _remarks(model, coefficients, df_resid)
    if remarks:
        summary.add_extra_txt(remarks)
    return summary


def complete_summary2(
    summary: summary2.Summary, model: Model, coefficients: InferredRows, df_resid: float
) -> summary2.Summary:
    summary.__class__ = _Summary2
    if _df_vary(coefficients):
        summary.tables[1].insert(_DF_COLUMN - 1, "df", coefficients.df)  # here the names are the index
    for remark in _remarks(model, coefficients, df_resid):
        summary.add_text(remark)
    return summary
