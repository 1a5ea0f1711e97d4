"""The joint test of a table's rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array, dense
from glminteract.diagnostics.estimability import FIXED, NOT_ESTIMABLE, SEPARATED
from glminteract.effects.answer import Answer, join
from glminteract.effects.hypotheses.restrictions import independent_rows, linear_parts, tabulate_tests, why_separated
from glminteract.effects.hypotheses.singular import nonlinear_test
from glminteract.effects.tabulation import families, key_columns
from glminteract.errors import GlmInteractError
from glminteract.inference.likelihood.score import ScoreTests
from glminteract.inference.uncertainty import Joint, Restriction
from glminteract.limits import check_limit

_COPIES = 4  # of the Jacobian, that a test holds at once


def joint_tests(answers: Sequence[Answer], by: Any) -> tuple[pd.DataFrame, list[Joint]]:
    """Test the rows of each scale and group. Return the table, and the tests behind it."""
    tables, results = [], []
    for answer in answers:
        description = answer.description
        hypothesis = description.tested_against
        if hypothesis.threshold or hypothesis.alternative != "two-sided":
            raise GlmInteractError("A joint test is two-sided, and has no threshold.")
        places = _default_groups(answer) if by is None else sorted(answer.places(by, "by"))
        if description.quantity == "additive":  # each measure has a test of its own
            places = sorted({*places, len(description.axes) - 1})
        axes = [description.axes[place] for place in places]
        groups = families(description.axes, [axis.name for axis in axes])
        size = groups.shape[1] * len(answer.model.parameters) * _COPIES
        check_limit("matrix entries", size, "This joint test", 'The "reference" contrast gives the same test.')
        own = [_test(answer, members, hypothesis.null) for members in groups]
        keys = key_columns(axes, [description.columns[place] for place in places])
        tables.append(tabulate_tests(answer.model, {**keys, "scale": np.repeat(answer.scale, len(own))}, own))
        results += own
    table = join(tables)
    if (table["df"] == 0).all() and (table["status"] == "not_estimable").all():
        raise GlmInteractError(f"Nothing in this hypothesis is estimable: {table['reason'][0]}. See gi.audit(fit).")
    return table, results


def _default_groups(answer: Answer) -> list[int]:
    """List the variables that a contrast was made within. All outcomes are tested together."""
    groups = set(answer.description.groups) - set(answer.outcome_axes)
    return [place for place, axis in enumerate(answer.description.axes) if not axis.method and axis.name in groups]


def _test(answer: Answer, members: Array, null: float) -> Joint:
    model, rows = answer.model, answer.functions.take(members)
    status, reasons = answer.evaluated.status[members].min(axis=1), answer.evaluated.reason[members, 0]
    is_separated = (status == SEPARATED).any()
    if isinstance(model.uncertainty, ScoreTests):
        if is_separated and model.uncertainty.are_jointly_idle(rows):
            is_separated = False  # so the test is that without the separated units
        else:
            rows = model.uncertainty.regular(rows)
    # Each undetermined base function is a null direction of its own.
    unknown = dense(rows.weight_matrix[:, np.flatnonzero(rows.base_status == NOT_ESTIMABLE)])
    combinations = independent_rows(model, rows, unknown)
    separated = ""
    if not rows.is_linear and is_separated:
        separated = reasons[np.argmax(status == SEPARATED)]
    if not len(combinations):
        worst = int(np.argmax(status))
        return Joint.withheld(0, model.uncertainty.df, reasons[worst], max(int(status[worst]), FIXED))
    finite = np.nan_to_num(rows.base_values, nan=0.0, posinf=0.0, neginf=0.0)
    functions = replace(rows, base_values=finite).combined(combinations)
    values = functions.weigh(finite)[:, None]
    if functions.is_linear:
        values = values + linear_parts(model, functions)
        separated = why_separated(model, functions)
    nulls = combinations.sum(axis=1) * null
    restriction = Restriction(functions, values - nulls[:, None], separated, null=nulls)
    if functions.is_linear or separated or answer.query is None:
        return model.uncertainty.test(restriction)
    return nonlinear_test(model, restriction, list(dict.fromkeys([*answer.query.wrt, *answer.query.by])))
