"""Contrast matrices and their labels."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix, slices
from glminteract.effects.description import Axis
from glminteract.errors import GlmInteractError, choose, is_number, listing, spell
from glminteract.formula.syntax.codings import find_level
from glminteract.limits import check_limit

METHODS = ("pairwise", "reference", "consecutive", "polynomial", "effect")
_DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")


def _label(level: Any) -> str:
    text = (
        f"({', '.join(map(spell, level))})"
        if isinstance(level, tuple)
        else f"{level:.6g}"
        if isinstance(level, float) and abs(level) < 1e5
        else spell(level)
    )
    return f"({text})" if re.search(r"-| / ", text) and not isinstance(level, tuple) else text


def contrast_axis(axes: Sequence[Axis], method: Any, reference: Any = None) -> tuple[Axis, Matrix]:
    """Return the new axis, and its weights on the combinations of `axes`."""
    single = len(axes) == 1
    name = axes[0].name if single else "contrast"
    levels = list(axes[0].levels) if single else list(itertools.product(*(axis.levels for axis in axes)))
    if isinstance(method, Mapping):
        weights = _planned(axes, method)
        return Axis(name, list(method), False, "planned", [str(label) for label in method]), weights
    choose("contrast", method, METHODS)
    count, over = len(levels), listing(axis.name for axis in axes)
    if count < 2:
        raise GlmInteractError(
            f"A contrast over {over} needs two or more of its values, and there is one. Give more with at=."
        )
    if reference is not None and method != "reference":
        raise GlmInteractError(f'reference= belongs with the "reference" contrast, not {method!r}.')
    labels = [_label(level) for level in levels]
    ratios = [_label(level) for level in axes[0].ratios] if single and axes[0].method else labels
    if method == "polynomial":
        if not single:
            raise GlmInteractError(f"Polynomial contrasts need one ordered variable, not {over}. Choose it with over=.")
        weights = _polynomials(count)
        return Axis(name, _DEGREES[: len(weights)], False, method, _DEGREES[: len(weights)]), sparse.csr_array(weights)
    if method == "effect":
        check_limit("matrix entries", count**2, f"The effect contrast of {over}", "Use fewer levels.")
        axis = Axis(
            name, [f"{label} - mean" for label in labels], False, method, [f"{label} / mean" for label in ratios]
        )
        return axis, sparse.csr_array(np.eye(count) - 1 / count)
    if method == "pairwise":
        check_limit(
            "estimates",
            count * (count - 1) / 2,
            f"All pairs of {over}",
            'Use the "reference" contrast, or choose levels with at=.',
        )
        earlier, later = np.triu_indices(count, 1)
    elif method == "consecutive":
        earlier, later = np.arange(count - 1), np.arange(1, count)
    else:
        first = 0 if reference is None else _position(axes, reference)
        earlier, later = np.full(count - 1, first), np.delete(np.arange(count), first)
    pairs = list(zip(later.tolist(), earlier.tolist(), strict=True))
    axis = Axis(
        name,
        [f"{labels[i]} - {labels[j]}" for i, j in pairs],
        False,
        method,
        [f"{ratios[i]} / {ratios[j]}" for i, j in pairs],
        [(levels[i], levels[j]) for i, j in pairs],
    )
    entries = (np.tile([1.0, -1.0], len(pairs)), np.ravel(pairs), np.arange(len(pairs) + 1) * 2)
    return axis, sparse.csr_array(entries, (len(pairs), count))


def _position(axes: Sequence[Axis], key: Any) -> int:
    levels = (key,) if len(axes) == 1 else key
    if not isinstance(levels, tuple) or len(levels) != len(axes):
        raise GlmInteractError(
            f"{key!r} must be a tuple with one level for each of {listing(axis.name for axis in axes)}, "
            "or over= must name the one variable that it is a level of."
        )
    places = [find_level(axis.levels, level, f"level of {axis.name}") for axis, level in zip(axes, levels, strict=True)]
    return int(np.ravel_multi_index(places, [len(axis.levels) for axis in axes]))


def _planned(axes: Sequence[Axis], plans: Mapping[Any, Any]) -> Matrix:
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
    return sparse.csr_array(weights)


def _polynomials(count: int) -> Array:
    """Return the orthogonal polynomials of equally spaced levels, in their smallest whole numbers."""
    centred = [Fraction(2 * place - count + 1, 2) for place in range(count)]
    previous, current, rows = [Fraction(0)] * count, [Fraction(1)] * count, []
    for degree in range(min(count - 1, len(_DEGREES))):
        shrink = Fraction(degree**2 * (count**2 - degree**2), 4 * (4 * degree**2 - 1))
        previous, current = (current, [x * a - shrink * b for x, a, b in zip(centred, current, previous, strict=True)])
        unit = Fraction(math.gcd(*(v.numerator for v in current)), math.lcm(*(v.denominator for v in current)))
        rows.append([float(value / unit) for value in current])
    return np.array(rows)


def within_others(weights: Matrix, shape: Sequence[int], places: Sequence[int]) -> Matrix:
    """Apply weights over some axes within each combination of the others, which come first in the result."""
    rows = slices(shape, places)
    check_limit(
        "estimates",
        len(rows) * weights.shape[0],
        "This contrast",
        'Use the "reference" contrast, or choose levels with at=.',
    )
    starts = np.append(0, np.cumsum(np.tile(np.diff(weights.indptr), len(rows))))
    entries = (np.tile(weights.data, len(rows)), rows[:, weights.indices].ravel(), starts)
    return sparse.csr_array(entries, (len(rows) * weights.shape[0], rows.size))
