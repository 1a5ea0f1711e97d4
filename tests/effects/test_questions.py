"""Each table answers the question that was asked: compare, ratios, weights, second differences and transforms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import glminteract as gi
from glminteract.effects.averages import replay
from tests.data import assert_same, fit_with, glm, make_data, public, without_cell, zero_cell

D = pd.DataFrame
DATA = make_data()
CLASSICAL = {"inference": "classical"}


def flat(result):
    return " ".join(str(result).split())


def delta(fit, function, step=1e-6):
    """Return a function of the coefficients and its delta-method error, by differences."""
    params = fit.params.to_numpy()
    jacobian = np.array([function(params + step * e) - function(params - step * e) for e in np.eye(len(params))]).T
    jacobian = np.atleast_2d(jacobian) / (2 * step)
    return np.atleast_1d(function(params)), np.sqrt(np.diag(jacobian @ fit.cov_params().to_numpy() @ jacobian.T))


def assert_values(result, expected, rtol=1e-6):
    np.testing.assert_allclose(result.table[["estimate", "std_error"]].to_numpy().T, expected, rtol=rtol)


@pytest.mark.parametrize("average", ["observed", "counterfactual"])
@pytest.mark.parametrize(
    ("scale", "effect"),
    [
        ("response", lambda v, u: v - u),
        ("ratio", lambda v, u: v / u),
        ("odds_ratio", lambda v, u: v / (1 - v) / (u / (1 - u))),
    ],
)
def test_compare_sets_the_treatment_over_the_rows(average, scale, effect):
    formula = "z ~ A * B + x"
    fit, design = glm(formula, DATA, "binomial", link="probit"), gi.design(formula, DATA)

    def effects(params):
        found = []
        for group in "abc":
            rows = DATA[group == DATA.A] if average == "observed" else DATA.assign(A=group)
            found.append(effect(*(special.ndtr(design.transform(rows.assign(B=b)) @ params).mean() for b in "vu")))
        return np.array(found)

    result = gi.compare(fit, "B", by="A", scale=scale, average=average, **CLASSICAL)
    assert_values(result, delta(fit, effects))
    assert set(result.table["B"]) == {"v - u" if scale == "response" else "v / u"}
    again = np.subtract if scale == "response" else np.divide
    assert_values(result.contrast("reference"), delta(fit, lambda p: again(effects(p)[1:], effects(p)[0])))


def test_a_reference_alone_compares_with_it():
    fit = glm("y ~ A * B", DATA)
    assert gi.compare(fit, "A", reference="b").table["A"].tolist() == ["a - b", "c - b"]
    table = gi.interaction(fit, "A", "B", reference="c").table
    assert table[["A", "B"]].to_numpy().tolist() == [["a - c", "v - u"], ["b - c", "v - u"]]
    assert gi.interaction(fit, "A", "B", reference={"B": "v"}).table["B"].unique().tolist() == ["u - v"]


def test_an_interaction_contrasts_a_number_between_its_values(fitter):
    data = DATA.assign(on=(DATA.B == "v") * 1)
    fit = fit_with(fitter, "z ~ on * x", data, "binomial")
    as_factor = glm("z ~ factor(on) * x", data, "binomial")
    p = as_factor.predict(D({"on": [1, 0, 1, 0], "x": [4, 4, 2, 2]})).to_numpy()
    table = gi.interaction(fit, "x", "on", at={"x": [2, 4]}, scale="response").table
    assert table[["x", "on"]].to_numpy().tolist() == [["4 - 2", "1 - 0"]]
    assert table["estimate"][0] == pytest.approx(p @ [1, -1, -1, 1])
    assert_same(*(gi.interaction(each, "on", "x") for each in (fit, as_factor)), rtol=1e-5)
    regions = [gi.johnson_neyman(each, "on", "x", scale="response").curve for each in (fit, as_factor)]
    assert_same(*regions, rtol=1e-4, atol=1e-8)


RATES = D({"t": [1, 1, 4, 4, 16, 16], "k": [9, 11, 19, 21, 39, 41]})


@pytest.mark.parametrize(
    "make",
    [
        lambda: glm("k ~ log(t) + offset(log(t))", RATES, "poisson"),
        lambda: glm("k ~ log(t)", RATES, "poisson", exposure="t"),
        lambda: glm("k ~ log(t)", RATES, "poisson", offset=3 * np.log(RATES.t.to_numpy()) + 1),
        lambda: glm("k ~ log(t) + offset(log(t * u))", RATES.assign(u=2.0), "poisson"),
        lambda: fit_with("patsy", "k ~ np.log(t)", RATES, "poisson", exposure="t"),
    ],
)
@pytest.mark.parametrize("average", ["balanced", "observed"])
def test_an_offset_follows_the_variables_that_it_is_made_from(make, average):
    fit, options = make(), {"offset": "observed", "scale": "response"}
    means = gi.means(fit, "t", at={"t": [1, 16]}, average=average, **options)
    np.testing.assert_allclose(means.table["estimate"], [10, 40])
    assert_values(gi.slopes(fit, "t", average="observed", **options), [[2.917], [0.316]], rtol=1e-3)
    plain = glm("k ~ log(t)", RATES, "poisson")
    assert_same(*(gi.slopes(each, "t", average=average, offset="observed") for each in (fit, plain)), rtol=1e-5)


def test_an_offset_follows_a_factor_of_numbers_and_says_when_it_is_held():
    fit = glm("k ~ factor(t)", RATES, "poisson", exposure="t")
    np.testing.assert_allclose(gi.means(fit, "t", offset="observed", scale="response").table["estimate"], [10, 20, 40])
    assert "made from t" in flat(gi.slopes(glm("k ~ log(t) + offset(log(t))", RATES, "poisson"), "t"))


def test_a_row_counts_for_its_trials():
    data = D({"arm": list("cctt"), "site": ["big", "small"] * 2, "s": [1000, 10, 1200, 4], "n": [10000, 20] * 2})
    for fit in (
        glm("cbind(s, n - s) ~ arm * site", data, "binomial"),
        glm("s / n ~ arm * site", data, "binomial", var_weights="n"),
    ):
        options = {"scale": "response", "average": "counterfactual"}
        assert_values(gi.compare(fit, "arm", **options), [[0.01936], [0.00442]], rtol=1e-3)
        assert gi.compare(fit, "arm", weights="equal", **options).table["estimate"][0] == pytest.approx(-0.14)


def test_an_observed_rate_is_events_over_exposure():
    data = public("insurance")
    fit = glm("Claims ~ factor(District) + Group * Age", data, "poisson", exposure="Holders")
    totals = data.groupby("Age")[["Claims", "Holders"]].sum()
    table = gi.means(fit, "Age", average="observed", scale="response").table.set_index("Age")
    np.testing.assert_allclose(table["estimate"][totals.index], totals["Claims"] / totals["Holders"])


def test_weights_are_a_column_a_series_or_an_array():
    data = DATA.assign(x=DATA.x.mask(DATA.index == 3)).set_axis(DATA.index[::-1])
    fit, kept = glm("z ~ A * x", data, "binomial"), data.dropna()
    expected = np.average(fit.predict(kept.assign(A="b")), weights=kept.t)
    for weights in ("t", data.t.sample(frac=1, random_state=1), kept.t, data.t.to_numpy(), kept.t.to_numpy()):
        table = gi.means(fit, "A", average="counterfactual", scale="response", weights=weights).table
        assert table["estimate"][1] == pytest.approx(expected)
    balanced = gi.means(fit, "A", at={"x": np.average(kept.x, weights=kept.t)})
    assert_same(gi.means(fit, "A", weights="t"), balanced)


def test_a_precision_weight_does_not_count():
    fit = glm("y ~ A * x", DATA, var_weights="t")
    assert_same(gi.means(fit, "A"), gi.means(fit, "A", at={"x": DATA.x.mean()}))


def test_an_averaged_log_odds_ratio_is_called_conditional():
    fit = glm("z ~ B + x", DATA, "binomial")
    text = flat(gi.compare(fit, "B", average="counterfactual").exp())
    assert "conditional" in text and 'scale="odds_ratio"' in text


TRANSFORMS = {
    "log(positive)": np.exp,
    "np.log2(positive)": np.exp2,
    "log10(positive)": lambda eta: 10**eta,
    "log(positive, 3)": lambda eta: 3**eta,
    "log1p(positive)": np.expm1,
    "log(positive + 0.5)": lambda eta: np.exp(eta) - 0.5,
    "I(sqrt(positive))": np.square,
    "I(1 / (positive + 9))": lambda eta: 1 / eta - 9,
    "I(positive^0.5)": np.square,
}


@pytest.mark.parametrize("response", TRANSFORMS)
def test_a_transformed_response_has_its_own_units(response):
    fit, back = glm(f"{response} ~ A * x", DATA), TRANSFORMS[response]
    design, residuals = gi.design("~ A * x", DATA), fit.resid_response.to_numpy()

    def means(params, shifts=(0.0,), move=0.0):
        etas = [design.transform(DATA.assign(A=a, x=DATA.x + move)).to_numpy() @ params for a in "abc"]
        return np.array([back(eta[:, None] + shifts).mean() for eta in etas])

    options, params = {"by": "A", "scale": "response", "average": "counterfactual"}, fit.params.to_numpy()
    assert_values(gi.means(fit, **options), delta(fit, means), rtol=1e-5)
    for shifts, bias_adjust in (((0.0,), False), (residuals, True)):
        table = gi.means(fit, bias_adjust=bias_adjust, **options).table
        np.testing.assert_allclose(table["estimate"], means(params, shifts), rtol=1e-9)
        assert ((table["conf_low"] < table["estimate"]) & (table["estimate"] < table["conf_high"])).all()
        slopes = (means(params, shifts, 1e-5) - means(params, shifts, -1e-5)) / 2e-5
        found = gi.slopes(fit, "x", bias_adjust=bias_adjust, **options).table["estimate"]
        np.testing.assert_allclose(found, slopes, rtol=1e-6)


def test_a_logged_response_is_labelled_geometric(fitter):
    fit = fit_with(fitter, "np.log(positive) ~ A * B", DATA)
    assert "geometric mean of positive" in flat(gi.means(fit, "A", scale="response"))
    assert "geometric" not in flat(gi.means(fit, "A", scale="response", bias_adjust=True))


def test_smeared_errors_count_the_smearing():
    rng, group = np.random.default_rng(0), np.repeat(["a", "b"], 20_000)
    fit = glm("log(y) ~ group", D({"group": group, "y": rng.lognormal(0, 0.8, len(group))}))
    table = gi.means(fit, scale="response", bias_adjust=True).table
    # It is then the plain mean, whose relative variance is exp(sd^2) - 1 over n.
    assert table["std_error"][0] / table["estimate"][0] == pytest.approx(np.sqrt(np.expm1(0.64) / 40_000), rel=0.03)
    effect = gi.compare(fit, "group", scale="response", bias_adjust=True, df=30)
    assert effect.joint_test().table["p_value"][0] == pytest.approx(effect.table["p_value"][0])


def test_smeared_errors_count_copies_within_a_cluster_once():
    data = D({"y": np.random.default_rng(0).lognormal(0, 1, 400), "person": np.arange(400)})
    fits = gi.glm("log(y) ~ 1", data), gi.glm("log(y) ~ 1", pd.concat([data] * 10), cluster="person")
    single, copied = (gi.means(fit, scale="response", bias_adjust=True).table["std_error"][0] for fit in fits)
    assert copied == pytest.approx(single, rel=0.002)


@pytest.mark.parametrize("spell", [int, float, str, lambda dose: pd.Timestamp("2020") + pd.Timedelta(days=dose)])
def test_doses_are_their_own_scores(spell):
    doses = np.repeat([0, 1, 2, 10], 2)
    fit = glm(
        "y ~ factor(dose)", D({"dose": [spell(int(dose)) for dose in doses], "y": doses + np.tile([-0.1, 0.1], 4)})
    )
    table = gi.means(fit, "dose").contrast("polynomial").table
    np.testing.assert_allclose(table["estimate"], [np.linalg.norm(np.array([0, 1, 2, 10]) - 3.25), 0, 0], atol=1e-10)


def test_scores_are_given_in_order_or_by_level():
    means = gi.means(glm("y ~ A", DATA), "A")
    centred = np.array([1, 2, 6]) - 3
    for scores in ([1, 2, 6], {"c": 6, "a": 1, "b": 2}):
        linear = means.contrast("polynomial", scores=scores).table["estimate"][0]
        assert linear == pytest.approx(means.table["estimate"] @ centred / np.linalg.norm(centred))
    falling = means.contrast("polynomial", scores=[0.3, 0.2, 0.1]).table["estimate"]
    np.testing.assert_allclose(falling, means.contrast("polynomial").table["estimate"] * [-1, 1])


def test_weights_that_do_not_sum_to_zero_make_no_ratio():
    means = gi.means(glm("z ~ A", DATA, "binomial"), "A")
    for weights in ({"b": 1, "c": 1, "a": -1}, {"b": 1, "c": 1}):
        result = means.contrast({"mix": weights}).exp()
        assert "ratio" not in result.table["scale"][0]
    thirds = means.contrast({"mix": {"a": 1 / 3, "b": 2 / 3, "c": -1}}).exp()
    assert thirds.table["scale"][0] == "odds ratio"


@pytest.mark.parametrize(
    ("made", "term"), [(DATA.x**2, "I(x^2)"), (np.log(DATA.x), "log(x)"), (DATA.x * (DATA.A == "b"), "x")]
)
def test_no_slope_holds_still_a_column_made_from_its_variable(fitter, made, term):
    fit = fit_with(fitter, "y ~ A + x + made", DATA.assign(made=made))
    for result in (gi.slopes(fit, "x"), gi.compare(fit, "x")):
        assert set(result.table["status"]) == {"not_estimable"} and term in result.table["reason"][0]
    # Only the product makes the slope depend on A.
    assert set(gi.interaction(fit, "A", "x").table["status"]) == {"not_estimable" if term == "x" else "fixed"}
    assert set(gi.means(fit, "A", average="observed").table["status"]) == {"ok"}


def test_the_slope_of_a_product_column_is_its_coefficient():
    data = DATA.assign(on=(DATA.B == "v") * 1, post=(DATA.x > 3) * 1).eval("both = on * post")
    fit = glm("y ~ on + post + both", data)
    assert gi.slopes(fit, "both").table["estimate"][0] == pytest.approx(fit.params["both"])
    assert gi.interaction(fit, "on", "post").table["status"][0] == "not_estimable"


def test_default_points_lie_within_the_data():
    data = DATA.assign(income=np.exp(2 * DATA.w))
    values = gi.means(glm("y ~ income", data), "income").table["income"]
    np.testing.assert_allclose(values, [data.income.min(), data.income.mean(), data.income.mean() + data.income.std()])


def test_extrapolation_is_named():
    fit = glm("y ~ A * age", DATA.assign(age=DATA.x + 10 * (DATA.A == "c")))
    for show in (flat, lambda result: flat(result.explain())):
        assert "age = 99 is beyond the data" in show(gi.means(fit, "A", at={"age": 99}))
        assert "beyond the rows with A = c" in show(gi.means(fit, "A")) and '"observed"' in show(gi.means(fit, "A"))
        assert "Extrapolation" not in show(gi.means(fit, "A", average="observed"))
        assert "Extrapolation" not in show(gi.means(fit, "A", at={"A": ["a", "b"], "age": 3}))


def test_a_transform_has_delta_method_errors():
    fit = glm("k ~ A * B", DATA, "poisson")
    means = gi.means(fit, ["A", "B"], **CLASSICAL)
    difference = means.transform(lambda m: {"v - u": m["a", "v"] - m["a", "u"]})
    assert_same(difference, gi.compare(fit, "B", at={"A": "a"}, **CLASSICAL), ["estimate", "std_error", "p_value"])
    assert list(difference.table.columns[:2]) == ["quantity", "scale"]
    ratio = means.exp().transform(lambda m: m["a", "v"] / m["a", "u"])
    assert_same(ratio, gi.compare(fit, "B", at={"A": "a"}, **CLASSICAL).exp(), ["estimate", "std_error"])


def test_a_transform_keeps_the_statuses_of_the_rows_that_it_uses():
    def measures(m):
        return {"fine": m["a", "v"] / m["a", "u"], "needs it": m["c", "v"] / m["c", "u"], "sum": m.sum(), "one": 1.0}

    empty = gi.means(glm("k ~ A * B", without_cell(DATA), "poisson"), ["A", "B"], scale="response").transform(measures)
    assert empty.table["status"].tolist() == ["ok", "not_estimable", "not_estimable", "fixed"]
    assert empty.table["estimate"][1:3].isna().all() and "no rows with A = c" in empty.table["reason"][1]
    zero = gi.means(glm("k ~ A * B", zero_cell(DATA, "k"), "poisson"), ["A", "B"], scale="response", **CLASSICAL)
    table = zero.transform(measures).table
    assert table["status"].tolist() == ["ok", "separated", "separated", "fixed"] and table["estimate"][1] == 0
    undefined = zero.transform(lambda m: {"bad": np.log(-m["a", "u"]), "good": m["b", "u"]}).table
    assert undefined["status"].tolist() == ["not_estimable", "ok"]


def test_reri_from_averaged_risks():
    fit = glm("z ~ A * B + x", DATA, "binomial", link="probit")
    risks = gi.means(fit, ["A", "B"], scale="response", average="counterfactual", **CLASSICAL)
    expected = risks.transform(lambda r: (r["b", "v"] - r["b", "u"] - r["a", "v"]) / r["a", "u"] + 1)
    found = gi.additive_interaction(fit, "A", "B", average="counterfactual", **CLASSICAL).table.iloc[:1]
    assert_same(found, expected)


def test_equivalence_is_two_one_sided_tests():
    effect = gi.compare(glm("y ~ B + x", DATA), "B")
    estimate, error, df = effect.table.loc[0, ["estimate", "std_error", "df"]]
    table = effect.test(equivalence=0.5).table
    p_value = max(stats.t.sf((estimate + 0.5) / error, df), stats.t.cdf((estimate - 0.5) / error, df))
    assert table["p_value"][0] == pytest.approx(p_value)
    widest = table.loc[0, ["conf_low", "conf_high"]].abs().max()
    assert effect.test(equivalence=widest).table["p_value"][0] == pytest.approx(0.05)
    ratios = gi.compare(glm("k ~ B", DATA, "poisson"), "B", scale="link")
    assert_same(ratios.exp().test(equivalence=1.25), ratios.test(equivalence=np.log(1.25)), ["p_value"])


@pytest.mark.parametrize("most_dense", [2_000_000, 0])
@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: gi.means(fit, ["A", "B"]).contrast(over="B"),
        lambda fit: gi.interaction(fit, "A", "x", "w", average="observed", offset="observed"),
        lambda fit: gi.compare(fit, "B", by="A", scale="ratio", average="counterfactual").contrast(),
        lambda fit: gi.additive_interaction(fit, "A", "B"),
    ],
)
def test_every_quantity_can_be_evaluated_at_other_parameters(ask, most_dense, monkeypatch):
    monkeypatch.setattr(replay, "_MOST_DENSE", most_dense)
    model = gi.as_model(glm("k ~ A * B + A:log(x) + x:w + offset(log(x) / 3)", DATA, "poisson"))
    other = model.parameters + np.random.default_rng(0).normal(0, 0.05, len(model.parameters))
    moved = gi.Model(
        model.predictors, other, model.outcomes, model.uncertainty, model.labels, model.rows, {}, model.sample
    )
    for here, there in zip(ask(model)._answers, ask(moved)._answers, strict=True):
        count = len(here.functions)
        values, pullback = here.functions.at(np.tile(other, (count, 1)))
        np.testing.assert_allclose(values[0], there.evaluated.estimate[:, 0], atol=1e-9)
        np.testing.assert_allclose(pullback(np.eye(count)), there.functions.jacobian, atol=1e-7)


def test_results_can_be_pickled():
    result = gi.compare(glm("z ~ A * B + x", DATA, "binomial"), "B", by="A", scale="ratio")
    assert_same(pickle.loads(pickle.dumps(result)).contrast(), result.contrast())


FIT = glm("y ~ A * B + x + w", DATA.assign(B=DATA.B.replace("u", "a")))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gi.interaction(FIT, "A", by="B"), r"gi.compare\(fit, 'A', by='B'\)"),
        (lambda: gi.compare(FIT, "A", by="A"), "both compared and in by"),
        (lambda: gi.means(FIT, "A", scale="ratio"), "Use it in gi.compare"),
        (lambda: gi.compare(FIT, "A", scale="odds_ratio"), "Odds need a probability"),
        (lambda: gi.interaction(FIT, "A", "x", scale="ratio"), "two values of x"),
        (lambda: gi.interaction(FIT, "A", "B", reference="a"), "A and B both have"),
        (lambda: gi.interaction(FIT, "A", "B", reference="q"), "No contrasted variable has"),
        (lambda: gi.means(FIT, "A", weights="w"), "not negative"),
        (lambda: gi.means(FIT, "A", weights="absent"), "Unknown column"),
        (lambda: gi.means(FIT, "A", bias_adjust=True), "transformed response"),
        (lambda: gi.means(gi.from_coefficients("log(y) ~ x", [0, 1]), bias_adjust=True), "needs the residuals"),
        (lambda: gi.means(FIT, "A", inference="score"), "binomial or Poisson"),
        (lambda: gi.means(FIT, "A", inference="score", df=3), "describe a Wald test"),
        (lambda: gi.means(FIT, "A").contrast("polynomial", scores=[1, 1, 2]), "different number for each level"),
        (lambda: gi.means(FIT, "A").contrast(scores=[1, 2, 3]), "belongs with"),
        (lambda: gi.means(FIT, "A").test(equivalence=0), "margin above 0"),
        (lambda: gi.means(FIT, "A").test(equivalence=1, threshold=1), "a test of its own"),
        (lambda: gi.means(FIT, "A").transform("a / b"), "takes a function"),
        (lambda: gi.means(FIT, "A").transform(lambda m: [1, 2]), "a number or a dict"),
        (lambda: gi.anova(FIT, term="A:x"), "Unknown term"),
        (lambda: gi.glm("y ~ A", DATA, weights="t"), "freq_weights=.*var_weights=.*sampling_weights="),
        (lambda: gi.glm("y ~ A", DATA, subset=DATA.x > 2), "Filter the data first"),
        (lambda: gi.glm("y ~ A", DATA, clusters="g"), "Did you mean 'cluster'"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(call, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        call()


def test_a_ratio_of_averages_below_zero_is_withheld():
    table = gi.compare(glm("I(y - 9) ~ B", DATA), "B", scale="ratio").table
    assert table["status"][0] == "not_estimable" and "not above 0" in table["reason"][0]


def test_terms_are_chosen_by_their_variables():
    assert_same(gi.anova(FIT, term="B:A"), gi.anova(FIT).table.iloc[[-1]], ["statistic", "df", "p_value"])


def test_doses_with_a_unit_are_their_own_scores():
    doses = pd.DataFrame({"mg": np.repeat([0, 1, 2, 10], 2)}).assign(y=lambda rows: rows.mg + [0.1, -0.1] * 4)
    with_unit, numbered = (glm("y ~ dose", doses.assign(dose=doses.mg.map(f.format))) for f in ("{} mg", "week {}"))
    trends = gi.means(with_unit, "dose").contrast("polynomial")
    assert_same(trends, gi.means(glm("y ~ factor(mg)", doses), "mg").contrast("polynomial"))
    assert "Read its sign and its test" in flat(trends)
    bands = ["0-39", "40-79", "80-119", "120+"]
    banded = doses.assign(dose=pd.Categorical(np.repeat(bands, 2), sorted(bands), ordered=True))
    with pytest.raises(gi.GlmInteractError, match="alphabetical order"):
        gi.means(glm("y ~ dose", banded), "dose").contrast("polynomial")
    banded["dose"] = banded["dose"].cat.reorder_categories(bands)
    assert "equally spaced" in flat(gi.means(glm("y ~ dose", banded), "dose").contrast("polynomial"))
    ordered = gi.means(numbered, "dose", at={"dose": ["week 0", "week 1", "week 2"]}).contrast("polynomial")
    assert "equally spaced" in flat(ordered)


def test_weights_that_multiply_a_difference_say_so():
    means = gi.means(glm("z ~ A", DATA, "binomial"), "A")
    assert 'sum to 2 in "w"' in flat(means.contrast({"w": {"b": 1, "c": 1, "a": -2}}).exp())
    assert "positive weights" not in flat(means.contrast({"w": {"b": 0.5, "c": 0.5, "a": -1}}).exp())


def test_extrapolation_is_named_in_groups_that_are_coded_as_numbers():
    data = DATA.assign(old=(DATA.B == "v") * 1, age=DATA.x + 20 * (DATA.B == "v"))
    fit = glm("y ~ old * age", data)
    assert "is beyond the rows with old = 0" in flat(gi.means(fit, "old"))
    assert "Extrapolation" not in flat(gi.means(fit, "old", at={"old": 1, "age": 23}))


def test_an_option_that_would_change_nothing_is_not_passed_over():
    fit = glm("log(t) ~ A * B + x * w", DATA)
    assert "does not weight the levels of B" in flat(gi.means(fit, "A", weights="f"))
    assert "bias_adjust changes no geometric mean" in flat(gi.compare(fit, "B", bias_adjust=True).exp())
    with pytest.raises(gi.GlmInteractError, match="changes nothing on the link scale"):
        gi.compare(fit, "B", bias_adjust=True, scale="link")
    with pytest.raises(gi.GlmInteractError, match="contrast= is for factors"):
        gi.interaction(fit, "x", "w", contrast="polynomial")


def test_a_rate_has_no_odds():
    assert gi.compare(glm("z ~ B", DATA, "poisson"), "B", scale="odds_ratio").table["status"][0] == "ok"
    with pytest.raises(gi.GlmInteractError, match="Odds need a probability"):
        gi.compare(glm("z ~ B", DATA, "poisson", exposure="t"), "B", scale="odds_ratio")


def test_a_transform_names_its_rows_and_explains_a_failure():
    ratios = gi.compare(glm("z ~ A * B", DATA, "binomial"), "B", by="A", scale="ratio")
    assert ratios.transform(lambda rows: 1 - rows).table["quantity"].tolist() == ["a, v / u", "b, v / u", "c, v / u"]
    with pytest.raises(gi.GlmInteractError, match=r"KeyError.*\('a', 'v / u'\)"):
        ratios.transform(lambda rows: rows["d"])


@pytest.mark.parametrize("average", ["balanced", "counterfactual"])
def test_an_effect_stands_if_the_computed_column_cancels_from_it(average):
    data = DATA.assign(x2=DATA.x**2)
    made, written = (glm(f"z ~ B * x + w * x + {square}", data, "binomial") for square in ("x2", "I(x^2)"))
    options = {"scale": "link", "average": average}
    for ask in (
        lambda fit: gi.interaction(fit, "B", "x", **options),
        lambda fit: gi.interaction(fit, "x", "B", at={"x": [2, 4]}, **options),
        lambda fit: gi.compare(fit, "B", by="x", **options),
        lambda fit: gi.slopes(fit, "w", by="x", **options),
    ):
        assert_same(ask(made), ask(written), rtol=1e-6)
        assert ask(made).explain()
    regions = [gi.johnson_neyman(fit, "B", "x").table for fit in (made, written)]
    assert_same(*regions, ["low", "high"], rtol=1e-6)


def test_an_effect_is_withheld_if_the_computed_column_stays_in_it():
    data = DATA.assign(x2=DATA.x**2)
    fit = glm("z ~ B * x + x2", data, "binomial")
    for result in (
        gi.compare(fit, "B", by="x", scale="response"),
        gi.compare(glm("y ~ B * x + x2", data), "B", by="x", scale="ratio"),
        gi.interaction(fit, "B", "x", average="observed"),
        gi.interaction(glm("y ~ B * (x + x2)", data), "B", "x"),
        gi.means(fit, ["B", "x"]).contrast({"sum": {"u": 1, "v": 1}}, over="B"),
        gi.means(fit, ["B", "x"]).contrast(),
        gi.slopes(gi.pool([fit, fit]), "x"),
    ):
        assert set(result.table["status"]) == {"not_estimable"}


def test_a_group_that_is_also_differentiated_holds_no_product_still():
    data = DATA.assign(trt=(DATA.B == "v") * 1, product=lambda rows: rows.trt * rows.x)
    slopes = gi.slopes(glm("y ~ trt + x + product", data), "trt", by="trt", average="observed")
    assert set(slopes.table["status"]) == {"not_estimable"}


def test_an_average_of_geometric_means_is_not_called_the_geometric_mean():
    fit = glm("log(t) ~ A + x", DATA)
    assert "not the geometric mean of all" in flat(gi.means(fit, "A", average="observed"))
    assert "of all the points" not in flat(gi.means(fit, "A"))
    pooled = gi.means(fit, "A", average="observed").exp().table["estimate"]
    np.testing.assert_allclose(pooled, DATA.groupby("A")["t"].agg(stats.gmean))


@pytest.mark.parametrize(
    ("one", "other"),
    [("I(t^(1/2))", "sqrt(t)"), ("np.power(t, 0.5)", "sqrt(t)"), ("np.reciprocal(t)", "I(1/t)"), ("I(t^-1)", "I(1/t)")],
)
def test_a_transformed_response_is_known_however_it_is_spelled(one, other):
    assert_same(*(gi.means(glm(f"{left} ~ A", DATA), "A") for left in (one, other)))


def test_close_values_are_labelled_apart():
    fit = glm("y ~ x", DATA)
    assert gi.compare(fit, "x", at={"x": [3.0000001, 3.0000002]}).table["x"][0] == "3.0000002 - 3.0000001"
    assert gi.compare(fit, "x", at={"x": [2, 10 / 3]}).table["x"][0] == "3.33333 - 2"


def test_weights_on_a_ratio_scale_are_said_to_apply_to_logarithms():
    fit = glm("z ~ A", DATA, "binomial")
    planned = gi.compare(fit, "A", contrast={"any": {"a": -1, "b": 0.5, "c": 0.5}}, scale="ratio")
    assert "apply to the logarithms" in flat(planned)
    assert "over the geometric mean of all" in flat(gi.compare(fit, "A", contrast="effect", scale="ratio"))


def test_an_adjustment_that_changes_nothing_says_so():
    fit = glm("y ~ A * B", DATA)
    assert "within each combination of A, and each has one row" in flat(gi.compare(fit, "B", by="A", adjust="holm"))
    assert "one row" not in flat(gi.compare(fit, "A", by="B", adjust="holm"))


def test_a_number_needed_to_treat_has_the_reciprocals_of_the_differences_ends():
    counts = D({"arm": ["c", "t", "c", "t"], "sex": list("ffmm"), "s": [77, 75, 91, 48], "n": [149, 163, 166, 141]})
    effects = gi.compare(glm("cbind(s, n - s) ~ arm * sex", counts, "binomial"), "arm", by="sex", scale="response")
    needed, ends = effects.transform(lambda rows: -1 / rows).table, effects.table[["conf_low", "conf_high"]]
    np.testing.assert_allclose(needed.loc[1, ["conf_low", "conf_high"]].astype(float), -1 / ends.loc[1], rtol=1e-4)
    assert needed["conf_high"][0] == np.inf
    assert needed["p_value"].isna().all()  # no number needed to treat is 0, so that has no test


@pytest.mark.parametrize("chosen", [[1], [0], [1, 0]])
def test_a_group_coded_as_a_number_keeps_its_own_rows_when_at_names_it(chosen):
    fit = glm("z ~ high * B + x", DATA.assign(high=(DATA.x + DATA.w > 3) * 1), "binomial")
    options = {"by": "high", "average": "observed", "scale": "response", **CLASSICAL}
    for ask in (gi.means, lambda fit, **options: gi.compare(fit, "B", **options)):
        assert_same(ask(fit, at={"high": chosen}, **options), ask(fit, **options).table.iloc[chosen])


@pytest.mark.filterwarnings("ignore::glminteract.DesignWarning")
def test_a_ratio_over_a_mean_on_the_edge_has_no_number():
    counts = pd.DataFrame({"g": list("abcd"), "e": [0, 0, 5, 10], "n": 20})
    fit = gi.glm("cbind(e, n - e) ~ g", counts, "binomial", link="identity")
    ratios = gi.compare(fit, "g", scale="ratio").table.set_index("g")
    assert ratios.loc["d / c", "estimate"] == pytest.approx(2)
    assert set(ratios.drop("d / c")["status"]) == {"not_estimable"}


def test_a_reference_may_name_its_factor_in_every_function():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"dose": np.tile([1, 2, 3], 20), "B": np.repeat(["u", "v"], 30), "y": rng.normal(size=60)})
    fit = gi.glm("y ~ factor(dose) * B", data)
    means = gi.means(fit, ["dose", "B"])
    for ask in (
        lambda reference: gi.compare(fit, "dose", reference=reference),
        lambda reference: means.contrast("reference", over="dose", reference=reference),
        lambda reference: gi.subgroups("y ~ factor(dose)", data, "dose", "B", reference=reference),
    ):
        for name in "dose", "factor(dose)":
            pd.testing.assert_frame_equal(ask({name: 2}).table, ask(2).table)
        with pytest.raises(gi.GlmInteractError, match="Unknown .*'B'"):
            ask({"B": "v"})
    for named, cell in ({"B": "v", "dose": 2}, (2, "v")), ({"B": "v"}, (1, "v")):
        pd.testing.assert_frame_equal(*(means.contrast("reference", reference=each).table for each in (named, cell)))


def test_weights_by_level_are_refused_with_a_recipe_that_standardises(data):
    standard = {"a": 0.7, "b": 0.2, "c": 0.1}
    fit = glm("k ~ A * B", data, "poisson", exposure="t")
    with pytest.raises(gi.GlmInteractError, match="not a dict by level"):
        gi.means(fit, "B", weights=standard)
    shares = data.A.map(standard) / data.groupby("A")["A"].transform("size")
    rates = gi.means(fit, "B", scale="response", average="counterfactual", weights=shares)
    cells = data.groupby(["B", "A"])[["k", "t"]].sum()
    np.testing.assert_allclose(rates.table["estimate"], (cells.k / cells.t).unstack() @ list(standard.values()))
