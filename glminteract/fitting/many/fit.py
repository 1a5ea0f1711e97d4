"""One linear model for many responses, with their variances moderated toward a common prior."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, is_number, listing
from glminteract.fitting.many.reading import scales
from glminteract.fitting.many.reading.genes import read_covariate
from glminteract.fitting.many.solving.batch import BatchFit
from glminteract.fitting.many.solving.solver import Observations
from glminteract.fitting.many.study import Study
from glminteract.fitting.many.variances import prior as priors
from glminteract.fitting.many.variances.weighting import LinearModel, Weighting

_FEWEST_FOR_PRIOR = 3  # responses; a trend's line and the spread around it take that many


@dataclass(frozen=True)
class Moderation:
    """How the variances are to be shared."""

    is_on: bool = True
    is_robust: bool = False
    follows_mean: bool = False
    covariate: Array | None = None  # for the prior to follow in place of the mean

    @classmethod
    def read(cls, study: Study, *, moderate: bool, robust: bool, trend: Any) -> "Moderation":
        if trend is None or (np.ndim(trend) == 0 and trend in (True, False)):
            return cls(moderate, robust, bool(trend))
        return cls(moderate, robust, covariate=read_covariate(trend, study.names, study.annotation))

    def apply(self, variance: Array, df: Array, mean: Array) -> tuple[priors.Prior | None, Array, Array]:
        """Return the prior, if there is one, and the variances and df that tests use."""
        usable = (df > 0) & (variance > 0)
        if not self.is_on or usable.sum() < _FEWEST_FOR_PRIOR:
            return None, np.where(usable, variance, np.nan), df
        covariate = mean if self.follows_mean else self.covariate
        prior = priors.estimate_prior(variance, df, usable, covariate=covariate, robust=self.is_robust)
        return prior, *priors.moderate(variance, df, usable, prior)

    @property
    def label_of_split(self) -> str:
        label = "each response's variances between and within blocks"
        return f"{label}, both moderated by empirical Bayes" if self.is_on else label

    def label(self, prior: priors.Prior | None) -> str:
        """Say what the variance is, for a footnote."""
        if prior is None:
            return "each response's own variance"
        details = f"prior df {np.max(prior.df):.3g}"
        if self.is_robust:
            details = f"robust {details}"
        if self.follows_mean:
            details += ", with a trend in the mean"
        if self.covariate is not None:
            details += ", with a trend in the covariate given"
        return f"moderated by empirical Bayes ({details})"


@dataclass(frozen=True, eq=False)
class ResponseFits:
    """The fits of many responses to one design."""

    study: Study  # whose values are those fitted, with NaN where the weight is 0
    weighting: Weighting
    batch: BatchFit  # in the coordinates of the study's basis
    moderation: Moderation
    prior: priors.Prior | None
    variance: Array  # moderated, if there is a prior
    df: Array
    constant: Array
    notes: list[str]

    @property
    def label(self) -> str:
        """What the variance is, for a footnote."""
        return self.moderation.label(self.prior)

    def observations(self) -> Observations:
        """Return the values under the weights and the correlation that were fitted, to be solved again."""
        study, weighting = self.study, self.weighting
        return Observations(study.basis, study.values, weighting.weights, study.blocks, weighting.correlation or 0.0)


def on_log_scale(study: Study, transform: str | None) -> Study:
    """Return the study with the values to fit. Without a `transform`, refuse those that evidently need one."""
    values, notes = study.values, list(study.notes)
    if study.weights is not None and not study.weights.all():
        values = np.where(study.weights > 0, values, np.nan)
    low, top = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    if np.isinf([low, top]).any():
        remedy = 'Set such values to NaN. If they are logs of 0, pass the values unlogged, with transform="log2".'
        scales.refuse_values(np.isinf(values), values, study.names, study.labels, "responses", remedy)
    if transform is None:
        notes += scales.check_log_scale(values, top)
    if transform == "log2":
        values, log_notes = scales.take_log2(values, study.names, study.labels)
        return replace(study, values=values, notes=[*notes, *log_notes], unit="log2 value")
    return replace(study, values=values, notes=notes)


def linear_model(study: Study, correlation: float | None, sample_weights: Any) -> LinearModel:
    """Read the options on the samples' noise."""
    if correlation is not None and study.blocks is None:
        raise GlmInteractError("correlation= is that of samples in one block. Pass block= too.")
    if correlation is not None and not is_number(correlation):
        raise GlmInteractError(f"correlation must be a number between -1 and 1, not {correlation!r}.")
    if not isinstance(sample_weights, bool | np.bool_):
        raise GlmInteractError("sample_weights= is True or False. Weights of your own go to gi.fit_many's weights=.")
    return LinearModel(study.basis, study.blocks, correlation, bool(sample_weights))


def fit_responses(study: Study, model: LinearModel, weighting: Weighting, moderation: Moderation) -> ResponseFits:
    """Fit every response, and moderate the variances."""
    batch = model.fit(study.values, weighting.weights, weighting.correlation)
    constant = _constant(study.values, batch.variance == 0)
    notes = [*study.notes, *_notes(study, weighting, constant)]

    prior, variance, df = moderation.apply(batch.variance, batch.df, batch.mean)
    if moderation.is_on and prior is None:
        notes.append(f"No moderation: a variance prior needs at least {_FEWEST_FOR_PRIOR} responses that vary.")
    return ResponseFits(study, weighting, batch, moderation, prior, variance, df, constant, notes)


def _constant(values: Array, no_residuals: Array) -> Array:
    """Tell the constant responses from those that the model merely fits exactly."""
    constant = no_residuals.copy()
    exact = values[no_residuals]
    constant[no_residuals] = np.fmin.reduce(exact, axis=1) == np.fmax.reduce(exact, axis=1)
    return constant


def _notes(study: Study, weighting: Weighting, constant: Array) -> list[str]:
    notes = []
    if constant.any():
        notes.append(f"Constant responses ({constant.sum():,}) have no tests, and are left out of the prior.")
    if weighting.sample_weights is not None:
        labels, is_judged = np.array(study.labels, object), weighting.is_judged
        weights = weighting.sample_weights[is_judged]
        lightest = listing(labels[is_judged][np.isclose(weights, weights.min())])  # two replicates share the blame
        notes.append(f"Estimated sample weights run from {weights.min():.2f} ({lightest}) to {weights.max():.2f}.")
        if not is_judged.all():
            notes.append(
                f"No weight can be estimated for {listing(labels[~is_judged])}, for lack of residuals. "
                "The errors assume that such a sample is as good as the typical one, with weight 1."
            )
    if weighting.correlation is not None:
        notes.append(f"Samples in one block share a correlation of {weighting.correlation:.3g}.")
    return notes
