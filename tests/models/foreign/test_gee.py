import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glminteract as gi
from tests.inference.clusters.dense import Dense, clustered_data, coefficient_rows

DATA = clustered_data([3, 4, 4, 4, 4] * 8).sample(frac=1, random_state=0).reset_index(drop=True)
DATA["t"] = DATA.groupby("g").cumcount()
STRUCTURES = {
    "independence": sm.cov_struct.Independence,
    "exchangeable": sm.cov_struct.Exchangeable,
    "autoregressive": lambda: sm.cov_struct.Autoregressive(grid=True),
    "unstructured": sm.cov_struct.Unstructured,
    "nested": sm.cov_struct.Nested,
}


def gee(formula="count ~ B * x", structure=None, data=DATA, **options):
    structure = structure or sm.cov_struct.Exchangeable()
    sides = {"time": data.t.to_numpy(), "dep_data": "0 + I(t // 2)", "exposure": data.positive.to_numpy()}
    return smf.gee(formula, "g", data, family=sm.families.Poisson(), cov_struct=structure, **sides | options)


def dense_of(fit):
    """Whiten each group by the root of its working covariance."""
    mean, rows = np.asarray(fit.fittedvalues), np.empty((len(DATA), 5))
    for place, members in enumerate(fit.model.group_indices.values()):
        own = mean[members]
        precision = fit.cov_struct.covariance_matrix_solve(own, place, np.sqrt(own), [np.eye(len(own))])[0]
        raw = np.column_stack([fit.model.exog[members] * own[:, None], fit.model.endog[members] - own])
        rows[members] = np.linalg.cholesky(precision).T @ raw
    return Dense(rows[:, :-1], rows[:, -1], DATA.g)


@pytest.mark.parametrize("name", STRUCTURES)
def test_any_working_correlation_gives_cr2_of_the_whitened_rows(name):
    fit = gee(structure=STRUCTURES[name]()).fit()
    dense = dense_of(fit)
    assert_allclose(coefficient_rows(fit)[:2], [dense.errors(np.eye(4)), dense.row_df(np.eye(4))], 1e-6)
    assert_allclose(coefficient_rows(fit, "classical")[:2], [fit.bse, [np.inf] * 4])


@pytest.mark.parametrize("weights", [DATA.w, 1.0 * (DATA.g % 4)])
def test_independence_with_weights_is_the_clustered_glm(weights):
    fit = gee(structure=sm.cov_struct.Independence(), weights=weights.to_numpy()).fit()
    ours = gi.glm("count ~ B * x", DATA, "poisson", exposure="positive", var_weights=weights, cluster="g")
    assert_allclose(coefficient_rows(fit)[:2], coefficient_rows(ours)[:2], 1e-6)
    assert_allclose(coefficient_rows(fit, "classical")[0], fit.bse, 1e-6)


def test_weights_that_vary_within_groups_give_each_group_its_true_influence():
    data = DATA[DATA.g < 8]

    def estimates(weights):
        structure = sm.cov_struct.Exchangeable()
        structure.dep_params = 0.4
        return smf.gee("y ~ x", "g", data, cov_struct=structure, weights=weights.to_numpy(), update_dep=False).fit()

    fit = estimates(data.w)
    moved = [estimates(data.w * (1 + 1e-5 * (data.g == g))).params - fit.params for g in range(8)]
    assert_allclose(coefficient_rows(fit, "classical")[0], np.linalg.norm(moved, axis=0) / 1e-5, 1e-4)


def test_a_shared_correlation_object_is_read_as_it_was_at_the_fit():
    shared = sm.cov_struct.Exchangeable()
    first = gee(structure=shared).fit()
    gee("s ~ x", shared, DATA[:70]).fit()
    assert_allclose(coefficient_rows(first)[:2], coefficient_rows(gee().fit())[:2])


def test_a_correlation_that_cannot_be_read_back_is_refused():
    shared = sm.cov_struct.Nested()
    first = gee(structure=shared).fit()
    gee("s ~ 1", shared).fit()
    with pytest.raises(gi.GlmInteractError, match="has changed since the fit"):
        gi.anova(first)


@pytest.mark.parametrize("options", [{"cov_type": "naive"}, {"scaling_factor": 2.0}])
def test_a_covariance_that_the_user_chose_is_kept(options):
    fit = gee().fit(**options)
    assert_allclose(coefficient_rows(fit)[0], fit.bse)


def test_bias_reduced_is_the_classical_covariance_of_its_fit():
    fit = gee().fit(cov_type="bias_reduced")
    assert_allclose(coefficient_rows(fit, "classical")[0], fit.bse)
    assert_allclose(coefficient_rows(fit)[0], coefficient_rows(gee().fit())[0])


def test_invalid_fits_are_refused():
    structure = sm.cov_struct.Exchangeable()
    structure.dep_params = -0.35
    with pytest.raises(gi.GlmInteractError, match="not positive definite"):
        gi.anova(smf.gee("y ~ x", "g", DATA, cov_struct=structure, update_dep=False).fit())
    with pytest.raises(gi.GlmInteractError, match="penalized"):
        gi.anova(smf.gee("y ~ x", "g", DATA).fit_regularized(0.01))
    with pytest.raises(gi.GlmInteractError, match="several ways"):
        gi.anova(smf.gee("y ~ x", "g", DATA.assign(g=DATA.g.astype(str) + np.where(DATA.t, "", " "))).fit())
