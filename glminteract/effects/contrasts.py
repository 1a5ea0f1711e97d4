"""Contrast matrices and their labels."""

import datetime
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glminteract.arrays import Array, Matrix, slices
from glminteract.effects.description import Axis
from glminteract.errors import GlmInteractError, choose, is_number, listing, spell
from glminteract.formula.values.levels import find_level
from glminteract.limits import check_limit

METHODS = ("pairwise", "reference", "consecutive", "polynomial", "effect")
_DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")
_FEWER = 'Use the "reference" contrast, or choose levels with at=.'
_NUMBER_IN_LABEL = re.compile(r"(\D*?)(\d*\.?\d+)(.*)")
_LABEL_DIGITS = (6, 9, 12, 17)
_WRITTEN_IN_FULL = 1e5
_SUM_DIGITS = 9  # weights such as thirds sum to 0 or 1 only up to rounding
_EVEN = 1e-9  # steps such as tenths are equal only up to rounding


def spell_briefly(value: Any, digits: int) -> str:
    """Write a level, or a number to some digits. A large one is written in full, rather than with an exponent."""
    if isinstance(value, float) and abs(value) < _WRITTEN_IN_FULL:
        return f"{value:.{digits}g}"
    return spell(value)


def _labels(levels: Sequence[Any]) -> list[str]:
    """Write levels with the fewest digits that tell them apart."""
    for digits in _LABEL_DIGITS:
        labels = [_label(level, digits) for level in levels]
        if len(set(labels)) == len(labels):
            break
    return labels


def _label(level: Any, digits: int) -> str:
    """Write a level so that it can stand beside a minus or a slash."""
    if isinstance(level, tuple):
        return f"({', '.join(map(spell, level))})"
    text = spell_briefly(level, digits)
    return f"({text})" if re.search(r"-| / ", text) else text


def contrast_axis(axes: Sequence[Axis], method: Any, reference: Any = None, scores: Any = None) -> tuple[Axis, Matrix]:
    """Return the new axis, and its weights on the combinations of `axes`."""
    if not isinstance(method, Mapping):
        choose("contrast", method, METHODS)
    if reference is not None and method != "reference":
        raise GlmInteractError(f'reference= belongs with the "reference" contrast, not {method!r}.')
    if scores is not None and method != "polynomial":
        raise GlmInteractError(f'scores= belongs with the "polynomial" contrast, not {method!r}.')
    if len(axes) == 1:
        axis, levels = Axis(axes[0].name, [], sources=axes), list(axes[0].levels)
    else:
        axis, levels = Axis("contrast", [], sources=axes), list(itertools.product(*(each.levels for each in axes)))
    if isinstance(method, Mapping):
        weights = _planned(axes, method)
        totals = weights.sum(axis=1)
        do_cancel = np.round(totals / np.abs(weights).sum(axis=1), _SUM_DIGITS) == 0
        sums = np.where(do_cancel, 0, np.round(totals, _SUM_DIGITS)).tolist()
        names = [str(label) for label in method]
        return replace(axis, levels=list(method), method="planned", ratios=names, sums=sums), sparse.csr_array(weights)

    count, over = len(levels), listing(each.name for each in axes)
    if count < 2:
        raise GlmInteractError(
            f"A contrast over {over} needs two or more of its values, and there is one. Give more with at=."
        )
    axis = replace(axis, method=method)
    if method == "polynomial":
        if len(axes) > 1:
            raise GlmInteractError(f"Polynomial contrasts need one ordered variable, not {over}. Choose it with over=.")
        spacing = _read_scores(axes[0], scores)
        weights = _polynomials(spacing or list(range(count)))
        degrees = _DEGREES[: len(weights)]
        if count == 2:  # the trend is a simple difference, and is told as one
            axis = replace(axis, pairs=[(levels[weights.argmax()], levels[weights.argmin()])])
        return replace(axis, levels=degrees, ratios=degrees, scores=spacing), sparse.csr_array(weights)

    labels = ratios = _labels(levels)
    if len(axes) == 1 and axes[0].method:
        ratios = _labels(axes[0].ratios)
    if method == "effect":
        check_limit("matrix entries", count**2, f"The effect contrast of {over}", "Use fewer levels.")
        axis = replace(axis, levels=[f"{each} - mean" for each in labels], ratios=[f"{each} / mean" for each in ratios])
        return axis, sparse.csr_array(np.eye(count) - 1 / count)

    pairs = _pairs(axes, count, method, reference)
    axis = replace(
        axis,
        levels=[f"{labels[later]} - {labels[earlier]}" for later, earlier in pairs],
        ratios=[f"{ratios[later]} / {ratios[earlier]}" for later, earlier in pairs],
        pairs=[(levels[later], levels[earlier]) for later, earlier in pairs],
    )
    entries = (np.tile([1.0, -1.0], len(pairs)), np.ravel(pairs), np.arange(len(pairs) + 1) * 2)
    return axis, sparse.csr_array(entries, (len(pairs), count))


def size_notes(axis: Axis, weights: Matrix) -> list[str]:
    """Say where weights that sum to 0 give a multiple of a difference, which would be misread as the difference."""
    if axis.method not in ("planned", "polynomial") or len(axis.sources) > 1 or not axis.is_difference:
        return []
    sizes = np.round(abs(weights).sum(axis=1) / 2, _SUM_DIGITS)
    if (sizes == 1).all():
        return []
    if axis.method == "polynomial":
        return ["A trend's size depends on how its weights are scaled. Read its sign and its test."]
    sums = [f'{size:.4g} in "{name}"' for name, size in zip(axis.levels, sizes, strict=True) if size != 1]
    return [
        f"The positive weights sum to {listing(sums)}, which multiplies a difference and raises a ratio to a power."
    ]


def _pairs(axes: Sequence[Axis], count: int, method: str, reference: Any) -> list[tuple[int, int]]:
    """List the positions of the later and the earlier level in each difference."""
    if method == "pairwise":
        check_limit("estimates", math.comb(count, 2), f"All pairs of {listing(each.name for each in axes)}", _FEWER)
        return [(later, earlier) for earlier, later in itertools.combinations(range(count), 2)]
    if method == "consecutive":
        return [(earlier + 1, earlier) for earlier in range(count - 1)]
    first = 0 if reference is None else _position(axes, reference)
    return [(other, first) for other in range(count) if other != first]


def _position(axes: Sequence[Axis], key: Any) -> int:
    levels = (key,) if len(axes) == 1 else key
    if not isinstance(levels, tuple) or len(levels) != len(axes):
        raise GlmInteractError(
            f"{key!r} must be a tuple with one level for each of {listing(axis.name for axis in axes)}, "
            "or over= must name the one variable that it is a level of."
        )
    places = [find_level(axis.levels, level, f"level of {axis.name}") for axis, level in zip(axes, levels, strict=True)]
    return int(np.ravel_multi_index(places, [len(axis.levels) for axis in axes]))


def _planned(axes: Sequence[Axis], plans: Mapping[Any, Any]) -> Array:
    example = 'Write {"name": {level: weight, ...}}.'
    if not plans:
        raise GlmInteractError(f"No contrast was given. {example}")
    weights = np.zeros((len(plans), math.prod(len(axis.levels) for axis in axes)))
    for row, (name, plan) in zip(weights, plans.items(), strict=True):
        if not hasattr(plan, "items") or not all(is_number(w) for _, w in plan.items()):
            raise GlmInteractError(f"The contrast {name!r} must give finite weights by level. {example}")
        for key, weight in plan.items():
            row[_position(axes, key)] += weight
        if not row.any():
            raise GlmInteractError(f"The contrast {name!r} has no weight but 0. {example}")
    return weights


def positions_of(levels: Sequence[Any]) -> list[float]:
    """Place levels on a line, if they are different numbers or dates, or spell numbers; else return none."""
    if any(isinstance(level, bool) for level in levels):
        return []
    if all(isinstance(level, datetime.date) for level in levels):
        times = pd.DatetimeIndex(levels)
        return ((times - times.min()) / pd.Timedelta(days=1)).tolist()
    numbers = pd.to_numeric(pd.Series([str(level) for level in levels]), errors="coerce").to_numpy(float)
    is_line = np.isfinite(numbers).all() and len(np.unique(numbers)) == len(levels)
    return numbers.tolist() if is_line else []


def _scores_in_labels(axis: Axis) -> list[float]:
    """Read levels that are a number and one unit, as "10 mg" is, as their own scores.

    In "visit 10" or "40-79" the number only gives the order. Such levels stay equally spaced, unless that would put
    them in an order which is merely alphabetical.
    """
    labels = [str(level) for level in axis.levels]
    parts = [match.groups() for match in map(_NUMBER_IN_LABEL.fullmatch, labels) if match]
    if len(parts) < len(labels):
        return []
    prefixes, digits, units = zip(*parts, strict=True)
    if not any(prefixes) and len(set(units)) == 1 and not re.search(r"\d", units[0]):
        return positions_of(digits)
    numbers = [float(each) for each in digits]
    if labels == sorted(labels) and numbers != sorted(numbers):
        raise GlmInteractError(
            f"The levels of {axis.name} are in alphabetical order, and not in that of their numbers: "
            f"{listing(labels)}. Give each its place as scores={{level: number}}."
        )
    return []


def _read_scores(axis: Axis, scores: Any) -> list[float]:
    if scores is None:
        return positions_of(axis.levels) or _scores_in_labels(axis)
    if hasattr(scores, "items"):
        by_position = {_position([axis], level): score for level, score in scores.items()}
        scores = [by_position.get(place) for place in range(len(axis.levels))]
    given = list(scores) if pd.api.types.is_list_like(scores) else []
    if not all(map(is_number, given)) or not len(given) == len(set(given)) == len(axis.levels):
        raise GlmInteractError(
            f"scores needs a different number for each level of {axis.name}: {listing(map(spell, axis.levels))}."
        )
    return [float(score) for score in given]


def _polynomials(scores: Sequence[float]) -> Array:
    """Return orthogonal polynomials: in their smallest whole numbers for equal spacing, and else of length 1."""
    points = [Fraction(repr(score)) for score in scores]
    steps = np.diff(np.sort(scores))
    is_even = np.ptp(steps) <= _EVEN * steps.mean()
    if is_even:
        points = [Fraction(int(rank)) for rank in np.argsort(np.argsort(scores))]
    # The three-term recurrence, in exact arithmetic.
    previous, current, previous_norm, rows = [Fraction(0)] * len(points), [Fraction(1)] * len(points), Fraction(1), []
    for _ in range(min(len(points) - 1, len(_DEGREES))):
        norm = sum((value**2 for value in current), Fraction(0))
        centre = sum(x * value**2 for x, value in zip(points, current, strict=True)) / norm
        following = [
            (x - centre) * a - norm / previous_norm * b for x, a, b in zip(points, current, previous, strict=True)
        ]
        previous, current, previous_norm = current, following, norm
        unit = Fraction(math.hypot(*current))
        if is_even:
            unit = Fraction(math.gcd(*(v.numerator for v in current)), math.lcm(*(v.denominator for v in current)))
        rows.append([float(value / unit) for value in current])
    return np.array(rows)


def within_others(weights: Matrix, shape: Sequence[int], places: Sequence[int]) -> Matrix:
    """Apply weights over some axes within each combination of the others, which come first in the result."""
    rows = slices(shape, places)
    check_limit("estimates", len(rows) * weights.shape[0], "This contrast", _FEWER)
    starts = np.append(0, np.cumsum(np.tile(np.diff(weights.indptr), len(rows))))
    entries = (np.tile(weights.data, len(rows)), rows[:, weights.indices].ravel(), starts)
    return sparse.csr_array(entries, (len(rows) * weights.shape[0], rows.size))
