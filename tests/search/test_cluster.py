"""Against a real Dask cluster of processes, on loopback."""

import os
import pickle
import signal

import numpy as np
import pytest
from sklearn.base import clone

from examples import customers, estimator, trail
from kernevo import InputError, compare
from kernevo.search.progress import Progress

distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize(("task", "method"), [("binary", "auto"), ("regression", "auto"), ("multiclass", "ga")])
@pytest.mark.filterwarnings("ignore:As in its paper, this method learns from a balanced sample")
def test_workers_give_the_local_model(client, task, method):
    X, y = customers(task=task)
    local, remote = estimator(task, method).fit(X, y), estimator(task, method, client=client).fit(X, y)
    assert trail(remote) == trail(local)
    np.testing.assert_array_equal(remote.model_.values(X), local.model_.values(X))
    assert clone(remote).client == pickle.loads(pickle.dumps(remote)).client == client.scheduler.address
    assert remote.client is client


def test_repeats_go_to_the_workers(client):
    X, y = customers()
    local, remote = (compare(X, y, ["grid", "logistic"], repeats=2, client=c) for c in (None, client.scheduler.address))
    assert remote.pairs == local.pairs


def test_a_killed_worker_costs_only_its_tasks(client, monkeypatch):
    X, y = customers()
    local, doomed = estimator(max_evaluations=90).fit(X, y), list(client.run(os.getpid).values())[:1]

    def kill_once(_, standing):
        if standing.evaluated > 35 and doomed:
            os.kill(doomed.pop(), signal.SIGKILL)

    monkeypatch.setattr(Progress, "update", kill_once)
    remote = estimator(max_evaluations=90, client=client).fit(X, y)
    assert not doomed
    assert trail(remote) == trail(local)
    np.testing.assert_array_equal(remote.predict_proba(X), local.predict_proba(X))


def test_something_that_is_no_client():
    with pytest.raises(InputError, match="client must be"):
        estimator(client=3).fit(*customers(40))
