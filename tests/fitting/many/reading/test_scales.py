"""What fit_many refuses as not on a log scale, and all that it must not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glminteract as gi
from tests.data import assert_same
from tests.fitting.many.studies import SHEET, draw_counts, draw_logs, labelled

SHAPE = (300, 12)


def per_million(counts):
    return counts / counts.sum(axis=0) * 1e6


def with_gaps(values, rng, filler):
    return np.where(rng.random(SHAPE) < 0.1, filler, values)


UNLOGGED = {
    "counts": lambda rng: draw_counts(),
    "small counts": lambda rng: np.minimum(draw_counts(fold=0.01), 90),
    "counts of one mean": lambda rng: rng.poisson(50, SHAPE),
    "counts of even means": lambda rng: rng.poisson(rng.uniform(10, 1000, (300, 1)) * rng.gamma(20, 0.05, SHAPE)),
    "fractional counts": lambda rng: draw_counts() * rng.uniform(0.9, 1.1, SHAPE),
    "counts per million": lambda rng: per_million(draw_counts()),
    "intensities": lambda rng: 2 ** (draw_logs() + 16),
    "intensities with gaps": lambda rng: with_gaps(2 ** draw_logs(), rng, np.nan),
    "intensities with zeros": lambda rng: with_gaps(2 ** draw_logs(), rng, 0),
    "less a background": lambda rng: 2 ** draw_logs() - rng.normal(30, 10, SHAPE),
    "logs with zeros for missing": lambda rng: with_gaps(draw_logs() + 16, rng, 0),
    "small logs with zeros for missing": lambda rng: with_gaps(draw_logs(), rng, 0),
}
ORDINARY = {
    "logs": lambda rng: draw_logs(),
    "large logs with gaps": lambda rng: with_gaps(draw_logs() + 22, rng, np.nan),
    "logs with an outlier": lambda rng: np.where(np.arange(3600).reshape(SHAPE) == 7, 999, draw_logs()),
    "rounded logs": lambda rng: draw_logs().round(),
    "log counts": lambda rng: np.log2(draw_counts(fold=0.05) + 1),
    "log counts with silent genes": lambda rng: np.log2(draw_counts() * (rng.random((300, 1)) < 0.5) + 1),
    "log CPM of shallow libraries": lambda rng: np.log2(per_million(draw_counts(fold=0.01)) + 1),
    "log CPM with a prior count": lambda rng: np.log2(per_million(draw_counts() + 0.5)) - 8,
    "z-scores": lambda rng: rng.normal(size=SHAPE),
    "M values": lambda rng: rng.choice([-4, 3], (300, 1)) + rng.standard_t(3, SHAPE),
    "proportions": lambda rng: with_gaps(rng.beta(0.5, 5, SHAPE), rng, 0),
    "percentages": lambda rng: with_gaps(100 * rng.beta(0.5, 3, SHAPE), rng, 0),
    "cycle thresholds": lambda rng: rng.uniform(15, 42, (300, 1)) + rng.normal(size=SHAPE),
    "dosages": lambda rng: rng.binomial(2, 0.3, SHAPE),
    "ratings": lambda rng: rng.binomial(10, 0.7, SHAPE),
    "large and symmetric": lambda rng: rng.normal(0, 500, SHAPE),
    "far from zero": lambda rng: 1e6 + draw_logs(),
    "of many levels and one spread": lambda rng: rng.uniform(100, 2000, (300, 1)) + rng.normal(0, 10, SHAPE),
    "a few of different units": lambda rng: rng.normal(1, 0.1, (4, 12)) * [[1], [20], [300], [4000]],
}


@pytest.mark.parametrize("kind", UNLOGGED)
def test_unlogged_values_are_refused_in_any_order(kind):
    values = UNLOGGED[kind](np.random.default_rng(0))
    for arranged in (values, values[np.argsort(np.nanmean(values, axis=1)), ::-1]):
        with pytest.raises(gi.GlmInteractError) as refusal:
            gi.fit_many("~ A", SHEET, arranged)
        assert all(remedy in str(refusal.value) for remedy in ('"log2"', '"none"', "gi.fit_counts"))
    assert_allclose(gi.fit_many("~ A", SHEET, values, transform="none").values, values)


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_values_are_never_refused(kind):
    for seed in range(3):
        fit = gi.fit_many("~ A", SHEET, ORDINARY[kind](np.random.default_rng(seed)))
        assert "fit_counts" not in repr(fit)


def test_whole_numbers_that_may_be_counts_draw_a_note():
    pressures = np.random.default_rng(0).normal(120, 4, SHAPE).round()
    assert "may be raw counts" in repr(gi.fit_many("~ A", SHEET, pressures))


def test_log2_takes_zeros_as_missing():
    logs = with_gaps(draw_logs(), np.random.default_rng(0), np.nan)
    fit = gi.fit_many("~ A", SHEET, np.nan_to_num(2**logs), transform="log2")
    expected = gi.compare(gi.fit_many("~ A", SHEET, logs), "A")
    assert_same(gi.compare(fit, "A"), expected)
    assert_same(gi.compare(fit, "A").exp(), expected.exp(base=2))
    assert f"Zeros ({np.isnan(logs).sum()}) count as missing" in repr(fit)


def test_values_of_weight_zero_are_not_judged():
    values = with_gaps(draw_logs() + 16, np.random.default_rng(0), 0)
    assert gi.fit_many("~ A", SHEET, values, weights=values > 0).values.isna().sum().sum() == np.sum(values == 0)


def test_bad_transforms_are_explained():
    with pytest.raises(gi.GlmInteractError, match="first for g0 in sample s0. A negative value"):
        gi.fit_many("~ A", SHEET, labelled(-draw_logs()), transform="log2")
    with pytest.raises(gi.GlmInteractError, match="Did you mean 'log2'"):
        gi.fit_many("~ A", SHEET, draw_logs(), transform="log")


def test_values_that_are_all_but_zero_bring_a_warning():
    values = 2 ** draw_logs()
    values[3, 4] = 1e-150
    with pytest.warns(UserWarning, match=r"Some values \(1\) are all but 0.* -498"):
        fit = gi.fit_many("~ A * B", SHEET, values, transform="log2")
    assert any("all but 0" in note for note in fit.notes)
