"""The Python peers, called as their documentation says."""

import re
from dataclasses import dataclass

import numpy as np

from benchmarks.data import MANY_FORMULA, experiment
from benchmarks.workload import Contestant, Model, answer_table, coefficient_table


def _column(data, name: str | None):
    return None if name is None else data[name].to_numpy()


def fit_statsmodels(model: Model, data):
    import statsmodels.formula.api as smf
    from statsmodels.genmod import families

    if model.family == "gaussian":
        return smf.ols(model.formula, data).fit(cov_type=model.cov_type)
    link = {None: None, "probit": families.links.Probit()}[model.link]
    family = {"poisson": families.Poisson, "binomial": families.Binomial}[model.family](link)
    return smf.glm(model.formula, data, family=family).fit()


@dataclass(frozen=True)
class Statsmodels(Contestant):
    model: Model
    slow: bool = False
    name = "statsmodels"
    modules = ("statsmodels.formula.api",)

    def run(self, data):
        fit = fit_statsmodels(self.model, data)
        return fit.params, fit.bse

    def answer(self, output, data):
        params, bse = output
        return coefficient_table(params, bse, params.index)


@dataclass(frozen=True)
class Glum(Contestant):
    model: Model
    name = "glum"
    modules = ("glum",)

    def run(self, data, **settings):
        from glum import GeneralizedLinearRegressor

        model = self.model
        regressor = GeneralizedLinearRegressor(
            family=model.family,
            link=model.link or "auto",
            alpha=0,
            formula=model.formula,
            drop_first=True,
            robust=False,
            expected_information=True,
            **settings,
        )
        return regressor.fit(
            data,
            sample_weight=_column(data, model.var_weights),
            offset=_column(data, model.offset),
            clusters=_column(data, model.cluster),
            store_covariance_matrix=True,
        )

    def answer(self, fit, data):
        """Carry the timed fit on to convergence: by default it can stop 0.01 standard errors short."""
        fit = self.run(data, start_params=np.array([fit.intercept_, *fit.coef_]), gradient_tol=1e-9)
        # glum counts a spline's columns from 1.
        names = [re.sub(r"\)\[(\d+)]", lambda m: f")[{int(m[1]) - 1}]", name) for name in fit.feature_names_]
        variance = np.diag(fit.covariance_matrix_) / self._inflation(fit, data)
        return coefficient_table([fit.intercept_, *fit.coef_], np.sqrt(variance), ["Intercept", *names])

    def _inflation(self, fit, data) -> float:
        """Return glum's factor on the usual covariance: n / (n - p), and a dispersion in every family."""
        if self.model.cluster:
            return 1
        weights, p = _column(data, self.model.var_weights), len(fit.coef_) + 1
        n = len(data) if weights is None else weights.sum()
        if self.model.family not in ("poisson", "binomial"):
            return n / (n - p)
        mu = fit.predict(data, offset=_column(data, self.model.offset))
        return n / (n - p) * fit.family_instance.dispersion(_column(data, "y"), mu, weights, ddof=p)


@dataclass(frozen=True)
class Smmargins(Contestant):
    """Average response slopes of x by A."""

    model: Model
    name = "smmargins"
    modules = ("smmargins",)

    def load(self, data):
        return fit_statsmodels(self.model, data)

    def run(self, fit):
        from smmargins import Margins

        return Margins(fit).dydx("x", over="A").summary()

    def answer(self, table, data):
        return answer_table(table["dy/dx"], table["std err"])


@dataclass(frozen=True)
class Pylimma(Contestant):
    trend_and_robust: bool = False
    block: str | None = None
    slow: bool = False
    name = "pylimma"
    modules = ("pylimma", "patsy")

    def load(self, data):
        """Warm up on a few responses: the first call has a fixed cost, and may be the only one timed."""
        self.run(experiment(200, blocked=True))
        return data

    def run(self, data):
        import patsy
        import pylimma

        design = patsy.dmatrix(MANY_FORMULA, data.samples)
        product = design.design_info.slice("genotype:treatment").start
        values, design, blocking = data.responses.to_numpy(), np.asarray(design), {}
        if self.block:
            block = data.samples[self.block].cat.codes.to_numpy()
            consensus = pylimma.duplicate_correlation(values, design, ndups=1, block=block)
            blocking = {"block": block, "correlation": consensus["consensus_correlation"]}
        fit = pylimma.lm_fit(values, design, weights=data.weights, **blocking)
        # legacy=True is the prior of Smyth (2004), which the other contestants estimate.
        fit = pylimma.e_bayes(fit, trend=self.trend_and_robust, robust=self.trend_and_robust, legacy=True)
        return pylimma.top_table(fit, coef=product, number=np.inf, sort_by="none")

    def answer(self, table, data):
        return answer_table(table["log_fc"], table["log_fc"] / table["t"])
