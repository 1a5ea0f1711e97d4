"""The design effect of an estimate that has no events to show it: its variance, over the one that the likelihood gives.

A cell without events has no residuals, so its design effect must come from the design, and from the other rows. It is
judged where a test's null hypothesis roughly lies: at one mean for all rows. Let a row have information f there, let
an estimate move its predictor by d, and let each cluster shift its rows' predictors by a random amount. Then the
estimate's variance is, in units of the dispersion,

    the sum over rows of f w d^2   +   tau times the sum over clusters of (their sum of f d)^2,

where w is the sampling weight. The first part is Kish's effect of weights, and the second is that of clusters. Their
variance tau is the one that gives the overall level of the other rows the error that the sandwich gives it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from glminteract.arrays import Array, Matrix, dense
from glminteract.cells.cells import cross
from glminteract.cells.leverage import slot_variances
from glminteract.inference.clusters.freedom import joint_df, row_df
from glminteract.inference.clusters.grouping import Grouping
from glminteract.inference.clusters.lone import why_any_hidden, why_hidden
from glminteract.inference.clusters.scores import Scores
from glminteract.inference.events.floor import FewEvents
from glminteract.inference.events.noise import cumulants, dispersion
from glminteract.inference.functions import Functions
from glminteract.inference.likelihood.surfaces import Surface

_DOUBT = 3  # standard errors by which the variance that the events show may fall short by chance


@dataclass(frozen=True, eq=False)
class DesignEffects:
    """Estimates enter as `directions`: their gradients on the `flat` surface."""

    wald: FewEvents
    clusters: Mapping[str, pd.Categorical]

    @cached_property
    def _fitted_information(self) -> Array:
        """Each slot's information at the estimates, which is 0 if it is separated."""
        return self.wald.fit.solution.slot_information()

    @cached_property
    def _information(self) -> Array:
        """Each row's f, up to a factor."""
        sample = self.wald.fit.sample
        if sample.offset is not None and self.wald.fit.family.link.name == "log":
            return sample.weights_or_ones() * np.exp(sample.offset - sample.offset.max())
        return sample.weights_or_ones()

    @cached_property
    def _weights(self) -> Array:
        """Each row's w. Where events plainly weigh less than other rows, as in a case-control study, it is theirs."""
        fit = self.wald.fit
        weights = fit.sample.sampling_weights
        if weights is None:
            return np.ones(len(fit.sample.y))
        second, fourth = (each.sum() for each in cumulants(fit))
        if not fourth > 0:
            return weights
        highest = second + _DOUBT * np.sqrt(fourth)
        return weights * min(highest / self._variance_of_level(weights), 1)

    def _variance_of_level(self, weights: Array) -> float:
        """Return the variance of the sum of all scores, for independent rows and events of size 1."""
        cells = self.wald.fit.problem.cells
        totals = cells.total(self._information)
        means = cells.total(self._information * weights) / np.where(totals > 0, totals, 1)
        return float(self._fitted_information @ means)

    @cached_property
    def _score_variances(self) -> Array:
        """Each row's f w."""
        return self._information * self._weights

    def _gram(self, by_row: Array, columns: Matrix) -> Array:
        cells = self.wald.fit.problem.cells
        return cross(columns, cells.moments(cells.total(by_row)), columns)

    @cached_property
    def _scores(self) -> Scores:
        """The rows with their flat information, and no residuals."""
        fit = self.wald.fit
        cells, basis = fit.problem.cells, fit.solution.basis
        working = dense(basis.working @ np.eye(basis.rank))
        whitener = np.linalg.inv(np.linalg.cholesky(self._gram(self._information, working))).T
        variances = slot_variances(cells, working @ whitener)[cells.slot_of_row]
        return Scores(
            stored=cells.rows,
            working=working,
            row_of_entry=slice(None),
            slot_of_entry=cells.slot_of_row,
            information=self._information,
            score=np.zeros(len(variances)),
            variances=variances.copy,
            whitener=whitener,
            root=dense(basis.to_columns(whitener)),
        )

    @cached_property
    def flat(self) -> Surface:
        """The coefficients that give every row the overall mean, and coordinates of unit information there."""
        fit = self.wald.fit
        problem, basis = fit.problem, fit.solution.basis
        eta = np.full(len(problem.y), fit.family.link(np.array(problem.centre)))
        if problem.offset is not None:
            eta += problem.offset - np.average(problem.offset, weights=problem.weights)
        return Surface(basis.to_columns(problem.project(basis, eta)), self._scores.root)

    @cached_property
    def _groupings(self) -> list[Grouping]:
        return [Grouping.of(self._scores, name, clusters) for name, clusters in self.clusters.items()]

    @cached_property
    def _overall_effect(self) -> float:
        """The design effect of the clusters on the overall level, or NaN if the sandwich cannot show it."""
        fit = self.wald.fit
        level = fit.problem.cells.sums(self._fitted_information) @ fit.problem.cells.matrix(fit.rows.design.blocks)
        error = self.wald.sandwich.errors(Functions.linear(level[None])).error[0, 0]
        with np.errstate(all="ignore"):
            return float(error**2 / (self.wald.event_size * self._variance_of_level(self._weights)))

    @cached_property
    def _covariances(self) -> list[Array]:
        """The covariance of the coordinates, under each grouping."""
        scores = self._scores
        independent = self._gram(self._score_variances, scores.working @ scores.whitener)
        if not self._groupings:
            return [dispersion(self.wald.fit) * independent]
        if not self._overall_effect > 1:
            return [self.wald.event_size * independent]
        is_kept = (self._fitted_information > 0)[scores.slot_of_entry]
        covariances = []
        for grouping in self._groupings:
            codes = grouping.cluster_of_entry
            sizes = np.bincount(codes, self._information * is_kept)
            tau = (self._overall_effect - 1) * (self._score_variances @ is_kept) / (sizes @ sizes)
            sums = dense(replace(scores, score=self._information).totals(codes, len(grouping)) @ scores.whitener)
            covariances.append(self.wald.event_size * (independent + tau * sums.T @ sums))
        return covariances

    def of_rows(self, directions: Array) -> tuple[Array, Array]:
        """Return each estimate's design effect, which is NaN if it rests on a single cluster, and its df."""
        units = directions / np.linalg.norm(directions, axis=1, keepdims=True)
        effects = np.max([np.sum((units @ covariance) * units, axis=1) for covariance in self._covariances], axis=0)
        df = np.full(len(units), self.wald.df)
        for grouping in self._groupings:
            if grouping.n_exact:
                effects[list(why_hidden(grouping, units))] = np.nan
            if not grouping.is_ample:
                df = np.minimum(df, row_df(grouping, units))
        return effects, df

    def why_untestable(self, directions: Array) -> str:
        """Name the single clusters that any combination of some independent estimates rests on."""
        for grouping in self._groupings:
            if grouping.n_exact and (reason := why_any_hidden(grouping, directions)):
                return reason
        return ""

    def of_test(self, directions: Array) -> tuple[float, float]:
        """Return the design effect of a joint test, as Rao and Scott's second-order correction has it, and its df."""
        orthonormal = np.linalg.qr(directions.T)[0]
        blocks = [orthonormal.T @ covariance @ orthonormal for covariance in self._covariances]
        effect = max(np.square(block).sum() / np.trace(block) for block in blocks)
        df = [joint_df(grouping, directions) for grouping in self._groupings if not grouping.is_ample]
        return float(effect), min([self.wald.df, *df])
