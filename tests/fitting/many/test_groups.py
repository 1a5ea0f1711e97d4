"""A response that lacks a whole cell."""

import numpy as np
import pytest

import glminteract as gi
from tests.fitting.many.studies import SHEET, draw_logs, labelled


@pytest.fixture
def fit():
    values = labelled(draw_logs(30))
    values.iloc[0, 9:] = values.iloc[1, :6] = values.iloc[2, 3:9] = values.iloc[3, [0, 4]] = np.nan
    return gi.fit_many("~ A * B + batch", SHEET.assign(batch=list("xyz") * 4), values)


def test_the_reason_names_the_cells_that_each_row_needs(fit):
    lacking = ["A = b and B = v", "A = a", "A = a and B = v or where A = b and B = u"]
    expected = [*(f"the response has no values where {cell}" for cell in lacking), ""]
    assert gi.interaction(fit, "A", "B").table["reason"][:4].tolist() == expected
    assert gi.anova(fit, term="A:B")["reason"][:4].tolist() == expected
    within = gi.compare(fit, "B", by="A").table.set_index(["response", "A"])["reason"]
    assert within["g0", "a"] == "" and within["g2", "a"].endswith("values where A = a and B = v")


def test_observed_values_are_counted_by_cell(fit):
    counts = fit.n_observed()
    assert counts.columns.tolist() == [("a", "u"), ("a", "v"), ("b", "u"), ("b", "v")]
    assert counts[:4].to_numpy().tolist() == [[3, 3, 3, 0], [0, 0, 3, 3], [3, 0, 0, 3], [2, 2, 3, 3]]
    assert fit.n_observed("batch").loc["g3"].to_dict() == {"x": 3, "y": 3, "z": 4}


def test_a_slope_without_values_has_no_cell_to_name():
    values = draw_logs(30)
    values[0, 1:] = np.nan
    fit = gi.fit_many("~ x", SHEET.assign(x=range(12)), values)
    assert gi.slopes(fit, "x").table["reason"][0] == "the response has no values in the samples that it needs"
    with pytest.raises(gi.GlmInteractError, match="no factor"):
        fit.n_observed()
