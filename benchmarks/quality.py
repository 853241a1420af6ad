"""Held-out losses and cost of the default search beside its peers, one thread each.

python benchmarks/quality.py DATA_FOLDER [--every 3] [--entrants auto,rbf,catboost,random]

Each result is kept under --cache. kernevo's own are reused only with --reuse.
"""

import argparse
import json
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from protocol import SEEDS, catboost, losses, split, tuned_rbf

PEERS = {"rbf": tuned_rbf, "catboost": catboost}
TARGETS = {
    ("error", "rbf"): 0.88,
    ("error", "catboost"): 0.96,
    ("log_loss", "rbf"): 0.81,
    ("log_loss", "catboost"): 0.96,
    ("log_loss", "random"): 1.0,
    ("rmse", "rbf"): 0.75,
    ("rmse", "catboost"): 0.91,
    ("seconds", "rbf"): 1.0,
}


def evolved(X, y, classify, seed, **settings):
    from kernevo import EvolvedSVC, EvolvedSVR

    model = (EvolvedSVC if classify else EvolvedSVR)(random_state=seed, n_jobs=1, **settings)
    start = time.perf_counter()
    model.fit(X, y)
    return model, time.perf_counter() - start


def measure(entrant, path, seed, cache, reuse):
    record = cache / entrant / f"{path.name.split('.')[0]}-{seed}.json"
    if record.exists() and (reuse or entrant in PEERS):
        return json.loads(record.read_text())
    fit = PEERS.get(entrant, evolved)
    if entrant == "random":
        count = measure("auto", path, seed, cache, reuse=True)["evaluations"]
        fit = partial(evolved, method="random", max_evaluations=count)
    classify = path.parent.name == "classification"
    X, X_test, y, y_test = split(path, seed)
    model, seconds = fit(X, y, classify, seed)
    result = losses(model, X_test, y_test, classify) | {"seconds": seconds}
    if entrant not in PEERS:
        result |= {"evaluations": len(model.history_), "kernel": str(model.kernel_)}
    record.parent.mkdir(parents=True, exist_ok=True)
    record.write_text(json.dumps(result))
    return result


def summarise(results, entrants):
    print("\n| Loss | Peer | Ratio | Target | Sets won |\n|---|---|---|---|---|")
    for (loss, peer), target in TARGETS.items():
        if {"auto", peer} <= set(entrants):
            ratios = np.array([r["auto"][loss] / r[peer][loss] for r in results if loss in r[peer]])
            if ratios.size:
                mean, won = np.exp(np.log(ratios).mean()), (ratios < 1).sum()
                print(f"| {loss} | {peer} | {mean:.3f} | {target} | {won} of {ratios.size} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--entrants", default="auto,rbf,catboost,random")
    parser.add_argument("--every", type=int, default=1, help="use every n-th set")
    parser.add_argument("--start", type=int, default=0, help="the first set to use")
    parser.add_argument("--cache", type=Path, default=Path(".cache/quality"))
    parser.add_argument("--reuse", action="store_true")
    options = parser.parse_args()
    entrants = options.entrants.split(",")
    paths = [p for task in ("classification", "regression") for p in sorted((options.data / task).glob("*.gz"))]
    paths = paths[options.start :: options.every]
    warnings.simplefilter("ignore")
    if "auto" in entrants:
        X, _, y, _ = split(paths[0], 0)
        evolved(X, y, paths[0].parent.name == "classification", 0, max_evaluations=30)  # compiles
    results = []
    print(f"Each cell: {' / '.join(entrants)}")
    for path in paths:
        means = {}
        for entrant in entrants:
            runs = [measure(entrant, path, seed, options.cache, options.reuse) for seed in SEEDS]
            keys = [key for key in ("error", "log_loss", "rmse", "seconds") if key in runs[0]]
            means[entrant] = {key: np.mean([run[key] for run in runs]) for key in keys}
        results.append(means)
        cells = [" / ".join(f"{means[entrant][key]:.3g}" for entrant in entrants) for key in keys]
        print(f"| {path.name.split('.')[0]} | {' | '.join(cells)} |", flush=True)
    summarise(results, entrants)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
