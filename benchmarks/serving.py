"""How fast default models answer: on telco-churn one dict, reasons, a compressed batch and ONNX; on ames, reasons.

python benchmarks/serving.py DATA_FOLDER [--seeds 0,1,2] [--reuse]

Models are kept under --cache, and reused only with --reuse.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from threadpoolctl import threadpool_limits

import kernevo
from protocol import split
from timing import seconds, verdict

TRAINING_ROWS = 2500
BATCH_ROWS = 20_000
ONNX_ROWS = 300
SINGLE_ROWS = 200
EXPLAINED_ROWS = 300


def telco(data):
    X = pd.read_csv(data / "marketing" / "telco-churn.csv.gz", na_values=[" "]).sample(frac=1, random_state=0)
    return X, X.pop("Churn")


def fitted(X, y, seed, file, reuse):
    if not (reuse and file.exists()):
        file.parent.mkdir(parents=True, exist_ok=True)
        kernevo.EvolvedSVC(random_state=seed, n_jobs=1).fit(X, y).save(file)
    return kernevo.load(file)


def median_milliseconds(job, rows):
    job(rows[0])
    return 1e3 * float(np.median([seconds(lambda row=row: job(row)) for row in rows]))


def onnx_over_python(model, X, file):
    model.to_onnx(file)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    feeds = {
        each.name: X[each.name].to_numpy(float if each.type == "tensor(double)" else object)
        for each in session.get_inputs()
    }
    return seconds(lambda: session.run(None, feeds), 20) / seconds(lambda: model.predict_proba(X), 20)


def ames_reasons_a_second(data, seed):
    """After a first call, which prepares what all rows share."""
    X, X_test, y, _ = split(data / "regression" / "ames.csv.gz", seed)
    model = kernevo.EvolvedSVR(random_state=seed, n_jobs=1).fit(X, y)
    print(f"Seconds for the first row's reasons on ames: {seconds(partial(model.explain, X_test[:1])):.1f}")
    return EXPLAINED_ROWS / seconds(partial(model.explain, X_test[:EXPLAINED_ROWS]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--rows", type=int, default=TRAINING_ROWS, help="to train on")
    parser.add_argument("--cache", type=Path, default=Path(".cache/serving"))
    parser.add_argument("--reuse", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    X, y = telco(options.data)
    batch = X.sample(BATCH_ROWS, replace=True, random_state=0)
    dicts = X[-SINGLE_ROWS:].to_dict("records")
    X, y = X[: options.rows], y[: options.rows]
    for seed in map(int, options.seeds.split(",")):
        name = f"{options.rows}-{seed}.kev"
        model = fitted(X, y, seed, options.cache / name, options.reuse)
        print(f"\nSeed {seed}: {model}, in a blend of {len(model.ensemble_)}")
        verdict("Milliseconds for one dict", median_milliseconds(model.predict_proba, dicts), most=0.4)
        verdict("Milliseconds for one row's reasons", median_milliseconds(model.explain, dicts), most=10)
        started = time.perf_counter()
        small = model.compress(256)
        print(f"Compressed in {time.perf_counter() - started:.1f} s to a blend of {len(small.ensemble_)}")
        print(f"Milliseconds for one dict, compressed: {median_milliseconds(small.predict_proba, dicts):.3f}")
        full, compressed = (seconds(partial(each.predict_proba, batch), 3) for each in (model, small))
        print(f"Times as fast as the full model, compressed: {full / compressed:.1f}")
        file = options.cache / "model.onnx"
        verdict("ONNX's time over Python's, compressed", onnx_over_python(small, batch[:ONNX_ROWS], file), most=2)
        print(f"ONNX's time over Python's, in full: {onnx_over_python(model, batch[:ONNX_ROWS], file):.2f}")
        verdict("Rows of reasons a second on ames", ames_reasons_a_second(options.data, seed), least=100)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
