"""Robust covariances of a likelihood's estimates.

Each predictor's score is that of a weighted regression. Stacked, those regressions are all that the corrections for
few clusters need to know: how much leverage each cluster has, and what rests on one alone. They leave out how the
predictors depend on one another, but the bread of the sandwich is the likelihood's own, so the classical covariance
is exact.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from glminteract.inference.clusters.grouping import Grouping
from glminteract.inference.clusters.one_way import Clustered, FewClusters, bias_reduced
from glminteract.inference.clusters.scores import Scores
from glminteract.inference.covariance import Covariance
from glminteract.models.multiple.maximum.likelihood import Likelihood
from glminteract.models.multiple.maximum.newton import FLAT, Maximum

_RESTS_ON_ONE = "it rests on a single cluster, whose variance the data cannot show"


@dataclass(frozen=True)
class Sandwich:
    """How a robust covariance sums the rows' scores."""

    clusters: pd.Categorical | None = None  # without them each row stands alone
    factor: float = 1.0  # multiplies the covariance
    is_scaled: bool = False  # whether that holds a correction of the user's own, to which ours is not added

    def classical(self, likelihood: Likelihood, maximum: Maximum, model_based: Covariance) -> Clustered:
        scores = _scores(likelihood, maximum)
        if self.clusters is None:
            index = likelihood.rows.index
            ones = np.ones(len(index))
            grouping = Grouping(scores, "row", np.arange(len(index))[scores.row_of_entry], index, ones, ones)
            robust = replace(model_based, label="robust (HC0)")
        else:
            grouping = Grouping.of(scores, "groups", self.clusters)
            label = f"cluster-robust ({len(grouping):,} clusters)"
            blind = likelihood.lone_directions(self.clusters.codes, maximum.expansion.information)
            robust = replace(model_based, label=label, blind=blind, why_blind=_RESTS_ON_ONE)
        root = grouping.root(grouping.totals) * np.sqrt(self.factor)
        return Clustered.of(replace(robust, root=root, model_root=model_based.root), grouping)

    def automatic(self, classical: Clustered) -> Covariance:
        """Allow for few clusters or rows behind an estimate, as for a GLM."""
        grouping = classical.grouping
        if self.is_scaled:
            return classical.with_df(min(classical.df, len(grouping) - 1))
        if self.clusters is not None:
            return bias_reduced(classical)
        if grouping.is_ample:
            return classical
        adjusted = replace(classical, label="robust (HC0, Satterthwaite df)", df=float(len(grouping)))
        return FewClusters.of(adjusted, grouping)


def _scores(likelihood: Likelihood, maximum: Maximum) -> Scores:
    """Stack the regressions, each in columns of unit information."""
    regressions = likelihood.regressions(maximum.coordinates)
    whitened, to_score = [], []
    for each in regressions:
        values, vectors = np.linalg.eigh(each.matrix.T @ (each.matrix * each.information[:, None]))
        sizes, vectors = np.sqrt(values[values > FLAT]), vectors[:, values > FLAT]
        whitened.append(each.matrix @ (vectors / sizes))
        to_score.append(vectors * sizes)
    design = whitened[0] if len(whitened) == 1 else sparse.csr_array(sparse.block_diag(whitened))
    return Scores.of_rows(
        design,
        information=np.concatenate([each.information for each in regressions]),
        score=np.concatenate([each.score for each in regressions]),
        root=likelihood.to_parameters @ maximum.root @ maximum.root.T @ linalg.block_diag(*to_score),
        row_of_entry=np.concatenate([each.rows for each in regressions]),
    )
