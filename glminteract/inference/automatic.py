"""Which uncertainty ``inference="auto"`` and ``"score"`` stand for, in a GLM with its model-based covariance."""

from collections.abc import Callable

from glminteract.fitting.glm_fit import GlmFit
from glminteract.inference.covariance import Covariance
from glminteract.inference.uncertainty import Uncertainty


def likelihood_inferences(fit: GlmFit, covariance: Covariance) -> dict[str, Callable[[], Uncertainty]]:
    return {}
