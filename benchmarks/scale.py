"""Large tables and prediction, one thread each.

python benchmarks/scale.py DATA_FOLDER [bank] [caravan] [ijcnn1] [a9a] [simulated] [wide] [prediction]
"""

import resource
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from kernevo import EvolvedSVC, cross_val_decision, read_table
from protocol import preprocessor, split
from timing import geometric_mean, seconds, verdict

SEEDS = (0, 1, 2)


def fitted(X, y, seed=0, **settings):
    model = EvolvedSVC(random_state=seed, n_jobs=1, **settings)
    taken = seconds(partial(model.fit, X, y))
    print(f"  {len(y):,} rows in {taken:.1f} s: {model.kernel_}, C = {model.C_}", flush=True)
    return model, taken


def mean_of_seeds(name, X, y, score, least):
    """Prints the mean score, and gives the mean seconds of a fit."""
    fits = [fitted(X, y, seed) for seed in SEEDS]
    scores = [score(model) for model, _ in fits]
    print("  each seed:", np.round(scores, 4))
    verdict(name, np.mean(scores), least=least)
    return np.mean([taken for _, taken in fits])


def peak_gib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def libsvm_pair(data, name):
    (X, y), (X_test, y_test) = (read_table(data / "large" / f"{name}{end}.gz") for end in ("", ".t"))
    X_test.resize(len(y_test), X.shape[1])
    return X, y, X_test, y_test


def bank(data):
    X = pd.read_csv(data / "marketing" / "bank-full.csv.gz", sep=";").drop(columns="duration")
    y = X.pop("y")
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, stratify=y, random_state=0)
    taken = mean_of_seeds(
        "bank-full, ROC AUC", X, y, lambda model: roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]), least=0.80
    )
    verdict(
        "bank-full, time in SVC fits", taken / seconds(partial(SVC().fit, preprocessor(X).fit_transform(X), y)), most=3
    )


def caravan(data):
    X, y = read_table(data / "marketing" / "coil2000-caravan.csv.gz", "CARAVAN")

    def buyers(model):
        top = np.argsort(-model.predict_proba(X[5822:])[:, list(model.classes_).index("insurance")])[:800]
        return (y[5822:][top] == "insurance").sum()

    mean_of_seeds("coil2000-caravan, buyers in the top 800", X[:5822], y[:5822], buyers, least=115)


def ijcnn1(data):
    X, y, X_test, y_test = libsvm_pair(data, "ijcnn1")
    mean_of_seeds("ijcnn1, accuracy", X, y, lambda model: model.score(X_test, y_test), least=0.987)


def a9a(data):
    X, y, X_test, y_test = libsvm_pair(data, "a9a")
    taken = mean_of_seeds("a9a, accuracy", X, y, lambda model: model.score(X_test, y_test), least=0.85)
    peer = min(seconds(partial(SVC().fit, rows, y)) for rows in (X, X.toarray()))
    verdict("a9a, time in SVC fits", taken / peer, most=3)


def customers(count, seed):
    """The marketing paper's shape: 9 numeric and 19 categorical columns, and 1.35% responders."""
    rng, world = np.random.default_rng(seed), np.random.default_rng(0)
    numbers = rng.normal(size=(count, 9))
    logit = 0.7 * numbers[:, 0] + 0.5 * np.sin(2 * numbers[:, 1]) + 0.4 * numbers[:, 2] * numbers[:, 3]
    columns = {f"n{k}": np.exp(values) if k % 3 == 0 else values for k, values in enumerate(numbers.T)}
    for k in range(19):
        levels = rng.integers(2 + k % 9, size=count)
        logit += (k < 8) * 0.35 * world.normal(size=10)[levels]
        columns[f"c{k}"] = np.array(list("abcdefghij"))[levels]
    noisy = logit + rng.logistic(size=count)
    return pd.DataFrame(columns), noisy > np.quantile(noisy, 1 - 0.0135), logit


def simulated(data):
    (_, small), (model, large) = (fitted(*customers(count, 1)[:2]) for count in (100_000, 1_000_000))
    X, y, logit = customers(100_000, 2)
    probability = model.predict_proba(X)[:, 1]
    print(f"  ROC AUC {roc_auc_score(y, probability):.3f}; the true model's is {roc_auc_score(y, logit):.3f}")
    verdict("1,000,000 rows, time over that of 100,000", large / small, most=12)
    verdict("1,000,000 rows, error of the mean probability", abs(probability.mean() / y.mean() - 1), most=0.1)
    verdict("1,000,000 rows, peak GiB", peak_gib(), most=6)


def wide(data):
    rng = np.random.default_rng(0)
    X = sparse.random_array((5_000, 50_000), density=0.002, format="csr", rng=rng)
    signal = X @ rng.normal(size=50_000)
    fitted(X, signal > np.median(signal))[0].predict(X)
    verdict("5,000 by 50,000 sparse, peak GiB", peak_gib(), most=2)


def prediction(data):
    """Against an RBF SVC with as many support vectors, by time for each pair of a row and a support vector."""
    kinds = {"one base kernel": {"method": "grid"}, "one evolved formula": {"ensemble_size": 1}, "the blend": {}}
    ratios = {kind: [] for kind in kinds}
    for name in ("phoneme", "spambase", "credit-scoring", "cells"):
        X, X_new, y, _ = split(data / "classification" / f"{name}.csv.gz", 0)
        X_new, encode = X_new.sample(20_000, replace=True, random_state=0), preprocessor(X).fit(X)
        peer = SVC().fit(encode.transform(X), y)
        each = seconds(partial(peer.predict, encode.transform(X_new)), 3) / len(peer.support_)
        for kind, settings in kinds.items():
            model = fitted(X, y, **settings)[0]
            own = seconds(partial(model.predict, X_new), 3) / len(model.model_.expansion.support_vectors)
            ratios[kind].append(each / own)
    for kind, values in ratios.items():
        print(" ", np.round(values, 1))
        verdict(f"Prediction by {kind}, times as fast", geometric_mean(values), least=0.2 if "blend" in kind else 5)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bank, caravan, ijcnn1, a9a, simulated, wide, prediction)}
    chosen = sys.argv[2:] or list(parts)
    if len(chosen) > 1:  # a process for each, so that each has its own peak memory
        for name in chosen:
            subprocess.run([sys.executable, __file__, sys.argv[1], name], check=True)
    else:
        warnings.simplefilter("ignore")
        cross_val_decision("rbf()", np.eye(10), np.arange(10) % 2)  # compiles
        with threadpool_limits(1):
            parts[chosen[0]](Path(sys.argv[1]))
