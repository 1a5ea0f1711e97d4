"""The `Model` of the copies together. Its form is one copy's, and its `Uncertainty` holds them all."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from glminteract.arrays import Array
from glminteract.cells.span import Span
from glminteract.diagnostics.finding import Finding
from glminteract.errors import GlmInteractError
from glminteract.inference.covariance import NOT_CONVERGED, Covariance
from glminteract.inference.likelihood.constrained import Constrained
from glminteract.models.model import Model, Predictor
from glminteract.models.pooled.copies import CopyRows, check_alike, on_common_design
from glminteract.models.pooled.rows import Pooled
from glminteract.models.records import recast


def pooled_model(models: Sequence[Model]) -> Model:
    if len(models) < 2:
        raise GlmInteractError(f"gi.pool needs a fit to each of two or more imputed copies, and got {len(models)}.")
    if any(model.is_many or isinstance(model.uncertainty, Pooled) for model in models):
        raise GlmInteractError("gi.pool takes fits of one response, which have not been pooled already.")
    for number, model in enumerate(models, start=1):
        if isinstance(model.uncertainty, Covariance) and model.uncertainty.why_none == NOT_CONVERGED:
            raise GlmInteractError(f"Fit {number} did not converge, so it has no errors to pool. Fit it again.")
    check_alike(models)
    copies, conversions = on_common_design(models)
    all_rows = [copy.rows for copy in copies]
    copies = [replace(copy, rows=recast(copy.rows, CopyRows, copies=all_rows)) for copy in copies]
    return _together(Pooled(copies, conversions))


def for_each_copy(model: Model, change: Callable[[Model], Model]) -> Model:
    """Change a model, or every copy of a pooled one."""
    if isinstance(model.uncertainty, Pooled):
        return _together(model.uncertainty.each(change))
    return change(model)


def _together(pooled: Pooled) -> Model:
    copies, first, to_common = pooled.copies, pooled.copies[0], pooled.to_common
    return replace(
        first,
        predictors=[_open_in_any(place, copies, to_common) for place in range(len(first.predictors))],
        parameters=pooled.parameters,
        uncertainty=pooled,
        inferences={"auto": partial(pooled.each, _automatic)},
        diagnosis=first.diagnosis and replace(first.diagnosis, known_faults=_known_faults(copies)),
        fit=None,
        likelihood_ratios=None,
        small_sample_ratios=None,
        refit=None,
        dispersion=float(np.mean([copy.dispersion for copy in copies])),
        no_likelihood="each imputed copy has its own likelihood",
        notes=_notes(copies),
    )


def _automatic(copy: Model) -> Model:
    """Give a copy the default's errors and df, which allow for few clusters or overdispersion.

    Rubin's rules pool nothing else, so its own tests by constrained fits are left behind.
    """
    automatic = copy.under("auto")
    if isinstance(automatic.uncertainty, Constrained):
        return replace(automatic, uncertainty=automatic.uncertainty.wald)
    return automatic


def _open_in_any(place: int, copies: Sequence[Model], to_common: Sequence[Array]) -> Predictor:
    """Return a predictor whose null space is that of every copy, so that a test keeps what all can estimate."""
    common, whole = copies[0].predictors[place], None
    for copy, to in zip(copies, to_common, strict=True):
        own = copy.predictors[place]
        span = own.estimability.span
        if span is None:
            continue
        conversion = to[common.positions][:, own.positions]
        if whole is None:
            whole = Span(conversion @ span.root, conversion @ span.null, span.noise)
        else:
            whole = whole.with_null(conversion @ span.null, span.noise)
    if whole is None:
        return common
    return replace(common, estimability=replace(common.estimability, span=whole))


def _known_faults(copies: Sequence[Model]) -> list[Finding]:
    """List the faults that the first copy's design does not show."""
    assert copies[0].diagnosis
    faults, seen = list(copies[0].diagnosis.known_faults), [finding.causes for finding in copies[0].faults]
    for finding in (finding for copy in copies[1:] for finding in copy.faults):
        if finding.causes not in seen:
            seen.append(finding.causes)
            causes = [(cell, f"{text}, in some imputed copies") for cell, text in finding.causes]
            faults.append(replace(finding, causes=causes))
    return faults


def _notes(copies: Sequence[Model]) -> list[str]:
    """Keep the notes that all copies share, and one example of each kind that differs only in its numbers."""
    notes: dict[str, str] = {}
    for note in (note for copy in copies for note in copy.notes):
        is_shared = all(note in copy.notes for copy in copies)
        kind = "".join(filter(str.isalpha, note))
        notes.setdefault(kind, note if is_shared else f"In one of the imputed copies: {note}")
    return list(notes.values())
