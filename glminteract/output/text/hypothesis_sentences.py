"""Tests and Johnson-Neyman regions in plain sentences."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from glminteract.effects.curves import Crossing
from glminteract.effects.description import Description
from glminteract.output.tables.sheets import Prose
from glminteract.output.text import phrases
from glminteract.output.text.crossings import crossing_sentences
from glminteract.output.text.footnotes import percent
from glminteract.output.text.phrases import capital, count, number
from glminteract.output.text.row_sentences import Row
from glminteract.output.text.sentences import OPEN, context
from glminteract.output.text.summaries import MOST_SENTENCES

ALPHA = 0.05
_MOST_TESTS = 8
_SIGNS = {1.0: "is positive", -1.0: "is negative", 0.0: "cannot be told from zero"}


def _hypothesis(keys: Mapping[str, Any]) -> str:
    """Name what a row tests: a term, or all the rows of a group."""
    if "scale" not in keys:
        return f"the term {keys['term']}"
    cell = phrases.cell({name: value for name, value in keys.items() if name != "scale"})
    return f"a departure from the joint null on the {keys['scale']} scale" + f" with {cell}" * bool(cell)


def _verdict(row: Mapping[str, Any], keys: Sequence[str]) -> str:
    subject = _hypothesis({name: row[name] for name in keys})
    if math.isnan(row["p_value"]):
        return f"There is no test for {subject}: {row['reason']}."
    if math.isinf(row["df_resid"]):
        statistic = f"chi-square = {row['statistic']:.2f} on {row['df']:g} df"
    else:
        statistic = f"F = {row['statistic']:.2f} on {row['df']:g} and {row['df_resid']:.7g} df"
    verdict = "There is evidence for" if row["p_value"] < ALPHA else "The data are inconclusive about"
    return f"{verdict} {subject} ({statistic}, {phrases.p_value(row['p_value'])})."


def _of_one_response(table: pd.DataFrame, keys: list[str]) -> list[str]:
    if len(table) <= _MOST_TESTS:
        return [_verdict(row, keys) for row in table.to_dict("records")]
    p = table["p_value"]
    return [
        f"Of {count(p.count(), 'test')}, {(p < ALPHA).sum():,} have p < {ALPHA}, without adjustment.",
        f"There is no test for {count(p.isna().sum(), 'row')}." * bool(p.isna().any()),
        "The smallest p-values are these.",
        *(_verdict(row, keys) for row in table.sort_values("p_value").head(3).to_dict("records")),
    ]


def _how_many(found: pd.Series) -> str:
    return f"{found.sum():,}" if found.any() else "none"


def _of_many(table: pd.DataFrame, keys: list[str]) -> list[str]:
    groups = table.groupby(keys, sort=False, observed=True)["p_adjusted"]
    sentences = [
        f"There is evidence for {_hypothesis(dict(zip(keys, levels, strict=True)))} in {_how_many(p < ALPHA)} "
        f"of {count(p.count(), 'tested response')}, at a false discovery rate of {ALPHA:.0%}."
        for levels, p in groups
    ]
    more = f"The table has {count(len(sentences) - _MOST_TESTS, 'more hypothesis test')} for each response."
    return [*sentences[:_MOST_TESTS], more * bool(sentences[_MOST_TESTS:])]


def explain_tests(table: pd.DataFrame, notes: Sequence[str]) -> Prose:
    """Put a table of term tests or joint tests into words."""
    if not len(table):
        return Prose.of(["The model has no terms to test."])
    is_many = "p_adjusted" in table
    keys = list(table.columns[is_many : table.columns.get_loc("statistic")])
    is_open = (table["p_adjusted" if is_many else "p_value"] >= ALPHA).any()
    verdicts = _of_many(table, keys) if is_many else _of_one_response(table, keys)
    return Prose.of(verdicts, [OPEN.format("effect") * bool(is_open)], context=notes)


def _region(subject: Row, region: Mapping[str, Any], moderator: str, margin: float) -> str:
    verdict = _SIGNS.get(region["sign"], f"has no test: {region['reason']}")
    low, high = (number(region[end], margin) for end in ("low", "high"))
    share = "under 1%" if 0 < region["share"] < 0.01 else f"{region['share']:.0%}"
    return capital(
        f"{subject.where}for {moderator} from {low} to {high} ({share} of the rows), the {subject.subject} {verdict}."
    )


def explain_regions(
    description: Description,
    table: pd.DataFrame,
    curves: Sequence[int],
    moderator: str,
    crossings: Sequence[Crossing],
    cautions: Sequence[str],
) -> Prose:
    """Put regions into words. `curves` gives each row's position among the description's axes."""
    margin = (table["high"].max() - table["low"].min()) / 20
    sentences = [
        _region(Row(description, description.scales[0], curve, {}), region, moderator, margin)
        for curve, region in zip(curves, table.to_dict("records"), strict=True)
        if curve < MOST_SENTENCES
    ]
    more = f"The table has {count(max(curves) + 1 - MOST_SENTENCES, 'more curve')}."
    meaning = (
        f"A boundary is where the {percent(description)} band meets zero, not where the effect starts or "
        "stops, and an effect that cannot be told from zero may still be large."
    )
    return Prose.of(
        [*sentences, more * (max(curves) >= MOST_SENTENCES)],
        [*crossing_sentences(crossings), meaning],
        context=[*context(description), *cautions],
    )
