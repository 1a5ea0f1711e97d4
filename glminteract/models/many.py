"""The `Model` of many responses."""

from dataclasses import replace
from functools import partial

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import Estimability
from glminteract.fitting.families import read_family
from glminteract.fitting.many.fit import ResponseFits
from glminteract.fitting.many.groups import Gaps, indicators
from glminteract.fitting.many.reading.genes import Catalogue
from glminteract.fitting.many.solving.noise import largest_block
from glminteract.fitting.many.study import Study
from glminteract.fitting.many.variances.widening import widen
from glminteract.inference.many.between_within import between_and_within
from glminteract.inference.many.by_blocks import ByBlocks, Corrections
from glminteract.inference.many.moderated import Moderated, Unjudged
from glminteract.models.labels import Labels
from glminteract.models.model import Model, Predictor
from glminteract.models.outcomes import Mean


def many_model(fits: ResponseFits, catalogue: Catalogue) -> Model:
    """Build the model whose parameters have a column for each response."""
    study, family = fits.study, read_family("gaussian")
    labels = Labels.of_family("each response", family)
    if study.unit:
        labels = replace(labels, link_scale=study.unit, mean=study.unit, base=2.0)
    uncertainty = Moderated(
        to_coefficients=study.to_coefficients,
        batch=fits.batch,
        variance=fits.variance,
        df=fits.df,
        label=fits.label,
        catalogue=catalogue,
        constant=fits.constant,
        values=study.values,
        gaps=Gaps(study.diagnosis.rows, study.basis),
        unjudged=_between_subjects(study),
        zeros=study.zeros,
    )
    inferences = {}
    if study.blocks is not None or fits.weighting.sample_weights is not None or _long_blocks(study) is not None:
        inferences["auto"] = partial(_calibrated, uncertainty, fits)
    return Model(
        predictors=[Predictor(Estimability.of(study.diagnosis))],
        parameters=study.to_coefficients @ fits.batch.coefficients,
        outcomes=Mean(family.link),
        uncertainty=uncertainty,
        inferences=inferences,
        labels=labels,
        rows=study.diagnosis.rows,
        family=family,
        diagnosis=study.diagnosis,
        no_likelihood="many responses are tested by the moderated F",
        notes=fits.notes,
    )


def _calibrated(uncertainty: Moderated, fits: ResponseFits) -> Moderated | ByBlocks:
    """Allow for what the classical tests take as known: one correlation throughout, and the sample weights."""
    if fits.study.blocks is not None:
        uncertainty = between_and_within(uncertainty, fits)
    pooled, blocks = uncertainty, _long_blocks(fits.study)
    if fits.weighting.sample_weights is not None:
        root = widen(
            uncertainty.batch.root, fits.observations(), fits.weighting.sample_weights, fits.weighting.is_judged
        )
        label = f"{uncertainty.label}, widened for the error in the sample weights"
        uncertainty = replace(uncertainty, batch=replace(uncertainty.batch, root=root), label=label)
    if blocks is None:
        return uncertainty
    return ByBlocks(uncertainty, Corrections(pooled, fits, blocks), np.arange(len(fits.variance)))


def _long_blocks(study: Study) -> Array | None:
    """Return the blocks, or the formula's subjects, if one has three samples, and so more than one comparison."""
    _, codes = study.pairing(besides=())
    return codes if largest_block(codes) > 2 else None


def _between_subjects(study: Study) -> list[Unjudged]:
    """Find the directions in which a whole group of subjects moves together."""
    found = []
    for subjects in study.subjects:
        if subjects.group_names:
            groups = indicators(subjects.groups)
            found.append(Unjudged(study.basis.T @ groups / np.sqrt(groups.sum(axis=0)), subjects.reason))
    return found


def some_responses(model: Model, places: Array) -> Model:
    """Keep some responses of a model of many, with the variances and df that all of them gave."""
    return replace(
        model,
        parameters=model.parameters[:, places],
        uncertainty=_take(model, "classical", places),
        inferences={name: partial(_take, model, name, places) for name in model.inferences},
    )


def _take(model: Model, inference: str, places: Array) -> Moderated | ByBlocks:
    uncertainty = model.under(inference).uncertainty
    assert isinstance(uncertainty, Moderated | ByBlocks)
    return uncertainty.take(places)
