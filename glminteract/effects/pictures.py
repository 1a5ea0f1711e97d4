"""Choose the picture that suits a table of estimates, and compute what it needs beyond the table."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.effects import curves
from glminteract.errors import GlmInteractError, unknown
from glminteract.models.model import Fit
from glminteract.output.plots.arrangement import Chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from glminteract.effects.estimates import Estimates

_FEWEST_FOR_CURVE = 5  # values of a number, for contrasts along it to be joined


def find_response(fit: Fit, response: Any) -> int:
    """Return the position of one of many responses."""
    if not fit.many:
        raise GlmInteractError("response= chooses among the responses of gi.fit_many, and this fit has one.")
    if not pd.api.types.is_hashable(response) or response not in fit.many.names:
        raise unknown("response", response, fit.many.names[:1000].tolist())
    return int(fit.many.names.get_indexer_for([response])[0])


def one_response(fit: Fit, response: Any) -> Fit:
    """Keep one of many responses, with its own estimability and its moderated variance and df."""
    own = [find_response(fit, response)]
    assert fit.many
    many, batch = fit.many, fit.many.batch
    is_lost = batch.deficient == own[0]
    batch = replace(
        batch,
        **{name: getattr(batch, name)[..., own] for name in ("coefficients", "variance", "df", "mean", "constant")},
        root=batch.root[..., [own[0] % batch.root.shape[2]]],
        deficient=np.zeros(is_lost.sum(), np.intp),
        null=batch.null[..., is_lost],
    )
    df = np.broadcast_to(fit.covariance.df, len(many.names))[own]
    kept = {name: getattr(many, name)[own] for name in ("names", "variance", "constant", "values")}
    return replace(
        fit,
        response=str(response),
        coefficients=fit.coefficients[:, own],
        covariance=replace(fit.covariance, df=df),
        many=replace(many, batch=batch, **kept),
    )


def _is_along(estimates: "Estimates", place: int) -> bool:
    """Tell whether an axis is a number that curves can run along."""
    description = estimates._description
    axis = description.axes[place]
    if not axis.is_numeric or description.quantity == "additive":
        return False
    if description.contrasted:
        return len(axis.levels) >= _FEWEST_FOR_CURVE
    design = estimates._fit.design
    is_free = len(axis.levels) > 1 or (not design.n_rows and list(axis.levels) == [0])  # not held by at=
    return is_free and curves.is_continuous(design.variables[axis.name])


def _horizontal(estimates: "Estimates") -> int | None:
    """Choose a number to draw curves along; else the first factor for means, and none for comparisons."""
    description = estimates._description
    axes = description.axes
    numbers = [place for place in range(len(axes)) if _is_along(estimates, place)]
    if numbers:
        return max(numbers, key=lambda place: (len(axes[place].levels), axes[place].name in description.wrt))
    return 0 if axes and not description.is_comparison else None


def draw(estimates: "Estimates", ax: Any, x: int | None, *, data: bool) -> "Figure":
    from glminteract.output.plots.forests import draw_forest
    from glminteract.output.plots.profiles import draw_profiles
    from glminteract.output.plots.volcanoes import draw_volcano

    fit, description = estimates._fit, estimates._description
    if fit.many and len(fit.many.names) > 1:
        if not (description.is_comparison or description.hypothesis):
            raise GlmInteractError("Means are plotted for one response at a time. Choose it with response=.")
        return draw_volcano(description, estimates.table, len(fit.many.names), ax)
    x = _horizontal(estimates) if x is None else x
    if x is None:
        return draw_forest(description, estimates.table, ax)
    as_curves, ranges = _is_along(estimates, x), None
    if as_curves and not description.contrasted:
        scale = "both" if description.scales[1:] else description.scales[0]
        estimates, ranges = curves.trace(fit, description, x, scale)
        estimates = estimates._with(base=description.base)
    description = estimates._description
    observed = curves.observe(fit, description, x, as_curves=as_curves) if data else None
    return draw_profiles(
        Chart(description, estimates.table, x, "curves" if as_curves else "levels", observed, ranges), ax
    )
