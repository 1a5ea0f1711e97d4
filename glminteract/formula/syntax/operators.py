"""R's ``%%``, ``%/%`` and ``%in%``, which bind tighter than the product, as no operator of Python does."""

import ast
from itertools import accumulate

# Each is first written as a chain that Python can parse. The user's own strings are hidden by then.
MARKS = {sign: f" @ {sign!r} @ " for sign in ("%%", "%/%", "%in%")}


def bracket_depths(text: str) -> list[int]:
    """Count the round brackets that are open after each character."""
    steps = {"(": 1, ")": -1}
    return list(accumulate(steps.get(sign, 0) for sign in text))


def replace_marks(text: str) -> str:
    """Turn the marks into Python's operators, with the brackets that give R's precedence."""
    while "@ '%" in text:
        mark, depths = text.index("@ '%"), bracket_depths(text)
        # The arguments of the call around the mark are Python, once a function's name stands before them.
        outside = depths[mark] - 1
        start = mark - depths[mark::-1].index(outside) + 1
        stop = depths.index(outside, mark) + 1
        call = _Marks().visit(ast.parse("f" + text[start:stop], mode="eval"))
        text = text[:start] + ast.unparse(call)[1:] + text[stop:]
    return text


class _Marks(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        match node.left:
            case ast.BinOp(left, ast.MatMult(), ast.Constant(str(sign))):
                is_bracketed = left.col_offset > node.col_offset
                left, right = self.visit(left), self.visit(node.right)
                if isinstance(left, ast.BinOp) and isinstance(left.op, ast.Mult | ast.Div) and not is_bracketed:
                    return ast.BinOp(left.left, left.op, _apply(sign, left.right, right))
                return _apply(sign, left, right)
        return ast.BinOp(self.visit(node.left), node.op, self.visit(node.right))


def _apply(sign: str, left: ast.expr, right: ast.expr) -> ast.expr:
    if sign == "%in%":
        return ast.Compare(left, [ast.In()], [right])
    return ast.BinOp(left, ast.Mod() if sign == "%%" else ast.FloorDiv(), right)
