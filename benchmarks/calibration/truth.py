"""The generating GLMs and their true effects, in plain numpy."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

FORMULA = "y ~ A * B + A * x"
LEVELS = {"A": ["a1", "a2", "a3"], "B": ["b1", "b2", "b3"]}
CELL_ROWS = np.array([[90, 45, 20], [30, 60, 120], [20, 75, 40]])
CELL_EFFECTS = np.array([[0.0, 0.3, -0.2], [0.4, -0.1, 0.5], [-0.3, 0.6, 0.2]])
SLOPES = np.array([0.5, 0.1, -0.3])
PAIRS = list(combinations(range(3), 2))

# The inverse link, and its derivative in terms of the mean.
LINKS = {
    "gaussian": (lambda eta: eta, np.ones_like),
    "poisson": (np.exp, lambda mu: mu),
    "binomial": (lambda eta: 1 / (1 + np.exp(-eta)), lambda mu: mu * (1 - mu)),
}
DRAWS = {
    "gaussian": lambda rng, mu: rng.normal(mu),
    "poisson": lambda rng, mu: rng.poisson(mu),
    "binomial": lambda rng, mu: rng.binomial(1, mu),
}


@dataclass(frozen=True)
class Truth:
    """A fixed design with the linear predictor ``cells[a, b] + SLOPES[a] * x``.

    An empty cell is NaN in `cells`, so whatever needs it is NaN too.
    """

    family: str
    cells: np.ndarray
    a: np.ndarray
    b: np.ndarray
    x: np.ndarray

    @classmethod
    def create(cls, family: str, empty_cell: bool, multiple: int, rng: np.random.Generator) -> "Truth":
        counts = CELL_ROWS * multiple
        if empty_cell:
            counts[-1, -1] = 0
        a, b = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), 3)
        return cls(family, np.where(counts, CELL_EFFECTS, np.nan), a, b, rng.normal(size=len(a)))

    @property
    def scales(self) -> list[str]:
        return ["link"] if self.family == "gaussian" else ["link", "response"]

    def with_equal_cells(self) -> "Truth":
        """Return the model in which all cells have one mean at x = 0."""
        return replace(self, cells=0 * self.cells)

    def draw(self, rng: np.random.Generator) -> pd.DataFrame:
        y = DRAWS[self.family](rng, self._mean("response", self.a, self.b, self.x))
        factors = {"A": self.a, "B": self.b}
        columns = {name: pd.Categorical.from_codes(codes, LEVELS[name]) for name, codes in factors.items()}
        return pd.DataFrame(columns | {"x": self.x, "y": y})

    def cell_means(self, scale: str) -> np.ndarray:
        return self._mean(scale, *np.indices((3, 3)), self.x.mean())

    def marginal_means(self, scale: str) -> np.ndarray:
        return self.cell_means(scale).mean(axis=1)

    def interactions(self, scale: str) -> np.ndarray:
        return _differences(_differences(self.cell_means(scale)).T).T

    def average_slopes(self, scale: str) -> np.ndarray:
        inverse, derivative = self._link(scale)
        slopes = SLOPES[self.a] * derivative(inverse(self._eta(self.a, self.b, self.x)))
        return np.bincount(self.a, slopes) / np.bincount(self.a)

    def slope_differences(self, scale: str) -> np.ndarray:
        return _differences(self.average_slopes(scale))

    def curves(self, scale: str, x: np.ndarray) -> np.ndarray:
        """Return the differences between levels of A at the first level of B, as values of x by pairs."""
        return _differences(self._mean(scale, np.arange(3)[:, None], 0, x)).T

    def _link(self, scale: str):
        return LINKS["gaussian" if scale == "link" else self.family]

    def _eta(self, a, b, x) -> np.ndarray:
        return self.cells[a, b] + SLOPES[a] * x

    def _mean(self, scale: str, a, b, x) -> np.ndarray:
        inverse, _ = self._link(scale)
        return inverse(self._eta(a, b, x))


def _differences(values: np.ndarray) -> np.ndarray:
    return np.array([values[later] - values[earlier] for earlier, later in PAIRS])
