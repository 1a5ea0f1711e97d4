"""Type 2 hypotheses: that the linear predictor lies in the span of some of the terms."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import linalg

from glminteract.arrays import Array, Matrix, dense
from glminteract.cells.absorbed.bordered import Bordered
from glminteract.cells.basis import Basis
from glminteract.cells.cells import cross
from glminteract.cells.triangles import invert_upper
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.formula.columns.terms import Term


class Submodels:
    """Orthonormal columns for the whole design. Those that are orthogonal to a submodel give its hypothesis."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        self._diagnosis = diagnosis
        self._moments = diagnosis.cells.moments(diagnosis.cells.weights)

    @cached_property
    def _whole(self) -> tuple[Array, Array]:
        basis = self._diagnosis.basis
        return self._with_coordinates(dense(basis.working @ invert_upper(basis.cholesky)))

    @cached_property
    def _factor(self) -> Bordered:
        return replace(self._diagnosis.basis.cholesky, moments=self._moments)  # a rate's fit has other weights

    @cached_property
    def _within_units(self) -> tuple[Array, Array]:
        """Only the columns orthogonal to many units, which are all that a submodel with the units can lack."""
        return self._centred(self._factor.with_dense_corner)

    @cached_property
    def _within_levels(self) -> tuple[Array, Array]:
        """The same for a submodel that has a second large factor too."""
        return self._centred(self._factor)

    def _centred(self, factor: Bordered) -> tuple[Array, Array]:
        return self._with_coordinates(factor.centred(factor.inverse.corner))

    def _with_coordinates(self, orthonormal: Array) -> tuple[Array, Array]:
        matrix = self._diagnosis.cells.matrix(self._diagnosis.design.blocks)
        return orthonormal, cross(matrix, self._moments, orthonormal).T

    def _beside(self, basis: Basis) -> tuple[Matrix, Array, Array]:
        """Return a submodel's columns, the orthonormal ones to set them against, and those as functions."""
        if basis.units is None:
            return basis.working, *self._whole
        n_levels = basis.cholesky.n_levels
        if n_levels and n_levels == self._factor.n_levels:
            return basis.cholesky.others[:, n_levels:], *self._within_levels
        return basis.cholesky.others, *self._within_units

    def outside(self, terms: Collection[Term]) -> Array:
        """Return independent functions of the coefficients that are all zero just if these terms suffice."""
        if len(terms) == len(self._diagnosis.design.terms):
            return np.zeros((0, len(self._diagnosis.design.columns)))
        working, orthonormal, coordinates = self._beside(self._diagnosis.basis_of(list(terms)))
        inside = cross(working, self._moments, orthonormal).T
        if not inside.size:
            return coordinates
        complement = linalg.qr(inside)[0][:, inside.shape[1] :]
        return np.asarray(complement.T @ coordinates)
