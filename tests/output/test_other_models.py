"""Models without one mean get their own words, panels and reports."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel

import glminteract as gi
from tests.data import make_data, quiet
from tests.output.plots.marks import caption, drawn, marks

DATA = make_data().assign(grade=lambda data: pd.cut(data.y, [-9, -0.5, 0.7, 9], labels=["low", "mid", "high"]))


@pytest.fixture(scope="module")
def ordinal():
    with quiet():
        return OrderedModel.from_formula("grade ~ B * x", DATA, distr="logit").fit(method="bfgs", disp=0)


@pytest.fixture(scope="module")
def cox():
    with quiet():
        return smf.phreg("positive ~ B * x + A * B", DATA, status=DATA.z).fit()


def test_an_ordinal_model_speaks_of_cumulative_odds_and_of_each_grade(ordinal):
    prose = gi.interaction(ordinal, "B", "x").explain()
    assert "the cumulative odds of a higher level of grade are multiplied by" in prose and "low < mid < high" in prose
    assert all(f"the probability of grade = {grade} is" in prose for grade in ("low", "mid", "high"))
    assert "estimable" not in repr(gi.means(ordinal, "B")) + gi.means(ordinal, "B").explain()
    assert "left out" not in gi.report(ordinal).to_html()


def test_each_outcome_has_a_panel(ordinal):
    figure = drawn(gi.plot, ordinal, "x", "B")
    for ax, grade in zip(figure.axes, ("low", "mid", "high"), strict=True):
        x, y = marks(ax, "estimate")[1].get_data()
        table = gi.means(ordinal, "x", at={"x": x, "B": "v"}, scale="response").table
        np.testing.assert_allclose(y, table.loc[table["outcome"] == grade, "estimate"])
        assert ax.get_title("left") == f"outcome = {grade}" and x[0] == DATA.x[DATA.B == "v"].min()


def test_a_multinomial_model_names_its_base():
    with quiet():
        fit = smf.mnlogit("f ~ B", DATA).fit(disp=0)
    assert "The odds of f = 2 rather than 1 are" in gi.compare(fit, "B").explain()
    assert "log-odds of f against 1" in repr(gi.anova(fit))


def test_a_cox_model_is_drawn_as_hazard_ratios(cox):
    (ax,) = (figure := drawn(gi.plot, cox, "A", "B")).axes
    expected = gi.means(cox, ["B", "A"]).contrast("reference").exp().table["estimate"]
    np.testing.assert_allclose(np.ravel([line.get_ydata() for line in marks(ax, "estimate")]), [1, *expected])
    assert ax.get_ylabel() == "Hazard ratio of the event" and "Relative to A = a and B = u" in caption(figure)
    x, y = marks(drawn(gi.plot, cox, "x", "B").axes[0], "estimate")[0].get_data()
    slope = gi.slopes(cox, "x", "B").table["estimate"][0]
    np.testing.assert_allclose(np.log(y), slope * (x - x[np.argmin(abs(x - DATA.x[DATA.B == "u"].mean()))]), atol=1e-12)


def test_a_cox_report_gives_hazard_ratios_and_no_means(cox):
    page = gi.report(cox).to_html()
    assert "Ratio of hazard ratios (95% CI)" in page and "not estimable" not in page and "left out" not in page
