import dask
import pytest

from tests.partitions.frames import simulate


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def data():
    return simulate()
