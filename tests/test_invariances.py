"""One data set gives one answer however it is held, and one model however it is spelled."""

import numpy as np
import pandas as pd
import pytest

import glminteract as gi
from tests.data import assert_same, fit_with, glm

SEEDS = range(4)
AVERAGES = ("balanced", "observed", "counterfactual")


def cells(seed, n=40):
    """Groups of very unequal size, with a covariate that has few values."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"A": np.resize(list("abc"), n), "B": np.resize(list("uv"), n), "x": rng.integers(1, 9, n) / 2})
    size = rng.integers(2, 6, n) ** 3
    eta = 0.3 * (data.x - 2) * (1 + (data.A == "b")) - 0.4 * (data.B == "v")
    return data.assign(n=size, s=rng.binomial(size, 1 / (1 + np.exp(-eta))), k=rng.poisson(size * np.exp(eta - 1)))


def answers(fit, average, **options):
    options |= {"average": average, "inference": options.get("inference", "classical")}
    return [
        gi.means(fit, "A", **options),
        gi.means(fit, "x", **options),
        gi.slopes(fit, "x", by="A", **options),
        gi.compare(fit, "B", by="A", scale="ratio", **options),
        gi.interaction(fit, "A", "B", **options),
    ]


def assert_all_same(fits, average, rtol=1e-6, **options):
    expected = answers(fits[0], average, **options)
    for fit in fits[1:]:
        for one, other in zip(expected, answers(fit, average, **options), strict=True):
            assert_same(one, other, rtol=rtol, atol=1e-8)


@pytest.mark.parametrize("average", AVERAGES)
@pytest.mark.parametrize(("seed", "curve"), list(enumerate(["x", "ns(x, 3)", "scale(x)", "log(x)"])))
def test_rows_counts_proportions_and_frequencies_give_one_answer(seed, curve, average):
    data, right = cells(seed), f"A * B + A * {curve}"
    long = pd.concat([data.assign(z=1, f=data.s), data.assign(z=0, f=data.n - data.s)], ignore_index=True)
    rows = long.loc[long.index.repeat(long.f)].sample(frac=1, random_state=seed)
    fits = [
        glm(f"z ~ {right}", rows, "binomial"),
        glm(f"cbind(s, n - s) ~ {right}", data, "binomial"),
        glm(f"s / n ~ {right}", data, "binomial", var_weights="n"),
        glm(f"z ~ {right}", long, "binomial", freq_weights="f"),
    ]
    if curve == "x":
        fits.append(fit_with("patsy", f"s + I(n - s) ~ {right}", data, "binomial"))
    assert_all_same(fits, average)


@pytest.mark.parametrize("average", AVERAGES[1:])
@pytest.mark.parametrize("seed", SEEDS)
def test_splitting_a_row_by_exposure_changes_no_rate(seed, average):
    data, rng = cells(seed), np.random.default_rng(seed)
    long = data[data.x > 2]
    share, events = rng.uniform(0.1, 0.9, len(long)), rng.binomial(long.k, 0.5)
    pieces = [long.assign(n=long.n * share, k=events), long.assign(n=long.n * (1 - share), k=long.k - events)]
    split = pd.concat([data[data.x <= 2], *pieces])
    fits = [glm("k ~ A * B + A * x", each, "poisson", exposure="n") for each in (data, split)]
    fits.append(glm("k ~ A * B + A * x + offset(log(n))", split, "poisson"))
    assert_all_same(fits, average, at={"x": [1, 3]} if seed % 2 else {"x": 2})
    assert_same(*(gi.slopes(fit, "x", by="A", average=average, inference="classical") for fit in fits[:2]))


@pytest.mark.parametrize("average", AVERAGES)
@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("A * B + A * log(x)", "A * B + A * log(x) + offset(log(x))"),
        ("A * B + A * x", "A * B + A * x + offset(x / 3)"),
        ("A * B + A * poly(x, 2)", "A * B + A * (x + I(x^2))"),
        ("A * B + A * x", "C(A, Helmert) * C(B, Sum) + C(A, Helmert) * I(x - 7)"),
        ("A * B + A * x", "0 + A:B + A:x"),
    ],
)
def test_a_model_gives_one_answer_however_it_is_spelled(one, other, average):
    fits = [glm(f"k ~ {right}", cells(5), "poisson") for right in (one, other)]
    assert_all_same(fits, average, rtol=1e-5, offset="observed")


@pytest.mark.parametrize("seed", SEEDS)
def test_time_gives_one_slope_as_days_dates_text_or_seconds(seed):
    rng = np.random.default_rng(seed)
    days = rng.choice([0, 1, 2, 7, 9, 12, 20], 90)
    data = pd.DataFrame({"A": rng.choice(["a", "b"], 90), "days": days, "y": np.sin(days / 5) + rng.normal(size=90)})
    data = data.assign(date=pd.Timestamp("2024-03-01") + pd.to_timedelta(days, "D"), text=days.astype(str))
    data["seconds"] = 1.7e9 + 86400.0 * days
    options = {"by": "A", "average": "observed"}
    expected = gi.slopes(glm("y ~ A * poly(days, 3)", data), "days", **options).table
    for curve, name in (("poly(date, 3)", "date"), ("poly(as.numeric(text), 3)", "text")):
        assert_same(gi.slopes(glm(f"y ~ A * {curve}", data), name, **options), expected, rtol=1e-5)
    raw = gi.slopes(glm("y ~ A * (seconds + I(seconds^2) + I(seconds^3))", data), "seconds", **options).table
    np.testing.assert_allclose(raw[["estimate", "std_error"]] * 86400, expected[["estimate", "std_error"]], rtol=1e-5)


CURVES = ["x", "log(x)", "ns(x, 3)", "(x + I(x^2))", "sqrt(x)", "I(x / n)", "scale(x)", "x + offset(log(x))"]


@pytest.mark.parametrize("seed", range(16))
def test_every_slope_is_the_difference_quotient_of_the_fits_own_predictions(seed):
    rng = np.random.default_rng(seed)
    data = cells(seed, 120).assign(x=rng.uniform(0.5, 4, 120))
    left, family, link = [
        ("k", "poisson", "log"),
        ("I(s > n / 2)", "binomial", "cloglog"),
        ("I(k + 1)", "gamma", "log"),
    ][seed % 3]
    fit = glm(f"{left} ~ B + A * {CURVES[seed % len(CURVES)]}", data, family, link=link)
    for scale, which in (("link", "linear"), ("response", "mean")):
        above, below = (fit.predict(data.assign(x=data.x + step), which=which) for step in (1e-5, -1e-5))
        table = gi.slopes(fit, "x", by="A", scale=scale, average="observed", offset="observed").table
        np.testing.assert_allclose(table["estimate"], ((above - below) / 2e-5).groupby(data.A).mean(), 1e-5, 1e-8)


@pytest.mark.parametrize("average", AVERAGES[1:])
@pytest.mark.parametrize("seed", SEEDS[:2])
def test_counts_with_an_exposure_and_rates_weighted_by_it_give_one_answer(seed, average):
    data = cells(seed).eval("rate = k / n")
    fits = [
        glm("k ~ A * B + A * x", data, "poisson", exposure="n"),
        glm("rate ~ A * B + A * x", data, "poisson", var_weights="n"),
        fit_with("patsy", "rate ~ A * B + A * x", data, "poisson", var_weights="n"),
    ]
    assert_all_same(fits, average)


def test_overdispersion_is_found_in_any_order_of_the_rows():
    rng = np.random.default_rng(0)
    shares = np.append(rng.integers(0, 2, 1000), rng.binomial(20, rng.beta(2, 2, 2000)) / 20)
    data = pd.DataFrame({"p": shares, "n": np.repeat([1, 20], [1000, 2000])})
    for rows in (data, data[::-1]):
        audit = gi.audit(glm("p ~ 1", rows, "binomial", var_weights="n"))
        assert [finding.kind for finding in audit.findings] == ["overdispersion"]
