"""Holding rows out of a whole table, and fitting on the rest."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from kernevo.data.splits import group_codes
from kernevo.errors import InputError, notify, recorded_warnings, warn
from kernevo.estimators import loss_arguments
from kernevo.estimators.arguments import trainable
from kernevo.estimators.audit import MANY_COPIES, audit
from kernevo.estimators.base import Evolved
from kernevo.estimators.evolved import EvolvedSVC, EvolvedSVR
from kernevo.estimators.loss_arguments import check_targets, loss_request
from kernevo.estimators.parameters import as_strategy
from kernevo.tables.checks.repeats import copied_from, copy_sets, tallied_counts
from kernevo.tables.labelled import Dataset

#: A hold-out is worth a warning if it is so many times too large or too small, and off by this share of the rows.
_UNEVEN_RATIO = 2.0
_UNEVEN_SHARE = 0.1
_CLASS_PARAMETERS = ("class_weight", "pos_label")


def audited(data: Dataset, settings: dict[str, Any]) -> Dataset:
    """Warns of the faults of the whole table, so that the fits on its parts need not."""
    without_times = replace(data, splitting=replace(data.splitting, times=None))  # no folds are needed yet
    given = trainable(without_times)
    screened = audit(given, settings.get("keep_outliers", False))
    asked = settings | {"scoring": None} if data.is_classification else settings
    check_targets(loss_request(asked).loss, given, screened)
    return replace(data, warned=screened.warned)


def without_copies_of(training: Dataset, test: Dataset) -> Dataset:
    """The user's test rows, less those that are copies of training rows, if they are many."""
    is_copy = copied_from(training.table, training.y, test.table, test.y)
    if is_copy.all():
        warn("All the test rows are copies of training rows, so the test score flatters.")
    elif is_copy.mean() > MANY_COPIES:
        notify(
            f"{is_copy.sum():,} of the {len(test):,} test rows are copies of training rows, and are not scored. "
            "kernevo evaluate scores every row."
        )
        return test[~is_copy]
    return test


def train_and_test(data: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset | None]:
    """The rows to train on, and those held out, if any can be. A table of counts is split row by counted row."""
    counts = tallied_counts(data.table, data.y, data.weight)
    rows = data
    if counts is not None:
        rows = replace(data, weight=data.weight / counts)[np.repeat(np.arange(len(counts)), counts)]
    is_test = held_out(rows, fraction, seed, copy_sets(rows.table, rows.y, rows.is_classification))
    if not is_test.any():
        return data, None
    share = is_test.mean()
    is_near = fraction / _UNEVEN_RATIO <= share <= fraction * _UNEVEN_RATIO or abs(share - fraction) <= _UNEVEN_SHARE
    if not is_near:
        cause = "groups" if data.splitting.times is None else "equal times, groups"
        warn(
            f"{is_test.sum():,} of the {len(rows):,} rows are held out where --holdout asks for {fraction:.0%}, "
            f"because {cause} and copies are never split."
        )
    return rows[~is_test], rows[is_test]


def scoring_quietly(is_held_out: bool) -> AbstractContextManager[object]:
    """Rows that kernevo held out may have levels or values that the rest lack, and that is no fault of the user's."""
    return recorded_warnings() if is_held_out else nullcontext()


def held_out(data: Dataset, fraction: float, seed: int, copies: np.ndarray | None = None) -> np.ndarray:
    """Flags the test rows."""
    strata = group_codes(data.y) if data.is_classification else np.zeros(len(data), int)
    return data.splitting.test_rows(strata, fraction, np.random.default_rng([seed, *b"holdout"]), copies)


def fitted_on(data: Dataset, settings: dict[str, Any]) -> Evolved:
    """An estimator with these parameters, fitted on rows of an audited table."""
    estimator = estimator_for(data, settings)
    with recorded_warnings():  # the audit has told of the rows that are left out
        data = trainable(data, estimator.cv, as_strategy(estimator.method).rules.folds)
    return estimator.fit_audited(data)


def estimator_for(data: Dataset, settings: dict[str, Any]) -> Evolved:
    """An unfitted estimator for the data's task, with those of the `settings` that it takes."""
    if data.is_classification:
        return EvolvedSVC(**{name: value for name, value in settings.items() if name not in loss_arguments.PARAMETERS})
    if any(settings.get(name) is not None for name in _CLASS_PARAMETERS):
        raise InputError("--positive and --class-weight are for classes, and the task is regression. See --task.")
    return EvolvedSVR(**{name: value for name, value in settings.items() if name not in _CLASS_PARAMETERS})
