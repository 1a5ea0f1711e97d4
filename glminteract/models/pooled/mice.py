"""statsmodels' `MICE` imputes one data frame in place, so each of its fits points to the last copy of the data.

The earlier copies can still be recovered. Each fit keeps its own design, and predictive mean matching only ever
imputes a value that was observed. So an imputed value is the observed one that gives the same columns.
"""

import copy
import re
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree


def fits_of(result: Any) -> list[Any]:
    """Return the fits behind a MICE result, each with its own data."""
    imputer, fits = result.model.data, []
    for wrapper in result.model.results_list:
        fit = copy.copy(wrapper._results)
        fit.model = copy.copy(fit.model)
        fit.model.data = copy.copy(fit.model.data)
        fit.model.data.frame = _recover(fit.model, imputer)
        fits.append(fit)
    return fits


def _recover(model: Any, imputer: Any) -> pd.DataFrame:
    frame = imputer.data.copy()
    columns = np.column_stack([model.data.orig_endog, model.data.orig_exog])
    labels = [*model.data.orig_endog.columns, *model.data.orig_exog.columns]
    inputs = [{name for name in frame if _mentions(label, name)} for label in labels]
    for name, missing in imputer.ix_miss.items():
        own = columns[:, [names == {name} for names in inputs]]
        if len(missing) and own.size:
            observed = imputer.ix_obs[name]
            donors = observed[KDTree(own[observed]).query(own[missing])[1]]
            frame.iloc[missing, frame.columns.get_loc(name)] = frame[name].to_numpy()[donors]
    return frame


def _mentions(label: str, name: str) -> bool:
    without_levels = re.sub(r"\[.*?\]", "", label)
    return re.search(rf"(?<![\w.]){re.escape(name)}(?![\w(=])", without_levels) is not None
