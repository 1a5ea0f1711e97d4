"""The conditional logit. Expected numbers are those of R's survival::clogit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.discrete.conditional_models import ConditionalLogit, ConditionalPoisson

import glminteract as gi
from tests.data import assert_same, quiet, using

INFERT = pd.read_csv(Path(__file__).parents[2] / "reference" / "data" / "infert.csv")
CLOSE = {"rtol": 2e-3, "atol": 1e-4}  # statsmodels' optimizer stops this close


def conditional(terms, data=INFERT, groups="stratum", **options):
    with quiet():
        return ConditionalLogit.from_formula(f"case ~ 0 + {terms}", data, groups=groups, **options).fit()


@pytest.mark.parametrize(
    ("groups", "expected", "ratio"),
    [("stratum", [-1.25658414, 0.759128024], 2.81403), ("pooled", [-1.46421022, 0.766908020], 3.74222)],
)
def test_one_case_or_several_in_a_group(groups, expected, ratio, engine):
    with using(engine):
        fit = conditional("sp * ind", INFERT.sample(frac=1, random_state=0), groups)
    result = gi.interaction(fit, "sp", "ind")
    np.testing.assert_allclose(result.table[["estimate", "std_error"]].iloc[0], expected, **CLOSE)
    assert gi.anova(fit, term="sp:ind", test="lr").table.statistic[0] == pytest.approx(ratio, abs=1e-5)
    assert result.exp().table.scale[0] == "odds ratio"
    odds = np.exp([fit.params["sp"], fit.params["ind"], fit.params.sum()])
    assert gi.additive_interaction(fit, "sp", "ind").table.estimate[0] == pytest.approx(odds @ [-1, -1, 1] + 1)
    assert "left out" not in str(gi.report(fit))


def test_an_offset_is_used():
    exposed = np.repeat([[1, 0], [0, 1], [1, 1]], [9, 3, 5], axis=0).ravel()
    pairs = pd.DataFrame({"case": [1, 0] * 17, "stratum": np.arange(34) // 2, "exposed": exposed})
    shifted = conditional("exposed", pairs, offset=0.5 * exposed)
    assert gi.slopes(shifted, "exposed").table.estimate[0] == pytest.approx(np.log(3) - 0.5, abs=1e-3)


def test_what_the_groups_absorb_is_not_estimable_and_groups_of_one_outcome_add_nothing():
    data = INFERT.assign(case=INFERT.case.mask(INFERT.stratum <= 3, 0))
    with quiet():
        model = ConditionalLogit.from_formula("case ~ 0 + sp * age", data, groups="stratum")
        # The true Hessian is singular, so that rounding decides whether statsmodels returns a result.
        model.hessian = lambda params: -np.eye(3)
        fit = model.fit()
    clean = conditional("sp + sp:age", data[data.stratum > 3])
    assert set(gi.slopes(fit, "age").table.reason) == {"the groups absorb effects of age"}
    assert_same(*(gi.interaction(each, "sp", "age") for each in (fit, clean)), **CLOSE)
    assert "add nothing: 3 of 83" in gi.as_model(fit).notes[0]
    assert gi.means(fit, "sp").table.estimate.isna().all()
    with pytest.raises(gi.GlmInteractError, match="no probability"):
        gi.means(fit, "sp", scale="response")


def test_an_exposure_of_cases_alone_is_separated():
    data = INFERT.assign(rare=INFERT.case * (INFERT.stratum <= 4))
    fit = conditional("rare + sp", data)
    row = gi.slopes(fit, "rare").table.iloc[0]
    assert (row.estimate, row.reason) == (np.inf, "the cases of some groups are predicted perfectly by rare")
    assert_same(gi.slopes(fit, "sp"), gi.slopes(conditional("sp", data[data.stratum > 4]), "sp"), **CLOSE)


def test_conditional_poisson_is_pointed_to_the_same_model():
    with quiet():
        fit = ConditionalPoisson.from_formula("case ~ 0 + sp", INFERT, groups="stratum").fit()
    with pytest.raises(gi.GlmInteractError, match="effect for each group"):
        gi.as_model(fit)
