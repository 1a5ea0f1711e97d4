"""Read a statsmodels result, check it against our own likelihood, and keep its estimates if they are at the maximum."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from formulaic import ModelSpec

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, warn
from glminteract.formula.columns.terms import lay_out
from glminteract.formula.rows import Rows
from glminteract.inference.covariance import Covariance
from glminteract.models.foreign.adopting import NEAR_MAXIMUM, covariance_of, result_df
from glminteract.models.foreign.groups import read_groups
from glminteract.models.foreign.reading import FLOAT32, check_predictions, formula_spec, rebuild_rows
from glminteract.models.model import INTERCEPT, Model
from glminteract.models.multiple.maximum.estimating import MaximumFit
from glminteract.models.multiple.maximum.sandwich import Sandwich

_SAME_ERROR = 0.01  # statsmodels' numerical Hessians come this close
_REFITTED = (
    "statsmodels' fit stopped short of the likelihood's maximum. These numbers are from a refit that reached it."
)


@dataclass(frozen=True)
class Layout:
    """How a result lists its parameters, beside how the likelihood here does."""

    theirs: slice  # the places of the link scale's coefficients
    ours: slice
    in_their_form: Callable[[Array], Array]  # converts all the parameters


_SAME_LAYOUT = Layout(slice(None), slice(None), np.asarray)


def read_offset(source: Any) -> Array | None:
    offset = vars(source).get("offset")  # some classes set it only if it was given
    return None if offset is None else np.array(offset, dtype=float)


def rows_with_intercept(source: Any) -> Rows:
    """Rebuild the rows, with the intercept that statsmodels drops where thresholds or a baseline stand for it."""
    spec = formula_spec(source)
    if isinstance(spec, ModelSpec):  # dropping it sorts formulaic's terms by their degree, but not the columns
        names = list(source.data.orig_exog.columns)
        spec = spec.update(structure=sorted(spec.structure, key=lambda term: names.index(term.columns[0])))
    rows = rebuild_rows(source, spec=spec)
    design = rows.design
    blocks = lay_out([INTERCEPT, *((block.term, block.operands, block.codings) for block in design.blocks)])
    return replace(rows, design=replace(design, blocks=blocks, columns=["Intercept", *design.columns]))


def read_sandwich(result: Any, n_parameters: int, kept: Array | slice = slice(None)) -> Sandwich | None:
    """Return the robust covariance that ``cov_type=`` asked for, with statsmodels' small-sample factor.

    A refit may have fewer parameters than the result, and only the rows that `kept` marks.
    """
    name, options = result.cov_type, result.cov_kwds
    if name == "nonrobust":
        return None
    factor = options.get("scaling_factor") or 1.0
    sandwich = Sandwich(factor=factor, is_scaled=factor != 1)
    if name.upper() in ("HC0", "HC1", "HC2", "HC3"):  # statsmodels gives these models HC0 under any of the names
        return sandwich
    if name != "cluster" or np.squeeze(options["groups"]).ndim != 1:
        raise GlmInteractError(
            f"This {name} covariance is not supported for {type(result.model).__name__}. "
            'Use cov_type="HC0", or "cluster" with one column of groups.'
        )
    clusters = read_groups(np.squeeze(np.asarray(options["groups"]))[kept])
    n_rows, count = len(clusters), len(clusters.categories)
    if options["use_correction"] and count > 1:
        factor *= count / (count - 1) * (n_rows - 1) / (n_rows - n_parameters)
    return replace(sandwich, clusters=clusters, factor=factor)


def checked_model(result: Any, estimate: MaximumFit[Any], layout: Layout = _SAME_LAYOUT) -> Model:
    """Return the model of a result. The estimate starts at the result's parameters, if it has any that correspond.

    Where the likelihood has one maximum and the result has missed it, ours stands in. Where it has none, or many, no
    optimizer's answer means anything as it stands, and ours gives what is determined.
    """
    estimate = replace(estimate, df=result_df(result, uses_t=result.use_t))
    theirs, maximum, model = estimate.start, estimate.maximum, estimate.model()
    if not maximum.converged:
        return _unconverged(model)
    if theirs is None or maximum.flat.size or model.faults:
        return model
    miss = estimate.likelihood.to_coordinates @ theirs - maximum.coordinates
    if not miss @ maximum.expansion.information @ miss <= NEAR_MAXIMUM:
        _check_likelihood(result, result.model.loglike(layout.in_their_form(model.parameters)), maximum.expansion.value)
        warn(_REFITTED)
        return replace(model, notes=[_REFITTED, *model.notes])
    model = replace(model, parameters=theirs)
    _check_likelihood(result, result.llf, maximum.expansion.value)
    _check_predictions(result, model)
    return _note_errors(model, result, layout)


def _check_likelihood(result: Any, theirs: float, ours: float) -> None:
    """Refuse a result whose own likelihood is not the one that was rebuilt."""
    if not np.isclose(theirs, ours, FLOAT32, NEAR_MAXIMUM):
        raise GlmInteractError(
            f"This {type(result.model).__name__}'s likelihood is not that of the model that it was read as. "
            "Its data may have changed since the fit: fit it again."
        )


def _check_predictions(result: Any, model: Model) -> None:
    if model.outcomes.refusal:
        return
    points, n_rows = model.rows.points(), len(model.rows)
    etas = [each.design.times(model.parameters[each.positions], points, n_rows) for each in model.predictors]
    if model.sample and model.sample.offset is not None:
        etas[0] += model.sample.offset
    check_predictions(result.model, np.squeeze(model.outcomes.evaluate(etas)[0].T), result.predict())


def _unconverged(model: Model) -> Model:
    note = (
        "THE FIT DID NOT CONVERGE: its estimates are not at the likelihood's maximum, so they are unreliable and have "
        "no standard errors. No maximum was found from other starting values either. Simplify the model."
    )
    warn(note)
    return replace(
        model,
        uncertainty=Covariance.unconverged(len(model.parameters)),
        inferences={},
        likelihood_ratios=None,
        small_sample_ratios=None,
        refit=None,
        notes=[note, *model.notes],
    )


def _note_errors(model: Model, result: Any, layout: Layout) -> Model:
    """Say so if the errors of some coefficients are not those in statsmodels' summary."""
    errors = np.linalg.norm(covariance_of(model).root[layout.ours], axis=1)
    if result.normalized_cov_params is not None:
        variances = np.diag(result.cov_params())[layout.theirs]
        if np.allclose(variances, errors**2, 2 * _SAME_ERROR, 0):
            return model
    note = "Standard errors were recomputed from the likelihood: those in statsmodels' summary of this fit are off."
    return replace(model, notes=[*model.notes, note])
