"""Johnson-Neyman regions."""

import numpy as np
import pytest
from scipy import stats

import glminteract as gi
from tests.data import glm, make_data


@pytest.fixture
def crossing():
    data = make_data(n=400)
    return data.assign(y=data.y + data.w * (data.x - 3) + (data.A == "c") * (3 - data.x))


@pytest.mark.parametrize("adjust", ["none", "scheffe"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_boundaries_solve_the_classical_quadratic(crossing, cov_type, adjust):
    fit = gi.glm("y ~ w * x", crossing, cov_type=cov_type)
    (b, c), v = fit.params[["w", "w:x"]], fit.cov_params().loc[["w", "w:x"], ["w", "w:x"]].to_numpy()
    square = stats.t.isf(0.025, 396) ** 2 if adjust == "none" else 2 * stats.f.isf(0.05, 2, 396)
    roots = np.sort(np.roots([c * c - square * v[1, 1], 2 * (b * c - square * v[0, 1]), b * b - square * v[0, 0]]))
    regions = gi.johnson_neyman(fit, "w", "x", adjust=adjust, inference="classical")
    np.testing.assert_allclose(regions.boundaries["value"], roots, rtol=1e-8)
    assert regions.table["sign"].tolist() == [-1, 0, 1]
    np.testing.assert_allclose(regions.table["share"], np.bincount(np.searchsorted(roots, crossing.x)) / 400)
    assert [regions.table["low"].min(), regions.table["high"].max()] == [crossing.x.min(), crossing.x.max()]


@pytest.mark.parametrize("scale", ["link", "response"])
def test_each_pair_has_p_of_five_percent_at_its_boundaries_through_a_spline(crossing, scale):
    fit = gi.glm("I(y > 0) ~ A * bs(x, df=4) + B", crossing, "binomial")
    boundaries = gi.johnson_neyman(fit, "A", "x", by="B", scale=scale).boundaries
    assert len(boundaries) > 3
    for group, pair, value in boundaries[["B", "A", "value"]].to_numpy():
        table = gi.means(fit, "A", at={"x": value, "B": group}, scale=scale).contrast().table.set_index("A")
        assert table["p_value"][pair] == pytest.approx(0.05, rel=1e-6)


def test_a_pair_that_is_not_estimable_has_no_region(crossing):
    crossing.loc[crossing.A == "b", "x"] = 2.345
    table = gi.johnson_neyman(glm("y ~ A * x", crossing), "A", "x").table.set_index("A")
    assert table.loc["b - a", "reason"] == "x is constant where A = b" and np.isnan(table.loc["b - a", "sign"])


@pytest.mark.parametrize(
    ("arguments", "options"), [(("x", "A"), {}), (("A", "x"), {"at": {"x": 1}}), (("A", "x"), {"adjust": "holm"})]
)
def test_a_bad_request_is_refused(crossing, arguments, options):
    with pytest.raises(gi.GlmInteractError):
        gi.johnson_neyman(gi.glm("y ~ A * x", crossing), *arguments, **options)


def test_regions_beyond_one_arms_rows_say_so():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 90, 300)
    data = {"age": age, "treated": (age < 70) * rng.integers(0, 2, 300), "y": rng.normal(size=300)}
    regions = gi.johnson_neyman(gi.glm("y ~ treated * age", data), "treated", "age")
    for text in (str(regions), regions.explain()):
        assert "where treated = 1. Beyond that" in " ".join(text.split())
