"""Where fitted curves cross, in sentences."""

from collections.abc import Sequence

from glminteract.effects.curves import Crossing
from glminteract.output.text import phrases
from glminteract.output.text.phrases import capital, count, number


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
