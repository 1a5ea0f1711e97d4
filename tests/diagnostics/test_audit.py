"""Each kind of finding, in the user's own names."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import glminteract as gi
from tests.data import assert_same, glm, make_data, without_cell, zero_cell


@pytest.mark.parametrize(
    ("formula", "change", "kind", "message"),
    [
        ("A * B * x", without_cell, "missing_cell", "no rows with A = c and B = v. "),
        ("A * x", lambda d: d.assign(x=d.x.mask(d.A == "a", 0)), "constant_in_level", "x is constant where A = a"),
        (
            "A * poly(x, 2)",
            lambda d: d.assign(x=d.x.mask(d.A == "b", d.z + 1)),
            "constant_in_level",
            "x takes only 2 values where A = b",
        ),
        ("A + S", lambda d: d.assign(S=d.A + d.B), "nested", "S is nested in A"),
        ("A + S", lambda d: d.assign(S=d.A.str.upper()), "confounded", "A and S are confounded"),
        ("C(g) + age", lambda d: d.assign(age=d.g**1.5), "confounded", "C(g) and age are confounded (age = "),
        ("S + T", lambda d: d.assign(S=d.B + d.A, T=d.B + d.f.astype(str)), "confounded", "S and T are confounded"),
        ("x + w + total", lambda d: d.eval("total = 2 * x - w + 1"), "collinear", "(total = Intercept + 2 * x - w)"),
        ("A + x", lambda d: d.assign(x=0.1), "collinear", "x is 0.1 in every row"),
        ("bs(f, df=5)", lambda d: d, "collinear", "the columns of bs(f, df=5) are collinear"),
        ("A * B", lambda d: d.drop_duplicates(["A", "B"]), "no_residual_df", "as many parameters as observations (6)"),
    ],
)
def test_a_fault_is_named_before_and_after_fitting(data, formula, change, kind, message):
    data = change(data)
    for audit in (gi.audit(f"y ~ {formula}", data), gi.audit(glm(f"y ~ {formula}", data))):
        (fault,) = [finding for finding in audit.findings if not finding.is_advice]
        assert not audit.ok and fault.kind == kind and message in fault.message and fault.remedy
        assert (
            audit.rank == np.linalg.matrix_rank(gi.design(formula, data).matrix)
            and kind in repr(audit)
            and kind in repr(fault)
        )


@pytest.mark.parametrize(
    ("formula", "family", "change", "message"),
    [
        ("z ~ A * B", "binomial", lambda d: zero_cell(d, "z", 1), "z is all ones where A = c and B = v"),
        (
            "z ~ A * B",
            "binomial",
            lambda d: d.assign(z=np.where(d.z * (d.A != "a"), "yes", "no")),
            "z is never yes where A = a. ",
        ),
        ("k ~ A + x", "negativebinomial", lambda d: d.assign(k=d.spread * (d.A != "b")), "k is all zeros where A = b"),
        ("k ~ A", "poisson", lambda d: d.assign(k=0), "k is all zeros. "),
        ("z ~ x", "binomial", lambda d: d.assign(z=d.x > 3), "z is predicted perfectly by x in 240 rows"),
        ("z ~ x + w", "binomial", lambda d: d.assign(z=d.x + d.w > 3), "by x and w in 240 rows"),
        (
            "z ~ A * x + w",
            "binomial",
            lambda d: d.assign(z=d.z.mask(d.A == "b", (d.x > 3) * 1)),
            "by x in 68 rows with A = b",
        ),
    ],
)
def test_separation_is_named(data, formula, family, change, message):
    audit = gi.audit(formula, change(data), family=family)
    (fault,) = [finding for finding in audit.findings if not finding.is_advice]
    assert not audit.ok and audit.rank == audit.n_columns and fault.kind == "separation" and message in fault.message


def test_separation_by_a_number_spares_the_other_levels(data):
    data["z"] = data.z.mask(data.A == "b", (data.x > 3) * 1)
    fit = glm("z ~ A * x", data, "binomial")
    slopes = gi.slopes(fit, "x", by="A", scale="link").table
    assert slopes["estimate"][1] == np.inf and slopes["status"][1] == "separated"
    assert_same(slopes.drop(1), gi.slopes(glm("z ~ A * x", data[data.A != "b"], "binomial"), "x", by="A", scale="link"))
    below, above = (data.x[(data.A == "b") & (data.z == side)] for side in (0, 1))
    limits = gi.means(fit, "x", at={"A": "b", "x": [0, (below.max() + above.min()) / 2, 9]}, scale="response")
    np.testing.assert_array_equal(limits.table["estimate"], [0, np.nan, 1])


def test_a_strong_predictor_is_not_separation():
    data = make_data(n=3000).assign(z=lambda d: (d.x + 0.01 * d.w > 3) * 1)
    fit = gi.glm("z ~ x", data, "binomial")
    assert gi.audit(fit).ok and fit.params["x"] > 50 and np.isfinite(fit.bse).all()


def test_complete_separation_of_many_rows_is_found():
    data = make_data(n=20_000).assign(z=lambda d: d.x + d.w + d.t > 5)
    fit = glm("z ~ A + x + w + t", data, "binomial")
    assert fit.bse.isna().all() and fit.deviance < 1e-6
    assert gi.means(fit, scale="response", average="observed").table["estimate"][0] == pytest.approx(data.z.mean())


@pytest.mark.parametrize(
    ("formula", "family", "rows", "kind", "message"),
    [
        ("y ~ A * B", "gaussian", 30, "sparse_cell", "only 2 rows with A = "),
        ("z ~ A * B", "binomial", 80, "sparse_cell", "of the rarer outcome with A = "),
        ("y ~ A * f", "gaussian", 240, "numeric_codes", "f takes only the values 1, 2 and 3"),
        ("y ~ x + A:x", "gaussian", 240, "missing_margin", "A:x is in the model without A. That forces"),
        ("y ~ A + A:B", "gaussian", 240, "missing_margin", "the fit is unchanged"),
        ("spread ~ A", "poisson", 240, "overdispersion", "spread is overdispersed"),
    ],
)
def test_advice_leaves_the_audit_ok(data, formula, family, rows, kind, message):
    audit = gi.audit(formula, data[:rows], family=family)
    assert audit.ok and [finding.kind for finding in audit.findings] == [kind] and message in audit.findings[0].message


def test_a_sound_design_has_no_findings(data):
    audit = gi.audit(gi.glm("k ~ A * B + A * x + z:x + z", data, "poisson", exposure="t"))
    assert audit.ok and audit.findings == [] and audit.missing_cells.empty and audit.aliased.empty
    assert audit.terms["df"].tolist() == audit.terms["estimable_df"].tolist() == [2, 1, 1, 1, 2, 2, 1]


def test_cells_are_counted_with_their_weights(data):
    audit = gi.audit(
        "k ~ A * B", zero_cell(data, "k").query("A != 'a' or B != 'u'"), family="poisson", freq_weights="f"
    )
    cells = audit.cells("A:B")
    assert cells["status"].tolist() == ["empty", "ok", "ok", "ok", "ok", "separated"]
    assert cells["n"][1:].tolist() == data.groupby(["A", "B"])["f"].sum().iloc[1:].tolist()


def test_cells_of_factors_in_different_parts_are_counted():
    data = pd.DataFrame(np.random.default_rng(0).choice(list("pqrstuv"), (3000, 8)), columns=list("ABCDEFGH"))
    assert gi.audit("~ .", data).cells(["H", "A"])["n"].tolist() == data.groupby(["H", "A"]).size().tolist()


def test_long_lists_are_summarized_but_whole_in_the_attributes(data):
    audit = gi.audit("~ C(g) * C(trials) + A * B", without_cell(data))
    empty = 30 * 7 - len(without_cell(data).groupby(["g", "trials"]))
    assert len(audit.missing_cells) == empty + 1 and audit.missing_cells["g"][0] in range(30)
    assert f"and {empty - 5} more" in repr(audit) and len(repr(audit)) < 5000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: gi.audit("y ~ A"), "needs its data"),
        (lambda d: gi.audit(gi.glm("y ~ A", d), d), "fit alone"),
        (lambda d: gi.audit("y ~ A + x", d).cells("x"), "no factor"),
        (lambda d: gi.audit("y ~ A", d).cells("A:Q"), "Unknown term"),
    ],
)
def test_a_bad_request_is_explained(data, call, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        call(data)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}, {"cluster": "g"}])
def test_errors_from_the_residuals_need_no_advice_on_overdispersion(options):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.negative_binomial(1, 0.2, 400), "A": ["a", "b"] * 200, "g": np.arange(400) // 8})
    fit = gi.glm("y ~ A", data, "poisson", **options)
    assert [finding.kind for finding in gi.audit(fit).findings] == ([] if options else ["overdispersion"])


def test_single_events_in_short_exposures_are_not_overdispersion():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"time": rng.exponential(size=400), "died": rng.binomial(1, 0.6, 400), "A": ["a", "b"] * 200})
    fit = gi.glm("died ~ A", data, "poisson", exposure="time")
    assert fit.pearson_chi2 > 2 * fit.df_resid and gi.audit(fit).findings == []


def test_rows_without_trials_count_for_nothing_without_a_family(data):
    data = data.assign(hits=data.hits * (data.A != "c"), misses=data.misses * (data.A != "c"))
    audit = gi.audit("cbind(hits, misses) ~ A * x", data)
    assert (audit.ok, audit.rank, audit.n_columns) == (True, 4, 4)


def test_a_factor_that_is_computed_has_cells_and_its_input_has_none(data):
    audit = gi.audit("y ~ I(A == 'a') * B", data)
    assert audit.cells("I(A == 'a'):B")["n"].tolist() == data.groupby([data.A == "a", "B"]).size().tolist()
    assert audit.plot(ax=Figure()).axes[0].get_xlabel() == "B"
    with pytest.raises(gi.GlmInteractError, match="only inside an expression"):
        audit.cells("A")
