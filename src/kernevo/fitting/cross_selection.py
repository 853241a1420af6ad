"""Outputs for the validation rows, each from a blend that was chosen, trained and calibrated without that row.

The winners' own out-of-fold values flatter them, since those values made them the winners.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kernevo.data.distinct import distinct_rows
from kernevo.data.splits import group_codes
from kernevo.model.conformal import ClassSets
from kernevo.model.heads import ClassHead
from kernevo.search.evaluator import Objective

_PARTS = 5  # of a single split's validation rows
_FEWEST_ROWS = 20


@dataclass(frozen=True, eq=False)
class CalibrationRows:
    """What intervals and sets of classes are calibrated on. Each array has an entry for each validation row.

    Attributes
    ----------
    row_numbers
        The row's number among those that the user gave.
    outputs
        A prediction in the target's own units, or for classes the conformal score.
    weight
    parts
        The number of the row's part. The rows are parted as a split would part them: by fold, group or time.
    horizons
        How long after the last row that its fold trained on. 0 for rows with no times.
    units
        A number that is equal for the rows of one group, and for one row in several folds.
    has_equal_in_training
        Whether its fold trained on a row with the same cells.
    """

    row_numbers: np.ndarray
    outputs: np.ndarray
    weight: np.ndarray
    parts: np.ndarray
    horizons: np.ndarray
    units: np.ndarray
    has_equal_in_training: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "CalibrationRows":
        return CalibrationRows(*(values[rows] for values in vars(self).values()))


def calibration_rows(
    objective: Objective, own_values: np.ndarray, chosen_without: Callable[[np.ndarray], np.ndarray] | None
) -> CalibrationRows:
    """The validation rows with outputs that the choice of the blend has not flattered.

    `chosen_without` gives all rows' values under the blend that is chosen without the flagged rows. The winners'
    `own_values` are used if there was no choice. They are also used if their loss is the greater, as it may be when the
    search maximised another metric.
    """
    validation = objective.validation
    assert validation.row_numbers is not None
    parts = _parts(objective)
    flags = [parts == part for part in np.unique(parts)]
    outputs, losses = _outputs_and_losses(objective, own_values)
    if chosen_without and len(flags) > 1 and len(validation) >= _FEWEST_ROWS:
        other_outputs = outputs.copy()
        other_losses = losses.copy()
        for is_in_part in flags:
            values = chosen_without(is_in_part)
            if not np.array_equal(values, own_values):
                others = _outputs_and_losses(objective, values)
                other_outputs[is_in_part], other_losses[is_in_part] = (each[is_in_part] for each in others)
        if validation.weight @ other_losses > validation.weight @ losses:
            outputs = other_outputs
    groups = validation.splitting.groups
    return CalibrationRows(
        row_numbers=validation.row_numbers,
        outputs=outputs,
        weight=validation.weight,
        parts=parts,
        horizons=_horizons(objective),
        units=objective.folds.validation_rows if groups is None else groups,
        has_equal_in_training=_has_equal_in_training(objective),
    )


def _has_equal_in_training(objective: Objective) -> np.ndarray:
    features = objective.data.features
    _, sets = distinct_rows(features.matrix, features.keys)
    pairs = zip(objective.folds.train, objective.folds.validation, strict=True)
    return np.concatenate([np.isin(sets[validation], sets[train]) for train, validation in pairs])


def _outputs_and_losses(objective: Objective, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each validation row's output and loss. The loss is the log loss, or the numeric target's own."""
    y = objective.validation.y
    head = objective.scoring.calibrated(values, objective.validation)
    if isinstance(head, ClassHead):
        scores = ClassSets.scores_of(head.probabilities(values), y)
        return scores, -np.log(np.maximum(1 - scores, np.finfo(float).eps))
    return head.predictions(values), head.loss(y, values[:, 0] + head.shift)


def _parts(objective: Objective) -> np.ndarray:
    """Each validation row's part. A row that several folds validate on goes with the first of them."""
    folds = objective.folds
    if len(folds) > 1:
        first_folds = folds.validation.argmax(axis=0)[folds.validation_rows]
        return np.asarray(first_folds * _PARTS // max(len(folds), _PARTS))
    splitting = objective.validation.splitting
    if splitting.times is not None:
        ranks = group_codes(splitting.times)
        return np.asarray(ranks * _PARTS // (ranks.max() + 1))
    units = np.arange(len(objective.validation)) if splitting.groups is None else group_codes(splitting.groups)
    return units % _PARTS


def _horizons(objective: Objective) -> np.ndarray:
    times = objective.data.splitting.times
    folds = objective.folds
    if times is None:
        return np.zeros(len(folds.validation_rows))
    pairs = zip(folds.train, folds.validation, strict=True)
    return np.concatenate([times[validation] - times[train].max() for train, validation in pairs]).clip(min=0)
