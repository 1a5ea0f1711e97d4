import numpy as np
import pytest

from glminteract.models.multiple.within_sets.risk_sets import RiskSets


@pytest.mark.parametrize("n", [1, 2, 7, 64, 200])
def test_sums_are_those_of_the_dense_risk_sets_however_the_weights_differ(n):
    rng = np.random.default_rng(n)
    time, strata = rng.integers(1, 30, n), rng.integers(3, size=n)
    entry, is_event = rng.integers(0, time + 1), (rng.random(n) < 0.6) | (np.arange(n) == 0)
    sets, weights = RiskSets.of(time, is_event, entry, strata), 10 ** rng.uniform(-30, 30, n)
    moments = time[is_event, None]
    dense = ((entry < moments) | (time == moments)) & (moments <= time) & (strata[is_event, None] == strata)
    np.testing.assert_allclose(sets.at_risk(weights)[sets.times], dense @ weights, rtol=1e-13)
    np.testing.assert_allclose(sets.while_at_risk(sets.by_time(weights[is_event])), weights[is_event] @ dense, 1e-13)
