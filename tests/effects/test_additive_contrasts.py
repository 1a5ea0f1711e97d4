"""RERI and the attributable proportion across a third variable, against calculations from the cells' own risks."""

import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import optimize, stats

import glminteract as gi

CELLS = pd.DataFrame(itertools.product("pqr", [0, 1], [0, 1]), columns=["g", "a", "b"])
CELLS = CELLS.assign(n=200, y=[20, 30, 40, 90, 25, 45, 35, 60, 30, 40, 50, 100])
RISKS = (CELLS.y / CELLS.n).to_numpy()
FIT = gi.glm("cbind(y, n - y) ~ a * b * g", CELLS, "binomial")
PAIRS = np.array([[-1, 1, 0], [-1, 0, 1], [0, -1, 1]])


def words(shown):
    return " ".join(str(shown).split())


def by_group(fit=FIT, **options):
    return gi.additive_interaction(fit, "a", "b", by="g", average="counterfactual", **options)


def measures(risks):
    """Return RERI and the attributable proportion, in groups by measures."""
    cells = risks.reshape(-1, 4)
    return (cells @ [1, -1, -1, 1])[:, None] / cells[:, [0, 3]]


def delta(function):
    gradient = np.array([function(RISKS + step).imag / 1e-20 for step in 1e-20j * np.eye(len(RISKS))]).T
    return function(RISKS), gradient * (RISKS * (1 - RISKS) / 200) @ gradient.T


def score_statistic(constraint):
    """Pearson's statistic at the constrained maximum, which is the score statistic of a saturated model."""
    found = optimize.minimize(
        lambda risks: -stats.binom.logpmf(CELLS.y, 200, risks).sum() / 200,
        RISKS,
        method="SLSQP",
        bounds=[(0.01, 0.99)] * len(RISKS),
        constraints={"type": "eq", "fun": constraint},
        options={"ftol": 1e-14},
    )
    return (200 * (RISKS - found.x) ** 2 / (found.x * (1 - found.x))).sum()


def test_contrasts_follow_the_delta_method():
    table = by_group(inference="classical").contrast("pairwise", over="g").table
    estimate, cov = delta(lambda risks: (PAIRS @ measures(risks)).ravel())
    keys = itertools.product(["q - p", "r - p", "r - q"], ["reri", "attributable_proportion"])
    assert list(zip(table.g, table.measure, strict=True)) == list(keys)
    np.testing.assert_allclose(table.estimate, estimate, rtol=1e-6)
    np.testing.assert_allclose(table.std_error, np.sqrt(cov.diagonal()), rtol=1e-6)
    tukey = stats.studentized_range.sf(np.abs(table.statistic) * np.sqrt(2), 3, np.inf)
    np.testing.assert_allclose(table.p_adjusted, tukey, rtol=1e-4)


def test_each_measure_has_its_own_joint_test():
    for inference in ("classical", "score"):
        table = by_group(inference=inference).contrast().joint_test().table
        assert table.measure.tolist() == ["reri", "attributable_proportion"] and table.df.tolist() == [2, 2]
        for place, statistic in enumerate(table.statistic):

            def differences(risks, place=place):
                return PAIRS[:2] @ measures(risks)[:, place]

            estimate, cov = delta(differences)
            wald = estimate @ np.linalg.solve(cov, estimate)
            assert statistic == pytest.approx(score_statistic(differences) if inference == "score" else wald, rel=1e-4)


def test_a_score_interval_ends_where_the_test_rejects():
    row = by_group(inference="score").contrast("reference", adjust="none").table.iloc[0]
    for value, expected in ((0, row.statistic**2), (row.conf_low, 3.841459), (row.conf_high, 3.841459)):
        found = score_statistic(lambda risks, value=value: PAIRS[0] @ measures(risks)[:, 0] - value)
        assert found == pytest.approx(expected, rel=1e-4)


def test_a_joint_test_of_the_measures_is_that_of_reri():
    result = by_group(inference="classical")
    estimate, cov = delta(lambda risks: measures(risks)[:, 0])
    chi2 = estimate**2 / cov.diagonal()
    assert result.joint_test().table.g.tolist() == list("pqr")
    np.testing.assert_allclose(result.joint_test().table.statistic, chi2, rtol=1e-6)
    np.testing.assert_allclose(result.joint_test(by=[]).table.statistic, [chi2.sum()], rtol=1e-6)
    assert "use contrast().joint_test()" in words(result.joint_test())


def test_the_words_name_the_contrast():
    result = by_group().contrast("reference", reference="r")
    for phrase in (
        "Differences in the additive interaction of a and b on",
        "Direction: for g, each level minus level r.",
        "The synergy index is not contrasted",
    ):
        assert phrase in words(result)
    assert "1 for synergy_index" not in words(result) and "only restate" not in words(result)
    difference = measures(RISKS)[0, 0] - measures(RISKS)[2, 0]
    assert (
        "The difference, for g = p against r, in the relative excess risk due to interaction (RERI) for a = 1 against "
        f"0 and b = 1 against 0 is {difference:.2f}"
    ) in words(result.explain())
    assert result.plot(Figure()).axes[0].get_xlabel() == "RERI: difference"


def test_a_model_without_the_product_says_so():
    fit = gi.glm("cbind(y, n - y) ~ a * b + g", CELLS, "binomial")
    assert set(gi.additive_interaction(fit, "a", "b", by="g").contrast().table.status) == {"fixed"}
    assert "only restate" in words(by_group(fit).contrast())


def test_a_group_may_be_named_measure():
    fit = gi.glm("cbind(y, n - y) ~ a * b * measure", CELLS.rename(columns={"g": "measure"}), "binomial")
    table = gi.additive_interaction(fit, "a", "b", by="measure", average="counterfactual").contrast().table
    np.testing.assert_allclose(table.estimate, (PAIRS @ measures(RISKS)).ravel(), rtol=1e-6)
    assert table.measure_[0] == "q - p"


def test_imputed_copies_are_pooled():
    copies = [CELLS.assign(y=CELLS.y + np.roll([3, 0, -2, 1] * 3, shift)) for shift in range(3)]
    pooled = gi.pool([gi.glm("cbind(y, n - y) ~ a * b * g", copy, "binomial") for copy in copies])
    expected = np.mean([PAIRS @ measures((copy.y / copy.n).to_numpy()) for copy in copies], axis=0)
    result = by_group(pooled).contrast()
    np.testing.assert_allclose(result.table.estimate, expected.ravel(), rtol=1e-6)
    assert result.table.p_value.notna().all() and result.joint_test().table.p_value.notna().all()


def test_only_groups_are_contrasted():
    for over in ("a", "measure", ["g", "b"]):
        with pytest.raises(gi.GlmInteractError, match="Contrast them over g"):
            by_group().contrast(over=over)
    with pytest.raises(gi.GlmInteractError, match="as by="):
        gi.additive_interaction(FIT, "a", "b").contrast()
