"""Python takes the text "no" as true, so every flag must refuse it."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import glminteract as gi

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"A": list("ab") * 12, "x": np.arange(24.0), "y": RNG.normal(size=24)})
COUNTS = RNG.poisson(100, (30, 24))


def fit(formula="y ~ A + x"):
    return gi.glm(formula, DATA)


def many(**options):
    return gi.fit_many("~ A", DATA, np.log(COUNTS), **options)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("robust", many),
        ("moderate", many),
        ("sample_weights", many),
        ("robust", lambda **flag: gi.fit_counts("~ A", DATA, COUNTS, **flag)),
        ("bias_adjust", lambda **flag: gi.means(fit(), "A", **flag)),
        ("data", lambda **flag: gi.plot(fit(), "A", ax=Figure(), **flag)),
        ("data", lambda **flag: many().plot_genes([0], "A", ax=Figure(), **flag)),
        ("transform", lambda **flag: fit().predict(DATA, **flag)),
        ("average", lambda **flag: fit().get_prediction(DATA, **flag)),
        ("dummy", lambda **flag: fit().get_margeff(**flag)),
        ("scalar", lambda **flag: fit().wald_test("x = 0", **flag)),
        ("observed", lambda **flag: fit().get_influence(**flag)),
    ],
)
def test_a_flag_refuses_text(name, call):
    with pytest.raises(gi.GlmInteractError, match=f"{name}.*(True|False)"):
        call(**{name: "no"})


@pytest.mark.parametrize(
    "term", ["poly(x, 2, raw=", "bs(x, 4, intercept=", "ns(x, 3, intercept=", "cut(x, 3, right=", "factor(A, ordered="]
)
def test_a_flag_in_a_formula_refuses_text(term):
    with pytest.raises(gi.GlmInteractError, match="takes True or False"):
        fit(f"y ~ {term}'no')")
