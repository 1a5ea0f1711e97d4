"""Turn formula text, in R's spelling or Python's, into terms of Python expressions."""

import ast
import keyword
import math
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from formulaic.parser import DefaultFormulaParser

from glminteract.errors import GlmInteractError
from glminteract.formula.syntax.operators import MARKS, replace_marks
from glminteract.limits import check_limit

_TOKEN = re.compile(
    r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
    r"|(?:splines|stats|base|MASS)::|[\w.]+(?P<call>\s*\()?|%in%|%/?%|!(?!=)|[&|^()]"
)
_ALIAS = re.compile(r"_gi\d+_")
_R_NAMES = {
    name: name.replace(".", "_")
    for name in ("as.factor", "as.ordered", "as.numeric", "as.integer", "is.na", "Boundary.knots", "include.lowest")
}
# Python's words bind as R's signs do, so that ``a == 1 & b == 2`` compares first.
_R_OPERATORS = {"&": " and ", "|": " or ", "!": " not "} | MARKS
_SHOWN = {" and ": " & ", " or ": " | ", r"(?<!is )\bnot (?!in\b)": "!"}
_PARSER = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)


class Aliases:
    """Plain identifiers for awkward names and for strings, so that no parser ever sees either."""

    def __init__(self, columns: Container[str]) -> None:
        self._columns = columns
        self.names: dict[str, str] = {}
        self.strings: dict[str, str] = {}
        self._typed: dict[str, str] = {}
        self._known: dict[tuple[bool, str], str] = {}

    def for_column(self, name: str, typed: str | None = None) -> str:
        plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        return name if plain and not _ALIAS.fullmatch(name) else self._alias(self.names, name, typed or name)

    def _alias(self, meanings: dict[str, str], meaning: str, typed: str) -> str:
        alias = self._known.setdefault((meanings is self.names, meaning), f"_gi{len(self._known)}_")
        meanings[alias] = meaning
        self._typed.setdefault(alias, typed)
        return alias

    def hide(self, text: str, *, r_operators: bool = True) -> str:
        """Replace awkward names and strings by aliases, and R's operators by Python's."""
        brackets: list[bool] = []  # whether each open bracket belongs to a call

        def replace(match: re.Match[str]) -> str:
            token = match[0]
            if token[0] == "`":
                return self.for_column(token[1:-1], token)
            if token[0] in "'\"":
                return self._alias(self.strings, ast.literal_eval(token), token)
            if token.endswith("::"):  # R's package prefix
                return ""
            if token[-1] == "(":
                brackets.append(bool(match["call"]))
                name = token[:-1].strip()
                return f"{_R_NAMES.get(name, name)}("
            if token == ")":
                del brackets[-1:]
            elif token in _R_OPERATORS and any(brackets) and r_operators:
                return _R_OPERATORS[token]
            elif token == "%in%":
                return ":"
            elif token == "^" and r_operators:
                return "**"
            elif token in self._columns and not re.fullmatch(r"[\d.]+", token):
                return self.for_column(token)
            return _R_NAMES.get(token, token)

        return replace_marks(_TOKEN.sub(replace, text))

    def show(self, code: str) -> str:
        """Put back what the user typed."""
        if code in self.names:
            return self.names[code]
        for name, python_name in _R_NAMES.items():
            code = re.sub(rf"\b{python_name}\b", name, code)
        for word, sign in _SHOWN.items():
            code = re.sub(word, sign, code)
        return _ALIAS.sub(lambda match: self._typed.get(match[0], match[0]), code)


@dataclass(frozen=True)
class Formula:
    """A parsed formula. Each term is a tuple of expressions; the intercept is the empty one."""

    response: str | None
    terms: list[tuple[str, ...]]
    offsets: list[str]
    aliases: Aliases


def parse(text: str, columns: Sequence[str]) -> Formula:
    if not isinstance(text, str):
        raise GlmInteractError(f'The formula must be text, such as "y ~ A * x", not a {type(text).__name__}.')
    aliases = Aliases(set(columns))
    try:
        left, right = _sides(aliases.hide(" ".join(text.splitlines())))
        response = ast.unparse(ast.parse(left, mode="eval")) if left else None
        taken = set(re.findall(r"\w+", left))

        def others(_: re.Match[str]) -> str:
            names = [aliases.for_column(name) for name in columns]
            return f"({' + '.join(name for name in names if name not in taken) or 1})"

        terms = _terms(re.sub(r"(?<![\w.)\]])\.(?![\w.])", others, right))
        offsets = [arguments(code, "offset") for term in terms for code in term]
    except GlmInteractError:
        raise
    except Exception as fault:  # the parsers raise many types, some of them bare
        cause = aliases.show(getattr(fault, "msg", str(fault)).split("\n")[0]).rstrip(".")
        hint = " Random effects are not part of a GLM: fit those with smf.mixedlm." if "|" in text else ""
        raise GlmInteractError(
            f"Cannot read the formula {text!r}: {cause}. Write it like y ~ A * x + log(z), "
            f"with I() around arithmetic or a comparison, and `backticks` around a name with spaces or signs.{hint}"
        ) from None
    if (response,) in terms:
        raise GlmInteractError(f"The response {aliases.show(left)} is also a term. Take it off the right side.")
    plain = [term for term in terms if not any(arguments(code, "offset") for code in term)]
    if any(len(term) > 1 for term in terms if term not in plain) or any(len(a) > 1 for a in offsets):
        raise GlmInteractError("offset() takes one expression and cannot be part of a product. Add it with +.")
    return Formula(response, plain, [found[0] for found in offsets if found], aliases)


def _sides(text: str) -> tuple[str, str]:
    left, tilde, right = text.partition("~")
    if not tilde or left.count("(") > left.count(")"):
        left, right = "", text
    if not right.strip():
        raise SyntaxError("it has no terms")
    return left.strip(), right


@lru_cache(maxsize=256)
def _terms(text: str) -> list[tuple[str, ...]]:
    tree = _PARSER.get_ast(text)
    check_limit("terms", _most_terms(tree), "The formula", "Name the interactions that you need.")
    terms: dict[frozenset[str], tuple[str, ...]] = {}
    for term in _PARSER.get_terms_from_ast(tree, context={}).root:
        codes = [factor.expr for factor in term.factors if factor.expr != "1"]
        for code in codes:
            if isinstance(ast.parse(code, mode="eval").body, ast.Constant):
                raise SyntaxError(f"{code} is not a variable")
        parents = tuple(dict.fromkeys(parent for code in codes for parent in product_parents(code)))
        terms.setdefault(frozenset(parents), parents)
    return list(terms.values())


def _most_terms(tree: Any) -> float:
    """Bound the products that the parser would form, before it forms them."""
    total, pending = 0.0, [tree]
    while pending:  # sums are long, so they are walked without recursion
        node = pending.pop()
        symbol = node.operator.symbol if hasattr(node, "operator") else None
        if symbol in ("+", "-", "/"):
            pending.extend(node.args)
        elif symbol == "**":
            total += min(_most_terms(node.args[0]) + 1, 1e6) ** min(float(str(node.args[1])), 50) / 10
        elif symbol:
            total += math.prod(_most_terms(side) + (symbol == "*") for side in node.args) - (symbol == "*")
        else:
            total += 1
    return max(total, 1)


@lru_cache(maxsize=1024)
def arguments(code: str, function: str) -> tuple[str, ...]:
    """Return the arguments if the expression calls `function`, bare or through a module."""
    node = ast.parse(code, mode="eval").body if function in code else None
    if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == function:
        return tuple(ast.unparse(argument) for argument in node.args)
    return ()


def product_parents(code: str) -> list[str]:
    """Expand ``product_block(A, B)`` into A and B; any other expression is its own parent."""
    return [parent for inner in arguments(code, "product_block") for parent in product_parents(inner)] or [code]
