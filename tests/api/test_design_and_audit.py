"""What designs and audits hold and show, and the input that the entry points refuse."""

import numpy as np
import pytest

import glminteract as gi
from tests.data import glm, without_cell
from tests.output.plots.marks import expression


def test_a_design_shows_its_terms_then_each_product_block(data):
    data.loc[:2, "x"] = np.nan
    design = gi.design("~ A * B + A:x", data)
    overview, crossed, sloped = repr(design).split("\n\n")
    assert overview.startswith("Design of ~ A * B + A:x: 237 rows, 9 columns")
    assert overview.endswith("Rows dropped for missing values: 3.")
    assert crossed == repr(design.blocks["B:A"]) and crossed.splitlines()[-2].split() == ["c", "v", *"01101"]
    assert "Numbers stand at 1" in sloped and design.columns == list(design.matrix.columns)
    with pytest.raises(gi.GlmInteractError, match="Unknown term 'B:x'"):
        design.blocks["B:x"]


def test_new_rows_with_a_missing_value_are_blank(data):
    rows = gi.design("~ B * x", data).transform({"B": ["v", "v"], "x": [np.nan, 3.0]})
    np.testing.assert_array_equal(rows, [[np.nan] * 4, [1, 1, 3, 3]])


def test_aliased_columns_equal_their_combinations(data):
    data = data.assign(total=data.x - 2 * data.w)
    (row,) = gi.audit("y ~ x + w + total", data).aliased.itertuples()
    assert row.column == "total" and row.combination == pytest.approx({"x": 1, "w": -2})


def test_cells_are_found_by_a_term_or_by_its_factors(data):
    audit = gi.audit("y ~ C(A) * B + x", without_cell(data))
    assert audit.cells("C(A):B").equals(audit.cells(["A", "B"]))
    assert audit.cells("A:B")["status"].tolist() == ["ok"] * 5 + ["empty"]
    for term, message in (("A:D", "Unknown term"), ("x", "has no factor")):
        with pytest.raises(gi.GlmInteractError, match=message):
            audit.cells(term)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: gi.audit(glm("y ~ A", data), data), "brings its own data"),
        (lambda _: gi.audit("y ~ A"), "needs its data"),
        (lambda _: gi.audit(gi.from_coefficients("~ x", [0, 1])), "no data to audit"),
        (lambda _: gi.fit_many("~ A", expression()[0]), "matrix of responses"),
        (lambda data: gi.anova(glm("y ~ A", data)).top(0), "1 or more"),
    ],
)
def test_refusals(data, call, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        call(data)
