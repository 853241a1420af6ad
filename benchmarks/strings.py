"""Text, molecules and sequences, each beside the usual model for its kind, one thread each.

python benchmarks/strings.py DATA_FOLDER [--reuse] [NAME ...]

A third of the rows test, but where a set has a published split. kernevo's figures are means of three seeds. The peers'
results are kept in .cache/strings. Delete that folder to time them again on another machine. kernevo's are reused
only with --reuse.
"""

import json
import resource
import sys
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from medium import is_classification, thirds
from protocol import load, losses
from results import in_own_process, save_table
from string_peers import PEERS
from timing import seconds, verdict

CACHE = Path(".cache/strings")
SEEDS = (0, 1, 2)
MOST_MEAN_LOSS = {"text": 0.95, "molecules": 0.92, "sequences": 0.80}
PUBLISHED_TEST_ROWS = {"dopamine-d3": 733, "ctcf-binding": 2000, "gb1-fitness": 1745}
#: Text beside other columns is declared, to both sides.
DECLARED = {
    "clothing-reviews": ["Title", "Review Text"],
    "employee-salaries": ["division", "employee_position_title"],
}


def tables(data):
    return {path.name.split(".")[0]: path for folder in PEERS for path in sorted((data / folder).iterdir())}


def split(name, path, classify):
    if name not in PUBLISHED_TEST_ROWS:
        return thirds(path, classify)
    X, y = load(path)
    n_train = len(y) - PUBLISHED_TEST_ROWS[name]
    return X[:n_train], X[n_train:], y[:n_train], y[n_train:]


def default_kernevo(name, classify, seed):
    from kernevo import EvolvedSVC, EvolvedSVR
    from kernevo.search.warm_up import compile_search

    compile_search(has_strings=True)
    types = dict.fromkeys(DECLARED.get(name, []), "text")
    return (EvolvedSVC if classify else EvolvedSVR)(column_types=types, random_state=seed, n_jobs=1)


def measure(data, name, side, seed):
    """Saves one side's loss, seconds and peak memory."""
    warnings.simplefilter("ignore")
    path = tables(data)[name]
    classify = is_classification(path)
    X, X_test, y, y_test = split(name, path, classify)
    if side == "kernevo":
        model = default_kernevo(name, classify, int(seed))
    else:
        model = PEERS[path.parent.name](X, DECLARED.get(name, list(X)), classify)
    with threadpool_limits(1):
        result = {"seconds": seconds(partial(model.fit, X, y))}
        result["loss"] = losses(model, X_test, y_test, classify)["log_loss" if classify else "rmse"]
        if classify and len(model.classes_) == 2:
            result["auc"] = roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])
    result["gib"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    (CACHE / f"{name}-{side}-{seed}.json").write_text(json.dumps(result))


def result(data, name, side, seed, reuse=True):
    return in_own_process(__file__, CACHE / f"{name}-{side}-{seed}.json", [data, "--one", name, side, seed], reuse)


def main(data, names, reuse):
    rows = {}
    figures = []
    for name in names or tables(data):
        peer = result(data, name, "peer", 0)
        runs = pd.DataFrame(result(data, name, "kernevo", seed, reuse) for seed in SEEDS)
        own = runs.mean()
        rows[name] = {
            "kind": tables(data)[name].parent.name,
            "loss": own["loss"] / peer["loss"],
            "time": runs["seconds"].max() / max(5 * peer["seconds"], 60),
            "gib": runs["gib"].max(),
        }
        of_peer = {"peer_loss": peer["loss"], "peer_seconds": peer["seconds"]}
        figures.append({"table": name, "kind": rows[name]["kind"], **own[["loss", "seconds", "gib"]], **of_peer})
        print(
            f"{name}: loss {own['loss']:.5g} (peer {peer['loss']:.5g}), "
            f"{own['seconds']:.0f} s (peer {peer['seconds']:.0f} s), {runs['gib'].max():.2f} GiB",
            flush=True,
        )
        if name == "dopamine-d3":
            verdict("dopamine-d3, RMSE", own["loss"], most=0.622)
        if name == "ctcf-binding":
            verdict("ctcf-binding, ROC AUC", own["auc"], least=0.96)
    if not names:
        save_table("strings", figures)
    table = pd.DataFrame.from_dict(rows, orient="index")
    for kind, ratios in table.groupby("kind")["loss"]:
        verdict(f"{kind}, mean loss over the peer's", ratios.mean(), most=MOST_MEAN_LOSS[kind])
    verdict("Worst loss over the peer's", table["loss"].max(), most=1.02)
    verdict("Longest fit, over a minute or five times the peer's", table["time"].max(), most=1)
    verdict("Peak GiB", table["gib"].max(), most=3)


if __name__ == "__main__":
    CACHE.mkdir(parents=True, exist_ok=True)
    if sys.argv[2:3] == ["--one"]:
        measure(Path(sys.argv[1]), *sys.argv[3:])
    else:
        main(Path(sys.argv[1]), [name for name in sys.argv[2:] if name != "--reuse"], "--reuse" in sys.argv)
