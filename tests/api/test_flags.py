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
    ],
)
def test_a_flag_refuses_text(name, call):
    with pytest.raises(gi.GlmInteractError, match=f"{name}.*(True|False)"):
        call(**{name: "no"})
