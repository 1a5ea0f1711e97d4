"""One replicate of the GLM simulation. Each result is keyed by what was measured, and its scale."""

from functools import partial

import numpy as np
import pandas as pd

import glminteract as gi
from benchmarks.calibration.truth import FORMULA, LEVELS, Truth

ALPHA = 0.05
ADJUSTMENTS = {"holm": "pairwise", "tukey": "pairwise", "mvt": "reference", "scheffe": "pairwise"}
Outcomes = dict[tuple[str, str], np.ndarray]

# These simulations show where the delta method holds, and so where the default may leave it alone.
means = partial(gi.means, inference="classical")
slopes = partial(gi.slopes, inference="classical")
interaction = partial(gi.interaction, inference="classical")
johnson_neyman = partial(gi.johnson_neyman, inference="classical")


def coverage(truth: Truth, rng: np.random.Generator) -> Outcomes:
    """Return, for every pointwise interval, whether it holds the true value."""
    fit = gi.glm(FORMULA, truth.draw(rng), truth.family)
    results = {
        "cell means": (means(fit, ["A", "B"]), truth.cell_means),
        "marginal means": (means(fit, "A"), truth.marginal_means),
        "differences of differences": (interaction(fit, "A", "B"), truth.interactions),
        "average slopes": (slopes(fit, "x", by="A", average="observed"), truth.average_slopes),
        "slope differences": (interaction(fit, "A", "x", average="observed"), truth.slope_differences),
    }
    return {
        (name, scale): _covered(rows, true(scale))
        for name, (estimates, true) in results.items()
        for scale, rows in _by_scale(estimates.table, truth)
    }


def familywise_errors(truth: Truth, rng: np.random.Generator) -> Outcomes:
    """Return whether any pair of equal cells is called different, and whether the band misses anywhere."""
    truth = truth.with_equal_cells()
    fit = gi.glm(FORMULA, truth.draw(rng), truth.family)
    cells = means(fit, ["A", "B"], at={"x": 0})
    errors = {
        (adjust, scale): np.array([rows["p_adjusted"].min() < ALPHA])
        for adjust, method in ADJUSTMENTS.items()
        for scale, rows in _by_scale(cells.contrast(method, adjust=adjust).table, truth)
    }
    for scale in truth.scales:
        band = johnson_neyman(fit, "A", "x", at={"B": LEVELS["B"][0]}, scale=scale, adjust="scheffe").curve
        true = truth.curves(scale, band["x"].unique())
        errors["Johnson-Neyman band", scale] = np.array([not _covered(band, true).all()])
    return errors


def _by_scale(table: pd.DataFrame, truth: Truth) -> list[tuple[str, pd.DataFrame]]:
    if len(truth.scales) == 1:
        return [(truth.scales[0], table)]
    return [(scale, table[table["scale"] == scale]) for scale in truth.scales]


def _covered(rows: pd.DataFrame, true: np.ndarray) -> np.ndarray:
    """Compare the estimable rows with the truth. An interval that was withheld counts as a miss."""
    true = true.ravel()
    estimable = ~np.isnan(true)
    if not np.array_equal(rows["status"] != "not_estimable", estimable):
        raise AssertionError(f"The rows that need the empty cell are {np.flatnonzero(~estimable)}:\n{rows}")
    return ((rows["conf_low"].to_numpy() <= true) & (true <= rows["conf_high"].to_numpy()))[estimable]
