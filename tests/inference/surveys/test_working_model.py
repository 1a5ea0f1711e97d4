"""A survey's default errors and df, against the same definitions with matrices of rows by rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import glminteract as gi
from glminteract.inference.surveys import covariance, working_model
from tests.inference.clusters.dense import Dense, clustered_data, coefficient_rows

STRATA = np.array([0, 0, 1, 1, 1, 2, 2, 3, 3, 3, 3, 3])
DATA = clustered_data().assign(stratum=lambda data: STRATA[data.g], w=lambda data: data.w**2)
DESIGN = {"sampling_weights": "w", "strata": "stratum", "cluster": "g"}


class DenseSurvey:
    """Each unit's adjusted sum is a linear function of the errors, which have the weights as their variances."""

    def __init__(self, fit, units, strata, weights, is_adjusted=True):
        model = gi.as_model(fit)
        mean, family = np.asarray(fit.fittedvalues), model.family.source
        scale = np.sqrt(weights / family.variance(mean))
        design = model.rows.matrix() * (scale / family.link.deriv(mean))[:, None]
        self.residuals, self.params = (model.sample.y - mean) * scale, np.asarray(fit.params)
        cr2, influence = Dense(design, self.residuals, units), np.linalg.pinv(design)
        sums = np.zeros((len(strata), *influence.shape))
        for unit, adjusted in zip(np.unique(units), cr2.weights, strict=True):
            sums[unit] = adjusted if is_adjusted else influence * (units == unit)
        for stratum in np.unique(strata):
            own, count = strata == stratum, np.sum(strata == stratum)
            sums[own] = (sums[own] - sums[own].mean(axis=0)) * np.sqrt(count / (count - 1))
        self.sums, self.of_errors = sums, sums @ cr2.maker * np.sqrt(weights)
        self.truth, self.ceiling = influence * weights @ influence.T, len(strata) - len(np.unique(strata))

    def test(self, rows):
        """Return Wald's statistic without its bias, the df of its covariance, and the mean of that."""
        rows = linalg.inv(linalg.sqrtm(rows @ self.truth @ rows.T)) @ rows
        p = rows @ self.of_errors
        mean = np.einsum("gsn,gtn->st", p, p)
        unbiasing = linalg.inv(linalg.sqrtm(mean))
        pairs = np.einsum("gsn,htn->ghst", unbiasing @ p, unbiasing @ p)
        total = np.einsum("ghst,ghts->", pairs, pairs) + np.sum(np.einsum("ghss->gh", pairs) ** 2)
        shown, values = unbiasing @ rows @ self.sums @ self.residuals, rows @ self.params
        df = min(len(rows) * (len(rows) + 1) / total, self.ceiling)
        return values @ np.linalg.solve(shown.T @ shown, values), df, mean

    def coefficients(self):
        wald, df = np.array([self.test(row[None])[:2] for row in np.eye(len(self.params))]).T
        return np.abs(self.params) / np.sqrt(wald), df


def dense_survey(fit, data=DATA, **options):
    data = data[data.w > 0]
    return DenseSurvey(fit, data.g.to_numpy(), STRATA, data.w.to_numpy(), **options)


@pytest.fixture
def _never_classical(monkeypatch):
    monkeypatch.setattr(covariance, "_GOOD_LEVELS", (0, 0))


@pytest.mark.usefixtures("_never_classical")
@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ A * B", "gaussian"), ("y ~ A + B * x", "gaussian"), ("positive ~ B * x", "gamma")]
)
@pytest.mark.parametrize("is_domain", [False, True])
def test_errors_and_df_are_those_of_the_dense_definition(formula, family, is_domain):
    data = DATA.assign(w=DATA.w * ~(is_domain & (DATA.g.isin([0, 7]) | (DATA.index % 7 == 0))))
    fit = gi.glm(formula, data, family, **DESIGN)
    assert_allclose(coefficient_rows(fit)[:2], dense_survey(fit, data).coefficients(), 1e-6)


@pytest.mark.usefixtures("_never_classical")
@pytest.mark.parametrize("formula", ["y ~ A * B", "y ~ A * x"])
def test_a_term_gets_hotellings_test_in_any_coding(formula):
    fit = gi.glm(formula, DATA, **DESIGN)
    wald, df, _ = dense_survey(fit).test(np.eye(6)[4:])
    recoded = gi.glm(formula.replace("A", "C(A, Sum)"), DATA.assign(x=50 * DATA.x + 9)[::-1], **DESIGN)
    for each in (fit, recoded):
        row = gi.anova(each).table.iloc[-1]
        assert_allclose([row.statistic, row.df_resid], [wald / 2 * (df - 1) / df, df - 1], 1e-6)
    assert_allclose(gi.anova(fit, df=7).table.iloc[-1][["statistic", "df_resid"]].astype(float), [wald / 2, 7], 1e-6)


@pytest.mark.usefixtures("_never_classical")
def test_rows_as_units_and_light_units_left_out(monkeypatch):
    data = clustered_data([40] * 10).assign(A=lambda data: np.where(data.index < 6, "rare", "usual"))
    rows = np.arange(len(data))
    fit = gi.glm("y ~ A + x", data, sampling_weights="w")
    expected = DenseSurvey(fit, rows, 0 * rows, data.w.to_numpy()).test(np.eye(3)[[1]])
    error, df, _ = coefficient_rows(fit)
    assert_allclose([(fit.params.iloc[1] / error[1]) ** 2, df[1]], expected[:2], 1e-6)

    monkeypatch.setattr(working_model, "MANY_LIGHT", 10)
    monkeypatch.setattr(working_model, "LIGHT", 0.02)
    quick = coefficient_rows(gi.glm("y ~ A + x", data, sampling_weights="w"))
    assert_allclose([quick[0][1], quick[1][1]], [error[1], df[1]], 0.01)


def test_two_units_in_a_stratum_give_the_t_test_of_their_sums():
    data = pd.DataFrame({"g": np.repeat(np.arange(24), 5), "y": np.random.default_rng(0).normal(size=120)})
    data["stratum"], data["A"] = data.g // 2, np.where(data.g < 4, "rare", "usual")
    row = gi.means(gi.glm("y ~ A", data, strata="stratum", cluster="g"), "A").table.iloc[0]
    first, second = data.y.groupby(data.g).mean()[:4].to_numpy().reshape(2, 2).T
    assert_allclose([row.std_error, row.df], [np.sqrt(np.sum((first - second) ** 2)) / 4, 2])


def test_a_row_keeps_the_classical_test_if_that_holds_its_level():
    data = clustered_data([12] * 60, seed=1).assign(stratum=lambda data: data.g // 2)
    data["A"] = np.where((data.g % 20 == 0) & (data.index % 2 == 0), "rare", "usual")
    fit = gi.glm("y ~ A + B", data, **DESIGN)
    plain = DenseSurvey(fit, data.g.to_numpy(), np.arange(60) // 2, data.w.to_numpy(), is_adjusted=False)
    levels = []
    for row in np.eye(3)[1:]:
        _, df, mean = plain.test(row[None])
        levels.append(2 * stats.t.sf(stats.t.isf(0.025, 28) * np.sqrt(mean.item()), df))
    assert levels[0] > 0.15
    assert 0.04 < levels[1] < 0.055
    default, classical = (gi.compare(fit, "B", inference=each).table for each in ("auto", "classical"))
    pd.testing.assert_frame_equal(default, classical)
    default, classical = (gi.anova(fit, inference=each).table for each in ("auto", "classical"))
    assert default.df_resid[0] < 3
    pd.testing.assert_series_equal(default.iloc[1], classical.iloc[1])
    assert gi.anova(fit, df=9).table.df_resid.tolist() == gi.means(fit, "A", df=9).table.df.tolist() == [9, 9]
    assert_allclose(gi.means(fit, "A", df=9).table.std_error, gi.means(fit, "A").table.std_error)


def test_a_large_design_is_classical_unless_one_weight_dominates():
    data = clustered_data([10] * 500)
    model = gi.as_model(gi.glm("y ~ B", data, sampling_weights="w"))
    assert "bias-reduced" not in model.under("auto").uncertainty.label
    data.loc[0, "w"] = 45  # a leverage below 0.01, and over a seventh of a mean's variance
    assert gi.means(gi.glm("y ~ B", data, sampling_weights="w"), "B").table.df.min() < 50


def test_past_its_limits_the_df_are_those_of_simpler_models(monkeypatch):
    def rows():
        return coefficient_rows(gi.glm("y ~ A * B", DATA, **DESIGN))[:2]

    error, df = rows()
    monkeypatch.setattr(working_model, "_MOST_WORK", 0)
    assert_allclose(rows()[0], error)
    assert (rows()[1] <= df * 1.05).all()
    monkeypatch.setattr(working_model, "_MOST_RANK", 0)
    assert_allclose(rows()[1], coefficient_rows(gi.glm("y ~ A * B", DATA, var_weights="w", cluster="g"))[1])
