"""Residuals, variances and samples of many responses, against statsmodels on one response at a time."""

import numpy as np
import pytest
import statsmodels.api as sm

import glminteract as gi
from tests.output.plots.marks import caption, drawn, expression, marks, texts


@pytest.mark.parametrize("shape", [None, (12,), (8, 12)])
def test_residuals_and_samples_honour_weights_and_gaps(shape):
    samples, values = expression(8)
    values.iloc[0, 1] = values.iloc[2, 7] = np.nan
    weights = None if shape is None else np.random.default_rng(0).uniform(0.3, 3, shape)
    if shape:
        weights.flat[4] = 0
    samples.loc["s11", "A"] = None
    fit = gi.fit_many("~ A + B", samples, values, weights=weights, moderate=False)
    design, every = (
        gi.design("~ A + B", samples).matrix,
        np.broadcast_to(1 if shape is None else weights, (8, 12)),
    )
    residuals, scores = np.full((2, 8, 11), np.nan)
    for row, (y, w) in enumerate(zip(values.to_numpy()[:, :11], every[:, :11], strict=True)):
        kept = (w > 0) & ~np.isnan(y)
        root = np.sqrt(w[kept])
        one = sm.OLS(y[kept] * root, design.to_numpy()[kept] * root[:, None]).fit()
        residuals[row, kept], scores[row, kept] = (
            one.resid / root,
            one.get_influence().resid_studentized_internal,
        )
    present = values.columns[:11].isin(fit.residuals.columns)
    assert present.sum() == 11 - (shape == (12,))
    np.testing.assert_allclose(fit.residuals, residuals[:, present], atol=1e-10)
    scores = scores[:, present]
    expected = [
        np.isfinite(scores).sum(axis=0),
        np.nanmean(scores, axis=0),
        np.nanmean(scores**2, axis=0) ** 0.5,
    ]
    np.testing.assert_allclose(fit.samples[["n", "shift", "spread"]].T, expected, atol=1e-10)
    shown = marks(drawn(fit.plot, "residuals").axes[0], "data")[0].get_offsets()
    np.testing.assert_allclose(shown[:, 1], scores[np.isfinite(scores)], atol=1e-10)


def test_a_noisy_sample_stands_out_unless_its_weight_allows_for_it():
    samples, values = expression(600)
    values["s4"] += np.random.default_rng(1).normal(0, 1.5, 600)
    fit = gi.fit_many("~ A * B", samples, values)
    assert fit.samples["spread"].idxmax() == "s4" and fit.samples["stands_out"]["s4"]
    (ax,) = drawn(fit.plot, "samples").axes
    np.testing.assert_allclose(marks(ax, "data")[0].get_offsets()[:, 1], fit.samples["spread"])
    assert "s4" in [text.get_text() for text in ax.texts]
    assert marks(drawn(fit.plot, "residuals").axes[0], "data")[0].get_array().sum() == values.size
    weighted = gi.fit_many("~ A * B", samples, values, weights=np.where(samples.index == "s4", 0.05, 1))
    assert not weighted.samples["stands_out"].any()


def test_spreads_are_near_one_under_correlated_blocks():
    samples, values = expression(2000)
    block = np.arange(12) % 6
    values += np.random.default_rng(2).normal(0, 0.35, (2000, 6))[:, block]
    np.testing.assert_allclose(gi.fit_many("~ A * B", samples, values, block=block).samples["spread"], 1, atol=0.06)


@pytest.mark.parametrize("options", [{}, {"sample_weights": True}, {"block": np.arange(10) // 2, "correlation": 0.3}])
def test_a_sample_alone_in_its_cell_cannot_be_judged(options):
    samples, values = expression()
    fit = gi.fit_many("~ A * B", samples[:10], values, **options)
    table, verdict = fit.samples, " ".join(fit.checks()[-1].text().split())
    assert table["stands_out"].isna().tolist() == [False] * 9 + [True]
    assert verdict.endswith("cannot be checked: s9. No other sample's residuals stand out.")
    assert drawn(fit.plot, "samples").axes[0].get_xlim()[1] > 9
    assert table["spread"].isna().tolist() == [False] * 9 + [True] and not table["stands_out"].any()


@pytest.mark.parametrize("trend", [False, True])
def test_variances_with_their_prior(trend):
    samples, values = expression()
    values.iloc[-1] = 5
    fit = gi.fit_many("~ A * B", samples, values, trend=trend)
    table, figure = fit.responses[:-1], drawn(fit.plot)
    moderated = (fit.prior.df * table.variance_prior + 8 * table.variance) / (fit.prior.df + 8)
    np.testing.assert_allclose(table.variance_moderated, moderated)
    np.testing.assert_allclose(marks(figure.axes[0], "data")[0].get_offsets(), table[["mean", "variance"]])
    prior = table.sort_values("mean")[["mean", "variance_prior"]]
    np.testing.assert_allclose(marks(figure.axes[0], "prior")[0].get_xydata(), prior)
    assert "left out: 1." in caption(figure) and "60 responses, 12 samples" in repr(fit)


def test_without_moderation_there_is_no_prior():
    fit = gi.fit_many("~ A * B", *expression(), moderate=False)
    assert fit.responses["variance_prior"].isna().all() and "prior" not in texts(drawn(fit.plot))
    with pytest.raises(gi.GlmInteractError, match="Did you mean 'residuals'"):
        fit.plot("residual")
