"""Averages at other parameters, which constrained fits evaluate thousands of times."""

import numpy as np

import glminteract as gi
from glminteract.effects.averages import replay
from tests.data import glm


def test_alike_rows_are_replayed_once(data, monkeypatch):
    rows = data.head(80).assign(x=lambda d: d.x.round())
    fit = glm("z ~ B * x", rows, "binomial", freq_weights="f")
    shapes, call = [], replay.AveragesAt.__call__

    def checked(self, parameters, needed=None):
        shapes.append(self._points.shares.shape)
        values = call(self, parameters)[0]
        np.testing.assert_allclose(values, self._one_by_one(parameters, np.ones(values.shape, bool))[0])
        return call(self, parameters, needed)

    monkeypatch.setattr(replay.AveragesAt, "__call__", checked)
    assert len(gi.compare(fit, "B", scale="response", average="counterfactual").table) == 1
    assert set(shapes) == {(2, rows.x.nunique())}
