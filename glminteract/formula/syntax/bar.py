"""The bar of ``y ~ A * x | unit + year``, which stands for ``+ factor(unit) + factor(year)``."""

import ast
import re

from glminteract.errors import GlmInteractError
from glminteract.formula.syntax.operators import bracket_depths

_MAKE_FACTORS = ("C", "factor", "as_factor")


def split_bar(text: str) -> tuple[str, str | None]:
    """Return the text before a bar that is outside all brackets, and the text after it. Its strings are hidden."""
    if "|" not in text:
        return text, None
    depths = bracket_depths(text)
    bars = [place for place, letter in enumerate(text) if letter == "|" and depths[place] == 0]
    if not bars:
        return text, None
    if len(bars) > 1:
        raise GlmInteractError(
            "A formula takes one bar, before the factors to absorb, as in y ~ A * x | unit + year. "
            "Instrumental variables are not supported."
        )
    return text[: bars[0]], text[bars[0] + 1 :]


def as_products(text: str) -> str:
    """Read fixest's ``a^b``, which has become ``a**b`` by now, as ``a:b``."""
    return re.sub(r"\*\*(?=\s*[A-Za-z_])", ":", text)


def as_factor_code(code: str) -> str:
    """Make a factor of an expression after the bar, whatever its values are."""
    node = ast.parse(code, mode="eval").body
    if isinstance(node, ast.Subscript):
        raise GlmInteractError(
            "Only effects can be absorbed, not slopes. For a slope in each unit, write factor(unit):x before the bar."
        )
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "offset":
        raise GlmInteractError("offset() is not a factor to absorb. Put it before the bar.")
    if isinstance(node, ast.Call) and ast.unparse(node.func) in _MAKE_FACTORS:
        return code
    return f"factor({code})"
