"""Read what a figure draws, and the fits that the display tests share."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Text

from tests.data import glm, make_data

LINKS = {
    "identity": ("y", "gaussian", None),
    "log": ("k", "poisson", None),
    "logit": ("z", "binomial", None),
    "probit": ("z", "binomial", "probit"),
    "cloglog": ("z", "binomial", "cloglog"),
    "inverse": ("positive", "gamma", None),
}
ODD_NAMES = ["$5 or $6", "<b>", "_a", "é"]


def fit_for(link, terms, data=None):
    response, family, name = LINKS[link]
    return glm(f"{response} ~ {terms}", make_data() if data is None else data, family, link=name)


def odd_data():
    data = make_data()
    return data.assign(A=np.resize(ODD_NAMES, len(data)))


def expression(n_responses=60, seed=3):
    """A 2x2 in triplicate, in which g0 to g4 interact upward and g5 to g7 downward."""
    rng = np.random.default_rng(seed)
    samples = pd.DataFrame({"A": list("aaaaaabbbbbb"), "B": list("uuuvvv") * 2}, [f"s{i}" for i in range(12)])
    values = rng.normal(size=(n_responses, 12)) * rng.uniform(0.2, 0.5, (n_responses, 1))
    values += rng.uniform(4, 10, (n_responses, 1))
    values[:5, 9:] += 5
    values[5:8, 9:] -= 5
    return samples, pd.DataFrame(values, [f"g{i}" for i in range(n_responses)], samples.index)


def drawn(plot, *args, **options):
    """Draw on a figure that pyplot does not hold."""
    return plot(*args, ax=Figure(), **options)


def marks(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def texts(owner):
    """Every text as the reader sees it. Two unescaped dollar signs would be mathematics."""
    found = [text.get_text() for text in owner.findobj(Text)]
    assert not any(text.replace(r"\$", "").count("$") for text in found)
    return [text.replace(r"\$", "$").replace("\n", " ") for text in found if text]


def caption(figure):
    return figure.get_supxlabel().replace("\n", " ")
