"""Every pair of features gives the oracle's answer, or a refusal that is listed in cases.py."""

import dask
import pytest

import glminteract as gi
from tests.pairs import checks
from tests.pairs.cases import as_case, make_cases, refusals

CASES = make_cases()


@pytest.fixture(autouse=True, scope="module")
def without_threads():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("features", CASES, ids=lambda features: "-".join(map(str, features.values())))
def test_pair(features):
    check, reasons = getattr(checks, features["function"]), refusals(features)
    if not reasons:
        check(as_case(features))
        return
    with pytest.raises(gi.GlmInteractError, match="|".join(reasons)):
        check(as_case(features))
