"""The df of a planned study. Each is held to a study of that size, made of copies of the pilot."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import glminteract as gi
from tests.data import quiet


def split_plot(n_blocks):
    """Make blocks of six whole plots, which cross A with B, and each hold the three levels of C."""
    levels = [range(n_blocks), list("ab"), list("uvw"), list("xyz")]
    data = pd.MultiIndex.from_product(levels, names=["block", "A", "B", "C"]).to_frame(index=False)
    data["wp"] = np.arange(len(data)) // 3
    rng = np.random.default_rng(3)
    shared = 4 * rng.normal(size=n_blocks)[data["block"]] + rng.normal(size=6 * n_blocks)[data["wp"]]
    effects = (data["A"] == "a") * (1.5 * (data["B"] == "u") + 0.7 * (data["C"] == "x"))
    return data.assign(y=shared + effects + rng.normal(size=len(data)))


def mixed(formula, **options):
    def fit(data):
        with quiet():
            return smf.mixedlm(formula, data, **options).fit()

    return fit


def within(blocks):
    return 12 * (blocks - 1)


def between(blocks):
    return 5 * (blocks - 1)


NESTED = mixed("y ~ A * B * C", groups="block", re_formula="1", vc_formula={"wp": "0 + wp"})


@pytest.mark.parametrize(
    ("fit", "other", "df_of"),
    [
        (lambda data: gi.glm("y ~ A * B * C | wp", data), "C", within),
        (lambda data: gi.glm("y ~ A * B * C + factor(wp)", data), "C", within),
        (lambda data: gi.glm("y ~ A * B * C + factor(block)", data), "B", lambda blocks: 17 * (blocks - 1)),
        (lambda data: gi.glm("y ~ A * B * C", data), "B", lambda blocks: 18 * (blocks - 1)),
        (mixed("y ~ A * B * C", groups="wp"), "B", lambda blocks: 6 * (blocks - 1)),
        (mixed("y ~ A * B * C", groups="wp"), "C", within),
        (lambda data: mixed("y ~ A * B * C + block", groups="wp")(data.astype({"block": str})), "B", between),
        (lambda data: NESTED(data.astype({"wp": str})), "B", between),
    ],
)
def test_a_study_of_another_size_has_its_own_number_of_units(fit, other, df_of):
    fit = fit(split_plot(4))
    test = gi.anova(fit, type=3, term=f"A:{other}").table.iloc[0]
    assert test["df_resid"] == pytest.approx(df_of(4), rel=1e-3)
    blocks = np.array([2, 3, 4, 8])
    expected = stats.ncf.sf(stats.f.isf(0.05, 2, df_of(blocks)), 2, df_of(blocks), test["statistic"] * blocks / 2)
    np.testing.assert_allclose(gi.power(fit, "A", other, n=18 * blocks).table["power"], expected, rtol=1e-3)


@pytest.mark.parametrize("other", ["B", "C"])
@pytest.mark.parametrize("blocks", ["", "+ factor(block)", "| block", "+ factor(block) * C"])
def test_clusters_have_the_df_that_copies_of_them_would_have(other, blocks):
    def fit(data):
        return gi.glm(f"y ~ A * B + A * C {blocks}", data, cluster="wp")

    pilot = split_plot(3)
    copies = [pilot.assign(wp=pilot["wp"] + 100 * copy, block=pilot["block"] + 3 * copy) for copy in range(3)]
    larger = pd.concat(copies, ignore_index=True)
    small, large = (gi.anova(fit(data), type=3, term=f"A:{other}").table.iloc[0] for data in (pilot, larger))
    shift = 3 * 2 * small["statistic"] * (small["df_resid"] + 1) / small["df_resid"]
    expected = stats.ncf.sf(stats.f.isf(0.05, 2, large["df_resid"]), 2, large["df_resid"], shift)
    close = 3e-3 if blocks and other == "B" else 1e-3  # blocks that tie whole plots bend Hotelling's df off a line
    assert gi.power(fit(pilot), "A", other, n=len(larger)).table["power"][0] == pytest.approx(expected, rel=close)


def test_a_covariate_that_varies_between_and_within_subjects_allows_a_small_study():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(600) // 4})
    data["A"] = np.where(data["id"] % 2, "a", "b")
    data["x"] = rng.normal(size=150)[data["id"]] / 2 + rng.normal(size=600)
    data["y"] = rng.normal(size=150)[data["id"]] + 0.6 * data["x"] * (data["A"] == "a") + rng.normal(size=600)
    fit = mixed("y ~ A * x", groups="id")(data)
    test = gi.anova(fit, term="A:x").table.iloc[0]
    df = test["df_resid"] / 6 - 2
    expected = stats.ncf.sf(stats.f.isf(0.05, 1, df), 1, df, test["statistic"] / 6)
    assert gi.power(fit, "A", "x", n=100).table["power"][0] == pytest.approx(expected, abs=0.002)


def test_the_notes_count_the_units_and_the_events():
    data = split_plot(4).assign(k=3, years=2.0)
    assert "That is 12 levels of wp" in str(gi.power(gi.glm("y ~ A * C | wp", data), "A", "C", n=36))
    assert "That is 2.5 levels of block" in str(gi.power(gi.glm("y ~ A * C | block", data), "A", "C", n=45))
    assert "That is" not in str(gi.power(gi.glm("y ~ A * C + B", data), "A", "C", n=36))
    assert "108 events" in str(gi.power(gi.glm("k ~ A * C", data, "poisson", exposure="years"), "A", "C", n=36))


def test_the_notes_say_what_does_not_grow():
    data = split_plot(4)
    assert "the same levels of B" in str(gi.power(gi.glm("y ~ A * C + B", data), "A", "C"))
    assert "whole plots" in str(gi.power(gi.glm("y ~ factor(block) * A * B + C", data), "A", "B"))
    assert "every random factor" in str(gi.power(mixed("y ~ A * C", groups="wp")(data), "A", "C"))
