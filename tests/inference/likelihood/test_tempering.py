"""One event where almost none is expected is no overwhelming evidence."""

import numpy as np
import pytest
from scipy import stats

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
