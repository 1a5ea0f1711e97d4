"""`recode`: the coefficients under other codings."""

from collections.abc import Mapping
from typing import Any

from glminteract.api.estimates import Estimates
from glminteract.api.options import read_model
from glminteract.effects.recoding import recoded
from glminteract.errors import check_level


def recode(
    fit: Any,
    codings: Mapping[str, Any],
    *,
    level: float = 0.95,
    inference: str = "auto",
    df: float | None = None,
    cov: Any = None,
) -> Estimates:
    """Give the coefficients that the model would have under other codings, without refitting.

    Parameters
    ----------
    fit
        Any fit that `means` takes.
    codings : dict
        For each factor to recode: ``"treatment"``, ``"sum"``, ``"helmert"``, ``"polynomial"``, ``"successive"``,
        ``{"reference": level}``, a patsy or formulaic contrast, or a matrix with a row per level.
    level, inference, df, cov
        As in `means`.

    Returns
    -------
    Estimates
        With a ``coefficient`` column.

    Examples
    --------
    >>> fit = gi.glm("breaks ~ wool + tension", warpbreaks)
    >>> table = gi.recode(fit, {"wool": "sum", "tension": {"reference": "H"}}).table
    >>> table[["coefficient", "estimate"]].round(2)
        coefficient  estimate
    0     Intercept     21.67
    1     wool[S.A]      2.89
    2  tension[T.L]     14.72
    3  tension[T.M]      4.72
    """
    model = read_model(fit, inference, df, cov)
    return Estimates([recoded(model, codings, check_level(level))])
