"""How a survey's rows were drawn: in sampling units, within strata."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, listing, spell
from glminteract.formula.values.table import used_levels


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
        home = _home_strata(units, strata)
        if home is None:
            units = _nested(units, strata)
            home = _home_strata(units, strata)
            assert home is not None
        n_drawn = np.bincount(home[home >= 0], minlength=len(strata.categories))
        used_strata, stratum_of_unit = np.unique(home[np.unique(units.codes[positions])], return_inverse=True)
        lonely = used_strata[n_drawn[used_strata] == 1]
        if len(lonely) and len(strata.categories) > 1:
            names = listing(map(spell, strata.categories[lonely]), most=3)
            raise GlmInteractError(
                f"A stratum needs two sampling units to show its variance, but there is only one in "
                f"{names}. Merge each such stratum with a similar one. If you filtered the data, "
                "keep all rows instead, and give those outside your subpopulation a sampling weight of 0."
            )
        return cls(name, used_levels(units[positions]), stratum_of_unit, n_drawn[used_strata])


def _home_strata(units: pd.Categorical, strata: pd.Categorical) -> Array | None:
    """Return each unit's stratum (-1 if it has no row), or None if a label is found in several strata."""
    is_known = (units.codes >= 0) & (strata.codes >= 0)
    unit, stratum = units.codes[is_known], strata.codes[is_known]
    home = np.full(len(units.categories), -1)
    home[unit] = stratum
    if (home[unit] != stratum).any():
        return None
    return home


def _nested(units: pd.Categorical, strata: pd.Categorical) -> pd.Categorical:
    """Tell apart units that are numbered within their strata, since a unit cannot lie in two."""
    is_known = (units.codes >= 0) & (strata.codes >= 0)
    count = len(units.categories)
    codes = np.full(len(units), -1)
    pairs = strata.codes[is_known].astype(np.int64) * count + units.codes[is_known]
    pairs, codes[is_known] = np.unique(pairs, return_inverse=True)
    labels = zip(units.categories[pairs % count], strata.categories[pairs // count], strict=True)
    return pd.Categorical.from_codes(codes, [f"{spell(unit)} in stratum {spell(stratum)}" for unit, stratum in labels])
