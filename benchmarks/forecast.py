"""Forecasting the last fifth of a series: the default search beside Holt-Winters, and formulas given by hand.

python benchmarks/forecast.py DATA
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import TimeSeriesSplit
from statsmodels.tsa.holtwinters import ExponentialSmoothing

from kernevo import EvolvedSVR, read_table
from protocol import load
from timing import geometric_mean, verdict

#: Each series' time column, and the period in rows that Holt-Winters is told.
SERIES = {"airline-passengers": ("year", 12), "bike-daily": ("date", 7), "mauna-loa-co2": ("year", 12)}
SEEDS = (0, 1, 2)
CYCLE = "periodic(year, period=1)"
QUADRATIC = "poly(year, degree=2, coef0=1)"
TRENDS = (QUADRATIC, "rbf(year)", "matern(year)", "linear(year)")


def holt_winters(history, period, steps):
    """The forecast of the form with the best AIC."""
    fits = [
        ExponentialSmoothing(history, trend=trend, seasonal=seasonal, seasonal_periods=period).fit()
        for trend in ("add", None)
        for seasonal in ("add", "mul")
    ]
    return min(fits, key=lambda fit: fit.aic).forecast(steps)


def searched(data):
    ratios = []
    for name, (time_column, period) in SERIES.items():
        X, y = load(data / "series" / f"{name}.csv.gz")
        cut = len(y) - len(y) // 5
        peer = root_mean_squared_error(y[cut:], holt_winters(y[:cut].astype(float), period, len(y) - cut))
        errors = []
        for seed in SEEDS:
            model = EvolvedSVR(time_column=time_column, n_jobs=1, random_state=seed).fit(X[:cut], y[:cut])
            errors.append(root_mean_squared_error(y[cut:], model.predict(X[cut:])))
            print(f"{name}: RMSE {errors[-1]:.4g} where Holt-Winters has {peer:.4g}, with {model.kernel_}", flush=True)
        ratios.append(np.mean(errors) / peer)
        verdict(f"{name}, over Holt-Winters", ratios[-1], most=1.1)
    verdict("all series, over Holt-Winters", geometric_mean(ratios), most=0.8)


def given_by_hand(data):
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
    searched(Path(sys.argv[1]))
    given_by_hand(Path(sys.argv[1]))
