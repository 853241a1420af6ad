"""Formulas that are given by hand and tuned, forecasting the last fifth of a series.

python benchmarks/forecast.py DATA
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import TimeSeriesSplit

from kernevo import EvolvedSVR, read_table
from timing import verdict

CYCLE = "periodic(year, period=1)"
QUADRATIC = "poly(year, degree=2, coef0=1)"
TRENDS = (QUADRATIC, "rbf(year)", "matern(year)", "linear(year)")


def mauna_loa(data):
    X, y = read_table(data / "series" / "mauna-loa-co2.csv.gz", "target")
    y = np.asarray(y)
    cut = len(y) - len(y) // 5
    for trend in TRENDS:
        for folds, cv in (("shuffled", None), ("forward", TimeSeriesSplit(5))):
            model = EvolvedSVR(kernel=f"{trend} + {CYCLE}", tune_kernel=True, cv=cv, n_jobs=1, random_state=0)
            start = time.perf_counter()
            model.fit(X[:cut], y[:cut])
            seconds = time.perf_counter() - start
            error = root_mean_squared_error(y[cut:], model.predict(X[cut:]))
            print(f"{trend}, {folds} folds: RMSE {error:.3g} in {seconds:.1f} s with {model.kernel_}", flush=True)
            if trend == QUADRATIC:
                verdict(f"mauna-loa-co2, a quadratic trend and a yearly cycle, {folds} folds", error, most=6)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    mauna_loa(Path(sys.argv[1]))
