"""Time and memory limits hold, and cost the model no more than they must."""

import time
import tracemalloc

import numpy as np
import pytest

from examples import customers, trail
from kernevo import EvolvedSVC, EvolvedSVR, KernevoWarning
from kernevo.data.features import Features
from kernevo.errors import recorded_warnings
from kernevo.fitting import pacing
from kernevo.strategies import Auto, Grid
from kernevo.svm.data import TrainingData


def clusters(count, classes, columns=8):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(count) % classes)
    return 2.5 * rng.normal(size=(classes, columns))[y] + rng.normal(size=(count, columns)), y


TABLES = {"many classes": (40_000, 60), "wide": (2_500, 2, 1_500), "tall": (400_000, 3)}


@pytest.mark.parametrize("seconds", [0.01, 1])
@pytest.mark.parametrize("table", TABLES)
def test_a_time_limit_leaves_a_usable_model_and_says_what_it_cost(table, seconds):
    X, y = clusters(*TABLES[table])
    started = time.process_time()  # a busy machine can only lower this
    with recorded_warnings() as said:
        model = EvolvedSVC(time_limit=seconds, n_jobs=1, random_state=0).fit(X[500:], y[500:])
    assert time.process_time() - started < seconds + 2
    assert model.score(X[:500], y[:500]) > 0.85
    assert "time limit (--time)" in " ".join(said)


@pytest.mark.filterwarnings("ignore::kernevo.errors.KernevoWarning")  # what the limit cost depends on the machine
def test_a_time_limit_leaves_a_usable_regression():
    X = np.random.default_rng(0).normal(size=(60_000, 4))
    y = np.sin(X[:, 0]) + X[:, 1]
    assert EvolvedSVR(time_limit=0.5, random_state=0).fit(X[500:], y[500:]).score(X[:500], y[:500]) > 0.9


def test_a_limit_that_is_not_reached_changes_nothing():
    X, y = clusters(1200, 3, 2)
    free, bound = (EvolvedSVC(max_evaluations=8, time_limit=t, random_state=0).fit(X, y) for t in (None, 600))
    np.testing.assert_array_equal(free.predict_proba(X), bound.predict_proba(X))


@pytest.mark.filterwarnings("ignore:The search saw a stratified sample of 200 of the 600")
def test_a_hurried_search_resumes_on_its_own_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("kernevo.fitting.pacing._seconds_for", lambda *_: 1000)  # so that even ten minutes are short
    X, y = clusters(600, 2, 2)
    settings = {"checkpoint": tmp_path / "run", "random_state": 0}
    EvolvedSVC(max_evaluations=3, time_limit=600, **settings).fit(X, y)
    resumed = EvolvedSVC(max_evaluations=6, **settings).fit(X, y)
    unbroken = EvolvedSVC(max_evaluations=6, time_limit=600, random_state=0).fit(X, y)
    assert trail(resumed) == trail(unbroken)


def test_many_classes_keep_to_the_memory_limit():
    X, y = clusters(1000, 100)
    model = EvolvedSVC(Grid(Cs=(4,), gammas=(1,)), memory_limit="20MB", n_jobs=1)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250 * 2**20  # the model alone has 40 MB of coefficients
    assert model.score(X, y) > 0.95


def test_batches_of_svms_give_the_same_model():
    X, y = clusters(1200, 20)
    cramped, roomy = (
        EvolvedSVC(Grid(Cs=(4,), gammas=(1,)), memory_limit=limit, random_state=0).fit(X, y) for limit in ("1MB", "2GB")
    )
    np.testing.assert_array_equal(cramped.predict_proba(X), roomy.predict_proba(X))


def test_with_too_many_pairs_each_class_faces_the_rest():
    X, y = clusters(1000, 200)
    with pytest.warns(KernevoWarning, match="19,900 pairs of classes"):
        model = EvolvedSVC(Grid(Cs=(16,), gammas=(1,))).fit(X, y)
    assert model.score(X + np.random.default_rng(1).normal(0, 0.3, X.shape), y) > 0.9


def test_under_a_short_time_limit_the_islands_wait_for_bred_kernels(monkeypatch):
    def first_generation_from_the_islands(is_hurried):
        monkeypatch.setattr("kernevo.search.methods.auto._is_hurried", lambda *_: is_hurried)
        history = EvolvedSVC(Auto(generations=10), random_state=0).fit(*customers(90)).run_.history
        return min(candidate.generation for candidate in history if candidate.counterparts)

    assert first_generation_from_the_islands(False) == 1
    assert first_generation_from_the_islands(True) > Auto().patience


def test_a_slower_machine_gets_fewer_rows(monkeypatch):
    X, y = clusters(2000, 2)
    data = TrainingData(Features.unnamed(X), y, np.ones(2000), 2)

    def rows_at(seconds_a_pair):
        monkeypatch.setattr(pacing, "_seconds_for", lambda _, some, *__: seconds_a_pair * len(some) ** 2)
        return pacing.rows_to_search(data, seconds=12, n_folds=5)

    assert [rows_at(each) for each in (1e-8, 1e-6, 4e-6, 1)] == pytest.approx([2000, 1000, 500, 200], abs=1)
