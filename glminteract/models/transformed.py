"""A response that the formula transforms, such as ``log(y)``, has a response scale in its own units."""

import ast
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glminteract.arrays import Array
from glminteract.fitting.families import Family
from glminteract.fitting.links import LINKS, Link
from glminteract.models.labels import Labels
from glminteract.models.outcomes import Mean

_BASES = {"log": math.e, "log1p": math.e, "log2": 2.0, "log10": 10.0}
_POWERS = {"0.5": "sqrt", "1 / 2": "sqrt", "-1": "inverse", "-1.0": "inverse"}
_MEANS = {"log": "geometric mean", "sqrt": "squared mean root", "inverse": "harmonic mean"}


@dataclass(frozen=True)
class Transform(Link):
    """The link of ``y + shift``, divided by `unit`. A logarithm to the base 2 has the unit log(2)."""

    unit: float = 1.0
    shift: float = 0.0

    @cached_property
    def plain(self) -> Link:
        return Link(self.source)

    def __call__(self, mean: Array) -> Array:
        return self.plain(mean + self.shift) / self.unit

    def inverse(self, eta: Array, order: int = 1) -> list[Array]:
        mean, *derivatives = self.plain.inverse(eta * self.unit, order)
        return [mean - self.shift, *(each * self.unit**power for power, each in enumerate(derivatives, start=1))]

    def ends(self, eta: Array) -> Array:
        return self.plain.ends(eta * self.unit) - self.shift

    @cached_property
    def direction(self) -> float:
        return self.plain.direction


def response_scale(response: str, family: Family, event: str | None = None) -> tuple[Mean, Labels]:
    """Return the response scale of a model with one predictor, and its words."""
    labels = Labels.of_family(response, family, event)
    found = _read_transform(response) if family.link.name == "identity" else None
    if found is None:
        return Mean(family.link, family.bounds), labels
    link, original, base = found
    labels = replace(labels, mean=_MEANS[link.name], original=original, is_falling=link.direction < 0)
    if link.shift:
        labels = replace(labels, mean="back-transformed mean")
    if base is not None:
        unlogged = f"{link.shift:g} + {original}" if link.shift else original
        labels = replace(labels, exponential="geometric mean", base=base, unlogged=unlogged)
    return Mean(link, (-link.shift, np.inf)), labels


def _read_transform(response: str) -> tuple[Transform, str, float | None] | None:
    """Return the transform that a response is written with, what it transforms, and a logarithm's base."""
    # Names in backticks are not Python, so each stands as a string until it is written back.
    parts = response.replace("^", "**").split("`")
    code = "".join(repr(f"`{part}`") if place % 2 else part for place, part in enumerate(parts))
    try:
        node = ast.parse(code, mode="eval").body
    except SyntaxError:
        return None
    while isinstance(node, ast.Call) and _function(node) == "I":
        node = node.args[0]
    found = _split(node)
    if found is None:
        return None
    name, inner, base = found
    shift = 1.0 if _function(node) == "log1p" else 0.0
    match inner:
        case ast.BinOp(rest, ast.Add(), ast.Constant(int() | float() as constant)):
            inner, shift = rest, shift + constant
        case ast.BinOp(ast.Constant(int() | float() as constant), ast.Add(), rest):
            inner, shift = rest, shift + constant
    original = ast.unparse(inner).replace("'`", "`").replace("`'", "`")
    return Transform(LINKS[name](), math.log(base or math.e), shift), original, base


def _function(node: ast.expr) -> str | None:
    """Name the function that a node calls with some arguments, without its module."""
    if isinstance(node, ast.Call) and node.args:
        return ast.unparse(node.func).rpartition(".")[2]
    return None


def _split(node: ast.expr) -> tuple[str, ast.expr, float | None] | None:
    """Return the link that a node applies, its argument, and a logarithm's base."""
    function = _function(node)
    match node:
        case ast.Call(args=[inner], keywords=[]) if function in _BASES:
            return "log", inner, _BASES[function]
        case (
            ast.Call(args=[inner, ast.Constant(int() | float() as base)])
            | ast.Call(args=[inner], keywords=[ast.keyword("base", ast.Constant(int() | float() as base))])
        ) if function == "log" and base > 1:
            return "log", inner, float(base)
        case ast.Call(args=[inner]) if function == "sqrt":
            return "sqrt", inner, None
        case ast.Call(args=[inner]) if function == "reciprocal":
            return "inverse", inner, None
        case ast.BinOp(ast.Constant(1), ast.Div(), inner):
            return "inverse", inner, None
        case ast.BinOp(inner, ast.Pow(), power) if ast.unparse(power) in _POWERS:
            return _POWERS[ast.unparse(power)], inner, None
        case ast.Call(args=[inner, power]) if function == "power" and ast.unparse(power) in _POWERS:
            return _POWERS[ast.unparse(power)], inner, None
    return None
