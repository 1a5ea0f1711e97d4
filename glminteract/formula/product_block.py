"""The `product_block` transform, for formulaic and patsy alike."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues, ModelSpec
from formulaic.transforms import TRANSFORMS

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.formula.expansion import multiply, product_names
from glminteract.formula.operands import interpret
from glminteract.formula.syntax.codings import C, Factor
from glminteract.formula.table import used_levels
from glminteract.formula.variables import Variable


def product_block(*parents: Any, _state: dict[str, Any] | None = None, **_: Any) -> Any:
    """Multiply one coding column from each argument, in every combination.

    Two factors give (a-1)(b-1) columns, and a factor and a number give a-1. Import it by its bare name, and
    use it in ``formulaic.model_matrix``, ``patsy.dmatrix`` or ``statsmodels.formula.api``. It remembers the
    training levels, so it replays on new data. In `glm`, ``product_block(A, B)`` means ``A:B``.

    Parameters
    ----------
    *parents
        Factors and numbers. A coding, as in ``C(A, Sum)``, is honoured.

    Returns
    -------
    dict of numpy.ndarray
        The product columns by name, wrapped for formulaic. A row with a missing parent is NaN.

    Examples
    --------
    >>> import formulaic
    >>> from glminteract import product_block
    >>> matrix = formulaic.model_matrix("wool + tension + product_block(wool, tension)", warpbreaks)
    >>> matrix.columns[-1]
    'product_block(wool, tension)[wool[T.B]:tension[T.H]]'
    """
    caller = sys._getframe(1).f_back
    if caller and caller.f_globals.get("__name__") == "patsy.eval":
        raise GlmInteractError(
            "patsy keeps a transform's levels only when it is called by its bare name. "
            "Run `from glminteract import product_block`, and write product_block(...) without a prefix."
        )
    columns, names = _expand(parents, {} if _state is None else _state)
    return FactorValues(dict(zip(names, columns, strict=True)), kind="numerical")


class _PatsyTransform:
    """The same transform, through patsy's protocol."""

    def __init__(self) -> None:
        self._state: dict[str, Any] = {}

    def memorize_chunk(self, *parents: Any) -> None:
        _expand(parents, self._state)

    def memorize_finish(self) -> None:
        """Do nothing: the first chunk fixed the levels."""

    def transform(self, *parents: Any) -> Any:
        return _expand(parents, self._state)[0].T


def _expand(parents: Sequence[Any], state: dict[str, Any]) -> tuple[Array, list[str]]:
    if len(parents) < 2:
        raise GlmInteractError("product_block needs two or more variables, as in product_block(A, B).")
    coded = [_code(parent, state.setdefault(str(place), {})) for place, parent in enumerate(parents)]
    return multiply([columns for columns, _ in coded]), product_names([names for _, names in coded])


def _code(parent: Any, state: dict[str, Any]) -> tuple[Array, list[str]]:
    """Return a parent's columns and their names, learning a factor's levels and coding at first sight."""
    data = parent.data if hasattr(parent, "contrast") and not isinstance(parent, pd.Series) else parent
    n_rows = (
        len(data.values)
        if isinstance(data, Factor)
        else len(next(iter(data.values())) if isinstance(data, dict) else data)
    )
    label = str(getattr(data, "name", None) or "")
    result = interpret(_as_factor(parent, data), f"The argument {label} of product_block", n_rows)
    if not state:
        state["label"] = label
        if isinstance(result, Factor):
            state["levels"] = used_levels(result.values).categories.tolist()
            state["coding"] = result.scheme.code(state["levels"])
    if "coding" not in state:
        if isinstance(result, Factor):
            raise GlmInteractError(f"{label} held numbers when the model was fitted. Convert it with pd.to_numeric.")
        return result[0], [state["label"] + suffix for suffix in result[1]]
    values = pd.Series(result.values if isinstance(result, Factor) else result[0][0])
    codes = Variable(state["label"], state["levels"]).encode(values)
    columns = np.where(codes < 0, np.nan, state["coding"].matrix.T[:, codes])
    return columns, [state["label"] + suffix for suffix in state["coding"].suffixes]


def _as_factor(parent: Any, data: Any) -> Any:
    """Unwrap either engine's ``C(...)``."""
    if data is not parent:
        return C(data, parent.contrast, parent.levels)
    encoder = getattr(getattr(parent, "__formulaic_metadata__", None), "encoder", None)
    if encoder is None:
        return parent
    # formulaic's C hides its coding in a closure, and reveals it only by encoding something.
    learned: dict[str, Any] = {}
    present = pd.Series(parent.__wrapped__).dropna().drop_duplicates()
    encoder(present, reduced_rank=True, drop_rows=[], encoder_state=learned, model_spec=ModelSpec([], output="numpy"))
    return C(parent.__wrapped__, learned["contrasts"].contrasts, learned["categories"])


# formulaic's own decorator would split a spline's columns apart, so its marks are set here.
product_block.__dict__.update(
    __is_stateful_transform__=True,
    get_required_variables=lambda *_, **__: (),
    __patsy_stateful_transform__=_PatsyTransform,
)
# A formulaic spec forgets its context, so `predict` finds a transform only in this registry.
TRANSFORMS["product_block"] = product_block
