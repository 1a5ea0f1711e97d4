"""Where fitted curves cross, in sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from glminteract.output.text import phrases
from glminteract.output.text.phrases import capital, count, number


@dataclass(frozen=True)
class Crossing:
    """Where the fitted curves of two levels meet."""

    factor: str
    levels: tuple[Any, Any]  # the first is the higher one before the crossing
    x: str
    value: float
    margin: float  # a small step in x, to which the value is rounded
    within: Mapping[str, Any]


def crossing_sentences(crossings: Sequence[Crossing]) -> list[str]:
    sentences = []
    for each in crossings[:3]:
        higher, lower = map(phrases.level, each.levels)
        where = f"with {phrases.cell(each.within)}, " if each.within else ""
        value = number(each.value, each.margin)
        meet = f"{where}the fitted curves for {each.factor} = {higher} and {lower} cross at {each.x} = {value}"
        sentences.append(capital(f"{meet}: {higher} is higher just before that, and {lower} just after."))
    more = f"There {'are' if crossings[4:] else 'is'} {count(len(crossings) - 3, 'more crossing')}."
    return [
        *sentences,
        more * bool(crossings[3:]),
        "Where curves cross is itself uncertain." * bool(crossings),
    ]
