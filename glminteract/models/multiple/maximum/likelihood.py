"""What an adapter states about its model: the likelihood, its derivatives, and why it may have no maximum.

statsmodels' own derivatives will not do. Some are numerical, the zero-inflated Poisson's Hessian lacks its cross
terms, and none survives a design without full rank. So each likelihood is written out here, in *coordinates*: the
coefficients of orthonormal columns that span its designs. No direction is then redundant, and none has units.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from glminteract.arrays import Array
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.finding import Finding
from glminteract.formula.rows import Rows

NEGLIGIBLE = 1e-9  # a fitted probability below this is on its way to 0: the solver leaves those at 1e-12 or less


@dataclass(frozen=True)
class Orthogonal:
    """Orthogonal columns that span a design, and the maps between their coefficients and the design's."""

    matrix: Array  # rows by coordinates
    to_parameters: Array
    to_coordinates: Array

    @classmethod
    def of(cls, design: Array, root: Array) -> "Orthogonal":
        """Make the columns ``design @ root``."""
        matrix = design @ root
        return cls(matrix, root, (matrix.T @ design) / np.square(matrix).sum(axis=0)[:, None])

    @classmethod
    def constant(cls, n_rows: int) -> "Orthogonal":
        """Make the column of a parameter that all rows share."""
        return cls.of(np.ones((n_rows, 1)), np.full((1, 1), n_rows**-0.5))

    def variances(self, covariance: Array) -> Array:
        """Return the variance of each row's predictor, given the covariance of its coordinates."""
        return np.einsum("ij,ij->i", self.matrix @ covariance, self.matrix)


@dataclass(frozen=True)
class Derivatives:
    """The log-likelihood at some coordinates, with its gradient and minus its Hessian."""

    value: float
    score: Array
    information: Array


@dataclass(frozen=True)
class Regression:
    """A predictor's score as ``matrix.T @ score``, with information near ``matrix.T @ diag(information) @ matrix``."""

    matrix: Array  # entries by coordinates
    information: Array
    score: Array
    rows: Array  # the row of each entry


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    rows: Rows  # under the design of the link scale
    response: str

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis.of_rows(self.rows, needs_residuals=False)

    @cached_property
    def columns(self) -> Orthogonal:
        """Those of the link scale's design."""
        return Orthogonal.of(self.rows.matrix(), self.diagnosis.basis.span.root)

    @property
    @abstractmethod
    def predictors(self) -> Sequence[Orthogonal]:
        """The columns of each linear predictor, in their order."""

    @property
    def n_coefficients(self) -> int:
        """The rank of the link scale's design."""
        return len(self.predictors[0].to_coordinates)

    @property
    def n_informative(self) -> int:
        """The number of rows that say much about those coefficients."""
        return len(self.rows)

    @cached_property
    def to_parameters(self) -> Array:
        return np.asarray(linalg.block_diag(*(columns.to_parameters for columns in self.predictors)))

    @cached_property
    def to_coordinates(self) -> Array:
        return np.asarray(linalg.block_diag(*(columns.to_coordinates for columns in self.predictors)))

    @cached_property
    def positions(self) -> list[slice]:
        """Where each predictor stands among the parameters."""
        return _spans([len(columns.to_parameters) for columns in self.predictors])

    @cached_property
    def places(self) -> list[slice]:
        """Where each predictor stands among the coordinates."""
        return _spans([len(columns.to_coordinates) for columns in self.predictors])

    def etas(self, coordinates: Array) -> list[Array]:
        """Return each linear predictor in the rows, without an offset."""
        return [
            columns.matrix @ coordinates[place] for columns, place in zip(self.predictors, self.places, strict=True)
        ]

    def joint_moves(self, coordinates: Array, added: Array) -> float:
        """Return `thinness.joint_moves` for one predictor, from the covariance that a hypothesis adds."""
        (columns,), (regression,) = self.predictors, self.regressions(coordinates)
        return float(regression.information @ np.square(columns.variances(added)))

    def lone_directions(self, clusters: Array, information: Array) -> Array | None:
        """Return the directions that move one cluster alone, if the `regressions` cannot show them."""
        return None

    @abstractmethod
    def start(self) -> Array:
        """Return the coordinates of a model without effects."""

    @abstractmethod
    def expand(self, coordinates: Array) -> Derivatives:
        """Return the log-likelihood and its derivatives. Where it is undefined, they are not finite."""

    @abstractmethod
    def regressions(self, coordinates: Array) -> list[Regression]:
        """Return each predictor's score, row by row."""

    @abstractmethod
    def rays(self, coordinates: Array, directions: Array) -> Array:
        """Return how some directions move the gaps that the likelihood would widen for ever, a row for each gap."""

    @abstractmethod
    def explain_separation(self, coordinates: Array, directions: Array) -> list[Finding]:
        """Say why the likelihood has no maximum along these directions."""


def _spans(sizes: Sequence[int]) -> list[slice]:
    ends = np.cumsum(sizes).tolist()
    return [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]


@dataclass(frozen=True)
class RowTerms:
    """Each row's log-likelihood, with its derivatives by the J predictors."""

    value: Array
    first: Array  # J by rows
    second: Array  # J by J by rows


class RowLikelihood(Likelihood):
    """A sum over the rows, each a function of its own linear predictors."""

    @abstractmethod
    def row_terms(self, etas: Sequence[Array]) -> RowTerms:
        """Return the terms of the sum."""

    def expand(self, coordinates: Array) -> Derivatives:
        terms = self.row_terms(self.etas(coordinates))
        score, information = np.empty(len(coordinates)), np.empty((len(coordinates),) * 2)
        for j, (columns, place) in enumerate(zip(self.predictors, self.places, strict=True)):
            score[place] = terms.first[j] @ columns.matrix
            for k in range(j + 1):
                block = -columns.matrix.T @ (self.predictors[k].matrix * terms.second[j, k, :, None])
                information[place, self.places[k]], information[self.places[k], place] = block, block.T
        return Derivatives(float(terms.value.sum()), score, information)

    def regressions(self, coordinates: Array) -> list[Regression]:
        terms, rows = self.row_terms(self.etas(coordinates)), np.arange(len(self.rows))
        regressions = []
        for j, columns in enumerate(self.predictors):
            information = np.maximum(-terms.second[j, j], 0)  # a zero that may be an extra one can curve upward
            regressions.append(Regression(columns.matrix, information, terms.first[j], rows))
        return regressions
