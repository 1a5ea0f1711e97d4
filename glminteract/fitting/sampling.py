"""How a survey's rows were drawn: in sampling units, within strata."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, listing, spell
from glminteract.formula.table import used_levels


@dataclass(frozen=True)
class Sampling:
    """The units and strata that have rows in a fit."""

    name: str  # of the units
    units: pd.Categorical  # for each row of the fit
    stratum_of_unit: Array
    n_drawn: Array  # each stratum's units, those without a row in the fit included

    @classmethod
    def of(cls, name: str, units: pd.Categorical, strata: pd.Categorical, positions: Array | slice) -> "Sampling":
        """Read the design from all rows of the data, of which the fit has those at `positions`."""
        is_known = (units.codes >= 0) & (strata.codes >= 0)
        unit, stratum = units.codes[is_known], strata.codes[is_known]
        home = np.full(len(units.categories), -1)
        home[unit] = stratum
        crossing = np.unique(unit[home[unit] != stratum])
        if len(crossing):
            raise GlmInteractError(
                f"A sampling unit lies in one stratum, but {name} = {_some(units, crossing)} can be found in several. "
                "If the units are numbered within each stratum, join the two labels, as in "
                'cluster=data["stratum"].astype(str) + " " + data["unit"].astype(str).'
            )
        n_drawn = np.bincount(home[home >= 0], minlength=len(strata.categories))
        used_strata, stratum_of_unit = np.unique(home[np.unique(units.codes[positions])], return_inverse=True)
        lonely = used_strata[n_drawn[used_strata] == 1]
        if len(lonely) and len(strata.categories) > 1:
            raise GlmInteractError(
                f"A stratum needs two sampling units to show its variance, but there is only one in "
                f"{_some(strata, lonely)}. Merge each such stratum with a similar one. If you filtered the data, "
                "keep all rows instead, and give those outside your subpopulation a sampling weight of 0."
            )
        return cls(name, used_levels(units[positions]), stratum_of_unit, n_drawn[used_strata])


def _some(factor: pd.Categorical, codes: Array) -> str:
    return listing((spell(level) for level in factor.categories[codes]), most=3)
