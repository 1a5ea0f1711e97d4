"""Survey designs. tests/reference holds the comparisons with R."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glminteract as gi
from tests.inference.clusters.dense import clustered_data

DATA = clustered_data([9, 6, 12, 8] * 6).assign(stratum=lambda data: data.g // 4)
DESIGN = {"sampling_weights": "w", "strata": "stratum", "cluster": "g"}


def linearised(data, values, weights):
    """The variance of a weighted mean, as in any book on sampling."""
    mean = np.average(values, weights=weights)
    totals = (weights * (values - mean) / weights.sum()).groupby([data.stratum, data.g]).sum()
    return mean, np.sqrt((totals.groupby("stratum").var() * totals.groupby("stratum").size()).sum())


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("y", "gaussian"),
        ("event", "binomial"),
        ("count", "poisson"),
        ("count", "negativebinomial"),
        ("positive", "gamma"),
    ],
)
def test_a_domains_mean_has_the_textbook_error_in_any_family(response, family):
    weights = DATA.w * (DATA.B == "u") * (DATA.g != 5)
    fit = gi.glm(f"{response} ~ 1", DATA, family, **DESIGN | {"sampling_weights": weights})
    row = gi.means(fit, scale="response").table.iloc[0]
    assert_allclose([row.estimate, row.std_error], linearised(DATA, DATA[response], weights), 1e-6)
    assert row.df == DATA.g[weights > 0].nunique() - 6


def test_the_weights_scale_changes_nothing():
    def answers(factor):
        fit = gi.glm("count ~ B * scale(x)", DATA.assign(w=DATA.w * factor), "negativebinomial", **DESIGN)
        means = gi.means(fit, "B", scale="response", average="counterfactual").table[["estimate", "std_error", "df"]]
        return np.concatenate([means.to_numpy().ravel(), gi.anova(fit).table.p_value, fit.params, fit.bse])

    assert_allclose(answers(1e7), answers(1), 1e-6)
    assert_allclose(answers(1e-7), answers(1), 1e-6)


def test_averages_use_the_weights():
    fit = gi.glm("y ~ B * x", DATA, **DESIGN)
    expected = [np.average(fit.predict(DATA.assign(B=level)), weights=DATA.w) for level in "uv"]
    for average in ("balanced", "counterfactual"):
        assert_allclose(gi.means(fit, "B", average=average).table.estimate, expected)


def test_weights_alone_take_each_row_as_a_unit():
    fit, n = gi.glm("y ~ B * x", DATA, sampling_weights="w"), len(DATA)
    assert_allclose(fit.bse, gi.glm("y ~ B * x", DATA, var_weights="w", cov_type="HC0").bse * np.sqrt(n / (n - 1)))
    assert "210 sampling units in 1 stratum" in str(gi.anova(fit))


def test_nothing_of_the_likelihood_applies():
    fit = gi.glm("I(9 * count) ~ B * x", DATA, "poisson", **DESIGN)
    assert gi.as_model(fit).cautions == []
    assert "overdispersion" not in str(gi.audit(fit)).lower()
    with pytest.raises(gi.GlmInteractError, match="design-based"):
        gi.anova(fit, test="lr")
    with pytest.raises(gi.GlmInteractError, match="score"):
        gi.means(fit, "B", inference="score")


def test_units_may_be_numbered_within_their_strata():
    data = DATA.assign(number=(DATA.g % 4).where(DATA.index != 7), g=DATA.g.where(DATA.index != 7), lone=DATA.g == 6)
    nested, plain = (gi.glm("y ~ lone + B * x", data, **DESIGN | {"cluster": name}) for name in ("number", "g"))
    assert_allclose(nested.bse, plain.bse)
    assert "24 sampling units in 6 strata" in str(gi.anova(nested))
    assert "number = 2 in stratum 1" in gi.compare(nested, "lone").table.reason[0]


def test_a_design_with_too_few_df_gives_no_classical_errors():
    table = gi.means(gi.glm("y ~ B * x", DATA[DATA.g < 4], **DESIGN), "B", inference="classical").table
    assert table.std_error.isna().all()
    assert "3 df, which are too few for 4" in table.reason[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strata": DATA.stratum.where(DATA.g != 3, 9)}, "only one in 9"),
        ({"sampling_weights": DATA.w - 1}, "not negative"),
        ({"cluster": ["g", "A"]}, "first stage"),
        ({"freq_weights": "times"}, "repeated rows"),
        ({"cov_type": "HC3"}, "sets the covariance itself"),
        ({"penalty": "firth"}, "no robust standard errors"),
    ],
)
def test_bad_designs_are_refused(options, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.glm("event ~ B", DATA, "binomial", **DESIGN | options)


@pytest.mark.filterwarnings("ignore::glminteract.DesignWarning")
def test_a_separated_cell_has_its_tests_and_the_others_their_errors():
    data = DATA.assign(event=DATA.event * ((DATA.A != "c") | (DATA.B != "v")))
    fit = gi.glm("event ~ A * B + x", data, "binomial", **DESIGN)
    table = gi.compare(fit, "B", by="A").table
    assert table.std_error.isna().tolist() == [False, False, True] * 2
    assert table[["p_value", "conf_high"]].notna().all(axis=None)
    assert "separated" in str(gi.report(fit))


def test_more_coefficients_than_design_df_leave_single_rows_their_tests():
    data = DATA[DATA.g < 8].assign(k=lambda data: np.arange(len(data)) % 7)
    fit = gi.glm("y ~ B + factor(k)", data, **DESIGN)
    assert gi.compare(fit, "B", inference="classical").table.p_value.isna().all()
    row = gi.compare(fit, "B").table.iloc[0]
    assert 3 < row.df <= 6
    assert row.std_error > 0


@pytest.mark.parametrize("n_units", [30, 400])
def test_absorbed_units_take_no_df_from_their_own_clusters(n_units):
    rng, (unit, year) = np.random.default_rng(0), np.indices((n_units, 4)).reshape(2, -1)
    data = pd.DataFrame({"unit": unit, "year": year, "y": rng.normal(size=len(unit))})
    data["w"], data["on"] = rng.lognormal(0, 0.7, len(unit)), (unit < 8) & (year > 1)
    absorbed = gi.glm("y ~ on | unit + year", data, sampling_weights="w", cluster="unit")
    design = (
        np.column_stack([data.on, np.eye(4)[year, 1:], np.eye(n_units)[unit]]) * np.sqrt(data.w.to_numpy())[:, None]
    )
    influence = np.linalg.pinv(design)[0] * absorbed.resid_response * np.sqrt(data.w)
    classical = gi.compare(absorbed, "on", inference="classical").table.iloc[0]
    assert_allclose(classical.std_error**2, np.sum(np.bincount(unit, influence) ** 2) * n_units / (n_units - 1))
    assert classical.df == n_units - 1 - 4

    # Centring each unit's rows on their weighted means leaves the same model, and the same default.
    columns = pd.get_dummies(data.year, prefix="t", drop_first=True).assign(y=data.y, on=data.on).astype(float)
    centred = columns - columns.mul(data.w, axis=0).groupby(unit).transform("sum").div(
        data.w.groupby(unit).transform("sum"), axis=0
    )
    within = gi.glm("y ~ 0 + on + t_1 + t_2 + t_3", centred, sampling_weights=data.w, cluster=data.unit)
    numbers = ["estimate", "std_error", "df"]
    assert_allclose(gi.compare(absorbed, "on").table[numbers], gi.slopes(within, "on").table[numbers], 1e-6)


@pytest.mark.parametrize("kind", ["sampling_weights", "freq_weights", "var_weights"])
def test_rows_of_weight_zero_are_not_counted_as_missing(kind):
    data = DATA.assign(x=DATA.x.where(DATA.index % 10 > 0), times=DATA.times * (DATA.index < 95))
    assert "Rows dropped for missing values: 10." in str(gi.anova(gi.glm("y ~ B * x", data, **{kind: "times"})))


def test_rows_that_lack_only_their_weight_are_counted_apart():
    data = DATA.assign(x=DATA.x.where(DATA.index >= 3), w=DATA.w.where(DATA.index >= 10))
    assert "lack only their sampling weight: 7." in str(gi.anova(gi.glm("y ~ B * x", data, sampling_weights="w")))


def test_a_subpopulation_may_be_defined_by_an_imputed_variable():
    rng = np.random.default_rng(0)
    copies = [DATA.assign(x=DATA.x + rng.normal(size=len(DATA)) * (DATA.index % 3 == 0)) for _ in range(3)]
    designs = [DESIGN | {"sampling_weights": copy.w * (copy.x > 0)} for copy in copies]
    fits = [gi.glm("y ~ B + poly(x, 2)", copy, **design) for copy, design in zip(copies, designs, strict=True)]
    assert len({fit.nobs for fit in fits}) > 1
    own = pd.concat([gi.compare(fit, "B").table for fit in fits])
    row = gi.compare(gi.pool(fits), "B").table.iloc[0]
    assert_allclose(row.estimate, own.estimate.mean())
    assert_allclose(row.std_error**2, np.mean(own.std_error**2) + 4 / 3 * own.estimate.var())
    with pytest.raises(gi.GlmInteractError, match="different rows"):
        gi.means(gi.pool(fits), "B", weights="equal")
