"""Intervals, sets of classes, compression, reasons and drift, on held-out rows.

python benchmarks/after_the_score.py DATA_FOLDER [--parts intervals,sets,compression,reasons,drift] [--reuse]

The small tables' models are kept under --cache, and reused only with --reuse. MAPIE's results always are.
"""

import argparse
import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import kernevo
from protocol import SEEDS, catboost, load, losses, split
from timing import geometric_mean, verdict

COVERAGE = 0.9
CONFORMALIZING_SHARE = 0.25  # of the peer's training rows
DRIFT_ROWS = 500
DRIFT_SAMPLES = 10

#: Each column's true part, on [−2, 2]. The others are idle.
PLANTED = (
    {"a": lambda x: np.sin(2 * x), "b": lambda x: 0.5 * x**2, "c": lambda x: 0.7 * x},
    {"a": lambda x: 1.5 * (x > 0.3), "d": np.abs, "g": lambda x: np.exp(-2 * x**2)},
    {"b": np.tanh, "c": lambda x: 0.2 * x**3, "e": lambda x: np.cos(3 * x), "h": lambda x: 0.4 * x},
)


def name_of(path):
    return path.name.split(".")[0]


def fitted(path, seed, cache):
    file = cache / "models" / f"{name_of(path)}-{seed}.kev"
    if not file.exists():
        X, _, y, _ = split(path, seed)
        estimator = kernevo.EvolvedSVC if path.parent.name == "classification" else kernevo.EvolvedSVR
        file.parent.mkdir(parents=True, exist_ok=True)
        estimator(random_state=seed, n_jobs=1).fit(X, y).save(file)
    return kernevo.load(file)


def interval_figures(ends, predicted, y):
    is_covered = (ends[:, 0] <= y) & (y <= ends[:, 1])
    is_high = predicted >= np.quantile(predicted, 0.75)
    return [is_covered.mean(), is_covered[is_high].mean(), np.mean(ends[:, 1] - ends[:, 0])]


class Prefit(RegressorMixin, BaseEstimator):
    """Hides the width of a pipeline, which MAPIE would probe with a row of zeros that CatBoost refuses."""

    def __init__(self, pipeline):
        self.pipeline = pipeline
        self.fitted_ = True

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.pipeline.predict(X)


def mapie_figures(path, seed, cache):
    from mapie.regression import SplitConformalRegressor

    record = cache / "mapie" / f"{name_of(path)}-{seed}.json"
    if not record.exists():
        X, X_test, y, y_test = split(path, seed)
        X, X_apart, y, y_apart = train_test_split(X, y, test_size=CONFORMALIZING_SHARE, random_state=seed)
        booster, _ = catboost(X, y, False, seed)
        peer = SplitConformalRegressor(Prefit(booster), confidence_level=COVERAGE).conformalize(X_apart, y_apart)
        predicted, ends = peer.predict_interval(X_test)
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(interval_figures(ends[:, :, 0], predicted, y_test)))
    return json.loads(record.read_text())


def intervals(data, cache):
    print("| Table | Coverage | In the highest quarter | Width over MAPIE's | MAPIE's coverage | In its highest |")
    rows = []
    for path in sorted((data / "regression").glob("*.gz")):
        own = []
        for seed in SEEDS:
            _, X, _, y = split(path, seed)
            model = fitted(path, seed, cache)
            own.append(interval_figures(model.predict_interval(X, COVERAGE), model.predict(X), y))
        coverage, high, width = np.mean(own, axis=0)
        peer = np.mean([mapie_figures(path, seed, cache) for seed in SEEDS], axis=0)
        rows.append([coverage, high, width / peer[2], *peer[:2]])
        print(f"| {name_of(path)} | {' | '.join(f'{figure:.3f}' for figure in rows[-1])} |", flush=True)
    coverages, highs, widths, *peers = np.transpose(rows)
    verdict("Coverage", coverages.mean(), least=0.89, most=0.92)
    verdict("Coverage in the highest quarter", highs.mean(), least=0.86)
    verdict("Width over MAPIE's", geometric_mean(widths), most=1)
    print(f"MAPIE covers {peers[0].mean():.3f}, and {peers[1].mean():.3f} in the highest quarter")


def sets(data, cache):
    coverages = []
    for path in sorted((data / "classification").glob("*.gz")):
        _, X, _, y = split(path, 0)
        model = fitted(path, 0, cache)
        flags = model.predict_set(X, COVERAGE)
        coverages.append((flags & (model.classes_ == y[:, None])).any(axis=1).mean())
        print(f"| {name_of(path)} | {coverages[-1]:.3f} | {flags.sum(axis=1).mean():.2f} classes |", flush=True)
    verdict("Coverage of sets", np.mean(coverages), least=0.89, most=0.97)


def compression(data, cache):
    ratios = []
    for path in [path for task in ("classification", "regression") for path in sorted((data / task).glob("*.gz"))]:
        _, X, _, y = split(path, 0)
        has_classes = path.parent.name == "classification"
        model = fitted(path, 0, cache)
        small = model.compress(256)
        before, after = (
            losses(each, X, y, has_classes)["log_loss" if has_classes else "rmse"] for each in (model, small)
        )
        ratios.append(after / before)
        sizes = [f"{len(each.model_.expansion.support_vectors)} x {len(each.ensemble_)}" for each in (model, small)]
        print(f"| {name_of(path)} | {' | '.join(sizes)} | {ratios[-1]:.3f} |", flush=True)
    verdict("Loss of the compressed model over the full one's", geometric_mean(ratios), most=1.04)


def reasons(data, cache):
    errors = []
    idle = []
    for seed, parts in enumerate(PLANTED):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.uniform(-2, 2, (1000, 8)), columns=list("abcdefgh"))
        truth = pd.DataFrame({name: parts.get(name, np.zeros_like)(X[name]) for name in X})
        y = truth.sum(axis=1) + rng.normal(0, 0.2, len(X))
        model = kernevo.EvolvedSVR(random_state=seed, n_jobs=1).fit(X[:700], y[:700])
        found = pd.DataFrame(model.explain(X[700:]).values, X.index[700:], X.columns)
        truth = (truth - truth[:700].mean())[700:]
        errors += [np.sqrt(np.mean((found[name] - truth[name]) ** 2)) / truth[name].std() for name in parts]
        idle.append(found.drop(columns=list(parts)).abs().mean().max() / found.abs().mean().sum())
    verdict("RMS error of a reason over its true part's deviation, on average", np.mean(errors), most=0.2)
    verdict("The largest share of the reasons that an idle column gets", max(idle), most=0.02)


def drift(data, cache):
    """The samples are drawn without replacement, from rows that training did not see."""
    alarms = []
    catches = []
    rng = np.random.default_rng(0)
    for path in [path for task in ("classification", "regression") for path in sorted((data / task).glob("*.gz"))]:
        if len(load(path)[1]) < 1500 + DRIFT_ROWS:
            continue
        X, X_test, _, _ = split(path, 0)
        model = fitted(path, 0, cache)
        numbers = [
            column.name for column in model.model_.schema.used if column.type == "number" and X[column.name].std()
        ]
        for _ in range(DRIFT_SAMPLES):
            sample = X_test.sample(DRIFT_ROWS, random_state=rng)
            alarms.append(any(column["drifted"] for column in model.drift(sample)["columns"]))
            if numbers:
                name = rng.choice(numbers)
                shifted = sample.assign(**{name: sample[name] + rng.choice([-0.5, 0.5]) * X[name].std()})
                catches.append(any(each["drifted"] for each in model.drift(shifted)["columns"] if each["name"] == name))
    verdict(f"Share of {len(alarms)} unshifted samples that are flagged", np.mean(alarms), most=0.05)
    verdict(f"Share of {len(catches)} shifts of half a deviation that are caught", np.mean(catches), least=0.99)


PARTS = {part.__name__: part for part in (intervals, sets, compression, reasons, drift)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", default=",".join(PARTS))
    parser.add_argument("--cache", type=Path, default=Path(".cache/after-the-score"))
    parser.add_argument("--reuse", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if not options.reuse:
        shutil.rmtree(options.cache / "models", ignore_errors=True)
    for name in options.parts.split(","):
        PARTS[name](options.data, options.cache)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
