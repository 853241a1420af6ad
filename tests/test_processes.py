"""kernevo as a guest in someone else's process: a server, a container, a notebook, another numba."""

import copy
import multiprocessing
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from kernevo import EvolvedSVC
from kernevo.kernels.views import ColumnMap
from kernevo.runtime import cgroups, machine

X = np.random.default_rng(0).normal(size=(40, 2))
y = X[:, 0] > 0


def blas_limits():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    """Set from a thread that has ended, so that no thread has control of the limit."""

    def set_limit(limits):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(threadpool_limits, limits, "blas").result()

    before = max(blas_limits())
    set_limit(2)
    yield
    set_limit(before)


@contextmanager
def fit_under_way(pool):
    """A fit on the pool's thread, which is held inside its scorer until the block ends."""
    entered, released = threading.Event(), threading.Event()

    def scorer(truth, predicted):
        entered.set()
        released.wait(60)
        return np.mean(truth == predicted)

    fit = pool.submit(EvolvedSVC(kernel="rbf()", C=1, scoring=scorer, n_jobs=1).fit, X, y)
    assert entered.wait(60)
    try:
        yield
    finally:
        released.set()
        fit.result()


def limits_within(count):
    with threadpool_limits(count):
        return blas_limits()


@pytest.mark.usefixtures("two_blas_threads")
def test_blas_is_restored_after_overlapping_calls():
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        first = fit_under_way(one)
        first.__enter__()
        with fit_under_way(other):
            first.__exit__(None, None, None)
            assert blas_limits() == {1}
        assert blas_limits() == {2}
        assert limits_within(1) == one.submit(limits_within, 1).result() == {1}
        assert blas_limits() == {2}


@pytest.mark.usefixtures("two_blas_threads")
def test_the_users_own_limit_holds_around_a_prediction():
    model = EvolvedSVC(kernel="rbf()", C=1).fit(X, y)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limits_within, 1).result() == {1}
        with threadpool_limits(1):
            model.predict(X)
            pool.submit(model.predict, X).result()
            assert blas_limits() == {1}
    assert blas_limits() == {2}


@pytest.mark.usefixtures("two_blas_threads")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_a_fork_while_other_threads_work(monkeypatch):
    trained = EvolvedSVC(kernel="rbf(view=standard)", C=1).fit(X, y)
    model = copy.deepcopy(trained)
    expected = trained.decision_function(X)
    parent = os.getpid()
    entered, released = threading.Event(), threading.Event()
    embed = ColumnMap.__call__

    def slow_in_the_parent(*arguments):
        if os.getpid() == parent:
            entered.set()
            released.wait(60)
        return embed(*arguments)

    def child():
        np.testing.assert_array_equal(model.decision_function(X), expected)
        assert blas_limits() == {2}

    with ThreadPoolExecutor(2) as pool, fit_under_way(pool):
        monkeypatch.setattr(ColumnMap, "__call__", slow_in_the_parent)
        pool.submit(model.predict, X)
        assert entered.wait(60)
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        released.set()
        process.join(30)
        process.kill()
    assert process.exitcode == 0


def python(script, **environment):
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_prediction_leaves_the_process_as_it_was(tmp_path, monkeypatch):
    EvolvedSVC(kernel="rbf()", C=1).fit(X, y).save(tmp_path / "m.kev")
    monkeypatch.delenv("KMP_DUPLICATE_LIB_OK", raising=False)  # threadpoolctl sets it when imported
    python(f"""
import os, signal, threading, warnings, numpy, kernevo
def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return list(warnings.filters), handlers, dict(os.environ), numpy.geterr(), threading.enumerate()
model = kernevo.load({str(tmp_path / "m.kev")!r})
before = state()
model.predict_proba(numpy.zeros((5000, 2)))
assert state() == before
""")


GIB = str(2**30)
CONTAINERS = {
    "Docker": ("0::/", {"memory.max": GIB}),
    "a limit further up": (
        "0::/pods/a:b/job",
        {"pods/a:b/job/memory.max": "max", "pods/memory.max": GIB} | {"other/memory.max": "4096"},
    ),
    "systemd": ("0::/job", {"job/memory.high": GIB}),
    "version 1, nested": (
        "5:memory:/slurm/7\n3:cpu,cpuacct:/slurm/7\n0::/",
        {"memory/slurm/7/memory.limit_in_bytes": GIB, "memory/memory.limit_in_bytes": str(2**63 - 4096)},
    ),
    "version 1, mounted as the root": (
        "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc",
        {"memory/memory.limit_in_bytes": GIB},
    ),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_container_limits(name, tmp_path, monkeypatch):
    memberships, files = CONTAINERS[name]
    for path, text in {**files, "memberships": memberships}.items():
        Path(tmp_path, path).parent.mkdir(parents=True, exist_ok=True)
        Path(tmp_path, path).write_text(text + "\n")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(machine, "_usable_memory", machine._usable_memory.__wrapped__)
    assert machine.memory_bytes(None) == 2**28


def test_threads_follow_the_cores_that_joblib_counts(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [machine.thread_count(n_jobs) for n_jobs in (None, -1, -2, 8)] == [3, 3, 2, 8]


def test_progress_in_a_notebook_needs_no_widgets(monkeypatch):
    shown = []

    def display(content, **_):
        shown.append(content["text/plain"])
        return SimpleNamespace(update=display)

    monkeypatch.setattr("builtins.get_ipython", type("ZMQInteractiveShell", (), {}), raising=False)
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    for module in ("IPython", "IPython.display"):
        monkeypatch.setitem(sys.modules, module, SimpleNamespace(display=display))
    EvolvedSVC(max_evaluations=6, verbose=1, random_state=0).fit(X, y)
    assert any("/6 candidates" in text for text in shown)
    assert shown[-1] == ""


def test_numba_may_change_its_private_cache(tmp_path):
    Path(tmp_path, "job.py").write_text("def f(x):\n    return x + 1\n")
    script = """
from numba.core import caching, ccallback, dispatcher  # all of numba that names the class
from job import f
del caching.FunctionCache
from kernevo.runtime.compiling import compiled

class OtherMethods:
    def __init__(self, function): pass
    def load_overload(self, signature, context): pass
    def save_overload(self, signature, result): raise TypeError

class OtherConstructor:
    pass

for dispatcher.FunctionCache in (dispatcher.FunctionCache, OtherMethods, OtherConstructor):
    print(compiled(f)(1))
"""
    assert python(script, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path)).split() == ["2", "2", "2"]
    assert list(tmp_path.rglob("*.nbc"))


def test_no_pattern_is_possessive():
    """Python 3.11.0 to 3.11.4 match those wrongly."""
    for path in Path(machine.__file__).parents[1].rglob("*.py"):
        patterns = re.findall(r"""\b(?:r|rf|rb)(?:"[^"\n]*"|'[^'\n]*')""", path.read_text(encoding="utf-8"))
        assert [pattern for pattern in patterns if re.search(r"[)\]][*+?]\+|\(\?>", pattern)] == []
