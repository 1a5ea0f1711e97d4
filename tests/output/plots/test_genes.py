"""Panels and heat maps of chosen responses, and the checks that count across responses."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

import glminteract as gi
from tests.fitting.many.studies import SHEET, draw_counts, draw_logs, labelled, paired
from tests.output.plots.marks import caption, drawn, marks, texts


@pytest.fixture(scope="module")
def fit():
    values = labelled(draw_logs(60))
    values.iloc[:10, 9:] += np.resize([5, -5], (10, 1))
    values.iloc[20, 9:] = np.nan
    symbols = pd.Series([f"${number}$" for number in range(59)], values.index[:59], name="gene_name")
    return gi.fit_many("~ A * B", SHEET, values, genes=symbols)


def heights(ax, gid="estimate"):
    return np.array([line.get_ydata() for line in marks(ax, gid)])


def test_each_panel_has_its_responses_samples_means_and_intervals(fit):
    figure = drawn(fit.plot_genes, ["$3$", "g59", "g20"], "B", "A", level=0.9, labels={"u": "Untreated"})
    assert {"$3$", "g59", "$20$", "Untreated"} <= set(texts(figure)) and "90%" in caption(figure)
    crosses = [line for ax in figure.axes for line in ax.lines if line.get_gid() == "lacking"]
    assert len(crosses) == 1 and "not estimable" in caption(figure)
    table = gi.means(fit, ["A", "B"], level=0.9).table.set_index("response")
    for ax, name in zip(figure.axes, ["g3", "g59", "g20"], strict=True):
        assert_allclose(heights(ax).ravel(), table.loc[name, "estimate"])
        points = np.ma.concatenate([each.get_offsets() for each in marks(ax, "data")])
        assert_allclose(points[:, 1].filled(np.nan), fit.values.loc[name])
        assert not marks(ax, "pairs")
    bars = np.concatenate([each.get_segments() for each in marks(figure.axes[0], "interval")])
    assert_allclose(bars[:, :, 1], table.loc["g3", ["conf_low", "conf_high"]])


def test_samples_outside_the_chosen_levels_are_left_out(fit):
    (ax,) = drawn(fit.plot_genes, "g0", "B", at={"B": ["v"]}, colors=["black"]).axes
    assert_allclose(marks(ax, "data")[0].get_offsets()[:, 1], fit.values.loc["g0", SHEET["B"] == "v"])
    assert not len(marks(drawn(fit.plot_genes, "g0", "B", data=False).axes[0], "data")[0].get_offsets())


@pytest.mark.parametrize(
    ("formula", "block"),
    [
        ("~ group * treatment", "subject"),
        ("~ subject + group * treatment", None),
        ("~ group / subject + group * treatment", None),
    ],
)
@pytest.mark.parametrize("variables", [("treatment", "group"), ("group", "treatment")])
def test_a_paired_design_joins_its_pairs_and_shows_its_means(formula, block, variables):
    sheet, values = paired()
    (ax,) = drawn(gi.fit_many(formula, sheet, values, block=block).plot_genes, "g1", *variables).axes
    assert_allclose(np.array(marks(ax, "pairs")[0].get_segments())[:, :, 1].ravel(), values.loc["g1"])
    cell_means = values.loc["g1"].groupby([sheet[name] for name in variables[::-1]]).mean()
    assert_allclose(heights(ax).ravel(), cell_means)


def test_a_subject_in_every_cell_is_joined_within_each_series():
    fit = gi.fit_many("~ A * B + day", SHEET.assign(day=list("xyz") * 4), draw_logs(20))
    figure = drawn(fit.plot_genes, 0, "B", "A")
    assert len(marks(figure.axes[0], "pairs")[0].get_segments()) == 6 and "one day" in caption(figure)


def test_a_cell_without_samples_is_marked_and_the_others_are_drawn():
    sheet, values = paired()
    sheet = sheet.assign(treatment=sheet["treatment"].mask((sheet["group"] == "b") & (sheet["treatment"] == "on"), "x"))
    with pytest.warns(gi.DesignWarning):
        fit = gi.fit_many("~ subject + group * treatment", sheet, values)
    (ax,) = drawn(gi.plot, fit, "treatment", "group", response="g1").axes
    assert_allclose(heights(ax), values.loc["g1"].groupby([sheet["group"], sheet["treatment"]]).mean().unstack())


def test_a_number_gives_curves():
    fit = gi.fit_many("~ A * x", SHEET.assign(x=np.arange(12.0) % 6), draw_logs(20))
    (ax,) = drawn(fit.plot_genes, 4, "x", "A").axes
    ends = gi.means(fit, ["A", "x"], at={"x": [0, 5]}).table.query("response == 4")["estimate"]
    assert_allclose(heights(ax)[:, [0, -1]].ravel(), ends)


def test_dates_stay_dates():
    days = pd.date_range("2020-03-01", periods=12)
    (ax,) = drawn(gi.fit_many("~ A * day", SHEET.assign(day=days), draw_logs(20)).plot_genes, 4, "day").axes
    assert_allclose(marks(ax, "data")[0].get_offsets()[:, 0], dates.date2num(days))
    assert isinstance(ax.xaxis.get_major_locator(), dates.AutoDateLocator)


def test_the_heat_map_has_centred_means_with_like_shapes_together(fit):
    figure = drawn(fit.plot_heatmap, gi.anova(fit, term="A:B").top(10))
    ax = figure.axes[0]
    numbers = np.array([int(text.get_text().strip("\\$")) for text in ax.get_yticklabels()])
    means = fit.values.to_numpy()[numbers].reshape(10, 4, 3).mean(axis=2)
    assert_allclose(ax.images[0].get_array(), means - means.mean(axis=1, keepdims=True))
    assert np.count_nonzero(np.diff(numbers % 2)) == 1 and "b, v" in texts(figure)
    assert "Grey: not estimable." in caption(drawn(fit.plot_heatmap, ["g20", "g1"]))


def test_a_volcano_names_its_points_by_symbol(fit):
    result = gi.interaction(fit, "A", "B")
    assert result.top(1)["gene_name"].iloc[0] in texts(drawn(result.plot))


def test_the_map_keeps_the_distances_of_samples_that_lie_in_a_plane():
    rng = np.random.default_rng(0)
    values = 8 + rng.normal(size=(100, 2)) @ rng.normal(size=(2, 12))
    figure = drawn(gi.fit_many("~ A * B", SHEET, values).plot, "map")
    places = np.concatenate([each.get_offsets() for each in marks(figure.axes[0], "data")])
    assert_allclose(pdist(places), pdist(values.T[np.argsort(SHEET["B"].to_numpy(), kind="stable")]) / 10)
    assert {"A = a", "B = v"} <= set(texts(figure))


def test_the_mean_variance_curve_is_the_one_behind_the_weights():
    fit = gi.fit_counts("~ A * B", SHEET, draw_counts())
    (ax,) = drawn(fit.plot, "mean_variance").axes
    curve = heights(ax, "curve") ** -4
    assert len(marks(ax, "data")[0].get_offsets()) == len(fit.responses)
    assert_allclose([curve.min(), curve.max()], [fit.weights.min().min(), fit.weights.max().max()], rtol=0.01)


def test_histograms_of_p_values(fit):
    tests = gi.anova(fit).table.dropna(subset="p_value")
    for ax, term in zip(drawn(fit.plot, "p_values").axes, ["A", "B", "A:B"], strict=True):
        expected = np.histogram(tests["p_value"][tests["term"] == term], 20, (0, 1))[0]
        assert [bar.get_height() for bar in ax.patches] == expected.tolist()
    assert "no test" in texts(drawn(gi.fit_many("~ group / subject + treatment", *paired()).plot, "p_values"))


def test_the_checks_name_a_poor_sample_and_the_remedy():
    counts = draw_counts()
    counts[:, 4] = counts[:, 4] * np.random.default_rng(1).lognormal(0, 1.2, 300)
    sheet = SHEET.assign(B="u")
    checks = gi.fit_counts("~ A", sheet, counts).checks()
    text = " ".join(element.text() for element in checks)
    assert "stand out: s4." in text and "sample_weights=True" in text and "norm_factor" in text
    assert sum("<img" in element.html() for element in checks) == 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.plot_genes("G1", "A"), "Unknown response 'G1'"),
        (lambda fit: fit.plot_genes("g1x", "A"), "Did you mean 'g1'"),
        (lambda fit: fit.plot_genes([], "A"), "No response was chosen"),
        (lambda fit: fit.plot_genes(fit.responses, "A"), "up to 30 panels"),
        (
            lambda _: gi.fit_many("~ subject + treatment", *paired()).plot_genes("g0", "treatment", "subject"),
            "8 series",
        ),
        (lambda _: gi.fit_many("~ A", SHEET, draw_logs(2001)).plot_heatmap(range(2001)), "up to 2,000"),
        (lambda _: gi.fit_many("~ 1", SHEET, draw_logs()).plot_heatmap([0]), "no factor"),
        (lambda _: gi.fit_many("~ 1", SHEET, draw_logs()).plot("p_values"), "no terms"),
    ],
)
def test_bad_choices_are_explained(fit, call, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        call(fit)
