import pytest

from tests.data import ENGINES, make_data


@pytest.fixture
def data():
    return make_data()


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture(params=["gi", *ENGINES])
def fitter(request):
    return request.param
