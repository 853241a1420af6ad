"""Many series in one table: the default search beside exponential smoothing (ETS) of each series.

python benchmarks/panels.py DATA
"""

import math
import resource
import sys
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.tsa.holtwinters import ExponentialSmoothing
from threadpoolctl import threadpool_limits

from kernevo import EvolvedSVR
from timing import geometric_mean, seconds, verdict

#: Each table's season, which only ETS is told; its horizon; and how many of its latest steps are used.
PANELS = {
    "aus-retail": (12, 24, 144),
    "pjm-hourly-load": (24, 48, 600),
    "texas-home-sales": (12, 12, 144),
    "walmart-stores": (52, 13, 144),
}
MOST_SERIES = 30
SEEDS = (0, 1, 2)


def read(data, name):
    return pd.read_csv(data / "panels" / f"{name}.csv.gz", parse_dates=["date"]).sort_values(["series", "date"])


def past_and_future(table, horizon, steps):
    names = table.series.unique()
    table = table[table.series.isin(names[:: math.ceil(len(names) / MOST_SERIES)])]
    dates = np.sort(table.date.unique())[-steps:]
    return table[table.date.isin(dates[:-horizon])], table[table.date.isin(dates[-horizon:])]


def smoothed(history, season, horizon):
    """The forecast of the form with the best AIC."""
    seasons = [None]
    if len(history) >= 2 * season:
        seasons += ["add", "mul"] if history.min() > 0 else ["add"]
    fits = [
        ExponentialSmoothing(
            history, trend=trend, damped_trend=bool(trend), seasonal=seasonal, seasonal_periods=seasonal and season
        ).fit()
        for trend, seasonal in product((None, "add"), seasons)
    ]
    return min(fits, key=lambda fit: fit.aic).forecast(horizon)


def ets(past, season, horizon):
    return np.concatenate([smoothed(own.to_numpy(float), season, horizon) for _, own in past.groupby("series").target])


def error(past, future, predictions):
    """The mean over the series of the mean absolute error, as a share of the series' mean training level."""
    errors = (future.target - predictions).abs().groupby(future.series).mean()
    return (errors / past.target.abs().groupby(past.series).mean()).mean()


def fitted(past, seed=0):
    return EvolvedSVR(n_jobs=1, random_state=seed).fit(past.drop(columns="target"), past.target)


def accuracy(data):
    ratios = []
    coverages = []
    for name, (season, horizon, steps) in PANELS.items():
        past, future = past_and_future(read(data, name), horizon, steps)
        X = future.drop(columns="target")
        peer = error(past, future, ets(past, season, horizon))
        models = [fitted(past, seed) for seed in SEEDS]
        errors = [error(past, future, model.predict(X)) for model in models]
        ends = [model.predict_interval(X).T for model in models]
        coverages.append(np.mean([future.target.between(lower, upper) for lower, upper in ends]))
        ratios.append(np.mean(errors) / peer)
        print(f"{name}: {np.round(errors, 4)} where ETS has {peer:.4f}; intervals cover {coverages[-1]:.1%}")
        verdict(f"{name}, over ETS", ratios[-1], most=1.05)

        first = past.series.iloc[0]
        scaled = fitted(past.assign(target=past.target * np.where(past.series == first, 1000, 1)), SEEDS[0])
        others = X[X.series != first]
        change = np.abs(scaled.predict(others) / models[0].predict(others) - 1).max()
        verdict(f"{name}, the largest change in the others when one series is 1,000 times as large", change, most=0.01)
    verdict("all tables, over ETS", geometric_mean(ratios), most=0.95)
    verdict("coverage of 90% intervals, above its floor", np.mean(coverages), least=0.86)
    verdict("coverage of 90% intervals, below its ceiling", np.mean(coverages), most=0.95)


def simulated(n_series, n_steps=100):
    """Monthly sales of any size, with a common season and a level that wanders."""
    rng = np.random.default_rng(0)
    shape = (n_series, n_steps)
    season = 0.2 * np.sin(np.arange(n_steps) * np.pi / 6)
    logs = rng.normal(4, 2, (n_series, 1)) + season + rng.normal(0, 0.02, shape).cumsum(1) + rng.normal(0, 0.05, shape)
    dates = pd.date_range("2015-01-01", periods=n_steps, freq="MS")
    names = np.repeat([f"item {number}" for number in range(n_series)], n_steps)
    return pd.DataFrame({"series": names, "date": np.tile(dates, n_series), "target": np.exp(logs).ravel()})


def speed(data):
    season, horizon, _ = PANELS["aus-retail"]
    table = read(data, "aus-retail")
    own = seconds(lambda: fitted(table).forecast(horizon))
    peer = seconds(lambda: ets(table, season, horizon))
    verdict(f"all of aus-retail: {own:.1f} s over ETS's {peer:.1f} s", own / peer, most=1)
    times = []
    for n_series in (1_000, 10_000):
        table = simulated(n_series)
        start = time.perf_counter()
        fitted(table).forecast(12)
        times.append(time.perf_counter() - start)
    verdict(f"10,000 series in {times[1]:.1f} s over 1,000 in {times[0]:.1f} s", times[1] / times[0], most=12)
    verdict("peak memory in GiB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, most=4)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        accuracy(Path(sys.argv[1]))
        speed(Path(sys.argv[1]))
