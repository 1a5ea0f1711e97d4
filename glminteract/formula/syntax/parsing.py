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
from formulaic.parser.types import ASTNode

from glminteract.errors import GlmInteractError
from glminteract.formula.syntax.bar import as_factor_code, as_products, split_bar
from glminteract.formula.syntax.operators import MARKS, bracket_depths, replace_marks
from glminteract.formula.syntax.random_effects import remedy
from glminteract.limits import check_limit

_TOKEN = re.compile(
    r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
    r"|(?:splines|stats|base|MASS)::|[\w.]+(?P<call>\s*\()?|%in%|%/?%|!(?!=)|[&|^()]"
)
_ALIAS = re.compile(r"_gi\d+_")
_DOTTED = "as.factor as.ordered as.numeric as.integer as.Date is.na Boundary.knots include.lowest how.many"
_R_NAMES = {name: name.replace(".", "_") for name in _DOTTED.split()}
_LOOSER = re.compile(r"[-+/]|(?<!\*)\*(?!\*)")
_DOT = re.compile(r"(?<![\w.)\]])\.(?![\w.])")
_MINUS_OFFSET = re.compile(r"-\s*offset\(")
_RANDOM_EFFECT = re.compile(r"(?<![\w.])\((?:[^()|]|\([^()|]*\))*\|+\s*([^()|]*?)\s*\)")
_ERROR_STRATA = re.compile(r"(?<![\w.])Error\(\s*([^()*+]*?)\s*\)")  # aov's, if they are nested

# Python's words bind as R's signs do, so that ``a == 1 & b == 2`` compares first.
_R_OPERATORS = {"&": " and ", "|": " or ", "!": " not "} | MARKS
_SHOWN = {" and ": " & ", " or ": " | ", r"(?<!is )\bnot (?!in\b)": "!"}
_LARGEST_BASE, _LARGEST_ORDER = 1e6, 50  # which keep the count of a power's terms finite
_UNMERGED = 0.1  # the share of a power's products that cost anything: the parser merges most of them at once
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
        if plain and not _ALIAS.fullmatch(name):
            return name
        return self._alias(self.names, name, typed or name)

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
        if code.isidentifier() and "_" not in code:
            return code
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
    absorbed: list[tuple[str, ...]]  # the terms after a bar, which are among `terms`


def parse(text: str, columns: Sequence[str], has_block: bool = False) -> Formula:
    """Parse a formula. If the caller `has_block`, that is the remedy for a term such as ``(1 | group)``."""
    if not isinstance(text, str):
        raise GlmInteractError(f'The formula must be text, such as "y ~ A * x", not a {type(text).__name__}.')
    aliases = Aliases(set(columns))
    try:
        left, right = _split_tilde(aliases.hide(" ".join(text.splitlines())))
        _refuse_random_effects(right, aliases, has_block)
        response = ast.unparse(ast.parse(left, mode="eval")) if left else None
        right, after_bar = split_bar(right)
        if not right.strip():
            raise SyntaxError("it has no terms before the bar")
        if _DOT.search(right):
            right = _DOT.sub(_other_columns(f"{left} {after_bar or ''}", columns, aliases), right)
        if _MINUS_OFFSET.search(right):
            raise GlmInteractError("A minus sign removes a term. To subtract an offset, write + offset(-x).")
        terms, offsets = _split_offsets(_terms(right))
        absorbed = [] if after_bar is None else _absorbed_terms(after_bar)
    except GlmInteractError:
        raise
    except Exception as fault:  # the parsers raise many types, some of them bare
        message = fault.msg if isinstance(fault, SyntaxError) else str(fault)
        cause = aliases.show(message.split("\n")[0]).rstrip(".")
        raise GlmInteractError(
            f"Cannot read the formula {text!r}: {cause}. Write it like y ~ A * x + log(z), "
            "with I() around arithmetic or a comparison, and `backticks` around a name with spaces or signs."
        ) from None
    if (response,) in terms:
        raise GlmInteractError(f"The response {aliases.show(left)} is also a term. Take it off the right side.")
    if absorbed:
        written = {frozenset(term) for term in terms}
        terms = sorted([*terms, *(term for term in absorbed if frozenset(term) not in written)], key=len)
    return Formula(response, terms, offsets, aliases, absorbed)


def _absorbed_terms(text: str) -> list[tuple[str, ...]]:
    if not text.strip():
        raise SyntaxError("it has no factors after the bar")
    return [tuple(map(as_factor_code, term)) for term in _terms(as_products(text)) if term]


def mentioned(text: str, columns: Sequence[str]) -> set[str]:
    """Pick the columns that a formula may use: those whose names are in its text, or all if it hides some."""
    if _DOT.search(text) or re.search(r"\bQ\(\s*\w", text):
        return set(columns)
    return {name for name in columns if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)}


def _refuse_random_effects(right: str, aliases: Aliases, has_block: bool) -> None:
    found = _RANDOM_EFFECT.search(right) or _ERROR_STRATA.search(right)
    if found:
        groupings = [[aliases.show(name.strip()) for name in each.split(":")] for each in found[1].split("/")]
        advice = remedy(groupings, has_block)
        raise GlmInteractError(f"{aliases.show(found[0])} is a random effect, which a formula cannot hold. {advice}")


def _other_columns(left: str, columns: Sequence[str], aliases: Aliases) -> str:
    """Write out what a dot stands for: the columns that neither the response nor the absorbed factors use."""
    taken = set(re.findall(r"\w+", left))
    for alias, quoted in aliases.strings.items():
        if f"Q({alias})" in left:
            taken.add(aliases.for_column(quoted))
    others = [name for name in map(aliases.for_column, columns) if name not in taken]
    return f"({' + '.join(others or ['1'])})"


def _split_offsets(terms: list[tuple[str, ...]]) -> tuple[list[tuple[str, ...]], list[str]]:
    plain, offsets = [], []
    for term in terms:
        found = [inner for code in term for inner in arguments(code, "offset")]
        if not found:
            plain.append(term)
        elif len(term) == len(found) == 1:
            offsets.append(found[0])
        else:
            raise GlmInteractError("offset() takes one expression and cannot be part of a product. Add it with +.")
    return plain, offsets


def _split_tilde(text: str) -> tuple[str, str]:
    left, tilde, right = text.partition("~")
    if not tilde or left.count("(") > left.count(")"):
        left, right = "", text
    if not right.strip():
        raise SyntaxError("it has no terms")
    return left.strip(), right


@lru_cache(maxsize=256)
def _terms(text: str) -> list[tuple[str, ...]]:
    tree = _PARSER.get_ast(_without_nesting(text))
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


def _without_nesting(text: str) -> str:
    """Write R's ``B %in% (A + D)`` as ``B:A:D``: each term on the left, times every variable on the right."""
    while "%in%" in text:
        left, _, rest = text.rpartition("%in%")
        depths = bracket_depths(rest)
        # The right side ends at a closing bracket, or at a sign that binds less tightly.
        signs = [found.start() for found in _LOOSER.finditer(rest) if depths[found.start()] == 0]
        end = min([*signs, len(rest), *(place for place, depth in enumerate(depths) if depth < 0)])
        variables = dict.fromkeys(code for term in _terms(rest[:end]) for code in term)
        text = f"{left}:{':'.join(variables)} {rest[end:]}"
    return text


def _most_terms(tree: Any) -> float:
    """Bound the products that the parser would form, before it forms them."""
    total, pending = 0.0, [tree]
    while pending:  # sums are long, so they are walked without recursion
        node = pending.pop()
        if not isinstance(node, ASTNode):
            total += 1
        elif node.operator.symbol in ("+", "-", "/"):
            pending.extend(node.args)
        elif node.operator.symbol == "**":
            base, order = _most_terms(node.args[0]) + 1, float(str(node.args[1]))
            total += min(base, _LARGEST_BASE) ** min(order, _LARGEST_ORDER) * _UNMERGED
        elif node.operator.symbol == "*":
            total += math.prod(_most_terms(side) + 1 for side in node.args) - 1
        else:
            total += math.prod(_most_terms(side) for side in node.args)
    return max(total, 1)


@lru_cache(maxsize=1024)
def arguments(code: str, function: str) -> tuple[str, ...]:
    """Return the arguments if the expression calls `function`, bare or through a module."""
    if function not in code:
        return ()
    node = ast.parse(code, mode="eval").body
    if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == function:
        return tuple(ast.unparse(argument) for argument in node.args)
    return ()


def product_parents(code: str) -> list[str]:
    """Expand ``product_block(A, B)`` into A and B; any other expression is its own parent."""
    inner = arguments(code, "product_block")
    if not inner:
        return [code]
    return [parent for argument in inner for parent in product_parents(argument)]
