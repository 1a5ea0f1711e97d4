"""Fitted risks that are impossible, as the log and identity links can give a response of 0s and 1s."""

import numpy as np

from glminteract.effects.answer import Answer
from glminteract.models.evaluation import locate_values
from glminteract.models.outcomes import Mean

_ROUNDING = 1e-6  # a cell whose outcomes are all alike is fitted at its bound only up to this


def impossible_risk_notes(answer: Answer) -> list[str]:
    """Say where the means that a table shows, or compares on the response scale, lie outside 0 to 1."""
    model, sample = answer.model, answer.model.sample
    if not isinstance(model.outcomes, Mean) or model.is_many or model.labels.original or answer.description.wrt:
        return []
    if sample is None or sample.offset is not None or not answer.description.is_of_means:
        return []
    if answer.scale == "link" and answer.description.is_comparison and not model.outcomes.is_identity:
        return []
    while answer.before is not None:
        answer = answer.before
    means = locate_values(model, answer.functions)[0][:, 0]
    if answer.scale == "link":
        means = model.outcomes.link.inverse(means)[0]
    elif answer.scale == "ratio":
        means = np.exp(means)
    elif answer.scale == "odds_ratio":  # which has no row for such a mean
        return []
    means = means[np.isfinite(means)]
    is_above, is_below = (means > 1 + _ROUNDING).any(), (means < -_ROUNDING).any()
    if not (is_above or is_below) or not np.isin(sample.y, (0, 1)).all():
        return []
    side = "above 1" if is_above else "below 0"
    return [
        f"{model.labels.response} is 0 or 1, yet the {model.labels.link} link gives it a mean {side} here, which no "
        "probability can be. A logistic model keeps risks in range, and gi.compare gives their ratios."
    ]
