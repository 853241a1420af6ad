"""Tables of 10,000 to 300,000 rows beside default CatBoost, one thread each. A third of the rows test.

python benchmarks/medium.py DATA_FOLDER [NAME ...]

kernevo's figures on `medium/` are means of three seeds. CatBoost's results are kept in .cache/medium. Delete that
folder to time it again on another machine.
"""

import json
import resource
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from protocol import catboost, load, losses
from timing import geometric_mean, seconds, verdict

CACHE = Path(".cache/medium")
SEEDS = (0, 1, 2)


def tables(data):
    return {
        path.name.split(".")[0]: path for folder in ("medium", "huge") for path in sorted((data / folder).iterdir())
    }


def is_classification(data, path):
    manifest = pd.read_csv(data / "MANIFEST.tsv", sep="\t", index_col="path")
    return manifest.loc[f"{path.parent.name}/{path.name}", "classes"] != "regression"


def thirds(path, classify):
    X, y = load(path)
    return train_test_split(X, y, test_size=1 / 3, stratify=y if classify else None, random_state=0)


def default_kernevo(X, y, classify, seed):
    from kernevo import EvolvedSVC, EvolvedSVR

    model = (EvolvedSVC if classify else EvolvedSVR)(random_state=seed, n_jobs=1)
    return model, seconds(partial(model.fit, X, y))


def measure(data, name, side, seed):
    """Saves one side's loss, seconds and peak memory."""
    warnings.simplefilter("ignore")
    path = tables(data)[name]
    classify = is_classification(data, path)
    X, X_test, y, y_test = thirds(path, classify)
    with threadpool_limits(1):
        model, taken = {"catboost": catboost, "kernevo": default_kernevo}[side](X, y, classify, int(seed))
        loss = losses(model, X_test, y_test, classify)["log_loss" if classify else "rmse"]
    gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    (CACHE / f"{name}-{side}-{seed}.json").write_text(json.dumps({"loss": loss, "seconds": taken, "gib": gib}))


def result(data, name, side, seed):
    """Each fit has a process of its own, and so its own peak memory."""
    saved = CACHE / f"{name}-{side}-{seed}.json"
    if side == "kernevo" or not saved.exists():
        subprocess.run([sys.executable, __file__, data, "--one", name, side, str(seed)], check=True)
    return json.loads(saved.read_text())


def main(data, names):
    rows = {}
    for name in names or tables(data):
        peer = result(data, name, "catboost", 0)
        runs = pd.DataFrame(result(data, name, "kernevo", seed) for seed in (SEEDS[:1] if name == "flights" else SEEDS))
        own = {"loss": runs["loss"].mean(), "seconds": runs["seconds"].mean(), "gib": runs["gib"].max()}
        rows[name] = {"loss": own["loss"] / peer["loss"], "time": own["seconds"] / peer["seconds"], "gib": own["gib"]}
        print(
            f"{name}: loss {own['loss']:.5g} ({rows[name]['loss']:.3f} of CatBoost's), "
            f"{own['seconds']:.0f} s ({rows[name]['time']:.2f}), {own['gib']:.2f} GiB",
            flush=True,
        )
    if flights := rows.pop("flights", None):
        verdict("flights, loss over CatBoost's", flights["loss"], most=1.03)
        verdict("flights, time over CatBoost's", flights["time"], most=2)
        verdict("flights, peak GiB", flights["gib"], most=4)
    if rows:
        ratios = pd.DataFrame(rows).T
        verdict("Mean loss over CatBoost's", geometric_mean(ratios["loss"]), most=0.90)
        verdict("Worst loss over CatBoost's", ratios["loss"].max(), most=1.05)
        verdict("Mean time over CatBoost's", geometric_mean(ratios["time"]), most=3)
        verdict("Peak GiB", ratios["gib"].max(), most=4)


if __name__ == "__main__":
    CACHE.mkdir(parents=True, exist_ok=True)
    if sys.argv[2:3] == ["--one"]:
        measure(Path(sys.argv[1]), *sys.argv[3:])
    else:
        main(Path(sys.argv[1]), sys.argv[2:])
