import json

import numpy as np
import pytest
from sklearn.svm import SVC

from examples import customers, standardised
from kernevo import InputError, compare
from kernevo.comparison.holdout import held_out
from kernevo.strategies import CombinedGA
from kernevo.tables.labelled import Dataset


def test_the_fixed_kernels_are_scikit_learns():
    X, y = standardised("breast_cancer")
    X = np.tanh(X)
    result = compare(X[:300], y[:300], "poly,rbf,sigmoid", X_test=X[300:], y_test=y[300:])
    peers = {
        "poly": SVC(kernel="poly", gamma=1, degree=2),
        "rbf": SVC(gamma=0.01),
        "sigmoid": SVC(kernel="sigmoid", gamma=0.01),
    }
    for name, peer in peers.items():
        assert result.methods[name]["test"]["accuracy"] == pytest.approx(
            peer.fit(X[:300], y[:300]).score(X[300:], y[300:]), abs=0.004
        )
    assert {pair["test"] for pair in result.pairs} == {"McNemar"}


def test_the_first_papers_baseline(shared, cli):
    files = shared / "paper" / "a1a.gz", "--test", shared / "paper" / "a1a.t.gz"
    methods = cli("compare", *files, "--methods", "rbf,majority", "--json").json["methods"]
    assert [100 * result["test"]["accuracy"] for result in methods.values()] == pytest.approx([83.69, 75.95], abs=0.02)


def test_it_says_when_a_baseline_won_and_when_nothing_is_shown():
    result = compare(*customers(400), ["gk", "boosting", "majority"], max_evaluations=3, repeats=3)
    assert result.verdict[0].startswith("A baseline came first: boosting")
    assert "majority" in result.verdict[1]
    assert result.pairs[0]["test"] == "corrected resampled t"
    twins = compare(*customers(), {"one": "grid", "other": "grid"}, repeats=2)
    assert "No difference is shown between it and other." in str(twins)


def test_the_second_papers_methods():
    result = compare(
        *customers(), [CombinedGA(population=6, generations=1), "radial-grid", "logistic"], scoring="g_mean"
    )
    grid = result.methods["radial-grid"]
    assert 0 < grid["grid_mean"]["score"] < grid["test"]["g_mean"]
    assert result.methods["logistic"]["test"]["g_mean"] > 0.6
    assert "its mean" in str(result)


def test_regression_and_its_files(tmp_path):
    result = compare(*customers(task="regression"), ["auto", "logistic", "majority"], max_evaluations=30)
    assert json.loads(json.dumps(result.as_dict(), allow_nan=False))["best"] == "auto"
    result.to_csv(tmp_path / "scores.csv")
    assert (
        (tmp_path / "scores.csv").read_text().startswith("method,repeat,rows,rmse,mae,r2,seconds,kernel,C\nauto,0,48,")
    )


def test_an_unknown_method():
    with pytest.raises(InputError, match="Unknown method 'forest'"):
        compare(*customers(), ["auto", "forest"])


def dataset(y, **roles):
    return Dataset.of(None, np.asarray(y), "classification", **roles)


def test_the_holdout_is_stratified_and_keeps_every_class():
    y = np.repeat([0, 1, 2], [80, 19, 1])
    assert np.bincount(y[held_out(dataset(y), 0.2, 0)], minlength=3).tolist() == [16, 4, 0]


def test_groups_and_later_rows_stay_out_of_training():
    rng = np.random.default_rng(0)
    y, groups, times = rng.integers(2, size=300), rng.integers(40, size=300), rng.integers(30, size=300)
    held = held_out(dataset(y, groups=groups), 0.2, 0)
    assert (len(set(groups[held])), set(groups[held]) & set(groups[~held])) == (8, set())
    held = held_out(dataset(y, times=times), 0.2, 0)
    assert times[held].min() > times[~held].max()
    folds = dataset(y, times=times).splitting.with_cv(4, None, y, None).given
    assert [
        times[learning].max() < times[scored].min()
        for learning, scored in zip(folds.train, folds.validation, strict=True)
    ] == [True] * 4
