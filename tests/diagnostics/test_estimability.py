"""Limits at many points equal those of their rows of the design, and no verdict depends on the order of the rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import glminteract as gi
from glminteract.diagnostics.estimability import SEPARATED
from tests.data import glm, make_data, without_cell, zero_cell


@pytest.fixture
def programs(monkeypatch):
    """List the linear programs that are solved."""
    calls, linprog = [], optimize.linprog
    monkeypatch.setattr(optimize, "linprog", lambda *args, **options: calls.append(1) or linprog(*args, **options))
    return calls


def zero_levels(n_levels=100):
    """Counts on two large factors, with the reference level and every tenth all zero."""
    rng = np.random.default_rng(0)
    n = 20 * n_levels
    data = pd.DataFrame({"i": np.arange(n) % n_levels, "j": rng.integers(n_levels, size=n), "x": rng.normal(size=n)})
    return data.assign(A=rng.choice(["a", "b"], n), y=rng.poisson(2, n) * (data.i % 10 > 0) * (data.j % 10 != 3))


def test_all_zero_levels_of_large_factors_count_as_zero_and_need_few_programs(programs):
    data, formula = zero_levels(), "y ~ A * x + factor(i) + factor(j)"
    fit, rest = glm(formula, data, "poisson"), gi.glm(formula, data.query("i % 10 > 0 and j % 10 != 3"), "poisson")
    ask = {"scale": "response", "at": {"x": 0}, "inference": "classical"}
    found, without = (gi.interaction(each, "A", "x", **ask).table["estimate"][0] for each in (fit, rest))
    assert found == pytest.approx(0.9 * 0.9 * without) and len(programs) < 10


@pytest.mark.parametrize("coding", ["A", "C(A, Sum)"])
def test_limits_at_points_are_those_of_their_rows(coding):
    data = make_data().assign(z=lambda d: d.z.mask(d.A == "b", (d.x + d.w > 3) * 1).mask(d.A == "c", 0))
    model = gi.as_model(glm(f"z ~ {coding} * (x + w) + B", data, "binomial"))
    estimability, points = model.predictors[0].estimability, model.rows.points()
    rng = np.random.default_rng(0)
    points = type(points)({name: rng.permutation(values) for name, values in points.values.items()})
    status, expected = estimability.assess(model.design.matrix(points, len(data)))
    marked = status == SEPARATED
    assert {str(limit) for limit in expected[marked]} == {"inf", "-inf", "nan"}
    np.testing.assert_array_equal(estimability.screen(points), status)
    np.testing.assert_array_equal(estimability.limits_at(points, marked), expected[marked])
    groups = np.arange(len(data)) % 40
    grouped = estimability.limits_at(points, marked, groups)
    sums = [np.bincount(groups[marked], np.sign(limits)) for limits in (grouped, expected[marked])]
    np.testing.assert_array_equal(*sums)


def late(data, **changes):
    """Change the last rows only, where a look at the first thousand would miss it."""
    is_late = data.index >= len(data) - 200
    return data.assign(**{name: data[name].mask(is_late, change(data)) for name, change in changes.items()})


@pytest.mark.parametrize(
    ("formula", "family", "change", "kinds"),
    [
        ("y ~ A * f", "gaussian", lambda d: d, ["numeric_codes"]),
        ("y ~ A * f", "gaussian", lambda d: late(d, f=lambda d: d.trials), []),
        ("y ~ A + S + I(A == 'a')", "gaussian", lambda d: late(d.assign(S=d.A + d.B), S=lambda d: "au"), ["nested"]),
        ("y ~ A + S", "gaussian", lambda d: d.assign(S=d.A + d.B), ["nested"]),
        ("z ~ A * B", "binomial", lambda d: zero_cell(d, "z"), ["separation"]),
        ("y ~ A * B", "gaussian", without_cell, ["missing_cell"]),
        ("y ~ x + v", "gaussian", lambda d: late(d.assign(v=d.x**2), v=lambda d: d.t), []),
        ("p ~ A", "binomial", lambda d: late(d.assign(p=d.z * 1.0), p=lambda d: d.hits / d.trials), ["overdispersion"]),
    ],
)
def test_no_finding_depends_on_the_order_of_the_rows(formula, family, change, kinds):
    data = change(make_data(n=1500))
    orders = [data, data[::-1], data.sample(frac=1, random_state=0), data.sort_values(["B", "x"])]
    audits = [gi.audit(glm(formula, rows, family, var_weights="trials")) for rows in orders]
    assert [finding.kind for finding in audits[0].findings] == kinds
    assert len({repr(audit.findings) for audit in audits}) == 1


@pytest.mark.parametrize("all_or_none", [False, True])
def test_proportions_and_counts_get_one_verdict(data, all_or_none):
    hits = data.trials * data.z if all_or_none else np.minimum(data.spread, data.trials)
    data = data.assign(hits=hits, misses=data.trials - hits, p=hits / data.trials)
    fits = gi.glm("cbind(hits, misses) ~ A", data, "binomial"), gi.glm("p ~ A", data, "binomial", var_weights="trials")
    for fit in fits:
        assert [finding.kind for finding in gi.audit(fit).findings] == ([] if all_or_none else ["overdispersion"])


def test_the_remedy_for_separation_is_firths_fit_which_notes_it(data):
    data = zero_cell(data, "k")
    assert 'penalty="firth"' in gi.audit("k ~ A * B", data, family="poisson").findings[0].remedy
    assert "firth" not in gi.audit("k ~ A * B", data, family="quasipoisson").findings[0].remedy
    audit = gi.audit(gi.glm("k ~ A * B", data, "poisson", penalty="firth"))
    note = audit.findings[0]
    assert audit.ok and (note.kind, note.severity) == ("separation", "note")
    assert note.message.startswith("k is all zeros where A = c and B = v. Firth's penalty")
    assert gi.audit(gi.glm("z ~ A * B", data, "binomial", penalty="firth")).findings == []
