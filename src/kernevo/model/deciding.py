"""What a decision needs beside a prediction: intervals, sets of classes and cut-offs."""

from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np

from kernevo.errors import InputError, counted, listed, quoted, warn
from kernevo.model.conformal import ClassSets, Intervals, Scores, check_coverage
from kernevo.model.difficulty import Cases
from kernevo.model.explaining import Explaining
from kernevo.model.heads import ClassHead
from kernevo.model.predictor import known_targets
from kernevo.tables.labelled import numeric_targets
from kernevo.tables.ranges import blank_cells
from kernevo.tables.schema import Table

_FEWEST_BLANKS = 10  # in training, for the errors to tell what a gap in that column costs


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
        low, high = self.conformal.scale.targets(self.head.labels(np.array([-0.5, 0.5])))
        return self.conformal(self._cases(table, predictions), coverage, self._unseen_shares(table), high - low)

    def _unseen_shares(self, table: Table) -> np.ndarray:
        """For each row, the importance of the columns that it lacks, and that training rows hardly ever did."""
        if self.ranges is None:
            return np.zeros(len(table))
        is_rare = self.ranges.blank * self.origin.rows < _FEWEST_BLANKS
        is_lacking = blank_cells(table, self.encoder.fenced(table)) & is_rare
        if not is_lacking.any():
            return np.zeros(len(table))
        schema = self.schema
        by_name = dict(zip(schema.names, self.importances.shares, strict=True))
        return is_lacking @ np.array([by_name[name] for name in schema.numeric + schema.categories + schema.strings])

    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Flags of shape (n_rows, n_classes). At least about `coverage` of new rows have their class flagged."""
        if not self.head.n_classes:
            raise InputError("This model predicts numbers, which have no set of classes. Use predict_interval.")
        self.check_conformal(coverage)
        assert isinstance(self.conformal, ClassSets)
        return self.conformal(self.predict_proba(X), coverage)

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
            return replace(self, conformal=ClassSets(Scores.of_weighted(scores, weight)))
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
