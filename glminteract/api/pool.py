"""`pool`: one model, fitted to each imputed copy of the data."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
from statsmodels.imputation.mice import MICEResults

from glminteract.errors import GlmInteractError
from glminteract.models.adapters import as_model
from glminteract.models.model import Model
from glminteract.models.pooled.mice import fits_of
from glminteract.models.pooled.model import pooled_model


def pool(fits: Any) -> Model:
    """Pool one model's fits to imputed copies of the data. The result is a fit for every other function.

    Each copy answers a question from its own rows, at covariate means and spline bases that all share. The answers
    are pooled by Rubin's rules, with Barnard and Rubin's df, and tests of several df by D1.

    Parameters
    ----------
    fits
        Two or more fits of any supported kind, in a list or a dict, or a result of statsmodels' ``MICE``.

    Returns
    -------
    Model
        Its ``params`` are the mean coefficients.

    Examples
    --------
    >>> copies = [mtcars.assign(mpg=[value, *mtcars.mpg[1:]]) for value in (18, 21, 27)]  # one imputed value
    >>> fit = gi.pool([gi.glm("mpg ~ factor(cyl)", copy) for copy in copies])
    >>> gi.means(fit, "cyl").table[["cyl", "estimate", "std_error", "df"]].round(2)
       cyl  estimate  std_error     df
    0    4     26.66       1.00  27.19
    1    6     19.89       1.46  11.60
    2    8     15.10       0.88  27.19
    """
    if isinstance(fits, MICEResults):
        fits = fits_of(fits)
    if isinstance(fits, Mapping):
        fits = fits.values()
    if not isinstance(fits, Iterable) or isinstance(fits, str | pd.DataFrame):
        raise GlmInteractError(
            f"gi.pool takes a list of fits, one for each imputed copy, or a MICE result, not a {type(fits).__name__}."
        )
    return pooled_model([as_model(fit) for fit in fits])


as_model.register(MICEResults, pool)
