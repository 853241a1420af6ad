"""Which rows a search sees."""

import numpy as np

from kernevo.data.splits import even_draw
from kernevo.fitting.configuration import Configuration, Context
from kernevo.search.pacing import rows_to_search
from kernevo.search.rules import Rules
from kernevo.svm.data import TrainingData

#: Fewer than this many times the search's rows are not worth a second stage.
WORTH_A_SECOND_STAGE = 1.5

_FEWEST_OF_A_CLASS = 3  # to undersample to: two to train and one to validate


def method_sample(data: TrainingData, rules: Rules, context: Context) -> np.ndarray:
    """The rows that the method takes when time is no object."""
    most = rules.rows
    if not rules.sampling.undersamples:
        if len(data) <= WORTH_A_SECOND_STAGE * most:
            most = len(data)
    elif data.n_classes:
        rarest = max(np.bincount(data.y).min(), _FEWEST_OF_A_CLASS)
        most = min(most // data.n_classes, rarest) * data.n_classes
    if most >= len(data):
        return np.arange(len(data))
    return even_draw(data.strata, most, context.rng("sample"))


def search_sample(data: TrainingData, configuration: Configuration, context: Context) -> np.ndarray:
    """The method's own sample, or a smaller one if time is short. A search that resumes keeps the size that it had."""
    rows = method_sample(data, configuration.rules, context)
    checkpoint = context.checkpoint
    most = None
    if checkpoint and checkpoint.is_resumed:
        most = checkpoint.rows
    elif configuration.time_limit:
        svms = configuration.scoring.uncalibrated.n_outputs * (configuration.rules.folds or 1)
        most = rows_to_search(configuration.time_limit, data, svms)
    if most is None or most >= len(rows):
        return rows
    if checkpoint:
        checkpoint.rows = most
    return rows[even_draw(data.strata[rows], most, context.rng("hurried sample"))]
