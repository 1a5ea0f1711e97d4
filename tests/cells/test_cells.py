"""S M is the design, in one part or several, and every sum over cells equals the dense one."""

import numpy as np
import pytest

from glminteract.arrays import dense
from glminteract.cells.basis import dependencies, find_basis
from glminteract.cells.cells import Cells, cross
from glminteract.cells.leverage import slot_variances
from glminteract.cells.span import Span
from glminteract.formula.learning.frame import model_frame
from tests.data import make_data

FORMULAS = [
    "1",
    "A * B",
    "factor(g) + factor(h) + factor(trials) + A * B",
    "A * x + B",
    "A * (year + I(year^2)) + B",
    "factor(g) * year + factor(h) * (x + I(x + 100)) + A:w",
    "factor(g) * year + factor(h) * (x + w + y) + I(year^2)",
    "factor(g) * poly(x, 11) + B",
]


def arranged(formula):
    data = make_data(n=2000).assign(h=lambda d: d.index % 47, year=lambda d: 2000 + d.t)
    rows = model_frame(formula, data).rows
    cells = Cells(rows, data.t.to_numpy())
    return rows, cells, cells.matrix(rows.design.blocks), data


@pytest.mark.parametrize("formula", FORMULAS)
def test_products_equal_those_of_the_dense_design(formula):
    rows, cells, matrix, data = arranged(formula)
    design, weights, rng = rows.matrix(), data.t.to_numpy(), np.random.default_rng(0)
    scale = 1 / np.abs(design).max(axis=0)
    design, matrix = design * scale, dense(matrix) * scale
    root, signed = rng.normal(size=(design.shape[1], 3)), rng.normal(size=len(design))
    pairs = [
        (cells.rows(cells.slot_of_row) @ matrix, design),
        (cells.times(matrix @ root[:, 0])[cells.slot_of_row], design @ root[:, 0]),
        (matrix.T @ cells.sums(cells.total(data.y.to_numpy())), design.T @ data.y),
        (cross(matrix, cells.moments(cells.total(weights**2)), matrix), design.T * weights**2 @ design),
        (cross(matrix, cells.moments(cells.total(signed)), matrix), design.T * signed @ design),
        (slot_variances(cells, matrix @ root)[cells.slot_of_row], np.square(design @ root).sum(axis=1)),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-10)


def test_factors_of_different_parts_are_tabulated():
    rows, cells, _, data = arranged(FORMULAS[5])
    factors = [rows.design.variables[name] for name in ("h", "g")]
    expected = data.pivot_table("t", "h", "g", "sum", fill_value=0)
    assert len(cells.parts) > 1
    np.testing.assert_allclose(cells.tabulate(cells.weights, factors), expected)


def test_a_basis_tells_a_nearly_dependent_column_from_a_dependent_one():
    rows, cells, matrix, data = arranged("factor(g) * year + factor(h) * x + I(year^2) + I(2 * year - x)")
    basis = find_basis(cells, matrix, cells.weights)
    names = rows.design.columns
    ((column, combination),) = dependencies(basis).items()
    assert basis.rank == len(names) - 1 and basis.extra.size and names[column] == "I(2 * year - x)"
    assert {names[other]: weight for other, weight in combination.items()} == pytest.approx({"year": 2, "x": -1})
    whitened = rows.matrix() @ basis.span.root
    np.testing.assert_allclose(whitened.T * data.t.to_numpy() @ whitened, np.eye(basis.rank), atol=1e-6)


def test_the_probes_and_the_exact_test_give_one_verdict():
    rows, cells, matrix, _ = arranged("A * year + x + I(year - x)")
    span = find_basis(cells, matrix, cells.weights).span
    functions = np.vstack([rows.matrix()[:50], np.eye(len(rows.design.columns))])
    outside = span.outside(functions).any(axis=1)
    assert outside.sum() == 3
    np.testing.assert_array_equal(Span.is_outside(list(span.probes @ functions.T)), outside)
    rough = functions * (1 + 1e-6 * np.random.default_rng(0).uniform(-1, 1, functions.shape))
    np.testing.assert_array_equal(span.outside(rough, precision=1e-6).any(axis=1), outside)


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_sweep_in_short_runs_equals_the_separate_passes(formula, monkeypatch):
    monkeypatch.setattr("glminteract.cells.parts.CHUNK", 256)
    _, cells, _, data = arranged(formula)
    coefficients, y = np.random.default_rng(0).normal(size=cells.size), cells.total(data.y.to_numpy())

    def derive(product, slots):
        return cells.weights[slots] * np.cos(product) ** 2, y[slots] * np.sin(product)

    moments, sums = cells.sweep(coefficients, derive)
    weights, values = derive(cells.times(coefficients), slice(None))
    np.testing.assert_allclose(dense(moments), dense(cells.moments(weights)), rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(sums, cells.sums(values), rtol=1e-9, atol=1e-9)
