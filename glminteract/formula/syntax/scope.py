"""Where a formula's names are found, apart from the data: the caller's code, and the formula's own functions."""

import builtins
import importlib
import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from glminteract.errors import GlmInteractError, is_ours
from glminteract.formula.syntax.dialect import DEFAULTS, KEYWORDS
from glminteract.formula.syntax.parsing import Aliases
from glminteract.formula.values.table import Table

# These libraries' functions have twins among ours, which keep state and take columns.
_REPLACED = ("patsy", "formulaic", "math")


def caller_names(context: Mapping[str, Any] | None = None) -> Mapping[str, Any]:
    """Return the names in `context`, and behind them those in the user's code that called the package."""
    if not isinstance(context, Mapping | None):
        raise GlmInteractError(
            f'context must be a dict of names, such as {{"f": f}} or locals(), not a {type(context).__name__}.'
        )
    frame = sys._getframe()
    while frame.f_back and is_ours(frame):
        frame = frame.f_back
    return ChainMap(dict(context or {}), frame.f_locals, frame.f_globals)


@dataclass(frozen=True)
class ByName:
    """A module or one of our functions, stored by name so that a fit can be pickled."""

    name: str
    is_module: bool = False


def resolve(value: Any) -> Any:
    if not isinstance(value, ByName):
        return value
    if value.is_module:
        return importlib.import_module(value.name)
    return KEYWORDS[value.name] if value.name in KEYWORDS else DEFAULTS[value.name]


@dataclass(frozen=True)
class Scope:
    """Everything that a formula's names may stand for."""

    table: Table
    aliases: Aliases
    caller: Mapping[str, Any]
    defaults: Mapping[str, Any] | None = None  # another engine's functions, in place of ours
    states: Mapping[str, Any] = field(default_factory=dict)  # what that engine's transforms learned, by their code

    def lookup(self, name: str, *, called: bool) -> Any:
        """Return what a name that is not a column stands for, or None."""
        own = self.caller.get(name)
        if name in KEYWORDS and (called or own is None or name == "contr"):
            return ByName(name)
        if isinstance(own, ModuleType):
            return ByName(own.__name__, is_module=True)
        if callable(own) and not self._has_twin(name, own):
            return own
        if own is not None and not callable(own) and not called:
            return own
        if self.defaults is not None and name in self.defaults:
            return self.defaults[name]
        if name in DEFAULTS:
            return ByName(name)
        return vars(builtins).get(name) if called else None

    def _has_twin(self, name: str, function: Any) -> bool:
        library = str(getattr(function, "__module__", "")).partition(".")[0]  # numpy's ufuncs may have none
        return self.defaults is None and name in DEFAULTS and library in _REPLACED
