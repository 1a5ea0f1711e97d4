"""Subgroups where the treatment starts at some time, and where rows are stretches of follow-up."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glminteract as gi
from tests.data import quiet


def make_panel(n_units=60, n_periods=6):
    """The treatment does nothing. Subgroup A has a course of its own, and men a gap that varies by unit."""
    rng = np.random.default_rng(0)
    unit, t = np.divmod(np.arange(n_units * n_periods), n_periods)
    data = pd.DataFrame({"unit": unit, "t": t, "year": 2000 + t, "treated": unit % 2, "post": 1 * (t >= 3)})
    data["g"], data["did"] = np.where(unit < n_units // 2, "A", "B"), data.treated * data.post
    data["cohort"], data["side"] = unit % 3, np.where((unit + t) % 2, "left", "right")
    data["staggered"] = 1 * ((data.cohort > 0) & (t > 1 + data.cohort))
    data = data.merge(pd.DataFrame({"sex": ["f", "m"]}), how="cross")
    level, gap = rng.normal(size=(2, n_units))[:, data.unit]
    data["y"] = level + (data.g == "A") * data.t + (data.sex == "m") * gap + rng.normal(size=len(data)) / 2
    return data


PANEL = make_panel()


def words(shown):
    return " ".join(str(shown).split())


def mixed(formula, data):
    with quiet():
        return smf.mixedlm(formula, data, groups="unit").fit()


@pytest.mark.parametrize("name", ["g", "sex"])
@pytest.mark.parametrize("arm", ["did", "staggered"])
@pytest.mark.parametrize("right", ["| unit + t", "| t + unit", "+ C(unit) + C(t)"])
@pytest.mark.parametrize("options", [{}, {"cluster": "unit"}])
def test_a_panels_subgroups_have_their_own_fits_effects(name, arm, right, options):
    result = gi.subgroups(f"y ~ {arm} {right}", PANEL, arm, name, **options)
    fits = [smf.ols(f"y ~ {arm} + C(unit) + C(t)", rows).fit() for _, rows in PANEL.groupby(name)]
    assert_allclose(result.table["estimate"][1:], [fit.params[arm] for fit in fits])
    assert f"For {name}, each subgroup has its own effects of" in words(result)
    assert "its own controls" in result.explain()


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("treated + post", {}),
        ("treated + factor(year)", {}),
        ("treated + year", {}),
        ("C(t)", {"cluster": "unit"}),
        ("t", {"cluster": "unit"}),
    ],
)
def test_so_do_those_without_effects_of_units(right, options):
    table = gi.subgroups(f"y ~ did + {right}", PANEL, "did", "g", **options).table
    fits = [smf.ols(f"y ~ did + {right.replace('factor', 'C')}", rows).fit() for _, rows in PANEL.groupby("g")]
    assert_allclose(table["estimate"][1:], [fit.params["did"] for fit in fits])


def test_a_stepped_wedges_subgroups_have_their_own_periods():
    table = gi.subgroups("y ~ staggered + C(t)", PANEL, "staggered", "g", fitter=mixed).table
    fit = mixed("y ~ C(t) * g + g:staggered", PANEL)
    assert_allclose(table["estimate"][1:], fit.params[["g[A]:staggered", "g[B]:staggered"]], atol=1e-4)


@pytest.mark.parametrize("right", ["| unit + t", "+ factor(unit) + factor(t)", "+ factor(unit) | t"])
def test_a_large_panel_is_split_within_its_units(right):
    data = make_panel(n_units=6000, n_periods=4).sample(frac=0.9, random_state=0)
    data["sex"] = data.sex.where(data.index % 50 > 0)
    table = gi.subgroups(f"y ~ did {right}", data, "did", "sex", cluster="unit").table
    fits = [gi.glm("y ~ did | unit + t", rows) for _, rows in data.groupby("sex")]
    assert_allclose(table["estimate"][1:], [fit.params["did"] for fit in fits])
    assert table["p_interaction"][1:].notna().all()


def test_cohorts_without_controls_share_the_periods_and_say_so():
    result = gi.subgroups("y ~ staggered | unit + t", PANEL, "staggered", "cohort")
    columns = {f"in_{cohort}": PANEL.staggered * (PANEL.cohort == cohort) for cohort in (1, 2)}
    fit = smf.ols("y ~ in_1 + in_2 + C(unit) + C(t)", PANEL.assign(**columns)).fit()
    assert_allclose(result.table["estimate"][2:], fit.params[["in_1", "in_2"]])
    assert result.table["status"][1] == "not_estimable"
    assert "all are assumed to share the effects of t" in words(result)


def test_a_balanced_covariate_within_clusters_stays_shared():
    pairs = PANEL[(PANEL.t < 2) & (PANEL.sex == "f")].assign(arm=lambda rows: (rows.t + rows.unit // 2) % 2)
    result = gi.subgroups("y ~ arm + side", pairs, "arm", "g", cluster="unit")
    assert_allclose(result.table["estimate"], gi.subgroups("y ~ arm + side", pairs, "arm", "g").table["estimate"])
    assert "own effects" not in words(result)


def test_products_with_the_visits_stay_before_the_bar():
    data = PANEL[PANEL.sex == "f"].assign(site=lambda rows: rows.unit % 5)
    table = gi.subgroups("y ~ treated * t | site", data, "treated", "g", cluster="unit", at={"t": 5}).table
    fit = smf.ols("y ~ g / t + g:treated + g:treated:t + C(site)", data).fit()
    expected = [fit.params[f"g[{g}]:treated"] + 5 * fit.params[f"g[{g}]:treated:t"] for g in "AB"]
    assert_allclose(table["estimate"][1:], expected)


@pytest.mark.parametrize("arm", ["treated", "C(treated)"])
def test_arms_that_are_tied_at_the_baseline_stay_so(arm):
    table = gi.subgroups(f"y ~ t + t:{arm}", PANEL, "treated", "g", at={"t": 5}).table
    fits = [smf.ols("y ~ t + t:treated", rows).fit() for _, rows in PANEL.groupby("g")]
    assert_allclose(table["estimate"][1:], [5 * fit.params["t:treated"] for fit in fits])


def test_a_fitter_never_sees_the_rows_without_a_subgroup():
    data = PANEL.assign(g=PANEL.g.where(PANEL.unit > 0))
    result = gi.subgroups("y ~ treated + t", data, "treated", ["g", "sex"], fitter=mixed)
    complete = gi.subgroups("y ~ treated + t", data.dropna(), "treated", "g", fitter=mixed).table
    assert_allclose(result.table["estimate"][1:3], complete["estimate"][1:])
    assert result.table[["n_treated", "n_control"]][3:].sum().sum() == len(data)
    assert "Rows dropped for a missing g: 12." in words(result)


@pytest.mark.parametrize("right", ["treated * band", "treated + band"])
def test_clusters_leave_bands_of_follow_up_their_person_time(right):
    rng = np.random.default_rng(1)
    data = PANEL[PANEL.sex == "f"].assign(band=lambda rows: "b" + rows.t.astype(str))
    data = data.assign(years=rng.uniform(1, 2, len(data)) * (6 - data.t), events=rng.poisson(5, len(data)))
    options = {"family": "poisson", "exposure": "years", "scale": "response"}
    plain, clustered = (
        gi.subgroups(f"events ~ {right}", data, "treated", "g", cluster=cluster, **options).table
        for cluster in (None, "unit")
    )
    assert_allclose(clustered["estimate"], plain["estimate"])
