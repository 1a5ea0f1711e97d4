"""Membership of a cone agrees with non-negative least squares."""

import numpy as np
import pytest
from scipy import optimize

from glminteract.diagnostics.separation.cones import Cone, unique_directions


@pytest.mark.parametrize("n_extra", [0, 1, 4, 30])
@pytest.mark.parametrize("n_spare_axes", [0, 2])
def test_a_cone_holds_the_sums_of_its_rays_and_nothing_else(n_extra, n_spare_axes):
    rng = np.random.default_rng(n_extra)
    extra = rng.integers(-1, 3, (n_extra, 6)) * (np.arange(6) < 4)
    rays = np.vstack([np.eye(6), np.eye(6)[:3] + np.eye(6)[3:], extra[extra.sum(axis=1) > 0]])
    turn = rng.normal(size=(6, 6 + n_spare_axes))
    points = np.vstack([rays, rng.choice([-1, 0, 0, 1, 2, 3], (150, 6))]) @ turn
    points = np.vstack([points, points[:5] + 0.01 * rng.normal(size=(5, len(turn.T)))])
    rays, points = unique_directions(rays @ turn)[0], unique_directions(points)[0]
    expected = [optimize.lsq_linear(rays.T, point, (0, np.inf), "bvls").cost < 1e-16 for point in points]
    assert 0 < sum(expected) < len(expected)
    assert Cone(rays).holds(points).tolist() == expected


def test_a_cone_with_a_ray_for_each_axis_needs_one_program(monkeypatch):
    calls, linprog = [], optimize.linprog
    monkeypatch.setattr(optimize, "linprog", lambda *args, **options: calls.append(1) or linprog(*args, **options))
    axes = np.random.default_rng(0).normal(size=(20, 20))
    pairs = (axes[:10, None] + axes[10:]).reshape(-1, 20)
    cone = Cone(unique_directions(np.vstack([axes, pairs[::3]]))[0])
    assert (
        cone.holds(unique_directions(pairs)[0]).all()
        and not cone.holds(unique_directions(pairs - axes[0] * 2)[0]).any()
    )
    assert len(calls) == 1
