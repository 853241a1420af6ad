"""derive: before the search, the derived columns and any law that the rows call for.

They are bred once on all the rows, and once on each fold's training rows, so that a fold scores only what was bred
without its validation rows. The first breeding tells the folds only whether to breed, and which kind of law to seek.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kernevo.fitting.configuration import Configuration, Context
from kernevo.fitting.plan import DERIVING_SHARE
from kernevo.model.heads import ValueHead
from kernevo.runtime.stopping import Stop
from kernevo.search.deriving.derivation import LAW_SEARCHES, Derivation, Deriver, searches_for
from kernevo.svm.data import TrainingData

_MOST_ROWS = 1_000  # the most rows that one breeding sees
_WIDEST = 500  # encoded columns. Among more, the few that go most with the target may do so by chance


def derive(
    data: TrainingData,
    trains: Sequence[np.ndarray],
    configuration: Configuration,
    context: Context,
    needs_a_law: bool = False,
) -> list[Derivation]:
    """The derivation of all the rows, and then that of each fold, whose training rows are flagged in `trains`.

    The list is empty if time runs out, if the first derivation finds nothing, or if it has no law and the caller
    `needs_a_law`. Where the model may not be a law, only the law's columns are kept.
    """
    head = configuration.scoring.uncalibrated
    if not configuration.names_terms or not isinstance(head, ValueHead) or data.features.width > _WIDEST:
        return []
    context.progress.stage("Breeding derived columns")
    rng = context.rng("deriving")
    order = rng.permutation(len(data))
    with Stop(context.deadline_after(DERIVING_SHARE)) as stop, np.errstate(all="ignore"):
        seed = int(rng.integers(2**32))
        deriver = Deriver(head, configuration.time_column, seed, configuration.strategy.is_blind, stop)
        first = deriver.on(data[order[:_MOST_ROWS]], LAW_SEARCHES)
        if not first.is_promising:
            first = replace(first, law=None)
        if not first.law and (needs_a_law or not first.columns):
            return []
        searches = searches_for(first.law) if first.law else []
        derivations = [first, *(deriver.on(data[order[train[order]][:_MOST_ROWS]], searches) for train in trains)]
        if stop.is_set:
            return []
    return derivations if configuration.may_be_a_law else [replace(each, law=None) for each in derivations]
