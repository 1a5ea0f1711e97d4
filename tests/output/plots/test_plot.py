"""What is drawn is compared with the table or the data that it comes from."""

import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import glminteract as gi
from tests.data import glm, without_cell, zero_cell
from tests.output.plots.marks import LINKS, ODD_NAMES, caption, drawn, expression, fit_for, marks, odd_data, texts


def bars(ax, which=1):
    segments = [segment for each in marks(ax, "interval") for segment in each.get_segments()]
    return np.array([segment[:, which] for segment in segments if len(segment) == 2])


def points(ax):
    return [np.asarray(each.get_offsets()) for each in marks(ax, "data")]


@pytest.mark.parametrize("link", LINKS)
def test_cell_means(link):
    fit = fit_for(link, "A * B")
    table, figure = gi.means(fit, ["B", "A"]).table, drawn(gi.plot, fit, "A", "B")
    for ax, (_, rows) in zip(figure.axes, table.groupby("scale"), strict=True):
        np.testing.assert_allclose(np.ravel([m.get_ydata() for m in marks(ax, "estimate")]), rows["estimate"])
        np.testing.assert_allclose(bars(ax), rows[["conf_low", "conf_high"]])
        assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b", "c"]


@pytest.mark.parametrize("link", LINKS)
def test_curves_span_their_own_rows(link, data):
    data = data[(data.A != "b") | (data.x > 2.5)]
    fit = fit_for(link, "A * x", data)
    figure = drawn(gi.means(fit, ["A", "x"]).plot)
    for ax, scale in zip(figure.axes, ("link", "response"), strict=False):
        for line, band, (name, rows) in zip(
            marks(ax, "estimate"), marks(ax, "interval"), data.groupby("A"), strict=True
        ):
            x, y = line.get_data()
            table = gi.means(fit, "x", at={"x": x, "A": name}, scale=scale).table
            assert (x[0], x[-1]) == (rows.x.min(), rows.x.max())
            np.testing.assert_allclose(y, table["estimate"])
            edge = np.unique(band.get_paths()[0].vertices[:, 1])
            np.testing.assert_allclose(edge, np.unique(table[["conf_low", "conf_high"]]))


def test_the_data_stand_on_the_response_scale_per_unit_of_exposure(data):
    figure = drawn(gi.plot, glm("k ~ A * x + B", data, "poisson", exposure="t"), "x", "A", at={"B": "v"})
    assert not points(figure.axes[0])
    for drawn_points, (_, rows) in zip(points(figure.axes[1]), data[data.B == "v"].groupby("A"), strict=True):
        np.testing.assert_allclose(drawn_points, np.column_stack([rows.x, rows.k / rows.t]))
    (ax,) = drawn(gi.plot, glm("y ~ x + offset(w)", data), "x").axes
    np.testing.assert_allclose(points(ax)[0][:, 1], data.y - data.w)
    for fit, options in (
        (glm("z ~ x + offset(w)", data, "binomial"), {}),
        (glm("y ~ x", data), {"data": False}),
    ):
        assert not points(drawn(gi.plot, fit, "x", **options).axes[-1])


def test_binary_data_are_weighted_cell_means(data):
    figure = drawn(gi.plot, glm("z ~ A", data, "binomial", freq_weights="f"), "A")
    expected = (data.z * data.f).groupby(data.A).sum() / data.groupby("A").f.sum()
    np.testing.assert_allclose(points(figure.axes[1])[0][:, 1], expected)


def test_many_rows_are_binned():
    x = np.random.default_rng(0).uniform(size=100_000)
    (binned,) = points(drawn(gi.plot, glm("y ~ x", {"x": x, "y": x * x}), "x").axes[0])
    np.testing.assert_allclose(binned[:, 0], (np.arange(12) + 0.5) / 12, atol=0.01)
    np.testing.assert_allclose(binned[:, 1], binned[:, 0] ** 2, atol=0.001)


def test_a_plot_without_estimates_says_why_and_what_to_try(data):
    fit = glm("y ~ A * x + g", data.assign(g=data.A.astype(str) + data.B.astype(str)))
    for x in (["x", "A"], ["A"]):
        text = caption(drawn(gi.plot, fit, *x))
        assert "Not estimable: g is nested in A" in text and 'average="observed"' in text
        assert "estimable" not in caption(drawn(gi.plot, fit, *x, average="observed"))


def test_gaps_are_marked(data):
    for fit, note in (
        (glm("y ~ A * B * x", without_cell(data)), "not estimable"),
        (glm("z ~ A * B * x", zero_cell(data, "z"), "binomial"), "separated"),
    ):
        ax = drawn(gi.plot, fit, "A", "B").axes[-1]
        np.testing.assert_equal(marks(ax, "estimate")[1].get_ydata()[2], 0 if note == "separated" else np.nan)
        assert [(text.get_text(), round(text.get_position()[0])) for text in ax.texts] == [(note, 2)]
        (label,) = drawn(gi.plot, fit, "x", ["A", "B"]).axes[-1].texts
        assert label.get_text() == ("c: separated" if note == "separated" else "c: no rows")
        assert texts(drawn(gi.interaction(fit, "A", "B").plot).axes[0]).count(note) == 2


def test_a_level_with_one_value_of_x_is_a_point(data):
    (ax,) = drawn(gi.plot, glm("y ~ A * x", data.assign(x=data.x.where(data.A != "b", 2.0))), "x", "A").axes
    line = marks(ax, "estimate")[1]
    assert line.get_marker() == "o"
    np.testing.assert_allclose(line.get_xydata(), [[2, data.y[data.A == "b"].mean()]])


def test_at_sets_the_range_or_holds_the_number(data):
    fit = glm("y ~ A * x + w", data.assign(w=1.0 * (data.w > 0)))
    x = marks(drawn(gi.plot, fit, "x", "A", at={"x": [0, 9], "w": 0.5}).axes[0], "estimate")[0].get_xdata()
    assert (x[0], x[-1]) == (0, 9)
    held = gi.means(fit, ["A", "x"], at={"x": 3})
    np.testing.assert_allclose(marks(drawn(held.plot).axes[0], "estimate")[0].get_ydata(), held.table.estimate)
    assert [len(each) for each in points(drawn(gi.plot, fit, "x", "w").axes[0])] == [
        sum(data.w <= 0),
        sum(data.w > 0),
    ]


def test_a_numeric_moderator_takes_the_nearest_rows(data):
    figure = drawn(gi.plot, glm("y ~ x * w", data), "x", "w")
    assert len(points(figure.axes[0])[0]) == (data.w < data.w.mean() - data.w.std() / 2).sum()
    assert "nearest value of w" in caption(figure)
    values = data.w.mean() + data.w.std() * np.array([-1, 0, 1])
    entries = [text.get_text() for text in figure.legends[0].get_texts()]
    assert [entry.partition(" ")[2] for entry in entries] == ["(mean - SD)", "(mean)", "(mean + SD)"]
    entries = [entry.split()[0] for entry in entries]
    np.testing.assert_allclose(list(map(float, entries)), values, atol=0.05)
    assert max(len(entry.strip("-0.").replace(".", "")) for entry in entries) <= 3


def test_slopes_against_x_and_a_stated_model():
    model = gi.from_coefficients("~ z * x", [-1, 0.5, 0.8, -0.3], levels={"z": [0, 1]}, family="binomial")
    x, y = marks(drawn(gi.slopes(model, "x", by=["z", "x"]).plot).axes[1], "estimate")[1].get_data()
    p = 1 / (1 + np.exp(0.5 - 0.5 * x))
    np.testing.assert_allclose(y, 0.5 * p * (1 - p))
    assert (x[0], x[-1]) == (-3, 3) and not points(drawn(gi.plot, model, "x", "z").axes[1])


def test_ratios_along_a_number_are_curves_on_a_log_axis():
    means = gi.means(fit_for("log", "B * x"), ["x", "B"], at={"x": [1, 2, 3, 4, 5]})
    ratios = means.contrast(over="B").exp()
    (ax,) = drawn(ratios.plot).axes
    np.testing.assert_allclose(marks(ax, "estimate")[0].get_xydata(), ratios.table[["x", "estimate"]])
    assert ax.get_yscale() == "log"


@pytest.mark.parametrize("link", LINKS)
def test_forests(link):
    result = gi.means(fit_for(link, "A * B"), ["A", "B"]).contrast(over="A")
    for ax, ((level, _), rows) in zip(drawn(result.plot).axes, result.table.groupby(["B", "scale"]), strict=True):
        np.testing.assert_allclose(marks(ax, "estimate")[0].get_xdata(), rows["estimate"])
        np.testing.assert_allclose(bars(ax, 0), rows[["conf_low", "conf_high"]])
        assert ax.get_title("left") == f"B = {level}" and ax.yaxis_inverted()
        assert ax.yaxis.get_major_formatter().format_ticks(range(3)) == rows["A"].tolist()


def test_forests_of_ratios_indices_and_one_sided_tests():
    fit = fit_for("log", "A * B")
    (ax,) = drawn(gi.interaction(fit, "A", "B").exp().plot).axes
    assert ax.get_xscale() == "log" and marks(ax, "null")[0].get_xdata()[0] == 1
    assert ax.get_xlabel() == "Ratio of ratios of means of k" and 1 in ax.get_xticks()
    figure = drawn(gi.additive_interaction(fit, "A", "B").plot)
    assert [marks(ax, "null")[0].get_xdata()[0] for ax in figure.axes] == [0, 0, 1]
    assert [ax.get_xlabel() for ax in figure.axes] == ["RERI", "Attributable proportion", "Synergy index"]
    one_sided = gi.recode(fit, {"A": "sum"}).test(alternative="greater")
    arrows = marks(drawn(one_sided.plot).axes[0], "arrow")
    assert [(arrow.xyann[0], arrow.xy[0]) for arrow in arrows] == [(low, 1) for low in one_sided.table.conf_low]
    overall = gi.means(fit, scale="response")
    assert marks(drawn(overall.plot).axes[0], "estimate")[0].get_xdata() == overall.table.estimate[0]


def test_forest_rows_name_what_varies():
    fit = fit_for("identity", "A * B")
    (ax,) = drawn(gi.means(fit, ["A", "B"]).contrast(over="B").plot).axes
    assert (ax.get_title("left"), texts(ax.yaxis)[:2]) == ("B: v - u", ["A", "a"])
    (ax,) = drawn(gi.interaction(fit, "A", "B").plot).axes
    assert ax.get_yticklabels()[0].get_text() == "(b - a) by (v - u)"


def test_long_forests_keep_the_strongest_rows(data):
    result = gi.means(glm("y ~ factor(g)", data), "g").contrast(adjust="none")
    figure = drawn(result.plot)
    assert set(marks(figure.axes[0], "estimate")[0].get_xdata()) == set(result.top(50)["estimate"])
    assert "50 strongest of 435 rows" in caption(figure)


def test_many_levels_become_panels(data):
    figure = drawn(gi.plot, glm("k ~ factor(g) * x", data.assign(g=data.g % 8), "poisson"), "x", "g")
    assert [ax.get_title("left") for ax in figure.axes] == [f"g = {level}" for level in range(8)]
    assert figure.get_supylabel() == "Mean of k" and len({ax.get_ylim() for ax in figure.axes}) == 1


def test_volcano():
    result = gi.interaction(gi.fit_many("~ A * B", *expression()), "A", "B")
    for table, (ax,) in ((each.table, drawn(each.plot).axes) for each in (result, result.exp(base=2))):
        is_up, is_clear = result.table.estimate > 0, table.p_adjusted < 0.05
        for mark, rows in zip(marks(ax, "estimate"), (~is_clear, is_clear & is_up, is_clear & ~is_up), strict=True):
            expected = np.column_stack([table.estimate[rows], -np.log10(table.p_value[rows])])
            np.testing.assert_allclose(mark.get_offsets(), expected)
        assert ax.texts[0].get_text() == result.top(1)["response"].item()


def test_a_volcano_says_what_it_lacks():
    samples, values = expression()
    values.iloc[:8, :3] = np.nan
    text = caption(drawn(gi.interaction(gi.fit_many("~ A * B", samples, values), "A", "B").plot))
    assert text.startswith("No response has p < 0.05") and text.endswith("left out: 8.")


def test_a_large_volcano_is_thinned_but_keeps_its_extremes():
    result = gi.interaction(gi.fit_many("~ A * B", *expression(60_000)), "A", "B")
    shown = np.vstack([mark.get_offsets() for mark in marks(drawn(result.plot).axes[0], "estimate")])
    assert len(shown) < 10_000 and set(result.top(3)["estimate"]) <= set(shown[:, 0])


def test_one_of_many_responses_keeps_its_own_gaps_and_moderation():
    samples, values = expression()
    values.iloc[3, :3] = np.nan
    weights = np.random.default_rng(0).uniform(0.5, 2, values.shape)
    weights[3, -1] = 0
    fit = gi.fit_many("~ A * B", samples, values, weights=weights)
    rows = gi.means(fit, ["B", "A"]).table.query("response == 'g3'")
    for figure in (
        drawn(gi.plot, fit, "A", "B", response="g3"),
        drawn(gi.means(fit, ["A", "B"]).plot, response="g3"),
    ):
        (ax,) = figure.axes
        np.testing.assert_allclose(bars(ax), rows[["conf_low", "conf_high"]].dropna())
        assert sorted(np.vstack(points(ax))[:, 1]) == sorted(values.iloc[3, 3:-1])
        assert "not estimable" in texts(ax) and ax.get_ylabel() == "Mean of g3"
    for options, message in (({}, "response="), ({"response": "g333"}, "Did you mean 'g33'")):
        with pytest.raises(gi.GlmInteractError, match=message):
            gi.plot(fit, "A", **options)
    with pytest.raises(gi.GlmInteractError, match="this fit has one"):
        gi.plot(fit_for("log", "A"), "A", response="k")


def test_given_axes():
    fit, figure = fit_for("logit", "A * B * x"), Figure()
    one, divided, *pair = figure.subplots(1, 4)
    assert gi.plot(fit, "x", "A", ax=one) is gi.plot(fit, "x", "A", ax=pair) is figure
    assert [ax.get_ylabel() for ax in (one, *pair)] == [
        "Probability of z",
        "Log-odds of z",
        "Probability of z",
    ]
    gi.plot(fit, "x", ["A", "B"], ax=divided)
    assert [ax.get_title("left") for ax in figure.axes[3:]] == ["B = u", "B = v"] and not caption(figure)
    for ax, message in (("left", "must be a matplotlib"), (Figure().subplots(3), "1 panels, and ax has 3")):
        with pytest.raises(gi.GlmInteractError, match=message):
            gi.plot(fit, "x", ax=ax)


def test_pyplot_holds_a_figure_until_a_notebook_has_shown_it(monkeypatch):
    figure = gi.plot(fit_for("identity", "A"), "A")
    figure._repr_mimebundle_()
    assert pyplot.fignum_exists(figure.number)
    monkeypatch.setattr(matplotlib, "get_backend", lambda: "module://matplotlib_inline.backend_inline")
    assert figure._repr_mimebundle_() == {} and not pyplot.fignum_exists(figure.number)


def test_importing_the_package_leaves_matplotlib_alone():
    code = "import sys, glminteract; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_names_stay_text():
    data = odd_data()
    fit = fit_for("identity", "A * x + A * B", data)
    plots = [gi.means(fit, ["x", "A"]), gi.slopes(fit, "x", "A"), gi.audit(fit), gi.design("~ A", data)]
    for figure in (drawn(each.plot) for each in plots):
        figure.savefig(io.BytesIO(), dpi=30)
        assert set(ODD_NAMES) <= set(texts(figure))


def test_the_audit_maps_counts_and_faults(data):
    data = zero_cell(data, "z")[lambda rows: (rows.A != "a") | (rows.B != "u")]
    (ax,) = drawn(gi.audit("z ~ A * B + factor(f)", data, family="binomial").plot).axes
    assert [int(text.get_text()) for text in ax.texts] == pd.crosstab(data.A, data.B).to_numpy().ravel().tolist()
    assert [marks(ax, status)[0].get_xy() for status in ("empty", "separated")] == [(-0.5, -0.5), (0.5, 1.5)]


def test_the_audit_maps_any_factors(data):
    audit = gi.audit("y ~ A + B + factor(f)", data)
    figure = drawn(audit.plot, ["A", "B", "f"])
    for ax, (level, rows) in zip(figure.axes, data.groupby("f"), strict=True):
        np.testing.assert_array_equal(ax.images[0].get_array(), pd.crosstab(rows.A, rows.B))
        assert ax.get_title("left") == f"f = {level}"
    assert [ax.get_ylabel() for ax in drawn(audit.plot).axes] == ["A", "B", "f"]
    with pytest.raises(gi.GlmInteractError, match="no factor"):
        gi.audit("y ~ x", data).plot()


def test_designs_and_blocks(data):
    design = gi.design("~ C(A, Sum) * B", data)
    (ax,) = drawn(design.plot).axes
    expected = design.matrix.groupby([data.A, data.B]).first()
    np.testing.assert_array_equal(ax.images[0].get_array(), expected)
    assert [label.get_text() for label in ax.get_yticklabels()] == [", ".join(cell) for cell in expected.index]
    (ax,) = drawn(design.blocks["A:B"].plot).axes
    shown = np.array([float(text.get_text().replace("−", "-")) for text in ax.texts]).reshape(6, 5)
    np.testing.assert_array_equal(shown, design.blocks["A:B"].table.iloc[:, 2:])
    np.testing.assert_array_equal(shown[:, 3:], shown[:, :2] * shown[:, 2:3])
    design = gi.design("~ 0 + A:x", data)
    expected = design.matrix.loc[data.sort_values(["A", "x"]).index]
    np.testing.assert_allclose(drawn(design.plot).axes[0].images[0].get_array(), expected / expected.max())
