"""conformalize: from held-out outputs, what gives a model its intervals or its sets of classes."""

import numpy as np

from kernevo.fitting.cross_selection import HeldOut
from kernevo.model.conformal import ClassSets, Intervals, Scores
from kernevo.model.difficulty import Cases, Difficulty
from kernevo.model.heads import ClassHead, Head, ValueHead
from kernevo.tables.labelled import Dataset

_FEWEST_TO_LEARN_DIFFICULTY = 50  # rows


def conformalize(held: HeldOut, dataset: Dataset, head: Head) -> ClassSets | Intervals:
    """Each row's difficulty comes from the errors of the other parts, so that its own error cannot excuse it."""
    n_rows = len(np.unique(held.row_numbers))
    if isinstance(head, ClassHead):
        return ClassSets(Scores.of(held.outputs, held.weight, n_rows))
    by_number = np.argsort(dataset.row_numbers)
    rows = by_number[np.searchsorted(dataset.row_numbers, held.row_numbers, sorter=by_number)]
    y = dataset.numeric_targets()
    time_place = None if dataset.time_column is None else dataset.time_column.place
    horizons = held.horizons * (time_place is not None)  # new rows tell their time only in such a column
    cases = Cases(dataset.table[rows], head.targets(held.outputs), horizons)
    errors = np.abs(head.targets(y[rows]) - cases.predictions)

    def learned_from(some: np.ndarray) -> Difficulty:
        return Difficulty.fit(cases[some], errors[some], held.weight[some], time_place)

    difficulty = Difficulty()
    scores = errors.copy()
    flags = [held.parts == part for part in np.unique(held.parts)]
    if min(np.count_nonzero(~is_in_part) for is_in_part in flags) >= _FEWEST_TO_LEARN_DIFFICULTY:
        difficulty = learned_from(np.arange(len(rows)))
        for is_in_part in flags:
            scores[is_in_part] /= learned_from(~is_in_part)(cases[is_in_part])
    return Intervals(Scores.of(scores, held.weight, n_rows), difficulty, head, bool((y < 0).any()))


def for_new_targets(
    conformal: ClassSets | Intervals | None, head: Head, dataset: Dataset
) -> ClassSets | Intervals | None:
    """What a refit keeps. Errors on the scale of a transform that it has given up are of no use."""
    if not isinstance(conformal, Intervals):
        return conformal
    assert isinstance(head, ValueHead)
    return conformal.admitting(dataset.numeric_targets()) if head.transform == conformal.scale.transform else None
