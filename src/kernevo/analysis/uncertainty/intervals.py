"""Intervals and sets of classes for new rows: the calibrated ones, widened by what is not known of each row."""

from dataclasses import replace
from typing import Any

import numpy as np

from kernevo.analysis.explaining.importance import importances_of
from kernevo.analysis.uncertainty.doubt import Doubt
from kernevo.errors import InputError, counted, listed, warn
from kernevo.model.conformal import ClassSets, Intervals, Scores, check_coverage
from kernevo.model.difficulty import Cases
from kernevo.model.fitted import Model, once_a_model
from kernevo.model.heads import ClassHead
from kernevo.tables.columns.given_labels import known_targets
from kernevo.tables.columns.schema import Table
from kernevo.tables.labelled import numeric_targets


def _eased(remoteness: np.ndarray) -> np.ndarray:
    """Shrinks small distances, because a smooth function keeps its course for a short way past the data."""
    return np.asarray(np.square(remoteness) / (1 + remoteness))


def predict_interval(model: Model, X: Any, coverage: float = 0.9) -> np.ndarray:
    """For each row the ends of an interval, in shape (n_rows, 2). About `coverage` of new targets lie in theirs."""
    if model.head.n_classes:
        raise InputError("This model predicts classes, which have no interval. Use predict_set.")
    check_conformal(model, coverage)
    table = model.table(X)
    return intervals_of(model, table, model.predict(table), coverage)


def intervals_of(model: Model, table: Table, predictions: np.ndarray, coverage: float) -> np.ndarray:
    assert isinstance(model.conformal, Intervals)
    excess = np.ones(len(table))
    if model.schema.exposure and model.ranges is not None:
        excess = np.maximum(table.exposures() / model.ranges.high[model.schema.exposure_place], 1)
    sizes = model.sizes(table)
    multiples = _over(predictions, sizes)
    deviations = _unknown_deviations(model, table, multiples / excess, table.exposures() / excess)
    cases = _cases(model, table, multiples)
    ends = sizes[:, None] * model.conformal(cases, coverage, deviations, excess, _spreads(model, table))
    if series := model.scaled_series:
        is_new = model.series_numbers(table) < 0
        doubt = series.doubt_of_size(coverage)
        ends[is_new] *= doubt ** (np.sign(ends[is_new]) * [-1, 1])
    return ends


def _over(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The values as multiples of their series' sizes. A closed series has size 0, and gets the multiple 1."""
    return np.divide(values, sizes, out=np.ones(len(values)), where=sizes > 0)


def _spreads(model: Model, table: Table) -> np.ndarray:
    if model.scaled_series is None:
        return np.ones(len(table))
    return model.scaled_series.spreads_at(model.series_numbers(table))


@once_a_model
def _doubt_of(model: Model) -> Doubt | None:
    return None if model.ranges is None else Doubt(model, model.ranges, importances_of(model).shares)


def _unknown_deviations(model: Model, table: Table, predictions: np.ndarray, exposures: np.ndarray) -> np.ndarray:
    """The deviation that what is not known of each row adds to its error, on the intervals' scale."""
    assert isinstance(model.conformal, Intervals)
    doubt = _doubt_of(model)
    if doubt is None:
        return np.zeros(len(table))
    scaled = model.conformal.scale.targets
    low, high = scaled(np.outer(model.head.labels(np.array([-0.5, 0.5])), exposures))
    remoteness = np.zeros(len(table)) if model.origin.law else doubt.remoteness(table)  # a law holds beyond its rows
    variances = np.square((high - low) * _eased(remoteness))
    for rows, values in doubt.alternatives(table):
        others = scaled(model.head.predictions(values.reshape(-1, 1)).reshape(len(values), -1) * exposures[rows])
        variances[rows] += np.nanmean(np.square(others - scaled(predictions[rows])), axis=0)
    return np.sqrt(variances)


def predict_set(model: Model, X: Any, coverage: float = 0.9) -> np.ndarray:
    """Flags of shape (n_rows, n_classes). About `coverage` of the new rows of each class have it flagged."""
    if not model.head.n_classes:
        raise InputError("This model predicts numbers, which have no set of classes. Use predict_interval.")
    check_conformal(model, coverage)
    table = model.table(X)
    return sets_of(model, table, model.predict_proba(table), coverage)


def sets_of(model: Model, table: Table, probabilities: np.ndarray, coverage: float) -> np.ndarray:
    """The calibrated sets, widened by the classes that might be in them if the unknown cells were filled.

    Far from the training rows, a set holds every class.
    """
    assert isinstance(model.conformal, ClassSets)
    sets = model.conformal(probabilities, coverage)
    doubt = _doubt_of(model) if model.conformal.by_class else None  # sets with one bound for all classes do not widen
    if doubt is None:
        return sets
    bounds = model.conformal.bounds(coverage, probabilities.shape[1])
    sets |= 1 - probabilities - _eased(doubt.remoteness(table))[:, None] <= bounds
    for rows, values in doubt.alternatives(table):
        others = model.class_head.probabilities(values.reshape(-1, values.shape[2]))
        is_in = model.conformal(others, coverage).reshape(len(values), len(rows), -1)
        sets[rows] |= is_in.any(axis=0)
    return sets


def check_conformal(model: Model, coverage: object) -> None:
    check_coverage(coverage)
    if model.conformal is None:
        raise InputError(
            "This model has no errors to calibrate intervals or sets on. Its file is of version 1, a refit had "
            "targets on another scale, or its folds parted copied rows. Fit it again by the default method, or in "
            "Python give it unseen rows with conformalized(X, y)."
        )


def _cases(model: Model, table: Table, predictions: np.ndarray) -> Cases:
    horizons = np.zeros(len(table))
    if model.ranges is not None and model.ranges.time_place is not None:
        place = model.ranges.time_place
        ends = model.ranges.high[place]
        if series := model.scaled_series:
            ends = series.ends_at(model.series_numbers(table))
        horizons = np.fmax(table.numbers()[:, place] - ends, 0)
    return Cases(table, predictions, horizons)


def conformalized(model: Model, X: Any, y: Any, sample_weight: Any = None) -> Model:
    """A copy whose intervals, or sets of classes, are calibrated on these rows. The model must not have seen them.

    This is split conformal prediction, with its guarantee for rows that are drawn as these were.
    """
    table = model.table(X)
    is_known, truth, weight = known_targets(y, sample_weight, len(table))
    table = table[is_known][weight > 0]
    truth = truth[weight > 0]
    weight = weight[weight > 0]
    head = model.head
    if isinstance(head, ClassHead):
        codes = head.targets(truth)
        if (codes < 0).all():
            raise InputError(f"No row has one of the model's classes, {listed(head.classes)}.")
        if (codes < 0).any():
            warn(f"No set can hold the class of {counted(int((codes < 0).sum()), 'row')}, which is unknown.")
        scores = ClassSets.scores_of(model.predict_proba(table), codes)

        def scores_among(rows: np.ndarray) -> Scores:
            return Scores.of_weighted(scores[rows], weight[rows])

        return replace(model, conformal=ClassSets.of(codes, head.n_classes, scores_among))
    sizes = model.sizes(table)
    targets = _over(numeric_targets(truth), sizes)
    intervals = model.conformal
    if not isinstance(intervals, Intervals) or not intervals.can_take(targets):
        intervals = Intervals.of_one_width()
    cases = _cases(model, table, _over(model.predict(table), sizes))
    return replace(model, conformal=intervals.recalibrated(cases, targets, weight, _spreads(model, table)))
