"""Weights and gaps count in partitions as they do in memory."""

import numpy as np
import pytest

import glminteract as gi
from tests.partitions.frames import assert_same_table, fit_both, split


def test_default_values_and_quantiles_use_the_weights(data):
    data = data.assign(f=np.where(data["x"] > 0, 9, 1), share=data["w"] * (data["d"] == 1) / data["w"].sum())
    fits = fit_both("y ~ A * x", data, freq_weights="f", shares=[0.4])
    assert_same_table(*(gi.means(fit, "x", weights="share") for fit in fits))
    rows = [gi.as_model(fit).rows for fit in fits]
    np.testing.assert_array_equal(*(each.quantiles(each.design.variables["x"], [0, 0.1, 0.5, 1]) for each in rows))


@pytest.mark.parametrize("formula", ["y.fillna(0) ~ x", "x ~ A + offset(y.fillna(0))"])
def test_rows_are_not_dropped_before_a_term_that_fills_them(data, formula):
    data.loc[::9, "y"] = np.nan
    with pytest.raises(gi.GlmInteractError, match="handles missing values"):
        gi.glm(formula, split(data))


def test_a_partition_of_whole_rates_keeps_its_exposure(data):
    exposure = np.where(np.arange(len(data)) < 0.4 * len(data), 1.0, data["t"])
    data = data.assign(exposure=exposure, rate=data["count"] / exposure)
    fits = fit_both("rate ~ B * d", data, family="poisson", var_weights="exposure", shares=[0.3])
    for fit in fits:
        cells = gi.effect_modification(fit, "d", "B").table.head(4)
        np.testing.assert_allclose(cells[["cases", "at_risk"]], data.groupby(["B", "d"])[["count", "exposure"]].sum())
