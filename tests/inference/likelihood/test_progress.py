"""Slow constrained fits show that they are moving."""

import io

from tqdm import tqdm

import glminteract as gi
from glminteract.inference.likelihood.fits import solving
from tests.data import glm


def test_a_lone_batch_counts_its_steps(data, monkeypatch):
    screen = io.StringIO()
    at_once = {"file": screen, "delay": 0, "mininterval": 0}
    monkeypatch.setattr(solving, "tqdm", lambda **options: tqdm(**options | at_once))
    gi.compare(glm("z ~ B + x", data.head(60), "binomial"), "B", scale="response").table  # noqa: B018
    assert all(f"Constrained fits: {count} steps" in screen.getvalue() for count in (1, 2, 3))
