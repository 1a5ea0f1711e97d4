"""The plain record of a fitted model, and what it can say about any function of its coefficients."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from glminteract.arrays import Array, Matrix
from glminteract.cells.basis import Span
from glminteract.diagnostics.advice import overdispersion
from glminteract.diagnostics.diagnosis import Diagnosis, Outcome
from glminteract.diagnostics.faults import find_faults
from glminteract.diagnostics.finding import Finding
from glminteract.diagnostics.separation import Separation
from glminteract.fitting.families import Family
from glminteract.fitting.many.batched import Batch
from glminteract.fitting.problem import Problem
from glminteract.fitting.sample import Sample
from glminteract.fitting.solver import Solution
from glminteract.formula.spec import DesignSpec
from glminteract.formula.terms import Points
from glminteract.inference.covariance import Covariance, pearson_chi2

STATUSES = np.array(["ok", "fixed", "separated", "not_estimable"], dtype=object)
OK, FIXED, SEPARATED, NOT_ESTIMABLE = range(4)


@dataclass(frozen=True)
class Responses:
    """What differs between the responses of one design. The batch is in the coordinates of the fit's root."""

    names: pd.Index
    batch: Batch
    variance: Array  # moderated, unless moderation is off
    constant: Array
    values: Array  # responses by samples, NaN where missing or of weight 0
    weights: Array | float


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model with coefficients, whichever way it was obtained."""

    design: DesignSpec
    family: Family
    response: str
    coefficients: Array  # one column per response, if there are many
    covariance: Covariance
    diagnosis: Diagnosis | None = None  # None for a stated model, which has no data
    sample: Sample | None = None
    problem: Problem | None = None
    solution: Solution | None = None
    dispersion: float = 1.0
    no_likelihood: str = ""  # why nested models cannot be compared by their deviances
    many: Responses | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def params(self) -> pd.Series:
        return pd.Series(self.coefficients, self.design.columns, copy=True)

    def __repr__(self) -> str:
        return f"{self.design.formula} ({self.family.name}, {self.family.link.name} link)\n{self.params.to_string()}"

    @cached_property
    def span(self) -> Span | None:
        """The design's null space, if it has one."""
        return self.diagnosis.basis.span if self.diagnosis and self.diagnosis.is_deficient else None

    @property
    def separation(self) -> Separation | None:
        return self.diagnosis.separation if self.diagnosis else None

    @cached_property
    def faults(self) -> list[Finding]:
        return find_faults(self.diagnosis) if self.diagnosis else []

    @cached_property
    def cautions(self) -> list[str]:
        """The notes that belong under every table."""
        trusts_family = self.diagnosis is not None and self.covariance.model_root is None
        findings = overdispersion(self.diagnosis) if self.diagnosis and trusts_family else []
        notes = [*self.notes, *(f"{finding.message} {finding.remedy}" for finding in findings)]
        if trusts_family and self.sample and self.family.name == "binomial" and self.sample.lacks_trials:
            notes.append(
                f"{self.response} holds proportions, and each is taken as one trial, which makes the errors too large. "
                'Write cbind(successes, failures), or use family="quasibinomial".'
            )
        conditions = {name: p.label for name, p in self.design.derived.items() if p.levels == [False, True]}
        notes += [f"{name} stands for {label}." for name, label in conditions.items() if name != label]
        return notes + [f"Rows dropped for missing values: {self.design.n_dropped:,}."] * bool(self.design.n_dropped)

    def assess(self, rows: Matrix, precision: float = 0.0) -> tuple[Array, Array]:
        """Return the status of linear functions of the coefficients, and the limits of those separated."""
        status, limits = (np.where((rows != 0).sum(axis=1), OK, FIXED).astype(np.int8), np.full(rows.shape[0], np.nan))
        if self.span:
            status[self.span.outside(rows, precision).any(axis=1)] = NOT_ESTIMABLE
        if self.separation:
            components = self.separation.span.outside(rows, precision)
            status[(status == OK) & components.any(axis=1)] = SEPARATED
            limits[status == SEPARATED] = self.separation.limits(components[status == SEPARATED])
        return status, limits

    @cached_property
    def _probes(self) -> list[tuple[int, list[Callable[..., Array]]]]:
        spans = ((SEPARATED, self.separation and self.separation.span), (NOT_ESTIMABLE, self.span))
        return [(status, [self.design.predictor(probe) for probe in span.probes]) for status, span in spans if span]

    def screen(self, points: Points, wrt: tuple[str, ...] = ()) -> Array:
        """Return the status of the linear predictor, or of its derivative, at points that may be many."""
        status = np.zeros((), np.int8)
        for verdict, probes in self._probes:
            probed = [probe(points, wrt) for probe in probes]
            if any(
                not operand.expression.is_column for operand in self.design.operands if set(wrt) & set(operand.names)
            ):
                # Each order of differences loses about two more digits than the noise allows for.
                probed[2:] = [100.0 ** len(wrt) * values for values in probed[2:]]
            status = np.where(Span.is_outside(probed), np.int8(verdict), status)
        return status

    def limits_at(self, points: Points, where: Array) -> Array:
        """Return the limit of the linear predictor at the separated points that `where` marks."""
        chosen = {}
        for operand in self.design.operands:
            values = points.of(operand)
            chosen[operand] = np.broadcast_to(values, values.shape[: values.ndim - where.ndim] + where.shape)[
                ..., where
            ]
        chunks = self.design.dense_chunks(Points({}, chosen), int(where.sum()))
        return np.concatenate([np.zeros(0), *(self.assess(matrix)[1] for _, matrix in chunks)])

    def is_blind(self, rows: Matrix, errors: Array) -> Array:
        """Mark the functions whose standard error would rest on nothing."""
        covariance = self.covariance
        if covariance.model_root is None and covariance.blind is None:
            return np.zeros(len(errors), bool)
        expected = errors if covariance.model_root is None else np.linalg.norm(rows @ covariance.model_root, axis=1)
        blind = errors < 1e-6 * expected
        if covariance.blind is not None:
            blind |= np.linalg.norm(rows @ covariance.blind, axis=1) > 1e-6 * expected
        return blind

    def linear(self, rows: Matrix) -> tuple[Array, Array]:
        """Return the values and standard errors of linear functions, with NaN or a limit where undetermined."""
        status, limits = self.assess(rows)
        errors = np.linalg.norm(rows @ self.covariance.root, axis=1)
        errors[(status >= SEPARATED) | self.is_blind(rows, errors)] = np.nan
        return np.where(status >= SEPARATED, limits, rows @ self.coefficients), errors


def diagnose(design: DesignSpec, problem: Problem, solution: Solution, sample: Sample, *, robust: bool) -> Diagnosis:
    """Gather what the audit needs from a solved problem."""
    family, outcome = problem.family, None
    if family.is_discrete or solution.separation:
        is_binary = family.kind == "binomial" and np.isin(sample.y[:1000], (0, 1)).all() and sample.trials is None
        judged = family.fixes_dispersion and not family.estimates_shape and not is_binary
        pearson = partial(pearson_chi2, solution, sample) if judged else None
        outcome = Outcome(
            sample.label,
            sample.event,
            family.is_discrete,
            family.kind == "binomial",
            problem.y,
            problem.weights,
            solution.separation,
            pearson,
        )
    return Diagnosis(
        design, problem.cells, solution.basis, sample.freq_weights, outcome, robust or not family.fixes_dispersion
    )
