"""The effects of the factors after a bar."""

import numpy as np
import pandas as pd

from glminteract.arrays import Array, distinct
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.factors import factors_of
from glminteract.diagnostics.findings.absorbed import bar_label
from glminteract.formula.columns.terms import Points, Term, linear_predictor
from glminteract.models.model import Model


def absorbed_effects(model: Model, coefficients: Array) -> dict[str, pd.Series]:
    """Return each absorbed term's effects by level, from coefficients that reproduce the fitted values."""
    diagnosis = model.diagnosis
    assert diagnosis
    coefficients = coefficients.copy()
    for column, equals in diagnosis.aliased.items():  # the effects take in the terms that they absorb
        coefficients[list(equals)] += coefficients[column] * np.array(list(equals.values()))
        coefficients[column] = 0
    return {bar_label(term): _effects(diagnosis, term, coefficients) for term in model.design.absorbed}


def _effects(diagnosis: Diagnosis, term: Term, coefficients: Array) -> pd.Series:
    rows, factors = diagnosis.rows, factors_of(term)
    codes = distinct([rows.operands[factor] for factor in term.factors], term.shape, len(rows))[1]
    blocks = [block for block in diagnosis.design.blocks if block.term is term]
    points = Points({}, dict(zip(term.factors, codes, strict=True)))
    effects = linear_predictor(blocks, [block.by_cell(coefficients) for block in blocks], points)
    if diagnosis.separation:
        for side in (-1, 1):
            is_separated = diagnosis.filled_by(factors, diagnosis.separation.sides == side)[tuple(codes)]
            effects[is_separated] = side * np.inf
    effects -= next(iter(effects[np.isfinite(effects)]), 0)
    levels = [factor.shown(own) for factor, own in zip(factors, codes, strict=True)]
    if len(factors) == 1:
        return pd.Series(effects, pd.Index(levels[0], name=factors[0].name, tupleize_cols=False), name="effect")
    index = pd.MultiIndex.from_arrays(levels, names=[factor.name for factor in factors])
    return pd.Series(effects, index, name="effect")
