"""tune: with `tune_kernel=True`, the given formula's numbers are set by the evidence before the search looks for C."""

from dataclasses import replace

from kernevo.errors import warn
from kernevo.fitting.configuration import Configuration, Context
from kernevo.search.methods.base import Strategy
from kernevo.search.methods.given import Given
from kernevo.search.tuning import TUNING_ROWS, Tuner
from kernevo.splits import even_draw
from kernevo.svm.data import TrainingData
from kernevo.svm.stopping import Stop

_TUNING_SHARE = 0.4  # of the time that is left


def tune(sample: TrainingData, configuration: Configuration, context: Context) -> tuple[Strategy, bool]:
    """The strategy to search with, and whether Ctrl-C ended the tuning."""
    strategy = configuration.strategy
    if not configuration.tunes_kernel or not isinstance(strategy, Given):
        return strategy, False
    context.progress.stage("Tuning the formula's numbers")
    if len(sample) > TUNING_ROWS:
        sample = sample[even_draw(sample.strata, TUNING_ROWS, context.rng("tuning"))]
    tuner = Tuner(strategy.kernel, sample)
    try:
        with Stop(context.deadline_after(_TUNING_SHARE)) as stop:
            tuner.run(stop, wants_smooth_ones=sample.splitting.given is not None)
    except KeyboardInterrupt:
        return replace(strategy, tuned=tuner.proposals), True
    if stop.is_set:
        warn("The time limit (--time) ended the tuning of the formula early.")
    elif not tuner.proposals:
        warn(
            f"{strategy.kernel} keeps its numbers: tuning needs a positive semi-definite kernel, and a varying target."
        )
    return replace(strategy, tuned=tuner.proposals), False
