"""Design-based errors by linearisation, for sampling units that were drawn with replacement within strata.

The variance is that of the units' sums of scores about their stratum's mean. A unit whose rows were all dropped, or
lie outside the domain, was still drawn: it counts, with a sum of zero.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from glminteract.arrays import dense
from glminteract.fitting.sampling import Sampling
from glminteract.inference.clusters.grouping import Grouping
from glminteract.inference.clusters.one_way import Clustered
from glminteract.inference.covariance import Covariance
from glminteract.limits import check_limit


def design_based(robust: Covariance, grouping: Grouping, sampling: Sampling) -> Covariance:
    """Give `robust` the survey's covariance and df. `grouping` holds the units that have rows in the fit."""
    strata, drawn = sampling.stratum_of_unit, sampling.n_drawn
    n_units, n_strata, rank = len(strata), len(drawn), grouping.scores.rank
    label = f"design-based ({n_units:,} sampling units in {n_strata:,} {'stratum' if n_strata == 1 else 'strata'})"
    df = n_units - n_strata - rank + 1
    if df <= 0:
        reason = f"the design has {n_units - n_strata} df, which are too few for {rank} coefficients"
        return replace(robust, root=np.full((len(robust.root), 1), np.nan), label=label, why_none=reason)

    check_limit("matrix entries", 3 * n_units * rank, "This survey's covariance", "Fit fewer coefficients.")
    totals = dense(grouping.totals)
    members = sparse.csr_array((np.ones(n_units), (strata, np.arange(n_units))))
    means = (members @ totals) / drawn[:, None]
    factors = np.sqrt(drawn / (drawn - 1))
    present = (totals - means[strata]) * factors[strata, None]
    absent = means * (factors * np.sqrt(drawn - np.bincount(strata)))[:, None]
    root = grouping.scores.sandwich(np.vstack([present, absent]))
    return Clustered.of(replace(robust, root=root, label=label, df=df), grouping)
