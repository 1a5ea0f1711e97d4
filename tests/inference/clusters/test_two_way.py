import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glminteract as gi
from tests.inference.clusters.dense import clustered_data, coefficient_rows

DATA = clustered_data([12] * 15).assign(h=np.tile(np.arange(6), 30))
SHOCKS = np.random.default_rng(0).normal(size=(2, 3, 6))[:, DATA.g % 3, DATA.h]
DATA["y"] += SHOCKS[0] + DATA.x * SHOCKS[1]
FORMULA = "y ~ A * x"


def statsmodels_fit(data=DATA, **options):
    return smf.ols(FORMULA, data).fit(cov_type="cluster", cov_kwds={"groups": data[["g", "h"]].to_numpy(), **options})


@pytest.mark.parametrize("options", [{}, {"use_correction": False}, {"scaling_factor": 2}])
def test_classical_errors_are_statsmodels(options):
    theirs = statsmodels_fit(**options)
    errors, df, _ = coefficient_rows(theirs, "classical")
    assert_allclose([errors, df], [theirs.bse, [5] * 6])


def test_the_classical_term_test_is_statsmodels():
    expected = statsmodels_fit().f_test(np.eye(6)[-2:])
    row = gi.anova(gi.glm(FORMULA, DATA, cluster=["g", "h"], cov_type="HC1"), term="A:x").table.iloc[0]
    assert_allclose([row.statistic, row.df_resid, row.p_value], [expected.fvalue, 5, expected.pvalue])


@pytest.mark.parametrize(
    "cluster",
    [["g", "h"], ("h", "g"), DATA[["g", "h"]], DATA[["g", "h"]].to_numpy(), [DATA.g, DATA.h.rename("g")], None],
)
def test_the_default_adds_both_cr2_variances_and_takes_the_fewer_df(cluster):
    first, second = (coefficient_rows(gi.glm(FORMULA, DATA, cluster=name)) for name in "gh")
    crossing = gi.glm(FORMULA, DATA, cluster=DATA.g * 6 + DATA.h, cov_type="HC1").bse
    variances = [first[0] ** 2, second[0] ** 2, first[0] ** 2 + second[0] ** 2 - crossing**2]
    fit = statsmodels_fit() if cluster is None else gi.glm(FORMULA, DATA, cluster=cluster)
    assert_allclose(coefficient_rows(fit)[:2], [np.sqrt(np.max(variances, axis=0)), np.minimum(first[1], second[1])])


def test_tests_and_covariances_agree_with_the_rows():
    fit = gi.glm("y ~ B * x", DATA, cluster=["g", "h"])
    assert_allclose(np.sqrt(np.diag(fit.cov_params())), fit.bse)
    assert_allclose([fit.f_test(row).pvalue for row in np.eye(4)], fit.pvalues)
    assert_allclose(gi.anova(fit).table.p_value.iloc[-1], fit.pvalues.iloc[-1])
    assert gi.slopes(fit, "x", df=40).table.df.tolist() == [40]


def test_a_negative_variance_is_withheld_where_the_default_still_answers():
    g, h = np.indices((6, 6)).reshape(2, -1)
    data = pd.DataFrame({"g": g, "h": h, "x": np.cos(np.arange(36))})
    fit = gi.glm("y ~ B", data.assign(B=g < 3, y=(-1.0) ** (g + h) * (g % 3 - 1) + data.x / 50), cluster=["g", "h"])
    for table in (gi.compare(fit, "B", inference="classical").table, gi.anova(fit, inference="classical").table):
        assert "not positive" in table.reason[0]
    assert_allclose(gi.anova(fit).table.p_value, gi.compare(fit, "B").table.p_value)
    assert gi.anova(fit).table.p_value.notna().all()


def test_nested_groupings_are_the_coarser_one():
    nested = gi.glm(FORMULA, DATA, cluster=[DATA.index // 2, "g"])
    assert_allclose(nested.pvalues, gi.glm(FORMULA, DATA, cluster="g").pvalues)


def test_a_list_of_labels_is_one_grouping_and_three_columns_are_refused():
    listed = gi.glm(FORMULA, DATA, cluster=DATA.g.astype(str).tolist())
    assert_allclose(listed.bse, gi.glm(FORMULA, DATA, cluster=["g"]).bse)
    with pytest.raises(gi.GlmInteractError, match="one or two columns, not 3"):
        gi.glm(FORMULA, DATA, cluster=["g", "h", "A"])


@pytest.mark.parametrize("inference", ["auto", "classical"])
def test_an_effect_of_single_periods_names_them_and_does_not_advise_fewer_clusters(inference):
    fit = gi.glm("y ~ factor(h)", DATA, cluster=["g", "h"])
    for result in (gi.compare(fit, "h", inference=inference), gi.anova(fit, inference=inference)):
        assert result.table["p_value"].isna().all()
        assert result.table["reason"].str.contains("h = ").all()
        assert not result.table["reason"].str.contains("cluster by").any()


@pytest.mark.parametrize(("cluster", "is_cautioned"), [("h", True), ("g", False), (["g", "h"], False)])
def test_clusters_that_cut_across_absorbed_units_take_their_rows_as_independent(cluster, is_cautioned):
    fit = gi.glm("y ~ z | g", DATA.assign(z=np.cos(np.arange(len(DATA)))), cluster=cluster)
    assert ("rows of one g as independent" in " ".join(str(gi.slopes(fit, "z")).split())) == is_cautioned
