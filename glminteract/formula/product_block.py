"""The `product_block` transform, for formulaic and patsy alike."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues, ModelSpec
from formulaic.transforms import TRANSFORMS
from patsy.categorical import _CategoricalBox

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.formula.columns.expansion import multiply, product_names
from glminteract.formula.columns.operands import Result, interpret
from glminteract.formula.syntax.factors import C, Factor
from glminteract.formula.values.dates import Clock, clock_of
from glminteract.formula.values.table import used_levels
from glminteract.formula.values.variables import Variable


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
    states = [state.setdefault(str(place), {}) for place in range(len(parents))]
    columns = [_columns(parent, own) for parent, own in zip(parents, states, strict=True)]
    names = product_names([own["label"] for own in states], [own["suffixes"] for own in states])
    return multiply(columns), names


def _columns(parent: Any, state: dict[str, Any]) -> Array:
    """Return a parent's columns. At first sight, learn their names, and a factor's levels and coding."""
    label, result = _read(parent)
    if not state:
        state["label"] = label
        if isinstance(result, Factor):
            state["levels"] = used_levels(result.values).categories.tolist()
            coding = result.scheme.code(state["levels"], complete=False)
            state["matrix"], state["suffixes"] = coding.matrix, coding.suffixes
        else:
            state["suffixes"] = result[1]
    if "levels" not in state:
        if isinstance(result, Factor):
            raise GlmInteractError(f"{label} held numbers when the model was fitted. Convert it with pd.to_numeric.")
        return result[0]
    values = result.values if isinstance(result, Factor) else result[0][0]
    codes = Variable(state["label"], state["levels"]).encode(pd.Series(values))
    return np.where(codes < 0, np.nan, state["matrix"].T[:, codes])


def _read(parent: Any) -> tuple[str, Result]:
    """Return an argument's name and its value, out of either engine's ``C(...)``."""
    data = parent
    if isinstance(parent, _CategoricalBox):
        data = parent.data
        parent = C(data, parent.contrast, parent.levels)
    elif isinstance(parent, FactorValues) and parent.__formulaic_metadata__.encoder is not None:
        parent = _from_formulaic(parent)
    elif isinstance(parent, pd.Series) and clock_of(parent) == Clock():  # to patsy, a date is a level
        parent = C(parent)
    label = ""
    if isinstance(data, pd.Series) and data.name is not None:
        label = str(data.name)
    if isinstance(parent, Factor):
        return label, parent
    first = next(iter(parent.values())) if isinstance(parent, dict) else parent
    return label, interpret(parent, f"The argument {label} of product_block", len(first))


def _from_formulaic(factor: FactorValues[Any]) -> Factor:
    """formulaic's C hides its coding in a closure, and reveals it only by encoding something."""
    learned: dict[str, Any] = {}
    present = pd.Series(factor.__wrapped__).dropna().drop_duplicates()
    encoder: Any = factor.__formulaic_metadata__.encoder
    encoder(present, reduced_rank=True, drop_rows=[], encoder_state=learned, model_spec=ModelSpec([], output="numpy"))
    return C(factor.__wrapped__, learned["contrasts"].contrasts, learned["categories"])


# formulaic's own decorator would split a spline's columns apart, so its marks are set here.
product_block.__dict__.update(
    __is_stateful_transform__=True,
    get_required_variables=lambda *_, **__: (),
    __patsy_stateful_transform__=_PatsyTransform,
)
# A formulaic spec forgets its context, so `predict` finds a transform only in this registry.
TRANSFORMS["product_block"] = product_block
