"""Held-out losses and cost of the default search beside its peers, one thread each.

python benchmarks/quality.py DATA_FOLDER [--every 3] [--entrants auto,single,release,random,rbf,catboost]

`single` is the one formula, without a blend. Each result is kept under --cache. kernevo's own are reused only with
--reuse. Times compare only within one run, so measure them with a new --cache.
"""

import argparse
import json
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from protocol import SEEDS, catboost, explainable_boosting, losses, split, tuned_rbf
from release import run_with_release
from results import save_table
from timing import geometric_mean

PEERS = {"rbf": tuned_rbf, "catboost": catboost, "ebm": explainable_boosting}
#: For a loss, an entrant and its peer. "loss" is log loss or RMSE, as the table has it.
TARGETS = {
    ("error", "auto", "rbf"): 0.88,
    ("error", "auto", "catboost"): 0.96,
    ("error", "auto", "release"): 1.01,
    ("log_loss", "auto", "rbf"): 0.81,
    ("log_loss", "auto", "catboost"): 0.96,
    ("log_loss", "auto", "release"): 1.01,
    ("rmse", "auto", "rbf"): 0.75,
    ("rmse", "auto", "catboost"): 0.91,
    ("rmse", "auto", "release"): 0.975,
    ("loss", "single", "auto"): 1.03,
    ("loss", "auto", "random"): 0.97,
    ("seconds", "auto", "rbf"): 0.55,
    ("seconds", "auto", "release"): 1.15,
}
LOSSES = ("error", "log_loss", "rmse")
MEASURES = (*LOSSES, "seconds")
ENTRANTS = "auto,single,release,random,rbf,catboost"
CACHE = Path(".cache/quality")
CLEAR_DIFFERENCE = 0.01


def tables(data):
    return [path for task in ("classification", "regression") for path in sorted((data / task).glob("*.gz"))]


def evolved(X, y, classify, seed, **settings):
    from kernevo import EvolvedSVC, EvolvedSVR

    model = (EvolvedSVC if classify else EvolvedSVR)(random_state=seed, n_jobs=1, **settings)
    start = time.perf_counter()
    model.fit(X, y)
    return model, time.perf_counter() - start


def measure(entrant, path, seed, cache, reuse):
    if entrant == "release":
        return measure("auto", path, seed, cache / "release", reuse=True)
    record = cache / entrant / f"{path.name.split('.')[0]}-{seed}.json"
    if record.exists() and (reuse or entrant in PEERS):
        return json.loads(record.read_text())
    fit = PEERS.get(entrant, evolved)
    if entrant == "single":
        fit = partial(evolved, ensemble_size=1)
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
    print("\n| Loss | Entrant | Peer | Ratio | Target | Worst | Sets won | Of those 1% apart |\n" + "|---" * 8 + "|")
    for (loss, entrant, peer), target in TARGETS.items():
        if not {entrant, peer} <= set(entrants):
            continue
        ratios = np.array([result[entrant][loss] / result[peer][loss] for result in results if loss in result[peer]])
        if ratios.size:
            clear = ratios[np.abs(ratios - 1) >= CLEAR_DIFFERENCE]
            wins = [f"{(each < 1).sum()} of {each.size}" for each in (ratios, clear)]
            cells = [loss, entrant, peer, f"{geometric_mean(ratios):.3f}", str(target), f"{ratios.max():.2f}", *wins]
            print(f"| {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--entrants", default=ENTRANTS)
    parser.add_argument("--every", type=int, default=1, help="use every n-th set")
    parser.add_argument("--start", type=int, default=0, help="the first set to use")
    parser.add_argument("--cache", type=Path, default=CACHE)
    parser.add_argument("--reuse", action="store_true")
    options = parser.parse_args()
    entrants = options.entrants.split(",")
    paths = tables(options.data)[options.start :: options.every]
    warnings.simplefilter("ignore")
    if "release" in entrants:
        sets = f"--start={options.start}", f"--every={options.every}"
        cache = f"--cache={options.cache / 'release'}"
        run_with_release(__file__, options.data, *sets, cache, "--entrants=auto", "--reuse")
    if not set(entrants) <= {"release", *PEERS}:
        X, _, y, _ = split(paths[0], 0)
        evolved(X, y, paths[0].parent.name == "classification", 0, max_evaluations=60)  # compiles
    results = []
    table = []
    print(f"Each cell: {' / '.join(entrants)}")
    for path in paths:
        means = {}
        for entrant in entrants:
            runs = [measure(entrant, path, seed, options.cache, options.reuse) for seed in SEEDS]
            keys = [key for key in MEASURES if key in runs[0]]
            means[entrant] = {key: np.mean([run[key] for run in runs]) for key in keys}
            means[entrant]["loss"] = means[entrant].get("log_loss", means[entrant].get("rmse"))
        results.append(means)
        for entrant in entrants:
            table.append(
                {"table": path.name.split(".")[0], "entrant": entrant}
                | {key: means[entrant].get(key) for key in LOSSES}
            )
        cells = [" / ".join(f"{means[entrant][key]:.3g}" for entrant in entrants) for key in keys]
        print(f"| {path.name.split('.')[0]} | {' | '.join(cells)} |", flush=True)
    summarise(results, entrants)
    if options.every == 1 and options.entrants == ENTRANTS:
        save_table("quality", table)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
