"""Joint tests of nonlinear rows whose null hypothesis has fewer df than the rows seem to have.

In a logistic ``A + B`` with 3 and 4 levels, the differences of differences in probability have a Jacobian of rank 6.
But they are all zero as soon as A has no effect, which takes 2 constraints, or B has none, which takes 3. The surplus
directions have almost no variance there, so a Wald test of all 6 divides curvature by nearly nothing, and rejects.

So the rows are looked at again where each variable in turn has no effect. If they vanish there, their Jacobian at that
point is a linear hypothesis on the variable's coefficients. Where one of these has a lower rank, the null hypothesis
is their union, which is rejected only if each part is (the intersection-union test of Berger 1982).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glminteract.arrays import Array, dense
from glminteract.distributions import f_tail
from glminteract.effects.hypotheses.margins import Submodels
from glminteract.effects.hypotheses.restrictions import independent_rows, why_separated
from glminteract.inference.functions import Functions
from glminteract.inference.uncertainty import Joint, Restriction
from glminteract.models.model import Model

_VANISHED = 1e-6  # of a row's standard error
_SAME_POINT = 1e-4  # two statistics this close were found at one constrained maximum, up to its convergence
_SURPLUS = 1e-7  # of the largest singular value: what rounding leaves of a direction that the null lacks


def nonlinear_test(model: Model, restriction: Restriction, names: Sequence[str]) -> Joint:
    """Test a restriction on rows that the variables `names` make vary."""
    size = len(restriction.functions)
    parts: dict[str, Restriction] = {}
    if size > 1 and not np.any(restriction.null):
        for name in names:
            linear = _without_effect(model, restriction.functions, name)
            if linear is not None:
                parts[name] = linear
    ranks = [len(part.functions) for part in parts.values()]
    if min(ranks, default=size) >= size:
        whole = model.uncertainty.test(restriction)
        for name, part in parts.items():
            if model.outcomes.levels and _n_parameters(model, name) == size:  # the part is then no mere linear form
                own = _test_part(model, name, part)
                if own.chi2[0] <= whole.chi2[0] * (1 + _SAME_POINT):
                    return own
        return whole

    results = [_test_part(model, name, part) for name, part in parts.items()]
    if size in ranks:  # that variable's effects may also cancel on average, which is no linear hypothesis
        whole = model.uncertainty.test(restriction)
        if not np.isnan(whole.chi2).any():
            results.append(whole)
    return results[int(np.argmax([_p_value(result) for result in results]))]  # a part without a test comes first


def _n_parameters(model: Model, name: str) -> int:
    """Count the parameters of a variable's effect."""
    designs = [predictor.design for predictor in model.predictors]
    return sum(len(design.columns_of([term for term in design.terms if name in term.names])) for design in designs)


def _test_part(model: Model, name: str, part: Restriction) -> Joint:
    result = model.uncertainty.test(part)
    method = f"{result.method or 'Wald'} (of {name} on the link scale, without whose effect every row is 0)"
    return replace(result, method=method)


def _p_value(result: Joint) -> float:
    with np.errstate(all="ignore"):
        return float(f_tail(result.chi2 / result.df, result.df, result.df_resid)[0])


def _without_effect(model: Model, functions: Functions, name: str) -> Restriction | None:
    """Return the rows' linear form where a variable has no effect, if they are all zero there."""
    count, parameters = len(functions), _nearest_without(model, name)
    with np.errstate(all="ignore"):
        values, pullback = functions.at(np.tile(parameters, (count, 1)))
        jacobian = pullback(np.eye(count))
    errors = np.nan_to_num(model.uncertainty.errors(functions).error[:, 0], nan=1.0)
    if not (np.isfinite(jacobian).all() and (np.abs(values[0]) <= _VANISHED * errors).all()):
        return None
    rows = Functions.linear(jacobian, max(functions.precision, _SURPLUS))
    weights = independent_rows(model, rows)
    if not len(weights):
        return None
    linear = Functions.linear(weights @ jacobian, rows.precision)
    departures = linear.jacobian @ (model.parameters - parameters)
    return Restriction(linear, departures[:, None], why_separated(model, linear), null=linear.jacobian @ parameters)


def _nearest_without(model: Model, name: str) -> Array:
    """Return parameters under which a variable has no effect, and the predictors are otherwise close to the fit's."""
    parameters = model.parameters.copy()
    for predictor in model.predictors:
        design, own = predictor.design, parameters[predictor.positions]
        others = [term for term in design.terms if name not in term.names]
        if model.diagnosis and design is model.diagnosis.design:
            effects, root = Submodels(model.diagnosis).outside(others), model.diagnosis.basis.span.root
            own = own - root @ np.linalg.lstsq(dense(effects @ root), effects @ own, rcond=None)[0]
        else:
            own[design.columns_of([term for term in design.terms if term not in others])] = 0
        parameters[predictor.positions] = own
    return parameters
