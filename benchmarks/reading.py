"""Reading a wide table beside polars, and how the cost of prediction grows with the columns and the rows.

python benchmarks/reading.py
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import kernevo
from kernevo.cli import main as command
from timing import seconds, verdict

WIDTH = 15_000
REPEATS = 5
#: From /proc, since the figure in `resource` starts at the parent's.
PEAK_MEMORY = """
import re, sys, kernevo.cli
assert not kernevo.cli.main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def process(*arguments):
    run = partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return seconds(run, REPEATS)


def table(rows, width):
    return pl.DataFrame(np.random.default_rng(0).normal(size=(rows, width)).round(3))


def inspection(folder):
    path = folder / "wide.csv"
    table(100, WIDTH).write_csv(path)
    peer = process("-c", "import sys, polars; polars.read_csv(sys.argv[1])", path)
    own = process("-m", "kernevo", "inspect", path)
    verdict(f"kernevo inspect on 100 rows by {WIDTH:,} columns, over polars.read_csv", own / peer, most=5)


def prediction_jobs(folder, width):
    """For 400 rows from each kind of source."""
    folder = folder / str(width)
    folder.mkdir()
    rows = table(400, width)
    model = kernevo.EvolvedSVC(kernel="linear()", C=1, n_jobs=1).fit(rows[:40], np.arange(40) % 2)
    model.save(folder / "model.kev")
    rows.write_csv(folder / "rows.csv")
    arguments = ["predict", folder / "model.kev", folder / "rows.csv", "--out", folder / "out.csv", "--quiet"]
    return {
        "a CSV file": partial(command, list(map(str, arguments))),
        "a polars frame": partial(model.predict, rows),
        "a pandas frame": partial(model.predict, pd.DataFrame(rows.to_numpy(), columns=rows.columns)),
    }


def longer_files(folder):
    """The time and the peak memory of `kernevo predict`, on 200,000 rows and on ten times as many."""
    rows = table(200_000, 10)
    kernevo.EvolvedSVC(kernel="linear()", C=1).fit(rows[:200], rows[:200, 0] > 0).save(folder / "long.kev")
    costs = []
    for copies in (1, 10):
        pl.concat([rows] * copies).write_csv(folder / "long.csv")
        arguments = ["-c", PEAK_MEMORY, "predict", folder / "long.kev", folder / "long.csv", "--out", os.devnull]
        start = time.perf_counter()
        done = subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        costs.append((time.perf_counter() - start, int(done.stdout)))
    verdict("Predicting a CSV file at ten times the rows", costs[1][0] / costs[0][0], most=12)
    verdict("Its peak memory", costs[1][1] / costs[0][1], most=1.5)


def ten_times(job):
    for _ in range(10):
        job()


def main():
    compileall.compile_dir(Path(kernevo.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as name:
        inspection(Path(name))
        longer_files(Path(name))
        narrow = prediction_jobs(Path(name), WIDTH // 10)
        wide = prediction_jobs(Path(name), WIDTH)
        for source in wide:  # in turns, since a machine's speed drifts
            ratios = [
                seconds(wide[source]) / (seconds(partial(ten_times, narrow[source])) / 10) for _ in range(REPEATS)
            ]
            verdict(f"Predicting {source} at ten times the columns", np.median(ratios), most=12)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
