"""What rests on a single cluster is withheld, and nothing else."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import glminteract as gi
from tests.inference.clusters.dense import clustered_data

pytestmark = pytest.mark.filterwarnings("ignore::glminteract.DesignWarning")  # unit effects absorb the arm


def trial(n_treated=1, sizes=(8,) * 30):
    data = clustered_data(list(sizes))
    data["A"] = np.where(data.g < n_treated, "treated", "control")
    data["B"] = np.where(data.groupby("g").cumcount() % 2, "after", "before")
    return data.assign(site="s" + data.g.astype(str), level=np.sin(data.g))


FITTERS = {
    "glm": lambda formula, data: gi.glm(formula, data, cluster="site"),
    "HC1": lambda formula, data: gi.glm(formula, data, cluster="site", cov_type="HC1"),
    "poisson": lambda formula, data: gi.glm(formula.replace("y ~", "positive ~"), data, "quasipoisson", cluster="site"),
    "two-way": lambda formula, data: gi.glm(formula, data, cluster=[data.index % 7, "site"]),
    "survey": lambda formula, data: gi.glm(formula, data, cluster="site", sampling_weights="w"),
    "ols": lambda formula, data: smf.ols(formula, data).fit(
        cov_type="cluster", cov_kwds={"groups": data.site.to_numpy(str)}
    ),
    "gee": lambda formula, data: smf.gee(formula, "site", data, cov_struct=sm.cov_struct.Exchangeable()).fit(),
}


@pytest.mark.parametrize("inference", ["auto", "classical"])
@pytest.mark.parametrize("fitter", FITTERS)
def test_one_treated_cluster_is_withheld_and_named(fitter, inference):
    fit = FITTERS[fitter]("y ~ A * B + x + level", trial())
    tables = [
        gi.interaction(fit, "A", "B", inference=inference).table,
        gi.interaction(fit, "A", "B", inference=inference).joint_test().table,
        gi.compare(fit, "A", average="counterfactual", inference=inference).table,
        gi.anova(fit, term=["A", "A:B"], inference=inference).table,
    ]
    for table in tables:
        assert table.p_value.isna().all()
        assert table.reason.str.contains("single cluster, (?:site|groups) = s0,").all()
    ordinary = gi.compare(fit, "B", by="A", scale="link", inference=inference).table.set_index("A")
    assert ordinary.p_value.notna().to_dict() == {"control": True, "treated": False}
    assert gi.anova(fit, term="x", inference=inference).table.p_value.notna().all()


@pytest.mark.parametrize("terms", ["A * B + x + site", "C(A, contr.sum) * B + I(1e9 * x) + C(site, contr.helmert)"])
@pytest.mark.parametrize(("n_treated", "is_withheld"), [(1, True), (2, False)])
def test_unit_effects_hide_nothing_and_withhold_nothing(terms, n_treated, is_withheld):
    fit = gi.glm(f"y ~ {terms}", trial(n_treated).sample(frac=1, random_state=0), cluster="site")
    assert gi.interaction(fit, "A", "B").table.p_value.isna().tolist() == [is_withheld]
    assert gi.anova(fit, term="A:B").table.p_value.isna().tolist() == [is_withheld]
    assert gi.slopes(fit, "x").table.p_value.notna().all()


@pytest.mark.parametrize("sizes", [[4000] + [4] * 29, [2] + [100] * 29])
def test_the_size_of_the_lone_cluster_does_not_matter(sizes):
    table = gi.compare(gi.glm("y ~ A + x", trial(1, sizes), cluster="site"), "A").table
    assert "site = s0" in table.reason[0]


def test_the_summary_withholds_the_same():
    fit = gi.glm("y ~ A * B + x", trial(), cluster="site")
    assert fit.bse.isna().tolist() == ["treated" in name for name in fit.params.index]
    assert "s0" in fit.summary().as_text()


def test_a_rare_category_does_not_cost_the_averages_their_errors():
    data = trial(15).assign(rare=lambda data: data.index < 2)
    fit = gi.glm("y ~ A * B + rare", data, cluster="site")
    assert gi.means(fit, "A", average="counterfactual").table.std_error.notna().all()
    assert gi.compare(fit, "rare").table.std_error.isna().all()


def test_a_mean_of_unit_effects_has_no_error():
    fit = gi.glm("y ~ B + x + site", trial(), cluster="site")
    assert gi.means(fit, "B").table.reason.str.contains("s0, s1, s10 and 27 more").all()
    assert gi.anova(fit).table.set_index("term").p_value.isna().to_dict() == {"B": False, "x": False, "site": True}


def test_one_cluster_in_all_is_refused():
    with pytest.raises(gi.GlmInteractError, match="site has only one value"):
        gi.glm("y ~ x", trial().assign(site="s"), cluster="site")
