"""Rebuild a statsmodels model's rows from its data frame, and check them against the fit.

statsmodels keeps the design matrix, but only a reference to the caller's frame, which may have changed since.
"""

import re
from typing import Any

import numpy as np
from statsmodels.base.model import Model as StatsModel

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.formula.columns.expansion import multiply
from glminteract.formula.learning.engines import MisreadData, rebuild
from glminteract.formula.rows import Rows
from glminteract.formula.values.table import Table

FLOAT32 = 1e-5  # the engines compute terms in the precision of the data, which may have seven digits
_SAMPLED_ROWS = 500  # enough to learn the size of each column


def check_readable(model: Any) -> None:
    """Refuse a model that lacks its formula or its data."""
    if "frame" not in vars(model.data):  # only from_formula sets it
        raise GlmInteractError(
            "This result was fitted without a formula, so its variables are unknown. "
            f"Fit it with {type(model).__name__}.from_formula, statsmodels.formula.api or gi.glm."
        )
    if model.exog is None:
        raise GlmInteractError("This result's data were removed with remove_data(). Fit it again.")


def not_fitted(model: Any) -> GlmInteractError:
    return GlmInteractError(f"This {type(model).__name__} has not been fitted. Call its .fit(), and pass the result.")


def model_of(result: Any) -> Any:
    """Return the model behind an adapter's argument. Every adapter starts here."""
    if isinstance(result, StatsModel):  # an adapter is registered under this class, so it may be called with it
        raise not_fitted(result)
    check_readable(result.model)
    return result.model


def formula_spec(model: Any) -> Any:
    """Return the engine's record of the design. statsmodels 0.15 calls it model_spec, and 0.14 design_info."""
    if "model_spec" in vars(model.data):
        return model.data.model_spec
    return model.data.design_info


def rebuild_rows(model: Any, kept: Array | slice = slice(None), *, spec: Any = None, exog: Any = None) -> Rows:
    """Return the fit's rows, or those of them that the mask `kept` marks.

    `spec` and `exog` replace the model's own, for a class that drops the intercept or has a second design.
    """
    if spec is None:
        spec = formula_spec(model)
    if exog is None:
        exog = model.exog
    table = Table(model.data.frame)
    used, fault = _used_rows(model, table), ""
    if len(used) == len(exog):
        chosen: Array | slice = used[kept]
        if isinstance(kept, slice) and np.array_equal(used, np.arange(len(table))):
            chosen = slice(None)  # which spares a copy of every column
        try:
            rows = rebuild(str(model.formula), spec, table, chosen, len(table) - len(used))
            if _reproduces(rows, exog, kept) and _keeps_its_units(rows, exog, kept):
                return rows
        except MisreadData:
            raise
        except GlmInteractError as error:
            fault = f" ({error})"
    raise GlmInteractError(
        f"The fit's design cannot be rebuilt from its data frame{fault}. Either the frame has changed since "
        "the fit, or the formula engine misread a column, as it does small integers and nullable types. "
        "Fit again, or use gi.glm, which keeps its own copy."
    )


def _reproduces(rows: Rows, exog: Array, kept: Array | slice) -> bool:
    """Compare one random combination of the columns."""
    if sum(block.width for block in rows.design.blocks) != exog.shape[1]:
        return False
    size = np.abs(exog[:: len(exog) // _SAMPLED_ROWS + 1]).max(axis=0)
    probe = np.random.default_rng(0).uniform(1, 2, len(size)) / np.where(size > 0, size, 1)
    expected, rebuilt = (exog @ probe)[kept], rows.times(probe)
    return bool(np.abs(rebuilt - expected).max() <= FLOAT32 * max(np.abs(expected).max(), 1))


def _keeps_its_units(rows: Rows, exog: Array, kept: Array | slice) -> bool:
    """Tell whether the variables that appear only in terms such as ``I(x - x.mean())`` are as they were at the fit.

    Such a term undoes a shift or a change of units, but for rounding. So its columns must agree to the last bit.
    """
    design, source = rows.design, rows.source
    assert source is not None
    shown = {name for operand in design.operands if not operand.expression.has_learned for name in operand.names}
    chosen = slice(None, None, len(rows) // _SAMPLED_ROWS + 1)
    for block in design.blocks:
        is_plain = all(np.isin(coding.matrix, (-1, 0, 1)).all() for coding in block.codings)
        if len(block.numbers) != 1 or not is_plain:  # other products add rounding of their own
            continue
        names = block.numbers[0].expression.inputs
        is_exact = all(source.series(name).dtype in (np.float64, np.int64) for name in names)
        if is_exact and not shown.issuperset(block.numbers[0].names):
            fitted = exog[:, block.columns][kept][chosen]
            if not np.array_equal(multiply(block.parents(rows.points(chosen))).T, fitted):
                return False
    return True


def _used_rows(model: Any, table: Table) -> Array:
    """Return the positions in the frame of the rows that the model holds."""
    labels = model.data.row_labels
    if table.index.equals(labels):
        return np.arange(len(table))
    if labels is not None and table.index.is_unique:
        rows = table.index.get_indexer(labels)
        return rows[rows >= 0]
    dropped = vars(model.data).get("missing_row_idx", [])  # a GEE does not record them
    if len(dropped):
        return np.delete(np.arange(len(table)), dropped)
    is_complete = np.ones(len(table), bool)
    for name in table.names:
        if re.search(rf"(?<![\w.]){re.escape(name)}(?!\w)", str(model.formula)):
            is_complete &= table.series(name).notna().to_numpy()
    return np.flatnonzero(is_complete)


def check_predictions(model: Any, rebuilt: Any, own: Any) -> None:
    """Refuse a model whose own predictions are not those that were rebuilt for its rows."""
    rebuilt, own = np.asarray(rebuilt), np.asarray(own)
    if rebuilt.shape == own.shape and np.allclose(rebuilt, own, FLOAT32, FLOAT32 * np.abs(own).mean()):
        return
    raise GlmInteractError(
        f"This {type(model).__name__} is not a supported fit: its predictions are not those of the model that it "
        "was read as. Add its class with gi.as_model.register."
    )
