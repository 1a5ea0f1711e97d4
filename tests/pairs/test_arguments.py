"""No argument is ignored: it changes the result, or it is refused."""

import inspect

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import glminteract as gi
from tests.data import quiet
from tests.pairs.models import RIGHT, STUDY, fit_of
from tests.pairs.oracle import COLUMNS

# Each function, with the arguments that every call of it has.
CALLS = {
    gi.means: (["A"], {}),
    gi.slopes: (["x", "A"], {}),
    gi.compare: (["B"], {}),
    gi.interaction: (["A", "B"], {}),
    gi.additive_interaction: (["A", "B"], {"at": {"B": ["p", "r"]}}),
    gi.effect_modification: (["A", "B"], {"at": {"B": ["p", "r"]}}),
    gi.recode: ([{"B": "sum"}], {}),
    gi.anova: ([], {}),
    gi.johnson_neyman: (["A", "x"], {"scale": "response"}),
    gi.power: (["A", "B"], {}),
    gi.plot: (["B", "A"], {}),
}
# A value of each argument, other than its default.
OTHERS = {
    "by": "z",
    "at": {"z": 2, "B": ["p", "q"]},
    "scale": "response",
    "average": "counterfactual",
    "weights": "w",
    "offset": 0.3,
    "bias_adjust": True,
    "level": 0.8,
    "inference": "score",
    "df": 4,
    "cov": pd.DataFrame(np.eye(len(COLUMNS)) / 100, COLUMNS, COLUMNS),
    "contrast": "effect",
    "reference": {"B": "r"},
    "adjust": "scheffe",
    "term": "A",
    "type": 3,
    "n": 300,
    "power": 0.5,
    "alpha": 0.01,
    "sd": 3,
    "data": STUDY[:90],
    "response": "g1",
}
OWN_OTHERS = {
    (gi.anova, "test"): "lr",
    (gi.compare, "reference"): "r",
    (gi.johnson_neyman, "scale"): "link",
    (gi.plot, "data"): False,
    (gi.additive_interaction, "inference"): "classical",
}
LOOKS = {"ax", "colors", "labels"}  # which tests/output/plots checks
MODELS = ["transformed, log", "poisson, log"]


def numbers(result):
    if isinstance(result, Figure):
        artists = [artist for axes in result.axes for artist in axes.get_children()]
        return [len(artists), *(line.get_xydata().tolist() for axes in result.axes for line in axes.lines)], [
            path.vertices.tolist() for axes in result.axes for each in axes.collections for path in each.get_paths()
        ]
    return (result.curve if isinstance(result, gi.Regions) else result.table).round(9).to_csv()


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_each_argument_changes_the_result_for_some_model_and_is_refused_for_the_others(function):
    arguments, options = CALLS[function]
    parameters = list(inspect.signature(function).parameters.values())[1 + len(arguments) :]
    names = {each.name for each in parameters if each.default is not each.empty} - LOOKS

    def call(model, **changes):
        if function is gi.plot:
            changes["ax"] = Figure()
        return numbers(function(fit_of(model), *arguments, **options | changes))

    taken = set()
    for model in MODELS:
        if model == "transformed, log" and function in (gi.additive_interaction, gi.effect_modification):
            continue
        plain = call(model)
        for name in names - taken:
            try:
                changed = call(model, **{name: OWN_OTHERS.get((function, name), OTHERS.get(name))})
            except gi.GlmInteractError:
                continue
            assert changed != plain, (model, name)
            taken.add(name)
    assert names - taken <= {"response"}  # which is for many responses


CONFLICTS = {
    "ask for different tests": lambda fit: gi.anova(fit, test="lr", inference="score"),
    "describe a Wald test": lambda fit: gi.anova(fit, test="lr", df=5),
    "the effect of z is a slope": lambda fit: gi.johnson_neyman(fit, "z", "x", contrast="reference"),
    "these are slopes": lambda fit: gi.interaction(fit, "z", "x", contrast="reference"),
    "reference": lambda fit: gi.compare(fit, "B", contrast="consecutive", reference="q"),
    "scores": lambda fit: gi.means(fit, "B").contrast("pairwise", scores=[1, 2, 4]),
    "this fit has one": lambda fit: gi.means(fit, "B").cov(response="g1"),
}


@pytest.mark.parametrize("reason", CONFLICTS)
def test_an_argument_that_another_leaves_nothing_to_do_is_refused(reason):
    with pytest.raises(gi.GlmInteractError, match=reason):
        CONFLICTS[reason](fit_of("poisson, log"))


@pytest.mark.parametrize("units", ["absorbed", "eliminated"])
def test_the_covariance_of_the_listed_coefficients_serves_the_rows_that_rest_on_them_alone(units):
    fit = fit_of("poisson, log", units=units)
    table, own = (gi.compare(fit, "A", cov=cov).table for cov in (4 * fit.cov_params(), None))
    assert_allclose(table["estimate"], own["estimate"])
    assert table["std_error"][0] == pytest.approx(2 * own["std_error"][0])
    assert np.isnan(table["std_error"][1]) and "cov= does not cover" in table["reason"][1]


@pytest.mark.parametrize("model", ["ordinal", "zero-inflated"])
def test_so_it_does_beside_thresholds_or_an_inflation(model):
    fit = fit_of(model)
    table = gi.compare(fit, "A", cov=fit.cov_params()).table
    assert (table["std_error"].notna() == (table["scale"] == "link")).all()


def test_the_power_of_a_pooled_fit_allows_for_overdispersion_and_takes_other_rows():
    fit = gi.glm(f"spread ~ {RIGHT}", STUDY, "poisson")
    for data in (None, STUDY[:90]):
        pooled, single = (gi.power(each, "A", "B", n=2000, data=data).table for each in (gi.pool([fit, fit]), fit))
        assert pooled["power"][0] == pytest.approx(single["power"][0], rel=1e-3)


def test_a_stated_model_with_rows_and_a_covariance_takes_other_rows_too():
    stated, fit = (gi.power(fit_of(m), "A", "B", n=900, data=STUDY[:90]).table for m in ("stated", "poisson, log"))
    assert_allclose(stated, fit, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC2"}, {"cluster": "clinic"}], ids=str)
@pytest.mark.parametrize("size", [3, 3000])
def test_two_means_on_the_edge_of_their_range_have_no_ratio_under_any_covariance(size, options):
    arm = np.array([*"abc" * 12, "d"])  # the last is one row, which has leverage 1
    data = {"arm": arm, "clinic": np.arange(37) // 3, "y": np.random.default_rng(0).poisson(size, 37) * (arm > "b")}
    with quiet():
        fit = gi.glm("y ~ arm", data, "poisson", link="identity", **options)
    assert (gi.compare(fit, "arm", scale="ratio", reference="a").table["status"] == "not_estimable").all()
