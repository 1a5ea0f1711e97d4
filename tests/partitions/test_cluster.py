"""On a local cluster of two worker processes."""

import os
from functools import partial

import dask
import pytest
from distributed import Client, LocalCluster

import glminteract as gi
from tests.partitions.frames import assert_same_fit, assert_same_table, simulate, split


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path_factory.mktemp("workers"))}
    # Without a dashboard the scheduler still serves its health, which must stay on the loopback too.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, scheduler_kwargs=scheduler, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def data(client):
    """Rows sorted by a factor, whose last level only the last partition holds."""
    data = simulate().sort_values(["A", "x"], ignore_index=True)
    data.loc[870:, "A"] = "d"
    with dask.config.set(scheduler="distributed"):
        yield data


def test_unequal_empty_and_sorted_partitions(data):
    frame, formula = split(data, 0, 0.02, 0.02, 0.7), "y ~ A * scale(x) + B"
    ours, theirs = (gi.glm(formula, rows, var_weights="w", cluster="g") for rows in (frame, data))
    assert_same_fit(ours, theirs)
    assert_same_table(*(gi.slopes(fit, "x", "A", average="observed", inference="classical") for fit in (ours, theirs)))


def die_once(folder, part):
    """End this worker on the second read of the rare level, which is in a pass of the solver."""
    if (part["A"] == "d").any():
        count = len(os.listdir(folder))
        (folder / f"{count:03} {os.getpid()}").touch()
        if count == 1:
            os._exit(1)
    return part


def test_a_worker_that_dies_in_the_middle_of_a_fit(client, data, tmp_path):
    frame = split(data, 0.3, 0.7).map_partitions(partial(die_once, tmp_path), meta=data[:0])
    assert_same_fit(gi.glm("y ~ A * x", frame), gi.glm("y ~ A * x", data))
    client.wait_for_workers(2, timeout=120)  # the cluster replaces the dead one
    readers = [int(name.split()[1]) for name in sorted(os.listdir(tmp_path))]
    assert os.getpid() not in readers
    assert len(readers) > 2
    assert readers[1] not in readers[2:]


def test_a_refusal_on_a_worker_reaches_the_caller(data):
    with pytest.raises(gi.GlmInteractError, match="not negative"):
        gi.glm("y ~ A", split(data), var_weights="x")
