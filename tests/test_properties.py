"""Seeded random designs: exact arithmetic, invariances, numerical Jacobians, and nonsense as input."""

import contextlib
import itertools
import re
import warnings
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import glminteract as gi
from tests.data import ENGINES, assert_same, fit_with, glm, make_data, quiet

TERMS = [
    "{A} * {B}",
    "{A} * x + {B}",
    "{A} * {B} * x",
    "{A} * {B} + {S}",
    "{A} / {B} + x * {S}",
    "({A} + {B} + {S})**2",
    "{A} * (x + I(x**2)) + {B}",
]
CODINGS = ["{}", "C({}, Sum)", "C({}, Helmert)", "C({}, Poly)", "C({}, Diff)", "C({}, Treatment('l1'))"]
PLAIN = {name: name for name in "ABS"}
LINKED = [
    ("y", "gaussian", None),
    ("z", "binomial", "logit"),
    ("z", "binomial", "probit"),
    ("z", "binomial", "cloglog"),
    ("z", "binomial", "cauchit"),
    ("k", "poisson", "log"),
    ("k", "quasipoisson", "sqrt"),
    ("positive", "gamma", "inverse"),
]


def sparse_data(rng, n=None):
    """Few rows on a large grid, so that cells are empty, numbers constant and outcomes separated."""
    n = n or rng.integers(12, 50)
    shares = {name: rng.dirichlet(np.full(rng.integers(2, 5), 2)) for name in "ABS"}
    data = pd.DataFrame({name: [f"l{code}" for code in rng.choice(len(p), n, p=p)] for name, p in shares.items()})
    data.iloc[:2] = [["l0"] * 3, ["l1"] * 3]
    return data.assign(
        x=rng.integers(0, 4, n).astype(float), y=rng.normal(size=n), z=rng.integers(2, size=n), k=rng.poisson(1.2, n)
    )


def echelon(rows):
    """Reduce rows in exact arithmetic, and return the independent ones by their pivot."""
    pivots = {}
    for row in rows:
        if any(rest := remainder(pivots, row)):
            lead = next(place for place, value in enumerate(rest) if value)
            pivots[lead] = [value / rest[lead] for value in rest]
    return pivots


def remainder(pivots, row):
    row = [Fraction(value) for value in row]
    for lead, pivot in pivots.items():
        if factor := row[lead]:
            row = [a - factor * b for a, b in zip(row, pivot, strict=True)]
    return row


def full_grid(data, x=1.0):
    return pd.DataFrame(itertools.product(*(sorted(set(data[name])) for name in "AB")), columns=["A", "B"]).assign(
        S="l1", x=x
    )


def cell_means(fit, terms, **options):
    at = {name: value for name, value in {"S": "l1", "x": 1.0}.items() if name in terms}
    return gi.means(fit, ["A", "B"], at=at, **options)


@pytest.mark.parametrize("seed", range(42))
def test_rank_and_estimability_agree_with_exact_arithmetic(seed):
    rng = np.random.default_rng(seed)
    data, terms = sparse_data(rng), TERMS[seed % len(TERMS)].format(**PLAIN)
    design, fit = gi.design(terms, data), glm(f"y ~ {terms}", data)
    pivots = echelon(design.matrix.drop_duplicates().to_numpy())
    audit = gi.audit(fit)
    assert audit.rank == len(pivots) == audit.n_columns - len(audit.aliased)
    assert audit.ok == (audit.rank == audit.n_columns < len(data))
    for column, combination in zip(audit.aliased["column"], audit.aliased["combination"], strict=True):
        rebuilt = design.matrix[list(combination)] @ pd.Series(combination, dtype=float)
        np.testing.assert_allclose(rebuilt, design.matrix[column], atol=1e-8)
    rows = design.transform(full_grid(data)).to_numpy()
    means = cell_means(fit, terms)
    differences = [rows[j] - rows[i] for i, j in itertools.combinations(range(len(rows)), 2)]
    for result, functions in ((means, rows), (means.contrast(adjust="none"), differences)):
        table = result.table
        assert (table["status"] == "not_estimable").tolist() == [any(remainder(pivots, row)) for row in functions]
        assert (table.loc[table["status"] != "ok", "reason"] != "").all()
    assert fit.predict(full_grid(data)).isna().tolist() == [any(remainder(pivots, row)) for row in rows]


@pytest.mark.parametrize("seed", range(42))
def test_separation_agrees_with_a_linear_program_on_the_dense_design(seed):
    rng = np.random.default_rng(seed)
    data, terms = sparse_data(rng), TERMS[seed % len(TERMS)].format(**PLAIN)
    response, family = [("z", "binomial"), ("k", "poisson")][seed % 2]
    fit, design = glm(f"{response} ~ {terms}", data, family), gi.design(terms, data)
    matrix = design.matrix.to_numpy()
    signs = np.where(data[response] == 0, -1, 1 if family == "binomial" else 0)

    def can_rise(row):
        constraints = {
            "A_ub": -matrix * signs[:, None],
            "b_ub": 0 * signs,
            "A_eq": matrix * (signs == 0)[:, None],
            "b_eq": 0 * signs,
        }
        return -optimize.linprog(-row, **constraints, bounds=(-1, 1)).fun > 1e-7

    table = cell_means(fit, terms, scale="link").table
    assert fit.converged
    for row, (status, estimate) in zip(
        design.transform(full_grid(data)).to_numpy(), table[["status", "estimate"]].to_numpy(), strict=True
    ):
        if status != "not_estimable":
            rises, falls = can_rise(row), can_rise(-row)
            assert (status == "separated") == (rises or falls)
            assert (estimate == np.inf, estimate == -np.inf) == (rises and not falls, falls and not rises)


def summary_of(fit, terms, a="A", unit=1.0):
    results = [gi.means(fit, [a, "B"], average=average) for average in ("balanced", "observed", "counterfactual")]
    results += [gi.means(fit, a), gi.interaction(fit, a, "B")]
    tables = [result.table[["estimate", "std_error", "status"]] for result in results]
    if "x" in terms:
        slopes = gi.slopes(fit, "x", by=a, average="counterfactual").table
        tables.append(slopes.assign(estimate=slopes["estimate"] * unit, std_error=slopes["std_error"] * unit))
    tests = [gi.anova(fit, type=kind, test=test).table for kind in (2, 3) for test in (None, "wald")]
    # A statistic is compared through its root, which is what rounding perturbs.
    tests = [table.assign(estimate=np.sqrt(table["statistic"] + 1), std_error=table["df"]) for table in tests]
    return pd.concat([table[["estimate", "std_error", "status"]] for table in tables + tests])


@pytest.mark.parametrize("seed", range(42))
def test_no_answer_changes_with_coding_row_order_names_units_or_library(seed):
    rng = np.random.default_rng(seed)
    data, terms = sparse_data(rng, 60), TERMS[seed % len(TERMS)]
    data["x"] += rng.random(60) * (seed % 2)
    response, family = [("y", "gaussian"), ("z", "binomial"), ("k", "poisson")][seed % 3]
    expected = summary_of(glm(f"{response} ~ {terms.format(**PLAIN)}", data, family), terms)
    unit = 10.0 ** rng.integers(-8, 9)
    other = data.sample(frac=1, random_state=seed).assign(x=lambda d: d.x * unit).rename(columns={"A": "a b"})
    coded = {name: rng.choice(CODINGS).format("`a b`" if name == "A" else name) for name in "ABS"}
    fit = glm(f"{response} ~ {terms.format(**coded)}", pl.from_pandas(other), family)
    assert_same(summary_of(fit, terms, "a b", unit), expected, ["estimate", "std_error"], 1e-6, atol=1e-8)
    for engine in ENGINES:
        fit = fit_with(engine, f"{response} ~ {terms.format(**PLAIN)}", data, family)
        with quiet():
            table = cell_means(fit, terms).table
        assert_same(
            table,
            cell_means(glm(f"{response} ~ {terms.format(**PLAIN)}", data, family), terms),
            ["estimate", "std_error"],
            1e-5,
            atol=1e-8,
        )


@pytest.mark.parametrize("seed", range(14))
def test_no_mean_or_test_changes_with_level_order(seed):
    rng = np.random.default_rng(seed)
    data, terms = sparse_data(rng, 60), TERMS[seed % len(TERMS)].format(**PLAIN)
    shuffled = data.assign(
        **{name: pd.Categorical(data[name], rng.permutation(sorted(set(data[name])))) for name in "ABS"}
    )
    fits = [glm(f"k ~ {terms}", each, "poisson") for each in (data, shuffled)]
    assert_same(
        *(gi.means(fit, ["A", "B"]).table.sort_values(["scale", "A", "B"]) for fit in fits), ["estimate", "std_error"]
    )
    assert_same(*(gi.anova(fit) for fit in fits), ["statistic", "df"], atol=1e-8)


@pytest.mark.parametrize("average", ["balanced", "observed", "counterfactual"])
@pytest.mark.parametrize(("response", "family", "link"), LINKED)
def test_values_and_jacobians_agree_with_differences_of_predictions(response, family, link, average):
    data = make_data(n=120)
    formula = f"{response} ~ A * log(x) + x:w + I(w * w * x / 9) + B"
    fit, design = gi.glm(formula, data, family, link=link), gi.design(formula, data)
    balanced = pd.DataFrame({"B": ["u", "v"], "x": data.x.mean(), "w": data.w.mean()})
    groups = [
        {"balanced": balanced, "observed": data[a == data.A], "counterfactual": data}[average].assign(A=a)
        for a in "abc"
    ]
    h = 1e-3
    stencils = {(): [(0, 0, 1)], ("x",): [(s * h, 0, s / 2 / h) for s in (1, -1)]}
    stencils["x", "w"] = [(s * h, r * h, s * r / 4 / h**2) for s in (1, -1) for r in (1, -1)]
    for wrt, stencil in stencils.items():
        rows = [
            [(design.transform(g.assign(x=g.x + dx, w=g.w + dw)).to_numpy(), c) for dx, dw, c in stencil]
            for g in groups
        ]

        def value(params, rows=rows):
            return np.array([sum(c * fit.family.link.inverse(m @ params).mean() for m, c in group) for group in rows])

        params, steps = fit.params.to_numpy(), np.diag(fit.bse) * 1e-3
        jacobian = np.column_stack([(value(params + step) - value(params - step)) / (2 * step.sum()) for step in steps])
        function = {0: gi.means, 1: gi.slopes, 2: gi.interaction}[len(wrt)]
        result = function(fit, *wrt, by="A", scale="response", average=average, inference="classical")
        covariance = jacobian @ fit.cov_params().to_numpy() @ jacobian.T
        np.testing.assert_allclose(result.table["estimate"], value(params), rtol=1e-4)
        np.testing.assert_allclose(result.cov(), covariance, atol=1e-3 * covariance.max())


@pytest.mark.parametrize("adjust", ["none", "bonferroni", "sidak", "tukey", "scheffe", "mvt"])
@pytest.mark.parametrize(("response", "family", "link"), LINKED[:2])
def test_intervals_agree_with_p_values(data, response, family, link, adjust):
    fit = gi.glm(f"{response} ~ A * x + B", data, family, link=link)
    p = gi.means(fit, "A", at={"x": 1.5}).contrast(adjust=adjust).table["p_adjusted"]
    rows = np.flatnonzero((p > 1e-4) & (p < 0.99))
    assert len(rows)
    for row in rows:
        edge = gi.means(fit, "A", at={"x": 1.5}, level=1 - p[row]).contrast(adjust=adjust).table.iloc[row]
        assert min(abs(edge["conf_low"]), abs(edge["conf_high"])) < 1e-6 * edge["std_error"]


WORDS = re.findall(
    r"\S+",
    """
    A B x y k z 1 0 2 . + + + - * : / ^ ** ~ ( ) ( ) , | %in% ` ' [ ] { } log( I( C( factor( bs( ns(
    poly( scale( offset( cbind( Q( relevel( product_block( np. Sum df=3 x) A) 'a' = ! $ é None
""",
)
FRAMES = [
    make_data(n=30),
    make_data(n=30)[:1],
    make_data(n=30)[:0],
    make_data(n=30).assign(x=1.0, y=0.0, k=0, A=lambda d: d.A.where(d.w > 0, 3)),
    make_data(n=30).assign(
        x=pd.date_range("2020", periods=30), y=lambda d: d.y * 1e140, B=[[1]] * 30, k=lambda d: d.k + 0j
    ),
    make_data(n=30).assign(x=lambda d: np.exp(60 * d.x), k=lambda d: d.k**12, z=lambda d: d.x > 3),
]
PHRASES = [
    "A",
    "B",
    "x",
    "A * x",
    "A:B",
    "log(x)",
    "bs(x, df=4)",
    "ns(x, 2)",
    "poly(x, 3)",
    "scale(x)",
    "C(A, Sum)",
    "factor(k)",
    "I(x > 2)",
    "offset(w)",
    "0",
    "x:w",
    "cbind(x, w)",
    "I(A + B)",
    "log(A)",
    "A / x",
]


@pytest.mark.parametrize("seed", range(12))
def test_any_formula_and_frame_give_a_result_or_one_of_our_errors(seed):
    rng, results = np.random.default_rng(seed), 0
    for trial in range(60):
        right = (
            " ".join(rng.choice(WORDS, rng.integers(1, 7)))
            if trial % 2
            else " + ".join(rng.choice(PHRASES, rng.integers(1, 4)))
        )
        response, family, link = LINKED[rng.integers(len(LINKED))]
        frame = FRAMES[rng.integers(len(FRAMES)) * (trial % 3 > 0)]
        calls = [
            gi.audit,
            gi.anova,
            lambda fit: gi.means(fit, "A").contrast(),
            lambda fit: gi.slopes(fit, "x", average="observed"),
            lambda fit: gi.anova(fit, type=3, test="wald"),
        ]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                fit = glm(f"{response} ~ {right}", frame, family, link=link)
        except gi.GlmInteractError:
            continue
        for call in calls:
            with contextlib.suppress(gi.GlmInteractError):
                results += bool(repr(call(fit)))
    assert results > 20
