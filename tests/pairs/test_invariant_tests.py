"""By default, the test of a hypothesis does not depend on the scale on which it is stated, in any kind of fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glminteract as gi
from tests.data import public
from tests.pairs.models import fit_of

FITS = [
    ("binomial, logit", "none", "model"),
    ("binomial, logit", "sampling", "survey"),
    ("binomial, logit", "none", "HC1 clusters"),
    ("binomial, logit", "none", "two-way"),
    ("pooled, logit", "none", "model"),
    ("GEE, binomial", "none", "model"),
    ("ordinal", "none", "model"),
    ("Cox", "none", "model"),
]


@pytest.mark.parametrize("features", FITS, ids="-".join)
def test_the_measures_of_additive_interaction_have_one_p_value(features):
    table = gi.additive_interaction(fit_of(*features), "A", "B", at={"B": ["p", "q"]}).table
    assert_allclose(table["p_value"], table["p_value"][0], equal_nan=False)


def test_so_they_have_in_a_large_sample_whose_separate_effects_nearly_cancel():
    cells = {"A": [0, 1, 0, 1], "B": [0, 0, 1, 1], "events": [2000, 2030, 2020, 2500]}
    fit = gi.glm("events ~ A * B", cells, "poisson")
    assert gi.additive_interaction(fit, "A", "B", inference="classical").table["p_value"][2] > 0.1
    assert (gi.additive_interaction(fit, "A", "B").table["p_value"] < 1e-4).all()


@pytest.mark.parametrize("model", ["transformed, log", "pooled, logit", "BetaModel"])
def test_two_cells_differ_on_the_response_scale_as_they_do_on_the_links(model):
    link, response = gi.compare(fit_of(model), "A", at={"B": "p", "x": 6}).table["statistic"]
    # Each copy's own response-scale error is pooled, so there the two agree only nearly.
    assert response == pytest.approx(link, rel=0.1 if "pooled" in model else 1e-5)


def test_a_ratio_of_noisy_effects_has_fiellers_interval():
    effects = gi.compare(fit_of("gaussian, identity"), "A", "B")
    row = effects.transform(lambda rows: rows.iloc[1] / rows.iloc[0]).table.iloc[0]
    for end in row[["conf_low", "conf_high"]]:
        table = effects.contrast({"at the end": {"q": 1, "p": -end}}, over="B").table
        assert table["p_value"][0] == pytest.approx(0.05)


def test_a_number_needed_to_treat_has_the_interval_of_its_risk_difference():
    fit = gi.glm("released ~ colour * employed + checks", public("arrests"), "binomial")
    options = {"at": {"employed": "No"}, "scale": "response"}
    ends = gi.compare(fit, "colour", inference="score", **options).table.loc[0, ["conf_high", "conf_low"]]
    row = gi.compare(fit, "colour", **options).transform(lambda rows: 1 / rows.iloc[0]).table.iloc[0]
    assert_allclose(row[["conf_low", "conf_high"]].to_numpy(float), 1 / ends.to_numpy(float), rtol=1e-3)
    assert np.isnan(row["p_value"]) and "cannot move smoothly to the null value" in row["reason"]


@pytest.mark.parametrize(("events", "is_told"), [(52, True), (30, False)])
def test_a_number_needed_to_treat_says_when_harm_fits_the_data_too(events, is_told):
    data = pd.DataFrame({"arm": ["control", "treated"], "yes": [60, events], "no": [90, 150 - events]})
    effect = gi.compare(gi.glm("cbind(yes, no) ~ arm", data, "binomial"), "arm", scale="response")
    row = effect.transform(lambda rows: -1 / rows.iloc[0]).table.iloc[0]
    assert ("the other sign" in row["reason"]) == np.isinf(row["conf_high"]) == is_told


def test_a_positive_function_is_not_tested_against_0_but_is_against_a_value_in_its_range():
    means = gi.means(fit_of("binomial, logit"), "A", at={"B": "p"}, scale="response")
    ratio = means.transform(lambda rows: rows["b"] / rows["a"])
    assert "cannot move smoothly to the null value" in ratio.table["reason"][0]
    assert ratio.test(null=1).table["p_value"][0] == pytest.approx(means.contrast().table["p_value"][0], rel=1e-4)
