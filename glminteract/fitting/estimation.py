"""From a formula and data, or from a solved problem, to a `Fit`."""

from dataclasses import replace
from typing import Any

import numpy as np

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, listing, spell
from glminteract.fitting.families import Family
from glminteract.fitting.problem import Problem
from glminteract.fitting.sample import Sample, check_range, read_response
from glminteract.fitting.shape import LEAST_ALPHA, solve_with_shape
from glminteract.fitting.solver import Solution, solve
from glminteract.formula.learning import ModelFrame, model_frame
from glminteract.formula.spec import DesignSpec
from glminteract.formula.table import Table, require_finite
from glminteract.inference.covariance import covariance, estimate_dispersion
from glminteract.models.model import Fit, diagnose


def read_sample(formula: str, data: Any, family: Family, **extras: Any) -> tuple[ModelFrame, Sample]:
    """Read the design, the response and the side arrays of a model."""
    table = Table(data)
    frame = model_frame(formula, table, **extras)
    if frame.response is None:
        raise GlmInteractError(f'The formula {formula!r} has no response. Put one on the left, as in "y ~ A * x".')
    sample = read_response(frame.response, family)
    if sample.trials is not None and not sample.trials.all():  # rows without trials count for nothing
        trials = np.ones(len(table))
        trials[frame.rows] = sample.trials
        return read_sample(formula, data, family, **extras, trials=trials)
    check_range(sample, family)
    logged = log_exposure(frame.extras["exposure"], family) if "exposure" in frame.extras else None
    offsets = [frame.offset, frame.extras.get("offset"), logged]
    given = [offset for offset in offsets if offset is not None]
    offset = sum(given[1:], given[0]) if given else None
    if offset is not None:
        require_finite(offset, "The offset", "Remove those rows.")
    repeats, precisions = frame.extras.get("freq_weights"), frame.extras.get("var_weights")
    return frame, replace(sample, offset=offset, freq_weights=repeats, var_weights=precisions)


def log_exposure(exposure: Array, family: Family) -> Array:
    if family.link.name != "log":
        raise GlmInteractError(f"exposure needs the log link, not {family.link.name}. Pass offset= instead.")
    if (exposure <= 0).any():
        seen = listing(map(spell, np.unique(exposure[exposure <= 0]).tolist()), most=3)
        raise GlmInteractError(f"exposure must be above 0, but holds {seen}. Remove those rows.")
    return np.log(exposure)


def solve_sample(
    design: DesignSpec, family: Family, sample: Sample, start: Array | None = None
) -> tuple[Problem, Solution]:
    """Maximize the likelihood, from the coefficients `start` if they are given."""
    problem = Problem.of(design, family, sample)
    matrix = problem.cells.matrix(design.blocks)
    if family.estimates_shape:
        solution = solve_with_shape(problem, matrix, sample)
        return replace(problem, family=solution.problem.family), solution
    return problem, solve(problem, matrix, None if start is None else problem.predictor(matrix, start))


def assemble(
    design: DesignSpec,
    problem: Problem,
    solution: Solution,
    sample: Sample,
    cov_type: str = "nonrobust",
    clusters: Array | None = None,
    dispersion: float | None = None,
) -> Fit:
    """Add the dispersion, the covariance, the diagnosis and the notes to a solution."""
    family, notes = problem.family, []
    robust = cov_type != "nonrobust" or clusters is not None
    if dispersion is None:
        dispersion = 1.0 if family.fixes_dispersion else estimate_dispersion(solution, sample)
    if not solution.converged:
        notes.append(
            f"THE FIT DID NOT CONVERGE in {solution.iterations} iterations, so its estimates are unreliable and "
            "have no standard errors. Try the family's usual link, or a simpler model."
        )
    if family.estimates_shape:
        alpha = family.source.alpha
        notes.append(
            f"The negative binomial's alpha is estimated as {alpha:.4g} (theta = {1 / alpha:.4g}), and taken as known."
            if alpha > LEAST_ALPHA
            else "The counts are not overdispersed, so the negative binomial's alpha is 0: the Poisson limit."
        )
    return Fit(
        design,
        family,
        sample.label,
        solution.to_columns(solution.gamma),
        covariance(solution, sample, dispersion, cov_type, clusters),
        diagnose(design, problem, solution, sample, robust=robust),
        sample,
        problem,
        solution,
        dispersion,
        notes=notes,
    )
