"""The likelihood of a linear mixed model's variances, with the derivatives that Satterthwaite's df need.

A group's covariance is V = sum of v_i V_i: the residual variance, each entry of the random effects' covariance and each
variance component, times a known pattern. Whiten a group's rows by V, and let A_i be its whitened patterns, U the
whitened design made orthonormal, e the whitened residuals and P = I - UU'. Then REML's deviance has

    gradient   tr(P A_i) - e'A_i e,
    Hessian    2 e'A_i P A_j e - tr(P A_i P A_j),

and ML's has I for P in the traces. The coefficients' covariance is I in these coordinates, with derivatives U'A_i U.

Rotating a group's rows changes none of this. After a QR decomposition, only as many rows as it has random effects
hold any, so every matrix is that small. The other rows of all groups are independent, and are pooled.

The variances are quadratic forms in free parameters: the residual SD, the entries of a Cholesky factor, and the
components' SDs. So every step stays valid, and a variance of 0 is an ordinary minimum.

But at such a minimum the free parameters' Hessian takes that variance as known, and would give whole plots the df of
their subplots. So the df use the variances' own Hessian. Where their range holds back the minimum, that is the
expected one, tr(P A_i P A_j), as in Kenward and Roger's df.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from glminteract.arrays import Array
from glminteract.limits import check_limit

_MAX_STEPS = 100
_MAX_HALVINGS = 30  # which leave a billionth of a step
_CONVERGED = 1e-9  # the fall in deviance that a full step promises
_ROUNDED = 1e-5  # a smaller promise that no step keeps is lost in the deviance's rounding
_PAST_EDGE = 1e-4  # a fall in deviance, above rounding, that only variances out of their range could bring
_FLAT = 1e-10  # of the greatest curvature: the data say nothing of such a direction
_FEWER_EFFECTS = "Split the rows into more groups, or use gi.glm with absorbed factors and cluster=."


@dataclass(frozen=True)
class Group:
    """One group's rows."""

    effects: Array  # the columns of the correlated random effects
    components: Sequence[Array]  # the columns of each variance component
    fixed: Array  # the columns of a design of full rank, and then the response

    def diagonals(self) -> Array:
        """Return the diagonals of the V_i, in rows by variances."""
        rows, columns = np.tril_indices(self.effects.shape[1])
        products = self.effects[:, rows] * self.effects[:, columns] * np.where(rows == columns, 1, 2)
        squares = [np.square(each).sum(axis=1) for each in self.components]
        return np.column_stack([np.ones(len(self.fixed)), products, *squares])


@dataclass(frozen=True)
class Curvature:
    """The deviance at some parameters, and what it says of the coefficients."""

    parameters: Array
    deviance: float
    gradient: Array
    hessian: Array
    coefficients: Array
    root: Array  # of their covariance
    changes: Array  # for each parameter, the derivative of that covariance, in the coordinates of `root`

    def inverse_root(self) -> Array:
        """Return a root of the inverse Hessian. It is huge where that is flat, and takes curvatures by their size."""
        scales = np.sqrt(np.abs(np.diag(self.hessian)))
        scales = np.maximum(scales, np.sqrt(_FLAT) * scales.max())
        values, vectors = np.linalg.eigh(self.hessian / scales / scales[:, None])
        return vectors / np.sqrt(np.maximum(np.abs(values), _FLAT)) / scales[:, None]


class MixedLikelihood:
    """The deviance of some groups' variances. `forms` holds each variance as a quadratic form in the parameters."""

    def __init__(self, groups: Iterable[Group], forms: Array) -> None:
        self.forms, self._n_empty = forms, 0
        by_height, pooled = defaultdict(list), []
        for group in groups:
            columns = [group.effects, *group.components, group.fixed]
            ends = np.cumsum([each.shape[1] for each in columns])[:-1]
            height = min(ends[-1], len(group.fixed))
            check_limit("matrix entries", 4 * len(forms) * height**2, "One group's covariance", _FEWER_EFFECTS)
            triangle = _triangle(np.hstack(columns))
            effects, *components, fixed = np.split(triangle[:height], ends, axis=1)
            by_height[height].append((_patterns(effects, components), fixed))
            pooled.append(triangle[height:, ends[-1] :])
            self._n_empty += len(group.fixed) - height
        rest = np.vstack(pooled)
        if len(rest):
            rest = _triangle(rest)
        self._n_empty -= len(rest)  # the rows that rotation has left as zeros
        residual_only = np.eye(len(forms), 1)[:, :, None]
        for row in rest:
            by_height[1].append((residual_only, row[None]))
        self._batches = [tuple(map(np.array, zip(*members, strict=True))) for members in by_height.values()]

    def at(
        self, parameters: Array, *, is_restricted: bool, along: Array | None = None, is_expected: bool = False
    ) -> Curvature:
        """Evaluate REML's deviance, or else ML's. This raises LinAlgError where a covariance is singular.

        The derivatives are by the parameters, or `along` some columns of changes in the variances.
        """
        variances = self.forms @ parameters @ parameters
        count, deviance = len(variances), self._n_empty * np.log(variances[0])
        whitened, patterns = [], []
        for own_patterns, fixed in self._batches:
            lower = np.linalg.cholesky(np.einsum("i,gijk->gjk", variances, own_patterns))
            inverse = np.linalg.inv(lower)
            deviance += 2 * np.log(np.diagonal(lower, axis1=1, axis2=2)).sum()
            whitened.append(inverse @ fixed)
            patterns.append(inverse @ own_patterns.swapaxes(0, 1) @ inverse.swapaxes(1, 2))
        width = whitened[0].shape[-1]
        triangle = _triangle(np.vstack([each.reshape(-1, width) for each in whitened]))
        root = linalg.solve_triangular(triangle[:-1, :-1], np.eye(width - 1))
        coefficients = root @ triangle[:-1, -1]
        to_residuals = np.block([[root, -coefficients[:, None]], [np.zeros(width - 1), 1]])

        traces, products = np.zeros(count), np.zeros((count, count))
        traces[0], products[0, 0] = self._n_empty / variances[0], self._n_empty / variances[0] ** 2
        sandwiched, squares = np.zeros((count, width, width)), np.zeros((count, count, width))
        for rows, own in zip(whitened, patterns, strict=True):
            rows = rows @ to_residuals  # U, and then e
            moved = (own @ rows).reshape(count, -1, width)
            traces += np.einsum("igjj->i", own)
            products += own.reshape(count, -1) @ own.reshape(count, -1).T
            sandwiched += rows.reshape(-1, width).T @ moved
            squares += np.einsum("irc,jrc->ijc", moved, moved)
        changes, pulls = sandwiched[:, :-1, :-1], sandwiched[:, :-1, -1]
        deviance += triangle[-1, -1] ** 2
        if is_restricted:
            deviance += 2 * np.log(np.abs(np.diag(triangle)[:-1])).sum()
            traces -= np.einsum("ijj->i", changes)
            products += np.einsum("iab,jab->ij", changes, changes) - 2 * squares[:, :, :-1].sum(axis=2)
        gradient = traces - sandwiched[:, -1, -1]

        by_variances = products if is_expected else 2 * (squares[:, :, -1] - pulls @ pulls.T) - products
        jacobian = 2 * self.forms @ parameters if along is None else along
        hessian = jacobian.T @ by_variances @ jacobian
        if along is None:
            hessian += 2 * np.tensordot(gradient, self.forms, 1)
        changes = np.tensordot(jacobian.T, changes, 1)
        return Curvature(parameters, float(deviance), gradient @ jacobian, hessian, coefficients, root, changes)

    def minimum(self, start: Array, *, is_restricted: bool) -> Curvature | None:
        """Take Newton's steps to the least deviance. Return None if there is none, as for a perfect fit."""
        try:
            return self._descend(self.at(start, is_restricted=is_restricted), is_restricted)
        except np.linalg.LinAlgError:
            return None

    def in_variances(self, minimum: Curvature, inside: Array) -> tuple[Curvature, bool]:
        """Return REML's curvature in the variances themselves, and whether their range holds back its `minimum`.

        `inside` is any parameters off the edge. From there they move the variances in every way that the model allows.
        """
        along = 2 * self.forms @ inside
        expected = self.at(minimum.parameters, is_restricted=True, along=along, is_expected=True)
        if np.square(expected.gradient @ expected.inverse_root()).sum() > _PAST_EDGE:
            return expected, True
        return self.at(minimum.parameters, is_restricted=True, along=along), False

    def _descend(self, point: Curvature, is_restricted: bool) -> Curvature | None:
        for _ in range(_MAX_STEPS):
            root = point.inverse_root()
            step = -root @ (root.T @ point.gradient)
            promised = -step @ point.gradient
            if promised < _CONVERGED:
                return point
            for _ in range(_MAX_HALVINGS):
                trial = self.at(point.parameters + step, is_restricted=is_restricted)
                if trial.deviance < point.deviance:
                    break
                step /= 2
            else:
                return point if promised < _ROUNDED else None
            point = trial
        return None


def _triangle(rows: Array) -> Array:
    """Rotate the rows into a triangle with the same cross-products."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _patterns(effects: Array, components: Sequence[Array]) -> Array:
    """Return V_i for the residual variance, the lower triangle of the effects' covariance, and the components."""
    patterns = [np.eye(len(effects))]
    for i, column in enumerate(effects.T):
        for other in effects.T[:i]:
            product = np.outer(column, other)
            patterns.append(product + product.T)
        patterns.append(np.outer(column, column))
    return np.array([*patterns, *(columns @ columns.T for columns in components)])


def variance_forms(roots: Array, n_effects: int) -> Array:
    """Return each variance as a quadratic form in the parameters.

    The sum of `roots`, each times its parameter, is a root of one covariance: that of a residual, the correlated
    effects, and an effect of each component.
    """
    rows, columns = np.tril_indices(n_effects)
    components = np.arange(1 + n_effects, roots.shape[1])
    rows, columns = np.concatenate([[0], rows + 1, components]), np.concatenate([[0], columns + 1, components])
    forms = np.einsum("aik,bik->iab", roots[:, rows], roots[:, columns])
    return (forms + forms.swapaxes(1, 2)) / 2
