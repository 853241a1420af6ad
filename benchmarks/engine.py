"""The engine's speed beside scikit-learn's, one thread each.

python benchmarks/engine.py DATA_FOLDER [candidate] [grid] [papers] [threads]
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from kernevo import EvolvedSVC, EvolvedSVR, cross_val_decision, read_table
from medium import is_classification, thirds
from protocol import load, preprocessor, rbf_grid, split
from timing import geometric_mean, seconds, verdict


def engine_sets(data):
    for name in ("wdbc", "qsar-biodeg", "spambase", "phoneme"):
        X, y = load(data / "classification" / f"{name}.csv.gz")
        yield name, preprocessor(X).fit_transform(X), y
    X, y = read_table(data / "paper" / "a2a.gz")
    yield "a2a", X.toarray(), y


def candidate(data):
    peers = {"scikit-learn": SVC}
    try:
        from sklearnex.svm import SVC as IntelSVC

        peers["intelex"] = partial(IntelSVC, n_jobs=1)
    except ImportError:
        print("scikit-learn-intelex is not installed.")
    ratios = {name: [] for name in peers}
    for name, X, y in engine_sets(data):
        gamma = float(1 / X.var(axis=0).sum())
        for C in (1, 30):
            own = seconds(partial(cross_val_decision, f"rbf(gamma={gamma})", X, y, C=C, n_jobs=1), 7)
            for peer, make in peers.items():
                job = partial(cross_val_predict, make(C=C, gamma=gamma), X, y, cv=5, method="decision_function")
                ratios[peer].append(seconds(job, 3) / own)
            print(f"{name}, C = {C}: {1000 * own:.1f} ms;", ", ".join(f"{r[-1]:.1f}x {p}" for p, r in ratios.items()))
    for peer, values in ratios.items():
        verdict(f"One candidate, times as fast as {peer}", geometric_mean(values), least=30)


def grid(data):
    ratios = []
    for name, X, y in engine_sets(data):
        own = seconds(partial(EvolvedSVC("grid", n_jobs=1, random_state=0).fit, X, y), 2)
        ratios.append(seconds(partial(GridSearchCV(SVC(), rbf_grid(X), cv=5).fit, X, y)) / own)
        print(f"{name}: {own:.2f} s, {ratios[-1]:.1f}x", flush=True)
    verdict("One grid, times as fast as GridSearchCV", geometric_mean(ratios), least=25)


def one_svc(train, validation):
    return SVC().fit(train.features.matrix, train.y).score(validation.features.matrix, validation.y)


def papers(data):
    bank, response = read_table(data / "marketing" / "bank-full.csv.gz", "y")
    for method, (X, y) in {
        "gp": read_table(data / "paper" / "a2a.gz"),
        "ga": (bank.drop("duration"), response),
    }.items():
        model = EvolvedSVC(method, n_jobs=1, random_state=0)
        whole = seconds(partial(model.fit, X, y))
        objective = model.run_.objective
        peer = seconds(partial(one_svc, objective.data[objective.folds.train[0]], objective.validation), 3)
        print(f"{method}: {len(model.history_)} candidates in {whole:.1f} s; one SVC takes {1000 * peer:.0f} ms")
        verdict(f"A {method} candidate, times as fast as one SVC", peer * len(model.history_) / whole, least=12)


def threads(data):
    small = (
        "classification/phoneme",
        "classification/spambase",
        "classification/satimage",
        "classification/credit-scoring",
    )
    medium = ("medium/magic", "medium/credit-default", "medium/california", "medium/protein")
    for size, names in {"1,500 rows": small, "a medium table": medium}.items():
        ratios = []
        for name in names:
            path = data / f"{name}.csv.gz"
            classify = is_classification(path)
            X, _, y, _ = split(path, 0) if names is small else thirds(path, classify)
            fits = [
                partial((EvolvedSVC if classify else EvolvedSVR)(n_jobs=n, random_state=0).fit, X, y) for n in (1, 2)
            ]
            one, two = np.min([[seconds(fit) for fit in fits] for _ in range(2)], axis=0)
            ratios.append(one / two)
            print(f"{name}: {one:.2f} s on one thread, {two:.2f} s on two", flush=True)
        verdict(f"A default fit on {size}, two threads over one", geometric_mean(ratios), least=1.75)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cross_val_decision("rbf()", np.eye(10), np.arange(10) % 2)  # compiles
    parts = {part.__name__: part for part in (candidate, grid, papers, threads)}
    with threadpool_limits(1):
        for chosen in sys.argv[2:] or parts:
            parts[chosen](Path(sys.argv[1]))
