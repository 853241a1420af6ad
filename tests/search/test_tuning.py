"""`tune_kernel=True`, on functions whose right numbers are known."""

import signal
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

from kernevo import EvolvedSVC, EvolvedSVR, InputError, KernevoWarning, load
from kernevo.kernels.atoms import Atom
from kernevo.kernels.evidence.evidence import Evidence
from kernevo.kernels.evidence.factors import FormulaRows

SUM = "rbf(fast) + rbf(slow) + rbf(idle)"


def planted(count, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-3, 3, (count, 3)), columns=["fast", "slow", "idle"])
    return X, np.sin(4 * X.fast) + np.sin(X.slow / 2) + rng.normal(0, 0.1, count)


def atoms(kernel):
    return [node for node in kernel.nodes() if isinstance(node, Atom)]


def test_the_structure_stays_and_the_numbers_fit():
    (X, y), test = planted(200), planted(500, 1)
    tuned = EvolvedSVR(kernel=SUM, tune_kernel=True, random_state=0).fit(X, y)
    fast, slow, idle = atoms(tuned.kernel_)
    assert [atom.columns for atom in (fast, slow, idle)] == [("fast",), ("slow",), ("idle",)]
    assert fast.gamma > 10 * slow.gamma
    assert abs(tuned.predict(X.assign(idle=-X.idle)) - tuned.predict(X)).max() < 0.05
    assert np.sqrt(np.mean((tuned.predict(test[0]) - test[1]) ** 2)) < 0.12
    assert [member.kernel for member in tuned.ensemble_] == [tuned.kernel_]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_gain_too(n_classes):
    def classes(count, seed):
        X, y = planted(count, seed)
        return X, np.digitize(y, [-0.4, 0.4][: n_classes - 1])

    given, tuned = (
        EvolvedSVC(kernel="rbf(fast, gamma=0.1) + rbf(slow, idle)", tune_kernel=tunes, random_state=0)
        .fit(*classes(250, 0))
        .score(*classes(1000, 1))
        for tunes in (False, True)
    )
    assert tuned > max(given + 0.1, 0.85)


def test_a_period_that_is_near_is_found_in_the_columns_own_units():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"metres": rng.uniform(0, 5000, 200)})
    y = np.sin(2 * np.pi * X.metres / 510) + rng.normal(0, 0.1, 200)
    model = EvolvedSVR(kernel="periodic(metres, period=500)", tune_kernel=True, C=5).fit(X, y)
    assert atoms(model.kernel_)[0].period == pytest.approx(510, abs=1)
    assert model.C_ == 5


@pytest.mark.filterwarnings("ignore:Column 'month' lies outside")
@pytest.mark.parametrize("budget", [None, 8])
def test_folds_that_run_forward_choose_a_trend_that_goes_on(budget):
    month = np.arange(260.0)
    rng = np.random.default_rng(0)
    y = (month / 40) ** 2 + np.sin(2 * np.pi * month / 12) + 0.4 * np.sin(month / 7) + rng.normal(0, 0.05, 260)
    X = pd.DataFrame({"month": month})
    model = EvolvedSVR(kernel="rbf(month) + periodic(month, period=12)", tune_kernel=True, cv=TimeSeriesSplit(3))
    errors = model.set_params(max_evaluations=budget).fit(X[:210], y[:210]).predict(X[210:]) - y[210:]
    assert np.sqrt(np.mean(errors**2)) < 0.25 * y[210:].std()


@pytest.mark.parametrize("weight", [1e-7, 1e7])
def test_the_size_of_the_given_formula_does_not_matter(weight):
    usual, scaled = (
        EvolvedSVR(kernel=f"{size} * rbf(fast)", tune_kernel=True, random_state=0).fit(*planted(100))
        for size in (1, weight)
    )
    assert scaled.history_[0]["score"] == pytest.approx(usual.history_[0]["score"], rel=0.01)
    assert scaled.run_.history[0].kernel.children[-1].gamma > 3


def test_one_seed_gives_one_result_and_a_checkpoint_resumes(tmp_path):
    X, y = planted(80)
    model = EvolvedSVR(kernel=SUM, tune_kernel=True, random_state=0, checkpoint=tmp_path / "run")
    first = model.set_params(n_jobs=1).fit(X, y).history_
    assert model.set_params(n_jobs=2).fit(X, y).history_ == first
    with pytest.raises(InputError, match="different kernel tuned"):
        model.set_params(tune_kernel=False).fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("settings", "disturb", "warning"),
    [
        ({}, lambda: signal.raise_signal(signal.SIGINT), "Interrupted"),
        ({"time_limit": 2}, lambda: time.sleep(1), "ended the tuning"),
    ],
)
def test_tuning_that_is_cut_short_leaves_a_model(settings, disturb, warning, monkeypatch):
    calls = []

    def moved(evidence, numbers, at=Evidence.at):
        if isinstance(evidence.batches[0].rows, FormulaRows):  # and not those of a pilot's metric
            calls.append(1)
            if len(calls) == 3:
                disturb()
        return at(evidence, numbers)

    monkeypatch.setattr(Evidence, "at", moved)
    with pytest.warns(KernevoWarning, match=warning):
        model = EvolvedSVR(kernel=SUM, tune_kernel=True, n_jobs=1, random_state=0, **settings).fit(*planted(100))
    assert len(calls) == 3
    assert model.score(*planted(100, 1)) > 0.3


def test_what_cannot_be_tuned_is_said():
    X, y = planted(60)
    with pytest.raises(InputError, match=r"Give one with kernel \(--kernel\)"):
        EvolvedSVR(tune_kernel=True).fit(X, y)
    with pytest.raises(InputError, match="numbers to tune; the limit is 200"):
        EvolvedSVR(kernel=" + ".join(["rbf()"] * 101), tune_kernel=True).fit(X, y)
    with pytest.warns(KernevoWarning, match="keeps its numbers"):
        EvolvedSVR(kernel="rbf(slow) - 5 * linear(fast)", tune_kernel=True, C=0.01).fit(X, y)


def test_the_command_line(cli):
    X, y = planted(150)
    X.assign(y=y).to_csv("planted.csv", index=False)
    result = cli("fit", "planted.csv", "--kernel", SUM, "--tune", "--json", "--report", "report.html").json
    assert result["test"]["rmse"] < 0.15
    assert str(load("planted.kev").kernel_) == result["kernel"]
    assert "Give one with --kernel" in cli("fit", "planted.csv", "--tune", status=2).err
    assert "no column 'Fast2'" in cli("fit", "planted.csv", "--kernel", "rbf(Fast2)", status=2).err


def test_tuning_many_numbers_on_pure_noise_does_not_flatter_the_score():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 30))).add_prefix("x")
    y = rng.normal(size=80)
    formula = " + ".join(f"rbf({name})" for name in X)
    model = EvolvedSVR(kernel=formula, tune_kernel=True, target_transform=None, random_state=0).fit(X, y)
    assert any(candidate.counterparts for candidate in model.run_.history)
    assert -model.best_score_ > 0.9 * y.var()
