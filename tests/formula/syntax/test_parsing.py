"""The terms that a formula expands into."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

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


@pytest.mark.parametrize("plot", ["variety", "the variety"])
def test_the_remedies_for_nested_random_effects_run(plot):
    rng = np.random.default_rng(0)
    field, whole, split = np.indices((6, 3, 4)).reshape(3, -1)
    y = rng.normal(0, 2, 6)[field] + rng.normal(size=(6, 3))[field, whole] + rng.normal(size=72)
    data = pd.DataFrame({"y": y, "field": field, plot: whole, "A": whole.astype(str), "B": split.astype(str)})
    with pytest.raises(gi.GlmInteractError, match='pass cluster="field"') as refusal:
        gi.glm(f"y ~ A * B + (1 | field / `{plot}`)", data)
    call = re.search(r"smf\.mixedlm\(.*\)", str(refusal.value))[0]
    mixed = eval(call, {"smf": smf, "formula": "y ~ A * B", "data": data}).fit()
    np.testing.assert_allclose(gi.anova(mixed).table["df_resid"], [10, 45, 45], rtol=1e-3)
    with pytest.raises(gi.GlmInteractError, match=f'block="field".*each combination of field and {plot} as block='):
        gi.fit_many(f"~ A * B + (1 | field / `{plot}`)", data, np.ones((3, 72)))
    with pytest.raises(gi.GlmInteractError, match=f"each combination of field and {plot} as cluster="):
        gi.glm(f"y ~ A * B + (1 | field:`{plot}`)", data)


def test_the_strata_of_aov_are_all_named_in_the_advice(data):
    with pytest.raises(gi.GlmInteractError, match=r'groups="A", re_formula="1", vc_formula=\{"B": '):
        gi.glm("y ~ x + Error(A / B)", data)
