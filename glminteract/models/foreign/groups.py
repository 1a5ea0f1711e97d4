"""The labels by which a statsmodels fit has grouped its rows."""

from typing import Any

import pandas as pd

from glminteract.errors import GlmInteractError
from glminteract.formula.values.table import as_factor


def read_groups(labels: Any) -> pd.Categorical:
    """Read them as `glm` would, or refuse a fit that took blanks or other spellings of a label for groups."""
    series = pd.Series(labels)
    groups = as_factor(series)
    if groups.isna().any() or len(groups.categories) != series.nunique():
        raise GlmInteractError(
            "The fit's groups have blanks, or spell one label in several ways, and statsmodels took each for a "
            "group. Mend them and fit again, or use gi.glm with cluster=, which does that."
        )
    return groups
