"""Train an expression on rows that each stand for several observations, as if those were written out in full.

Our own functions, and the usual summaries, take the counts as they are. Other code may read the other rows in any way:
``len(x)``, ``pd.qcut(x, 4)``, a mean by group, or the user's own function. So it is run on repeated rows.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.formula.columns.operands import SAME_VALUE, Result, interpret
from glminteract.formula.syntax.expressions import Expression
from glminteract.formula.syntax.factors import Factor
from glminteract.formula.values.table import Column

_MOST_ROWS = 1_000_000  # that are written out, which takes some hundredths of a second
_COPIES = 4  # of each row, on average, that are written out however many the rows are


def train_counted(expression: Expression, label: str, columns: Mapping[str, Column], counts: Array | None) -> Result:
    """Evaluate an expression on its training rows, each of which counts `counts` times."""
    if counts is not None and expression.needs_repeats and _are_repeats(counts):
        share = max(_MOST_ROWS, _COPIES * len(counts)) / counts.sum()
        if share < 1:
            _refuse_uncounted(expression, label, columns, np.ceil(counts * share))
        else:
            trial = expression.fork()
            result = _written_out(trial, label, columns, counts)
            if result is not None:
                expression.adopt(trial)
                return result
    return _as_given(expression, label, columns, counts)


def _are_repeats(counts: Array) -> bool:
    return bool(counts.min() >= 1 and counts.max() > 1 and not (counts % 1).any())


def _as_given(expression: Expression, label: str, columns: Mapping[str, Column], counts: Array | None) -> Result:
    return interpret(expression(columns, counts), label, len(columns[expression.inputs[0]]))


def _written_out(expression: Expression, label: str, columns: Mapping[str, Column], counts: Array) -> Result | None:
    """Return None if the copies of a row differ. The term then follows the rows' order, as ``x.cumsum()`` does."""
    repeats = counts.astype(np.intp)
    source = np.repeat(np.arange(len(repeats)), repeats)
    result = _as_given(expression, label, {name: columns[name][source] for name in expression.inputs}, None)
    last_copies = np.cumsum(repeats) - 1
    values = _numbers(result)
    if not _agree(values, values[..., last_copies[source]]):
        return None
    if isinstance(result, Factor):
        return replace(result, values=result.values[last_copies])
    return result[0][:, last_copies], result[1]


def _refuse_uncounted(expression: Expression, label: str, columns: Mapping[str, Column], fewer: Array) -> None:
    """Try an expression on `fewer` repeats than the rows have. If it takes these as counts, it will take any."""
    in_full = _written_out(expression.fork(), label, columns, fewer)
    counted = _as_given(expression.fork(), label, columns, fewer)
    if in_full is not None and not _agree(_numbers(in_full), _numbers(counted)):
        raise GlmInteractError(
            f"{label} depends on the other rows, which stand for too many observations to write out. Write it with "
            "mean(), sd(), quantile(), scale() or cut(), which count them, or compute it as a column of the data."
        )


def _numbers(result: Result) -> Array:
    return result.values.codes if isinstance(result, Factor) else result[0]


def _agree(first: Array, second: Array) -> bool:
    size = np.abs(first).max(where=np.isfinite(first), initial=0)
    return first.shape == second.shape and np.allclose(first, second, 0, SAME_VALUE * size, equal_nan=True)
