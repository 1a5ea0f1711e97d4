"""Name the shape of a 2x2 interaction, where tests support every part of the name.

Let `first` and `second` be the effects of one factor at the two levels of the other. Every class needs their
difference, the interaction. `reversed`, `amplified` and `dampened` also claim that both effects exist, and `only in`
that the one effect exists and is larger than the other in size, which takes their sum as well as their difference.

A claim of several parts is as strong as its weakest, so its p-value is their largest. Those are adjusted class by
class, among the responses that interact. Otherwise the few errors of a large class could make up most of a small one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from glminteract.arrays import Array

NO_EVIDENCE = "no evidence"


@dataclass(frozen=True)
class Effect:
    """One effect in each response. NaN is an effect without a test."""

    estimate: Array
    p_value: Array
    p_adjusted: Array


def class_names(levels: Sequence[str]) -> list[str]:
    """List the classes, given the two levels at which the effects are taken."""
    return ["amplified", "dampened", "reversed", f"only in {levels[0]}", f"only in {levels[1]}", NO_EVIDENCE]


def classify(first: Effect, second: Effect, total: Effect, p_interaction: Array, alpha: float) -> Array:
    """Return each response's position in `class_names`. `total` is the two effects' sum or mean."""
    interacts = p_interaction < alpha
    is_larger = np.abs(second.estimate) > np.abs(first.estimate)
    is_same_way = first.estimate * second.estimate > 0
    in_both = (first.p_adjusted < alpha) & (second.p_adjusted < alpha)
    p_both = np.maximum(first.p_value, second.p_value)
    claims = [
        (in_both & is_same_way & is_larger, p_both),
        (in_both & is_same_way & ~is_larger, p_both),
        (in_both & ~is_same_way, p_both),
        (_is_alone(first, second, alpha) & ~is_larger, np.maximum(first.p_value, total.p_value)),
        (_is_alone(second, first, alpha) & is_larger, np.maximum(second.p_value, total.p_value)),
    ]
    classes = np.full(len(interacts), len(claims))
    chosen = np.flatnonzero(interacts)
    for number, (fits, p_value) in enumerate(claims):
        candidates = np.where(fits & ~np.isnan(p_value), p_value, 1)[chosen]
        classes[chosen[stats.false_discovery_control(candidates) < alpha]] = number
    return classes


def _is_alone(effect: Effect, other: Effect, alpha: float) -> Array:
    """Mark where one effect is found, and the other not even by an unadjusted test."""
    return (effect.p_adjusted < alpha) & (other.p_value >= alpha)
