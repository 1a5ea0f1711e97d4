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
    assert_same(gi.interaction(fit, "A", "B"), gi.interaction(given, "A", "B"))
    assert "(s4)" in repr(fit) and not fit.samples["stands_out"].any()


def test_two_replicates_share_a_weight():
    kept, rng = [0, 1, 3, 4, 6, 7, 8, 9], np.random.default_rng(2)
    weights = estimate("~ A * B", SHEET.iloc[kept], draw_logs()[:, kept], weights=rng.uniform(0.5, 2, (300, 8)))
    assert_allclose(weights[[0, 2]], weights[[1, 3]])
    assert np.isfinite(weights).all() and weights[4] != weights[5]


def test_they_need_residuals_and_must_settle(monkeypatch):
    kept = [0, 1, 3, 6, 9]
    with pytest.raises(gi.GlmInteractError, match="at least 2 residual df"):
        estimate("~ A * B", SHEET.iloc[kept], draw_logs()[:, kept])
    monkeypatch.setattr(sample_weights, "_MOST_STEPS", 1)
    with pytest.raises(gi.GlmInteractError, match="do not settle"):
        estimate("~ A * B", SHEET, draw_logs())
