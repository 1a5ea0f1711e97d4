"""Type 2 hypotheses: that the linear predictor lies in the span of some of the terms."""

from collections.abc import Collection

import numpy as np
from scipy import linalg

from glminteract.arrays import Array
from glminteract.cells.cells import cross
from glminteract.cells.triangles import invert_upper
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.formula.terms import Term


class Submodels:
    """Orthonormal columns for the whole design. Those that are orthogonal to a submodel give its hypothesis."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        cells, basis = diagnosis.cells, diagnosis.basis
        self._diagnosis = diagnosis
        self._moments = cells.moments(cells.weights)
        self._orthonormal = basis.working @ invert_upper(basis.cholesky)
        self._coordinates = cross(self._orthonormal, self._moments, cells.matrix(diagnosis.design.blocks))

    def outside(self, terms: Collection[Term]) -> Array:
        """Return independent functions of the coefficients that are all zero just if these terms suffice."""
        if len(terms) == len(self._diagnosis.design.terms):
            return self._coordinates[:0]
        inside = cross(self._orthonormal, self._moments, self._diagnosis.basis_of(list(terms)).working)
        if not inside.size:
            return self._coordinates
        complement = linalg.qr(inside)[0][:, inside.shape[1] :]
        return np.asarray(complement.T @ self._coordinates)
