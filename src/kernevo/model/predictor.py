"""A model's outputs for raw rows, and what scikit-learn's tools expect of a fitted estimator."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from kernevo.errors import InputError
from kernevo.model.heads import ClassHead
from kernevo.model.parts import ModelParts
from kernevo.runtime.machine import thread_count
from kernevo.runtime.pickling import fields_alone
from kernevo.tables.given_labels import labels_of, row_weights
from kernevo.tables.plain_row import PlainRow
from kernevo.tables.ranges import Watch
from kernevo.tables.targets import class_codes, is_missing

#: Rows are encoded and scored in chunks, so that memory stays flat.
_CHUNK_CELLS = 2**22
_LEAST_CHUNK_ROWS = 4096
_SPARSE_CHUNK_ROWS = 2**16
_CHUNK_VALUES = 2**23  # one against one has thousands of values for a row of many classes


class Predictor(ModelParts):
    """The part of a `Model` that predicts."""

    @property
    def class_head(self) -> ClassHead:
        if not isinstance(self.head, ClassHead):
            raise AttributeError("A regression model has no classes, probabilities or decision values.")
        return self.head

    @property
    def classes_(self) -> np.ndarray:
        return self.class_head.classes

    @property
    def threshold_(self) -> float | None:
        return self.class_head.threshold

    def watch(self) -> Watch:
        return Watch(self.schema, self.encoder, self.ranges)

    def values(
        self,
        X: Any,
        n_jobs: int | None = None,
        watch: Watch | None = None,
        finish: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> np.ndarray:
        """The SVMs' blended decision values, of shape (n_rows, n_outputs), or what `finish` makes of them.

        A caller that passes a `watch` has it warn of unfamiliar cells itself, after the last of its chunks.
        """
        if self._plain_row and (row := self._plain_row(X)):
            values = self.expansion(row)
            if np.isfinite(values).all():
                return finish(values)
        table = self.schema.table(X)
        own_watch = watch or self.watch()
        step = self._chunk_rows
        chunks = []
        overflows = 0
        for start in range(0, len(table) or 1, step):
            chunk = table[start : start + step]
            values = self.expansion(self.encoder(chunk, own_watch.unseen), thread_count(n_jobs))
            own_watch.see(chunk)
            overflows += count_overflows(values)
            if not overflows:
                chunks.append(finish(values))
        if watch is None:
            own_watch.warn()
        check_finite(overflows)
        return np.concatenate(chunks)

    @cached_property
    def _plain_row(self) -> PlainRow | None:
        if self.ranges is None or not PlainRow.suits(self.schema):
            return None
        return PlainRow(self.schema, self.encoder, self.ranges)

    @property
    def _chunk_rows(self) -> int:
        most = max(1, _CHUNK_VALUES // self.expansion.n_outputs)
        if self.encoder.sparse:
            return min(most, _SPARSE_CHUNK_ROWS)
        return min(most, max(_LEAST_CHUNK_ROWS, _CHUNK_CELLS // max(self.encoder.width, 1)))

    def predict(self, X: Any) -> np.ndarray:
        """A label or a number for each raw row, in shape (n_rows,)."""
        return self.values(X, finish=self.head.predictions)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, of shape (n_rows, n_classes), in the order of `classes_`."""
        return self.values(X, finish=self.class_head.probabilities)

    def decision_function(self, X: Any) -> np.ndarray:
        """Values whose sign, in shape (n_rows,), or whose largest, in shape (n_rows, n_classes), is the prediction."""
        return self.values(X, finish=self.class_head.decisions)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, or R², on the rows that have a target. Targets are read as `fit` reads them."""
        return self.score_of(self.predict(X), y, sample_weight)

    def score_of(self, predicted: np.ndarray, y: Any, sample_weight: Any) -> float:
        is_known, truth, weight = known_targets(y, sample_weight, len(predicted))
        if isinstance(self.head, ClassHead):
            is_right = class_codes(predicted[is_known], self.classes_) == class_codes(truth, self.classes_)
            return float(np.average(is_right, weights=weight))
        truth = truth.astype(float)
        error = np.average(np.square(predicted[is_known] - truth), weights=weight)
        variance = np.average(np.square(truth - np.average(truth, weights=weight)), weights=weight)
        if len(truth) < 2:
            return np.nan
        return float(1 - error / variance) if variance else float(error == 0)

    @property
    def n_features_in_(self) -> int:
        return self.schema.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.schema.named:
            raise AttributeError("This model was fitted on columns with no names.")
        return np.array(self.schema.names, dtype=object)

    def fit(self, X: Any = None, y: Any = None, **options: Any) -> NoReturn:
        """It refuses. scikit-learn's tools take only what has a `fit` for an estimator."""
        raise InputError(
            "A loaded model cannot be fitted again. Fit an EvolvedSVC or EvolvedSVR with kernel=str(model.kernel_); "
            "or, for a tool that calls fit, wrap this model in sklearn.frozen.FrozenEstimator."
        )

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from kernevo.model.scikit_learn import tags_of

        return tags_of(is_classifier=isinstance(self.head, ClassHead))

    def __sklearn_clone__(self) -> "Predictor":
        return self  # it never changes

    __getstate__ = fields_alone


def count_overflows(values: np.ndarray) -> int:
    return int(np.count_nonzero(~np.isfinite(values).all(axis=1)))


def check_finite(overflows: int) -> None:
    if overflows:
        raise InputError(
            f"The kernel overflows or is undefined for {overflows:,} of the rows, whose values lie far from those "
            "of the training rows."
        )


def known_targets(y: Any, sample_weight: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Flags the rows that have a target, and gives their targets and weights."""
    truth = labels_of(y)
    if len(truth) != n_rows:
        raise InputError(f"X and y have inconsistent numbers of samples: {n_rows:,} and {len(truth):,}.")
    is_known = ~is_missing(truth)
    weight = row_weights(sample_weight, n_rows)[is_known] if n_rows else np.empty(0)
    if not weight.any():
        raise InputError("No row has a target to score.")
    return is_known, truth[is_known], weight
