"""Name the shape of a 2x2 interaction, where tests support every part of the name.

Let `first` and `second` be the effects of one factor at the two levels of the other. Every class needs their
difference, the interaction. `reversed`, `amplified` and `dampened` also need both effects to be found.

No test can show that an effect is 0. So `only in` needs one effect to be found, and the other to be shown smaller in
size. That takes their sum as well as their difference: an effect of 2 beside a noisy -1.5 may well be a reversal.
"""

from collections.abc import Sequence

import numpy as np

from glminteract.arrays import Array

NO_EVIDENCE = "no evidence"
UNTESTED = "untested"  # where the interaction has no p-value, as when a cell has no values


def class_names(levels: Sequence[str]) -> list[str]:
    """List the classes, given the two levels at which the effects are taken."""
    return ["amplified", "dampened", "reversed", f"only in {levels[0]}", f"only in {levels[1]}", NO_EVIDENCE]


def classify(effects: Array, are_found: Array, difference_is_found: Array, sum_is_found: Array) -> Array:
    """Return each response's position in `class_names`. The first two arrays have a row for each level."""
    first, second = np.nan_to_num(effects)  # a gene without reads at one level shows no effect there
    in_first, in_second = are_found
    is_larger = np.abs(second) > np.abs(first)
    is_same_way = first * second > 0
    claims = [
        in_first & in_second & is_same_way & is_larger,
        in_first & in_second & is_same_way & ~is_larger,
        in_first & in_second & ~is_same_way,
        in_first & ~in_second & ~is_larger & sum_is_found,
        in_second & ~in_first & is_larger & sum_is_found,
    ]
    return np.select([claim & difference_is_found for claim in claims], list(range(len(claims))), len(claims))
