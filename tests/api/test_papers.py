"""Subgroups, effect modification and power."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import glminteract as gi
from tests.data import assert_same, glm, make_data, without_cell, zero_cell

DATA = make_data(n=600)
RESULTS = ["estimate", "std_error", "conf_low", "conf_high", "p_value"]


@pytest.mark.parametrize("scale", ["ratio", "odds_ratio", "response", "link"])
def test_each_subgroup_variable_has_its_own_model(scale):
    table = gi.subgroups("z ~ B + x", DATA, "B", ["A", "f"], "binomial", scale=scale).table
    options = {"scale": scale, "average": "observed"}
    assert_same(table.iloc[:1], gi.compare(glm("z ~ B + x", DATA, "binomial"), "B", **options), RESULTS)
    for name in ("A", "f"):
        effects = gi.compare(glm(f"z ~ B * factor({name}) + x", DATA, "binomial"), "B", by=name, **options)
        rows = table[table["variable"] == name]
        assert_same(rows, effects, RESULTS, rtol=1e-6)
        np.testing.assert_allclose(rows["p_interaction"], effects.contrast().joint_test().table["p_value"][0], 1e-5)
        for role, arm in (("treated", "v"), ("control", "u")):
            counts = DATA[arm == DATA.B].groupby(name)["z"].agg(["size", "sum"])
            np.testing.assert_array_equal(rows[[f"n_{role}", f"events_{role}"]], counts)


def test_subgroups_of_counts_a_numeric_arm_and_odd_names():
    odd = "a` + absent + `b"
    data = DATA.assign(on=(DATA.B == "v") * 1, **{odd: DATA.A.mask(DATA.index < 7)})
    result = gi.subgroups("cbind(hits, misses) ~ on", data, "on", odd, "binomial")
    assert result.table["n_treated"][0] == data.trials[data.on == 1].sum()
    risks = data.groupby([odd, "on"])["hits"].sum() / data.groupby([odd, "on"])["trials"].sum()
    np.testing.assert_allclose(result.table["estimate"][1:], risks.unstack()[1] / risks.unstack()[0])
    assert "left out of its subgroups: 7" in " ".join(str(result).split())


def test_subgroups_with_several_arms_a_gap_and_options():
    result = gi.subgroups("k ~ A + x", without_cell(DATA), "A", "B", "poisson", exposure="t", reference="b")
    assert result.table["comparison"].tolist() == ["a / b", "c / b"] * 3
    assert result.table["status"].tolist() == ["ok"] * 5 + ["not_estimable"]
    assert "Rate ratio" in result.to_markdown() and "no rows with" in str(result)
    texts = [text.get_text() for text in result.plot(Figure(), labels={"B": "Site $1$"}).axes[0].texts]
    assert r"Site \$1\$" in texts and "    v: c / b" in texts


def test_a_subgroup_without_a_test_says_why():
    data = DATA[(DATA.A == "a") | ((DATA.A == "b") & (DATA.B == "u"))]
    result = gi.subgroups("y ~ B", data, "B", "A")
    assert result.table["p_interaction"].isna().all() and "events_treated" not in result.table
    assert "no test of interaction for A" in " ".join(str(result).split())


def test_the_forest_draws_the_tables_numbers():
    result = gi.subgroups("z ~ B", zero_cell(DATA, "z"), "B", "A", "binomial")
    (ax,) = result.plot(Figure()).axes
    (points,) = (line for line in ax.lines if line.get_gid() == "estimate")
    np.testing.assert_allclose(points.get_xdata()[:3], result.table["estimate"][:3])
    assert result.table["estimate"][3] == 0 and any(text.get_gid() == "arrow" for text in ax.texts)


@pytest.mark.parametrize("average", [None, "counterfactual"])
def test_effect_modification_gathers_the_measures(average):
    fit = glm("z ~ A * B + x", DATA, "binomial")
    result = gi.effect_modification(fit, "B", "A", average=average)
    rows = dict(list(result.table.groupby("measure")))
    np.testing.assert_array_equal(rows["joint"][["cases", "total"]], DATA.groupby(["A", "B"])["z"].agg(["sum", "size"]))
    options = {"scale": "ratio", "average": average} if average else {"scale": "link"}

    def ratios(estimates):
        return estimates if average else estimates.exp()

    within = ratios(gi.compare(fit, "B", by="A", **options))
    assert_same(rows["within_modifier"], within, RESULTS)
    assert_same(rows["multiplicative"], within.contrast("reference"), RESULTS)
    joint = rows["joint"]["estimate"].to_numpy().reshape(3, 2)
    np.testing.assert_allclose(joint[:, 1] / joint[:, 0], within.table["estimate"])
    np.testing.assert_allclose(rows["within_exposure"]["estimate"], (joint[1:] / joint[0]).T.ravel())
    np.testing.assert_allclose(rows["reri"]["estimate"], joint[1:, 1] - joint[1:, 0] - joint[0, 1] + 1)
    assert f"{joint[2, 1]:.2f} (" in result.to_markdown() and "1 (reference)" in result.to_latex()


def test_effect_modification_of_a_number_has_no_counts():
    result = gi.effect_modification(glm("k ~ x * B", DATA, "poisson"), "x", "B", at={"x": [2, 4]})
    assert result.table["total"].isna().all() and "cases" not in str(result)


LEVELS = {"A": ["a", "b", "c"], "B": ["u", "v"]}


def test_power_is_the_noncentral_f():
    model = gi.from_coefficients("y ~ A * B", [0, 0, 0, 0, 0.5, 1], levels=LEVELS)
    shift = 120 / 6 * 0.25 / 1.5**2  # rows in a cell, times the squared interaction residuals of the cell means
    expected = stats.ncf.sf(stats.f.isf(0.01, 2, 114), 2, 114, shift)
    assert gi.power(model, "A", "B", n=120, sd=1.5, alpha=0.01).table["power"][0] == pytest.approx(expected)
    least = gi.power(model, "A", "B", power=0.8, sd=1.5).table["n"][0]
    around = gi.power(model, "A", "B", n=[least - 1, least], sd=1.5).table["power"]
    assert around[0] < 0.8 <= around[1]


@pytest.mark.parametrize(
    ("family", "scale", "right", "coefficients"),
    [
        ("gaussian", "link", "B * (x + I(x^2))", [0, 0, 0, 0.8, 0, -0.11]),
        ("binomial", "link", "B * x", [-1, -1, 0.2, 0.4]),
        ("poisson", "response", "B * x", [0, 0, 0.2, 0.05]),
    ],
)
def test_power_agrees_with_simulation(family, scale, right, coefficients):
    rng, rows = np.random.default_rng(0), DATA[["B", "x"]]
    model = gi.from_coefficients(f"y ~ {right}", coefficients, levels={"B": ["u", "v"]}, family=family)
    sd = 1.0 if family == "gaussian" else None
    expected = gi.power(model, "B", "x", n=len(rows), data=rows, scale=scale, sd=sd).table["power"][0]
    eta = gi.design(f"~ {right}", rows).matrix.to_numpy() @ coefficients
    draws = {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: rng.binomial(1, 1 / (1 + np.exp(-eta))),
        "poisson": lambda: rng.poisson(np.exp(eta)),
    }

    def p_value():
        fit = glm(f"y ~ {right}", rows.assign(y=draws[family]()), family)
        if family == "gaussian":
            return fit.f_test(np.eye(6)[[3, 5]]).pvalue
        return gi.interaction(fit, "B", "x", scale=scale, inference="classical").table["p_value"][0]

    rate = np.mean([p_value() < 0.05 for _ in range(200)])
    assert 0.3 < expected < 0.9 and abs(rate - expected) < 3 * np.sqrt(expected * (1 - expected) / 200)


def test_a_fits_own_rows_are_the_default_mix():
    fit = glm("k ~ A * B + offset(log(t))", DATA, "poisson")
    pd.testing.assert_frame_equal(gi.power(fit, "A", "B").table, gi.power(fit, "A", "B", data=DATA).table)
    fit = glm("y ~ A * B", DATA)
    own, halved = gi.power(fit, "A", "B", n=300), gi.power(fit, "A", "B", n=300, sd=np.sqrt(fit.scale))
    pd.testing.assert_frame_equal(own.table, halved.table)
    (curve,) = (line for line in own.plot(Figure()).axes[0].lines if line.get_gid() == "estimate")
    assert np.interp(300, *curve.get_data()) == pytest.approx(own.table["power"][0], abs=1e-3)


def test_power_counts_trials_and_keeps_clusters():
    grouped = glm("cbind(hits, misses) ~ A * B", DATA, "binomial")
    chi2 = gi.anova(grouped, term="A:B", test="wald").table["statistic"][0]
    expected = stats.ncx2.sf(stats.chi2.isf(0.05, 2), 2, chi2)
    assert gi.power(grouped, "A", "B", n=DATA.trials.sum()).table["power"][0] == pytest.approx(expected)
    clustered = glm("y ~ A * B", DATA, cluster="g", cov_type="HC1")
    ratio = gi.anova(clustered, term="A:B", inference="classical").table["statistic"][0]
    expected = stats.ncf.sf(stats.f.isf(0.05, 2, 59), 2, 59, 4 * ratio)
    assert gi.power(clustered, "A", "B", n=1200).table["power"][0] == pytest.approx(expected)


STATED = gi.from_coefficients("y ~ A * B", [0, 0, 0, 0, 0.5, 1], levels=LEVELS)
FIT = glm("z ~ A + B * x", DATA, "binomial")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gi.subgroups("y ~ x", DATA, "x", "A"), "write factor"),
        (lambda: gi.subgroups("y ~ B", DATA, "B", "x"), "pd.cut"),
        (lambda: gi.subgroups("y ~ B", DATA, "B", "B"), "other than the treatment"),
        (lambda: gi.effect_modification(glm("y ~ A * B", DATA), "A", "B"), "log or logit link"),
        (lambda: gi.power(STATED, "A", "B"), "Give sd="),
        (lambda: gi.power(STATED, "A", "B", sd=0), "sd must be"),
        (lambda: gi.power(STATED, "A", "B", sd=1, n=6), "7 or more"),
        (lambda: gi.power(STATED, "A", "B", sd=1, power=1), "between alpha and 1"),
        (lambda: gi.power(STATED, "A", "B", sd=1, power=0.8, n=9), "not both"),
        (lambda: gi.power(STATED, "A", "B", sd=1, alpha=5), "alpha must"),
        (lambda: gi.power(STATED, "A", "B", sd=1, data=DATA.iloc[:0]), "no complete rows"),
        (lambda: gi.power(gi.from_coefficients("~ A * B", [1] + [0] * 5, levels=LEVELS), "A", "B", sd=1), "is zero"),
        (lambda: gi.power(gi.from_coefficients("~ x * w", [1] * 4), "x", "w", sd=1), "spread of x and w"),
        (lambda: gi.power(FIT, "A", "B"), "no test on the link scale"),
        (lambda: gi.power(FIT, "B", "x", sd=1), "sets its own variance"),
        (lambda: gi.power(glm("y ~ A * B", DATA, cluster="g"), "A", "B", data=DATA), "independent rows"),
        (lambda: gi.power(glm("z ~ A * B", zero_cell(DATA, "z"), "binomial"), "A", "B"), "separated"),
    ],
)
def test_bad_requests_are_explained(call, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        call()
