"""Partitioned equals in-memory. The witnesses are about a tenth of the rows, so the passes do the work."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import glminteract as gi
from glminteract.partitions.fitting import solving, surfaces
from glminteract.partitions.reading import passes, witnesses
from tests.partitions.frames import assert_same_fit, assert_same_table, fit_both, simulate, split

RESPONSES = [
    ("y", "gaussian", {}),
    ("event", "binomial", {}),
    ("answer", "binomial", {"link": "probit"}),
    ("cbind(wins, k - wins)", "quasibinomial", {}),
    ("count", "poisson", {"exposure": "t"}),
    ("count", "negativebinomial", {}),
    ("cost", "gamma", {"link": "log", "offset": "w"}),
    ("cost", "inverse_gaussian", {"link": "log"}),
]
TERMS = ["A * B", "A * x + B", "A * d + factor(k)"]
WEIGHTS = [{}, {"freq_weights": "f"}, {"var_weights": "w"}]
ERRORS = [{}, {"cov_type": "HC0"}, {"cluster": "g"}, {"cov_type": "HC3"}, {}, {"cluster": "h", "cov_type": "HC1"}, {}]


def words(printed) -> list[str]:
    return re.sub(r"Time:\s+\S+|No. Iterations:\s+\d+|\w+GLM", "", str(printed)).split()


@pytest.mark.parametrize("seed", range(16))
def test_any_model_in_any_partitions_equals_the_fit_in_memory(seed):
    rng, data = np.random.default_rng(seed), simulate(seed, 600)
    response, family, options = RESPONSES[seed % len(RESPONSES)]
    for name in ("A", "x", "w", "g"):
        data[name] = data[name].mask(rng.random(len(data)) < 0.02)
    data.loc[rng.random(len(data)) < 0.02, "f"] = 0
    data = data.sort_values(rng.choice(["A", "x", "event", "g", "t"]))
    options = options | WEIGHTS[rng.integers(len(WEIGHTS))] | ERRORS[seed % len(ERRORS)]
    formula = f"{response} ~ {TERMS[seed % len(TERMS)]}"
    ours, theirs = fit_both(formula, data, family, shares=np.sort(rng.random(2)), **options)

    other = formula.split(" * ")[1][0]
    assert_same_table(gi.interaction(ours, "A", other), gi.interaction(theirs, "A", other), 1e-5)
    assert_same_table(*(gi.means(fit, "A", average="observed") for fit in (ours, theirs)), 1e-5)
    assert_same_table(*(gi.anova(fit, term=f"A:{other}") for fit in (ours, theirs)), 1e-5)
    assert words(gi.audit(ours)) == words(gi.audit(theirs))


@pytest.mark.parametrize(
    "terms",
    [
        "bs(x, df=5) + scale(log(z))",
        "ns(z, 3, Boundary_knots=c(1, 6)) + poly(x, 3)",
        "cut(x * z, 3) + I(w - w.max()) + I((z - median(z)) / sd(z)) + I(t / t.sum())",
        "I(abs(x - 0.2) < 0.004) + as.numeric(factor(k)) + C(B, Sum) + I(x - np.min(x * w)) + bs(z, degree=2)",
    ],
)
def test_constants_and_levels_are_learned_from_all_partitions(data, terms):
    fit_both(f"y ~ A + {terms}", data.sort_values("x"), shares=[0.4], freq_weights="f")


def test_a_response_learns_from_all_partitions(data):
    fit_both("I(y > median(y)) ~ A", data, "binomial", shares=[0.4])


def test_a_large_offset_loses_no_digits(data):
    ours, theirs = fit_both("event ~ A * x", data.assign(x=1.7e9 + 1e3 * data["x"]), "binomial")
    assert_same_table(gi.slopes(ours, "x", "A"), gi.slopes(theirs, "x", "A"))


def test_columns_may_be_held_differently_in_each_partition(data, tmp_path):
    import dask.dataframe as dd

    data = data.sort_values("A", ascending=False, ignore_index=True).assign(day=pd.Timestamp("2020-01-01"))
    data["day"] += pd.to_timedelta(data["h"], "D")
    data.loc[5, "g"] = None
    for number, rows in enumerate([data[:200], data[200:].astype({"g": int})]):
        rows.astype({"A": "category"}).to_parquet(tmp_path / f"{number}.parquet")
    frame = dd.read_parquet(tmp_path)
    formula = "y ~ A * day + factor(k)"
    assert_same_fit(gi.glm(formula, frame, cluster="g"), gi.glm(formula, frame.compute(), cluster="g"))


def test_questions_and_reports(data):
    ours, theirs = fit_both("count ~ A * x + d + offset(log(z))", data, "quasipoisson", exposure="t", shares=[0.3])
    questions = [
        lambda fit: gi.compare(fit, "A", "d", average="counterfactual", weights="w", offset="observed"),
        lambda fit: gi.slopes(fit, "x", ["A", "d"], average="observed", at={"A": ["a", "c"]}),
        lambda fit: gi.means(fit, "A", weights="equal", offset="observed"),
        lambda fit: gi.means(fit, "A", average="observed", weights="f").contrast(),
        lambda fit: gi.johnson_neyman(fit, "A", "x", by="d", weights="w"),
        lambda fit: gi.effect_modification(fit, "d", "A"),
        lambda fit: gi.power(fit, "A", "x", power=0.9),
    ]
    for ask in questions:
        assert_same_table(ask(ours), ask(theirs), 1e-5)
    assert words(ours.summary()) == words(theirs.summary())


def test_a_report_on_curves(data):
    ours, theirs = fit_both("y ~ B * poly(x, 2)", data, shares=[0.3])
    assert words(gi.report(ours)) == words(gi.report(theirs))


@pytest.mark.parametrize("formula, family", [("y ~ A", "gaussian"), ("cbind(wins, k - wins) ~ x", "binomial")])
def test_measures_of_fit(data, formula, family):
    data.loc[::9, ["wins", "k"]] = 0
    ours, theirs = fit_both(formula, data, family, freq_weights="f", shares=[0.5])
    for name in ("llf", "llnull", "deviance", "null_deviance", "pearson_chi2", "aic"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), 1e-7)


def test_smearing(data):
    ours, theirs = fit_both("log(cost) ~ A * x", data, freq_weights="f")
    assert_same_table(*(gi.means(fit, "A", bias_adjust=True, average="observed") for fit in (ours, theirs)))
    clustered, _ = fit_both("log(cost) ~ A * x", data, cluster="k")
    with pytest.raises(gi.GlmInteractError, match="needs the rows in memory"):
        gi.means(clustered, bias_adjust=True)


def test_a_plot_shows_the_means_of_all_rows(data):
    ours, theirs = fit_both("event ~ A * B + k", data, "binomial", shares=[0.3])

    def points(fit, *names):
        axes = gi.plot(fit, *names, scale="response", ax=Figure()).axes
        return np.vstack([each.get_offsets() for ax in axes for each in ax.collections if each.get_gid() == "data"])

    assert_allclose(points(ours, "A", "B"), points(theirs, "A", "B"))
    assert_allclose(points(ours, "k", "B"), points(theirs, "k", "B"))


def test_predictions_stay_lazy(data):
    data.loc[3, "x"] = np.nan
    ours, theirs = fit_both("count ~ A * x + offset(w)", data, "poisson", exposure="t")
    assert_allclose(ours.predict().compute(), theirs.predict(data), 1e-6)
    assert_allclose(ours.predict(data[:5], which="linear"), theirs.predict(data[:5], which="linear"), 1e-6)
    assert_allclose(theirs.predict(split(data), exposure=1).compute(), theirs.predict(data, exposure=1))


@pytest.mark.parametrize(
    "formula, options",
    [
        ("y ~ A * x", {"cov_type": "HC1", "freq_weights": "f"}),
        ("y ~ A * x", {"cov_type": "HC2"}),
        ("y ~ A * x", {"cluster": "pair"}),
        ("y ~ x", {"cluster": "pair"}),
        ("y ~ A * x", {"cluster": ["pair", "h"]}),
        ("y ~ B * x | h", {"cluster": "h"}),
    ],
)
def test_many_light_clusters_beside_a_few_heavy_ones(formula, options, monkeypatch):
    monkeypatch.setattr(passes, "_ROWS_PER_BUCKET", 5000)
    data = simulate(1, 16_000)
    data["pair"] = np.arange(len(data)) % 8000  # each spans two partitions
    data.loc[:11, "A"] = "rare"
    ours, theirs = fit_both(formula, data, shares=[0.4], **options)
    by = [name for name in "AB" if name in formula]
    assert_same_table(gi.slopes(ours, "x", by), gi.slopes(theirs, "x", by), 1e-5)


@pytest.mark.parametrize("options", [{"cluster": "g"}, {"cov_type": "HC3"}])
def test_what_rests_on_one_cluster_or_row_is_withheld(data, options):
    data.loc[7, "A"] = "lone"
    ours, theirs = fit_both("y ~ A + x", data, **options)
    assert_same_table(gi.means(ours, "A"), gi.means(theirs, "A"))
    assert gi.means(ours, "A").table["std_error"].isna().tolist() == [False, False, False, True]


def faulty(data: pd.DataFrame, fault: str) -> pd.DataFrame:
    is_in_cell = (data["A"] == "a") & (data["B"] == "p")
    if fault == "empty cell":
        return data[~is_in_cell]
    if fault == "no events":
        return data.assign(event=data["event"].mask(is_in_cell, 0))
    if fault == "threshold":
        return data.assign(event=data["event"].mask(data["A"] == "a", (data["x"] > 0.2).astype(int)))
    if fault == "one exception":  # to a threshold, and to a dependency, which no sample would find
        data = faulty(data, "threshold").assign(z=2 * data["x"])
        row = data[(data["A"] == "a") & data["x"].between(-1, -0.5)].index[0]
        data.loc[row, "event"] = 1
        data.loc[data[data["A"] == "b"].index[:2], ["x", "z", "event"]] = [[0.3, 0.5, 0], [0.3, 0.5, 1]]
    return data


@pytest.mark.parametrize(
    "terms, fault, options",
    [
        ("A * B + x", "empty cell", {}),
        ("A * B + x", "no events", {}),
        ("A * B", "no events", {}),
        ("A * B", "no events", {"penalty": "firth"}),
        ("A * x + B", "threshold", {}),
        ("A * x + B + z", "one exception", {}),
    ],
)
def test_rank_and_separation_are_those_of_all_rows(data, terms, fault, options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        ours, theirs = fit_both(f"event ~ {terms}", faulty(data, fault), "binomial", shares=[0.3], **options)
    assert len(caught) == (0 if fault == "one exception" or options else 2)
    assert len({str(each.message) for each in caught}) <= 1
    assert words(gi.audit(ours)) == words(gi.audit(theirs))
    assert_same_table(*(gi.means(fit, ["A", "B"], scale="link") for fit in (ours, theirs)), 1e-4)
    assert ours.deviance == pytest.approx(theirs.deviance, 1e-6)


def test_an_audit_of_a_formula(data):
    data = faulty(data, "empty cell")
    for formula, family in [("~ A * B + x", None), ("event ~ A * B + cut(z, 3)", "binomial")]:
        ours, theirs = (gi.audit(formula, rows, family=family, freq_weights="f") for rows in (split(data), data))
        assert words(ours) == words(theirs)
        pd.testing.assert_frame_equal(ours.cells("A:B"), theirs.cells("A:B"))


@pytest.mark.parametrize("link", ["logit", "log"])
def test_score_tests_by_passes_equal_those_in_memory(link, monkeypatch):
    monkeypatch.setattr(surfaces, "MOST_FETCHED", 0)
    ours, theirs = fit_both("I(y > 1) ~ B + w", simulate(2, 300), "binomial", link=link, shares=[0.5])
    tests = (gi.compare(fit, "B", scale="link", inference="score").test().table for fit in (ours, theirs))
    pd.testing.assert_frame_equal(*tests, rtol=1e-5)


def test_only_the_rows_that_a_score_test_moves_are_fetched(monkeypatch):
    monkeypatch.setattr(surfaces, "MOST_FETCHED", 5000)
    data = simulate(3, 60_000)
    data.loc[:30, ["B", "event"]] = "rare", 0
    with pytest.warns(gi.DesignWarning):
        ours, theirs = fit_both("event ~ B + d", data, "binomial", shares=[0.5])
    assert_same_table(gi.compare(ours, "B"), gi.compare(theirs, "B"), 1e-3)


def test_averages_over_rows_get_score_tests(data):
    ours, theirs = fit_both("event ~ B + x", data[:80], "binomial", shares=[0.5])
    tables = [gi.compare(fit, "B", average="counterfactual", scale="response") for fit in (ours, theirs)]
    assert_same_table(*tables, 1e-5)
    assert "core" in str(tables[0])
    assert_same_table(*(gi.compare(fit, "B", "x", scale="response").joint_test() for fit in (ours, theirs)), 1e-5)


def test_the_witnesses_stay_few_however_many_partitions_bring_them(data, monkeypatch):
    monkeypatch.setattr(witnesses, "SAMPLE", 20)
    ours, _ = fit_both("y ~ A * x", data, shares=np.linspace(0.05, 0.95, 19))
    assert len(gi.as_model(ours).rows.witnesses) <= 60


def test_absorbed_effects(data):
    ours, theirs = fit_both("y ~ A * x | h + g", data, shares=[0.5])
    pd.testing.assert_series_equal(ours.absorbed["h"], theirs.absorbed["h"])


def test_a_small_negative_binomial_and_its_null_model(data):
    ours, theirs = fit_both("count ~ B", data[:90], "negativebinomial", shares=[0.5])
    assert_same_table(gi.compare(ours, "B", scale="link"), gi.compare(theirs, "B", scale="link"), 1e-4)
    ours, theirs = fit_both("count ~ B", data, "poisson", exposure="t", var_weights="w", shares=[0.5])
    assert ours.null_deviance == pytest.approx(theirs.null_deviance)


def test_a_start_that_is_far_off_is_mended_by_shorter_steps(data, monkeypatch):
    climb = solving.iterate_on_all_rows
    monkeypatch.setattr(
        "glminteract.partitions.fitting.fit.iterate_on_all_rows", lambda near, eta: climb(near, eta + 3)
    )
    monkeypatch.setattr(
        solving, "first_point", lambda likelihood, eta: likelihood.at(likelihood.problem.project(likelihood.basis, eta))
    )
    fit_both("event ~ A * x", data, "binomial", shares=[0.5])


@pytest.mark.parametrize(
    "formula, options, weights",
    [("y ~ A | g", {"var_weights": "w"}, "w"), ("count ~ A * x | g", {"family": "poisson", "exposure": "t"}, None)],
)
def test_a_mean_is_withheld_where_each_cluster_has_its_own_effect(data, formula, options, weights):
    ours, theirs = fit_both(formula, data, cluster="g", shares=[0.4], **options)
    means = [gi.means(fit, "A", average="counterfactual", weights=weights) for fit in (ours, theirs)]
    assert means[0].table["std_error"].isna().all()
    assert_same_table(*means)


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_partition_of_one_cell_or_one_row_counts_for_its_weight(data, weights):
    data = data.sort_values("B", ignore_index=True)
    shares = [1 / len(data), (data["B"] == "p").mean()]
    for formula in ("event ~ A + B", "event ~ A + B + x"):
        ours, theirs = fit_both(formula, data, "binomial", shares=shares)
        assert_same_table(*(gi.means(fit, "A", average="counterfactual", weights=weights) for fit in (ours, theirs)))
