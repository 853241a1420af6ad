"""What a decision needs beside a prediction: intervals, sets of classes and cut-offs."""

from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from kernevo.errors import InputError, counted, listed, quoted, warn
from kernevo.model.conformal import ClassSets, Intervals, Scores, check_coverage
from kernevo.model.difficulty import Cases
from kernevo.model.doubt import Doubt
from kernevo.model.explaining import Explaining
from kernevo.model.heads import ClassHead
from kernevo.model.predictor import known_targets
from kernevo.tables.labelled import numeric_targets
from kernevo.tables.schema import Table


def _eased(remoteness: np.ndarray) -> np.ndarray:
    """A smooth function goes on as it was for a short way, so a small distance counts for less."""
    return np.asarray(np.square(remoteness) / (1 + remoteness))


class Deciding(Explaining):
    """The part of a `Model` that says how sure it is."""

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """For each row the ends of an interval, in shape (n_rows, 2). About `coverage` of new targets lie in theirs."""
        if self.head.n_classes:
            raise InputError("This model predicts classes, which have no interval. Use predict_set.")
        self.check_conformal(coverage)
        table = self.schema.table(X)
        return self.intervals_of(table, self.predict(table), coverage)

    def intervals_of(self, table: Table, predictions: np.ndarray, coverage: float) -> np.ndarray:
        assert isinstance(self.conformal, Intervals)
        return self.conformal(self._cases(table, predictions), coverage, self._unknown_deviations(table, predictions))

    @cached_property
    def _doubt(self) -> Doubt | None:
        return None if self.ranges is None else Doubt(self, self.ranges, self.importances.shares)

    def _unknown_deviations(self, table: Table, predictions: np.ndarray) -> np.ndarray:
        """The deviation that what is not known of each row adds to its error, on the intervals' scale."""
        assert isinstance(self.conformal, Intervals)
        if self._doubt is None:
            return np.zeros(len(table))
        scaled = self.conformal.scale.targets
        low, high = scaled(self.head.labels(np.array([-0.5, 0.5])))
        variances = np.square((high - low) * _eased(self._doubt.remoteness(table)))
        for rows, values in self._doubt.alternatives(table):
            others = scaled(self.head.predictions(values.reshape(-1, 1))).reshape(len(values), -1)
            variances[rows] += np.nanmean(np.square(others - scaled(predictions[rows])), axis=0)
        return np.sqrt(variances)

    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Flags of shape (n_rows, n_classes). About `coverage` of the new rows of each class have it flagged."""
        if not self.head.n_classes:
            raise InputError("This model predicts numbers, which have no set of classes. Use predict_interval.")
        self.check_conformal(coverage)
        table = self.schema.table(X)
        return self.sets_of(table, self.predict_proba(table), coverage)

    def sets_of(self, table: Table, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        """A class is also in if it might be with the unknown cells filled. Far from the training rows, all are."""
        assert isinstance(self.conformal, ClassSets)
        sets = self.conformal(probabilities, coverage)
        if not self.conformal.by_class or self._doubt is None:  # a file of version 2 gives the sets that it gave
            return sets
        bounds = self.conformal.bounds(coverage, probabilities.shape[1])
        sets |= 1 - probabilities - _eased(self._doubt.remoteness(table))[:, None] <= bounds
        for rows, values in self._doubt.alternatives(table):
            others = self.class_head.probabilities(values.reshape(-1, values.shape[2]))
            is_in = self.conformal(others, coverage).reshape(len(values), len(rows), -1)
            sets[rows] |= is_in.any(axis=0)
        return sets

    def check_conformal(self, coverage: object) -> None:
        check_coverage(coverage)
        if self.conformal is None:
            raise InputError(
                "This model has no errors to calibrate intervals or sets on. Its file is of version 1, a refit had "
                "targets on another scale, or its folds parted copied rows. Fit it again by the default method, or in "
                "Python give it unseen rows with conformalized(X, y)."
            )

    def _cases(self, table: Table, predictions: np.ndarray) -> Cases:
        horizons = np.zeros(len(table))
        if self.ranges is not None and self.ranges.time_place is not None:
            place = self.ranges.time_place
            horizons = np.fmax(table.numbers()[:, place] - self.ranges.high[place], 0)
        return Cases(table, predictions, horizons)

    def conformalized(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A copy whose intervals, or sets of classes, are calibrated on these rows. The model must not have seen them.

        This is split conformal prediction, with its guarantee for rows that are drawn as these were.
        """
        table = self.schema.table(X)
        is_known, truth, weight = known_targets(y, sample_weight, len(table))
        table = table[is_known][weight > 0]
        truth = truth[weight > 0]
        weight = weight[weight > 0]
        head = self.head
        if isinstance(head, ClassHead):
            codes = head.targets(truth)
            if (codes < 0).all():
                raise InputError(f"No row has one of the model's classes, {listed(head.classes)}.")
            if (codes < 0).any():
                warn(f"No set can hold the class of {counted(int((codes < 0).sum()), 'row')}, which is unknown.")
            scores = ClassSets.scores_of(self.predict_proba(table), codes)

            def scores_among(rows: np.ndarray) -> Scores:
                return Scores.of_weighted(scores[rows], weight[rows])

            return replace(self, conformal=ClassSets.of(codes, head.n_classes, scores_among))
        targets = numeric_targets(truth)
        intervals = self.conformal
        if not isinstance(intervals, Intervals) or not intervals.can_take(targets):
            intervals = Intervals.of_one_width()
        cases = self._cases(table, self.predict(table))
        return replace(self, conformal=intervals.recalibrated(cases, targets, weight))

    def with_threshold(self, threshold: float) -> Self:
        """A copy that predicts the positive class of two above this probability. Its probabilities are the same."""
        if self.head.n_classes != 2:
            has = counted(self.head.n_classes, "class") if self.head.n_classes else "a numeric target"
            raise InputError(f"A threshold (--threshold) needs two classes, and this model has {has}.")
        if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
            raise InputError(f"A threshold (--threshold) is a probability from 0 to 1, not {quoted(threshold)}.")
        return replace(self, head=self.class_head.with_threshold(float(threshold)))
