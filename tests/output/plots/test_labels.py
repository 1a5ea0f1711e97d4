"""Labels are measured as they are rendered: none may cover its neighbour, leave the figure or crush a panel."""

import itertools

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import glminteract as gi
from glminteract.output.plots.labels import Ticks
from tests.data import glm, make_data
from tests.output.plots.marks import drawn

LONG = {
    "a": "Placebo with standard of care and weekly visits",
    "b": "High dose of the investigational product, twice daily",
    "c": "Low dose of the investigational product, twice daily",
}
PLOTS = {
    "means": lambda fit, _: drawn(gi.plot, fit, "A", "B"),
    "legend": lambda fit, _: drawn(gi.plot, fit, "x", ["A", "B"]),
    "twenty levels": lambda fit, _: drawn(gi.plot, fit, "g", "B"),
    "forest": lambda fit, _: drawn(gi.interaction(fit, "A", "B").plot),
    "regions": lambda fit, _: drawn(gi.johnson_neyman(fit, "B", "x", by="A").plot),
    "audit": lambda fit, _: drawn(gi.audit(fit).plot, ["A", "B", "f"]),
    "block": lambda _, data: drawn(gi.design("~ A * B", data).blocks["A:B"].plot),
    "tall block": lambda _, data: drawn(gi.design("~ A * factor(g)", data).blocks["A:g"].plot),
    "design": lambda _, data: drawn(gi.design("~ A * x + factor(g)", data).plot),
}


@pytest.fixture(scope="module")
def wordy():
    data = make_data()
    data = data.assign(A=data.A.map(LONG), g=data.g % 20)
    return glm("k ~ A * B * x + factor(g) + factor(f)", data, "poisson"), data


@pytest.mark.parametrize("kind", PLOTS)
def test_long_and_many_names_stay_readable(kind, wordy):
    figure = PLOTS[kind](*wordy)
    FigureCanvasAgg(figure).draw()
    box, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert min(box.x0, box.y0) >= 0 and box.x1 <= width and box.y1 <= height
    for ax in figure.axes:
        assert ax.bbox.width > 1.2 * figure.dpi and ax.bbox.height > 0.8 * figure.dpi
        for names in (ax.get_xticklabels(), ax.get_yticklabels()):
            boxes = [name.get_window_extent() for name in names if not name.get_rotation()]
            assert not any(one.overlaps(other) for one, other in itertools.pairwise(boxes))
            assert not any("…" in name.get_text() for name in names)


def test_names_are_wrapped_before_they_are_turned():
    names = ["high dose twice daily", "low dose twice daily"]
    assert Ticks.across(names, 4) == Ticks(names)
    assert Ticks.across(names, 1.8) == Ticks(["high dose\ntwice daily", "low dose\ntwice daily"])
    assert Ticks.across(names, 0.6) == Ticks(names, is_turned=True)


def test_a_map_without_numbers_has_a_colour_bar(data):
    ax, bar = drawn(gi.audit("y ~ A * factor(g)", data).plot).axes
    assert not ax.texts and bar.get_ylim() == (0, data.groupby(["A", "g"]).size().max())


def test_cells_too_small_for_their_numbers_are_only_shaded(data):
    few, many = (drawn(gi.design("~ x", data[:n]).plot).axes[0] for n in (10, 100))
    np.testing.assert_allclose([float(text.get_text()) for text in few.texts[1::2]], np.sort(data.x[:10]), rtol=0.05)
    assert not many.texts and many.images[0].get_array().shape == (100, 2)
