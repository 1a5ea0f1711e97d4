"""The product block in every engine, and the theorems about it."""

import itertools
import re

import formulaic
import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf

import glminteract as gi
from glminteract import product_block
from tests.data import assert_same, glm, make_data, using, without_cell

BLOCKS = [
    ("A + B + product_block(A, B)", "A * B"),
    ("A + x + product_block(A, x)", "A * x"),
    ("C(A, Sum) + B + product_block(C(A, Sum), B)", "C(A, Sum) * B"),
    ("C(A, Treatment('c')) + C(f) + product_block(C(A, Treatment('c')), C(f))", "C(A, Treatment('c')) * C(f)"),
    ("A + bs(x, df=4) + product_block(bs(x, df=4), A)", "A + bs(x, df=4) + bs(x, df=4):A"),
    ("(A + B + x)**2 + product_block(A, B, x)", "A * B * x"),
]


@pytest.mark.parametrize(("explicit", "plain"), BLOCKS)
@pytest.mark.parametrize("build", [patsy.dmatrix, formulaic.model_matrix])
def test_it_gives_the_columns_of_the_interaction_and_replays(data, build, explicit, plain):
    built, expected = build(explicit, data), gi.design(plain, data).matrix
    assert sorted(np.asarray(built).T.round(9).tolist()) == sorted(expected.to_numpy().T.round(9).tolist())
    spec = getattr(built, "design_info", None) or built.model_spec
    np.testing.assert_allclose(build(spec, data[4:5]), np.asarray(built)[4:5])


@pytest.mark.parametrize(("explicit", "plain"), [*BLOCKS, ("A + B + product_block(C(A, Sum), B)", "A * B")])
def test_a_statsmodels_fit_with_it_is_understood(engine, data, explicit, plain):
    if "bs" not in explicit:  # statsmodels would place the knots before it drops the row
        data.loc[3, "A"] = np.nan
    with using(engine):
        fit, expected = smf.ols(f"y ~ {explicit}", data).fit(), glm(f"y ~ {plain}", data)
        np.testing.assert_allclose(fit.predict(data[4:6]), expected.fittedvalues.loc[4:5])
    assert_same(gi.means(fit, "A"), gi.means(expected, "A"))
    for kind in (2, 3):
        assert_same(
            gi.anova(fit, type=kind).table.sort_values("p_value"),
            gi.anova(expected, type=kind).table.sort_values("p_value"),
            ["statistic", "df"],
        )
    assert gi.audit(fit).findings == [] or [finding.kind for finding in gi.audit(fit).findings] == ["sparse_cell"]
    assert_same(gi.means(glm(f"y ~ {explicit}", data), "A"), gi.means(expected, "A"))


def test_it_shows_its_empty_cells_and_its_missing_margins(engine, data):
    with using(engine):
        gap, alone = (
            smf.ols("y ~ A + B + product_block(A, B)", without_cell(data)).fit(),
            smf.ols("y ~ product_block(A, B)", data).fit(),
        )
    assert gi.audit(gap).missing_cells.to_numpy().tolist() == [["product_block(A, B)", "c", "v"]]
    (finding,) = gi.audit(alone).findings
    assert (
        finding.kind == "missing_margin"
        and "without A and B" in finding.message
        and "depend on the coding" in finding.message
    )
    assert gi.anova(alone).table["statistic"][0] == pytest.approx(alone.fvalue)


def test_misuse_is_an_error(data):
    with pytest.raises(patsy.PatsyError, match="bare name"):
        patsy.dmatrix("gi.product_block(A, B)", data)
    with pytest.raises(gi.GlmInteractError, match="two or more"):
        product_block(data.A)
    spec = formulaic.model_matrix("product_block(A, x)", data).model_spec
    for change, message in (({"A": "d"}, "Unknown level of A 'd'"), ({"x": "text"}, "held numbers")):
        with pytest.raises(formulaic.errors.FactorEvaluationError, match=message):
            spec.get_model_matrix(data.assign(**change))


def test_a_design_shows_what_was_multiplied(data):
    block = gi.design("~ A * B * x", data).blocks["B:A"]
    assert block.columns == ["A[T.b]:B[T.v]", "A[T.c]:B[T.v]"]
    assert block.table.drop(columns=["A", "B"]).to_numpy().tolist() == [
        [0, 0, 0, 0, 0], [0, 0, 1, 0, 0], [1, 0, 0, 0, 0], [1, 0, 1, 1, 0], [0, 1, 0, 0, 0], [0, 1, 1, 0, 1],
    ]  # fmt: skip
    assert gi.design("~ A * x", data).blocks["A:x"].table["A[T.c]:x"].tolist() == [0, 0, 1]
    assert "A[T.c]:B[T.v]" in gi.design("~ A * B", data)._repr_html_()
    with pytest.raises(gi.GlmInteractError, match="Unknown term"):
        gi.design("~ A", data).blocks["B"]


@pytest.mark.parametrize("seed", range(10))
def test_a_full_grid_has_independent_products_with_one_span_under_any_coding(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(2, 7, 2)
    grid = pd.DataFrame(itertools.product(range(a), range(b)), columns=["A", "B"])
    spans = []
    for _ in range(2):
        u, v = (rng.normal(size=(k, k - 1)) for k in (a, b))
        u, v = u - u.mean(axis=0), v - v.mean(axis=0)
        design = gi.design("~ C(A, u) * C(B, v)", grid)
        spans.append(design.matrix[design.blocks["A:B"].columns])
        assert spans[-1].shape[1] == (a - 1) * (b - 1) and np.linalg.matrix_rank(design.matrix) == a * b
    assert np.linalg.matrix_rank(np.hstack(spans)) == (a - 1) * (b - 1)


PARENTS = ["A", "B", "C(f)", "C(A, contr.sum)", "C(f, contr.helmert)", "C(g, contr.poly)", "x", "log(t)", "poly(w, 2)"]


@pytest.mark.parametrize("seed", range(25))
def test_designs_and_product_block_have_formulaics_columns_order_and_names(seed):
    rng = np.random.default_rng(seed)
    data = make_data(seed, 60).assign(g=lambda frame: frame.g % rng.integers(2, 6))
    by_variable = {re.findall(r"\b[ABfgxtw]\b", parent)[0]: parent for parent in rng.permutation(PARENTS).tolist()}
    parents = rng.permutation(list(by_variable.values())).tolist()[: rng.integers(2, 5)]
    crossed, block = " * ".join(parents), f"product_block({', '.join(parents)})"
    theirs = formulaic.model_matrix(crossed, data)
    product = theirs.iloc[:, [*theirs.model_spec.term_indices.values()][-1]]

    for formula in (crossed, f"{crossed} - {':'.join(parents)} + {block}"):
        design = gi.design(formula, data)
        columns = design.blocks[":".join(parents)].columns
        assert columns == product.columns.tolist()
        np.testing.assert_allclose(design.matrix[columns], product, atol=1e-12)

    transformed = formulaic.model_matrix(f"0 + {block}", data)
    np.testing.assert_allclose(transformed, product, atol=1e-12)
    # A transform is handed values, and not their code, so its names share only the suffixes.
    for name, expected in zip(transformed.columns, product.columns, strict=True):
        assert suffixes(name.removeprefix(f"{block}[")[:-1]) == suffixes(expected)


def suffixes(name):
    return [part.partition("[")[2] for part in name.split(":")]


def test_a_short_coding_stays_as_patsy_has_it(data):
    formula = "y ~ C(A, [[-1], [0], [1]]) + B + {}"
    with using("patsy"):
        block = smf.ols(formula.format("product_block(C(A, [[-1], [0], [1]]), B)"), data).fit()
        plain = smf.ols(formula.format("C(A, [[-1], [0], [1]]):B"), data).fit()
    assert_same(gi.means(block, ["A", "B"]), gi.means(plain, ["A", "B"]))
