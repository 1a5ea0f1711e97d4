"""Intervals where the values that the test accepts lie in several pieces, or the statistic jumps."""

import numpy as np
import pytest

import glminteract as gi
from glminteract.inference.likelihood.fits.scanning import outermost_end
from tests.inference.likelihood.oracles import ENDS, Z, cell_score, quiet_glm, table_fit

PIECES = "separate pieces"


def measures(events, trials, link="logit", **options):
    fit = table_fit(events, trials, link=link)
    return gi.additive_interaction(fit, "arm", "site", **options).table.set_index("measure")


def index_score(events, trials, index):
    """The size of the score statistic of a synergy index of risks, which is linear in them once multiplied out."""
    return abs(cell_score(events, trials, [2 * index - 1, -index, -index, 1], 0))


@pytest.mark.parametrize(("events", "trials"), [([36, 16, 0, 2], [206, 103, 3, 4]), ([10, 14, 0, 3], [100, 100, 5, 9])])
def test_an_accepted_null_in_another_piece_gives_the_hull(events, trials):
    index = measures(events, trials).loc["synergy_index"]
    assert index["estimate"] < 0
    assert index["p_value"] > 0.05
    assert index[ENDS].tolist() == [-np.inf, np.inf]
    assert "converge" not in index["reason"]


def test_a_rejected_null_between_the_pieces_ends_the_interval_with_a_reason():
    events, trials = [10, 12, 13, 40], [100] * 4
    index = measures(events, trials, link="log").loc["synergy_index"]
    assert index_score(events, trials, -50) < Z
    assert index["p_value"] < 0.05
    assert index_score(events, trials, index["conf_low"]) == pytest.approx(Z, abs=1e-4)
    assert index["conf_high"] == np.inf
    assert PIECES in index["reason"]


def test_one_piece_has_no_such_reason():
    assert not measures([10, 30, 30, 90], [200] * 4)["reason"].any()


def test_a_negative_index_in_a_large_sample_has_an_interval_or_a_reason():
    events, trials = [2000, 3000, 3000, 1600], [10000] * 4
    index = measures(events, trials, link="log").loc["synergy_index"]
    assert index["estimate"] == pytest.approx(-0.2)
    assert [index_score(events, trials, end) for end in index[ENDS]] == pytest.approx([Z, Z], abs=1e-3)
    classical = measures(events, trials, link="log", inference="classical").loc["synergy_index"]
    assert np.isnan(classical["conf_low"])
    assert "negative" in classical["reason"]


def test_an_empty_reference_cell_leaves_the_index_its_test_and_interval():
    events, trials = [0, 5, 6, 2], [8, 12, 12, 8]
    table = measures(events, trials, link="log")
    assert table["p_value"].notna().all()
    assert table[ENDS].notna().all(axis=None)
    ends = table.loc["synergy_index", ENDS]
    assert [index_score(events, trials, end) for end in ends] == pytest.approx([Z, Z], abs=1e-3)


def test_an_end_is_the_estimate_where_the_statistic_jumps_there():
    """The reference cell's odds are infinite, so RERI is 1. To be less, the other cells must change their order."""
    reri = measures([30, 35, 0, 4], [30, 100, 5, 5]).loc["reri"]
    assert reri["conf_low"] == reri["estimate"] == 1


def test_a_risk_of_one_under_the_log_link_has_an_interval_up_to_one():
    fit = table_fit([0, 2, 5, 12], [8, 5, 5, 12], link="log")
    full = gi.means(fit, ["site", "arm"], scale="response").table.iloc[2:]
    assert full["conf_low"].tolist() == pytest.approx([5 / (5 + Z**2), 12 / (12 + Z**2)], abs=1e-4)
    assert full["conf_high"].tolist() == pytest.approx([1, 1])


def test_an_index_of_zero_over_zero_has_no_finite_end():
    """Three cells have no events, so the separate effects may sum to 0, and large values of both signs are accepted."""
    fit = quiet_glm("y ~ a * b", {"a": list("0101"), "b": list("0011"), "y": [0, 0, 0, 2]}, "poisson")
    assert gi.additive_interaction(fit, "a", "b").table.loc[2, ENDS].tolist() == [-np.inf, np.inf]


def test_an_index_without_an_estimate_takes_no_sign_from_reri():
    """RERI is positive here, but the separate effects sum to less than 0, so the index is below 1."""
    (answer,) = gi.additive_interaction(table_fit([20, 5, 2, 12], [20, 12, 8, 12]), "arm", "site")._answers
    reri, _, index = answer.pivot.statistic(None)[:, 0]
    assert reri > Z
    assert index == pytest.approx(-reri)


@pytest.mark.parametrize(
    ("tested", "found", "expected"),
    [({}, 1.0, (6, False)), ({}, np.nan, (6, False)), ({2.0: 1.0}, 6.0, (1, True)), ({2.0: 1.0}, 1.0, (1, True))],
)
def test_a_scan_finds_the_outermost_end_short_of_a_rejected_null(tested, found, expected):
    def excess(values):  # accepts up to 1, and from 3 to 6
        return np.minimum(values - 1, np.abs(values - 4.5) - 1.5)

    end = outermost_end(excess, 0.0, found, tested | {0.0: -1.0}, unit=1.0)
    assert (end.value, end.leaves_out) == (pytest.approx(expected[0]), expected[1])
