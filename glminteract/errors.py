"""The package's error and warning, and the phrases that their messages share."""

import difflib
import math
import sys
import warnings
from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from types import FrameType
from typing import Any, TypeGuard

import numpy as np


class GlmInteractError(ValueError):
    """Bad input. The message names the cause and the remedy.

    Examples
    --------
    >>> gi.glm("breaks ~ wool", warpbreaks, family="poison")
    Traceback (most recent call last):
    glminteract.errors.GlmInteractError: Unknown family 'poison'. Did you mean 'poisson'? ...
    """


class DesignWarning(UserWarning):
    """The data do not determine every coefficient of the model, or hold something that looks like a mistake.

    The fit is still made, and the message names the cause: an empty or separated cell, say, or a stray level.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     fit = gi.glm("mpg ~ factor(cyl) * factor(gear)", mtcars)
    >>> caught[0].category is gi.DesignWarning
    True
    """


def is_ours(frame: FrameType) -> bool:
    """Tell whether a frame is the package's, or that of the dispatch and caching between our functions."""
    return frame.f_globals.get("__name__", "").partition(".")[0] in ("glminteract", "functools")


def warn(message: str, category: type[Warning] = DesignWarning) -> None:
    """Warn at the line of the user's code that called the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and is_ours(frame):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def is_number(value: Any) -> TypeGuard[float]:
    """Tell whether an option is one finite number."""
    return isinstance(value, Real) and math.isfinite(value)


def check_level(level: Any, name: str = "level", example: float = 0.95) -> float:
    if not is_number(level) or not 0 < level < 1:
        raise GlmInteractError(f"{name} must lie between 0 and 1, such as {example}, not {level!r}.")
    return float(level)


def check_df(df: Any) -> float:
    if not (isinstance(df, Real) and float(df) > 0):
        raise GlmInteractError(f"df must be a number above 0 (inf for the normal), not {df!r}.")
    return float(df)


def check_flags(**flags: Any) -> None:
    """Refuse a flag that is not True or False. Python would take "no" and "False" as true."""
    for name, value in flags.items():
        if not isinstance(value, bool | np.bool_ | int) or value not in (False, True):
            raise GlmInteractError(f"{name}= takes True or False, not {value!r}.")


def listing(items: Iterable[Any], *, most: int = 12, last: str = "and") -> str:
    """Join items as prose, shortening a long list."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def spell(value: Any) -> str:
    """Write a level or a number as its user would."""
    return f"{value:.12g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def spell_cell(cell: Mapping[str, Any]) -> str:
    """Write a combination of levels, as in ``cyl = 8 and gear = 4``."""
    return listing(f"{name} = {spell(level)}" for name, level in cell.items())


def unknown(what: str, value: Any, choices: Collection[Any]) -> GlmInteractError:
    """Make the error for a value that is not among the choices."""
    by_spelling = {spell(choice).lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(value).lower(), by_spelling, n=1)
    hint = f" Did you mean {by_spelling[close[0]]!r}?" if close else ""
    options = listing(map(repr, choices), most=20, last="or")
    advice = f"Choose from {options}." if options else "There is none to choose from."
    return GlmInteractError(f"Unknown {what} {value!r}.{hint} {advice}")


def choose(what: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse an option that is not among its choices."""
    if not isinstance(value, str | int) or value not in choices:
        raise unknown(what, value, choices)
