"""Tests and Johnson-Neyman regions in plain sentences."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from glminteract.effects.curves.tracing import Crossing
from glminteract.effects.description import Description
from glminteract.output.tables.sheets import Prose
from glminteract.output.text import phrases
from glminteract.output.text.crossings import crossing_sentences
from glminteract.output.text.footnotes import percent
from glminteract.output.text.phrases import capital, count, number
from glminteract.output.text.rows import Row
from glminteract.output.text.sentences import OPEN, context
from glminteract.output.text.summaries import MOST_SENTENCES

ALPHA = 0.05
_MOST_TESTS = 8
_STRONGEST = 3
_SIGNS = {1.0: "is positive", -1.0: "is negative", 0.0: "cannot be told from zero"}


def _hypothesis(keys: Mapping[str, Any]) -> str:
    """Name what a row tests: a term, or all the rows of a group."""
    if "scale" not in keys:
        return f"the term {keys['term']}"
    departure = f"a departure from the joint null on the {keys['scale'].replace('_', ' ')} scale"
    cell = phrases.cell({name: value for name, value in keys.items() if name != "scale" and value is not None})
    return f"{departure} with {cell}" if cell else departure


def _verdict(row: Mapping[str, Any], keys: Sequence[str]) -> str:
    subject = _hypothesis({name: row[name] for name in keys})
    if math.isnan(row["p_value"]):
        return f"There is no test for {subject}: {row['reason']}."
    if math.isfinite(row["df_resid"]):
        statistic = f"F = {row['statistic']:.2f} on {row['df']:g} and {round(row['df_resid'], 1):.10g} df"
    else:
        statistic = f"chi-square = {row['statistic']:.2f} on {row['df']:g} df"
    verdict = "There is evidence for" if row["p_value"] < ALPHA else "The data are inconclusive about"
    sentence = f"{verdict} {subject} ({statistic}, {phrases.p_value(row['p_value'])})"
    return f"{sentence}; {row['reason']}." if row["reason"] else f"{sentence}."


def _of_one_response(table: pd.DataFrame, keys: list[str]) -> list[str]:
    if len(table) <= _MOST_TESTS:
        return [_verdict(row, keys) for row in table.to_dict("records")]
    p = table["p_value"]
    sentences = [f"Of {count(p.count(), 'test')}, {(p < ALPHA).sum():,} have p < {ALPHA}, without adjustment."]
    if p.isna().any():
        sentences.append(f"There is no test for {count(p.isna().sum(), 'row')}.")
    strongest = table.sort_values("p_value").head(_STRONGEST).to_dict("records")
    return [*sentences, "The smallest p-values are these.", *(_verdict(row, keys) for row in strongest)]


def _of_many(table: pd.DataFrame, keys: list[str]) -> list[str]:
    sentences = []
    for levels, rows in table.groupby(keys, sort=False, observed=True):
        p = rows["p_adjusted"]
        if not p.count():
            sentences.append(_verdict(rows.iloc[0], keys))
            continue
        found = f"{(p < ALPHA).sum():,}" if (p < ALPHA).any() else "none"
        sentences.append(
            f"There is evidence for {_hypothesis(dict(zip(keys, levels, strict=True)))} in {found} "
            f"of {count(p.count(), 'tested response')}, at a false discovery rate of {ALPHA:.0%}."
        )
    if len(sentences) <= _MOST_TESTS:
        return sentences
    more = count(len(sentences) - _MOST_TESTS, "more hypothesis test")
    return [*sentences[:_MOST_TESTS], f"The table has {more} for each response."]


def _keys(table: pd.DataFrame) -> list[str]:
    """List the columns that say what is tested, as opposed to which response it is tested in."""
    keys = list(table.columns[: table.columns.get_loc("statistic")])
    if "p_adjusted" not in table:
        return keys
    first = table[table["response"] == table["response"].iloc[0]]
    return [key for key in keys if key in ("term", "scale") or first[key].nunique() > 1]


def explain_tests(table: pd.DataFrame, notes: Sequence[str]) -> Prose:
    """Put a table of term tests or joint tests into words."""
    if not len(table):
        return Prose.of(["The model has no terms to test."])
    if "p_adjusted" in table:
        verdicts, p = _of_many(table, _keys(table)), table["p_adjusted"]
    else:
        verdicts, p = _of_one_response(table, _keys(table)), table["p_value"]
    if (p >= ALPHA).any():
        verdicts.append(OPEN.format("effect"))
    return Prose.of(verdicts, context=notes)


def _region(row: Row, region: Mapping[str, Any], moderator: str, margin: float) -> str:
    verdict = _SIGNS.get(region["sign"], f"has no test: {region['reason']}")
    low, high = number(region["low"], margin), number(region["high"], margin)
    share = "under 1%" if 0 < region["share"] < 0.01 else f"{region['share']:.0%}"
    return capital(f"{row.where}for {moderator} from {low} to {high} ({share} of the rows), the {row.noun} {verdict}.")


def explain_regions(
    description: Description,
    table: pd.DataFrame,
    rows: Sequence[Row],
    moderator: str,
    margin: float,
    crossings: Sequence[Crossing],
    cautions: Sequence[str],
) -> Prose:
    """Put regions into words. `rows` names each one's curve, and `margin` is a small step in the moderator."""
    sentences = []
    for row, region in zip(rows, table.to_dict("records"), strict=True):
        if row.position < MOST_SENTENCES:
            sentences.append(_region(row, region, moderator, margin))
    n_more = rows[-1].position + 1 - MOST_SENTENCES
    if n_more > 0:
        sentences.append(f"The table has {count(n_more, 'more curve')}.")
    meaning = (
        f"A boundary is where the {percent(description)} band meets zero, not where the effect starts or "
        "stops, and an effect that cannot be told from zero may still be large."
    )
    return Prose.of(sentences, [*crossing_sentences(crossings), meaning], context=[*context(description), *cautions])
