"""The terms that a formula expands into."""

import numpy as np
import pytest

import glminteract as gi


@pytest.mark.parametrize(
    ("formula", "labels"),
    [  # as R's terms() lists them
        ("A + B %in% (A + D)", "A A:B:D"),
        ("(B + D) %in% A", "B:A D:A"),
        ("A * B %in% D", "A B:D A:B:D"),
        ("B %in% A:D + D", "D B:A:D"),
        ("(B %in% (A + D)^2) - 1 + A", "A B:A:D"),
        ("D %in% B %in% A", "D:B:A"),
        ("A + log(x) %in% (A + I(f %in% c(1, 2)))", "A A:log(x):I(finc(1,2))"),
        ("(A + B) / D", "A B A:B:D"),
    ],
)
def test_nesting_is_rs(data, formula, labels):
    blocks = gi.design(f"~ {formula}", data.assign(D=data.w > 0)).blocks
    found = {frozenset(label.replace(" ", "").split(":")) for label in blocks}
    assert found == {frozenset(label.split(":")) for label in labels.split()}


def test_a_dot_leaves_out_a_quoted_response(data):
    assert gi.design("Q('the y') ~ .", data[["y", "x"]].rename(columns={"y": "the y"})).columns == ["Intercept", "x"]


@pytest.mark.parametrize("term", ["(1 | g)", "(1 + x || g)", "(log(x)|g)"])
def test_a_random_effect_points_to_what_each_function_has(data, term):
    with pytest.raises(gi.GlmInteractError, match='cluster="g".*mixedlm'):
        gi.glm(f"y ~ A + {term}", data)
    with pytest.raises(gi.GlmInteractError, match='random effect.*pass block="g"'):
        gi.fit_many(f"~ A + {term}", data, np.ones((3, len(data))))
