"""The `Model` of many responses."""

from glminteract.diagnostics.estimability import Estimability
from glminteract.fitting.families import read_family
from glminteract.fitting.many.fit import ResponseFits
from glminteract.inference.moderated import Moderated
from glminteract.models.labels import Labels
from glminteract.models.model import Model, Predictor
from glminteract.models.outcomes import Mean


def many_model(fits: ResponseFits) -> Model:
    family = read_family("gaussian")
    return Model(
        predictors=[Predictor(Estimability.of(fits.diagnosis))],
        parameters=fits.root @ fits.batch.coefficients,
        outcomes=Mean(family.link),
        uncertainty=Moderated(
            fits.root, fits.batch, fits.variance, fits.df, fits.label, fits.names, fits.constant, fits.values
        ),
        labels=Labels.of_family("each response", family),
        rows=fits.diagnosis.rows,
        family=family,
        diagnosis=fits.diagnosis,
        no_likelihood="many responses are tested by the moderated F",
        notes=fits.notes,
    )
