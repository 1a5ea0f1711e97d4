"""R's spelling and Python's, against patsy's matrices and R's numbers."""

import math

import numpy as np
import pandas as pd
import patsy
import pytest

import glminteract as gi
from tests.data import assert_same, glm


def matrix(formula, data):
    return gi.design(formula, data).matrix


@pytest.mark.parametrize(
    "formula",
    [
        "A * B * x",
        "0 + A:B + x:A",
        "A:B",
        "x * w + A / B - 1",
        "(A + B + x)**2 - A:x",
        "C(A, Sum) * C(B, Helmert) * bs(x, df=5)",
        "0 + C(A, Sum) + C(f, Treatment(2)):x",
        "C(A, Poly) * C(f, Diff)",
        "C(A, Treatment(reference='b'), levels=['c', 'b', 'a']) * I(x > 3)",
        "C(A, [[1, 0], [0, 2], [-1, -1]]) * np.log(x)",
        "bs(x, knots=[2, 3], degree=2, include_intercept=True, lower_bound=0, upper_bound=6) - 1",
        "Q('x') + I(x * (A == 'a')) + center(w)",
    ],
)
def test_columns_and_names_are_patsys(data, formula):
    expected = patsy.dmatrix(formula, data, return_type="dataframe")
    pd.testing.assert_frame_equal(matrix(formula, data), expected, atol=1e-12)
    pd.testing.assert_frame_equal(gi.design(formula, data).transform(data[7:10]), expected[7:10], atol=1e-12)


@pytest.mark.parametrize(
    ("r", "python"),
    [
        ("(A + B + x)^2", "(A + B + x)**2"),
        ("A + B %in% A", "A + B:A"),
        ("I(x^2 + 1)", "I(x**2 + 1)"),
        ("factor(f) + as.factor(g)", "C(f) + C(g)"),
        ("factor(f, levels=c(3, 1, 2))", "C(f, levels=[3, 1, 2])"),
        ("factor(f, ordered=TRUE)", "C(f, Poly)"),
        ("C(A, contr.sum) + C(f, contr.helmert(3))", "C(A, Sum) + C(f, Helmert)"),
        ("C(A, contr.sdif) + C(f, contr.poly)", "C(A, Diff) + C(f, Poly)"),
        ("C(A, contr.treatment(3, base=2)) + 0 + C(f, contr.treatment(3, base=3))", "0 + A + C(f, Treatment(3))"),
        ("C(A, contr.treatment('b'))", "C(A, Treatment('b'))"),
        ('relevel(A, ref="b") * relevel(factor(f), ref="2")', "C(A, Treatment('b')) * C(f, Treatment(2))"),
        ("log(x) + sqrt(x) + exp(w) + log(t, 2)", "np.log(x) + np.sqrt(x) + np.exp(w) + np.log2(t)"),
        ("poly(x, 2, raw=TRUE)", "x + I(x**2)"),
        ("scale(x) + scale(w, scale=FALSE)", "standardize(x, ddof=1) + center(w)"),
        ("I((x - mean(x)) / sd(x))", "standardize(x, ddof=1)"),
        (
            "bs(x, df=5, intercept=TRUE, Boundary.knots=c(0, 6))",
            "bs(x, df=5, include_intercept=True, lower_bound=0, upper_bound=6)",
        ),
        ("I(A %in% c('a', 'b'))", "I(A != 'c')"),
        ("ifelse(x > 3, x, 0)", "I(x * (x > 3))"),
        ("A + B + product_block(A, B)", "A * B"),
        ("A + x + gi.product_block(A, x)", "A * x"),
        ("I(x.apply(lambda v: v * 2)) + I([v + 1 for v in w])", "I(2 * x) + I(w + 1)"),
        ("I(x - x.quantile([0.5])[0.5]) + f.astype(float)", "I(x - x.median()) + f"),
    ],
)
def test_r_spelling_means_what_python_spelling_does(data, r, python):
    expected = patsy.dmatrix(python, data)
    np.testing.assert_allclose(matrix(r, data), expected, atol=1e-12)
    np.testing.assert_allclose(gi.design(r, data).transform(data[:5]), expected[:5], atol=1e-12)


def test_a_dot_stands_for_the_other_columns(data):
    few = data[["y", "A", "x"]].rename(columns={"x": "x.1"})
    assert gi.design("log(y + 9) ~ .^2 - A", few).columns == ["Intercept", "x.1", "A[T.b]:x.1", "A[T.c]:x.1"]


def test_ns_and_poly_are_rs():
    # splines::ns(c(1, 2, 4, 7, 11), df = 2), its prediction at 13, and poly(c(1, 2, 4, 7, 11), 2)[5, ].
    data = {"x": [1, 2, 4, 7, 11]}
    design = gi.design("0 + ns(x, df=2)", data)
    np.testing.assert_allclose(design.matrix.iloc[2], [0.4681127695, -0.22241927618], rtol=1e-9)
    np.testing.assert_allclose(design.transform({"x": 13}).iloc[0], [0.11787368155, 1.2836037167], rtol=1e-9)
    np.testing.assert_allclose(matrix("0 + poly(x, 2)", data).iloc[4], [0.73854894588, 0.47599729681], rtol=1e-9)


def test_the_callers_names_are_found_and_do_not_hide_the_dialect(data):
    def double(values):
        return 2 * values

    log, C, knots, outside, name = math.log, 1.0, 4, data.w.to_numpy(), "t"  # noqa: F841
    coding = pd.DataFrame({"up": [1, 0, -1], "mid": [0, 1, 0]}, list("cba"))  # noqa: F841
    design = gi.design("double(x) + log(Q(name)) + bs(t, df=knots) + outside + C(A, coding)", data)
    assert design.columns[1:3] == ["C(A, coding)[up]", "C(A, coding)[mid]"]
    np.testing.assert_allclose(design.matrix.iloc[:, [3, 4, -1]], np.column_stack([2 * data.x, np.log(data.t), data.w]))
    assert design.blocks["A"].codings["A"].to_numpy().tolist() == [[-1, 0], [0, 1], [1, 0]]


def test_a_cut_number_acts_as_a_factor(data):
    fit = glm("y ~ A * pd.cut(x, [0, 2, 4, 6])", data)
    binned = glm("y ~ A * x", data.assign(x=pd.cut(data.x, [0, 2, 4, 6])))
    assert_same(gi.interaction(fit, "A", "x"), gi.interaction(binned, "A", "x"))
    assert_same(gi.means(fit, "A", at={"x": 3.5}), gi.means(binned, "A", at={"x": pd.Interval(2, 4)}))
    np.testing.assert_allclose(fit.predict(data[:9]), binned.fittedvalues[:9])
    with pytest.raises(gi.GlmInteractError, match="has no level"):
        fit.predict(data.assign(x=7))


def test_a_step_beside_its_number_follows_the_number(data):
    fit = glm("y ~ x * I(x > 3)", data)
    slopes = gi.slopes(fit, "x", by="x", at={"x": [2, 4]}).table["estimate"]
    assert slopes.tolist() == pytest.approx([np.polyfit(part.x, part.y, 1)[0] for _, part in data.groupby(data.x > 3)])


@pytest.mark.parametrize(
    "term", ["x.rank()", "x.cumsum()", "I(x - x.groupby(g).transform('mean'))", "C(pd.qcut(x, 3, labels=False))"]
)
def test_a_term_that_depends_on_other_rows_is_not_replayed(data, term):
    fit = glm(f"y ~ {term}", data)
    with pytest.raises(gi.GlmInteractError, match="depends on the other rows"):
        fit.predict(data[:5])


def test_a_slope_is_right_where_a_transform_bends_sharply(data):
    data["income"] = np.exp(4 * data.x).where(data.w > -1, 0)
    fit = glm("y ~ log(income + 1)", data)
    slopes = gi.slopes(fit, "income", by="income", at={"income": [0, 1e7]}).table["estimate"]
    np.testing.assert_allclose(slopes, fit.params.iloc[1] / np.array([1, 1e7 + 1]), rtol=1e-7)
    with pytest.raises(gi.GlmInteractError, match="no slope at income = 0"):
        gi.slopes(glm("y ~ sqrt(income)", data), "income", at={"income": 0})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (7, "must be text"),
        ("y ~", "no terms"),
        ("y ~ A +* x", "Cannot read"),
        ("y ~ x + (1 | g)", "smf.mixedlm"),
        ("y ~ 2:x", "2 is not a variable"),
        ("y ~ 0", "no columns"),
        ("y ~ A:offset(x)", "cannot be part of a product"),
        ("y ~ offset(A)", "one column of numbers"),
        ("y ~ mol.biol", "Unknown column 'mol.biol'"),
        ("y ~ lg(x)", "Did you mean 'log'"),
        ("y ~ log(A)", "A is a factor"),
        ("y ~ I(2)", "uses no column"),
        ("y ~ x.mean()", "one value per row"),
        ("y ~ cbind(A, B)", "not all numbers"),
        ("y ~ C(A, Treatment('d'))", "reference level 'd'"),
        ("y ~ C(A, [[1], [2]])", "one row of numbers for each"),
        ("y ~ C(A, levels=['a', 'b'])", "'c' is not among levels"),
        ("y ~ pd.cut(x, [2, 3, 4])", "no level in some rows"),
        ("y ~ bs(x, df=2)", "larger df"),
        ("y ~ one", "only the level 'only'"),
        ("y ~ text", "numbers stored as text, beside 'n/a'"),
        ("y ~ gap.fillna(0)", "dropped before"),
        ("gap.fillna(0) ~ x", "dropped before"),
        ("is.na(gap) ~ x", "dropped before"),
        ("y ~ x + offset(gap.fillna(0))", "dropped before"),
        ("y ~ x - offset(x)", "removes a term"),
        ("y ~ lists", "holds lists"),
        ("y ~ " + " * ".join(f"v{i}" for i in range(25)), "terms; the limit"),
        ("y ~ (A + B + x + w + t)^40", "terms; the limit"),
    ],
)
def test_a_bad_formula_is_explained(data, formula, message):
    data = data.assign(
        one="only", text=data.x.astype(str).mask(data.index == 5, "n/a"), gap=data.x.shift(), lists=[[1]] * 240
    )
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.design(formula, data)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.ones((3, 2)), "ndarray"),
        ({"x": [1, 2], "y": [1]}, "one length"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "several columns"),
        (pd.DataFrame({"x": []}), "empty"),
    ],
)
def test_a_bad_table_is_explained(table, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.design("~ x", table)


def test_levels_are_found_however_they_are_spelled(data):
    data = data.assign(
        dose=(data.f / 10).astype("float32"),
        mixed=data.A.where(data.A != "c", 3),
        day=pd.Timestamp("2020") + pd.to_timedelta(data.z, "D"),
    )
    fit = glm("y ~ factor(dose) + mixed + factor(day)", data)
    table = gi.means(fit, ["dose", "mixed", "day"], at={"dose": "0.2", "mixed": 3.0, "day": "2020-01-02"}).table
    assert table.iloc[0, :3].tolist() == [0.2, 3, pd.Timestamp("2020-01-02")]
    assert gi.design("y ~ x", data).transform({"x": [2, None]}).isna().to_numpy().tolist() == [[False] * 2, [True] * 2]


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(A == 'a' & f == 1)", lambda d: (d.A == "a") & (d.f == 1)),
        ("I((A == 'a') & (f == 1))", lambda d: (d.A == "a") & (d.f == 1)),
        ("I(f == 1 | x > 4 & w < 0)", lambda d: (d.f == 1) | ((d.x > 4) & (d.w < 0))),
        ("I(!(x > 2) & f != 2)", lambda d: ~(d.x > 2) & (d.f != 2)),
        ("I(!A %in% c('a', 'b'))", lambda d: d.A == "c"),
        ("I(g %% 4 + g %/% 4)", lambda d: d.g % 4 + d.g // 4),
        ("I(2 * g %% 3)", lambda d: 2 * (d.g % 3)),
        ("I(2 * g % 3)", lambda d: 2 * d.g % 3),
        ("I((2 * g) %% 3)", lambda d: 2 * d.g % 3),
        ("I(10 / (g + 1) * g %% 7 %/% 2 * 3)", lambda d: 10 / (d.g + 1) * (d.g % 7 // 2) * 3),
        ("I(-g^2 %% 5 + (3 * g %% 4) %/% 2)", lambda d: -(d.g**2) % 5 + 3 * (d.g % 4) // 2),
        ("log(1 + x * A %in% c('a', 'b'))", lambda d: np.log(1 + d.x * (d.A != "c"))),
        ("ifelse(g %% 2 == 0, 2 * g %/% 4, -1)", lambda d: (2 * (d.g // 4)).where(d.g % 2 == 0, -1)),
        ("pmax(x, 2, w + 3)", lambda d: np.maximum(d.x.clip(2), d.w + 3)),
        ("pmin(x, 2, w + 3)", lambda d: np.minimum(d.x.clip(None, 2), d.w + 3)),
        ("I(-(x > 2))", lambda d: -1 * (d.x > 2)),
        ("as.integer(3 * w)", lambda d: np.trunc(3 * d.w)),
        ("as.numeric(factor(10 * f))", lambda d: d.f.rank(method="dense")),
        ("as.numeric(factor(A, c('c', 'none', 'a', 'b')))", lambda d: d.A.map({"c": 1, "a": 3, "b": 4})),
        ("factor(A, c('a', 'b', 'c'), c('lo', 'hi', 'lo'))", lambda d: d.A == "b"),
        ("cut(g, c(0, 10, 29), labels=FALSE, right=FALSE, include.lowest=TRUE)", lambda d: 1 + (d.g >= 10)),
        ("cut(x, quantile(x), labels=FALSE, include.lowest=TRUE)", lambda d: 1 + pd.qcut(d.x, 4, labels=False)),
        ("factor(f, labels=c('out', 'mid', 'out'))", lambda d: d.f == 2),
        ("factor(factor(B, levels=c('v', 'none', 'u')), labels=c('V', 'U'))", lambda d: d.B == "u"),
        ("exp(x > 2)", lambda d: np.e ** (d.x > 2)),
        ("I(x / sd(ifelse(w > 0, 1, 0)))", lambda d: d.x / (d.w > 0).std()),
        ("C(A, pd.Series({'c': 1, 'b': 0, 'a': -1}))", lambda d: d.A.map({"c": 1, "b": 0, "a": -1})),
        ("C(f, pd.DataFrame([5, 0, 1], ['3', '2', '1']))", lambda d: d.f.map({3: 5, 2: 0, 1: 1})),
        ("C(f, contr.poly(3, scores=c(0, 1, 5)))", lambda d: d.f.map({1: -2, 2: -1, 3: 3}) / np.sqrt(14)),
        ("C(f, contr.treatment(base=1))", lambda d: d.f == 2),
        ("cut(x, c(-Inf, 2, Inf))", lambda d: d.x > 2),
        ("cut(x, 2, labels=c('lo', 'hi'))", lambda d: d.x > (d.x.min() + d.x.max()) / 2),
        ("as.numeric(A)", lambda d: d.A.map({"a": 1, "b": 2, "c": 3})),
        ("as.numeric(x > 2)", lambda d: d.x > 2),
        ("as.numeric(g.astype(str).astype('category'))", lambda d: d.g),
        ("I((x > 2) + (w > 0) - (f == 1))", lambda d: 1 * (d.x > 2) + (d.w > 0) - (d.f == 1)),
        ("factor(z, levels=c(1, 0), labels=c('yes', 'no'))", lambda d: 1 - d.z),
        ("C(B, 'contr.sum')", lambda d: 1 - 2 * (d.B == "v")),
        ("base::log(x)", lambda d: np.log(d.x)),
        ("ordered(B)", lambda d: ((d.B == "v") - 0.5) * np.sqrt(2)),
    ],
)
def test_operators_and_conversions_mean_what_they_do_in_r(data, term, expected):
    design = gi.design(f"~ {term}", data)
    np.testing.assert_allclose(design.matrix.iloc[:, 1], expected(data).astype(float))
    np.testing.assert_allclose(design.transform(data[:5]), design.matrix[:5])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ I(x %% )", "Cannot read the formula"),
        ("y ~ C(A, pd.Series({'p': 1, 'q': 0, 'r': -1}))", "one row of numbers for each of the levels"),
        ("y ~ C(A, contr.treatment(base=2))", "Cannot code"),
        ("y ~ A + y", "y is also a term"),
        ("y ~ A * (x > 2)", r"I\(\) around arithmetic or a comparison"),
        ("y ~ poly(x, 10**6)", "degree from 1 to 50"),
        ("y ~ bs(x, df=10**7)", "the limit is 10,000"),
        ("y ~ factor(f, labels=c('lo', 'hi'))", "one label for each level"),
    ],
)
def test_a_slip_in_a_formula_is_named(data, formula, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.glm(formula, data)


@pytest.mark.parametrize("term", ["as.numeric(A)", "as.numeric(factor(A))"])
def test_levels_in_one_term_leave_the_values_of_another(data, term):
    design = gi.design(f"~ factor(A, levels=c('c', 'a', 'b')) + {term}:x", data)
    for values in (design.matrix, design.transform(data)):
        np.testing.assert_allclose(values.iloc[:, -1], data.A.map({"a": 1, "b": 2, "c": 3}) * data.x)


@pytest.mark.parametrize("x", [1e-9, 0.3, 50, 1e6, 1e12])
def test_a_stated_model_has_its_slopes_at_any_size(x):
    for term, slope in (("log(x)", 1 / x), ("I(x^2)", 2 * x), ("sqrt(x)", 0.5 / np.sqrt(x))):
        table = gi.slopes(gi.from_coefficients(f"~ {term}", [0, 1]), "x", at={"x": x}).table
        assert table["estimate"][0] == pytest.approx(slope, rel=1e-6, abs=0)
    product = gi.interaction(gi.from_coefficients("~ I(u * v)", [0, 1]), "u", "v", at={"u": x, "v": 50})
    assert product.table["estimate"][0] == pytest.approx(1, rel=1e-6)


def test_a_product_inside_i_has_its_cross_derivative_far_from_zero(data):
    fit = glm("y ~ u + v + I(u * v)", data.assign(u=2000 + data.x, v=37 + data.w / 2))
    assert gi.interaction(fit, "u", "v").table["estimate"][0] == pytest.approx(fit.params.iloc[-1], rel=1e-6)


def test_a_stated_model_may_have_a_threshold():
    model = gi.from_coefficients("~ I(age > 65) * x", [0, 1, 2, 3])
    assert gi.slopes(model, "x", by="age", at={"age": [40, 70]}).table["estimate"].tolist() == [2, 5]


def test_a_product_of_booleans_is_a_number(data):
    assert gi.design("~ w:I((x > 2) * (f == 1))", data).matrix.shape[1] == 2


def test_an_expression_sees_a_categorical_with_its_order_and_all_its_levels(data):
    data = data.assign(o=pd.Categorical(data.A, ["c", "unused", "a", "b"], ordered=True))
    for term in ("as.numeric(o)", "I(o.cat.codes + 1)"):
        np.testing.assert_array_equal(matrix(f"~ {term}", data).iloc[:, 1], data.A.map({"c": 1, "a": 3, "b": 4}))
    fit, plain = glm("y ~ I(o > 'unused')", data), glm("y ~ I(A != 'c')", data)
    np.testing.assert_allclose(fit.predict(data[:3]), plain.mu[:3])
    np.testing.assert_allclose(gi.means(fit, "o").table["estimate"], gi.means(plain, "A").table["estimate"][[2, 0, 1]])


@pytest.mark.parametrize("wrapper", ["factor", "ordered"])
def test_labels_leave_the_order_that_levels_gave(data, wrapper):
    labelled, plain = (
        gi.slopes(glm(f"y ~ {wrapper}(A, levels=c('c', 'a', 'b'){labels}) * x", data), "x", by="A")
        for labels in (", labels=c('lo', 'mid', 'hi')", "")
    )
    assert labelled.table["A"].tolist() == ["c", "a", "b"]
    assert_same(labelled.contrast("polynomial"), plain.contrast("polynomial"))


@pytest.mark.parametrize("term", ["I(u^3)", "I(u^4)", "I(scale(u)^3)", "I(pmax(u, 0)^2)"])
def test_a_term_that_is_flat_at_zero_adds_no_slope_there(data, term):
    fit = glm(f"y ~ u + {term}", data.assign(u=(data.g - data.g.mean()) / 7))
    slope = gi.slopes(fit, "u")
    assert slope.table["estimate"][0] == pytest.approx(fit.params["u"], rel=1e-12)
    assert "u (0)" in repr(slope)


def test_logic_is_shown_with_its_signs(data):
    assert gi.design("~ I(!f == 1 & x > 2 | w > 0)", data).columns[1] == "I(!f == 1 & x > 2 | w > 0)[T.True]"
