import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glminteract as gi
from glminteract.fitting.many.variances import sample_weights
from tests.data import assert_same
from tests.fitting.many.studies import DATA, SHEET, draw_logs, read

FROM_R = json.loads((Path(__file__).parent / "expected" / "from_r.json").read_text())["leukaemia"]


def estimate(formula, samples, values, **options):
    return gi.fit_many(formula, samples, values, sample_weights=True, **options).samples["weight"].to_numpy()


def test_they_agree_with_limma():
    samples, values = pd.read_csv(DATA / "leukaemia.csv"), read("leukaemia_values.csv.gz")
    assert_allclose(estimate("~ mol.biol * sex", samples, values), FROM_R["plain"], rtol=0.002)
    weights = read("leukaemia_weights.csv.gz")
    assert_allclose(estimate("~ mol.biol * sex", samples, values, weights=weights), FROM_R["weights"], rtol=0.02)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_they_recover_the_samples_variances_in_any_order(gaps):
    rng, sd = np.random.default_rng(0), np.resize([1, 2, 0.8, 1.3], 12)
    values = rng.normal(size=(6000, 12)) * sd * rng.lognormal(0, 0.5, (6000, 1))
    values[rng.random(values.shape) < gaps] = np.nan
    weights = estimate("~ A", SHEET, values)
    assert_allclose(weights, sd**-2.0 * np.exp(2 * np.log(sd).mean()), rtol=0.12)
    assert_allclose(estimate("~ A", SHEET[::-1], values[::-1, ::-1])[::-1], weights)


def test_the_fit_uses_them_and_names_the_worst_sample():
    values = draw_logs()
    values[:, 4] += np.random.default_rng(1).normal(0, 1.5, 300)
    fit = gi.fit_many("~ A * B", SHEET, values, sample_weights=True)
    given = gi.fit_many("~ A * B", SHEET, values, weights=fit.samples["weight"])
    assert_same(gi.interaction(fit, "A", "B", inference="classical"), gi.interaction(given, "A", "B"))
    assert "(s4)" in repr(fit) and not fit.samples["stands_out"].any()


def widening(fit):
    """Return the ratios of the default errors to the classical ones."""
    errors = [gi.compare(fit, "A", inference=each).table["std_error"] for each in ("auto", "classical")]
    return (errors[0] / errors[1]).dropna()


@pytest.mark.parametrize("block", [None, np.arange(12) // 2])
def test_correlated_responses_keep_their_level(block):
    rng, rejected = np.random.default_rng(3), []
    for _ in range(40):
        values = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 18)) / 3**0.5 + rng.normal(size=(200, 18))
        values = values[:, :12] if block is None else values[:, :12] + values[:, 12 + block]
        fit = gi.fit_many("~ A", SHEET, values, sample_weights=True, block=block)
        rejected.append([gi.anova(fit, inference=each).table["p_value"] < 0.05 for each in ("auto", "classical")])
    auto, classical = np.mean(rejected, axis=(0, 2))
    assert 0.035 < auto < 0.065 and classical > 0.075


def test_a_batch_that_the_formula_lacks_is_not_taken_for_effects():
    rng, batch = np.random.default_rng(7), [1, 1, 1, 1, -1, -1, 1, 1, -1, -1, -1, -1]
    values = rng.normal(size=(1000, 12)) + np.outer(rng.normal(0, 2, 1000), batch)
    fit = gi.fit_many("~ A", SHEET, values, sample_weights=True)
    auto, classical = (np.mean(gi.anova(fit, inference=each).table["p_value"] < 0.05) for each in ("auto", "classical"))
    assert auto < 0.05 and classical > 0.5


def test_independent_responses_pay_almost_nothing():
    rng = np.random.default_rng(4)
    weights = rng.lognormal(0, 1, (3000, 12))
    values = rng.normal(size=weights.shape) / np.sqrt(weights)
    values[:, 4] *= 3
    values[rng.random(values.shape) < 0.1] = np.nan
    fit = gi.fit_many("~ A + B", SHEET, values, weights=weights, sample_weights=True)
    assert widening(fit).between(1, 1.01).all()
    assert "widened for the error in the sample weights" in repr(gi.compare(fit, "A")).replace("\n ", "")


@pytest.mark.parametrize("block", [None, np.arange(12) // 2])
def test_copies_of_responses_do_not_make_the_weights_more_certain(block):
    values = np.random.default_rng(5).normal(size=(40, 12))
    fits = [
        gi.fit_many("~ A", SHEET, np.tile(values, (100, 1)), weights=weights, sample_weights=True, block=block)
        for weights in (None, np.ones((4000, 12)))  # one solver for all the responses, and one for each
    ]
    assert_allclose(widening(fits[0]), widening(fits[1]))
    if block is None:  # groups of six give each log weight a variance of 2 / 40 * 6 / 4
        assert_allclose(widening(fits[0]) - 1, 2 / 40 * 5 / 4 / (1 - 2 / 40) ** 2, rtol=0.35)


def test_weights_that_can_fit_any_shared_noise_are_taken_for_it():
    values = np.tile(np.random.default_rng(6).normal(size=(8, 4)), (100, 1))
    assert (widening(gi.fit_many("~ A", SHEET.iloc[[0, 1, 2, 6]], values, sample_weights=True)) > 1.02).all()


def test_two_replicates_share_a_weight():
    kept, rng = [0, 1, 3, 4, 6, 7, 8, 9], np.random.default_rng(2)
    weights = estimate("~ A * B", SHEET.iloc[kept], draw_logs()[:, kept], weights=rng.uniform(0.5, 2, (300, 8)))
    assert_allclose(weights[[0, 2]], weights[[1, 3]])
    assert np.isfinite(weights).all() and weights[4] != weights[5]


def test_the_mean_of_a_good_and_a_poor_replicate_gets_its_true_error():
    sheet, sd = pd.DataFrame({"A": list("aabbbccc")}), np.array([3, 1, 1, 1, 1, 1, 1, 1])
    fit = gi.fit_many("~ A", sheet, np.random.default_rng(8).normal(size=(8000, 8)) * sd, sample_weights=True)
    errors = gi.means(fit, "A").table.groupby("A", observed=True)["std_error"].median()
    assert_allclose(errors, np.sqrt([10 / 4, 1 / 3, 1 / 3]), rtol=0.04)
    assert "(0 and 1)" in fit.notes[0]


def test_two_replicates_that_a_lost_sample_leaves_share_a_weight():
    values, given = draw_logs(), np.random.default_rng(2).uniform(0.5, 2, (300, 12))
    values[:, 2] = np.nan
    weights = estimate("~ A * B", SHEET, values, weights=given)
    assert weights[0] == pytest.approx(weights[1]) and weights[3] != pytest.approx(weights[4])


@pytest.mark.parametrize("blocks", [{}, {"block": np.arange(8) // 2, "correlation": 0.2}])
@pytest.mark.parametrize("cause", ["cells", "subjects", "gaps", "lost", "zero weights", "one df"])
def test_samples_without_residuals_are_held_at_one_and_change_no_other_weight(cause, blocks):
    values = np.random.default_rng(9).normal(size=(2000, 8)) * [1, 2, 1, 0.7, 1, 1.5, 1, 1]
    sheet = pd.DataFrame({"A": list("aaabbbcd" if cause in ("cells", "subjects") else "aaabbbcc")})
    sheet["time"] = list("uvwuvwuv")
    formula, given = "~ A + time" if cause == "subjects" else "~ A", np.ones(values.shape)
    if cause == "gaps":
        values[:1000, 6] = values[1000:, 7] = np.nan
    elif cause == "lost":
        values[:, 6] = np.nan
    elif cause == "zero weights":
        given[:1000, 6] = given[1000:, 7] = 0
    elif cause == "one df":
        values[:100, :6] = values[100:, 6] = np.nan
    fit = gi.fit_many(formula, sheet, values, weights=given, sample_weights=True, **blocks)
    weights = fit.samples["weight"].to_numpy()
    assert (weights[6:] == 1).all() and "No weight can be estimated for 6 and 7" in repr(gi.means(fit, "A"))
    assert_allclose(weights[:6], estimate(formula, sheet[:6], values[:, :6]), rtol=0.01)


def test_beside_a_sample_alone_the_others_keep_the_ratios_of_limma():
    samples, values = pd.read_csv(DATA / "leukaemia.csv"), read("leukaemia_values.csv.gz")
    weights = estimate("~ mol.biol * sex + first", samples.assign(first=samples.index == 0), values)
    others = np.array(FROM_R["alone"][1:])
    assert_allclose(weights, [1, *(others / np.exp(np.log(others).mean()))], rtol=0.002)


def test_they_need_residuals_and_must_settle(monkeypatch):
    kept = [0, 1, 3, 6, 9]
    with pytest.raises(gi.GlmInteractError, match="at least 2 residual df"):
        estimate("~ A * B", SHEET.iloc[kept], draw_logs()[:, kept])
    monkeypatch.setattr(sample_weights, "_MOST_STEPS", 1)
    with pytest.raises(gi.GlmInteractError, match="do not settle"):
        estimate("~ A * B", SHEET, draw_logs())
