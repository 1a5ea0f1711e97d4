"""What the data do not determine gets no confident number, and the rest is that of a fit without those rows."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.duration.hazard_regression import PHRegResults

import glminteract as gi
from glminteract.models.multiple.multinomial import Multinomial
from tests.data import assert_same, quiet
from tests.models.multiple.fits import BFGS, cox, in_cell, inflated, multinomial, ordinal, sample

DATA = sample()
CLOSE = {"rtol": 1e-3, "atol": 1e-5}
WALD = ["estimate", "std_error"]


def without(data, cell):
    """Drop a cell, and name the others, so that a model of full rank fits them."""
    return data[~cell].assign(cell=data.A + data.B)


@pytest.mark.parametrize("fitter", [ordinal, multinomial, inflated])
def test_an_empty_cell_spoils_only_its_own_rows(fitter):
    data = without(DATA, in_cell(DATA))
    fit, clean = fitter(data, "A * B + x"), fitter(data, "cell + x")
    table = gi.means(fit, ["A", "B"], scale="response").table
    assert set(table[in_cell(table)].reason) == {"no rows with A = c and B = v"}
    assert table[in_cell(table)].estimate.isna().all()
    assert_same(table[~in_cell(table)], gi.means(clean, "cell", scale="response"), **CLOSE)
    assert gi.anova(fit, term="A:B").table.df[0] == (2 if fitter is multinomial else 1)


@pytest.mark.parametrize(("a", "b", "level", "distr"), [("a", "u", "no", "logit"), ("c", "v", "high", "probit")])
def test_a_cell_at_one_end_of_an_ordinal_scale(a, b, level, distr):
    cell = in_cell(DATA, a, b)
    fit = ordinal(DATA.assign(grade=DATA.grade.mask(cell, level)), distr=distr)
    table = gi.means(fit, ["A", "B"], scale="response").table
    own = table[in_cell(table, a, b)]
    assert own.estimate.tolist() == (own.outcome == level).tolist()
    assert set(own.status) == {"separated"}
    clean = ordinal(without(DATA, cell), "cell", distr=distr)
    assert_same(table[~in_cell(table, a, b)], gi.means(clean, "cell", scale="response"), **CLOSE)
    row = gi.compare(fit, "B", at={"A": a}, scale="link").table.iloc[0]
    assert (row.estimate, row.reason) == (np.inf, f"grade is always {level} where A = {a} and B = {b}")
    assert gi.audit(fit).cells("A:B").query("status == 'separated'")[["A", "B"]].to_numpy().tolist() == [[a, b]]
    assert gi.anova(fit, term="A:B").table.p_value[0] < 1e-4
    assert gi.anova(fit, term="A:B", test="wald").table.status[0] == "separated"


def test_an_ordinal_scale_that_a_number_splits_perfectly():
    fit = ordinal(DATA.head(40), "y")
    assert gi.slopes(fit, "y").table.std_error.isna().all()
    assert "predicted perfectly by y" in gi.audit(fit).findings[0].message


def test_a_level_without_rows_is_left_out():
    data = DATA[DATA.grade != "low"]
    clean = ordinal(data.assign(grade=data.grade.cat.remove_unused_categories()))
    result = gi.means(ordinal(data), "A", scale="response")
    assert_same(result, gi.means(clean, "A", scale="response"), **CLOSE)
    assert "No row has grade = low" in str(result)


@pytest.mark.parametrize("absent", [[2], [9], [2, 9]])
def test_outcomes_that_never_occur_in_a_cell(absent):
    data = DATA.assign(choice=DATA.choice.mask(in_cell(DATA) & DATA.choice.isin(absent), 5))
    fit = multinomial(data, options={"disp": 0})
    table = gi.means(fit, ["A", "B"], scale="response").table
    counts = pd.crosstab(data.choice, [data.A, data.B])
    shares = (counts / counts.sum()).to_numpy()
    errors = np.sqrt(shares * (1 - shares) / counts.sum().to_numpy()).ravel()
    np.testing.assert_allclose(table.estimate, shares.ravel(), atol=1e-8)
    np.testing.assert_allclose(table.std_error, np.where(errors > 0, errors, np.nan), rtol=1e-6)
    assert f"choice is never {absent[0]} where A = c and B = v" in table.reason[errors == 0].iloc[0]
    assert gi.compare(fit, "B", at={"A": "c"}, scale="link").table.estimate.iloc[0] == pytest.approx(
        np.inf if 2 in absent else np.log(counts.c.v[5] / counts.c.v[2] / counts.c.u[5] * counts.c.u[2])
    )


def test_a_cell_of_zeros():
    cell = in_cell(DATA)
    data = DATA.assign(visits=DATA.visits.mask(cell, 0))
    table = gi.means(inflated(data), ["A", "B"], scale="response").table
    assert table.iloc[-1][["estimate", "reason"]].tolist() == [0, "visits is all zeros where A = c and B = v"]
    assert_same(table[:-1], gi.means(inflated(without(DATA, cell), "cell"), "cell", scale="response"), **CLOSE)
    # With its own inflation, the cell's zeros could come from either part.
    both = gi.means(inflated(data, exog_infl=patsy.dmatrix("A * B", data)), ["A", "B"]).table
    assert both.std_error.isna().tolist() == in_cell(both).tolist()
    assert both.estimate[5:6].isna().all()
    extra = gi.means(inflated(data, "x", exog_infl=patsy.dmatrix("A * B", data)), ["A", "B"], scale="response").table
    assert extra.iloc[-1][["estimate", "status"]].tolist() == [0, "separated"]


def test_an_empty_cell_of_the_inflation():
    data = DATA[~in_cell(DATA)]
    table = gi.means(inflated(data, "A + B", exog_infl=patsy.dmatrix("A * B", data)), ["A", "B"]).table
    assert table.status.tolist() == ["ok"] * 11 + ["not_estimable"]
    assert table.reason[11] == "no rows with A = c and B = v"


@pytest.mark.parametrize("kind", [sm.ZeroInflatedPoisson, sm.ZeroInflatedNegativeBinomialP])
def test_counts_without_extra_zeros_give_the_poisson_model(kind):
    data = DATA.assign(visits=np.random.default_rng(0).binomial(8, 0.5, len(DATA)))
    result = gi.slopes(inflated(data, "B * x", kind=kind), "x", "B")
    poisson = gi.glm("visits ~ B * x", data, "poisson")
    assert_same(result, gi.slopes(poisson, "x", "B", inference="classical"), **CLOSE)
    assert "inflation is estimated as 0" in " ".join(str(result).split())


@pytest.mark.parametrize(("a", "b"), [("a", "u"), ("c", "v")])
def test_a_cell_without_events(a, b):
    cell = in_cell(DATA, a, b)
    fit = cox(DATA.assign(died=DATA.died.mask(cell, 0)), "A * B + x", {"method": "bfgs"}, ties="efron")
    row = gi.compare(fit, "B", at={"A": a}).table.iloc[0]
    assert row.estimate == (np.inf if b == "u" else -np.inf)
    assert row.reason == f"there are no events where A = {a} and B = {b}"
    clean = cox(without(DATA, cell), "cell + x", ties="efron")
    assert_same(gi.compare(fit, "B", at={"A": "b"}), gi.compare(clean, "cell", at={"cell": ["bu", "bv"]}), **CLOSE)
    assert gi.additive_interaction(fit, "A", "B").table.std_error[3:].isna().all()


def test_a_monotone_likelihood_is_the_stratified_model():
    data = DATA.assign(late=1 * (DATA.time > 2))
    fit = cox(data, "late + x", {"method": "bfgs"})
    row = gi.slopes(fit, "late").table.iloc[0]
    assert (row.estimate, row.reason) == (-np.inf, "the order of the events is predicted perfectly by late")
    assert_same(gi.slopes(fit, "x"), gi.slopes(cox(data, "x", strata="late"), "x"), **CLOSE)


def test_to_name_the_strata_is_answered_with_a_word_on_them():
    with pytest.raises(gi.GlmInteractError, match="the same in all strata"):
        gi.slopes(cox(DATA, "x", strata="A"), "x", by="A")


def test_a_term_that_the_strata_absorb():
    fit, clean = cox(DATA, "A * x", strata="A"), cox(DATA, "x + A:x", strata="A")
    table = gi.compare(fit, "A").table
    assert set(table.status) == {"not_estimable"}
    assert set(table.reason) == {"the strata absorb effects of A"}
    assert_same(gi.slopes(fit, "x", "A"), gi.slopes(clean, "x", "A"), **CLOSE)
    for test in ("lr", "wald"):
        tests = gi.anova(fit, test=test).table.set_index("term")
        assert tests.df.to_dict() == {"A": 0, "x": 1, "A:x": 2}
        assert tests.statistic["A:x"] == pytest.approx(gi.anova(clean, term="A:x", test=test).table.statistic[0])
    assert not gi.audit(fit).ok


def test_a_number_that_differs_only_in_rows_that_are_never_at_risk():
    is_early = DATA.index < 10
    data = DATA.assign(time=DATA.time.mask(is_early, 0.01), died=DATA.died.mask(is_early, 0), w=0.37 + is_early)
    fit = cox(data, "w + x")
    assert gi.slopes(fit, "w").table.reason[0] == "the rows at risk at each event do not differ in w"
    assert_same(gi.slopes(fit, "x"), gi.slopes(cox(data, "x"), "x"), **CLOSE)


@pytest.mark.parametrize(
    ("fitter", "more"),
    [(ordinal, {}), (multinomial, {}), (cox, {}), (inflated, {"kind": sm.ZeroInflatedNegativeBinomialP})],
)
def test_a_fit_that_stopped_short_is_taken_to_its_maximum(fitter, more):
    fit = fitter(DATA, "A * x", {"method": "nm", "maxiter": 20, "disp": 0}, **more)
    with pytest.warns(gi.DesignWarning, match="stopped short"):
        slopes = gi.slopes(fit, "x", "A")
    assert "from a refit" in " ".join(str(slopes).split())
    assert_same(slopes, gi.slopes(fitter(DATA, "A * x", BFGS, **more), "x", "A"), WALD, **CLOSE)


def test_a_likelihood_without_a_reachable_maximum_has_no_errors():
    """Equal counts push a generalized Poisson to the edge of its support."""
    fit = inflated(DATA.assign(visits=3 * DATA.z), "B", {"maxiter": 5, "disp": 0}, sm.ZeroInflatedGeneralizedPoisson)
    with pytest.warns(gi.DesignWarning, match="No maximum was found"):
        assert gi.means(fit, "B").table.std_error.isna().all()


def test_counts_that_are_all_zero_but_for_one_level_of_a_number():
    fit = inflated(DATA.assign(visits=DATA.visits * DATA.z), "z")
    assert gi.slopes(fit, "z", scale="link").table.estimate[0] == np.inf
    assert "a zero is predicted perfectly by z" in gi.audit(fit).findings[0].message


def test_a_level_direction_that_no_gap_explains_is_not_estimable(monkeypatch):
    monkeypatch.setattr(Multinomial, "rays", lambda self, coordinates, directions: np.zeros((1, directions.shape[1])))
    data = DATA[~in_cell(DATA, "b", "v")].assign(choice=DATA.choice.mask(in_cell(DATA), 2))
    table = gi.compare(multinomial(data), "B", "A", scale="link").table
    assert table.status.tolist() == ["ok", "not_estimable", "not_estimable"] * 2


@pytest.mark.parametrize("is_clustered", [False, True])
def test_the_code_of_a_missing_answer_is_no_outcome(is_clustered):
    def fit(data):
        options = {"cov_type": "cluster", "cov_kwds": {"groups": data.g}} if is_clustered else {}
        return smf.mnlogit("I(grade.cat.codes) ~ B * x", data).fit(disp=0, **options)

    data = DATA.assign(grade=DATA.grade.mask(DATA.index % 8 == 0))
    with pytest.warns(gi.DesignWarning, match="missing values of grade"):
        result = gi.anova(fit(data), inference="classical")
    assert_same(result, gi.anova(fit(data.dropna()), inference="classical"), ["statistic", "df"], rtol=1e-5)
    assert "missing values: 30" in " ".join(str(result).split())


def test_a_separated_row_beside_absorbed_effects_names_its_own_cause():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"arm": np.tile(["c", "t"], 30), "site": np.repeat(list("uvw"), 20), "t": rng.random(60)})
    data["died"] = ((data.arm == "c") | (data.site != "w")).astype(int)
    model = smf.phreg("t ~ arm + arm:site", data, status="died", strata="site")
    # Its Hessian is singular, so rounding decides whether statsmodels' own fit returns. This one is finished here.
    fit = PHRegResults(model, np.zeros(5), np.eye(5))
    with quiet():
        assert gi.compare(fit, "arm", by="site").table.reason[2] == "there are no events where arm = t and site = w"
        assert "absorb some effects of arm:site" in str(gi.audit(fit))
