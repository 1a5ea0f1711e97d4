"""statsmodels' generalized estimating equations.

Whitened by its working covariance, a group's rows are those of a weighted regression, and the GEE's sandwich is that
of clusters. So the same correction for few clusters applies, with the working correlation as its working model.
"""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from statsmodels.genmod.generalized_estimating_equations import GEE, NominalGEE, OrdinalGEE

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, spell
from glminteract.fitting.families import read_family
from glminteract.formula.values.table import used_levels
from glminteract.inference.automatic import distance_tests
from glminteract.inference.clusters.grouping import Grouping
from glminteract.inference.clusters.one_way import Clustered
from glminteract.inference.clusters.scores import Scores
from glminteract.inference.sandwich import automatic_sandwich
from glminteract.models.adapters import as_model
from glminteract.models.foreign.adopting import adopt, covariance_of, is_regular
from glminteract.models.foreign.dispatch import PENALIZED
from glminteract.models.foreign.groups import read_groups
from glminteract.models.foreign.reading import model_of
from glminteract.models.foreign.refitting import OFFSETS, Refit, refit, sample_of
from glminteract.models.model import Model

_SAME = 1e-3  # in units of the information; statsmodels' inverse keeps far more digits of a design that we accept


@as_model.register(GEE)
def _(result: Any) -> Model:
    model = model_of(result)
    if "converged" not in vars(result):  # which is all that tells a result of fit_regularized
        raise GlmInteractError(PENALIZED)
    if model.constraint is not None:
        raise GlmInteractError("A constrained fit has no ordinary covariance. Leave out constraint=.")
    groups = read_groups(model.groups)
    family = read_family(model.family)
    own = refit(result, family, [*OFFSETS, "weights"], in_range=family.is_discrete)
    own = replace(own, settings={"groups": groups[own.kept], "working correlations": type(result.cov_struct).__name__})
    adopted = partial(adopt, own, "GEE", no_likelihood="a GEE has no likelihood", converged=result.converged)
    if not result.converged:
        return adopted()
    if result.cov_type == "naive":
        fitted = adopted()
        automatic = partial(distance_tests, fitted.uncertainty, own.coefficients, own.fit)
        return replace(fitted, inferences={"auto": automatic})

    try:
        grouping, bread = _grouping(own)
    except np.linalg.LinAlgError:  # under separation, statsmodels may run off until no row has information
        return adopted(converged=False)
    root, factor = grouping.root(grouping.totals), 1.0
    if is_regular(own.fit):
        factor = _scaling_factor(own, bread)
    # statsmodels' sandwich fails for a singular design, and takes the bread as symmetric, which weights can undo.
    is_sound = is_regular(own.fit) and model.weights is None
    if is_sound or result.cov_type != "robust":
        fitted = adopted()
    else:
        fitted = adopted(root=root * np.sqrt(factor))
    model_root = grouping.scores.root * np.sqrt(result.scale)
    classical = Clustered.of(replace(covariance_of(fitted), model_root=model_root), grouping)
    if factor != 1:  # the user has chosen a correction
        return replace(fitted, uncertainty=classical)
    clusters = {"groups": used_levels(groups[own.kept])}
    automatic = partial(automatic_sandwich, own.fit, classical, own.coefficients, clusters)
    return replace(fitted, uncertainty=classical, inferences={"auto": automatic})


@as_model.register(OrdinalGEE)
@as_model.register(NominalGEE)
def _(result: Any) -> Model:
    name = type(model_of(result)).__name__
    raise GlmInteractError(f"{name} is not a supported fit: it turns each row into one for each threshold or outcome.")


def _working_correlation(result: Any) -> Any:
    """Return the fit's own correlation. Users share one object among fits, and it keeps only the latest."""
    structure = copy.copy(result.cov_struct)
    structure.cov_adjust = []
    if structure.model is not result.model:
        structure.initialize(result.model)
    structure.dep_params = result.fit_history["dep_params"][-1]
    return structure


def _grouping(own: Refit) -> tuple[Grouping, Array]:
    """Return the whitened groups, and statsmodels' bread D'V^-1 W D, for the orthonormal columns of our own fit."""
    model, family = own.result.model, own.fit.family
    to_columns = own.fit.solution.covariance_root()
    eta = model.exog @ own.coefficients
    offset = sample_of(model, OFFSETS).offset
    if offset is not None:
        eta += offset
    mean, slope = family.link.inverse(eta)
    deviation = np.sqrt(family.variance(mean))
    weights = np.ones(len(mean)) if model.weights is None else np.asarray(model.weights, dtype=float)
    rows = np.column_stack([model.exog @ to_columns * slope[:, None], model.endog - mean])

    structure = _working_correlation(own.result)
    labels, sizes, whitened, products = [], [], [], []
    for place, label in enumerate(model.group_labels):
        members = model.group_indices[label]
        if not weights[members].any():
            continue
        solve = partial(structure.covariance_matrix_solve, mean[members], place, deviation[members])
        own_rows, own_weights = rows[members], weights[members, None]
        whitened.append(_whiten(own_rows * np.sqrt(own_weights), deviation[members, None], solve, label))
        if np.ptp(own_weights):
            products.append(own_rows[:, :-1].T @ solve([own_rows * own_weights])[0])
        else:
            products.append(whitened[-1][:, :-1].T @ whitened[-1])
        labels.append(label)
        sizes.append(own_weights.sum())
    bread = np.sum(products, axis=0)[:, :-1]
    scores, groups = _scores(whitened, bread, np.array([each[:, -1] for each in products]), to_columns)
    grouping = Grouping.of(scores, "groups", pd.Categorical.from_codes(groups, labels))
    return replace(grouping, sizes=np.array(sizes)), bread


def _whiten(rows: Array, deviation: Array, solve: Any, label: Any) -> Array:
    """Return rows whose cross-products are rows' V^-1 rows. Only a basis of their columns is solved for."""
    basis, triangle = np.linalg.qr(rows / deviation)
    basis = basis * deviation
    try:
        return np.linalg.cholesky(basis.T @ solve([basis])[0]).T @ triangle
    except np.linalg.LinAlgError:
        raise GlmInteractError(
            f"The fitted working correlation is not positive definite for group {spell(label)}, so this GEE's "
            "estimates and errors are not valid. Use a simpler cov_struct, such as Independence()."
        ) from None


def _scores(whitened: list[Array], bread: Array, totals: Array, to_columns: Array) -> tuple[Scores, Array]:
    """Return the whitened rows as estimating equations, with each one's group.

    Weights that vary within a group make statsmodels' equations differ from these, which are symmetric. So each group
    gains a row without information, which makes its influence on the estimates exactly theirs.
    """
    rows = np.vstack(whitened)
    groups = np.repeat(np.arange(len(whitened)), [len(each) for each in whitened])
    information = rows[:, :-1].T @ rows[:, :-1]
    lacking = np.linalg.solve(bread, totals.T).T @ information - [each[:, -1] @ each[:, :-1] for each in whitened]
    design = np.vstack([rows[:, :-1], lacking])
    is_real = np.arange(len(design)) < len(rows)
    whitener = linalg.inv(linalg.cholesky(information))
    score = np.append(rows[:, -1], np.ones(len(lacking)))
    scores = Scores.of_rows(design @ whitener, is_real.astype(float), score, to_columns @ whitener)
    return scores, np.append(groups, np.arange(len(whitened)))


def _scaling_factor(own: Refit, bread: Array) -> float:
    """Check the rebuilt bread against the result's, and return the ``scaling_factor=`` by which they differ."""
    result, to_columns = own.result, own.fit.solution.covariance_root()
    theirs = np.linalg.solve(to_columns, np.linalg.solve(to_columns, result.cov_naive).T).T / result.scale
    product = theirs @ bread
    factor = float(np.trace(product)) / len(product)
    if not np.allclose(product / factor, np.eye(len(product)), rtol=0, atol=_SAME):
        raise GlmInteractError(
            "This GEE's working correlation has changed since the fit, as it does when a later fit uses the same "
            "cov_struct object. Fit it again, with an object of its own."
        )
    return 1.0 if abs(factor - 1) < _SAME else factor
