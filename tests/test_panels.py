"""Absorbed factors: every answer equals that of the same model with a dummy for each level."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glminteract as gi
from glminteract.formula.columns import elimination
from glminteract.inference.clusters import two_way
from glminteract.inference.clusters.units import groupings, wide

NUMBERS = ["estimate", "std_error", "df", "conf_low", "conf_high", "p_value"]


def panel(seed=0, n_units=40, n_years=6, kept=0.85):
    """An unbalanced panel in random order, with two singletons, and two units whose outcomes are all alike."""
    rng = np.random.default_rng(seed)
    unit, year = np.divmod(np.arange(n_units * n_years), n_years)
    n = len(unit)
    data = pd.DataFrame({"unit": unit, "year": 2000 + year, "state": unit % 8, "A": rng.choice(["a", "b", "c"], n)})
    data["arm"] = np.where(unit % 2, "treated", "control")
    data["size"] = rng.normal(size=n_units)[unit]
    data["x"], data["z"] = rng.normal(size=n) + data["size"], rng.normal(size=n)
    data["firm"] = np.where(rng.random(n) < 0.8, unit % 9, rng.integers(0, 9, n))
    data["w"], data["f"], data["t"] = rng.uniform(0.5, 2, n), rng.integers(1, 4, n), rng.uniform(1, 2, n)
    eta = 0.3 * data["x"] * (data["A"] == "b") + 0.2 * data["z"] + 0.3 * data["size"] + 0.05 * year
    data["y"] = eta + rng.normal(size=n)
    data["positive"] = rng.gamma(8, np.exp(eta) / 8)
    data["count"] = rng.poisson(np.exp(eta + 1) * rng.gamma(4, 1 / 4, n)) * ~np.isin(unit, [seed % 3, 7])
    data["event"] = np.where(unit == 9, 1, (rng.random(n) < 1 / (1 + np.exp(-eta))) * (data["count"] > 0))
    is_kept = np.where(np.isin(unit, [4, 11]), year == 1, rng.random(n) < kept)
    return data[is_kept].sample(frac=1, random_state=seed)


@pytest.fixture
def both(monkeypatch):
    """Fit with the bar and the units eliminated, and with dummies and dense algebra."""

    def fit(formula, data, *args, **options):
        listed, absorbed = formula.split("|")
        dummies = " + ".join(f"factor({name.strip()})".replace(":", "):factor(") for name in absorbed.split("+"))
        with warnings.catch_warnings(action="ignore", category=gi.DesignWarning):
            dense = gi.glm(f"{listed} + {dummies}", data, *args, **options)
        with monkeypatch.context() as patch:
            patch.setattr(elimination, "MANY_UNITS", 5)
            bar = gi.glm(formula, data, *args, **options)
        assert gi.as_model(bar).diagnosis.basis.units is not None
        assert gi.as_model(dense).diagnosis.basis.units is None
        return bar, dense

    return fit


def assert_same(ours, theirs):
    assert ours["status"].tolist() == theirs["status"].tolist()
    for name in ours.select_dtypes("number"):
        assert_allclose(ours[name], theirs[name], rtol=2e-6, atol=1e-8, err_msg=name)


def assert_same_answers(bar, dense, *questions):
    for question in questions:
        assert_same(question(bar).table, question(dense).table)


def assert_same_anova(bar, dense, **options):
    ours = gi.anova(bar, **options).table
    assert_same(ours, gi.anova(dense, term=ours["term"].tolist(), **options).table)


def assert_same_fit(bar, dense):
    names = bar.params.index
    assert not names.str.contains("unit").any()
    assert bar.df_resid == dense.df_resid
    assert_allclose(bar.bse, dense.bse[names], rtol=2e-6)
    assert_allclose(bar.pvalues, dense.pvalues[names], rtol=1e-4, atol=1e-12)
    known = names[bar.bse.notna()]
    assert_allclose(bar.params[known], dense.params[known], rtol=1e-6, atol=1e-8)
    assert_allclose(bar.cov_params(), dense.cov_params().loc[names, names], rtol=1e-5, atol=1e-10)
    assert_allclose(bar.predict(), dense.predict(), rtol=1e-6, atol=1e-9)
    assert_allclose([bar.deviance, bar.scale], [dense.deviance, dense.scale], rtol=1e-7)


FAMILIES = [
    ("y", "gaussian", {}),
    ("y", "gaussian", {"var_weights": "w", "offset": "t"}),
    ("count", "poisson", {"exposure": "t"}),
    ("count", "quasipoisson", {"freq_weights": "f"}),
    ("count", "negativebinomial", {}),
    ("event", "binomial", {}),
    ("event", "binomial", {"link": "probit", "freq_weights": "f"}),
    ("positive", "gamma", {"link": "log"}),
    ("positive", "gamma", {}),
    ("positive", "inverse_gaussian", {"link": "log"}),
]
COVARIANCES = [
    {"cov_type": "HC1"},
    {"cov_type": "HC3", "freq_weights": "f"},
    {"cluster": "unit"},
    {"cluster": "unit", "cov_type": "HC1"},
    {"cluster": "state", "var_weights": "w"},
    {"cluster": "firm"},
    {"cluster": ["unit", "year"]},
    {"sampling_weights": "w"},
]
QUESTIONS = (
    lambda fit: gi.interaction(fit, "A", "x", average="counterfactual"),
    lambda fit: gi.means(fit, "A", inference="classical"),  # score tests of a limit stop anywhere near 0
    lambda fit: gi.means(fit, "unit", average="observed"),
    lambda fit: gi.slopes(fit, "x", by="A", at={"unit": 20}).contrast(),
)


@pytest.mark.parametrize("seed", range(len(FAMILIES)))
def test_every_family(both, seed):
    response, family, options = FAMILIES[seed]
    bar, dense = both(f"{response} ~ A * x + z | unit + year", panel(seed), family, **options)
    assert_same_fit(bar, dense)
    assert_same_answers(bar, dense, *QUESTIONS[:2], lambda fit: gi.means(fit, "A", at={"unit": [20, 21]}))
    for options in ({}, {"type": 3}, {"test": "wald"}):
        assert_same_anova(bar, dense, **options)


@pytest.mark.parametrize("seed", range(len(COVARIANCES)))
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_every_covariance(both, response, family, seed):
    bar, dense = both(f"{response} ~ A * x + z | unit + year", panel(seed), family, **COVARIANCES[seed])
    assert_same_fit(bar, dense)
    assert_same_answers(bar, dense, *QUESTIONS)
    assert_same_anova(bar, dense)
    assert_same_anova(bar, dense, type=3)


@pytest.mark.parametrize("options", [{}, {"cluster": "unit"}])
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ arm * A | unit", "gaussian"),
        ("count ~ arm * factor(year) | unit + year", "poisson"),
        ("y ~ size * A + x | unit + year", "gaussian"),
        ("y ~ size + A * x | unit", "gaussian"),
        ("y ~ arm * year + A | unit + year", "gaussian"),
        ("y ~ A * x | unit + state + firm", "gaussian"),
        ("y ~ A * x | unit + arm:year", "gaussian"),
        ("y ~ 0 + x + z | unit", "gaussian"),
        ("count ~ 1 | unit", "poisson"),
    ],
)
def test_absorbed_terms_are_noted(both, formula, family, options):
    bar, dense = both(formula, panel(1), family, **options)  # a warning would fail the test
    assert_same_fit(bar, dense)
    assert gi.audit(bar).ok
    assert gi.audit(bar).rank == gi.audit(dense).rank
    pd.testing.assert_frame_equal(gi.audit(bar).terms, gi.audit(dense).terms)
    if len(bar.params) > 1:
        assert_same_anova(bar, dense)
        assert_same_anova(bar, dense, type=3)


def test_merged_rates(both):
    bar, dense = both("count ~ arm * A | unit", panel(), "poisson", exposure="t", cluster="unit")
    assert gi.as_model(bar).diagnosis.cells.is_collapsed
    assert_same_anova(bar, dense)
    assert gi.anova(bar).table["reason"][0] == "unit is nested in arm"


def test_disconnected_groups(both):
    data = panel(2)
    data["year"] += 10 * (data["unit"] % 3)
    bar, dense = both("y ~ A * x | unit + year", data)
    assert bar.df_resid == len(data) - (40 + 18 - 3) - 5
    assert "groups that share no level" in gi.audit(bar).findings[0].message
    assert_same_fit(bar, dense)
    assert_same_answers(bar, dense, *QUESTIONS)


def test_a_term_that_two_factors_absorb_together(both):
    data = panel().assign(age=lambda data: data["year"] - 1960 + data["state"])
    bar, dense = both("y ~ poly(age, 2) + x | unit + year", data)
    assert "the effects of unit and year absorb 1 df of poly(age, 2)" in gi.audit(bar).findings[0].message
    assert_same_fit(bar, dense)
    assert_same_anova(bar, dense)


def test_many_units_written_as_a_factor(monkeypatch):
    data = panel(1).query("unit not in (1, 7)")
    dense = gi.glm("count ~ A * x + factor(unit)", data, "poisson", cov_type="HC1")
    monkeypatch.setattr(elimination, "MANY_UNITS", 5)
    fast = gi.glm("count ~ A * x + factor(unit)", data, "poisson", cov_type="HC1")
    assert gi.as_model(fast).diagnosis.basis.units is not None
    pd.testing.assert_series_equal(fast.params, dense.params)
    pd.testing.assert_series_equal(fast.bse, dense.bse)
    assert_same(gi.anova(fast).table, gi.anova(dense).table)


def test_terms_confounded_within_units_are_a_fault(both):
    data = panel().assign(twin=lambda data: data["x"] + data["size"])
    with pytest.warns(gi.DesignWarning, match="confounded"):
        bar, dense = both("y ~ x + twin + z | unit", data)
    assert_same_fit(bar, dense)


def test_separation_beside_the_units(both):
    data = panel(3)
    data.loc[(data["A"] == "c") | (data["year"] == 2000), "count"] = 0
    with pytest.warns(gi.DesignWarning, match="all zeros where A = c"):
        bar, dense = both("count ~ A + x | unit + year", data, "poisson")
    assert_same_fit(bar, dense)
    assert_same_answers(bar, dense, lambda fit: gi.means(fit, "A", at={"unit": [7, 20]}, inference="classical"))
    assert_same_anova(bar, dense)


def test_a_term_that_one_cluster_determines(both):
    data = panel(4).assign(law=lambda data: (data["state"] == 3) * (data["year"] > 2002) * 1.0)
    data["alone"] = data["x"] * (data["state"] == 2)
    bar, dense = both("y ~ law + alone + z | unit", data, cluster="state")
    assert bar.bse.isna().tolist() == [True, True, True, False]
    assert_same_fit(bar, dense)
    assert_same_anova(bar, dense)
    assert gi.anova(bar).table["reason"].tolist() == gi.anova(dense).table["reason"][1:].tolist()


@pytest.mark.parametrize("cov_type", ["HC1", "nonrobust"])
@pytest.mark.parametrize("formula", ["y ~ A * x + alone | unit + year", "count ~ A + alone | unit"])
def test_clusters_that_cross_many_units(both, formula, cov_type):
    data = panel(7).assign(alone=lambda data: 1.0 * (data["year"] == 2003) * (data["z"] > 0))
    family = "poisson" if formula.startswith("count") else "gaussian"
    bar, dense = both(formula, data, family, cluster="year", cov_type=cov_type)
    assert isinstance(gi.as_model(bar).uncertainty.grouping, wide.WideGrouping)
    assert gi.as_model(bar).uncertainty.grouping.n_exact == gi.as_model(dense).uncertainty.grouping.n_exact
    assert_same_fit(bar, dense)
    assert_same_answers(bar, dense, *QUESTIONS[1:3])
    assert_same_anova(bar, dense)


def test_two_ways_beside_many_units(both, monkeypatch):
    monkeypatch.setattr(two_way, "_MOST_CLIPPED", 0)
    bar, dense = both("y ~ x + z | unit", panel(8, n_years=12), cluster=["unit", "year"], cov_type="HC1")
    data = panel(8, n_years=12)
    data["row"] = np.arange(len(data))
    ways = [gi.glm("y ~ x + z | unit", data, cluster=name, cov_type="HC1") for name in ("unit", "year", "row")]
    slopes = np.eye(3)[1:]
    one, other, crossed = (way.cov_params(slopes) for way in ways)
    assert_allclose(bar.cov_params(slopes), one + other - crossed)
    assert_allclose(bar.cov_params(slopes[:1], other=slopes[1:]), (one + other - crossed)[:1, 1:])
    assert_allclose(bar.bse, dense.bse[bar.bse.index])


@pytest.mark.parametrize("seed", range(3))
def test_the_quick_bound_on_leverage(both, monkeypatch, seed):
    monkeypatch.setattr(groupings, "SLIGHT_LEVERAGE", np.inf)
    bar = both("count ~ A * x + z | unit + year", panel(seed), "poisson", cluster=["unit", "state", "unit"][seed])[0]
    grouping = gi.as_model(bar).uncertainty.grouping
    assert max(batch.leverage.max() for batch in grouping.rotated.batches) <= grouping._greatest_leverage < np.inf


def test_a_large_offset_keeps_its_digits(both):
    data = panel(5)
    near = both("y ~ A * x + z | unit + year", data)[0]
    far = both("y ~ A * x + z | unit + year", data.assign(x=data["x"] + 1e7, z=data["z"] + 1e7))[0]
    slopes = ["x", "A[T.b]:x", "z"]
    assert_allclose(far.params[slopes], near.params[slopes], rtol=1e-6)
    assert_allclose(far.bse[slopes], near.bse[slopes], rtol=1e-6)


def test_a_second_large_factor(both):
    data = panel(6, n_units=120, n_years=4)
    data["site"] = np.random.default_rng(0).integers(0, 90, len(data))
    bar, dense = both("y ~ A * x | unit + site", data, cluster="unit")
    assert_same_fit(bar, dense)


def test_other_calls(both):
    data = panel(1)
    bar, dense = both("count ~ A * x | unit + year", data, "poisson")
    assert_same_answers(bar, dense, lambda fit: gi.slopes(fit, "x", by="A", scale="link", inference="score"))
    assert_same(gi.anova(bar, term="unit").table, gi.anova(dense, term="unit").table)
    assert_allclose(bar.t_test("x + A[T.b]:x = 0").pvalue, dense.t_test("x + A[T.b]:x = 0").pvalue)
    new = data.head(30)
    assert_allclose(bar.get_prediction(new).summary_frame(), dense.get_prediction(new).summary_frame(), rtol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(bar)).bse, bar.bse)
    assert_allclose([bar.llf, bar.aic], [dense.llf, dense.aic])
    assert "factor(unit)" not in str(bar.summary()) + str(bar.summary2()) + str(gi.recode(bar, {"A": "sum"}).table)
    with pytest.raises(gi.GlmInteractError, match="level of unit"):
        bar.predict(new.assign(unit=-1))
    for call in (bar.get_influence, lambda: bar.model.exog, lambda: bar.predict(np.ones((1, 6)))):
        with pytest.raises(gi.GlmInteractError, match=r"Write \+ factor\(unit\) \+ factor\(year\)"):
            call()


def test_the_effects(both):
    data = panel(1)
    bar, dense = both("count ~ A * x | unit + year", data, "poisson")
    units, years = bar.absorbed["unit"], bar.absorbed["year"]
    assert units.index.tolist() == list(range(40))
    assert units[[0, 1, 7]].tolist() == [0, -np.inf, -np.inf]
    assert_allclose(units[20], dense.params["factor(unit)[T.20]"])
    assert_allclose(years[1:], dense.params.filter(like="year"))
    assert dense.absorbed == {}


def test_the_effects_take_in_absorbed_terms():
    data = panel()
    plain, beside = (gi.glm(f"y ~ {terms} | unit + A:year", data).absorbed for terms in ("x", "x + arm + size"))
    assert_allclose(beside["unit"], plain["unit"], atol=1e-10)
    assert plain["A:year"].index.names == ["A", "year"]


def test_notes():
    fit = gi.glm("event ~ A * x | unit + year", panel(), "binomial")
    messages = " ".join(finding.message for finding in gi.audit(fit).findings)
    assert "unit: 2 levels have a single row" in messages
    assert "levels of unit are infinite" in messages
    assert "conditional logit" in " ".join(str(gi.interaction(fit, "A", "x", scale="link")).split())
    assert "conditional logit" not in str(gi.glm("event ~ A * x | arm", panel(), "binomial").summary())


def test_firth_keeps_the_dummies(monkeypatch):
    data = panel()
    dense = gi.glm("event ~ x + factor(unit)", data, "binomial", penalty="firth")
    monkeypatch.setattr(elimination, "MANY_UNITS", 5)
    assert_allclose(gi.glm("event ~ x | unit", data, "binomial", penalty="firth").params["x"], dense.params["x"])


def test_more_units_than_the_limit_on_columns():
    data = panel(n_units=12_000, n_years=3, kept=1)
    fit = gi.glm("y ~ x + z | unit", data, cluster="unit")
    centred = data[["x", "z", "y"]] - data.groupby("unit")[["x", "z", "y"]].transform("mean")
    columns, y = centred[["x", "z"]].to_numpy(), centred["y"].to_numpy()
    bread = np.linalg.inv(columns.T @ columns)
    slopes = bread @ columns.T @ y
    sums = pd.DataFrame(columns * (y - columns @ slopes)[:, None]).groupby(data["unit"].to_numpy()).sum().to_numpy()
    assert_allclose(fit.params[["x", "z"]], slopes)
    assert_allclose(fit.bse[["x", "z"]], np.sqrt(np.diag(bread @ sums.T @ sums @ bread) * 12_000 / 11_999))
    assert gi.audit("y ~ x + z | unit", data).rank == 12_002
    with pytest.raises(gi.GlmInteractError, match="cannot eliminate"):
        gi.anova(fit, term="unit")


@pytest.mark.parametrize("spelling", ["unit + arm^year", "C(unit) + arm:factor(year)", "`the unit` + arm:date"])
def test_spellings(spelling):
    data = panel().assign(date=lambda data: pd.to_datetime(data["year"].astype(str)))
    data["the unit"] = "u" + data["unit"].astype(str)
    expected = gi.glm("y ~ x + I(z > 0 | x > 1) | unit + arm:year", data)
    assert_allclose(gi.glm(f"y ~ x + I(z > 0 | x > 1) | {spelling}", data).params["x"], expected.params["x"])


def test_a_dot_leaves_out_the_absorbed():
    assert gi.glm("y ~ . | unit", panel()[["y", "x", "unit"]]).params.index.tolist() == ["Intercept", "x"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x | unit | z", "Instrumental"),
        ("y ~ x |", "no factors after the bar"),
        ("y ~ | unit", "no terms before the bar"),
        ("y ~ x | unit[x]", "not slopes"),
        ("y ~ x | offset(z)", "before the bar"),
        ("y ~ x | unti", "unit"),
        ("y ~ x + (1 | unit) | year", "random effect"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.glm(formula, panel())


def test_other_callers():
    data = panel().reset_index(drop=True)
    for call in (lambda: gi.design("~ x | unit", data), lambda: gi.fit_many("~ x | unit", data, data[["y", "z"]].T)):
        with pytest.raises(gi.GlmInteractError, match=r"write \+ factor\(unit\)"):
            call()
    data["arm"] = data["A"] == "a"
    ours, theirs = (gi.subgroups(f"y ~ arm {rest}", data, "arm", "state") for rest in ("| year", "+ factor(year)"))
    assert_same(ours.table, theirs.table)


@pytest.mark.parametrize("options", [{"cluster": "year"}, {"cluster": ["unit", "year"]}, {"cluster": "site"}])
def test_light_directions_need_no_adjustment(both, monkeypatch, options):
    data = panel(9, n_units=300, n_years=4).assign(site=lambda data: np.arange(len(data)) % 100)
    monkeypatch.setattr(wide, "_ALL_KEPT", 0)
    bar, dense = both("y ~ A * x | unit + year", data, **options)
    assert_allclose(bar.bse, dense.bse[bar.bse.index], rtol=1e-3)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_tall_clusters_of_whole_units(both, response, family):
    data = panel(3, n_units=150, n_years=5)
    bar, dense = both(f"{response} ~ A * x | unit + year", data, family, cluster="state", var_weights="w")
    grouping = gi.as_model(bar).uncertainty.grouping.within_units
    assert grouping.scores.cross_products(grouping.cluster_of_entry, len(grouping)) is not None
    assert_same_fit(bar, dense)
    assert_same_anova(bar, dense)


@pytest.mark.parametrize("formula", ["y ~ arm:post", "y ~ arm:factor(year)"])
def test_margins_that_are_absorbed_need_not_be_written(formula):
    data = panel().assign(post=lambda data: data["year"] > 2002)
    short, full = (gi.glm(f"{each} | unit + year", data) for each in (formula, formula.replace(":", "*")))
    pd.testing.assert_series_equal(short.bse, full.bse)
    assert short.bse.filter(like=":").notna().all()
    assert gi.anova(gi.glm("y ~ A:post | unit", data)).table["term"].tolist() == ["A:post"]  # these vary within units


@pytest.mark.parametrize("cluster", ["year", ["unit", "year"]])
def test_the_points_of_a_curve_share_their_work(both, cluster):
    bar, dense = both("y ~ A * (x + I(x^2)) | unit + year", panel(2), cluster=cluster)
    assert_same_answers(bar, dense, lambda fit: gi.compare(fit, "A", by="x", at={"x": np.linspace(-2, 30, 15)}))


def test_each_term_has_its_own_reason():
    table = gi.anova(gi.glm("y ~ arm * year | unit + year", panel())).table
    assert table["reason"].tolist() == ["unit is nested in arm", "the effects of year absorb its trend", ""]


@pytest.mark.parametrize("cluster", ["unit", "state"])
def test_no_mean_has_an_error_if_each_cluster_has_an_effect(both, cluster):
    for fit in both("count ~ A * x | unit", panel(), "poisson", cluster=cluster):
        assert gi.means(fit, "x", at={"x": [0, 30], "unit": [20, 21, 22]}).table["std_error"].isna().all()
        assert gi.slopes(fit, "x", scale="link").table["std_error"].notna().all()


def test_matched_sets_written_as_a_factor():
    data = panel(n_units=30, kept=1)
    with warnings.catch_warnings(action="ignore", category=gi.DesignWarning):
        assert "incidental" in str(gi.as_model(gi.glm("event ~ x + factor(unit)", data, "binomial")).notes)
        assert not gi.as_model(gi.glm("event ~ x + factor(state)", data, "binomial")).notes


def _panel_of_states():
    state, year = np.divmod(np.arange(120), 6)
    data = pd.DataFrame({"state": state, "year": year, "law": 1 * ((state % 2 == 1) & (year > 2))})
    return data.assign(y=np.random.default_rng(0).normal(size=120), people=1 + state % 3)


@pytest.mark.parametrize("effects", ["| state + year", "| year + state", "+ factor(state) + factor(year)"])
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cov_type": "HC3"}, {"sampling_weights": "people"}])
def test_only_clusters_allow_for_a_panels_units(effects, options):
    data, caution = _panel_of_states(), "rows of one state as independent"
    assert caution in gi.compare(gi.glm(f"y ~ law {effects}", data, **options), "law").explain()
    if "cov_type" not in options:
        clustered = gi.glm(f"y ~ law {effects}", data, cluster="state", **options)
        assert caution not in gi.compare(clustered, "law").explain()


def test_statsmodels_errors_for_panels_need_no_caution():
    data = _panel_of_states()
    model, groups = smf.ols("y ~ law + C(state) + C(year)", data), data["state"].to_numpy()
    assert "as independent" in gi.compare(model.fit(cov_type="HC1"), "law").explain()
    for kind, options in [("cluster", {"groups": groups}), ("hac-panel", {"groups": groups, "maxlags": 2})]:
        assert "as independent" not in gi.compare(model.fit(cov_type=kind, cov_kwds=options), "law").explain()
