"""A large panel with units whose outcomes are all alike, against the same panel without them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glminteract as gi

pytestmark = pytest.mark.filterwarnings("ignore::glminteract.DesignWarning")


def panel(family):
    rng, unit = np.random.default_rng(0), np.arange(2400) // 4
    data = pd.DataFrame({"id": unit, "g": unit % 2, "x": rng.integers(2, size=2400), "z": rng.normal(size=2400)})
    eta = rng.normal(-0.5, 1, 600)[unit] + 0.2 * data.x + 0.2 * data.z
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, 1 / (1 + np.exp(-eta)))
    return data.assign(y=y * (unit > 0))  # the reference unit is among the separated


@pytest.mark.parametrize("cluster", [None, "id"])
@pytest.mark.parametrize(("family", "scale"), [("poisson", "ratio"), ("poisson", "response"), ("binomial", "response")])
def test_comparisons_have_the_tests_of_the_other_units(family, scale, cluster):
    data = panel(family)
    means = data.groupby("id").y.transform("mean")
    others = data[(means > 0) & ((means < 1) | (family == "poisson"))]
    whole, dropped = (
        gi.compare(
            gi.glm("y ~ x*g + z | id", rows, family, cluster=cluster), "x", by="g", scale=scale, average="observed"
        )
        for rows in (data, others)
    )
    assert whole.table.status.eq("separated").all()
    assert_allclose(whole.table.p_value, dropped.table.p_value, 1e-4, equal_nan=False)
    assert_allclose(
        whole.joint_test(by=[]).table.p_value, dropped.joint_test(by=[]).table.p_value, 1e-4, equal_nan=False
    )
    if scale == "ratio":
        assert_allclose(whole.table.conf_low, dropped.table.conf_low, 1e-4, equal_nan=False)


def test_an_average_that_one_event_would_move_names_the_remedies():
    data = panel("poisson")
    data.loc[(data.g == 1) & (data.id > 6), "y"] = 0
    result = gi.means(gi.glm("y ~ x*g + z | id", data, "poisson"), "g", scale="response", average="observed")
    assert result.table.conf_low.isna().tolist() == [False, True]
    for table in (result.table[1:], result.joint_test(by=[]).table):
        assert table.reason.str.contains('drop the units.*scale="link"').all()


def test_an_interaction_that_only_the_link_makes_keeps_its_fewer_df():
    rng = np.random.default_rng(1)
    data = panel("poisson").assign(A=rng.choice(list("abc"), 2400), B=rng.choice(list("uvwx"), 2400))
    whole, dropped = (
        gi.interaction(gi.glm("y ~ A + B | id", rows, "poisson"), "A", "B", scale="response", average="counterfactual")
        .joint_test()
        .table
        for rows in (data, data[data.groupby("id").y.transform("sum") > 0])
    )
    assert whole.df[0] < 6
    assert_allclose(whole.p_value, dropped.p_value, 1e-4, equal_nan=False)
