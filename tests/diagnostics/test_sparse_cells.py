"""Advice on cells with few events or rows, whichever way their variables and weights are held."""

import numpy as np
import pandas as pd
import pytest

import glminteract as gi

DATA = pd.DataFrame({"A": np.repeat(["a", "b"], 60), "x": np.tile([0, 1], 60), "y": np.tile([1, 1, 0, 0], 30), "w": 1})
DATA.loc[(DATA.A == "b") & (DATA.x == 0), "y"] = 0
DATA.loc[60, ["y", "w"]] = 1, 30


def advice(fit):
    return " ".join(str(gi.audit(fit)).split())


@pytest.mark.parametrize("exposure", ["x", "factor(x)", "scale(x)"])
@pytest.mark.parametrize("options", [{}, {"sampling_weights": "w"}])
def test_one_event_is_found_beside_a_number_and_under_a_large_sampling_weight(exposure, options):
    fit = gi.glm(f"y ~ A * {exposure}", DATA, "binomial", **options)
    assert "only 1 case of the rarer outcome with A = b and x = 0." in advice(fit)


def test_few_rows_are_found_beside_a_number():
    data = DATA.drop(range(64, 120, 2)).assign(y=lambda data: np.sin(data.index))
    assert "only 2 rows with A = b and x = 0." in advice(gi.glm("y ~ A * x", data))
    assert "sparse_cell" not in advice(gi.glm("y ~ A * x", data, freq_weights="w"))


def test_anova_is_the_remedy_only_where_its_tests_are_not_walds():
    assert "Prefer the tests of gi.anova" in advice(gi.glm("y ~ A * x", DATA, "binomial"))
    data = DATA.drop(range(64, 120, 2)).assign(y=lambda data: np.sin(data.index))
    counts = np.random.default_rng(0).poisson(50, (200, len(data)))
    for fit in gi.glm("y ~ A * x", data), gi.fit_counts("~ A * x", data, counts):
        assert "Check those rows" in advice(fit) and "gi.anova" not in advice(fit) and "Wald" not in advice(fit)
