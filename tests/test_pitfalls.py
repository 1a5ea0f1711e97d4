"""Small inputs on which common tools give a wrong answer, for gi.glm and for statsmodels' fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import glminteract as gi
from tests.data import assert_same, fit_with, glm, public, quiet, using, without_cell, zero_cell


def kinds(fit):
    return [finding.kind for finding in gi.audit(fit).findings if not finding.is_advice]


@pytest.mark.parametrize("a", "abc")
@pytest.mark.parametrize("b", "uv")
def test_an_empty_cell_is_not_estimable_under_any_reference(fitter, data, a, b):
    data = without_cell(data)
    fit = fit_with(fitter, f"y ~ C(A, Treatment('{a}')) * C(B, Treatment('{b}'))", data)
    cells = gi.means(fit, ["A", "B"]).table
    assert cells["status"].tolist() == ["ok"] * 5 + ["not_estimable"]
    assert cells["reason"].iloc[-1] == "no rows with A = c and B = v"
    assert cells.iloc[-1][["estimate", "std_error", "df", "p_value", "conf_low"]].isna().all()
    np.testing.assert_allclose(cells["estimate"][:5], data.groupby(["A", "B"])["y"].mean())
    assert gi.means(fit, "A").table["status"].tolist() == ["ok", "ok", "not_estimable"]
    assert gi.anova(fit).table["df"].tolist() == [2, 1, 1]


@pytest.mark.parametrize("options", [{"cov_type": "HC0"}, {"cov_type": "HC1"}, {"cov_type": "HC3"}, {"cluster": "g"}])
def test_robust_errors_beside_an_empty_cell_are_those_of_a_full_rank_fit(fitter, data, options):
    data = without_cell(data).assign(cell=lambda d: d.A + d.B)
    if fitter == "gi":
        fit = glm("y ~ A * B", data, **options)
    else:
        keywords = options if "cov_type" in options else {"cov_type": "cluster", "cov_kwds": {"groups": data.g}}
        with using(fitter):
            fit = smf.ols("y ~ A * B", data).fit(**keywords)
    keywords = options if "cov_type" in options else {"cov_type": "cluster", "cov_kwds": {"groups": data.g}}
    expected = smf.ols("y ~ 0 + cell", data).fit(**keywords).bse
    np.testing.assert_allclose(
        gi.means(fit, ["A", "B"], inference="classical").table["std_error"][:5], expected, rtol=1e-9
    )


def test_a_number_constant_in_a_level_has_no_slope_there(fitter, data):
    data.loc[data.A == "b", "x"] = 2.7
    fit = fit_with(fitter, "y ~ A * x", data)
    slopes = gi.slopes(fit, "x", by="A").table
    assert slopes["reason"].tolist() == ["", "x is constant where A = b", ""]
    assert slopes["estimate"][0] == pytest.approx(np.polyfit(*data[data.A == "a"][["x", "y"]].T.to_numpy(), 1)[0])
    assert kinds(fit) == ["constant_in_level"]
    assert gi.means(fit, "A", at={"x": 2.7}).table["estimate"][1] == pytest.approx(data.y[data.A == "b"].mean())


@pytest.mark.parametrize(("column", "family"), [("z", "binomial"), ("k", "poisson")])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_a_cell_of_zeros_is_separated_and_the_rest_stands(fitter, data, column, family, cov_type):
    fit = fit_with(fitter, f"{column} ~ A * B + x", zero_cell(data, column), family, cov_type=cov_type)
    table = gi.means(fit, ["A", "B"], at={"x": 3}, inference="classical").table
    rest = gi.means(
        glm(f"{column} ~ A * B + x", without_cell(data), family, cov_type=cov_type),
        ["A", "B"],
        at={"x": 3},
        inference="classical",
    ).table
    lost = table[table["status"] != "ok"]
    assert lost["status"].tolist() == ["separated"] * 2
    assert lost["estimate"].tolist() == [-np.inf, 0]
    assert lost[["std_error", "p_value", "conf_low"]].isna().all().all()
    assert set(lost["reason"]) == {f"{column} is all zeros where A = c and B = v"}
    assert_same(table.drop(lost.index), rest.drop(lost.index))


def test_the_likelihood_ratio_test_stands_under_separation(fitter, data):
    data = zero_cell(data, "k")
    fit = fit_with(fitter, "k ~ A * B", data, "poisson")
    small, full = (fit_with("patsy", formula, data, "poisson").deviance for formula in ("k ~ A + B", "k ~ A * B"))
    assert gi.anova(fit, inference="classical").table["statistic"].iloc[-1] == pytest.approx(small - full, rel=1e-9)
    wald = gi.anova(fit, test="wald").table.iloc[-1]
    assert wald["status"] == "separated" and np.isnan(wald["p_value"])


def test_uniquely_named_nested_levels(fitter, data):
    named = data.assign(S=data.A + data.B)
    fit = fit_with(fitter, "y ~ A + A:S", named)
    audit = gi.audit(fit)
    assert audit.terms["estimable_df"].tolist() == gi.anova(fit).table["df"].tolist() == [2, 3]
    assert [finding.kind for finding in audit.findings] == ["nested"]
    assert "S is nested in A" in audit.findings[0].message and audit.missing_cells.empty
    assert_same(gi.means(fit, "A"), gi.means(glm("y ~ A + A:B", data), "A"))
    assert_same(gi.means(fit, "S"), gi.means(glm("y ~ A + A:B", data), ["A", "B"]))


@pytest.mark.parametrize("emptied", [False, True])
def test_a_level_without_rows_is_dropped(fitter, data, emptied):
    plain = data[data.A != "a"]
    data = data.assign(A=pd.Categorical(data.A))
    data = data.assign(x=data.x.where(data.A != "a")) if emptied else data[data.A != "a"]
    fit = fit_with(fitter, "y ~ A * x", data)
    assert_same(gi.interaction(fit, "A", "x"), gi.interaction(glm("y ~ A * x", plain), "A", "x"))
    assert gi.means(fit, "A").table["A"].tolist() == ["b", "c"]
    assert_same(gi.anova(fit), gi.anova(glm("y ~ A * x", plain)), ["statistic", "df"])


CHANGES_OF_UNIT = {
    "timestamp": lambda d: 1.7e12 + 8.64e7 * d.x,
    "tiny": lambda d: 1e-6 * d.x,
    "tinier": lambda d: 1e-30 * d.x,
    "offset": lambda d: 1e8 + d.x,
    "per level": lambda d: d.x + 1e6 * d.A.map({"a": 1, "b": 2, "c": 3}),
}


@pytest.mark.parametrize("change", CHANGES_OF_UNIT)
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("z", "binomial")])
def test_units_and_offsets_change_no_rank_and_no_statistic(fitter, data, change, response, family):
    formula = f"{response} ~ A * x"
    fit, plain = (fit_with(fitter, formula, data.assign(x=CHANGES_OF_UNIT[change]), family), glm(formula, data, family))
    with quiet():
        assert gi.audit(fit).rank == 6
    assert_same(
        gi.interaction(fit, "A", "x", scale="link"), gi.interaction(plain, "A", "x", scale="link"), ["statistic"], 1e-6
    )
    assert_same(*(gi.slopes(each, "x", "A", average="observed") for each in (fit, plain)), ["statistic"], 1e-6)
    assert_same(*(gi.anova(each, test="wald").table[2:] for each in (fit, plain)), ["statistic", "df"], 1e-6)


def test_a_statsmodels_fit_that_went_wrong_says_so(engine, data):
    fit = fit_with(engine, "y ~ A * x", data.assign(x=1e-30 * data.x))
    with pytest.warns(gi.DesignWarning, match="use gi.glm"):
        assert "gi.glm" in repr(gi.slopes(fit, "x", by="A"))


def test_a_slope_through_a_log_in_tiny_units(fitter, data):
    tiny = gi.slopes(fit_with(fitter, "y ~ A * np.log(x)", data.assign(x=1e-6 * data.x)), "x", by="A")
    assert_same(tiny, gi.slopes(glm("y ~ A * log(x)", data), "x", by="A"), ["statistic"])


def test_near_collinear_numbers_keep_their_digits(fitter, data):
    data["x2"] = data.x + 1e-6 * data.w
    exact = glm("y ~ A + x + gap", data.assign(gap=data.x2 - data.x))
    table = gi.slopes(fit_with(fitter, "y ~ A + x + x2", data), "x2").table
    np.testing.assert_allclose(
        table.loc[0, ["estimate", "std_error"]].astype(float), [exact.params["gap"], exact.bse["gap"]], rtol=1e-8
    )


def standardized(values):
    return (values - values.mean()) / values.std()


@pytest.mark.parametrize("term", ["I(x - x.mean())", "scale(x)", "center(x)", "I(x / np.std(x))"])
def test_training_constants_are_frozen(fitter, data, term):
    with using("patsy" if fitter == "gi" else fitter):
        fit = gi.glm(f"y ~ A * {term}", data) if fitter == "gi" else smf.ols(f"y ~ A * {term}", data).fit()
    plain = glm("y ~ A * x", data)
    assert_same(gi.slopes(fit, "x", by="A"), gi.slopes(plain, "x", by="A"))
    assert_same(*(gi.means(each, ["A", "x"], at={"x": [1, 9]}) for each in (fit, plain)))


def test_a_function_of_the_other_rows_is_never_guessed_at(data):
    with pytest.raises(gi.GlmInteractError, match=r"depends on the other rows.*Write scale\(\)"):
        gi.slopes(gi.glm("y ~ A * standardized(x)", data), "x", by="A")


def test_one_slope_runs_through_all_terms(fitter, data):
    fit = fit_with(fitter, "z ~ A * x + I(x**2)", data, "binomial")
    with using("patsy" if fitter == "gi" else fitter):
        rise = fit.predict(data.assign(x=data.x + 1e-5)) - fit.predict(data.assign(x=data.x - 1e-5))
    slope = gi.slopes(fit, "x", scale="response", average="observed").table["estimate"][0]
    assert slope == pytest.approx(rise.mean() / 2e-5, rel=1e-7)


def test_a_slope_at_the_end_of_a_spline_is_one_sided(fitter, data):
    ends = {"x": [data.x.min(), data.x.max()]}
    spline = fit_with(fitter, "y ~ bs(x, df=3)", data)
    assert_same(
        gi.slopes(spline, "x", by="x", at=ends), gi.slopes(glm("y ~ x + I(x^2) + I(x^3)", data), "x", by="x", at=ends)
    )
    with pytest.raises(gi.GlmInteractError, match=r"bs\(x, df=3\)"):
        gi.slopes(spline, "x", at={"x": 6})


def test_an_additive_model_fixes_the_interaction_on_the_link_scale_only(fitter, data):
    table = gi.interaction(fit_with(fitter, "z ~ A + B + np.log(x)", data, "binomial"), "A", "B").table
    assert table["status"].tolist() == ["fixed"] * 3 + ["ok"] * 3
    assert (table["estimate"][:3] == 0).all() and table["p_value"][:3].isna().all()
    assert (table["estimate"][3:] != 0).all() and table["p_value"][3:].notna().all()


@pytest.mark.parametrize("test", ["lr", "f", "wald"])
def test_type_3_tests_hold_under_any_coding(fitter, data, test):
    tables = [
        gi.anova(fit_with(fitter, formula, data, "poisson"), type=3, test=test)
        for formula in ("k ~ A * B + A * x", "k ~ C(A, Sum) * C(B, Helmert) + C(A, Sum) * x", "k ~ 0 + A * B + A * x")
    ]
    assert_same(tables[0], tables[1], ["statistic", "df"])
    assert_same(tables[0], tables[2], ["statistic", "df"])


def test_an_exposure_gives_one_mean_however_it_is_written(fitter, data):
    data["log_t"] = np.log(data.t)
    rates = data.groupby("A")["k"].sum() / data.groupby("A")["t"].sum()
    fits = [fit_with(fitter, "k ~ A", data, "poisson", **side) for side in ({"exposure": "t"}, {"offset": "log_t"})]
    names = ["t" if fitter == "gi" else "exposure", "exposure", "exposure"]
    for fit, name in zip([*fits, glm("k ~ A + offset(log(t))", data, "poisson")], names, strict=True):
        means = gi.means(fit, "A", scale="response")
        np.testing.assert_allclose(means.table["estimate"], rates)
        assert f"per unit of {name}" in repr(means)
        observed = gi.means(fit, "A", scale="response", average="observed", offset="observed")
        np.testing.assert_allclose(observed.table["estimate"], data.groupby("A")["k"].mean())


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cov_type": "HC3"}, {"cluster": "g"}])
@pytest.mark.parametrize(("formula", "family"), [("y ~ A * x + B", "gaussian"), ("k ~ A * B", "poisson")])
def test_frequency_weights_are_repeated_rows(fitter, data, formula, family, options):
    data["f"] -= 1
    weighted = fit_with(fitter, formula, data, family, freq_weights="f", **options)
    repeated = glm(formula, data.loc[data.index.repeat(data.f)], family, **options)
    for average in ("balanced", "observed", "counterfactual"):
        assert_same(
            *(gi.means(fit, "A", average=average) for fit in (weighted, repeated)), ["estimate", "std_error", "df"]
        )
    assert_same(gi.anova(weighted), gi.anova(repeated), ["statistic", "df", "p_value"])


def test_rows_of_variance_weight_zero_count_for_nothing(fitter, data):
    data["f"] -= 1
    assert_same(
        *(
            gi.means(fit_with(how, "y ~ A * x", rows, var_weights="f"), "A")
            for how, rows in ((fitter, data), ("gi", data[data.f > 0]))
        )
    )


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True)])
def test_every_table_names_the_modelled_level(fitter, data, labels):
    data["answer"] = np.array(labels)[data.z]
    means = gi.means(fit_with(fitter, "answer ~ A", data, "binomial"), "A", scale="response")
    event = labels[fitter == "gi" or (fitter == "formulaic" and labels[1] is True)]
    np.testing.assert_allclose(means.table["estimate"], (data.answer == event).groupby(data.A).mean())
    assert f"answer = {event}" in repr(means)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("I(z + 1) ~ A", "binomial", r"I\(z \+ 1\) must be 0 and 1.* holds 2"),
        ("I(k - 1) ~ A", "poisson", "0 or more .* holds -1"),
        ("k ~ A", "gamma", "above 0 .* holds 0"),
        ("endless ~ A", "gaussian", "endless is inf in 1 of 240 rows"),
        ("y ~ endless", "gaussian", "endless is inf in 1 of 240 rows"),
        ("y ~ log(k)", "gaussian", r"log\(k\) is -inf .*k = 0"),
        ("log(k) ~ A", "gaussian", r"log\(k\) is -inf .*k = 0"),
        ("k ~ offset(log(z))", "poisson", "offset is -inf .*z = 0"),
        ("cbind(hits, hits - trials) ~ A", "binomial", "not negative"),
    ],
)
def test_impossible_values_are_named(data, formula, family, message):
    data["endless"] = data.y.mask(data.index == 3, np.inf)
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.glm(formula, data, family)


def test_a_statsmodels_fit_to_an_impossible_response_is_refused(engine, data):
    with pytest.raises(gi.GlmInteractError, match="holds 2"):
        gi.means(fit_with(engine, "I(z + 1) ~ A", data, "binomial"), "A")


@pytest.mark.parametrize("cov_type", ["HC1", "HC2", "HC3"])
def test_statsmodels_glm_gets_the_true_hc(engine, data, cov_type):
    slopes = gi.slopes(fit_with(engine, "y ~ A * x", data, cov_type=cov_type), "x", by="A")
    assert slopes.table["std_error"][0] == pytest.approx(smf.ols("y ~ A * x", data).fit(cov_type=cov_type).bse["x"])
    assert "recomputed" in repr(slopes)


def test_pearson_dispersion_counts_the_trials(engine, data):
    with using(engine):
        fit = smf.glm("hits + misses ~ A * x", data, family=sm.families.Binomial()).fit(scale="X2")
    slopes = gi.slopes(fit, "x", by="A")
    assert_same(slopes, gi.slopes(glm("cbind(hits, misses) ~ A * x", data, "quasibinomial"), "x", by="A"))
    assert "leaves out the trials" in repr(slopes).replace("\n ", "")


def test_overdispersion_draws_a_note(fitter):
    warpbreaks = public("warpbreaks")
    assert "3.76" in repr(
        gi.interaction(fit_with(fitter, "breaks ~ wool * tension", warpbreaks, "poisson"), "wool", "tension")
    )
    assert "overdispersed" not in repr(gi.means(glm("breaks ~ wool * tension", warpbreaks, "quasipoisson"), "wool"))


def test_one_mask_drops_rows_from_every_array(data):
    data.loc[[3, 50], "x"] = np.nan
    expected = glm("y ~ A * x", data.dropna(), cluster="g").bse
    repeated = data.set_axis(data.index % 7)
    for rows, cluster in (
        (data, data.g.sample(frac=1, random_state=0)),
        (data, data.g.to_numpy()),
        (repeated, repeated.g),
    ):
        np.testing.assert_allclose(glm("y ~ A * x", rows, cluster=cluster).bse, expected)
    assert "missing values: 2" in repr(gi.means(glm("y ~ A * x", data), "A"))


def test_statsmodels_dropped_rows_are_found_under_a_repeated_index(engine, data):
    data.loc[[3, 50], "x"] = np.nan
    fit = fit_with(engine, "y ~ A * x", data.set_axis(data.index % 7) if engine == "patsy" else data)
    assert_same(*(gi.means(each, "A", average="observed") for each in (fit, glm("y ~ A * x", data))))


@pytest.mark.parametrize("term", ["scale(x)", "center(x)", "bs(x, df=5)", "ns(x, 3)", "poly(x, 2)", "I(x > 3)"])
def test_one_nan_inside_a_transform_drops_that_row_alone(data, term):
    data.loc[7, "x"] = np.nan
    fit = glm(f"y ~ A + {term}", data)
    assert fit.nobs == 239
    np.testing.assert_allclose(fit.params, glm(f"y ~ A + {term}", data.drop(7)).params)


DTYPES = [
    {"A": "string"},
    {"A": "string[pyarrow]", "n": "int64[pyarrow]", "flag": "bool[pyarrow]", "y": "double[pyarrow]"},
    {"n": "Int64", "flag": "boolean", "y": "Float64"},
    {"n": "int8"},
    {"n": "float32"},
    {"n": object, "y": object, "flag": object},
    {"A": "category", "flag": "category"},
]


@pytest.mark.parametrize("dtypes", DTYPES, ids=str)
def test_dtypes_give_what_their_plain_equivalents_give(data, dtypes):
    data = data.assign(n=(data.x * 25).astype(int), flag=data.w > 0)
    formula = "y ~ A * n + I(n * n) + flag * n"
    pd.testing.assert_series_equal(glm(formula, data.astype(dtypes)).params, glm(formula, data).params)


def test_a_statsmodels_fit_that_misread_small_integers_is_refused(engine, data):
    fit = fit_with(engine, "y ~ I(n * n)", data.assign(n=(data.x * 25).astype("int8")))
    with pytest.raises(gi.GlmInteractError, match="gi.glm"):
        gi.slopes(fit, "n")


@pytest.mark.parametrize("name", ["C", "I", "scale", "product_block", "np", "log", "contr", "Sum", "class", "offset"])
def test_a_column_hides_no_function(data, name):
    formula = "y ~ C(A, Sum) + C(B, contr.sum) + I(np.sqrt(x)) + scale(log(t)) + product_block(A, B) + {}"
    np.testing.assert_allclose(
        glm(formula.format(name), data.assign(**{name: data.w})).params, glm(formula.format("w"), data).params
    )


@pytest.mark.parametrize("name", ["estimate", "df", "scale", "term", "response", "status"])
def test_a_variable_overwrites_no_column(fitter, data, name):
    data = without_cell(data)
    fit = fit_with(fitter, f"y ~ {name} * B", data.rename(columns={"A": name}))
    table = gi.means(fit, [name, "B"]).table
    assert table.iloc[::2, 0].tolist() == ["a", "b", "c"] and table.columns.is_unique
    assert_same(table, gi.means(glm("y ~ A * B", data), ["A", "B"]))
    assert gi.audit(fit).missing_cells.to_numpy().tolist() == [[f"{name}:B", "c", "v"]]


@pytest.mark.parametrize("levels", [["[0, 5)", "a-b", "é"], ["$5", "<b>", "exit(1)"], pd.date_range("2020", periods=3)])
def test_awkward_names_and_levels_work(fitter, data, levels):
    awkward = data.assign(A=data.A.map(dict(zip("abc", levels, strict=True)))).rename(
        columns={"A": "mol.biol", "x": "dose mg"}
    )
    fit = fit_with(fitter, 'y ~ C(Q("mol.biol")) * np.log(Q("dose mg"))', awkward)
    expected = gi.interaction(glm("y ~ A * log(x)", data), "A", "x")
    assert_same(gi.interaction(fit, "mol.biol", "dose mg"), expected)
    assert_same(gi.interaction(glm("y ~ factor(mol.biol) * log(`dose mg`)", awkward), "mol.biol", "dose mg"), expected)
    assert gi.means(fit, "mol.biol", at={"mol.biol": levels[1]}).table["mol.biol"].tolist() == [levels[1]]
    assert "<b>" not in gi.means(fit, "mol.biol")._repr_html_()


def test_an_unseen_level_is_an_error(fitter, data):
    with pytest.raises(gi.GlmInteractError, match="'d'.*'a', 'b' or 'c'"):
        gi.means(fit_with(fitter, "y ~ A * B", data), "B", at={"A": "d"})
    with pytest.raises(gi.GlmInteractError, match="'d'.*'a', 'b' or 'c'"):
        glm("y ~ A", data).predict({"A": ["d"]})


def test_twenty_additive_factors_do_not_multiply_the_grid(fitter):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.choice(list("pqr"), 900) for name in ["A", "B", *(f"F{i}" for i in range(20))]})
    formula = f"k ~ A * B + {' + '.join(data.columns[2:])}"
    fit = fit_with(fitter, formula, data.assign(k=rng.poisson(3, 900)), "poisson")
    first = fit.params["Intercept"] + fit.params.filter(like="F").sum() / 3
    assert gi.means(fit, ["A", "B"], scale="link").table["estimate"][0] == pytest.approx(first)
    with pytest.raises(gi.GlmInteractError, match='average="counterfactual"'):
        gi.means(fit, ["A", "B"])
    assert (gi.means(fit, ["A", "B"], average="counterfactual").table["status"] == "ok").all()


def test_an_identifier_in_a_product_is_refused():
    data = pd.DataFrame({"id": np.arange(100_000).astype(str), "A": np.arange(100_000) % 2 == 0, "y": 1.0})
    with pytest.raises(gi.GlmInteractError, match="limit is 10,000"):
        gi.glm("y ~ A * id", data)


def test_a_boolean_keeps_both_slopes(data):
    data["flag"] = data.B == "v"
    assert_same(
        gi.slopes(glm("y ~ flag + flag:x", data), "x", by="flag"), gi.slopes(glm("y ~ B * x", data), "x", by="B")
    )


def test_booleans_and_integer_levels_replay_from_either_engine(engine, data):
    data["flag"] = data.B == "v"
    fit = fit_with(engine, "y ~ flag * x + C(f) * x", data)
    assert_same(*(gi.slopes(each, "x", by=["flag", "f"]) for each in (fit, glm("y ~ flag * x + factor(f) * x", data))))


def test_a_shared_binomial_instance_corrupts_no_fit(data):
    family = sm.families.Binomial()
    first = gi.glm("cbind(hits, misses) ~ A", data, family)
    gi.glm("z ~ A", data[:100], family)
    assert first.deviance == pytest.approx(gi.glm("cbind(hits, misses) ~ A", data, "binomial").deviance)
    assert family.n == 1


def test_a_frame_changed_after_a_statsmodels_fit_is_refused(engine, data):
    fit = fit_with(engine, "y ~ A * x", data)
    data["x"] += 1
    with pytest.raises(gi.GlmInteractError, match="frame has changed"):
        gi.slopes(fit, "x")


def test_data_are_neither_changed_nor_shared(data):
    data["A"] = pd.Categorical(data.A)
    before = data.copy(deep=True)
    fit = glm("k ~ A * x", data, "poisson", exposure="t", freq_weights="f")
    pd.testing.assert_frame_equal(data, before)
    data.loc[:, ["x", "t"]] = 1.0
    data.loc[:, ["k", "f"]] = 1
    data.loc[:, "A"] = "a"
    fresh = glm("k ~ A * x", before, "poisson", exposure="t", freq_weights="f")
    assert_same(*(gi.means(each, "A", average="observed", offset="observed") for each in (fit, fresh)))
    assert fit.deviance == fresh.deviance
