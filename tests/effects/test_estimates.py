"""Means, slopes, contrasts and their tests."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.anova import anova_lm

import glminteract as gi
from tests.data import assert_same, glm, public, without_cell, zero_cell


@pytest.fixture
def logistic(data):
    return gi.glm("z ~ A * B + A * x + x:w + w", data, "binomial")


def estimates(result):
    return result.table["estimate"].to_numpy()


def test_the_table_has_its_columns_in_order(logistic):
    tail = [
        "scale",
        "estimate",
        "std_error",
        "statistic",
        "df",
        "p_value",
        "p_adjusted",
        "conf_low",
        "conf_high",
        "status",
        "reason",
    ]
    assert list(gi.interaction(logistic, "A", "x", by="B").table) == ["B", "A", *tail]
    assert list(gi.means(logistic).table) == [name for name in tail if name != "p_adjusted"]


def test_a_number_in_by_takes_its_default_values(data):
    fit = gi.glm("y ~ x * z", data)
    assert gi.means(fit, "x").table["x"].tolist() == pytest.approx(data.x.mean() + data.x.std() * np.array([-1, 0, 1]))
    observed = gi.means(fit, "z", average="observed").table
    assert observed["z"].tolist() == [0, 1] and observed["estimate"].tolist() == pytest.approx(
        data.groupby("z")["y"].mean().tolist()
    )


@pytest.mark.parametrize("average", ["balanced", "observed", "counterfactual"])
def test_values_in_at_are_averaged_or_chosen(logistic, average):
    each = estimates(gi.means(logistic, ["A", "x"], at={"x": [1, 4]}, average=average))
    np.testing.assert_allclose(
        estimates(gi.means(logistic, "A", at={"x": [1, 4]}, average=average)), each.reshape(-1, 2).mean(axis=1)
    )
    chosen = gi.means(logistic, "A", at={"A": ["c", "a"]}, average=average)
    assert_same(chosen, gi.means(logistic, "A", average=average).table.query("A != 'b'"))


def test_an_observed_group_without_rows_is_not_estimable(data):
    table = gi.means(gi.glm("z ~ A + B", without_cell(data), "binomial"), ["A", "B"], average="observed").table
    assert table["reason"].tolist() == ([""] * 5 + ["no rows with A = c and B = v"]) * 2


def test_an_offset_can_be_set(data):
    fit = gi.glm("k ~ A", data, "poisson", exposure="t")
    rates = estimates(gi.means(fit, "A", scale="response"))
    np.testing.assert_allclose(estimates(gi.means(fit, "A", scale="response", offset=np.log(1000))), 1000 * rates)
    np.testing.assert_allclose(
        estimates(gi.means(fit, "A", scale="link", offset="observed")), np.log(rates) + np.log(data.t).mean()
    )


def test_df_and_cov_override_the_fits(data):
    plain, robust = gi.glm("y ~ A * x", data), gi.glm("y ~ A * x", data, cluster="g", cov_type="HC1")
    assert_same(gi.slopes(plain, "x", "A", cov=robust.cov_params(), df=29), gi.slopes(robust, "x", "A"))
    assert_same(gi.anova(plain, cov=robust.cov_params(), df=29), gi.anova(robust), ["statistic", "p_value"])
    assert (
        gi.means(robust).table["df"][0] == 29
        and gi.means(gi.glm("k ~ A", data, "poisson", cluster="g"), inference="classical").table["df"][0] == np.inf
    )


@pytest.mark.parametrize("link", ["inverse", "inverse_squared", "log"])
def test_an_interval_for_a_mean_stays_in_range(link):
    fit = gi.glm("y ~ 1", {"y": [0.1, 0.2, 9.0]}, "gamma", link=link)
    low, mean, high = gi.means(fit, scale="response").table.loc[0, ["conf_low", "estimate", "conf_high"]]
    assert 0 < low < mean == pytest.approx(3.1) and (high == np.inf) == (link != "log")


def test_a_point_outside_the_links_range_is_not_estimable(data):
    table = gi.means(gi.glm("k ~ x", data, "poisson", link="sqrt"), "x", at={"x": [-99, 3]}, scale="response").table
    assert table["status"].tolist() == ["not_estimable", "ok"] and "range of the sqrt link" in table["reason"][0]


def test_two_undetermined_means_never_cancel(data):
    data = data[~((data.A != "a") & (data.B == "v"))]
    fit = glm("z ~ A * B", data, "binomial")
    assert gi.interaction(fit, "A", "B", scale="response").table["status"].eq("not_estimable").all()
    with pytest.raises(gi.GlmInteractError, match="Nothing in this hypothesis is estimable: no rows with"):
        gi.interaction(fit, "A", "B").joint_test()


def test_a_separated_average_has_its_limit(data):
    data = zero_cell(data, "z")
    fit = glm("z ~ A * B + x", data, "binomial")
    table = gi.means(fit, "A", scale="response", average="observed").table
    np.testing.assert_allclose(table["estimate"], data.groupby("A")["z"].mean())
    assert table["status"].tolist() == ["ok", "ok", "separated"]
    slopes = gi.slopes(fit, "x", by=["A", "B"]).table.query("A == 'c' and B == 'v'")
    assert slopes["status"].tolist() == ["ok", "separated"] and slopes["estimate"].iloc[1] == 0
    assert (
        gi.interaction(fit, "A", "B", inference="classical").joint_test().table["status"].tolist() == ["separated"] * 2
    )
    assert estimates(gi.interaction(fit, "A", "B").exp())[1:].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("method", "labels", "weights"),
    [
        ("pairwise", ["b - a", "c - a", "c - b"], [[-1, 1, 0], [-1, 0, 1], [0, -1, 1]]),
        ("reference", ["b - a", "c - a"], [[-1, 1, 0], [-1, 0, 1]]),
        ("consecutive", ["b - a", "c - b"], [[-1, 1, 0], [0, -1, 1]]),
        ("polynomial", ["linear", "quadratic"], [[-1, 0, 1], [1, -2, 1]]),
        ("effect", ["a - mean", "b - mean", "c - mean"], np.eye(3) - 1 / 3),
        ({"rest": {"a": -1, "b": 0.5, "c": 0.5}}, ["rest"], [[-1, 0.5, 0.5]]),
    ],
)
def test_each_contrast_has_its_weights(logistic, method, labels, weights):
    means = gi.means(logistic, "A", scale="response")
    result, weights = means.contrast(method), np.array(weights)
    assert result.table["A"].tolist() == labels
    np.testing.assert_allclose(estimates(result), weights @ estimates(means))
    np.testing.assert_allclose(result.cov(), weights @ means.cov().to_numpy() @ weights.T, atol=1e-15)


def test_polynomials_are_the_tabled_whole_numbers():
    model = gi.from_coefficients("~ 0 + A", [0, 0, 0, 0, 1], levels={"A": range(5)})
    assert estimates(gi.means(model, "A").contrast("polynomial")).tolist() == [2, 2, 1, 1]


def test_contrasts_chain_and_take_any_reference(logistic):
    chained = gi.means(logistic, ["A", "B"]).contrast("consecutive", over="A").contrast(over="B")
    assert_same(chained, gi.interaction(logistic, "A", "B", contrast={"A": "consecutive"}))
    twice = gi.means(logistic, "A", scale="link").contrast("consecutive").contrast()
    assert twice.table["A"].tolist() == ["(c - b) - (b - a)"] and twice.exp().table["A"].tolist() == [
        "(c / b) / (b / a)"
    ]
    assert gi.means(logistic, "A").contrast("reference", reference="b").table["A"][:2].tolist() == ["a - b", "c - b"]
    assert gi.means(logistic, ["A", "B"]).contrast().table["contrast"][0] == "(a, v) - (a, u)"
    planned = gi.interaction(logistic, "A", "x", contrast={"late": {"c": 1, "b": -1}})
    assert_same(planned, gi.interaction(logistic, "A", "x").table[2::3])


def test_numbers_interact_to_any_order(data):
    fit = gi.glm("y ~ A * x * w * t", data)
    assert estimates(gi.interaction(fit, "x", "w", "t", by="A"))[0] == pytest.approx(fit.params["x:w:t"])
    assert estimates(gi.interaction(fit, "A", "x", "w", "t"))[0] == pytest.approx(fit.params["A[T.b]:x:w:t"])
    assert gi.interaction(gi.glm("y ~ log(x) + log(t)", data), "x", "t").table["status"][0] == "fixed"
    assert gi.slopes(gi.glm("y ~ scale(x)", data), "x", by="x").contrast().table["status"].eq("fixed").all()


def test_tukey_counts_only_the_estimable_means(data):
    table = gi.means(glm("y ~ A * B", without_cell(data)), ["A", "B"]).contrast(over="A").table
    assert table["p_adjusted"][3] == pytest.approx(table["p_value"][3])
    assert table["p_adjusted"][0] == pytest.approx(
        stats.studentized_range.sf(abs(table["statistic"][0]) * 2**0.5, 3, table["df"][0])
    )


def test_exp_knows_a_logged_response(data):
    ratio = np.exp(np.log(data.positive).groupby(data.B).mean().diff().iloc[1])
    for formula in ("log(positive) ~ B", "log2(positive) ~ B", "np.log10(positive) ~ B"):
        assert estimates(gi.means(gi.glm(formula, data), "B").contrast().exp()) == pytest.approx([ratio])
    result = gi.means(gi.glm("logged ~ B", data.assign(logged=np.log2(data.positive))), "B").contrast().exp(base=2)
    assert estimates(result) == pytest.approx([ratio]) and result.table["B"][0] == "v / u"
    assert result.cov().iloc[0, 0] == pytest.approx(result.table["std_error"][0] ** 2)


def test_tests_against_a_value_a_side_and_a_threshold(data):
    slope = gi.slopes(gi.glm("z ~ x", data, "binomial"), "x", scale="link")
    b, se = slope.table.loc[0, ["estimate", "std_error"]]
    assert slope.test(null=0.2).table["p_value"][0] == pytest.approx(2 * stats.norm.sf(abs(b - 0.2) / se))
    assert slope.test(threshold=0.1).table["p_value"][0] == pytest.approx(
        stats.norm.sf((b - 0.1) / se) + stats.norm.sf((b + 0.1) / se)
    )
    greater, less = (slope.test(null=0.1, alternative=side).table.iloc[0] for side in ("greater", "less"))
    assert greater["p_value"] == pytest.approx(stats.norm.sf((b - 0.1) / se)) == pytest.approx(1 - less["p_value"])
    assert (
        greater[["conf_low", "conf_high"]].tolist() == pytest.approx([b - 1.6448536 * se, np.inf])
        and less["conf_low"] == -np.inf
    )
    assert_same(slope.exp().test(null=1.2, threshold=1.1), slope.test(null=np.log(1.2), threshold=np.log(1.1)).exp())


@pytest.mark.parametrize(("response", "family"), [("z", "binomial"), ("positive", "gamma")])
def test_a_test_of_a_mean_agrees_with_its_interval(data, response, family):
    mean = gi.means(gi.glm(f"{response} ~ A", data, family), scale="response")
    low = mean.table["conf_low"][0]
    assert mean.test(null=low).table["p_value"][0] == pytest.approx(0.05)
    assert mean.test(null=low, alternative="greater").table["p_value"][0] == pytest.approx(0.025)
    assert mean.test(null=0).table["statistic"][0] == pytest.approx(
        mean.table["estimate"][0] / mean.table["std_error"][0]
    )


def test_a_default_tukey_gives_way_to_holm_for_a_threshold(logistic):
    assert "Holm" in repr(gi.means(logistic, "A").contrast().test(threshold=0.1))


def test_a_joint_test_has_its_true_df(data, logistic):
    joint = gi.interaction(logistic, "A", "B").joint_test()
    assert joint["df"].tolist() == [2, 2] and len(joint) == 2
    assert joint["statistic"][0] == pytest.approx(
        logistic.wald_test("A[T.b]:B[T.v], A[T.c]:B[T.v]", scalar=True).statistic
    )
    assert gi.means(logistic, ["A", "B"]).contrast(over="A").joint_test()["B"].tolist() == ["u", "v"] * 2
    assert gi.slopes(logistic, "x", by="A", scale="link").joint_test()["df"].tolist() == [3]
    gap = gi.means(glm("z ~ A * B", without_cell(data), "binomial"), ["A", "B"]).contrast("effect", over="A")
    assert gap.joint_test()["df"].tolist() == [2, 1, 2, 1]
    assert gi.interaction(gi.glm("z ~ A + B", data, "binomial"), "A", "B").joint_test()["status"].tolist() == [
        "fixed",
        "ok",
    ]
    assert gi.slopes(logistic, "x", by="A").test(null=0.1).joint_test(by="A")["p_value"].tolist() == pytest.approx(
        gi.slopes(logistic, "x", by="A").test(null=0.1).table["p_value"].tolist()
    )


@pytest.mark.parametrize(
    ("codings", "terms"),
    [
        ({"A": "sum", "B": {"reference": "v"}}, "C(A, Sum) * C(B, Treatment('v')) + C(A, Sum) * bs(x, df=3)"),
        ({"A": "helmert"}, "C(A, Helmert) * B + C(A, Helmert) * bs(x, df=3)"),
        ({"A": [[1, 0], [2, 1], [0, 5]]}, "C(A, [[1, 0], [2, 1], [0, 5]]) * (B + bs(x, df=3))"),
    ],
)
@pytest.mark.parametrize("intercept", ["1", "0"])
def test_recoding_gives_the_coefficients_of_a_refit(data, codings, terms, intercept):
    table = gi.recode(gi.glm(f"y ~ {intercept} + A * B + A * bs(x, df=3)", data), codings).table
    expected = gi.glm(f"y ~ {intercept} + {terms}", data)
    np.testing.assert_allclose(table[["estimate", "std_error"]].T, [expected.params, expected.bse], rtol=1e-9)


def test_recoding_around_an_empty_cell(data):
    table = gi.recode(glm("y ~ A * B", without_cell(data)), {"A": {"reference": "c"}}).table.set_index("coefficient")
    assert table.index[table["status"] == "not_estimable"].tolist() == ["B[T.v]", "A[T.a]:B[T.v]", "A[T.b]:B[T.v]"]


def test_additive_interaction_follows_its_definitions(data):
    fit = gi.glm("k ~ A * z", data, "poisson")
    rates = data.groupby(["A", "z"])["k"].mean()
    r10, r01, r11 = rates[[("c", 0), ("a", 1), ("c", 1)]] / rates["a", 0]
    table = gi.additive_interaction(fit, "A", "z").table.query("A == 'c - a'")
    assert table["estimate"].tolist() == pytest.approx(
        [r11 - r10 - r01 + 1, (r11 - r10 - r01 + 1) / r11, (r11 - 1) / (r10 + r01 - 2)]
    )
    fit = gi.glm("low ~ smoke * ui + lwt", public("birthwt"), "binomial")
    births = gi.additive_interaction(fit, "smoke", "ui", inference="classical")
    index = births.table.iloc[2]
    assert index["conf_low"] == pytest.approx(
        index["estimate"] * np.exp(-1.959964 * index["std_error"] / index["estimate"])
    )
    assert "Odds ratios stand in" in repr(births) and "estimated below 1" not in repr(births)
    assert "estimated below 1" in repr(
        gi.additive_interaction(gi.glm("low ~ I(smoke < 1) * ui", public("birthwt"), "binomial"), "smoke", "ui")
    )


def test_additive_interaction_withholds_what_it_cannot_know(data):
    table = gi.additive_interaction(glm("k ~ A * B", without_cell(data), "poisson"), "A", "B").table
    assert table["reason"].tolist() == [""] * 3 + ["no rows with A = c and B = v"] * 3


def test_type_2_tests_are_comparisons_of_nested_fits(data):
    formula = "y ~ A * B + A * x + w"
    expected = anova_lm(smf.ols(formula, data).fit(), typ=2)
    for test in ("f", "wald"):
        for fit in (gi.glm(formula, data), gi.glm(formula + " - 1", data)):
            table = gi.anova(fit, test=test).table.set_index("term")
            np.testing.assert_allclose(table["statistic"], expected["F"][table.index])


def test_a_type_3_likelihood_ratio_is_a_refit_without_the_sum_coded_columns(data):
    data["x"] -= data.x.mean()
    full = smf.poisson("k ~ C(A, Sum) * C(B, Sum) + C(A, Sum) * x", data).fit(disp=0)
    without_a = type(full.model)(data.k, np.delete(full.model.exog, [1, 2], axis=1)).fit(disp=0)
    table = gi.anova(
        gi.glm("k ~ A * B + A * x", data.assign(x=data.x + 9), "poisson"), type=3, inference="classical"
    ).table
    assert table["statistic"][0] == pytest.approx(2 * (full.llf - without_a.llf))


def test_a_term_with_nothing_estimable_says_why(data):
    table = gi.anova(glm("y ~ A + S", data.assign(S=data.A + data.B))).table
    assert table[["df", "status", "reason"]].iloc[0].tolist() == [0, "not_estimable", "S is nested in A"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: gi.means(fit, "t"), "Unknown variable 't'.*Only these are in the model"),
        (lambda fit: gi.means(fit, ["A", "A"]), "twice"),
        (lambda fit: gi.means(fit, at=[1]), "must be a dict"),
        (lambda fit: gi.means(fit, at={"x": np.nan}), "none missing"),
        (lambda fit: gi.means(fit, at={"x": "high"}), "x must be numbers"),
        (lambda fit: gi.means(fit, scale="logit"), "Unknown scale"),
        (lambda fit: gi.means(fit, average="mean"), "Unknown average"),
        (lambda fit: gi.means(fit, offset="mean"), "offset must be"),
        (lambda fit: gi.means(fit, level=95), "between 0 and 1"),
        (lambda fit: gi.means(fit, df=0), "df must be"),
        (lambda fit: gi.means(fit, ["x", "w"], at=dict.fromkeys("xw", range(2000))), "estimates; the limit"),
        (lambda fit: gi.means(fit, "x", at={"x": range(2000)}).contrast(), "estimates; the limit"),
        (lambda fit: gi.slopes(fit, "A"), "no slope"),
        (lambda fit: gi.interaction(fit, "A"), "two or more"),
        (lambda fit: gi.interaction(fit, "A", "t"), "Unknown variable 't'"),
        (lambda fit: gi.interaction(fit, "A", "B", by="A"), "both contrasted and in by"),
        (lambda fit: gi.interaction(fit, "A", "B", contrast={"C": "effect"}), "Unknown factor"),
        (lambda fit: gi.interaction(fit, "A", "B", contrast="reference", adjust="tukey"), "all pairs"),
        (lambda fit: gi.means(fit).contrast(), "no variable to contrast"),
        (lambda fit: gi.means(fit, "A").contrast(over="B"), "Unknown variable for over"),
        (lambda fit: gi.means(fit, "A", at={"A": "a"}).contrast(), "two or more"),
        (lambda fit: gi.means(fit, "A").contrast("pairs"), "Did you mean 'pairwise'"),
        (lambda fit: gi.means(fit, "A").contrast(reference="b"), "belongs with"),
        (lambda fit: gi.means(fit, ["A", "B"]).contrast("polynomial"), "one ordered variable"),
        (lambda fit: gi.means(fit, "A").contrast({"d": {"d": 1}}), "Unknown level of A 'd'"),
        (lambda fit: gi.means(fit, "A").contrast({"d": [1, -1, 0]}), "weights by level"),
        (lambda fit: gi.means(fit, "A").contrast({"d": {"a": 0}}), "no weight but 0"),
        (lambda fit: gi.means(fit, "A").contrast({}), "No contrast"),
        (lambda fit: gi.means(fit, ["A", "B"]).contrast({"d": {"a": 1}}), "must be a tuple"),
        (lambda fit: gi.means(fit, "A").contrast(adjust="tukey").test(threshold=1), "threshold"),
        (lambda fit: gi.means(fit, "A").test(threshold=-1), "0 or more"),
        (lambda fit: gi.means(fit, "A").test(alternative="less").joint_test(), "two-sided"),
        (lambda fit: gi.means(fit, "A").exp().test(threshold=0.5), "factor of 1 or more"),
        (lambda fit: gi.means(fit, scale="response").exp(), "link scale"),
        (lambda fit: gi.means(fit).exp(base=2), "Leave out base"),
        (lambda fit: gi.means(fit).exp(base=0), "above 1"),
        (lambda fit: gi.means(fit).top(0), "whole number"),
        (lambda fit: gi.anova(fit, type=1), "Unknown type"),
        (lambda fit: gi.anova(fit, test="lr", df=3), "describe a Wald test"),
        (lambda fit: gi.recode(fit, "sum"), "must be a dict"),
        (lambda fit: gi.recode(fit, {"x": "sum"}), "only a factor"),
        (lambda fit: gi.recode(fit, {"A": np.eye(3)}), "needs 2 columns"),
        (lambda fit: gi.additive_interaction(fit, "A", "x"), "unexposed and exposed"),
    ],
)
def test_a_bad_request_is_explained(logistic, call, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        call(logistic)


def test_a_scale_without_logarithms_is_refused(data):
    fit = gi.glm("y ~ A * B", data)
    with pytest.raises(gi.GlmInteractError, match="give its base"):
        gi.means(fit, "A").exp()
    with pytest.raises(gi.GlmInteractError, match="log or logit"):
        gi.additive_interaction(fit, "A", "B")
