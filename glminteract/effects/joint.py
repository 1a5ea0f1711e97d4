"""The joint test of a table's rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, dense
from glminteract.effects.description import Description
from glminteract.effects.evaluation import Rows
from glminteract.effects.hypotheses import Joint, independent_rows, tabulate_tests, wald_test
from glminteract.effects.tabulation import families, key_columns
from glminteract.effects.verdicts import Tests
from glminteract.errors import GlmInteractError
from glminteract.limits import check_limit
from glminteract.models.model import FIXED, NOT_ESTIMABLE, SEPARATED
from glminteract.output.text import footnotes


def joint_test(scales: Sequence[Rows], description: Description, by: Sequence[int]) -> Tests:
    fit, by = scales[0].fit, sorted(by)
    hypothesis = description.hypothesis
    if description.quantity == "additive" or (
        hypothesis and (hypothesis.threshold or hypothesis.alternative != "two-sided")
    ):
        raise GlmInteractError(
            "A joint test is two-sided, has no threshold, and is for means, slopes and their contrasts."
        )
    null = hypothesis.null if hypothesis else 0.0
    axes = [description.axes[place] for place in by]
    groups = families(description.axes, [axis.name for axis in axes])
    check_limit(
        "matrix entries",
        groups.shape[1] * len(fit.design.columns) * 4,
        "This joint test",
        'The "reference" contrast gives the same test.',
    )
    results = [_test(rows, members, null) for rows in scales for members in groups]
    if all(result.status == NOT_ESTIMABLE for result in results):
        raise GlmInteractError(f"Nothing in this hypothesis is estimable: {results[0].reason}. See gi.audit(fit).")
    keys = {
        name: np.tile(column, len(scales))
        for name, column in key_columns(axes, [description.columns[place] for place in by]).items()
    }
    keys["scale"] = np.repeat([rows.quantities.scale for rows in scales], len(groups))
    plain = replace(description, base=None)
    kind = "chi-square" if description.model.df == np.inf else "F"
    notes = [
        f"Wald {kind} test that every row is {null:.6g}; df counts the independent, estimable ones.",
        footnotes.scale_note(plain),
    ]
    notes += footnotes.averaging_notes(description.averaging) if description.averaging else []
    notes += [footnotes.covariance_note(description.model), *fit.cautions]
    return Tests(tabulate_tests(fit, keys, results, fit.covariance.df), f"Joint test: {footnotes.title(plain)}", notes)


def _test(rows: Rows, members: Array, null: float) -> Joint:
    fit, quantities = rows.fit, rows.quantities
    jacobian = rows.jacobian(members)
    weights = (sparse.eye_array(len(rows), format="csr") if rows.weights is None else rows.weights)[members]
    # Each undetermined quantity is a null direction of its own.
    unknown = np.flatnonzero(quantities.status == NOT_ESTIMABLE)
    combinations = independent_rows(fit, jacobian, quantities.precision, dense(weights[:, unknown]))
    rest = np.nan_to_num(quantities.values, nan=0.0, posinf=0.0, neginf=0.0)
    values = (weights @ rest)[:, None] - null
    if quantities.is_linear:
        values = values + jacobian @ fit.coefficients.reshape(jacobian.shape[1], -1)
    status, reasons = rows.evaluated.status[members].min(axis=1), rows.evaluated.reason[members, 0]
    if not quantities.is_linear and (status == SEPARATED).any():
        return Joint(
            np.full(1, np.nan), np.array([len(combinations)]), SEPARATED, reasons[np.argmax(status == SEPARATED)]
        )
    if not len(combinations):
        worst = int(np.argmax(status))
        return Joint(np.full(1, np.nan), np.zeros(1, int), max(int(status[worst]), FIXED), reasons[worst])
    return wald_test(fit, combinations @ jacobian, combinations @ values)
