"""The head that a dataset's target calls for, before it is calibrated."""

import math
from typing import Any

import numpy as np

from kernevo.errors import InputError, listed, notify, quoted, warn
from kernevo.estimators.checks import class_weights
from kernevo.model.heads import ClassHead, Head, ValueHead
from kernevo.tables.checks.leaks import warn_of_suspects
from kernevo.tables.checks.repeats import tallied_counts
from kernevo.tables.columns.targets import class_codes
from kernevo.tables.labelled import Dataset

_FEW_ROWS_OF_A_CLASS = 3
_LARGEST_TARGET = 1e150  # whose square float64 still holds
#: One against one keeps a value for each pair of classes and each row, up to about so many rows.
_ROWS_OF_PAIRS = 24_000
_MOST_PAIR_VALUES = 2**23


def uncalibrated_head(dataset: Dataset, pos_label: Any, class_weight: Any, pairwise: bool) -> tuple[Head, np.ndarray]:
    """The head, and the classes' weights: an empty array for regression."""
    if not dataset.is_classification:
        return _value_head(dataset), np.empty(0)
    head = _class_head(dataset, pos_label, pairwise)
    weights = class_weights(class_weight, head.classes, head.targets(dataset.y), dataset.weight)
    return head.with_class_weights(weights), weights


def _class_head(dataset: Dataset, pos_label: Any, pairwise: bool) -> ClassHead:
    codes = dataset.strata()
    classes = np.unique(dataset.y)
    is_scarce = np.bincount(codes) < _FEW_ROWS_OF_A_CLASS
    if is_scarce.any() and tallied_counts(dataset.table, dataset.y, dataset.weight) is None:
        warn(f"Too few rows to learn or to check these classes well: {listed(classes[is_scarce])}.")
    if pos_label is None:  # the last of the rarest
        positive = len(classes) - 1 - int(np.bincount(codes, dataset.weight)[::-1].argmin())
    else:
        positive = int(class_codes([pos_label], classes)[0])
    if positive < 0:
        raise InputError(f"The positive class {quoted(pos_label)} is not among the classes {listed(classes)}.")
    warn_of_suspects(dataset.table, codes, is_classes=True, time_name=dataset.time_name)
    pairs = math.comb(len(classes), 2)
    if pairwise and pairs * min(len(dataset), _ROWS_OF_PAIRS) > _MOST_PAIR_VALUES:
        notify(f"One SVM for each of {pairs:,} pairs of classes would be too large, so each class faces the rest.")
        pairwise = False
    return ClassHead(classes, positive, pairwise, 1.0, np.zeros(len(classes)), np.zeros(len(classes)))


def _value_head(dataset: Dataset) -> ValueHead:
    y = dataset.numeric_targets()
    if not np.abs(y).max() < _LARGEST_TARGET:
        raise InputError("Input y contains infinity or a value too large to square.")
    warn_of_suspects(dataset.table, y, is_classes=False, time_name=dataset.time_name)
    rates = dataset.as_rates()
    return ValueHead.of(rates.numeric_targets(), rates.weight)
