"""The naive calculation: a dense design, predictions on an explicit grid, numerical Jacobians and textbook sandwiches.

It uses nothing of the package. Every quantity is a function of a batch of parameter vectors, one to a column, and
returns its rows by that batch.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special, stats

LEVELS = {"A": ["a", "b"], "B": ["p", "q", "r"], "unit": ["u0", "u1", "u2"]}
TERMS = {"A": [1], "B": [2, 3], "A:B": [4, 5], "x": [6], "A:x": [7], "z": [8]}
COLUMNS = ["Intercept", "A[T.b]", "B[T.q]", "B[T.r]", "A[T.b]:B[T.q]", "A[T.b]:B[T.r]", "x", "A[T.b]:x", "z"]
UNIT_COLUMNS = ["unit[T.u1]", "unit[T.u2]"]


def design(points):
    """The columns of ``A * B + A * x + z``, and those of the units if the points have any."""
    b, q, r, x = points["A"] == "b", points["B"] == "q", points["B"] == "r", points["x"]
    columns = [np.ones(len(x)), b, q, r, b & q, b & r, x, b * x, points["z"]]
    if "unit" in points:
        columns += [points["unit"] == "u1", points["unit"] == "u2"]
    return np.column_stack(columns).astype(float)


@dataclass(frozen=True)
class Link:
    forward: Callable
    back: Callable

    def slope(self, eta):
        return (self.back(eta + 1e-5) - self.back(eta - 1e-5)) / 2e-5


LINKS = {
    "identity": Link(np.positive, np.positive),
    "log": Link(np.log, np.exp),
    "logit": Link(special.logit, special.expit),
    "probit": Link(special.ndtri, special.ndtr),
    "cloglog": Link(lambda mean: np.log(-np.log1p(-mean)), lambda eta: -np.expm1(-np.exp(eta))),
    "inverse": Link(np.reciprocal, np.reciprocal),
    "sqrt": Link(np.sqrt, np.square),
}


@dataclass
class Truth:
    """What is known of one fit."""

    points: dict  # the variables, in the fit's rows
    rows: pd.DataFrame  # with `count`, which is what each stands for, and `offset`
    theta: np.ndarray
    cov: np.ndarray  # the classical covariance, and its df
    df: float
    link_scale: Callable  # of parameters, design and offset: outcomes by points by the batch
    response_scale: Callable
    working: Link  # on whose scale a mean's interval is made
    is_rate: bool = False  # whether the offset is the logarithm of an exposure
    default: "Default | None" = None  # what inference="auto" has instead of the classical
    glm: "Glm | None" = None  # the likelihood, if the errors rest on it
    everyone: list = field(default_factory=list)  # the imputed copies, over which covariates' means are taken
    survey: tuple = ()  # each row's influence on the parameters, its sampling unit and its stratum
    repeats: np.ndarray | float = 1.0  # multiplies the rows' weights in an average, to find their own influence


@dataclass
class Default:
    cov: np.ndarray
    df: Callable | None  # of a Jacobian; None if the oracle does not know them
    glm: "Glm | None" = None
    ways: tuple = ()  # the one-way covariances, below which no variance may fall
    is_hotelling: bool = False  # whether a test of several df is referred to Hotelling's T-squared


def one_predictor(back):
    return lambda thetas, x, offset: back(x @ thetas[: x.shape[1]] + offset[:, None])[None]


# Averages


def averages(truth, by, *, scale, average, weights, offset, at, wrt=None, setting=()):
    """Return the averages in each combination of `by`, as outcomes by those axes by the batch."""
    axes = [at.get(name) or LEVELS[name] for name in by]
    held = {name: values for name, values in at.items() if name not in by}
    grids = []
    for values in itertools.product(*axes):
        cell = dict(zip(by, values, strict=True))
        points, shares, offsets = _background(truth, average, weights, offset, held)
        for name, value in cell.items():
            if average == "observed" and name in LEVELS and name not in setting:
                shares = shares * (points[name] == value)
            points[name] = np.full(len(shares), value)
        steps = {0: 1.0} if wrt is None else {-1e-3: -500.0, 1e-3: 500.0}
        designs = [(design(points | {"x": points["x"] + step}), weight) for step, weight in steps.items()]
        grids.append((designs, shares / shares.sum(), offsets))
    predict = truth.link_scale if scale == "link" else truth.response_scale

    def function(thetas):
        cells = [
            sum(w * shares @ predict(thetas, x, offsets) for x, w in designs) for designs, shares, offsets in grids
        ]
        values = np.stack(cells, axis=1).reshape(-1, *map(len, axes), thetas.shape[1])
        if scale == "ratio":
            return np.log(values)
        return special.logit(values) if scale == "odds_ratio" else values

    return function


def _background(truth, average, weights, offset, held):
    """List every point of an average, with its weight and its offset."""

    def counts(own):
        if weights == "equal":
            return np.ones(len(own.rows))
        return own.rows[weights or "count"].to_numpy(float)

    shares, offsets = counts(truth) * truth.repeats, truth.rows["offset"].to_numpy()
    if average == "balanced":
        copies = truth.everyone or [truth]
        all_counts = np.concatenate([counts(copy) for copy in copies])
        means = {
            name: np.average(np.concatenate([c.points[name] for c in copies]), weights=all_counts) for name in "xz"
        }
        points = {name: np.array([mean]) for name, mean in means.items()}
        held = {name: LEVELS[name] for name in truth.points if name in LEVELS} | held
        shares, offsets = np.ones(1), np.array([np.average(offsets, weights=shares)])
    else:
        points = dict(truth.points)
        if truth.is_rate and weights is None and offset != "observed":
            shares = shares * np.exp(offsets)
    if offset != "observed":
        offsets = np.full(len(shares), float(offset))
    for name, values in held.items():
        points = {key: np.tile(column, len(values)) for key, column in points.items()}
        points[name] = np.repeat(values, len(shares))
        shares, offsets = np.tile(shares, len(values)), np.tile(offsets, len(values))
    return points, shares, offsets


def value_and_jacobian(function, theta):
    steps = 1e-5 * np.eye(len(theta))
    values = function(theta[:, None] + np.hstack([np.zeros((len(theta), 1)), steps, -steps]))
    values = values.reshape(-1, values.shape[-1])
    up, down = np.split(values[:, 1:], 2, axis=1)
    return values[:, 0], (up - down) / 2e-5


# Fitting


@dataclass
class Glm:
    """A row with a frequency stands in these arrays that many times."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    family: str
    link: Link
    alpha: float = 0.0  # of a negative binomial
    is_penalised: bool = False
    dispersion: float = 1.0

    def variance(self, mean):
        powers = {"gaussian": 0, "poisson": 1, "gamma": 2, "inverse_gaussian": 3}
        if self.family == "binomial":
            return mean * (1 - mean)
        return mean ** powers[self.family] + self.alpha * mean**2

    def whitened(self, beta):
        """Return the design and the residuals, each times the root of its row's information."""
        eta = self.x @ beta + self.offset
        mean = self.link.back(eta)
        root = np.sqrt(self.weights / self.variance(mean))
        return self.x * (root * self.link.slope(eta))[:, None], (self.y - mean) * root

    def score(self, beta):
        z, residuals = self.whitened(beta)
        if not self.is_penalised:
            return z.T @ residuals
        eta = self.x @ beta + self.offset
        up, down = (
            np.log(self.link.slope(e) ** 2 / self.variance(self.link.back(e))) for e in (eta + 1e-3, eta - 1e-3)
        )
        leverages = np.square(np.linalg.qr(z)[0]).sum(axis=1)
        return z.T @ residuals + self.x.T @ (leverages * (up - down) / 2e-3) / 2

    def information(self, beta):
        z = self.whitened(beta)[0]
        return z.T @ z

    def log_likelihood(self, beta):
        y, mean = self.y, self.link.back(self.x @ beta + self.offset)
        if self.alpha:
            terms = stats.nbinom.logpmf(y, 1 / self.alpha, 1 / (1 + self.alpha * mean))
        else:
            terms = {
                "gaussian": lambda: -((y - mean) ** 2) / 2,
                "binomial": lambda: y * np.log(mean) + (1 - y) * np.log1p(-mean),
                "poisson": lambda: y * np.log(mean) - mean,
                "gamma": lambda: -y / mean - np.log(mean),
                "inverse_gaussian": lambda: -y / (2 * mean**2) + 1 / mean,
            }[self.family]()
        penalty = np.linalg.slogdet(self.information(beta))[1] / 2 if self.is_penalised else 0
        return self.weights @ terms + penalty

    def maximum(self, zero=None):
        """Maximize by scoring, with the rows of `zero` held at 0."""
        basis = np.eye(self.x.shape[1]) if zero is None or not len(zero) else linalg.null_space(zero)
        start = self.link.forward(np.average(self.y, weights=self.weights)) - self.offset
        beta = basis @ np.linalg.lstsq(self.x @ basis, start, rcond=None)[0]
        for _ in range(200):
            step = basis @ np.linalg.solve(basis.T @ self.information(beta) @ basis, basis.T @ self.score(beta))
            beta = beta + step
            if np.abs(step).max() < 1e-9:
                return beta
        raise AssertionError("The oracle's fit did not converge.")

    def pearson(self, beta):
        return np.square(self.whitened(beta)[1]).sum() / (len(self.y) - len(beta))


def best_alpha(height):
    found = optimize.minimize_scalar(lambda log: -height(np.exp(log)), bounds=(-5, 2), options={"xatol": 1e-8})
    return np.exp(found.x)


# Sandwiches, from whitened rows


def sandwich(z, residuals, groups):
    totals = pd.DataFrame(z * residuals[:, None]).groupby(np.asarray(groups)).sum().to_numpy()
    influence = totals @ np.linalg.inv(z.T @ z)
    return influence.T @ influence


def heteroskedastic(z, residuals, kind):
    n, p = z.shape
    leverages = np.square(np.linalg.qr(z)[0]).sum(axis=1)
    factors = {"HC0": 1, "HC1": n / (n - p), "HC2": 1 / (1 - leverages), "HC3": 1 / (1 - leverages) ** 2}
    return sandwich(z, residuals * np.sqrt(factors[kind]), np.arange(n))


def clustered(z, residuals, groups):
    (n, p), count = z.shape, len(set(groups))
    return sandwich(z, residuals, groups) * count / (count - 1) * (n - 1) / (n - p)


def design_based(influence, units, strata):
    totals = pd.DataFrame(influence).groupby([strata, units]).sum()
    return sum(len(own) * own.cov().to_numpy() for _, own in totals.groupby(level=0))


def with_sampled_rows(question, truth, jacobian):
    """Return a survey's variances, where each unit also moves the averages by the weight of its rows in them."""
    influence, units, strata = truth.survey
    influence, theta, step = influence @ jacobian.T, truth.theta[:, None], 1e-5
    values = question(truth)(theta)
    for unit, row in zip(*np.unique(units, return_index=True), strict=True):
        moved = question(replace(truth, repeats=1 + step * (units == unit)))(theta)
        influence[row] += (moved - values)[:, 0] / step
    return design_based(influence, units, strata).diagonal()


def bias_reduced(z, residuals, groups):
    """Return CR2, and the function that gives the df of a Jacobian's rows together (Tipton and Pustejovsky 2015)."""
    bread, groups = np.linalg.inv(z.T @ z), pd.factorize(np.asarray(groups))[0]
    maker, adjusted = np.eye(len(z)) - z @ bread @ z.T, z / np.sqrt(1 - np.sum(z @ bread * z, axis=1))[:, None]
    members = np.eye(groups.max() + 1)[groups]
    for own in members.T[members.sum(axis=0) > 1] > 0:
        values, vectors = np.linalg.eigh(maker[np.ix_(own, own)])
        adjusted[own] = vectors / np.sqrt(values) @ vectors.T @ z[own]

    def df(jacobian):
        q, loadings = len(jacobian), jacobian @ bread @ adjusted.T
        loadings = np.linalg.solve(np.linalg.cholesky(jacobian @ bread @ jacobian.T), loadings)
        sums = [members * own[:, None] for own in loadings]
        pairs = np.array([[one.T @ maker @ other for other in sums] for one in sums])
        return q * (q + 1) / (np.einsum("stgh,tsgh->", pairs, pairs) + np.square(np.trace(pairs)).sum())

    influence = members.T @ (adjusted * residuals[:, None]) @ bread
    return Default(influence.T @ influence, df, is_hotelling=True)


def rubin(estimates, variances, df):
    """Pool rows over the first axis, with the df of Barnard and Rubin."""
    m = len(estimates)
    between = (1 + 1 / m) * np.var(estimates, axis=0, ddof=1)
    total = np.mean(variances, axis=0) + between
    lost = between / total
    observed = (1 - 2 / (df + 3)) * df * (1 - lost)
    return np.mean(estimates, axis=0), total, 1 / (lost**2 / (m - 1) + 1 / observed)


# Tests by a general-purpose constrained optimiser


def _constrained(function, null, origin, cov, loss, gradient):
    """Minimize a loss where `function` equals `null`, in steps of standard errors."""
    values, vectors = np.linalg.eigh(cov)
    root = vectors[:, values > 1e-13] * np.sqrt(values[values > 1e-13])
    unit = np.linalg.norm(value_and_jacobian(function, origin)[1] @ root, axis=1)
    constraint = {
        "type": "eq",
        "fun": lambda u: (function((origin + root @ u)[:, None]).ravel() - null) / unit,
        "jac": lambda u: value_and_jacobian(function, origin + root @ u)[1] @ root / unit[:, None],
    }
    with np.errstate(all="ignore"):
        found = optimize.minimize(
            lambda u: loss(origin + root @ u, u),
            np.zeros(root.shape[1]),
            jac=lambda u: gradient(origin + root @ u, u, root),
            constraints=constraint,
            method="SLSQP",
            tol=1e-10,
        )
    return origin + root @ found.x, found.x


def distance_statistic(function, null, theta, cov):
    """Return the squared distance to the nearest parameters that give the null value."""
    steps = _constrained(function, null, theta, cov, lambda _, u: u @ u / 2, lambda _, u, root: u)[1]
    return steps @ steps


def likelihood_statistic(function, null, glm):
    """Return the score statistic at the constrained maximum; for a penalised likelihood, twice its fall."""
    best = glm.maximum()
    top, cov = glm.log_likelihood(best), np.linalg.inv(glm.information(best))
    beta, _ = _constrained(
        function, null, best, cov, lambda b, _: top - glm.log_likelihood(b), lambda b, _, root: -glm.score(b) @ root
    )
    if glm.is_penalised:
        return 2 * (top - glm.log_likelihood(beta))
    return glm.score(beta) @ np.linalg.solve(glm.information(beta), glm.score(beta)) / glm.dispersion
