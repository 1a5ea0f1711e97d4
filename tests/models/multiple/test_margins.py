"""Strata and matched sets leave a modifier's own effect open, whether or not the formula lists it."""

import numpy as np
import pytest
from statsmodels.discrete.conditional_models import ConditionalLogit

import glminteract as gi
from tests.data import assert_same, quiet, using
from tests.models.multiple.fits import cox, sample

DATA = sample().assign(m=lambda data: 1 * (data.B == "v"), e=lambda data: 1 * (data.x > data.x.median()))


@pytest.mark.parametrize(
    ("terms", "modifier"), [("e + e:m", "m"), ("e + e:B", "B"), ("e + I(e * m)", "m"), ('e + I(e * (B == "v"))', "B")]
)
def test_strata_absorb_a_modifier_however_it_is_written(terms, modifier, engine):
    with using(engine):
        fit, full = cox(DATA, terms, strata="B"), cox(DATA, f"e * {modifier}", strata="B")
    assert set(gi.additive_interaction(fit, "e", modifier).table.status) == {"not_estimable"}
    assert set(gi.compare(fit, modifier, "e").table.reason) == {f"the strata absorb effects of {modifier}"}
    assert_same(gi.compare(fit, "e", modifier), gi.compare(full, "e", modifier), rtol=1e-5)
    row = gi.interaction(fit, "e", modifier).table.iloc[0]
    np.testing.assert_allclose([row.estimate, row.std_error], [fit.params[1], fit.bse[1]], 1e-5)
    assert "forces" not in str(gi.audit(fit))


def test_matched_sets_absorb_a_number_behind_a_transform():
    data = DATA.assign(age=20 + DATA.g)
    with quiet():
        fit = ConditionalLogit.from_formula("z ~ 0 + e + e:np.log(age)", data, groups="g").fit()
    assert set(gi.slopes(fit, "age", "e").table.status) == {"not_estimable"}
    effect = gi.compare(fit, "e", at={"age": 30}).table.estimate[0]
    assert effect == pytest.approx(fit.params @ [1, np.log(30)], abs=5e-3)  # where statsmodels' optimizer stops


def test_only_the_levels_that_no_stratum_compares_are_left_open():
    fit = cox(DATA, "e + e:A", strata=(DATA.A == "c").to_numpy())
    assert gi.compare(fit, "A", at={"e": 1}).table.status.tolist() == ["ok", "not_estimable", "not_estimable"]


def test_the_periods_of_split_follow_up_are_absorbed_without_strata():
    late = DATA.time > 1
    fit = cox(DATA.assign(late=1 * late), "e + e:late", entry=np.where(late, 1.05, 0))
    assert gi.compare(fit, "late", "e").table.status.tolist() == ["not_estimable"] * 2


def test_a_modifier_that_varies_within_strata_keeps_the_formulas_form():
    fit = cox(DATA, "e + e:m", strata="A")
    assert gi.compare(fit, "m", "e").table.status.tolist() == ["fixed", "ok"]
