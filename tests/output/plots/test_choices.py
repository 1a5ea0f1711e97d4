"""Event studies, dates, and the colours and names that a user gives."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.colors import same_color

import glminteract as gi
from tests.data import glm
from tests.output.plots.marks import caption, drawn, expression, fit_for, marks, texts

DAYS = np.array([0, 1, 2, 7, 30, 90])
TIMES = {
    "numbers": (DAYS, DAYS),
    "text": (DAYS.astype(str), DAYS),
    "dates": (pd.Timestamp("2020-01-01") + pd.to_timedelta(DAYS, "D"), dates.datestr2num("2020-01-01") + DAYS),
    "months": (pd.period_range("2020-01", periods=6, freq="M"), dates.datestr2num([f"2020-0{m}-01" for m in "123456"])),
    "durations": (pd.to_timedelta(DAYS, "D"), DAYS),
}


@pytest.mark.parametrize("kind", TIMES)
def test_an_event_study_runs_along_its_times(kind, data):
    levels, positions = TIMES[kind]
    fit = glm("y ~ B * factor(time)", data.assign(time=levels[data.g.to_numpy() % 6]))
    result = gi.interaction(fit, "B", "time", reference={"time": levels[2]})
    (ax,) = (figure := drawn(result.plot)).axes
    expected = np.column_stack([np.delete(positions, 2), result.table["estimate"]])
    np.testing.assert_allclose(marks(ax, "estimate")[0].get_xydata(), expected)
    np.testing.assert_allclose(marks(ax, "reference")[0].get_xydata(), [[positions[2], 0]])
    assert ax.get_title("left") == "B: v - u" and "the reference, time = " in caption(figure)
    assert ax.get_xlabel() == ("time (days)" if kind == "durations" else "time")


def test_other_comparisons_along_times(data):
    fit = glm("k ~ B * factor(year)", data.assign(year=2000 + data.g % 6), "poisson")
    (ax,) = drawn(gi.compare(fit, "year", by="B", reference=2000, scale="ratio").plot).axes
    assert marks(ax, "reference")[0].get_xydata().tolist() == [[2000, 1]] and ax.get_yscale() == "log"
    assert "2003" in ax.xaxis.get_major_formatter().format_ticks(ax.get_xticks()) and len(marks(ax, "estimate")) == 2
    (ax,) = drawn(gi.compare(fit, "B", by="year", scale="link").plot).axes
    assert marks(ax, "estimate")[0].get_xdata().tolist() == list(range(2000, 2006)) and not marks(ax, "reference")
    (ax,) = drawn(gi.compare(fit, "year", contrast="consecutive", scale="link").plot).axes
    assert ax.get_xlabel() == "year, each against the one before"
    assert drawn(gi.compare(fit, "year", scale="link").plot).axes[0].yaxis_inverted()  # all pairs make a forest
    seasons = glm("y ~ s", data.assign(s=np.resize(["2019-20", "2020-21", "2021-22"], len(data))))
    assert drawn(gi.compare(seasons, "s", contrast="reference").plot).axes[0].yaxis_inverted()


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_curves_data_and_regions_stand_at_their_dates(zone, data):
    data = data.assign(day=pd.Timestamp("2020-01-01", tz=zone) + pd.to_timedelta(data.g, "D"))
    fit = glm("y ~ B * day", data.assign(y=data.y + (data.B == "v") * (data.g - 15) / 5))
    (ax,) = drawn(gi.plot, fit, "day", "B").axes
    own = dates.date2num(data.day[data.B == "u"].tolist())
    np.testing.assert_allclose(marks(ax, "data")[0].get_offsets()[:, 0], own)
    np.testing.assert_allclose(marks(ax, "estimate")[0].get_xdata()[[0, -1]], [own.min(), own.max()])
    regions = gi.johnson_neyman(fit, "B", "day")
    boundaries = regions.boundaries["value"].tolist()
    drawn_at = [line.get_xdata()[0] for line in marks(drawn(regions.plot).axes[0], "boundary")]
    np.testing.assert_allclose(drawn_at, dates.date2num(boundaries), atol=1e-4, rtol=0)
    assert f"to {boundaries[0]:%Y-%m-%d} " in regions.explain() and f"{boundaries[1]:%Y-%m-%d}" in repr(regions)
    assert "higher per day (" in gi.slopes(fit, "day", "B").explain()


@pytest.mark.parametrize(
    ("colors", "expected"),
    [(["red", "navy"], ["red", "navy"]), ({"v": "black"}, ["#0072B2", "black"]), ("green", ["green"] * 2)],
)
@pytest.mark.parametrize("x", ["A", "x"])
def test_colours(x, colors, expected):
    figure = drawn(gi.plot, fit_for("identity", "A * B * x"), x, "B", colors=colors)
    assert same_color([line.get_color() for line in marks(figure.axes[0], "estimate")], expected)
    assert same_color([line.get_color() for line in figure.legends[0].legend_handles], expected)


def test_colours_of_forests_regions_and_volcanoes():
    fit = fit_for("identity", "B * x")
    assert marks(drawn(gi.slopes(fit, "x", "B").plot, colors="red").axes[0], "estimate")[0].get_color() == "red"
    (ax,) = drawn(gi.johnson_neyman(fit, "B", "x").plot, colors={"unclear": "pink"}).axes
    assert marks(ax, "estimate")[0].get_color() == "pink"
    (ax,) = drawn(gi.interaction(gi.fit_many("~ A * B", *expression()), "A", "B").plot, colors={"up": "red"}).axes
    assert same_color(marks(ax, "estimate")[1].get_facecolor()[0, :3], "red")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"colors": ["red"]}, "needs 2 colours"),
        ({"colors": "rde"}, "not a colour"),
        ({"colors": {"w": "red"}}, "Unknown level in colors"),
        ({"labels": ["A"]}, "must be a dict"),
    ],
)
def test_bad_colours_and_labels(options, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        drawn(gi.plot, fit_for("identity", "A * B"), "A", "B", **options)


def test_labels(data):
    labels = {"A": "Arm", "a": "$placebo$", ("B", "u"): "men", ("A", "u"): "never", "x": "Age", "positive": "cost"}
    fit = glm("log(positive) ~ A * B * x", data)
    shown = texts(drawn(gi.plot, fit, "A", "B", labels=labels, colors={"u": "red"}))
    assert {"Arm", "$placebo$", "men", "v", "Geometric mean of cost"} <= set(shown) and "never" not in shown
    shown = texts(drawn(gi.interaction(fit, "A", "x").exp().plot, labels=labels))
    assert {"b / $placebo$", "Ratio of ratios of geometric means of cost per unit of Age"} <= set(shown)
    cells = gi.means(fit, ["A", "B"], scale="link")
    shown = texts(drawn(cells.contrast("reference").plot, labels=labels))
    assert {"Arm × B", "(b, v) - ($placebo$, men)"} <= set(shown)
    assert "Trend" in texts(drawn(cells.contrast("polynomial", over="A").plot, labels={"linear": "Trend"}))
    assert "Probability of cure" in texts(drawn(gi.plot, fit_for("logit", "x * w"), "x", "w", labels={"z": "cure"}))


def test_a_test_shows_its_margin_and_a_transform_no_null():
    fit = fit_for("log", "A")
    (ax,) = drawn(gi.compare(fit, "A", scale="ratio").test(equivalence=1.25).plot).axes
    np.testing.assert_allclose([line.get_xdata()[0] for line in marks(ax, "margin")], [0.8, 1.25])
    assert "90% intervals" in caption(ax.figure)
    (ax,) = drawn(gi.means(fit, "A", scale="response").transform(lambda m: m["b"] / m["a"]).plot).axes
    assert not marks(ax, "null") and ax.get_xlabel() == "Function of the mean of k"


def test_only_the_curves_that_have_panels_are_estimated(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(800) % 200, "x": rng.normal(size=800), "y": rng.normal(size=800)})
    fit = glm("y ~ factor(g) + x", data)
    with pytest.raises(gi.GlmInteractError, match="Searching 19,900 curves"):
        gi.johnson_neyman(fit, "g", "x")
    monkeypatch.setitem(gi.limits.LIMITS, "estimates", 6000)
    figure = drawn(gi.plot, fit, "x", "g")
    x, y = marks(figure.axes[29], "estimate")[0].get_data()
    np.testing.assert_allclose(y, fit.predict({"g": [29] * len(x), "x": x}))
    assert "The first 30 of 200 panels" in caption(figure)


def test_several_responses_get_a_panel_each():
    figure = drawn(gi.plot, gi.fit_many("~ A * B", *expression()), "A", "B", response=["g1", "g7"])
    assert [ax.get_title("left") for ax in figure.axes] == ["g1", "g7"]


@pytest.mark.parametrize("response", ["log2(positive)", "sqrt(positive)"])
@pytest.mark.parametrize("bias_adjust", [False, True])
def test_a_transformed_response_s_data_are_in_its_own_units(response, bias_adjust, data):
    figure = drawn(gi.plot, glm(f"{response} ~ x", data), "x", bias_adjust=bias_adjust)
    np.testing.assert_allclose(marks(figure.axes[1], "data")[0].get_offsets(), data[["x", "positive"]])
    assert figure.axes[1].get_ylabel().startswith("Mean of") == bias_adjust
