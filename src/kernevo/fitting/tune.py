"""tune: with `tune_kernel=True`, the given formula's numbers are set by the evidence before the search looks for C."""

import math
import time
from dataclasses import replace

import numpy as np

from kernevo.data.splits import even_draw
from kernevo.errors import warn
from kernevo.fitting.configuration import Configuration, Context
from kernevo.kernels import Kernel
from kernevo.search.methods.base import Strategy
from kernevo.search.methods.given import Given
from kernevo.search.tuning import TUNING_ROWS, Tuner
from kernevo.svm.data import TrainingData
from kernevo.svm.stopping import Stop

_TUNING_SHARE = 0.4  # of the time that is left
_TIMED_ROWS = 100
_USUAL_STEPS = 50  # in a whole tuning


def tune(sample: TrainingData, configuration: Configuration, context: Context) -> tuple[Strategy, bool]:
    """The strategy to search with, and whether Ctrl-C ended the tuning."""
    strategy = configuration.strategy
    if not configuration.tunes_kernel or not isinstance(strategy, Given):
        return strategy, False
    context.progress.stage("Tuning the formula's numbers")
    tuner = None
    try:
        with Stop(context.deadline_after(_TUNING_SHARE)) as stop:
            n_rows = _affordable_rows(strategy.kernel, sample, stop.deadline, context)
            tuner = Tuner(strategy.kernel, _drawn(sample, n_rows, context))
            tuner.run(stop, wants_smooth_ones=sample.splitting.given is not None)
    except KeyboardInterrupt:
        return replace(strategy, tuned=tuner.proposals if tuner else ()), True
    if stop.is_set:
        warn("The time limit (--time) ended the tuning of the formula early.")
    elif not tuner.proposals:
        warn(
            f"{strategy.kernel} keeps its numbers: tuning needs a positive semi-definite kernel, and a varying target."
        )
    return replace(strategy, tuned=tuner.proposals), False


def _affordable_rows(kernel: Kernel, sample: TrainingData, deadline: float | None, context: Context) -> int:
    """A step cannot be cut short, so one is timed on a few rows. It takes time in about their square."""
    if deadline is None or len(sample) <= _TIMED_ROWS:
        return TUNING_ROWS
    seconds = Tuner(kernel, _drawn(sample, _TIMED_ROWS, context)).seconds_a_step()
    affordable_seconds = max(deadline - time.monotonic(), 0) / _USUAL_STEPS
    growth = math.sqrt(affordable_seconds / max(seconds, 1e-6))
    return int(np.clip(_TIMED_ROWS * growth, _TIMED_ROWS, TUNING_ROWS))


def _drawn(sample: TrainingData, most: int, context: Context) -> TrainingData:
    return sample[even_draw(sample.strata, most, context.rng("tuning"))]
