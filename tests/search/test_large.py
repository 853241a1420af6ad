"""The paths for large tables, with their thresholds lowered."""

import gc
import os
import signal
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from kernevo import EvolvedSVC, EvolvedSVR, KernevoWarning
from kernevo.errors import recorded_warnings
from kernevo.fitting import fit, plan, solvers
from kernevo.search.evolution import large_table, neighbourhoods
from kernevo.search.progress import Progress
from kernevo.strategies import Auto, Random
from kernevo.svm.large import nystrom

pytestmark = pytest.mark.filterwarnings(
    "ignore:The search saw a stratified sample", "ignore:The model learned from all"
)

ONE_KERNEL = {"kernel": "rbf(gamma=0.7, view=standard)", "C": 1, "random_state": 0}


def responders(count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 5))
    logit = 1.2 * X[:, 0] + X[:, 1] * X[:, 2]
    return X, logit + rng.logistic(size=count) > 4.5, logit


def ripples(count, seed):
    """A slope, and ripples on a map that a few hundred rows cannot show."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((count, 4)), columns=["east", "north", "slope", "idle"])
    return X, 3 * X.slope + np.sin(45 * X.east) * np.sin(45 * X.north) + rng.normal(0, 0.1, count)


@pytest.fixture(autouse=True)
def lowered(monkeypatch):
    for module in (plan, fit):
        monkeypatch.setattr(module, "CONFIRMING_ROWS", 2400)
    monkeypatch.setattr(plan, "LARGE_ROWS", 2000)
    monkeypatch.setattr(large_table, "MOST_ROWS", 500)
    monkeypatch.setattr(neighbourhoods, "_BATCH_ROWS", 200)
    monkeypatch.setattr(solvers, "EXACT_PAIRS", 10**5)
    monkeypatch.setattr(solvers, "CENTRES", 400)
    monkeypatch.setattr(solvers, "FEW_CENTRES", 300)
    monkeypatch.setattr(solvers, "_TRIAL_CENTRES", 200)
    monkeypatch.setattr(nystrom, "_FEWEST_BLOCK_ROWS", 500)


def quick(estimator, **settings):
    return estimator(Auto(rows=400), max_evaluations=20, random_state=0, **settings)


def test_a_rare_class_of_a_noisy_table_is_ranked_and_calibrated_on_few_centres(capsys):
    model = quick(EvolvedSVC, verbose=1).fit(*responders(20_000, 0)[:2])
    progress = capsys.readouterr().err
    assert "sample of 400" in progress
    assert "20,000 rows on 300 centres" in progress
    X, y, logit = responders(30_000, 1)
    probability = model.predict_proba(X)[:, 1]
    assert roc_auc_score(y, probability) > roc_auc_score(y, logit) - 0.02
    assert probability.mean() == pytest.approx(y.mean(), rel=0.15)
    assert len(model.history_) == 20


def test_a_search_with_a_perfect_score_is_confirmed():
    X = np.random.default_rng(0).normal(size=(2500, 2))
    y = X[:, 0] > 0
    X[:, 0] += 4 * y
    assert quick(EvolvedSVC, scoring="accuracy").fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_on_a_sample_is_not_shifted_by_its_sampling_error(monkeypatch, seed):
    monkeypatch.setattr(fit._Fitter, "_next_rows", lambda *_: 0)  # time runs out after the first model
    X = np.random.default_rng(0).normal(size=(1500, 2))
    y = X[:, 0] + np.sin(X[:, 1])
    with pytest.warns(KernevoWarning, match="only 500 of the 1,500 rows"):
        model = EvolvedSVR(kernel="rbf(gamma=0.2)", C=100, time_limit=100, random_state=seed).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=0.005)


def test_fine_structure_is_found_named_and_fitted_on_every_row():
    (X, y), (X_new, y_new) = ripples(5000, 0), ripples(2000, 1)
    model = quick(EvolvedSVR).fit(X, y)
    error = np.mean(np.square(model.predict(X_new) - y_new))
    assert error < 0.06  # the ripples' variance is 0.25
    assert len(model.model_.expansion.support) == 5000
    assert {"east", "north"} in [set(term.columns) for term in model.terms_]
    assert error < -model.best_score_ < 0.15  # it was scored on unseen rows, and trained on fewer


def shops():
    rng = np.random.default_rng(0)
    shop = rng.integers(1000, size=7000)
    X = pd.DataFrame({"shop": [f"S{k}" for k in shop], "price": rng.normal(size=7000)})
    return X, rng.normal(size=1000)[shop] + X.price + rng.normal(0, 0.3, 7000)


@pytest.mark.filterwarnings("ignore:Categories not seen")
@pytest.mark.parametrize(("exact_rows", "centres"), [(6000, 1100), (3000, 1100), (3000, 500)])
def test_a_given_match_keeps_its_levels_or_says_how_many_it_loses(monkeypatch, exact_rows, centres):
    monkeypatch.setattr(solvers, "MOST_EXACT_ROWS", exact_rows)
    monkeypatch.setattr(solvers, "CENTRES_FOR_LEVELS", centres)
    X, y = shops()
    model = EvolvedSVR(Auto(rows=400), kernel="match(shop, gamma=3) + linear(price)", C=10, random_state=0)
    with recorded_warnings() as warnings:
        model.fit(X[:6000], y[:6000])
    said = " ".join(warnings)
    assert ("Nyström" in said) == (exact_rows < 6000)
    assert ("levels of 'shop' have no effect" in said) == (centres < 1000)
    assert (r2_score(y[6000:], model.predict(X[6000:])) > 0.9) == (centres > 1000)


def test_a_thousand_levels_are_used_whole():
    X, y = shops()
    model = quick(EvolvedSVR).fit(X[:6000], y[:6000])
    with pytest.warns(KernevoWarning, match="'shop'"):
        assert r2_score(y[6000:], model.predict(X[6000:])) > 0.9


def test_the_blind_search_is_not_led_to_fine_structure():
    X, y = ripples(3000, 0)
    model = EvolvedSVR(Random(rows=400), max_evaluations=20, random_state=0).fit(X, y)
    assert 0.15 < -model.best_score_ < 0.4


@pytest.mark.parametrize("method", ["grid", "auto"])
def test_a_given_kernel_learns_from_every_row_on_centres(method):
    (X, _, y), (X_new, _, y_new) = responders(8000, 0), responders(2000, 1)
    noisy = y + np.random.default_rng(0).normal(0, 3, len(y))
    whole, part = (EvolvedSVR(method, cv=2, **ONE_KERNEL).fit(X[:n], noisy[:n]) for n in (8000, 400))
    assert len(whole.model_.expansion.support) == 400
    assert r2_score(y_new, whole.predict(X_new)) > max(0.8, r2_score(y_new, part.predict(X_new)))


def test_ctrl_c_in_a_pass_leaves_a_model(monkeypatch):
    X, y, _ = responders(6000, 0)
    signals = [signal.SIGINT]
    monkeypatch.setattr(
        Progress, "detail", lambda _, doing: "pass 2" in doing and signals and os.kill(os.getpid(), signals.pop())
    )
    with pytest.warns(KernevoWarning, match="Interrupted"):
        model = EvolvedSVC(Auto(rows=400), **ONE_KERNEL).fit(X, y)
    assert model.interrupted_
    assert roc_auc_score(y, model.decision_function(X)) > 0.75


def test_a_cluster_holds_the_blocks_and_survives_a_killed_worker(monkeypatch):
    distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
    X, y, _ = responders(6000, 0)
    local = EvolvedSVC(Auto(rows=400), n_jobs=1, **ONE_KERNEL).fit(X, y)
    held = []

    def blocks_held():
        return sum(type(each) is nystrom._Block and bool(each.gram._kept) for each in gc.get_objects())

    def kill_a_worker(_, doing):
        if "on 400 centres" in doing and not held:
            held.append(client.run(blocks_held))
            held.append(blocks_held())
            os.kill(client.run(os.getpid)[max(held[0], key=held[0].get)], signal.SIGKILL)

    monkeypatch.setattr(Progress, "detail", kill_a_worker)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(silence_logs=50, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("error", "The Dask cluster")
        model = EvolvedSVC(Auto(rows=400), client=client, n_jobs=1, **ONE_KERNEL).fit(X, y)
    on_workers, here = held
    assert sum(on_workers.values()) == 12
    assert here == 0
    np.testing.assert_array_equal(model.decision_function(X), local.decision_function(X))
