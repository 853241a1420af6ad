"""Text, molecules and sequences, each beside the usual model for its kind, one thread each.

python benchmarks/strings.py DATA_FOLDER [--reuse] [NAME ...]

A third of the rows test, but where a set has a published split. Two tables of text are also learned from 300 rows.
kernevo's figures and the release's are means of three seeds, each of which draws its own 300. The results of the peers
and of the release are kept in .cache/strings. Delete that folder to time them again on another machine. kernevo's are
reused only with --reuse.
"""

import json
import resource
import sys
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from medium import is_classification, thirds
from protocol import load, losses
from release import release_environment
from results import in_own_process, save_table
from string_peers import PEERS
from timing import seconds, verdict

CACHE = Path(".cache/strings")
SEEDS = (0, 1, 2)
MOST_MEAN_LOSS = {"text": 0.82, "molecules": 0.92, "sequences": 0.80}
PUBLISHED_TEST_ROWS = {"dopamine-d3": 733, "ctcf-binding": 2000, "gb1-fitness": 1745}
KEPT_FIGURES = ["loss", "seconds", "embedding_seconds", "gib", "megabytes"]
FEW_ROWS = 300
ON_FEW_ROWS = ("trec-questions", "sentence-polarity")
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


def embedding_seconds(X, columns):
    """The encoder remembers the vectors, so the fit that follows is timed without them."""
    from kernevo.strings.encoders import encoder_for

    texts = sorted({cell.strip() for name in columns for cell in X[name].dropna()})
    return seconds(partial(encoder_for(None).found_in, texts)), len(texts)


def measure(data, name, side, seed, n_rows):
    """Saves one side's loss, seconds and peak memory."""
    warnings.simplefilter("ignore")
    path = tables(data)[name]
    classify = is_classification(path)
    X, X_test, y, y_test = split(name, path, classify)
    if n_rows != "all":
        X, _, y, _ = train_test_split(X, y, train_size=int(n_rows), stratify=y, random_state=int(seed))
    columns = DECLARED.get(name, list(X))
    if side == "peer":
        model = PEERS[path.parent.name](X, columns, classify)
    else:
        model = default_kernevo(name, classify, int(seed))
    result = {"embedding_seconds": 0, "texts": 0}
    if side == "kernevo" and path.parent.name == "text":
        result["embedding_seconds"], result["texts"] = embedding_seconds(X, columns)
    with threadpool_limits(1):
        result["seconds"] = seconds(partial(model.fit, X, y))
        result["loss"] = losses(model, X_test, y_test, classify)["log_loss" if classify else "rmse"]
        if classify and len(model.classes_) == 2:
            result["auc"] = roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])
    result["gib"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    if side == "kernevo":
        model.save(CACHE / "model.kev")
        result["megabytes"] = (CACHE / "model.kev").stat().st_size / 1e6
    (CACHE / f"{name}-{side}-{seed}-{n_rows}.json").write_text(json.dumps(result))


def result(data, name, side, seed, n_rows="all", reuse=True):
    saved = CACHE / f"{name}-{side}-{seed}-{n_rows}.json"
    env = release_environment() if side == "release" else None
    return in_own_process(__file__, saved, [data, "--one", name, side, seed, n_rows], reuse, env)


def own_and_release(data, name, n_rows, reuse):
    """The means over the seeds."""
    own = pd.DataFrame(result(data, name, "kernevo", seed, n_rows, reuse) for seed in SEEDS)
    release = pd.DataFrame(result(data, name, "release", seed, n_rows) for seed in SEEDS)
    return own.mean(), release.mean()


def on_few_rows(data, names, reuse):
    ratios = {}
    for name in names:
        own, release = own_and_release(data, name, FEW_ROWS, reuse)
        ratios[name] = own["loss"] / release["loss"]
        print(f"{name}, {FEW_ROWS} rows: loss {own['loss']:.4g} (release {release['loss']:.4g})", flush=True)
    verdict(f"On {FEW_ROWS} rows, mean loss over the release's", pd.Series(ratios).mean(), most=0.8)


def main(data, names, reuse):
    rows = {}
    figures = []
    for name in names or tables(data):
        peer = result(data, name, "peer", 0)
        own, release = own_and_release(data, name, "all", reuse)
        rows[name] = {
            "kind": tables(data)[name].parent.name,
            "loss": own["loss"] / peer["loss"],
            "loss_over_release": own["loss"] / release["loss"],
            "time_over_release": own["seconds"] / release["seconds"],
            "gib": own["gib"],
        }
        of_peer = {"peer_loss": peer["loss"], "peer_seconds": peer["seconds"]}
        figures.append({"table": name, "kind": rows[name]["kind"], **own[KEPT_FIGURES], **of_peer})
        print(
            f"{name}: loss {own['loss']:.5g} (peer {peer['loss']:.5g}, release {release['loss']:.5g}), "
            f"{own['seconds']:.1f} s (peer {peer['seconds']:.1f} s, release {release['seconds']:.1f} s), "
            f"{own['gib']:.2f} GiB, a file of {own['megabytes']:.1f} MB",
            flush=True,
        )
        if name == "sentence-polarity":
            verdict("Sentences embedded in a second", own["texts"] / own["embedding_seconds"], least=300)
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
    verdict("Worst loss over the release's", table["loss_over_release"].max(), most=1.02)
    verdict("Longest fit without its embedding, over the release's", table["time_over_release"].max(), most=1)
    verdict("Peak GiB", table["gib"].max(), most=3)
    if few := [name for name in ON_FEW_ROWS if name in table.index]:
        on_few_rows(data, few, reuse)


if __name__ == "__main__":
    CACHE.mkdir(parents=True, exist_ok=True)
    if sys.argv[2:3] == ["--one"]:
        measure(Path(sys.argv[1]), *sys.argv[3:])
    else:
        main(Path(sys.argv[1]), [name for name in sys.argv[2:] if name != "--reuse"], "--reuse" in sys.argv)
