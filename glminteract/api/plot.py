"""`plot`: the interaction plot of a fit, with its data."""

from typing import TYPE_CHECKING, Any

from glminteract.api.questions import At, Names, means
from glminteract.effects.query import read_names
from glminteract.models.adapters import as_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot(
    fit: Any,
    x: str,
    by: Names = None,
    *,
    response: Any = None,
    scale: str = "both",
    at: At = None,
    average: str = "balanced",
    weights: Any = None,
    offset: float | str = 0,
    level: float = 0.95,
    inference: str = "auto",
    data: bool = True,
    ax: Any = None,
) -> "Figure":
    """Draw the fitted means against `x` for each level of `by`, with intervals and the data.

    Parameters
    ----------
    fit
        A result of `glm`, `fit_many`, `from_coefficients` or ``statsmodels.formula.api``.
    x : str
        A factor gives cell means. A number gives curves, each over the range of its own rows, or over the
        range given in `at`; -3 to 3 for a model without data.
    by : str or list of str, optional
        The first gets the colours, if it has six levels or fewer. The others become panels.
    response : optional
        Which response of `fit_many` to draw.
    scale, at, average, weights, offset, level, inference
        As in `means`.
    data : bool
        Whether to draw the data. Binary data, and over 500 rows a panel, are drawn as group means.
    ax : Axes, sequence of Axes or Figure, optional
        Where to draw. One Axes gets the response scale alone, and is divided if there are panels.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> fit = gi.glm("released ~ colour * age", arrests, family="binomial")
    >>> [ax.get_ylabel() for ax in gi.plot(fit, "age", by="colour", ax=Figure()).axes]
    ['Log-odds of released = Yes', 'Probability of released = Yes']
    """
    rows = as_model(fit).rows
    names = [rows.design.variable(x).name, *read_names(rows, by, "by")]
    estimates = means(
        fit,
        names,
        at=at,
        scale=scale,
        average=average,
        weights=weights,
        offset=offset,
        level=level,
        inference=inference,
    )
    return estimates.plot(ax, x=names[0], data=data, response=response)
