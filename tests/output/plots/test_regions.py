import numpy as np
import pytest
from scipy import stats

import glminteract as gi
from tests.data import glm, public, without_cell
from tests.output.plots.marks import drawn, marks, texts


@pytest.fixture(scope="module")
def arrests():
    data = public("arrests")
    fit = glm("released ~ colour * age", data, "binomial")
    return data, fit, gi.johnson_neyman(fit, "colour", "age")


def test_boundaries_solve_the_quadratic(arrests):
    data, fit, regions = arrests
    b, v, z2 = (
        fit.params.to_numpy()[[1, 3]],
        fit.cov_params().to_numpy()[1::2, 1::2],
        stats.norm.isf(0.025) ** 2,
    )
    form = np.outer(b, b) - z2 * v
    roots = np.sort(np.roots([form[1, 1], 2 * form[0, 1], form[0, 0]]))
    np.testing.assert_allclose(regions.boundaries["value"], roots, rtol=1e-8)
    assert regions.table["share"][0] == pytest.approx((data.age < roots[0]).mean())
    assert [line.split()[-2] for line in repr(regions).splitlines()[2:5]] == [
        "positive",
        "unclear",
        "negative",
    ]
    assert "under 1% of the rows" in regions.explain() and "cross at age = 44.3" in regions.explain()


def test_the_plot_shows_the_curve_its_boundaries_and_the_rows(arrests):
    data, fit, regions = arrests
    (ax,) = drawn(regions.plot).axes
    for line, row in zip(marks(ax, "estimate"), regions.table.itertuples(), strict=True):
        x, y = line.get_data()
        assert (x[0], x[-1], line.get_linestyle() == "-") == (row.low, row.high, row.sign != 0)
        np.testing.assert_allclose(y, fit.params.iloc[1] + fit.params.iloc[3] * x, atol=1e-12)
    assert [line.get_xdata()[0] for line in marks(ax, "boundary")] == regions.boundaries["value"].tolist()
    heights, edges, _ = marks(ax, "data")[0].get_data()
    counts = np.histogram(data.age, edges)[0]
    assert counts.sum() == len(data)
    np.testing.assert_allclose(heights / heights.max(), counts / counts.max())


def test_each_group_has_its_own_range_and_panel(data):
    data = data.assign(w=data.w + 3 * (data.B == "v"))
    regions = gi.johnson_neyman(glm("y ~ B * x * w", data), "x", "w", by="B", adjust="scheffe")
    np.testing.assert_allclose(regions.table.groupby("B")["low"].min(), data.groupby("B")["w"].min())
    assert [ax.get_title("left") for ax in drawn(regions.plot).axes] == ["B = u", "B = v"]
    assert "With B = v, for w from" in regions.explain() and "the slope of y on x" in regions.explain()


def test_curves_without_a_test_are_marked(data):
    regions = gi.johnson_neyman(glm("y ~ A * B * x", without_cell(data)), "B", "x", by="A")
    assert "not estimable" in texts(drawn(regions.plot).axes[2])
    assert "has no test: no rows with A = c and B = v" in regions.explain()
    additive = gi.johnson_neyman(glm("y ~ B + x", data), "B", "x")
    assert additive.boundaries.empty and len(additive.table) == 1


@pytest.mark.parametrize(
    ("moderator", "options", "message"),
    [("B", {}, "number that varies"), ("x", {"at": 3}, "dict"), ("x", {"by": "A"}, "focal factor")],
)
def test_refusals(data, moderator, options, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.johnson_neyman(glm("y ~ A * x + B", data), "A", moderator, **options)


def test_a_stated_model_is_refused():
    with pytest.raises(gi.GlmInteractError, match="its data"):
        gi.johnson_neyman(gi.from_coefficients("~ x * w", [1, 2, 3, 4]), "x", "w")
