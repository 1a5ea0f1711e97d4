import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from glminteract.distributions import f_tail, t_quantile, t_tail


def test_t_tail_matches_closed_forms_far_out():
    t = np.array([-3, 0, 0.5, 4, 30])
    tails = t_tail(t[:, None], np.array([1, np.inf]))
    assert_allclose(tails[:, 0], np.arctan2(1, t) / np.pi, rtol=1e-12)
    assert_allclose(tails[:, 1], special.erfc(t / np.sqrt(2)) / 2, rtol=1e-12)


def test_nan_passes_silently():
    assert np.isnan(t_tail(np.array([np.nan, 1]), np.array([3, np.nan]))).all()
    assert np.isnan(f_tail(np.array([np.nan, np.nan, 1]), 2, np.array([3, np.inf, np.nan]))).all()
    assert np.isnan(t_quantile(0.025, np.nan))
    assert np.isnan(t_quantile(0.025, np.tile([np.nan, 0], 500))).all()


def test_f_with_one_df_is_t_squared():
    t, df = np.array([[0], [0.7], [12], [np.inf]]), np.array([2.5, 40, np.inf])
    assert_allclose(f_tail(t**2, 1, df), 2 * t_tail(t, df), rtol=1e-10)


def test_f_with_infinite_df_is_chi_square():
    assert f_tail(3.0, 2, np.inf) == pytest.approx(np.exp(-3))


def test_f_that_rounds_below_zero_has_tail_one():
    assert f_tail(-1e-17, 2, 5) == 1


@pytest.mark.parametrize("size", [10, 5000])
@pytest.mark.parametrize("tail", [0.9, 0.4, 0.025, 1e-9])
def test_quantile_inverts_the_tail(tail, size):
    df = np.append(np.geomspace(0.5, 1e9, size), np.inf)
    assert_allclose(stats.t.sf(t_quantile(tail, df), df), tail, rtol=1e-9)


def test_quantile_keeps_the_shape_of_df():
    assert t_quantile(0.25, 1).shape == ()
    assert_allclose(t_quantile(0.25, np.ones((40, 30))), np.ones((40, 30)), rtol=1e-12)
