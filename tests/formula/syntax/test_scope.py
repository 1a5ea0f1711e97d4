"""`context=`, and the names of a stated model."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

import glminteract as gi
from tests.data import assert_same, using

CONTEXT = {"bend": np.sqrt, "shift": 2}
FORMULA = "y ~ A * bend(x + shift)"


def test_every_entry_takes_a_context(data):
    shift = 7  # noqa: F841  (the context comes first)
    plain = gi.glm("y ~ A * sqrt(x + 2)", data)
    np.testing.assert_allclose(gi.glm(FORMULA, data, context=CONTEXT).params, plain.params)
    np.testing.assert_allclose(gi.design(FORMULA, data, context=CONTEXT).matrix, plain.model.exog)
    assert gi.audit(FORMULA, data, context=CONTEXT).findings == []
    values = np.random.default_rng(0).normal(size=(20, len(data)))
    many = gi.fit_many(FORMULA[2:], data, values, context=CONTEXT)
    assert_same(gi.slopes(many, "x"), gi.slopes(gi.fit_many("~ A * sqrt(x + 2)", data, values), "x"))
    stated = gi.from_coefficients(FORMULA, plain.params.tolist(), levels={"A": list("abc")}, context=CONTEXT)
    np.testing.assert_allclose(*(gi.slopes(fit, "x", at={"x": 2}).table["estimate"] for fit in (stated, plain)))


def test_a_name_that_is_not_found_points_to_the_context(data):
    with pytest.raises(gi.GlmInteractError, match="context={'bend': bend}"):
        gi.glm(FORMULA, data)
    with pytest.raises(gi.GlmInteractError, match="context must be a dict"):
        gi.glm(FORMULA, data, context=["bend"])


def test_a_model_keeps_the_names_that_a_statsmodels_spec_forgets(engine, data):
    def fitted(bend, shift, then):
        with using(engine):
            result = smf.ols(FORMULA, data).fit()
        return then(result) if then else result

    result, model = fitted(**CONTEXT, then=None), fitted(**CONTEXT, then=gi.as_model)
    assert_same(gi.slopes(model, "x", by="A"), gi.slopes(gi.glm(FORMULA, data, context=CONTEXT), "x", by="A"))
    if engine == "formulaic":
        with pytest.raises(gi.GlmInteractError, match=r"Call gi.as_model\(result\) where they are defined"):
            gi.slopes(result, "x")


def test_a_later_change_to_the_callers_array_leaves_the_fit(data):
    ends = np.array([2.0, 4.0])
    fit = gi.glm("y ~ np.interp(x, ends, ends)", data)
    ends += 1
    np.testing.assert_allclose(fit.predict(data), fit.fittedvalues)


def test_a_stated_model_does_not_guess_whether_a_name_is_the_callers_number():
    x, k = 3, 2

    def slope(**options):
        return gi.slopes(gi.from_coefficients("~ x + I(x * k)", [0, 0, 1], **options), "x", at=at).table["estimate"][0]

    with pytest.raises(gi.GlmInteractError, match="k could be a variable.*context={'k': k}"):
        gi.from_coefficients("~ x + I(x * k)", [0, 0, 1])
    at = {"x": x}
    assert slope(context={"k": k, "x": x}) == 2
    at["k"] = 5
    assert slope(context={}) == 5


@pytest.mark.parametrize(
    ("term", "coefficients", "expected"),
    [
        ("cut(age, c(0, 18, 65, 120))", [1, 2, 3], 4),
        ("I(age > old)", [1, 2], 3),
        ("I(Q('age') / log(2))", [0, np.log(2)], 70),
        ("scale(age, 50, 10)", [1, 2], 5),
    ],
)
def test_a_stated_model_takes_constants_that_are_written_out(term, coefficients, expected):
    model = gi.from_coefficients(f"~ {term}", coefficients, context={"old": 65})
    assert gi.means(model, at={"age": 70}).table["estimate"][0] == pytest.approx(expected)


def test_a_stated_model_keeps_the_order_of_its_levels():
    model = gi.from_coefficients("~ dose", [1, 2], levels={"dose": ["10", "5"]})
    assert gi.means(model, "dose").table[["dose", "estimate"]].to_numpy().tolist() == [["10", 1], ["5", 3]]


def test_the_names_of_a_lambda_or_a_loop_end_with_it(data):
    found = gi.design("~ I(x.apply(lambda w: 2 * w) + w) + scale(np.array([t + 1 for t in x]))", data).matrix
    np.testing.assert_allclose(found, gi.design("~ I(2 * x + w) + scale(x)", data).matrix, atol=1e-12)


@pytest.mark.parametrize("test", ["age > 65", "65 < age", "65 < age < 80", "limit < age"])
def test_a_stated_threshold_may_stand_on_either_side(test):
    stated = gi.from_coefficients(f"y ~ age + I({test})", [1, 2, 0], context={"limit": 65})
    assert gi.means(stated, "age", at={"age": [60, 70]}).table["estimate"].tolist() == [1, 3]
