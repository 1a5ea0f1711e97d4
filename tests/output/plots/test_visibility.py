"""Whatever is drawn can be seen: on shared axes, and where a number is infinite."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import glminteract as gi
from glminteract.output.plots.forests import draw_rows
from glminteract.output.plots.labels import literal
from tests.data import glm, zero_cell
from tests.output.plots.marks import caption, drawn, expression, fit_for, marks

PLOTS = {
    "forest": lambda fit, ax: gi.means(fit, "A").contrast().plot(ax),
    "means": lambda fit, ax: gi.plot(fit, "A", "B", ax=ax),
    "curves": lambda fit, ax: gi.plot(fit, "x", "B", ax=ax),
    "regions": lambda fit, ax: gi.johnson_neyman(fit, "B", "x").plot(ax),
}


def assert_all_in_view(ax):
    corners = [path.vertices for each in marks(ax, "interval") for path in each.get_paths()]
    corners += [line.get_xydata() for line in ax.lines if line.get_gid() == "estimate"]
    corners += [each.get_offsets() for each in ax.collections if each.get_gid() == "estimate"]
    spots = ax.transAxes.inverted().transform(ax.transData.transform(np.vstack(corners)))
    assert ((spots >= 0) & (spots <= 1)).all()


@pytest.mark.parametrize("kind", PLOTS)
@pytest.mark.parametrize("sizes", [(1, 10, 100), (100, 10, 1)])
def test_shared_axes_cut_nothing_off(kind, sizes, data):
    axes = Figure().subplots(3, sharex=True, sharey=True)
    for ax, size in zip(axes, sizes, strict=True):
        PLOTS[kind](glm("y ~ A * B + B * x", data.assign(y=data.y * size, x=data.x * size)), ax)
    FigureCanvasAgg(axes[0].figure).draw()
    for ax in axes:
        assert_all_in_view(ax)


def test_volcanoes_share_axes():
    samples, values = expression()
    axes = Figure().subplots(2, sharex=True, sharey=True)
    for ax, size in zip(axes, (1, 50), strict=True):
        gi.interaction(gi.fit_many("~ A * B", samples, values * size / 50), "A", "B").plot(ax)
    for ax in axes:
        assert_all_in_view(ax)


def test_rows_keep_their_names_on_a_shared_axis():
    fit = fit_for("identity", "A + B")
    left, right = Figure().subplots(1, 2, sharey=True)
    gi.means(fit, "A").contrast().plot(left)
    gi.means(fit, "B").contrast().plot(right)
    names = [label.get_text() for label in left.get_yticklabels()]
    assert [names[row] for row in marks(left, "estimate")[0].get_ydata()] == ["b - a", "c - a", "c - b"]
    assert [names[row] for row in marks(right, "estimate")[0].get_ydata()] == ["v - u"]
    assert_all_in_view(left)


@pytest.mark.parametrize("order", [1, -1])
def test_ratios_do_not_hide_the_differences_that_share_their_axis(order):
    differences = gi.means(fit_for("log", "A"), "A", scale="link").contrast()
    axes = Figure().subplots(2, sharex=True)
    for ax, result in zip(axes, [differences, differences.exp()][::order], strict=True):
        result.plot(ax)
    for ax in axes:
        assert_all_in_view(ax)


def test_limits_that_the_user_set_stay():
    ax = Figure().subplots()
    ax.set_xlim(-5, 5)
    gi.means(fit_for("identity", "A"), "A").contrast().plot(ax)
    assert ax.get_xlim() == (-5, 5)


@pytest.mark.parametrize(
    ("row", "edges", "is_filled"),
    [
        ((np.inf, 2, np.inf), [1], True),
        ((0, 0, 0.5), [0], True),
        ((np.inf, np.nan, np.nan), [1], True),
        ((3, 2, np.inf), [1], False),
        ((np.nan, 0, np.inf), [0, 1], False),
    ],
)
def test_what_is_infinite_is_an_arrow_at_the_edge(row, edges, is_filled):
    rows = pd.DataFrame([row], columns=["estimate", "conf_low", "conf_high"]).assign(status="separated")
    ax = Figure().subplots()
    assert draw_rows(ax, rows, np.array([0]), 1.0, "black", is_log=True)
    FigureCanvasAgg(ax.figure).draw()
    arrows = marks(ax, "arrow")
    assert [arrow.xy[0] for arrow in arrows] == edges
    assert (arrows[0].arrowprops["arrowstyle"] == "-|>") == is_filled
    low, high = ax.get_xlim()
    assert all(low < value < high for value in (1, *row) if 0 < value < np.inf)


def test_a_separated_cell_points_off_the_link_scale(data):
    figure = drawn(gi.plot, glm("z ~ A * B", zero_cell(data, "z"), "binomial"), "A", "B")
    (arrow,) = marks(figure.axes[0], "arrow")
    assert (round(arrow.xy[0]), arrow.xy[1]) == (2, 0) and "arrow" in caption(figure)


def test_a_one_sided_band_has_arrows():
    means = gi.means(fit_for("identity", "B * x"), ["x", "B"], at={"x": [1, 2, 3, 4, 5]})
    (ax,) = drawn(means.contrast(over="B").test(alternative="less").plot).axes
    assert {arrow.xy[1] for arrow in marks(ax, "arrow")} == {0}


@pytest.mark.parametrize(
    ("text", "width", "expected"),
    [
        ("baseline_condition", 17, "baseline_\ncondition"),
        ("condition", 8, "condition"),
        ("the dose = high group", 12, "the\ndose = high\ngroup"),
        ("treatment = placebo", 12, "treatment =\nplacebo"),
        ("a b c d e f", 1, "a\nb\nc\nd…"),
        ("x" * 500, 20, "x" * 30 + "…" + "x" * 20),
    ],
)
def test_lines_break_between_words(text, width, expected):
    assert literal(text, width) == expected


@pytest.mark.parametrize("value", [0, 1])
def test_a_separated_point_has_its_remark_beside_it(data, value):
    figure = gi.plot(glm("z ~ A * B", zero_cell(data, "z", value), "binomial"), "B", by="A")
    figure.canvas.draw()
    for ax in figure.axes:
        (remark,) = [text for text in ax.texts if text.get_text() == "separated"]
        box, own = remark.get_window_extent().transformed(ax.transAxes.inverted()), marks(ax, "estimate")[2]
        across = (ax.transData - ax.transAxes).transform((own.get_xdata()[1], 0))[0]
        assert across < box.x0 < across + 0.03  # the other levels stand to its left
        assert (0.5 < box.y0 < box.y1 < 1) if value else (0 < box.y0 < box.y1 < 0.5)
