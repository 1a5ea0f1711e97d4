"""`means`, `slopes` and `interaction`."""

from collections.abc import Mapping, Sequence
from typing import Any

from glminteract.effects.averaging import on_link_scale, on_response_scale
from glminteract.effects.background import make_grid
from glminteract.effects.description import Description
from glminteract.effects.estimates import Estimates
from glminteract.effects.grid import read_names
from glminteract.effects.models import check_level, describe, read_fit
from glminteract.errors import GlmInteractError, choose, listing
from glminteract.formula.operands import FactorOperand
from glminteract.models.model import Fit

Names = str | Sequence[str] | None
At = Mapping[str, Any] | None


def estimate(
    fit: Fit, by: Sequence[str], wrt: Sequence[str], at: At, scale: str, average: str, offset: Any, level: float
) -> Estimates:
    """Average the mean, or its derivative by the variables `wrt`, within each combination of `by`."""
    choose("scale", scale, ("both", "link", "response"))
    level, orders = check_level(level), tuple(wrt)
    for name in wrt:
        if (
            not any(name in operand.names for term in fit.design.terms for operand in term.numbers)
            or fit.design.variables[name].is_factor
        ):
            raise GlmInteractError(
                f"{name} enters the model as a factor, so it has no slope. "
                f"Compare its levels with gi.means(fit, {name!r}).contrast()."
            )
    grid = make_grid(fit, by, at, average, offset)
    if fit.family.link.name == "identity":
        quantities = [on_link_scale(grid, orders, "response" if scale == "response" else "link")]
    else:
        quantities = [on_response_scale(grid, orders)] if scale != "link" else []  # first, as it may be refused
        quantities = [on_link_scale(grid, orders), *quantities] if scale != "response" else quantities
    scales = [each.scale for each in quantities]
    description = Description(
        describe(fit),
        "slope" if wrt else "mean",
        grid.axes,
        scales,
        orders,
        grid.averaging,
        level,
        notes=_notes(fit, wrt, average, scales),
    )
    return Estimates(fit, quantities, grid.levels_at, description)._adjusted(None, None)


def _notes(fit: Fit, wrt: Sequence[str], average: str, scales: Sequence[str]) -> list[str]:
    """Warn of the wrong readings that a table invites."""
    steps = [
        operand
        for operand in fit.design.operands
        if isinstance(operand, FactorOperand) and set(wrt) & set(operand.names)
    ]
    notes = [
        f"The jumps of {operand.label} are no part of a slope. To see them, compare means with at=."
        for operand in steps
    ]
    if "response" in scales and fit.family.link.name != "identity":
        notes += [
            f"{name} has two values, and its slope is not the difference between them: for that, write factor({name})."
            for name in wrt
            if fit.design.variables[name].is_binary
        ]
    if average != "balanced" and fit.sample and fit.sample.trials is not None:
        notes.append("Each row counts once in the average, however many trials it holds.")
    return notes


def means(
    fit: Any,
    by: Names = None,
    *,
    at: At = None,
    scale: str = "both",
    average: str = "balanced",
    offset: float | str = 0,
    level: float = 0.95,
    df: float | None = None,
    cov: Any = None,
) -> Estimates:
    """Estimate the mean for each combination of `by`.

    Parameters
    ----------
    fit
        A result of `glm`, `fit_many`, `from_coefficients` or ``statsmodels.formula.api``.
    by : str or list of str, optional
        Variables, named as in the data. A number takes the values in `at`; without them, its two values if it
        has two, else its mean and one SD either side.
    at : dict, optional
        ``{variable: value or list}``, in the data's own units. A variable outside `by` is averaged over them.
    scale : {"both", "link", "response"}
        On the response scale each point passes through the inverse link before any averaging.
    average : {"balanced", "observed", "counterfactual"}
        ``"balanced"``: other factors' levels count equally, and numbers stand at their means.
        ``"observed"``: over the rows of each group. ``"counterfactual"``: over all rows, with `by` set.
    offset : float or "observed"
        The default of 0 gives results per unit of exposure.
    level : float
        The confidence level.
    df : float, optional
        The df of the reference distribution, in place of the fit's; inf for the normal.
    cov : DataFrame or array, optional
        The coefficients' covariance, in place of the fit's.

    Returns
    -------
    Estimates

    Examples
    --------
    >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks, family="poisson")
    >>> gi.means(fit, "wool", scale="response").table[["wool", "estimate", "std_error"]].round(2)
      wool  estimate  std_error
    0    A     31.04       1.07
    1    B     25.26       0.97
    """
    model = read_fit(fit, df, cov)
    return estimate(model, read_names(model, by, "by"), (), at, scale, average, offset, level)


def slopes(
    fit: Any,
    x: str,
    by: Names = None,
    *,
    at: At = None,
    scale: str = "both",
    average: str = "balanced",
    offset: float | str = 0,
    level: float = 0.95,
    df: float | None = None,
    cov: Any = None,
) -> Estimates:
    """Estimate the slope of `x` for each combination of `by`.

    A slope is the derivative with respect to the raw variable, through every term and transform that uses it.

    Parameters
    ----------
    fit
        A result of `glm`, `fit_many`, `from_coefficients` or ``statsmodels.formula.api``.
    x : str
        A numeric variable. It may also be in `by` and `at`.
    by, at, scale, average, offset, level, df, cov
        As in `means`.

    Returns
    -------
    Estimates

    Examples
    --------
    >>> fit = gi.glm("released ~ colour * age", arrests, family="binomial")
    >>> gi.slopes(fit, "age", by="colour").table[["colour", "scale", "estimate"]].round(4)
      colour     scale  estimate
    0  Black      link    0.0143
    1  White      link   -0.0229
    2  Black  response    0.0028
    3  White  response   -0.0028
    """
    model = read_fit(fit, df, cov)
    return estimate(
        model, read_names(model, by, "by"), [model.design.variable(x).name], at, scale, average, offset, level
    )


def interaction(
    fit: Any,
    *variables: str,
    by: Names = None,
    contrast: Any = "pairwise",
    adjust: str | None = None,
    at: At = None,
    scale: str = "both",
    average: str = "balanced",
    offset: float | str = 0,
    level: float = 0.95,
    df: float | None = None,
    cov: Any = None,
) -> Estimates:
    """Estimate how the effect of one variable depends on the others.

    With factors alone this gives differences of differences; with one number, differences of its slopes;
    with two, the change in the first one's slope per unit of the second. Direction is later level minus earlier.

    Parameters
    ----------
    fit
        A result of `glm`, `fit_many`, `from_coefficients` or ``statsmodels.formula.api``.
    *variables : str
        Two or more variables.
    by : str or list of str, optional
        Estimate the interaction within each combination of these.
    contrast : str or dict
        A method of `Estimates.contrast` for every factor, or ``{factor: method}``.
    adjust : str, optional
        As in `Estimates.contrast`. The default is ``holm``, or ``bh`` across many responses.
    at, scale, average, offset, level, df, cov
        As in `means`.

    Returns
    -------
    Estimates

    Examples
    --------
    >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks)
    >>> gi.interaction(fit, "wool", "tension").table[["wool", "tension", "estimate", "p_adjusted"]].round(3)
        wool tension  estimate  p_adjusted
    0  B - A   M - L    21.111       0.017
    1  B - A   H - L    10.556       0.309
    2  B - A   H - M   -10.556       0.309
    """
    model = read_fit(fit, df, cov)
    names = read_names(model, variables[0] if len(variables) == 1 else variables, "The interaction")
    groups = read_names(model, by, "by")
    if len(names) < 2:
        raise GlmInteractError('An interaction needs two or more variables, as in gi.interaction(fit, "A", "x").')
    factors = [name for name in names if model.design.variables[name].is_factor]
    if both := [name for name in factors if name in groups]:
        raise GlmInteractError(f"{listing(both)} cannot be both contrasted and in by. Choose one.")
    numbers = [name for name in names if name not in factors]
    if len(numbers) > 3:
        raise GlmInteractError(
            f"An interaction takes at most three numeric variables, not {listing(numbers)}. Put some in by=."
        )
    result = estimate(model, [*groups, *factors], numbers, at, scale, average, offset, level)
    methods = dict.fromkeys(factors, contrast)
    if isinstance(contrast, Mapping) and (len(factors) != 1 or set(contrast) == set(factors)):
        for name in contrast:
            choose("factor in contrast={factor: method}", name, factors)
        methods = dict.fromkeys(factors, "pairwise") | dict(contrast)
    for name, method in methods.items():
        result = result.contrast(method, over=name)
    return result._with(groups=groups)._adjusted(adjust, "holm")
