"""An interaction as a person tells it: the effect in one group, the effect in the other, and how much they differ."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from glminteract.arrays import slices
from glminteract.effects.answer import Answer
from glminteract.effects.description import Axis, Description
from glminteract.output.tables.numbers import paper_decimals
from glminteract.output.text import facts, phrases
from glminteract.output.text.phrases import axis_name, capital
from glminteract.output.text.rows import Row, in_turn

_MOST_EFFECTS = 7  # told before one set of contrasts


def with_shared_decimals(rows: Sequence[Row]) -> list[Row]:
    numbers = [[row.values[name] for row in rows] for name in ("estimate", "conf_low", "conf_high")]
    decimals = paper_decimals(*numbers)
    return [replace(row, decimals=decimals) for row in rows]


def has_story(answer: Answer) -> bool:
    """Tell whether the rows are contrasts of effects."""
    description = answer.description
    is_plain = description.is_of_means and not description.has_sums
    return is_plain and description.is_interaction and answer.before is not None


def with_effects_terms(description: Description, answer: Answer) -> Description:
    """Describe the effects that a story tells. Variables that cancel from their contrast may still bear on them."""
    assert answer.before
    return facts.with_terms(description, answer.before.described(base=description.base))


def _members(axis: Axis, rows: Sequence[Row]) -> list[int]:
    """Find the combinations of the contrasted axes that some contrasts were taken of."""
    combinations = list(itertools.product(*(source.levels for source in axis.sources)))
    if not axis.pairs:
        return list(range(len(combinations)))
    levels = [each[0] for each in combinations] if len(axis.sources) == 1 else combinations
    return sorted({levels.index(level) for row in rows for level in axis.pairs[row.places[-1][1]]})


def _effects(answer: Answer, rows: Sequence[Row], response: int) -> list[Row]:
    """Estimate the effects behind some contrasts of one group, and no others, since each may take a refit."""
    assert answer.before
    description, before = rows[0].description, answer.before
    axis, axes = description.axes[-1], before.description.axes
    members = _members(axis, rows)
    if len(members) > _MOST_EFFECTS:
        return []
    names = [each.name for each in axes]
    groups = slices(before.description.shape, [names.index(source.name) for source in axis.sources])
    positions = groups[rows[0].position // len(axis.levels), members]
    unadjusted = replace(with_effects_terms(description, answer), axes=axes, adjust=None, hypothesis=None)
    flat = replace(unadjusted, axes=[Axis("row", members)], groups=())
    table = replace(before, functions=before.functions.take(positions), description=flat).table
    records = table.iloc[response :: answer.model.n_responses].to_dict("records")
    if all(values["status"] == "not_estimable" for values in records):  # as when unit effects absorb them
        return []
    return [Row(unadjusted, int(p), before.outcome_axes, values) for p, values in zip(positions, records, strict=True)]


def _kind(effect: Row) -> str:
    """Name the effects that are compared."""
    description = effect.description
    if effect.is_ratio:
        return phrases.plural(phrases.ratio(description, description.order))
    if description.is_interaction:
        return "interactions"
    return "slopes" if description.wrt else "effects"


def _contrast(row: Row, kind: str, *, is_first: bool) -> str:
    axis, place = row.places[-1]
    if axis.pairs and axis.depth == 1:
        measure, minus = ("ratio of", "over") if row.is_ratio else ("difference between", "minus")
        later, earlier = map(phrases.level, axis.pairs[place])
        if not is_first:
            return f"For {later} {minus} {earlier}, it {row.predicate('it')}."
        noun = f"{measure} these {kind}, {later} {minus} {earlier},"
    elif axis.method == "polynomial":
        noun = f"{axis.levels[place]} trend of these {kind} over {axis_name(axis)}"
    else:
        noun = f'contrast "{phrases.entries(row.description, axis)[place]}" of these {kind}'
    return capital(f"the {noun} {row.predicate(noun)}.")


def tell(answer: Answer, rows: Sequence[Row], response: int = 0) -> list[list[str]]:
    """Write a paragraph for each group of adjacent rows that differ in their last contrast alone."""
    size = len(rows[0].description.axes[-1].levels)
    groups = [list(group) for _, group in itertools.groupby(rows, lambda row: row.position // size)]
    effects = [_effects(answer, group, response) for group in groups]
    decimals = with_shared_decimals([*rows, *itertools.chain(*effects)])[0].decimals
    paragraphs = []
    for group, own in zip(groups, effects, strict=True):
        group, own = ([replace(row, decimals=decimals) for row in each] for each in (group, own))
        if not own:
            paragraphs.append([row.sentence() for row in group])
            continue
        sentences = in_turn(own, with_tests=False)
        sentences += [_contrast(row, _kind(own[0]), is_first=row is group[0]) for row in group]
        paragraphs.append(sentences)
    return paragraphs
