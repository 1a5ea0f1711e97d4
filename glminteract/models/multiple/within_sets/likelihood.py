"""What Cox's and the conditional likelihood share.

Only differences within a set matter. So a direction that makes none, as the intercept does or a term that is constant
within every set, is not estimable. Such directions have no information even where all predictors are equal, which is
how they are found. The coordinates leave them out.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import Estimability
from glminteract.errors import listing
from glminteract.models.multiple.maximum.causes import terms_moved
from glminteract.models.multiple.maximum.estimating import NOISE, MaximumFit
from glminteract.models.multiple.maximum.likelihood import Derivatives, Likelihood, Orthogonal

ABSORBED = 1e-11  # the information, at equal predictors, in a column of length 1 that is constant in every set


@dataclass(frozen=True, eq=False)
class WithinSets(Likelihood):
    offset: Array | None

    @abstractmethod
    def expand_in(self, eta: Array, matrix: Array) -> Derivatives:
        """Return the log-likelihood at a predictor, and its derivatives by the coefficients of some columns."""

    @cached_property
    def directions(self) -> tuple[Array, Array]:
        """The directions of the design's columns that vary within some set, and those that do not."""
        values, vectors = np.linalg.eigh(self.expand_in(np.zeros(len(self.rows)), self.columns.matrix).information)
        return vectors[:, values > ABSORBED], vectors[:, values <= ABSORBED]

    @cached_property
    def predictors(self) -> Sequence[Orthogonal]:
        whole, varying = self.columns, self.directions[0]
        to_parameters = whole.to_parameters @ varying
        to_parameters[0] = 0  # the intercept makes no difference
        return [Orthogonal(whole.matrix @ varying, to_parameters, varying.T @ whole.to_coordinates)]

    @cached_property
    def absorbed(self) -> Array:
        """The directions of the coefficients, beside the intercept, that make no difference within any set."""
        constant = self.directions[1]
        intercept = self.columns.to_coordinates[:, 0] @ constant
        others = np.linalg.svd(intercept[None])[2][1:].T
        absorbed = self.columns.to_parameters @ constant @ others
        absorbed[0] = 0
        return np.asarray(absorbed)

    def terms_of(self, directions: Array) -> str:
        """Name the terms that take part in some directions of the coefficients."""
        return listing(":".join(term.names) for term in terms_moved(self.diagnosis, directions))

    @property
    def what_is_absorbed(self) -> str:
        """Name the absorbed terms, and say if they also hold effects that are not absorbed."""
        terms = terms_moved(self.diagnosis, self.absorbed)
        if self.absorbed.shape[1] < len(self.rows.design.columns_of(terms)):
            return f"some effects of {self.terms_of(self.absorbed)}"
        return f"effects of {self.terms_of(self.absorbed)}"

    def eta(self, coordinates: Array) -> Array:
        (eta,) = self.etas(coordinates)
        return eta if self.offset is None else eta + self.offset

    def start(self) -> Array:
        return np.zeros(len(self.to_coordinates))

    def expand(self, coordinates: Array) -> Derivatives:
        return self.expand_in(self.eta(coordinates), self.predictors[0].matrix)

    def kinds(self, directions: Array) -> tuple[Array, Array]:
        """Sort the rows by how some directions move them. Return each kind's move, and each row's kind."""
        (moves,) = self.etas(directions)
        rounded = np.round(moves / np.abs(moves).max() / NOISE)
        _, examples, kinds = np.unique(rounded, axis=0, return_index=True, return_inverse=True)
        return moves[examples], kinds.ravel()

    def estimability(self, estimate: MaximumFit) -> Estimability:
        span = None
        if self.diagnosis.is_deficient or self.absorbed.size:
            span = self.diagnosis.basis.span.with_null(self.absorbed, np.full(self.absorbed.shape[1], NOISE))
        return estimate.estimability(self.diagnosis.design, self.to_parameters, span)
