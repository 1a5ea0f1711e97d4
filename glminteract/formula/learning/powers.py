"""Powers of a number that lies far from zero, such as a timestamp or a Julian date.

Write t = c + u, where u is small beside c. The only part of t^k that the lower powers do not give is u^k, a share
(u / c)^k of its size. A float64 holds 16 digits, so for Julian dates over two days, where u / c is 1e-7, t^2 keeps
two digits of the curve. No later arithmetic can bring back the rest, and no float64 coefficients of raw powers could
express it.

If the model has every lower power too, it spans the same columns with t - c in place of t. It is then fitted in that
form, under names that show c. Otherwise it is refused.
"""

import ast
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, listing
from glminteract.formula.columns.operands import FactorOperand, NumberOperand
from glminteract.formula.learning.training import Learned
from glminteract.formula.syntax.parsing import Aliases

_TOO_FEW_DIGITS = 1e-9  # a smaller share keeps under 7 digits, and is centred. R drops such a power from 1e-7 down.
_LOST = 1e-11  # a smaller share gives slopes with under 4 digits, so it is refused where it cannot be centred
_LOST_CURVE = _LOST / 10  # the same for what several curves leave of each other, which is a few times smaller
_MOST_POWER = 50  # as for poly
_FIRST_LOOK = 100  # rows, which nearly always show that a number comes near zero

Degrees = Counter[str]  # of each name in a product of powers


class _Product(NamedTuple):
    """Columns of a term: a product of powers, times its other numbers, times its factors."""

    degrees: Degrees
    numbers: frozenset[str]
    factors: frozenset[str]

    def spans(self, other: "_Product") -> bool:
        return self.degrees == other.degrees and self.numbers == other.numbers and self.factors >= other.factors


def centred_codes(terms: Sequence[Sequence[str]], learned: Learned, aliases: Aliases) -> dict[str, str]:
    """Return the expressions to replace, each with its form about a centre."""
    centres = _centres(terms, learned, aliases, _TOO_FEW_DIGITS)
    if not centres:
        return {}
    replaced = {}
    for code in learned.operands:
        if any(name in centres for degrees in _powers(code) for name in degrees):
            centred = ast.unparse(_Shift(centres).visit(ast.parse(code, mode="eval").body))
            replaced[code] = f"I({centred})" if code.isidentifier() else centred
    return replaced


def refuse_lost_powers(terms: Sequence[Sequence[str]], learned: Learned, aliases: Aliases) -> None:
    """Refuse a design that another engine fitted on powers that had lost their digits."""
    centres = _centres(terms, learned, aliases, _LOST)
    if centres:
        raise _refusal([aliases.show(name) for name in centres], "Fit it with gi.glm, which centres it, or write")


def refuse_lost_curves(learned: Learned) -> None:
    """Refuse functions of one number, such as t and log(t), that differ from each other only in lost digits."""
    operands = [each for each in learned.operand_values if isinstance(each, NumberOperand)]
    for variable, values in learned.values.items():
        columns = [column for each in operands if each.inputs == (variable,) for column in learned.operand_values[each]]
        if len(columns) < 2 or variable.is_factor:
            continue
        far = [column / np.abs(column).max() for column in columns if _share(column) < 1]
        if len(far) < 2 or _share(values) ** len(far) >= _LOST:
            continue
        _, triangle = np.linalg.qr(np.column_stack([np.ones(len(values)), *far]))
        has_values = len(np.unique(values)) > len(far)  # or else no arithmetic could tell them apart
        if has_values and np.abs(triangle.diagonal()).min() < _LOST_CURVE * math.sqrt(len(values)):
            raise _refusal([variable.name], "Write")


def _refusal(names: list[str], remedy: str) -> GlmInteractError:
    return GlmInteractError(
        f"{listing(names)} lies so far from zero, for its range, that its terms differ only by rounding error. "
        f"{remedy} poly({names[0]}, degree) in their place, or subtract a typical value from it first."
    )


def _share(values: Array) -> float:
    """Return u / c, or 1 for values that are constant or that come near zero."""
    for some in (values[:_FIRST_LOOK], values):
        low, high = float(some.min(initial=np.inf)), float(some.max(initial=-np.inf))
        if not 0 <= high - low < abs(high + low) / 2:
            return 1.0
    return (high - low) / abs(high + low) / 2 or 1.0


def _centres(terms: Sequence[Sequence[str]], learned: Learned, aliases: Aliases, least: float) -> dict[str, float]:
    """Find the names whose powers keep a share below `least`, and that can be centred, each with a round centre."""
    numbers = {
        aliases.for_column(variable.name): values
        for variable, values in learned.values.items()
        if not variable.is_factor
    }
    shares = {name: _share(values) for name, values in numbers.items()}
    if min(shares.values(), default=1) == 1:
        return {}
    products = [product for term in terms for product in _products(term, learned, numbers)]
    far = set()
    for degrees, _, _ in products:
        if degrees.total() > 1 and math.prod(shares[name] ** degree for name, degree in degrees.items()) < least:
            far |= {name for name in degrees if shares[name] < 1}
    return {name: _round_centre(numbers[name]) for name in sorted(far) if _has_lower_powers(products, name)}


def _round_centre(values: Array) -> float:
    low, high = float(values.min()), float(values.max())
    digits = -math.floor(math.log10((high - low) / 2))
    centre = round((low + high) / 2, digits)
    return int(centre) if centre.is_integer() else centre


def _products(term: Sequence[str], learned: Learned, numbers: Mapping[str, Array]) -> list[_Product]:
    factors = frozenset(code for code in term if isinstance(learned.operands[code], FactorOperand))
    others, products = set(), [Degrees()]
    for code in set(term) - factors:
        powers = _powers(code)
        if powers and all(name in numbers for name in powers[0]):
            products = [product + degrees for product in products for degrees in powers]
        else:
            others.add(code)
    return [_Product(degrees, frozenset(others), factors) for degrees in products]


def _has_lower_powers(products: list[_Product], name: str) -> bool:
    for product in products:
        if name in product.degrees:
            lower = product._replace(degrees=product.degrees - Degrees([name]))
            if not any(other.spans(lower) for other in products):
                return False
    return True


@lru_cache(maxsize=1024)
def _powers(code: str) -> list[Degrees]:
    """Return the degrees of each column of an expression; none unless each is a multiple of a product of powers."""
    node = ast.parse(code, mode="eval").body
    match node:
        case ast.Call(ast.Name("poly"), [inner, *rest], keywords):
            options = dict(zip(("degree", "raw"), rest, strict=False)) | {each.arg: each.value for each in keywords}
            spelled = {name: ast.unparse(value) for name, value in options.items()}
            degrees, degree = _degrees(inner), spelled.get("degree", "1")
            if degrees and spelled.get("raw") in ("TRUE", "True") and degree.isdigit():
                return [_raised(degrees, power) for power in range(1, int(degree) + 1)]
            return []
    degrees = _degrees(node)
    return [degrees] if degrees else []


def _degrees(node: ast.expr) -> Degrees | None:
    match node:
        case ast.Name(name):
            return Degrees([name])
        case ast.Constant(int() | float()):
            return Degrees()
        case ast.BinOp(left, ast.Div(), ast.Constant()) | ast.UnaryOp(ast.USub(), left):
            return _degrees(left)
        case ast.BinOp(left, ast.Mult(), right):
            one, other = _degrees(left), _degrees(right)
            return None if one is None or other is None else one + other
        case ast.BinOp(base, ast.Pow(), power):
            return _degrees_of_power(base, power)
        case ast.Call(function, [base, power], []) if ast.unparse(function) in ("np.power", "pow"):
            return _degrees_of_power(base, power)
        case ast.Call(function, [base], []) if ast.unparse(function) == "np.square":
            return _degrees_of_power(base, ast.Constant(2))
        case ast.Call(ast.Name("I" | "as_numeric"), [inner], []):
            return _degrees(inner)
    return None


def _degrees_of_power(base: ast.expr, power: ast.expr) -> Degrees | None:
    degrees = _degrees(base)
    match power:
        case ast.Constant(int() | float() as number) if degrees is not None and number in range(1, _MOST_POWER + 1):
            return _raised(degrees, int(number))
    return None


def _raised(degrees: Degrees, power: int) -> Degrees:
    return Degrees({name: degree * power for name, degree in degrees.items()})


class _Shift(ast.NodeTransformer):
    """Subtract its centre from each name that has one."""

    def __init__(self, centres: Mapping[str, float]) -> None:
        self._centres = centres

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in self._centres:
            return node
        centre = self._centres[node.id]
        if centre < 0:
            return ast.BinOp(node, ast.Add(), ast.Constant(-centre))
        return ast.BinOp(node, ast.Sub(), ast.Constant(centre))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        return ast.Call(node.func, [self.visit(argument) for argument in node.args], node.keywords)
