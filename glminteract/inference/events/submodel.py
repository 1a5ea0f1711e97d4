"""A likelihood, on the plane where some linear functions have their null values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from scipy import linalg

from glminteract.arrays import Array
from glminteract.inference.likelihood.fits.joint import constrained_maximum
from glminteract.inference.likelihood.surfaces import Surface
from glminteract.inference.uncertainty import Restriction


@dataclass(frozen=True, eq=False)
class Submodel(Surface):
    """A point u here is the point ``shift + axes @ u`` of the `whole` surface."""

    whole: Surface
    shift: Array
    axes: Array

    @classmethod
    def of(cls, whole: Surface, given: Restriction) -> "Submodel":
        """Start from the plane's maximum. Its point nearest to the origin may have means that are out of range."""
        gradients = given.functions.times(whole.root)
        shift = constrained_maximum(whole, given.functions, given.null)
        axes = linalg.qr(gradients.T)[0][:, len(gradients) :]
        summit = float(whole.height(shift[None])[0])
        return cls(whole.parameters(shift), whole.root @ axes, whole, shift, axes, guard=whole.guard, summit=summit)

    @property
    def size(self) -> int:
        return self.whole.size

    @property
    def stages(self) -> Sequence[tuple[Surface, float]]:
        return [(replace(self, whole=stage), barrier) for stage, barrier in self.whole.stages]

    def _lifted(self, points: Array) -> Array:
        return self.shift + points @ self.axes.T

    def height(self, points: Array) -> Array:
        return self.whole.height(self._lifted(points))

    def expand(self, points: Array) -> tuple[Array, Array]:
        gradient, information = self.whole.expand(self._lifted(points))
        return gradient @ self.axes, self.axes.T @ information @ self.axes

    def bend(self, points: Array) -> tuple[Array, Array]:
        gradient, information = self.whole.bend(self._lifted(points))
        return gradient @ self.axes, self.axes.T @ information @ self.axes
