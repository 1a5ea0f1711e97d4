"""A survey's averages over rows count the sampling of those rows."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import glminteract as gi
from glminteract.inference.surveys import covariance, working_model
from tests.output.plots.marks import drawn

REFERENCE = Path(__file__).parents[2] / "reference" / "data"
DESIGN = {"sampling_weights": "w", "strata": "stratum", "cluster": "unit"}


def draw(n_units, size, seed=0):
    rng, n = np.random.default_rng(seed), n_units * size
    unit = np.arange(n) // size
    x = rng.uniform(-1, 1, n) + rng.uniform(-1, 1, n_units)[unit]
    a, b = rng.choice(list("abc"), n), rng.choice(list("uv"), n)
    eta = x * (1 + (b == "v") / 2) + (a == "b") / 2
    columns = {"A": a, "B": b, "x": x, "y": 9 + 3 * eta + rng.normal(size=n), "w": rng.uniform(1, 1.5, n)}
    columns |= {"event": (rng.random(n) < special.expit(eta)) * 1, "other": rng.uniform(1, 2, n)}
    return pd.DataFrame(columns | {"unit": unit, "stratum": unit % 5})


AMPLE, FEW = draw(3000, 3), draw(20, 12)


class Dense:
    """The linearised scores of each row, for averages in ``A + B * x``."""

    def __init__(self, data, response, weights=None):
        self.data, self.weights = data, data.w if weights is None else weights
        self.is_logistic = response == "event"
        family = "binomial" if self.is_logistic else "gaussian"
        self.fit = gi.glm(f"{response} ~ A + B * x", data, family, **DESIGN | {"sampling_weights": self.weights})
        self.beta, x = self.fit.params.to_numpy(), self.design(data)
        mean = self.back(x @ self.beta)
        information = self.weights.to_numpy() * (mean * (1 - mean) if self.is_logistic else 1)
        scores = x * (self.weights * (data[response] - mean)).to_numpy()[:, None]
        self.influence = scores @ np.linalg.inv(x.T @ (x * information[:, None]))

    def back(self, eta):
        return special.expit(eta) if self.is_logistic else eta

    @staticmethod
    def design(rows):
        v = rows.B == "v"
        return np.column_stack([np.ones(len(rows)), rows.A == "b", rows.A == "c", v, rows.x, v * rows.x]).astype(float)

    def average(self, group=True, *, scale="response", is_slope=False, weights=None, **setting):
        """Return an average, followed by its rows' scores."""
        rows, back = self.data.assign(**setting), self.back if scale == "response" else np.positive
        steps = {-1e-4: -5e3, 1e-4: 5e3} if is_slope else {0: 1}
        designs = [(self.design(rows.assign(x=rows.x + step)), factor) for step, factor in steps.items()]
        shares = np.array((self.weights if weights is None else weights) * group)
        shares /= shares.sum()

        def values(beta):
            return sum(factor * back(x @ beta) for x, factor in designs)

        gradient = [shares @ (values(self.beta + h) - values(self.beta - h)) / 2e-4 for h in 1e-4 * np.eye(6)]
        mean = shares @ values(self.beta)
        return np.append(mean, self.influence @ gradient + shares * (values(self.beta) - mean))

    def cells(self, **options):
        return np.array(
            [[self.average((self.data.A.eq(a)) & (self.data.B.eq(b)), **options) for b in "uv"] for a in "abc"]
        )

    def covariance(self, rows):
        totals = pd.DataFrame(np.array(rows)[:, 1:].T).groupby([self.data.stratum, self.data.unit]).sum()
        return sum(len(own) * own.cov().to_numpy() for _, own in totals.groupby(level=0))

    def check(self, result, rows):
        assert_allclose(result.table.estimate, np.array(rows)[:, 0], 1e-5)
        assert_allclose(result.table.std_error, np.sqrt(self.covariance(rows).diagonal()), 1e-5)


def logarithm(row):
    return np.append(np.log(row[0]), row[1:] / row[0])


@pytest.fixture(scope="module")
def logistic():
    return Dense(AMPLE, "event")


@pytest.mark.parametrize("scale", ["link", "response"])
def test_means_slopes_and_contrasts_have_the_linearised_errors(logistic, scale):
    fit, groups = logistic.fit, [AMPLE.A.eq(a) for a in "abc"]
    observed, counterfactual = ({"average": kind, "scale": scale} for kind in ("observed", "counterfactual"))
    means = [logistic.average(group, scale=scale) for group in groups]
    logistic.check(gi.means(fit, "A", **observed), means)
    assert_allclose(gi.means(fit, "A", **observed).cov(), logistic.covariance(means), 1e-5, 1e-10)
    logistic.check(gi.means(fit, "A", **counterfactual), [logistic.average(A=a, scale=scale) for a in "abc"])
    slopes = [logistic.average(group, scale=scale, is_slope=True) for group in groups]
    logistic.check(gi.slopes(fit, "x", by="A", **observed), slopes)
    u, v = (np.array([logistic.average(group, B=b, scale=scale) for group in groups]) for b in "uv")
    logistic.check(gi.compare(fit, "B", by="A", **observed), v - u)
    weighted = [logistic.average(group, scale=scale, weights=AMPLE.other) for group in groups]
    logistic.check(gi.means(fit, "A", weights="other", **observed), weighted)


def test_ratios_and_transforms_carry_the_rows_error(logistic):
    u, v = (logarithm(logistic.average(B=b)) for b in "uv")
    ratio = gi.compare(logistic.fit, "B", scale="ratio", average="counterfactual").table
    assert_allclose(ratio.std_error / ratio.estimate, np.sqrt(logistic.covariance([v - u])[0]), 1e-5)
    means = gi.means(logistic.fit, "B", scale="response", average="observed")
    u, v = (logarithm(logistic.average(AMPLE.B.eq(b))) for b in "uv")
    logistic.check(means.transform(lambda rows: np.log(rows["v"] / rows["u"])), [v - u])


def test_additive_interaction_carries_the_rows_error(logistic):
    au, av, bu, bv = (logistic.average(A=a, B=b) for a in "ab" for b in "uv")
    excess = bv - bu - av + au
    reri = np.append(excess[0] / au[0], (excess[1:] - au[1:] * excess[0] / au[0]) / au[0])
    row = gi.additive_interaction(logistic.fit, "A", "B", at={"A": ["a", "b"]}, average="counterfactual").table.iloc[0]
    assert_allclose([row.estimate, row.std_error**2], [reri[0], logistic.covariance([reri])[0, 0]], 1e-5)


@pytest.mark.parametrize("response", ["y", "event"])
def test_a_joint_test_in_a_subpopulation_counts_each_group_s_rows(response):
    dense = Dense(AMPLE, response, AMPLE.w * (AMPLE.unit % 7 > 0) * (AMPLE.other > 1.1))
    cells = dense.cells()
    gaps = cells[:, 1] - cells[:, 0]
    rows = gaps[1:] - gaps[0]
    result = gi.interaction(dense.fit, "A", "B", average="observed", scale="response", contrast="reference")
    dense.check(result, rows)
    assert_allclose(result.table.statistic, result.table.estimate / result.table.std_error)
    test = result.joint_test().table.iloc[0]
    assert test.df == 2
    assert_allclose(2 * test.statistic, rows[:, 0] @ np.linalg.solve(dense.covariance(rows), rows[:, 0]), 1e-3)


def test_groups_can_differ_in_more_ways_than_the_coefficients_tell():
    """In an additive model the rows are one slope times differences in x, which are two estimates and not one."""
    additive = gi.interaction(gi.glm("y ~ A + B + x", AMPLE, **DESIGN), "A", "B", average="observed").joint_test()
    of_x = gi.interaction(gi.glm("x ~ A * B", AMPLE, **DESIGN), "A", "B").joint_test()
    assert additive.table.df[0] == 2
    assert_allclose(additive.table.statistic, of_x.table.statistic, 1e-2)


def test_a_plot_s_band_counts_the_rows(logistic):
    at = {"x": np.linspace(-1, 1, 11), "B": ["v"]}
    options = {"at": at, "average": "counterfactual", "scale": "response"}
    means = gi.means(logistic.fit, ["x", "B"], **options)
    logistic.check(means, [logistic.average(x=x, B="v") for x in at["x"]])
    (ax,) = drawn(gi.plot, logistic.fit, "x", "B", **options).axes
    outline = ax.collections[0].get_paths()[0].vertices
    ends = pd.Series(outline[:, 1]).groupby(outline[:, 0]).agg(["min", "max"])
    assert_allclose(ends[::10], means.table[["conf_low", "conf_high"]], 1e-9)


def test_subgroups_count_the_rows(logistic):
    table = gi.subgroups("event ~ A + B * x", AMPLE, "B", "A", "binomial", scale="response", **DESIGN).table
    overall = logistic.average(B="v") - logistic.average(B="u")
    assert_allclose(table.std_error[0] ** 2, logistic.covariance([overall])[0, 0], 1e-5)
    fit = gi.glm("event ~ A * B + B * x", AMPLE, "binomial", **DESIGN)
    within = gi.compare(fit, "B", by="A", scale="response", average="observed")
    assert_allclose(table.std_error[1:], within.table.std_error)


def test_rows_that_are_their_own_units_cost_no_array_of_averages_by_units():
    data = draw(20_000, 1).assign(g=lambda rows: rows.unit // 5 % 100)
    fit = gi.glm("y ~ factor(g) + x", data, **DESIGN)
    gi.means(fit)
    tracemalloc.start()
    errors = gi.means(fit, "g", average="observed").table.std_error
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 100 * len(data)
    assert_allclose(errors, gi.means(gi.glm("y ~ factor(g)", data, **DESIGN), "g").table.std_error, 1e-7)


def test_the_shortcuts_for_large_surveys_change_nothing(monkeypatch):
    data = AMPLE.assign(A=AMPLE.A.where(AMPLE.unit % 300 > 0, "rare"))

    def table():
        return gi.means(gi.glm("y ~ A + x", data, **DESIGN), "A").table[["std_error", "df"]]

    monkeypatch.setattr(working_model.WorkingModel, "rests_on_many", lambda _, rows: np.zeros(len(rows), bool))
    plain = table()
    monkeypatch.undo()
    monkeypatch.setattr(covariance, "_MOST_CENTRED", 0)
    assert_allclose(table(), plain, 1e-9)
    assert plain.df.min() < 20 < 1000 < plain.df.max()


def test_a_covariate_s_origin_changes_nothing():
    fits = (gi.glm("event ~ A + B * x", AMPLE.assign(x=AMPLE.x + far), "binomial", **DESIGN) for far in (0, 1e5))
    assert_allclose(*(gi.means(fit, ["A", "B"], average="observed").table.std_error for fit in fits), 1e-7)


def test_errors_agree_with_r():
    """The numbers are those of the survey package's svymean and svyby."""
    people = pd.read_csv(REFERENCE / "survey_gaps.csv")
    fit = gi.glm("high ~ sex + factor(age)", people, "binomial", **DESIGN)
    errors = [gi.means(fit, by, average="observed", scale="response").table.std_error for by in (None, "sex")]
    assert_allclose(np.concatenate(errors), [0.01291435045, 0.01772292825, 0.01673373747], 1e-6)
    schools = pd.read_csv(REFERENCE / "model_survey.csv")
    fit = gi.glm("api00 ~ allyear + ell", schools, sampling_weights="pw", strata="stype")
    assert_allclose(gi.means(fit, average="observed").table.std_error, 9.53613, 1e-6)


def test_with_few_units_a_group_s_mean_has_about_the_error_and_df_that_it_has_without_covariates():
    data = FEW.assign(w=FEW.w * (1 + FEW.unit % 4) ** 2)
    design = {"sampling_weights": "w", "cluster": "unit"}
    beside = gi.means(gi.glm("y ~ A + x", data, **design), "A", average="observed")
    alone = gi.means(gi.glm("y ~ A", data, **design), "A")
    assert_allclose(beside.table[["std_error", "df"]], alone.table[["std_error", "df"]], 0.03)
    tests = [each.contrast().joint_test().table[["statistic", "df_resid"]] for each in (beside, alone)]
    assert_allclose(*tests, 0.1)


def test_what_cancels_keeps_the_coefficients_error():
    fit = gi.glm("y ~ A * B + x", FEW, **DESIGN)
    over_rows, balanced = (gi.compare(fit, "B", by="A", average=kind) for kind in ("observed", "balanced"))
    assert_allclose(over_rows.table[["std_error", "df"]], balanced.table[["std_error", "df"]], 1e-9)
    assert_allclose(over_rows.joint_test().table.p_value, balanced.joint_test().table.p_value, 1e-9)


def test_a_group_in_one_unit_cannot_show_how_its_covariates_vary():
    fit = gi.glm("y ~ A + B + x", FEW, **DESIGN)
    options = {"average": "observed", "weights": 1.0 * ((FEW.B == "u") | (FEW.unit == 3))}
    means = gi.means(fit, "B", **options)
    assert means.table.std_error.isna().tolist() == [False, True]
    assert "single sampling unit" in means.table.reason[1]
    assert "single sampling unit" in means.contrast().joint_test().table.reason[0]
    assert gi.compare(fit, "A", by="B", **options).table.std_error.notna().all()


def test_pooled_and_smeared_fits_and_given_df_count_the_rows():
    fits = [gi.glm("y ~ A + x", FEW.assign(y=FEW.y + shift * FEW.other), **DESIGN) for shift in (0, 0.2, 0.5)]
    own = pd.concat([gi.means(fit, average="observed").table for fit in fits])
    pooled = gi.means(gi.pool(fits), average="observed").table
    assert_allclose(pooled.std_error**2, np.mean(own.std_error**2) + own.estimate.var() * 4 / 3)
    given = gi.means(fits[0], average="observed", df=7).table
    assert_allclose(given[["std_error", "df"]], [[own.std_error.iloc[0], 7]])
    assert_allclose(given.conf_high - given.estimate, given.std_error * stats.t.ppf(0.975, 7))
    logged = gi.glm("log(z) ~ A + B * x", AMPLE.assign(z=np.exp(AMPLE.y / 20)), **DESIGN)
    plain = gi.glm("z ~ 1", AMPLE.assign(z=np.exp(AMPLE.y / 20)), **DESIGN)
    smeared = gi.means(logged, average="observed", scale="response", bias_adjust=True)
    assert_allclose(smeared.table.std_error, gi.means(plain).table.std_error, 0.02)


def test_absorbed_effects_change_nothing():
    data = FEW.assign(home=FEW.index // 6, day=FEW.index % 12)
    for factor in ("home", "day"):
        fits = (gi.glm(f"y ~ B * x {term}", data, **DESIGN) for term in (f"| {factor}", f"+ factor({factor})"))
        assert_allclose(*(gi.compare(fit, "B", average="counterfactual").table.std_error for fit in fits), 0.02)


def test_classical_errors_take_the_covariates_as_fixed_and_say_so():
    fit = gi.glm("y ~ x", FEW, **DESIGN)
    classical = gi.means(fit, average="observed", inference="classical")
    gradient = np.array([1, np.average(FEW.x, weights=FEW.w)])
    assert_allclose(classical.table.std_error**2, gradient @ fit.cov_params() @ gradient)
    assert "covariates as fixed" in " ".join(str(classical).split())
    assert "count the sampling" in " ".join(str(gi.means(fit, average="observed")).split())


@pytest.mark.filterwarnings("ignore::glminteract.errors.DesignWarning")
def test_a_partly_separated_mean_has_room_for_the_sampling_of_its_rows():
    """Half of group c has no events, and the other half nearly all, so that its mix is most of what is unknown."""
    data = FEW.assign(B=np.where(FEW.unit % 2, "u", "v"), event=1 * (FEW.index % 17 > 0))
    data.loc[(data.A == "c") & (data.B == "v"), "event"] = 0
    beside, alone = (
        gi.means(gi.glm(formula, data, "binomial", **DESIGN), "A", average="observed", scale="response").table.iloc[2]
        for formula in ("event ~ A * B", "event ~ A")
    )
    assert beside.status == "separated"
    assert 0.7 < (beside.conf_high - beside.conf_low) / (alone.conf_high - alone.conf_low) < 2
