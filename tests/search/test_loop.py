"""Budgets, repeatability, interruption and checkpoints."""

import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_iris

from examples import QUICK, customers, estimator, trail
from kernevo import EvolvedSVC, InputError, KernevoWarning, load
from kernevo.errors import recorded_warnings
from kernevo.search.evaluator import Evaluator
from kernevo.strategies import Auto, CombinedGA, Random, TreeGP


@pytest.mark.parametrize("method", QUICK)
def test_one_seed_gives_one_result_whatever_the_threads_and_memory(method):
    X, y = customers(task="multiclass")
    one, two = (
        estimator(method=method, n_jobs=1, memory_limit="1MB").fit(X, y),
        estimator(method=method, n_jobs=2).fit(X, y),
    )
    assert trail(one) == trail(two)
    np.testing.assert_array_equal(one.predict_proba(X), two.predict_proba(X))


@pytest.mark.parametrize("method", ["auto", "random", "gp", "gk", "ga"])
def test_the_count_is_exact(method):
    assert len(EvolvedSVC(method, max_evaluations=67, random_state=0).fit(*customers(60)).history_) == 67


@pytest.mark.parametrize("method", [Auto, Random, TreeGP, CombinedGA])
def test_generations_are_those_after_the_first(method):
    model = EvolvedSVC(method(population=40, generations=2), random_state=0).fit(*customers(60))
    assert [row["candidates"] for row in model.generations()][1:] == [40, 40]


def test_auto_stops_early_only_without_a_budget():
    X = np.random.default_rng(0).normal(size=(60, 1))
    free, bound = (EvolvedSVC(max_evaluations=n, random_state=0).fit(X, np.arange(60) % 2) for n in (None, 300))
    assert len(free.history_) < Auto().planned < len(bound.history_) == 300


def test_a_rejected_candidate_has_the_worst_score_and_a_reason():
    seeds = ["poly(gamma=4000, degree=9)", "exp(exp(exp(SP(x, z))))", "SP(x, x)", "EN(x, z)", "EN(z, x)", "rbf()"]
    history = (
        EvolvedSVC("gp", seed_kernels=seeds, max_evaluations=6, random_state=0)
        .fit(*load_iris(return_X_y=True))
        .history_
    )
    assert [row["status"] for row in history] == [
        "non_finite",
        "non_finite",
        "asymmetric",
        "indefinite",
        "repeat",
        "ok",
    ]
    assert all(row["score"] == 0 and row["reason"] for row in history[:5])


def test_with_no_usable_candidate_it_says_so_and_fits_a_default():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(KernevoWarning, match=r"No candidate was usable \(1 asymmetric\)"):
        assert EvolvedSVC("gp", seed_kernels=["SP(x, x)"], max_evaluations=1).fit(X, y).score(X, y) > 0.9


def test_ctrl_c_after_the_search_keeps_its_result(monkeypatch):
    def interrupt_once(*_):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("kernevo.fitting.select.Blender.weights", interrupt_once)
    with pytest.warns(KernevoWarning, match="Interrupted"):
        model = estimator().fit(*customers())
    assert model.interrupted_
    assert [part.kernel for part in model.ensemble_] == [model.kernel_]


def test_ctrl_c_in_the_last_step_leaves_a_model(monkeypatch):
    def interrupt_once(*_):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("kernevo.fitting.pipeline.calibrate", interrupt_once)
    with pytest.warns(KernevoWarning, match="Interrupted"):
        assert estimator().fit(*customers()).score(*customers()) > 0.7


def endless():
    """A candidate that would take hours."""
    rng = np.random.default_rng(0)
    settings = {"method": "grid", "kernel": "rbf(gamma=0.3)", "C": 1e7, "cv": 10, "random_state": 0}
    return EvolvedSVC(**settings), rng.normal(size=(5000, 4)), rng.integers(2, size=5000)


def test_the_deadline_reaches_inside_the_solver_and_the_final_fit():
    model, X, y = endless()
    started = time.process_time()  # a busy machine can only lower this
    with recorded_warnings() as said:
        model.set_params(time_limit=0.5, n_jobs=1).fit(X, y)
    assert time.process_time() - started < 2
    assert "time limit" in " ".join(said)
    assert np.isfinite(model.predict_proba(X[:5])).all()


def test_ctrl_c_in_mid_solve_leaves_a_model():
    model, X, y = endless()
    threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.warns(KernevoWarning, match="Interrupted"):
        assert model.fit(X, y).interrupted_
    assert np.isfinite(model.predict_proba(X[:5])).all()


@pytest.mark.parametrize("method", [Auto, TreeGP, CombinedGA])
def test_resuming_equals_an_unbroken_run_and_repeats_no_work(method, tmp_path):
    X, y = customers(120)
    short, long = (method(population=12, generations=count) for count in (3, 6))
    unbroken = EvolvedSVC(long, seed_kernels=["rbf()"], random_state=5).fit(X, y)
    first = EvolvedSVC(short, seed_kernels=["rbf()"], random_state=5, checkpoint=tmp_path / "run").fit(X, y)
    resumed = EvolvedSVC(long, seed_kernels=["rbf()"], checkpoint=tmp_path / "run").fit(X, y)
    assert trail(resumed) == trail(unbroken)
    seconds = [[row["seconds"] for row in model.history_[: len(first.history_)]] for model in (first, resumed)]
    assert seconds[0] == seconds[1]  # so they were not judged again
    formulas = {str(first.kernel_), str(resumed.kernel_)}  # each is listed with its terms named
    pairs = zip(first.history_, resumed.history_, strict=False)
    assert all(early == late or formulas & {early["kernel"], late["kernel"]} for early, late in pairs)
    np.testing.assert_array_equal(resumed.predict_proba(X), unbroken.predict_proba(X))


@pytest.mark.parametrize(
    ("change", "name"), [({"random_state": 1}, "seed"), ({"scoring": "f1"}, "metric"), ({}, "data")]
)
def test_a_checkpoint_of_another_search_is_refused_and_kept(change, name, tmp_path):
    X, y = customers(80)
    estimator(checkpoint=tmp_path / "run").fit(X, y)
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(InputError, match=f"different {name}"):
        estimator(checkpoint=tmp_path / "run", **change).fit(X.assign(age=X.age + (name == "data")), y)
    assert (tmp_path / "run").read_bytes() == before
    with pytest.raises(InputError, match="is a checkpoint"):
        load(tmp_path / "run")


def test_caches_stay_within_their_bytes():
    X, y = customers(400)
    run = estimator().fit(X, y).run_
    evaluator = Evaluator(replace(run.objective, memory=4 * 2**20))
    for record in run.history:
        for workspace in evaluator._by_fold:
            assert workspace.gram(record.kernel).program
    kept = [c for workspace in (evaluator._shared, *evaluator._by_fold) for c in workspace._leaves.values()]
    memos = [leaf.memo.rows.nbytes for c in kept for leaf in c._leaves.values() if leaf.memo]
    assert 0 < sum(memos) + sum(columns.rows.nbytes for columns in kept) <= 4 * 2**20


def started_fit(folder, *flags, **environment):
    X, y = customers(500)
    X.assign(y=y).to_csv(folder / "data.csv", index=False)
    command = [sys.executable, "-m", "kernevo", "fit", "data.csv", "--jobs", "1", *map(str, flags)]
    return subprocess.Popen(
        command, cwd=folder, env=os.environ | environment, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL
    )


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


def test_a_killed_run_resumes_to_the_same_file_whatever_the_hash_seed(tmp_path):
    flags = "--evaluations", 150, "--checkpoint", "run"
    killed = started_fit(tmp_path, *flags, "--out", "resumed.kev", PYTHONHASHSEED="1")
    wait_for(tmp_path / "run", killed)
    killed.kill()
    assert killed.wait() == -signal.SIGKILL
    assert started_fit(tmp_path, *flags, "--out", "resumed.kev", PYTHONHASHSEED="2").wait() == 0
    assert started_fit(tmp_path, *flags[:2], "--out", "unbroken.kev", PYTHONHASHSEED="3").wait() == 0
    assert (tmp_path / "resumed.kev").read_bytes() == (tmp_path / "unbroken.kev").read_bytes()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_best_so_far(stop, tmp_path):
    process = started_fit(tmp_path, "--evaluations", 10**7, "--checkpoint", "run")
    wait_for(tmp_path / "run", process)
    process.send_signal(stop)
    assert process.wait(60) == 130
    assert b"Traceback" not in process.stderr.read()
    X, y = customers(seed=1)
    assert (load(tmp_path / "data.kev").predict(X) == y).mean() > 0.8
