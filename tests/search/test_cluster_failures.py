"""Clusters that are empty, die or raise. Each runs in this process, on loopback, where it starts in an instant."""

import threading
import warnings
from contextlib import contextmanager

import numpy as np
import pytest

from examples import trail
from kernevo import EvolvedSVC, KernevoWarning, compare
from kernevo.search import connection
from kernevo.search.progress import Progress

distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")

X = np.random.default_rng(0).normal(size=(60, 2))
y = X[:, 0] * X[:, 1] > 0


@pytest.fixture
def cluster():
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "_PATIENCE", 1.5)


def add_worker(cluster):
    cluster.scale(1)
    cluster.wait_for_workers(1)


def remove_workers(cluster):
    cluster.scale(0)


def close_all(cluster):
    cluster.close()


def fitted(**settings):
    return EvolvedSVC(**{"max_evaluations": 30, "random_state": 0, "n_jobs": 1, **settings}).fit(X, y)


@contextmanager
def one_warning(words="goes on locally"):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", KernevoWarning)
        yield
    (message,) = [str(warning.message) for warning in said if warning.category is KernevoWarning]
    assert words in message


def mid_search(monkeypatch, action):
    actions = [action]

    def update(_, standing):
        if standing.evaluated > 5 and actions:
            actions.pop()()

    monkeypatch.setattr(Progress, "update", update)


def assert_same_model(model, local):
    assert trail(model) == trail(local)
    np.testing.assert_array_equal(model.decision_function(X), local.decision_function(X))


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("death", [remove_workers, close_all])
def test_a_death_mid_search_gives_the_local_model(cluster, death, monkeypatch):
    local = fitted()
    add_worker(cluster)
    mid_search(monkeypatch, lambda: death(cluster))
    with one_warning():
        model = fitted(client=cluster.scheduler_address)
    assert_same_model(model, local)


def test_a_frozen_scheduler_leaves_time_for_the_search(cluster, monkeypatch):
    thawed = threading.Event()
    add_worker(cluster)
    mid_search(monkeypatch, lambda: cluster.loop.add_callback(thawed.wait, 60))
    try:
        with one_warning("does not answer"):
            model = fitted(client=cluster.scheduler_address, time_limit=12)
    finally:
        thawed.set()
    assert len(model.history_) == 30


def test_an_empty_cluster_leaves_time_for_the_search(cluster):
    with one_warning("no live worker"):
        model = fitted(client=cluster.scheduler_address, time_limit=20)
    assert len(model.history_) == 30


def test_an_adaptive_cluster_grows_from_zero(cluster):
    cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
    assert_same_model(fitted(client=cluster.scheduler_address), fitted())
    assert cluster.scheduler.n_tasks > 10


def accuracy_except_on_workers(truth, predicted):
    try:
        distributed.get_worker()
    except ValueError:
        return np.mean(truth == predicted)
    raise ModuleNotFoundError("No module named 'scorers'")


def test_workers_that_raise(cluster):
    add_worker(cluster)
    with distributed.Client(cluster, set_as_default=False) as client:
        with one_warning("No module named 'scorers'"):
            model = fitted(client=client, scoring=accuracy_except_on_workers)
        assert client.submit(abs, -1).result() == 1
    assert_same_model(model, fitted(scoring=accuracy_except_on_workers))
    with one_warning():
        assert fitted(client=client).score(X, y) > 0.8  # it is closed by now


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("repeats", [1, 2])
def test_a_comparison_goes_on_with_one_warning(cluster, repeats):
    settings = {"methods": ["auto", "random"], "repeats": repeats, "max_evaluations": 6}
    with one_warning():
        result = compare(X, y, client=cluster.scheduler_address, **settings)
    assert result.pairs == compare(X, y, **settings).pairs
