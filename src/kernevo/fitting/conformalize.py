"""conformalize: from the calibration rows' outputs, what gives a model its intervals or its sets of classes."""

from dataclasses import replace

import numpy as np

from kernevo.data.series import joint_codes
from kernevo.data.splits import group_codes
from kernevo.fitting.cross_selection import CalibrationRows
from kernevo.fitting.pipeline import Run
from kernevo.fitting.series import Scales
from kernevo.model.conformal import ClassSets, Intervals, Scores, Zeros
from kernevo.model.difficulty import Cases, Difficulty
from kernevo.model.heads import ClassHead, ValueHead
from kernevo.model.losses import Pinball, SquaredError
from kernevo.model.transforms import Transform
from kernevo.tables.checks.repeats import copy_sets
from kernevo.tables.labelled import Dataset

_FEWEST_TO_LEARN_DIFFICULTY = 50  # rows
_FEWEST_DIFFICULTY_ROWS = 500  # even a very wide table learns its difficulty from so many
_MOST_DIFFICULTY_ROWS = 4_000
_MOST_DIFFICULTY_CELLS = 2**18
_FEWEST_EFFECTIVE_ROWS = 20  # so that a few large groups still get a 95% interval, from their largest errors
#: With many series, each fold weighs this many times the one before. It is nearer to the forecast in time, and has
#: learned from more rows (Barber et al., 2023).
_WEIGHT_OF_A_LATER_FOLD = 4.0
_ANOTHER_SCALE = 3.0  # a refit's targets are on another scale if their deviation has grown or shrunk by this factor


def conformalize(run: Run, rows: CalibrationRows, dataset: Dataset) -> ClassSets | Intervals | None:
    """The model's intervals or sets of classes; or None if every calibration row had a copy in training.

    After Ctrl-C, all rows are taken to be equally hard.
    """
    if not run.configuration.rules.sampling.merges_repeats and _has_parted_copies(rows, dataset):
        rows = rows[~rows.has_equal_in_training]
        if not rows.outputs.size:
            return None
    if isinstance(run.head, ClassHead):
        codes = run.head.targets(dataset.y[_places_of(rows, dataset)])
        return ClassSets.of(codes, run.head.n_classes, lambda some: _scores(rows.outputs[some], rows[some]))
    softness = run.winners.law.softness if run.winners.law else None
    try:
        return _intervals(rows, dataset, run.head, softness, run.scales, learns_difficulty=not run.interrupted)
    except KeyboardInterrupt:
        return _intervals(rows, dataset, run.head, softness, run.scales, learns_difficulty=False)


def _places_of(rows: CalibrationRows, dataset: Dataset) -> np.ndarray:
    by_number = np.argsort(dataset.row_numbers)
    return by_number[np.searchsorted(dataset.row_numbers, rows.row_numbers, sorter=by_number)]


def _has_parted_copies(rows: CalibrationRows, dataset: Dataset) -> bool:
    if not rows.has_equal_in_training.any():
        return False
    return copy_sets(dataset.table, dataset.numeric_targets(), dataset.is_classification) is not None


def _scores(scores: np.ndarray, rows: CalibrationRows) -> Scores:
    """The scores with their effective count.

    Rows that err together, as in a group or one forecast, count as fewer, by the design effect of their ranks.
    """
    ranks = group_codes(scores)
    deviations = ranks - ranks.mean()
    totals = np.bincount(group_codes(rows.parts if rows.horizons.any() else rows.units), deviations)
    design_effect = max(float(totals @ totals / (deviations @ deviations or 1)), 1)
    fewest = max(len(totals), min(_FEWEST_EFFECTIVE_ROWS, len(np.unique(rows.row_numbers))))
    return Scores.of(scores, rows.weight, max(fewest, round(len(scores) / design_effect)))


def _intervals(
    rows: CalibrationRows,
    dataset: Dataset,
    head: ValueHead,
    softness: float | None,
    scales: Scales | None,
    learns_difficulty: bool,
) -> Intervals:
    """The intervals for a numeric target. Only a model of many series has `scales`."""
    places = _places_of(rows, dataset)
    y = dataset.numeric_targets()
    codes = dataset.table.series_codes()[places]
    time_place = None if dataset.time_column is None else dataset.time_column.place
    horizons = rows.horizons * (time_place is not None)  # new rows tell their time only in such a column
    exposures = dataset.table.exposures()[places]
    weight = rows.weight if isinstance(head.loss, Pinball) else rows.weight / exposures  # a row counts once
    rows = replace(rows, outputs=rows.outputs * exposures, weight=weight)
    zeros = None
    if scales:  # the targets become multiples of the sizes that the model keeps
        y[places] /= scales.factors[codes]
    elif y.min() == 0:
        zeros = Zeros.of(rows.outputs, y[places], rows.weight)
    scale = _scale_of_errors(dataset, head)
    cases = Cases(dataset.table[places], scale.targets(rows.outputs), horizons)
    intervals = replace(
        Intervals.of_one_width(),
        scale=scale,
        may_be_negative=False,
        softness=softness,
        zeros=zeros,
        are_whole=head.has_log_link,
    ).admitting(y)
    errors = (scale.targets(y[places]) - cases.predictions) / intervals.sizes(rows.outputs)

    parts = [rows.parts == part for part in np.unique(rows.parts)]
    learns_difficulty &= all(np.count_nonzero(~is_in_part) >= _FEWEST_TO_LEARN_DIFFICULTY for is_in_part in parts)
    most = int(
        np.clip(_MOST_DIFFICULTY_CELLS / dataset.table.schema.width, _FEWEST_DIFFICULTY_ROWS, _MOST_DIFFICULTY_ROWS)
    )
    difficulty = Difficulty()
    if scales:
        errors /= scales.spreads[codes]
        weight = rows.weight * _WEIGHT_OF_A_LATER_FOLD**rows.parts
        rows = replace(rows, weight=weight, parts=joint_codes([rows.parts, codes]))
        if learns_difficulty:
            difficulty, errors = _difficulty_by_horizon(errors, cases, rows.weight, most)
    elif learns_difficulty:
        difficulty, errors = _difficulty_by_columns(errors, cases, rows.weight, most, parts, time_place)
    if not isinstance(head.loss, SquaredError):  # a quantile, or the mean of an amount, is not in the middle
        intervals = intervals.with_even_tails(errors, rows.weight)
    return replace(intervals, scores=_scores(intervals.scores_of(errors), rows), difficulty=difficulty)


def _difficulty_by_horizon(
    errors: np.ndarray, cases: Cases, weight: np.ndarray, most: int
) -> tuple[Difficulty, np.ndarray]:
    """The difficulty for many series, learned from at `most` so many rows, and the errors divided by it.

    It reads no columns, because a series' errors come in runs, which would pass for the effect of any column.
    """
    some = np.random.default_rng(0).permutation(len(errors))[:most]
    difficulty = Difficulty.by_horizon(cases.horizons[some], np.abs(errors[some]), weight[some])
    return difficulty, errors / difficulty(cases)


def _difficulty_by_columns(
    errors: np.ndarray, cases: Cases, weight: np.ndarray, most: int, parts: list[np.ndarray], time_place: int | None
) -> tuple[Difficulty, np.ndarray]:
    """The difficulty for any other table, learned from at `most` so many rows, and the errors divided by theirs.

    Each row's difficulty comes from the errors of the other parts, so that its own error cannot excuse it.
    """

    def learned_from(flags: np.ndarray) -> Difficulty:
        some = np.random.default_rng(0).permutation(np.flatnonzero(flags))[:most]
        return Difficulty.fit(cases[some], np.abs(errors[some]), weight[some], time_place)

    scores = errors.copy()
    for is_in_part in parts:
        scores[is_in_part] /= learned_from(~is_in_part)(cases[is_in_part])
    return learned_from(np.ones(len(errors), bool)), scores


def _scale_of_errors(dataset: Dataset, head: ValueHead) -> ValueHead:
    """The head on whose scale errors are measured.

    It is the model's own, unless that is for rates or has no place for 0. The noise of a count is even in its root.
    """
    if not head.has_log_link and dataset.table.schema.exposure is None:
        return head
    y = dataset.numeric_targets()
    transform = Transform.LOG if head.loss.name == "gamma" else Transform.SQRT
    return ValueHead.of(y, dataset.weight, SquaredError(transform if y.min() >= 0 else None))


def for_refit_on(dataset: Dataset, conformal: ClassSets | Intervals | None) -> ClassSets | Intervals | None:
    """The intervals or sets that a refit keeps. Errors on another scale than that of the new targets are of no use."""
    if not isinstance(conformal, Intervals):
        return conformal
    y = dataset.numeric_targets()
    deviation = np.sqrt(np.cov(conformal.scale.targets(y), aweights=dataset.weight, ddof=0))  # it was 1 in the fit
    if not conformal.can_take(y) or not 1 / _ANOTHER_SCALE < deviation < _ANOTHER_SCALE:
        return None
    return conformal.admitting(y)
