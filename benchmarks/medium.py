"""Tables of 10,000 to 300,000 rows beside default CatBoost, one thread each. A third of the rows test.

python benchmarks/medium.py DATA_FOLDER [--reuse] [NAME ...]

kernevo's figures on `medium/` are means of three seeds. CatBoost's results are kept in .cache/medium. Delete that
folder to time it again on another machine. kernevo's are reused only with --reuse.
"""

import json
import resource
import sys
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from protocol import catboost, load, losses
from results import in_own_process, save_table
from timing import geometric_mean, seconds, verdict

CACHE = Path(".cache/medium")
SEEDS = (0, 1, 2)


def tables(data):
    return {
        path.name.split(".")[0]: path for folder in ("medium", "huge") for path in sorted((data / folder).iterdir())
    }


def is_classification(path):
    tasks = pd.read_csv(Path(__file__).with_name("data.csv"), index_col="path")["task"]
    return tasks[f"{path.parent.name}/{path.name}"] == "classification"


def thirds(path, classify):
    X, y = load(path)
    return train_test_split(X, y, test_size=1 / 3, stratify=y if classify else None, random_state=0)


def default_kernevo(X, y, classify, seed):
    from kernevo import EvolvedSVC, EvolvedSVR
    from kernevo.search.warm_up import compile_search

    compile_search()
    model = (EvolvedSVC if classify else EvolvedSVR)(random_state=seed, n_jobs=1)
    return model, seconds(partial(model.fit, X, y))


def measure(data, name, side, seed):
    """Saves one side's loss, seconds and peak memory."""
    warnings.simplefilter("ignore")
    path = tables(data)[name]
    classify = is_classification(path)
    X, X_test, y, y_test = thirds(path, classify)
    with threadpool_limits(1):
        model, taken = {"catboost": catboost, "kernevo": default_kernevo}[side](X, y, classify, int(seed))
        loss = losses(model, X_test, y_test, classify)["log_loss" if classify else "rmse"]
    gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    (CACHE / f"{name}-{side}-{seed}.json").write_text(json.dumps({"loss": loss, "seconds": taken, "gib": gib}))


def result(data, name, side, seed, reuse=True):
    return in_own_process(__file__, CACHE / f"{name}-{side}-{seed}.json", [data, "--one", name, side, seed], reuse)


def main(data, names, reuse):
    rows = {}
    table = []
    for name in names or tables(data):
        peer = result(data, name, "catboost", 0)
        seeds = SEEDS[:1] if name == "flights" else SEEDS
        runs = pd.DataFrame(result(data, name, "kernevo", seed, reuse) for seed in seeds)
        own = {"loss": runs["loss"].mean(), "seconds": runs["seconds"].mean(), "gib": runs["gib"].max()}
        rows[name] = {"loss": own["loss"] / peer["loss"], "time": own["seconds"] / peer["seconds"], "gib": own["gib"]}
        table.append({"table": name, **own, "catboost_loss": peer["loss"], "catboost_seconds": peer["seconds"]})
        print(
            f"{name}: loss {own['loss']:.5g} ({rows[name]['loss']:.3f} of CatBoost's), "
            f"{own['seconds']:.0f} s ({rows[name]['time']:.2f}), {own['gib']:.2f} GiB",
            flush=True,
        )
    if not names:
        save_table("medium", table)
    if flights := rows.pop("flights", None):
        verdict("flights, loss over CatBoost's", flights["loss"], most=1.03)
        verdict("flights, time over CatBoost's", flights["time"], most=2)
        verdict("flights, peak GiB", flights["gib"], most=4)
    if rows:
        ratios = pd.DataFrame(rows).T
        verdict("Mean loss over CatBoost's", geometric_mean(ratios["loss"]), most=0.88)
        verdict("Worst loss over CatBoost's", ratios["loss"].max(), most=1.05)
        verdict("Mean time over CatBoost's", geometric_mean(ratios["time"]), most=1.3)
        verdict("Peak GiB", ratios["gib"].max(), most=4)


if __name__ == "__main__":
    CACHE.mkdir(parents=True, exist_ok=True)
    if sys.argv[2:3] == ["--one"]:
        measure(Path(sys.argv[1]), *sys.argv[3:])
    else:
        main(Path(sys.argv[1]), [name for name in sys.argv[2:] if name != "--reuse"], "--reuse" in sys.argv)
