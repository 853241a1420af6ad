"""Whole processes beside `python -c "import sklearn.svm"`, the first run beside the release's, and the time limit.

python benchmarks/startup.py DATA_FOLDER
"""

import compileall
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import kernevo
from release import release_environment
from timing import seconds, verdict


def process(*arguments):
    return seconds(partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True), 7)


def compiling(environment):
    """How much longer `kernevo demo` takes with no compiled code than with it."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"env": environment | {"NUMBA_CACHE_DIR": folder}, "cwd": folder, "capture_output": True}
        demo = partial(subprocess.run, [sys.executable, "-m", "kernevo", "demo"], check=True, **options)
        return seconds(demo) - seconds(demo)


def main(data):
    compileall.compile_dir(Path(kernevo.__file__).parent, quiet=1)
    own, released = np.median(
        [[compiling(dict(os.environ)), compiling(release_environment())] for _ in range(3)], axis=0
    )
    verdict(f"Compiling for {own:.1f} s in a first run, over the release's", own / released, most=1.1)
    peer = process("-c", "import sklearn.svm")
    verdict("kernevo --help, over the import", process("-m", "kernevo", "--help") / peer, most=1 / 3)
    X, y = kernevo.read_table(data / "marketing" / "telco-churn.csv.gz", "Churn")
    with tempfile.TemporaryDirectory() as folder:
        model, rows = Path(folder, "model.kev"), Path(folder, "rows.csv")
        kernevo.EvolvedSVC(random_state=0).fit(X, y).save(model)
        X.head(100).write_csv(rows)
        verdict(
            "kernevo predict on 100 rows, over the import",
            process("-m", "kernevo", "predict", model, rows) / peer,
            most=2,
        )
    for path in (
        "classification/spambase.csv.gz",
        "classification/mfeat-fourier.csv.gz",
        "large/ijcnn1.gz",
        "large/w8a.gz",
    ):
        fit = partial(kernevo.EvolvedSVC(time_limit=10, random_state=0).fit, *kernevo.read_table(data / path))
        verdict(f"Seconds with time_limit=10 on {Path(path).name}", seconds(fit), most=12)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]))
