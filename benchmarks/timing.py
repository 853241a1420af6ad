"""Timing beside a peer, and printing a figure beside its target."""

import time

import numpy as np


def seconds(job, repeats=1):
    """The least time that the job takes."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def verdict(name, value, least=-np.inf, most=np.inf):
    target = f"at least {least:g}" if np.isfinite(least) else f"at most {most:g}"
    print(f"{name}: {value:.5g} (target {target}){'' if least <= value <= most else '  MISSED'}", flush=True)
