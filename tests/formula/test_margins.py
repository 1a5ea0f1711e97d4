"""A margin that the factors after a bar absorb is in the model, whether or not it is written."""

import numpy as np
import pytest

import glminteract as gi


@pytest.fixture
def matched(data):
    return data.assign(m=data.g % 2, M=np.where(data.g % 2, "high", "low"))


@pytest.mark.parametrize(
    ("short", "full", "moderator"),
    [
        ("z + z:m", "z * m", "m"),
        ("z + I(z * m)", "z * m", "m"),
        ("B + B:m", "B * m", "m"),
        ("z + z:M", "z * M", "M"),
        ("z + I(z * (M == 'low'))", "z * M", "M"),
    ],
)
def test_what_is_constant_within_units_has_no_effect_to_estimate(matched, short, full, moderator):
    short, full = (gi.glm(f"y ~ {terms} | g", matched) for terms in (short, full))
    treatment = "B" if "B[T.v]" in full.params else "z"
    assert set(gi.compare(short, moderator, by=treatment).table["status"]) == {"not_estimable"}
    within = [gi.compare(fit, treatment, by=moderator).table[["estimate", "std_error"]] for fit in (short, full)]
    assert within[0].notna().all(axis=None)
    np.testing.assert_allclose(*within)


def test_a_margin_that_varies_within_units_is_not_added(matched):
    assert gi.glm("y ~ x:w + I(x * t) | g", matched).params.index.tolist() == ["Intercept", "I(x * t)", "x:w"]
