"""Where fitted curves cross, in sentences."""

from collections.abc import Sequence

from glminteract.effects.curves.tracing import Crossing
from glminteract.output.text import phrases
from glminteract.output.text.phrases import capital, count, number
from glminteract.output.text.rows import with_

_MOST_TOLD = 3


def crossing_sentences(crossings: Sequence[Crossing]) -> list[str]:
    if not crossings:
        return []
    sentences = []
    for each in crossings[:_MOST_TOLD]:
        higher, lower = map(phrases.level, each.levels)
        curves = f"{with_(each.within)}the fitted curves for {each.factor} = {higher} and {lower}"
        meeting = f"{curves} cross at {each.x} = {number(each.value, each.margin)}"
        is_higher = f"is higher in {each.response}" if each.response else "is higher"
        sentences.append(capital(f"{meeting}: {higher} {is_higher} just before that, and {lower} just after."))
    n_more = len(crossings) - _MOST_TOLD
    if n_more > 0:
        sentences.append(f"There {'is' if n_more == 1 else 'are'} {count(n_more, 'more crossing')}.")
    return [*sentences, "Where curves cross is itself uncertain."]
