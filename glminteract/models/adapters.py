"""`as_model`: the `Model` behind anything that the public functions accept."""

from functools import singledispatch
from typing import Any

from glminteract.errors import GlmInteractError
from glminteract.models.model import Model


@singledispatch
def as_model(fit: Any) -> Model:
    """Return the `Model` behind a fit. Every function that takes a fit calls this.

    ``as_model.register(cls)`` decorates a function that builds the `Model` of another class, and of its
    subclasses. For a statsmodels result, register either its own class or its model's.

    Parameters
    ----------
    fit
        A result of `glm`, `fit_many`, `from_coefficients`, statsmodels or any registered class.

    Returns
    -------
    Model

    Examples
    --------
    >>> class Line:
    ...     intercept, slope = 1.0, 0.5
    >>> @gi.as_model.register(Line)
    ... def _(fit):
    ...     return gi.from_coefficients("y ~ x", [fit.intercept, fit.slope])
    >>> gi.slopes(Line(), "x").table["estimate"].tolist()
    [0.5]
    """
    raise GlmInteractError(
        f"A {type(fit).__name__} is not a supported fit. Pass a result of gi.glm, gi.fit_many, gi.from_coefficients "
        "or statsmodels.formula.api, or add its class with gi.as_model.register."
    )


@as_model.register
def _(fit: Model) -> Model:
    return fit
