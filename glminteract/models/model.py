"""`Model`: the one record behind every fit, whichever way it was obtained."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.estimability import Estimability
from glminteract.diagnostics.finding import Finding
from glminteract.diagnostics.findings.advice import overdispersion
from glminteract.diagnostics.findings.faults import find_faults
from glminteract.diagnostics.findings.subjects import numbered_subjects
from glminteract.errors import GlmInteractError, choose
from glminteract.fitting.data.sample import Sample
from glminteract.fitting.families import Family
from glminteract.fitting.glm_fit import GlmFit
from glminteract.formula.columns.terms import Term, lay_out
from glminteract.formula.rows import Rows
from glminteract.formula.spec import DesignSpec
from glminteract.inference.covariance import Covariance
from glminteract.inference.events.noise import overall_risk
from glminteract.inference.likelihood.distance import DistanceTests
from glminteract.inference.uncertainty import Uncertainty
from glminteract.models.labels import Labels
from glminteract.models.outcomes import Outcomes

INFERENCES = ("auto", "classical", "score")
INTERCEPT = (Term("Intercept", ()), (), ())  # as `lay_out` takes it
CONSTANT = DesignSpec("~ 1", {}, lay_out([INTERCEPT]), ["Intercept"])  # the design of a parameter that all rows share

_COMMON = 0.1  # a risk above which Poisson's errors are more than 5% too large


@dataclass(frozen=True, eq=False)
class Predictor:
    """A design times some of the parameters."""

    estimability: Estimability  # which holds the design
    positions: Array | slice = field(default_factory=lambda: slice(None))  # of its coefficients among the parameters
    outcome: Any = None  # labels its rows, if the link scale has several predictors
    # Those of the link scale share one design, and take the offset. A threshold or an inflation does neither.
    is_link_scale: bool = True
    why_no_level: str = ""  # if only differences mean anything, as when there is no intercept to estimate

    @property
    def design(self) -> DesignSpec:
        return self.estimability.design


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """The record behind every fit. `as_model` returns it, and an adapter for a new class builds it.

    For a model with one linear predictor, `from_coefficients` with ``data=`` builds it for you.

    Attributes
    ----------
    predictors : sequence of Predictor
        Each linear predictor's design, its place among the parameters, and what the data leave open about it.
        The first has the terms that are tested.
    parameters : ndarray
        A vector, or a column for each of many responses.
    outcomes : Outcomes
        The map from the predictors to the response scale.
    uncertainty : Uncertainty
        The classical errors and tests of any function of the parameters.
    labels : Labels
        The words for the scales.
    rows : Rows
        The values of every predictor's variables. A stated model has no rows.
    inferences : dict
        For ``"auto"`` and ``"score"``, a function that returns their `Uncertainty`, where it is not the classical.
    sample, family, diagnosis, fit : optional
        The response with its weights and offset; its family; the audit's facts; and the likelihood, for refits.
    dispersion : float
        That by which a deviance is scaled.
    likelihood_ratios, small_sample_ratios, refit : optional
        For a likelihood that is not a GLM's: its tests of terms, the default's version of those, and a function that
        fits it again under another design.
    total_variance : callable, optional
        For a model with random effects: returns a row's variance about the fixed effects, and that estimate's error.
    no_likelihood : str
        Why terms cannot be tested by refitting, if they cannot.
    inference : str
        Which kind `uncertainty` is.
    is_stated : bool
        Whether its coefficients were given, and not fitted.
    settings : dict
        Choices that the formula does not show, for `pool` to compare: words, or a Categorical that groups the rows.
    notes : list of str
        Cautions that stand under every table.

    Examples
    --------
    >>> model = gi.as_model(gi.glm("breaks ~ wool", warpbreaks, family="poisson"))
    >>> model.params.round(2).tolist(), model.labels.link_scale, len(model.rows)
    ([3.44, -0.21], 'log mean', 54)
    """

    predictors: Sequence[Predictor]
    parameters: Array
    outcomes: Outcomes
    uncertainty: Uncertainty
    labels: Labels
    rows: Rows
    inferences: Mapping[str, Callable[[], Uncertainty]] = field(default_factory=dict)
    sample: Sample | None = None
    family: Family | None = None
    diagnosis: Diagnosis | None = None
    fit: GlmFit | None = None
    likelihood_ratios: Uncertainty | None = None
    small_sample_ratios: Uncertainty | None = None
    refit: Callable[[Rows], "Model"] | None = None
    dispersion: float = 1.0
    total_variance: Callable[[], tuple[float, float]] | None = None
    no_likelihood: str = "it has no likelihood to refit"
    notes: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    inference: str = "classical"
    is_stated: bool = False
    _chosen: dict[str, "Model"] = field(default_factory=dict, init=False)

    @property
    def design(self) -> DesignSpec:
        """The design of the first predictor."""
        return self.predictors[0].design

    @property
    def params(self) -> pd.Series:
        """The coefficients of the first predictor, by name, but for those that are absorbed."""
        own = self.parameters[self.predictors[0].positions]
        return pd.Series(own[self.design.listed], self.design.listed_columns)

    @property
    def is_many(self) -> bool:
        """Whether it is a fit of many responses."""
        return self.parameters.ndim == 2

    @property
    def n_responses(self) -> int:
        """The number of responses."""
        return self.parameters.size // len(self.parameters)

    def __repr__(self) -> str:
        title = f"{self.design.formula}, with {self.labels.kind}"
        if self.is_many:
            return title
        return f"{title}\n{self.params.to_string()}"

    def on_link_predictors(self, rows: Array) -> Array:
        """Turn functions of the design's coefficients into those of the parameters, for each link-scale predictor."""
        predictors = [predictor for predictor in self.predictors if predictor.is_link_scale]
        jacobian = np.zeros((len(predictors), len(rows), len(self.parameters)))
        for own, predictor in zip(jacobian, predictors, strict=True):
            own[:, predictor.positions] = rows
        return jacobian.reshape(-1, len(self.parameters))

    @property
    def counted_fit(self) -> GlmFit | None:
        """The fit, if its means count events."""
        if self.fit is None or not self.fit.family.is_discrete:
            return None
        return self.fit

    def under(self, inference: str) -> "Model":
        """Return the model with the uncertainty that ``inference=`` names."""
        choose("inference", inference, INFERENCES)
        if inference in ("classical", self.inference):
            return self
        if inference not in self._chosen:
            uncertainty = self.uncertainty
            if inference in self.inferences:
                uncertainty = self.inferences[inference]()
            elif inference == "score":
                raise GlmInteractError(
                    'inference="score" needs a binomial or Poisson likelihood with its model-based covariance. '
                    'Use inference="auto".'
                )
            if isinstance(uncertainty, Covariance):  # whose Wald tests depend on the scale of a hypothesis
                uncertainty = DistanceTests(uncertainty, self.parameters, self.counted_fit)
            self._chosen[inference] = replace(self, uncertainty=uncertainty, inference=inference)
        return self._chosen[inference]

    def of_response(self, response: Any) -> "Model":
        """Keep one of many responses, with its own estimability and its moderated variance and df."""
        place, uncertainty, values = self.uncertainty.of_response(response)
        return replace(
            self,
            parameters=self.parameters[:, [place]],
            uncertainty=uncertainty,
            inferences={},
            labels=replace(self.labels, response=str(response)),
            sample=Sample(str(response), values),
        )

    @cached_property
    def faults(self) -> list[Finding]:
        """What the audit finds that the data leave undetermined."""
        return find_faults(self.diagnosis) if self.diagnosis else []

    def _is_common_event(self) -> bool:
        assert self.fit and self.sample
        is_plain = self.sample.y.max() == 1 and self.sample.offset is None  # which spares most counts a pass
        return bool(is_plain and (overall_risk(self.fit) or 0) > _COMMON)

    @cached_property
    def cautions(self) -> list[str]:
        """The notes that belong under every table."""
        notes = list(self.notes)
        if self.diagnosis and self.uncertainty.trusts_family:
            notes += [f"{finding.message} {finding.remedy}" for finding in overdispersion(self.diagnosis)]
            if self.sample and self.family and self.family.name == "binomial" and self.sample.lacks_trials:
                notes.append(
                    f"{self.labels.response} holds proportions, and each is taken as one trial, which makes the "
                    'errors too large. Write cbind(successes, failures), or use family="quasibinomial".'
                )
            if self.fit and self.fit.family.name == "poisson" and self._is_common_event():
                notes.append(
                    f"{self.labels.response} is 0 or 1, so Poisson's errors are too large. For risk ratios, add "
                    'cov_type="HC0", or use family="binomial" with scale="ratio".'
                )
        if self.sample and self.sample.freq_weights is not None and (self.sample.freq_weights % 1).any():
            notes.append(
                "freq_weights are not whole numbers, yet the errors count each row that many times. For survey or "
                "inverse-probability weights, use gi.glm with sampling_weights=."
            )
        notes += [f"{finding.message} {finding.remedy}" for finding in numbered_subjects(self.rows)]
        for name, operand in self.design.derived.items():
            if operand.levels == [False, True] and name != operand.label:
                notes.append(f"{name} stands for {operand.label}.")
        if self.rows.n_dropped:
            notes.append(f"Rows dropped for missing values: {self.rows.n_dropped:,}.")
        return notes
