"""One study, and every kind of model of it: the fit under test, beside what the oracle knows of it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import dask.dataframe
import duckdb
import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel
from statsmodels.tools.numdiff import approx_hess

import glminteract as gi
from glminteract.formula.columns import elimination
from tests.data import quiet
from tests.pairs import oracle
from tests.pairs.oracle import LINKS, Default, Glm, Truth

RIGHT = "A * B + A * x + z"
N_COPIES = 3


def make_study(seed=3, n=200):
    """Unbalanced and confounded, with weights that go with x, so that no two averages agree. One row has a gap."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.choice(levels, n).astype(object) for name, levels in oracle.LEVELS.items()})
    data["x"] = rng.uniform(0, 2, n) + 0.4 * (data.A == "b") + 0.3 * (data.B == "r")
    data["z"] = rng.normal(size=n) + 0.5 * (data.B == "q")
    data["clinic"], data["wave"] = rng.permutation(n) % 20, rng.permutation(n) % 14
    data["region"] = data.clinic % 3
    data["copies"], data["trials"] = 1 + rng.binomial(1, data.x / 3), rng.integers(2, 5, n) + 2 * (data.x > 1)
    for name in ("precision", "sampling", "w", "time"):
        data[name] = rng.uniform(0.5, 1.2, n) * (1 + data.x / 3)
    data["shift"] = np.log(data.time) / 8
    slopes = [-1.1, 0.3, 0.35, 0.45, 0.35, 0.2, 0.3, 0.35, 0.2, 0.2, -0.2]
    eta = oracle.design(data) @ slopes
    data["normal"] = 5 + eta + rng.normal(size=n) + rng.normal(0, 0.5, 20)[data.clinic]
    data["positive"] = rng.gamma(12, np.exp(0.5 + eta / 3) / 12)
    data["event"] = rng.binomial(1, special.expit(eta))
    data["hits"] = rng.binomial(data.trials, special.expit(eta))
    data["misses"], data["share"] = data.trials - data.hits, data.hits / data.trials
    data["visits"] = rng.binomial(12, special.expit(eta - 1.2))  # never overdispersed
    data["spread"] = rng.negative_binomial(2, 2 / (2 + np.exp(1.2 + eta / 2)))
    data["inflated"] = rng.poisson(np.exp(1.3 + eta / 2)) * (rng.random(n) > special.expit(data.z - 1.3))
    data["fraction"] = rng.beta(8 * special.expit(eta), 8 * special.expit(-eta))
    data["grade"] = np.digitize(eta + rng.logistic(size=n), [-0.6, 0.8])
    data["months"], data["died"] = rng.exponential(np.exp(-eta)), rng.binomial(1, 0.8, n)
    data.loc[7, "z"] = np.nan
    return data.set_axis(rng.permutation(n) + 1000)


STUDY = make_study()

FRAMES = {
    "pandas": lambda data: data,
    "dict": lambda data: data.to_dict("list"),
    "polars": polars.from_pandas,
    "pyarrow": lambda data: pyarrow.Table.from_pandas(data, preserve_index=False),
    "LazyFrame": lambda data: polars.from_pandas(data).lazy(),
    "Dask": lambda data: dask.dataframe.from_pandas(data, npartitions=3, sort=False),
    "DuckDB": lambda data: duckdb.from_arrow(pyarrow.Table.from_pandas(data, preserve_index=False)),
}
WEIGHTS = {
    "none": {},
    "frequency": {"freq_weights": "copies"},
    "precision": {"var_weights": "precision"},
    "trials": {},  # cbind(hits, misses)
    "proportions": {"var_weights": "trials"},
    "sampling": {"sampling_weights": "sampling"},
}
OFFSETS = {"none": {}, "offset": {"offset": "shift"}, "exposure": {"exposure": "time"}, "offset()": {}}
COVARIANCES = {
    "model": {},
    **{name: {"cov_type": name} for name in ("HC0", "HC1", "HC2", "HC3")},
    "CR2": {"cluster": "clinic"},
    "HC1 clusters": {"cluster": "clinic", "cov_type": "HC1"},
    "two-way": {"cluster": ["clinic", "wave"]},
    "survey": {"cluster": "clinic", "strata": "region"},
}
UNITS = {"none": "", "term": " + unit", "absorbed": " | unit", "eliminated": " | unit"}


@dataclass(frozen=True)
class Kind:
    """A kind of model. Its last five fields list the features that its interface has any way to ask for."""

    build: Callable
    left: str
    family: str = "gaussian"
    link: str = "identity"
    weight: tuple = ("none",)
    offset: tuple = ("none",)
    covariance: tuple = ("model",)
    units: tuple = ("none", "term")
    frame: tuple = ("pandas",)


@dataclass(frozen=True)
class Setup:
    model: str
    weight: str
    offset: str
    covariance: str
    units: str
    frame: str

    @property
    def kind(self):
        return KINDS[self.model]

    @property
    def left(self):
        return {"trials": "cbind(hits, misses)", "proportions": "share"}.get(self.weight, self.kind.left)

    def formula(self, right=RIGHT):
        offset = " + offset(shift)" if self.offset == "offset()" else ""
        return f"{self.left} ~ {right}{offset}{UNITS[self.units]}"

    @property
    def options(self):
        """The options of `gi.glm`."""
        options = {"link": self.kind.link} | WEIGHTS[self.weight] | OFFSETS[self.offset] | COVARIANCES[self.covariance]
        if "Firth" in self.model:
            options["penalty"] = "firth"
        return options

    @property
    def is_survey(self):
        return self.weight == "sampling" or self.covariance == "survey"


@functools.cache
def fitted(setup):
    """Return the fit, and the truth about it: about each copy, if it is pooled."""
    with pytest.MonkeyPatch.context() as patch:
        if setup.units == "eliminated":
            patch.setattr(elimination, "MANY_UNITS", 2)
        return setup.kind.build(setup, STUDY)


def fit_of(model, weight="none", covariance="model", units="none", offset="none"):
    return fitted(Setup(model, weight, offset, covariance, units, "pandas"))[0]


# What the oracle knows


def bare_truth(setup, data, theta, cov, df, back=None):
    """Describe a model with one linear predictor."""
    rows = data.dropna()
    counts = {"frequency": rows.copies, "trials": rows.trials, "proportions": rows.trials, "sampling": rows.sampling}
    offsets = {"none": 0.0, "offset": rows["shift"], "offset()": rows["shift"], "exposure": np.log(rows.time)}
    rows = rows.assign(count=counts.get(setup.weight, 1.0), offset=offsets[setup.offset])
    names = ["A", "B", "x", "z"] if setup.units == "none" else ["A", "B", "x", "z", "unit"]
    points = {name: rows[name].to_numpy(str if name in oracle.LEVELS else float) for name in names}
    link = back or LINKS[setup.kind.link]
    scales = oracle.one_predictor(np.positive), oracle.one_predictor(link.back)
    return Truth(points, rows, theta, cov, df, *scales, link, is_rate=setup.kind.link == "log")


def glm_truth(setup, data):
    kind, transform = setup.kind, setup.kind.left.partition("(")[0]
    truth = bare_truth(setup, data, None, None, np.inf, LINKS.get(transform))
    repeats = np.repeat(np.arange(len(truth.rows)), truth.rows.copies if setup.weight == "frequency" else 1)
    rows = truth.rows.iloc[repeats]
    y = rows.share if setup.weight in ("trials", "proportions") else rows.eval(kind.left)
    weights = rows.get(setup.weight, rows.trials if setup.weight == "proportions" else np.ones(len(rows)))
    if setup.weight == "sampling":
        weights = weights / weights.mean()
    family = kind.family.removeprefix("quasi").replace("negativebinomial", "poisson")
    arrays = [np.asarray(each, float) for each in (y, weights, rows.offset)]
    glm = Glm(oracle.design(truth.points)[repeats], *arrays, family, LINKS[kind.link], 0, "Firth" in setup.model)
    beta = glm.maximum()
    if kind.family == "negativebinomial":
        for _ in range(6):
            glm.alpha = oracle.best_alpha(lambda alpha, beta=beta: replace(glm, alpha=alpha).log_likelihood(beta))
            beta = glm.maximum()
    truth.theta = beta
    if kind.family not in ("binomial", "poisson", "negativebinomial"):
        glm.dispersion, truth.df = glm.pearson(beta), len(rows) - len(beta)
    if setup.is_survey or setup.covariance != "model":
        return _with_sandwich(truth, setup, rows, *glm.whitened(beta))
    truth.cov, truth.glm = np.linalg.inv(glm.information(beta)) * glm.dispersion, glm
    if kind.left == "spread":
        truth.default = _for_overdispersion(kind, glm, beta)
    return truth


def _for_overdispersion(kind, glm, beta):
    def cox_reid(alpha):
        other = replace(glm, alpha=alpha)
        return other.log_likelihood(beta) - np.linalg.slogdet(other.information(beta))[1] / 2

    df = len(glm.y) - len(beta)
    if kind.family != "negativebinomial":
        glm = replace(glm, dispersion=glm.pearson(beta))
    elif df < 30 * len(beta):
        glm = replace(glm, alpha=oracle.best_alpha(cox_reid))
    else:
        return None
    return Default(np.linalg.inv(glm.information(glm.maximum())) * glm.dispersion, lambda _: df, glm)


def _with_sandwich(truth, setup, rows, z, residuals):
    name, (n, p) = setup.covariance, z.shape
    if setup.is_survey:
        units = np.arange(n) if name == "model" else rows.clinic
        strata = rows.region if name == "survey" else np.zeros(n)
        df = len(set(units)) - len(set(strata)) - p + 1
        survey = z * residuals[:, None] @ np.linalg.inv(z.T @ z), np.asarray(units), np.asarray(strata)
        return replace(truth, cov=oracle.design_based(*survey), df=df, survey=survey)
    if "cluster" not in COVARIANCES[name]:
        cov = oracle.heteroskedastic(z, residuals, name)
        return replace(truth, cov=cov, default=replace(oracle.bias_reduced(z, residuals, np.arange(n)), cov=cov))
    ways = [rows.clinic, rows.wave] if name == "two-way" else [rows.clinic]
    truth.cov = sum(oracle.clustered(z, residuals, way) for way in ways)
    if np.isfinite(truth.df):
        truth.df = min(way.nunique() for way in ways) - 1
    reduced = [oracle.bias_reduced(z, residuals, way) for way in ways]
    if name == "CR2":
        truth.default = reduced[0]
    if name == "two-way":
        crossing = oracle.clustered(z, residuals, rows.clinic * 100 + rows.wave)
        truth.cov = truth.cov - crossing
        covs = tuple(way.cov for way in reduced)
        truth.default = Default(
            sum(covs) - crossing, lambda j: min(way.df(j) for way in reduced), ways=covs, is_hotelling=True
        )
    return truth


# Our own fits


def ours(setup, data):
    fit = gi.glm(setup.formula(), FRAMES[setup.frame](data), setup.kind.family, **setup.options)
    return fit, [glm_truth(setup, data)]


def stated(setup, data):
    truth = replace(glm_truth(setup, data), glm=None)
    names = [*oracle.COLUMNS, *oracle.UNIT_COLUMNS][: len(truth.theta)]
    source = {"data": FRAMES[setup.frame](data)}
    if setup.model == "stated without rows":
        source = {"levels": {name: oracle.LEVELS[name] for name in truth.points if name in oracle.LEVELS}}
        truth.points |= dict.fromkeys("xz", np.zeros(len(truth.rows)))
    coefficients = dict(zip(names, truth.theta, strict=True))
    return gi.from_coefficients(setup.formula(), coefficients, family=setup.kind.family, cov=truth.cov, **source), [
        truth
    ]


def pooled(build):
    def build_pooled(setup, data):
        rng, fits, truths = np.random.default_rng(0), [], []
        is_imputed = rng.random(len(data)) < 0.2
        for _ in range(N_COPIES):
            fit, (truth,) = build(setup, data.assign(x=data.x.mask(is_imputed, rng.permutation(data.x))))
            fits.append(fit)
            truths.append(truth)
        return gi.pool(fits), [replace(truth, everyone=truths) for truth in truths]

    return build_pooled


def many(setup, data):
    """The oracle follows the first response. It takes the values, their weights and the prior as given."""
    rng, samples = np.random.default_rng(0), data.dropna().reset_index(drop=True)
    sds = rng.uniform(0.5, 1, 30)
    signal = samples.groupby(["A", "B"]).normal.transform("mean") + samples.x / 2
    values = 5 + signal.to_numpy()[:, None] * rng.normal(0.5, 0.2, 30) + rng.normal(0, sds, (len(samples), 30))
    values = pd.DataFrame(values).add_prefix("g")
    formula, frame = f"~ {RIGHT}{UNITS[setup.units]}", FRAMES[setup.frame](samples)
    weights = samples.precision if setup.weight == "precision" else None
    if setup.model == "many, counts":
        fit = gi.fit_counts(formula, frame, (2**values).round().T)
        weights = fit.weights.loc["g0"]
    else:
        fit = gi.fit_many(formula, frame, values.T, weights=None if weights is None else weights.to_numpy())
    samples = samples.assign(
        g0=np.asarray(fit.values.loc["g0"]), precision=1 if weights is None else np.asarray(weights)
    )
    truth = glm_truth(replace(setup, weight="precision"), samples)
    prior_variance = np.ravel(fit.prior.variance)[0]
    df = truth.df + np.ravel(fit.prior.df)[0]
    variance = (truth.df * truth.glm.dispersion + (df - truth.df) * prior_variance) / df
    return fit, [replace(truth, cov=truth.cov * variance / truth.glm.dispersion, df=df, glm=None)]


# statsmodels' fits


def _arrays(setup, rows, weights_name=None):
    options = WEIGHTS[setup.weight] | OFFSETS[setup.offset]
    return {weights_name if weights_name and "weights" in key else key: rows[name] for key, name in options.items()}


def _cov_type(setup, rows):
    groups = {"CR2": rows.clinic.to_numpy(), "two-way": rows[["clinic", "wave"]].to_numpy()}
    if setup.covariance in groups:
        return {"cov_type": "cluster", "cov_kwds": {"groups": groups[setup.covariance]}}
    return COVARIANCES[setup.covariance]


def _result(setup, data, maker, model_options=None, **options):
    rows = data.dropna()
    formula = setup.formula().replace("cbind(hits, misses)", "hits + misses")
    arrays = _arrays(setup, rows, "weights" if maker == smf.wls else None)
    with quiet():
        return maker(formula, data=rows, **arrays, **(model_options or {})).fit(**_cov_type(setup, rows), **options)


def their_glm(maker, model_options=None, **options):
    """A class that fits a GLM, which the oracle fits too."""
    return lambda setup, data: (_result(setup, data, maker, model_options, **options), [glm_truth(setup, data)])


def _in_our_order(setup, names):
    """Return the matrix that picks the oracle's coefficients from theirs. One that they lack is 0."""
    wanted = oracle.COLUMNS if setup.units == "none" else [*oracle.COLUMNS, *oracle.UNIT_COLUMNS]
    return np.array([[name == each for name in names] for each in wanted], float)


def as_given(setup, data, result):
    """The oracle takes the coefficients and their covariance from statsmodels."""
    picks = _in_our_order(setup, result.params.index)
    cov = picks @ np.asarray(result.cov_params()) @ picks.T
    return bare_truth(setup, data, picks @ result.params, cov, result.df_resid if result.use_t else np.inf)


def theirs(maker, model_options=None, **options):
    def build(setup, data):
        result = _result(setup, data, maker, model_options, **options)
        return result, [as_given(setup, data, result)]

    return build


def gls(setup, data):
    lags = np.arange(len(data.dropna()))
    return theirs(smf.gls, {"sigma": 0.3 ** np.abs(lags - lags[:, None])})(setup, data)


def gee(setup, data):
    family = {"binomial": sm.families.Binomial, "poisson": sm.families.Poisson}[setup.kind.family]()
    options = {"groups": "clinic", "family": family, "cov_struct": sm.cov_struct.Exchangeable()}
    result = _result(setup, data, smf.gee, options, ctol=1e-10)
    truth = as_given(setup, data, result)
    clinic = truth.rows.clinic.to_numpy()
    correlation = np.where(np.eye(len(clinic)), 1, result.cov_struct.dep_params * (clinic == clinic[:, None]))
    whitened = np.column_stack(glm_truth(setup, data).glm.whitened(truth.theta))
    whitened = np.linalg.solve(np.linalg.cholesky(correlation), whitened)
    return result, [replace(truth, default=oracle.bias_reduced(whitened[:, :-1], whitened[:, -1], clinic))]


def mixed(setup, data):
    result = _result(setup, data, smf.mixedlm, {"groups": "clinic"}, method="bfgs", gtol=1e-9)
    truth = as_given(setup, data, result)
    clinic, x = truth.rows.clinic.to_numpy(), oracle.design(truth.points)
    variance = result.scale * np.eye(len(x)) + result.cov_re.iloc[0, 0] * (clinic == clinic[:, None])
    return result, [replace(truth, default=Default(np.linalg.inv(x.T @ np.linalg.solve(variance, x)), None))]


def _picked(setup, data, picks, params, cov):
    return bare_truth(setup, data, picks @ params, picks @ np.asarray(cov) @ picks.T, np.inf)


def ordinal(setup, data):
    maker = functools.partial(OrderedModel.from_formula, distr="logit")
    result = _result(setup, data, maker, method="newton", disp=0)
    picks = np.vstack([_in_our_order(setup, result.params.index), np.eye(len(result.params))[-2:]])
    # statsmodels holds the logarithm of the step from the first threshold to the second.
    params, jacobian = oracle.value_and_jacobian(
        lambda thetas: np.vstack([thetas[:-1], thetas[-2] + np.exp(thetas[-1])]), result.params.to_numpy()
    )

    def probabilities(thetas, x, offset):
        below = special.expit(thetas[-2:, None] - (x @ thetas[:-2] + offset[:, None]))
        return np.diff(below, axis=0, prepend=0, append=1)

    truth = _picked(setup, data, picks, params, jacobian @ np.asarray(result.cov_params()) @ jacobian.T)
    return result, [replace(truth, response_scale=probabilities)]


def multinomial(setup, data):
    result = _result(setup, data, smf.mnlogit, disp=0)
    picks = np.kron(np.eye(2), _in_our_order(setup, result.params.index))

    def log_odds(thetas, x, offset):
        return x @ np.array(np.split(thetas, 2)) + offset[:, None]

    def probabilities(thetas, x, offset):
        return special.softmax(np.insert(log_odds(thetas, x, offset), 0, 0, axis=0), axis=0)

    truth = _picked(setup, data, picks, result.params.to_numpy().ravel("F"), result.cov_params())
    return result, [replace(truth, link_scale=log_odds, response_scale=probabilities)]


def zero_inflated(setup, data):
    inflation = {"exog_infl": sm.add_constant(data.dropna()[["z"]])}
    options = {"method": "bfgs", "gtol": 1e-8, "maxiter": 500, "disp": 0}
    result = _result(setup, data, sm.ZeroInflatedPoisson.from_formula, inflation, **options)
    picks = np.vstack([_in_our_order(setup, result.params.index), np.eye(len(result.params))[:2]])
    params = result.params.to_numpy()
    cov = np.linalg.inv(-approx_hess(params, result.model.loglike))  # statsmodels' own Hessian is wrong
    if setup.covariance == "HC0":
        scores = result.model.score_obs(params)
        cov = cov @ scores.T @ scores @ cov

    def overall_mean(thetas, x, offset):
        kept = special.expit(-x[:, [0, 8]] @ thetas[-2:])
        return (kept * np.exp(x @ thetas[:-2] + offset[:, None]))[None]

    return result, [replace(_picked(setup, data, picks, params, cov), response_scale=overall_mean)]


def cox(setup, data):
    rows = data.dropna()
    options = {name: column.to_numpy() for name, column in _arrays(setup, rows).items()}
    with quiet():
        result = smf.phreg(setup.formula(), rows, status="died", **options).fit()
    picks = _in_our_order(setup, result.model.exog_names)
    return result, [_picked(setup, data, picks, result.params, result.cov_params())]


def _ours(left, family, link, build=ours):
    weights = ["none", "frequency", "sampling"]
    weights += ["trials", "proportions"] if "binomial" in family and left == "event" else ["precision"]
    offsets = ["none", "offset", "offset()"]
    if link == "log" and family != "binomial":
        offsets.append("exposure")
    return Kind(build, left, family, link, (*weights,), (*offsets,), (*COVARIANCES,), (*UNITS,), (*FRAMES,))


_ROBUST = ("model", "HC0", "HC1", "HC2", "HC3", "CR2", "two-way")
_SANDWICHES = ("model", "HC0", "CR2")
_SHIFTS = ("none", "offset")
_EXPOSURES = ("none", "offset", "exposure")
_NEWTON = {"method": "newton", "disp": 0}

# The name before a comma is a group of models that share their code.
KINDS = {
    "gaussian, identity": _ours("normal", "gaussian", "identity"),
    "gaussian, log": _ours("positive", "gaussian", "log"),
    "binomial, logit": _ours("event", "binomial", "logit"),
    "binomial, probit": _ours("event", "binomial", "probit"),
    "binomial, cloglog": _ours("event", "binomial", "cloglog"),
    "quasi, binomial": _ours("event", "quasibinomial", "logit"),
    "poisson, log": _ours("visits", "poisson", "log"),
    "poisson, sqrt": _ours("visits", "poisson", "sqrt"),
    "poisson, overdispersed": _ours("spread", "poisson", "log"),
    "quasi, poisson": _ours("spread", "quasipoisson", "log"),
    "negative binomial": _ours("spread", "negativebinomial", "log"),
    "skewed, gamma": _ours("positive", "gamma", "inverse"),
    "skewed, inverse gaussian": _ours("positive", "inverse_gaussian", "log"),
    "Firth, logit": _ours("event", "binomial", "logit"),
    "Firth, poisson": _ours("visits", "poisson", "log"),
    "transformed, log": _ours("log(positive)", "gaussian", "identity"),
    "transformed, sqrt": _ours("sqrt(positive)", "gaussian", "identity"),
    "stated": Kind(stated, "visits", "poisson", "log", offset=("none", "offset()"), frame=(*FRAMES,)),
    "stated without rows": Kind(stated, "event", "binomial", "logit"),
    "pooled, logit": _ours("event", "binomial", "logit", pooled(ours)),
    "pooled, poisson": _ours("visits", "poisson", "log", pooled(ours)),
    "pooled, log(y)": _ours("log(positive)", "gaussian", "identity", pooled(ours)),
    "pooled, ordinal": Kind(pooled(ordinal), "grade", link="logit"),
    "many, values": Kind(many, "g0", weight=("none", "precision"), units=(*UNITS,), frame=(*FRAMES,)),
    "many, counts": Kind(many, "g0", units=(*UNITS,), frame=(*FRAMES,)),
    "least squares, OLS": Kind(their_glm(smf.ols), "normal", covariance=_ROBUST),
    "least squares, WLS": Kind(their_glm(smf.wls), "normal", weight=("precision",), covariance=_ROBUST),
    "GLM, binomial": Kind(
        their_glm(smf.glm, {"family": sm.families.Binomial()}, tol=1e-12),
        *("event", "binomial", "logit", ("none", "frequency", "trials", "proportions"), _SHIFTS, _ROBUST),
    ),
    "GLM, poisson": Kind(
        their_glm(smf.glm, {"family": sm.families.Poisson()}, tol=1e-12),
        *("visits", "poisson", "log", ("none", "frequency", "precision"), _EXPOSURES, _ROBUST),
    ),
    "discrete, Logit": Kind(
        their_glm(smf.logit, disp=0), "event", "binomial", "logit", offset=_SHIFTS, covariance=_ROBUST
    ),
    "discrete, Poisson": Kind(
        their_glm(smf.poisson, disp=0), "visits", "poisson", "log", offset=_EXPOSURES, covariance=_ROBUST
    ),
    "discrete, GeneralizedPoisson": Kind(
        theirs(sm.GeneralizedPoisson.from_formula, maxiter=200, disp=0), "spread", "", "log", offset=_EXPOSURES
    ),
    "GLS": Kind(gls, "normal"),
    "RLM": Kind(theirs(smf.rlm), "normal"),
    "QuantReg": Kind(theirs(smf.quantreg, q=0.6), "normal"),
    "BetaModel": Kind(theirs(BetaModel.from_formula, disp=0), "fraction", "", "logit"),
    "GEE, binomial": Kind(gee, "event", "binomial", "logit", offset=_SHIFTS),
    "GEE, poisson": Kind(gee, "visits", "poisson", "log", offset=_EXPOSURES),
    "MixedLM": Kind(mixed, "normal"),
    "ordinal": Kind(ordinal, "grade", "", "logit", offset=_SHIFTS, covariance=_SANDWICHES),
    "multinomial": Kind(multinomial, "grade", "", "logit", covariance=_SANDWICHES),
    "zero-inflated": Kind(zero_inflated, "inflated", "", "log", offset=_EXPOSURES, covariance=("model", "HC0")),
    "Cox": Kind(cox, "months", "", offset=_SHIFTS),
}
