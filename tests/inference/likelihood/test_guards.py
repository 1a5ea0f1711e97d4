"""An outcome that is all but impossible neither inflates a score statistic nor wipes it out."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import glminteract as gi

TABLE = {"a": ["u", "v"], "y": [20, 1], "n": [10_000, 10]}
COUNTS = [[20, 9980], [1, 9]]
FIT = gi.glm("cbind(y, n - y) ~ a", TABLE, "binomial")


def chi_square(kind):
    return stats.chi2_contingency(COUNTS, correction=False, lambda_=kind).statistic


def test_the_default_stays_near_the_likelihood_ratio():
    expected, result = 1.25 * chi_square("log-likelihood") + 4, gi.compare(FIT, "a", scale="response")
    assert result.table["statistic"][0] ** 2 == pytest.approx(expected, rel=1e-5)
    assert result.joint_test().table["statistic"][0] == pytest.approx(expected, rel=1e-5)
    assert gi.anova(FIT).table["statistic"][0] == pytest.approx(expected, rel=1e-5)


def test_the_score_test_itself_and_its_interval_are_untouched():
    default, score = (gi.compare(FIT, "a", scale="response", inference=kind).table for kind in ("auto", "score"))
    assert score["statistic"][0] ** 2 == pytest.approx(chi_square("pearson"), rel=1e-5)
    np.testing.assert_allclose(default[["conf_low", "conf_high"]], score[["conf_low", "conf_high"]], rtol=1e-6)


def test_a_wider_interval_ends_where_the_test_has_its_level():
    result = gi.compare(FIT, "a", scale="response", level=0.999)
    assert result.test(null=result.table["conf_low"][0]).table["p_value"][0] == pytest.approx(0.001, rel=1e-3)


def _cohort():
    """All of the oldest died in both groups, so that without a group effect both lie on the edge."""
    cells = pd.DataFrame({"g": np.repeat([0, 1], 4), "age": np.tile([0, 1, 2, 3], 2), "n": [100, 80, 60, 2] * 2})
    cells["s"] = [0, 1, 0, 1, 1, 0, 0, 1]
    return cells.assign(y=[20, 36, 48, 2, 9, 20, 33, 2])


def _people(cells):
    rows = cells.loc[cells.index.repeat(cells["n"])]
    return rows.assign(died=rows.groupby(level=0).cumcount() < rows["y"])


def _ratio(cells, link, effect):
    """The likelihood-ratio chi-square of a group effect, by a general optimiser."""
    x = np.column_stack([np.ones(len(cells)), cells["age"], cells["g"]])

    def risks(b):
        return np.exp(x @ b) if link == "log" else x @ b

    def deviance(*held):
        limits = [{"type": "ineq", "fun": lambda b: 1 - risks(b)}, {"type": "ineq", "fun": risks}, *held]
        result = optimize.minimize(
            lambda b: -stats.binom.logpmf(cells["y"], cells["n"], np.clip(risks(b), 1e-9, 1)).sum() / 100,
            [-1 if link == "log" else 0.4, 0, effect],
            method="SLSQP",
            constraints=limits,
            tol=1e-12,
        )
        assert result.success
        return 200 * result.fun

    return deviance({"type": "eq", "fun": lambda b: b[2] - effect}) - deviance()


@pytest.mark.parametrize("link", ["log", "identity"])
@pytest.mark.parametrize("inference", ["auto", "score"])
def test_rows_on_the_edge_do_not_hide_an_effect(link, inference):
    cells = _cohort().assign(y=lambda cells: cells["y"] + (link == "identity") * np.tile([0, 12, 10, 0], 2))
    fit, expected = gi.glm("died ~ age + g", _people(cells), "binomial", link=link), _ratio(cells, link, 0)
    result = gi.compare(fit, "g", scale="link", inference=inference)
    assert expected > 6.63  # a clear effect
    assert result.table["statistic"][0] ** 2 == pytest.approx(expected, rel=1e-3)
    for test in (result.joint_test(), gi.anova(fit, term="g", inference=inference)):
        assert test.table[["statistic", "df"]].iloc[0].tolist() == pytest.approx([expected, 1], rel=1e-3)
    for end in ("conf_low", "conf_high"):
        assert 3.84 * 0.999 < _ratio(cells, link, result.table[end][0]) < 3.84 * (1.25 if inference == "auto" else 2)


def test_nor_do_they_under_robust_errors_in_a_model_with_a_product():
    fit = gi.glm("died ~ age + g * s", _people(_cohort()), "binomial", link="log", cov_type="HC1")
    assert gi.anova(fit, term="g").table["p_value"][0] < 0.01


@pytest.mark.parametrize("group", ["g", "factor(g)"])
def test_a_saturated_model_has_the_same_score_test_under_any_link(group):
    rows = pd.DataFrame({"g": np.repeat([0, 1], 10), "y": np.arange(20) > 16})
    result = gi.compare(gi.glm(f"y ~ {group}", rows, "binomial", link="identity"), "g")
    pearson = stats.chi2_contingency([[0, 10], [3, 7]], correction=False).statistic
    assert result.table["statistic"][0] ** 2 == pytest.approx(pearson, rel=1e-5)
