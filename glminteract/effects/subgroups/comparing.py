"""The effect in each subgroup, and the test that those effects are equal."""

from dataclasses import replace
from typing import Any

import numpy as np

from glminteract.effects.answer import Answer
from glminteract.effects.asking import ask
from glminteract.effects.hypotheses.anova import term_tests
from glminteract.effects.hypotheses.joint import joint_tests
from glminteract.effects.query import RATIO_SCALES, Query, values_of
from glminteract.errors import GlmInteractError
from glminteract.models.model import Model


def compare_arms(model: Model, query: Query, reference: Any, level: float) -> Answer:
    """Compare each arm with the control."""
    (means,) = ask(model, query, level)
    if means.outcome_axes:
        raise GlmInteractError("This table has one effect for each subgroup, not one for each outcome. Use gi.compare.")
    return means.contrast("reference", query.setting, "none", reference)


def compare_subgroups(effects: Answer, name: str, reference: Any) -> tuple[float, str]:
    """Test that the effects are the same in all subgroups. Also say why there is no test, or why it is another."""
    model, query, level = effects.model, effects.query, effects.description.level
    assert query
    if _are_separated_log_odds(effects):
        effects = compare_arms(model, replace(query, scale="link"), reference, level)
    p_value, reason = _joint_test(effects, name)
    if not np.isnan(p_value):
        return p_value, reason
    # Where both arms are at the same limit, any ratio fits. Such a subgroup cannot contradict the others.
    is_open = (effects.table["status"] == "separated") & effects.table["estimate"].isna()
    kept = ~is_open.to_numpy().reshape(effects.description.shape).all(axis=1)
    if effects.scale in RATIO_SCALES and 1 < kept.sum() < len(kept):
        at = {**query.at, name: values_of(model.rows, query, name)[kept]}
        p_value, reason = _joint_test(compare_arms(model, replace(query, at=at), reference, level), name)
        if not np.isnan(p_value):
            return p_value, "it leaves out the subgroups whose outcomes are all alike, since any ratio fits those"
    if effects.scale == "link" and model.likelihood_ratios:
        product = [term for term in model.design.terms if set(term.names) == set(query.by)]
        test = term_tests(model, product[:1], 2, None).table.iloc[0]
        if not np.isnan(test["p_value"]):
            return test["p_value"], "it is gi.anova's test of the product, since some effects have no standard error"
    return p_value, reason


def _joint_test(effects: Answer, name: str) -> tuple[float, str]:
    try:
        table, _ = joint_tests([effects.contrast("reference", name)], by=[])
    except GlmInteractError:
        return np.nan, "fewer than two of its subgroups have an effect that can be estimated"
    return table["p_value"][0], table["reason"][0]


def _are_separated_log_odds(effects: Answer) -> bool:
    """Tell whether some odds ratios are separated, and all are the link scale's, since no risks were averaged."""
    averaging = effects.description.averaging
    assert averaging
    is_averaged = bool(averaging.mixed) or averaging.offset == "observed"
    if effects.scale != "odds_ratio" or effects.model.labels.link != "logit" or is_averaged:
        return False
    return bool((effects.table["status"] == "separated").any())
