"""Data in partitions, and the comparison of their results with those in memory."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import glminteract as gi


def simulate(seed: int = 0, n: int = 900) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"A": rng.choice(["a", "b", "c"], n), "B": rng.choice(["p", "q"], n, p=[0.3, 0.7])})
    data["x"], data["z"], data["d"] = rng.normal(size=n), rng.gamma(3, size=n), rng.integers(2, size=n)
    data["k"], data["g"], data["h"] = rng.integers(1, 5, n), rng.integers(25, size=n), rng.integers(15, size=n)
    data["f"], data["w"], data["t"] = rng.integers(1, 4, n), rng.uniform(0.5, 2, n), rng.uniform(1, 3, n)
    eta = 0.3 * (data["A"] == "b") - 0.2 * (data["B"] == "q") + 0.3 * data["x"] * (1 + (data["A"] == "c"))
    eta += rng.normal(scale=0.2, size=25)[data["g"]]
    data["y"] = eta + rng.normal(size=n)
    data["event"] = rng.binomial(1, 1 / (1 + np.exp(-eta)))
    data["answer"] = np.where(data["event"], "yes", "no")
    data["wins"] = rng.binomial(data["k"], 1 / (1 + np.exp(-eta)))
    data["count"] = rng.poisson(np.exp(eta) * data["t"] * rng.gamma(3, 1 / 3, n))
    data["cost"] = rng.gamma(4, np.exp(eta / 2) / 4)
    return data


def split(data: pd.DataFrame, *shares: float) -> dd.DataFrame:
    """Cut the rows at these shares of the way. Equal shares make an empty partition."""
    cuts = [0, *(round(share * len(data)) for share in shares or (0.1, 0.1, 0.6)), len(data)]
    parts = [dask.delayed(data.iloc[start:stop]) for start, stop in zip(cuts, cuts[1:], strict=False)]
    return dd.from_delayed(parts, meta=data.iloc[:0])


def assert_same_table(ours, theirs, rtol: float = 1e-6) -> None:
    pd.testing.assert_frame_equal(ours.table, theirs.table, rtol=rtol, atol=1e-9)
    assert [sheet.notes for sheet in ours.sheets()] == [sheet.notes for sheet in theirs.sheets()]


def assert_same_fit(ours, theirs, rtol: float = 1e-6) -> None:
    assert list(ours.params.index) == list(theirs.params.index)
    is_known = theirs.bse.notna()
    assert_allclose(ours.params[is_known], theirs.params[is_known], rtol, 1e-9)
    assert_allclose(ours.bse, theirs.bse, rtol)
    assert (ours.nobs, ours.df_resid, ours.df_model) == (theirs.nobs, theirs.df_resid, theirs.df_model)
    assert_allclose(ours.scale, theirs.scale, rtol)


def fit_both(formula: str, data: pd.DataFrame, *args, shares=(), **options):
    """Fit in partitions and in memory, and check that the coefficients agree."""
    ours, theirs = gi.glm(formula, split(data, *shares), *args, **options), gi.glm(formula, data, *args, **options)
    assert_same_fit(ours, theirs)
    return ours, theirs
