"""`plot`: the interaction plot of a fit, with its data."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from glminteract.api.many import ManyFit
from glminteract.api.questions import At, Names, means
from glminteract.effects.query import SCALES, read_names
from glminteract.errors import GlmInteractError, choose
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
    bias_adjust: bool = False,
    level: float = 0.95,
    inference: str = "auto",
    data: bool = True,
    colors: Any = None,
    labels: Mapping[Any, str] | None = None,
    ax: Any = None,
) -> "Figure":
    """Draw the fitted means against `x` for each level of `by`, with intervals and the data.

    Parameters
    ----------
    fit
        Any fit that `means` takes.
    x : str
        A factor gives cell means. A number gives curves, each over the range of its own rows, or over the
        range given in `at`; -3 to 3 for a model without data.
    by : str or list of str, optional
        The first gets the colours, if it has six levels or fewer. The others become panels.
    response : optional
        Which response of `fit_many` to draw. Several get a panel each, as in `ManyFit.plot_genes`.
    scale, at, average, weights, offset, bias_adjust, level, inference
        As in `means`.
    data : bool
        Whether to draw the data. Binary data, and over 500 rows a panel, are drawn as group means.
    colors : colour, list or dict, optional
        Matplotlib colours, in the order of the legend or by level.
    labels : dict, optional
        Names to show, keyed by a variable, the response, a level, or ``(variable, level)``.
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
    options: dict[str, Any] = {"at": at, "weights": weights, "offset": offset, "level": level, "inference": inference}
    look: dict[str, Any] = {"data": data, "colors": colors, "labels": labels}
    if isinstance(fit, ManyFit) and response is not None and (fit.is_paired or _are_several(response)):
        choose("scale", scale, SCALES)  # which are one, as the responses are plotted as they were given
        if bias_adjust:
            raise GlmInteractError("Many responses are plotted on their own scale, so bias_adjust= does not apply.")
        if average != "balanced":  # paired samples have a default of their own
            options["average"] = average
        return fit.plot_genes(response, x, by, ax=ax, **look, **options)
    rows = as_model(fit).rows
    names = [rows.design.variable(x).name, *read_names(rows, by, "by")]
    estimates = means(fit, names, scale=scale, average=average, bias_adjust=bias_adjust, **options)
    return estimates.plot(ax, x=names[0], response=response, **look)


def _are_several(response: Any) -> bool:
    return pd.api.types.is_list_like(response) and not isinstance(response, tuple)  # a tuple is one compound id
