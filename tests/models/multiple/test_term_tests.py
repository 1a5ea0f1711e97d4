"""The default's tests of terms, where the likelihood ratio is too liberal."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import glminteract as gi
from tests.models.multiple.fits import cox, inflated, multinomial, sample, weighted_events

DATA = sample()


def term(fit, name="A:B", **options):
    return gi.anova(fit, term=name, **options).table.iloc[0]


def test_a_multinomial_term_of_few_events_gets_pearsons_test():
    pearson = stats.chi2_contingency(pd.crosstab(DATA.A, DATA.choice))
    row = term(multinomial(DATA, "A"), "A")
    assert (row.statistic, row.df) == (pytest.approx(pearson.statistic), pearson.dof)


def test_an_outcome_that_a_whole_stratum_lacks_adds_no_df():
    data = DATA.assign(choice=DATA.choice.mask((DATA.A == "c") & (DATA.choice == 9), 5))
    fit = multinomial(data)
    assert (term(fit).df, term(fit, inference="classical").df) == (3, 4)
    alike = multinomial(DATA[DATA.A != "b"].assign(choice=DATA.choice.mask(DATA.A == "c", 5)).astype({"A": str}))
    assert term(alike).status == "separated"


@pytest.mark.parametrize(
    ("fitter", "rows", "n", "p"),
    [(cox, 120, weighted_events(DATA[:120]), 5), (inflated, 240, (DATA.visits > 0).sum(), 6)],
)
def test_the_ratio_is_corrected_for_the_rows_that_inform_it(fitter, rows, n, p):
    fit = fitter(DATA[:rows])
    assert term(fit).statistic == pytest.approx(term(fit, test="lr").statistic * (1 - (p - 2 / 2 + 1) / n))
    assert "Bartlett" in str(gi.anova(fit))


def test_rare_events_count_twice_in_a_cox_model_as_in_a_poisson_one():
    fit = cox(DATA.assign(died=1 * (DATA.index < 24), time=DATA.time.mask(DATA.index >= 24, 99)))
    assert term(fit).statistic == pytest.approx(term(fit, test="lr").statistic * (1 - 5 / 48))


@pytest.mark.parametrize("fitter", [multinomial, cox, inflated])
def test_a_large_sample_gets_the_plain_ratio(fitter):
    fit = fitter(sample(n=1500), "B")
    np.testing.assert_equal(term(fit, "B").statistic, term(fit, "B", inference="classical").statistic)


def test_the_base_outcome_does_not_choose_the_test():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.integers(2, size=3000), "y": rng.choice(3, 3000, p=[0.1, 0.45, 0.45])})
    results = [gi.anova(smf.mnlogit("y ~ x", data.assign(y=y)).fit(disp=0)) for y in (data.y, 2 - data.y)]
    for result in results:
        assert "Likelihood-ratio" in str(result)
    assert results[0].table.statistic[0] == pytest.approx(results[1].table.statistic[0])
