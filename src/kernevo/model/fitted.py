"""The fitted model, as users call it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from kernevo import limits
from kernevo.errors import InputError, counted, listed, quoted, recorded_warnings, warn
from kernevo.features import Features
from kernevo.files import PathLike
from kernevo.kernels import Kernel
from kernevo.machine import serial_blas, thread_count
from kernevo.model.captions import compression_text
from kernevo.model.compression import check_compressible, compressed
from kernevo.model.conformal import ClassSets, Intervals, Scores, check_coverage
from kernevo.model.difficulty import Cases
from kernevo.model.expansion import Blended
from kernevo.model.file import read_model, write_model
from kernevo.model.heads import ClassHead
from kernevo.model.importance import importances_of
from kernevo.model.neighbours import Neighbours, nearest, norms
from kernevo.model.parts import Compression, Importances
from kernevo.model.predictor import Predictor, check_finite, count_overflows, known_targets
from kernevo.model.reasons import Explainer, Explanation, cells_of
from kernevo.model.terms import Term, fitted_terms, shares_of
from kernevo.tables.distributions import Drift
from kernevo.tables.encoding import Encoder
from kernevo.tables.labelled import numeric_targets
from kernevo.tables.schema import Schema, Table

_LACKING = "This model lacks {}, as every file of version 1 does. Fit it again."


@dataclass(frozen=True, eq=False)
class TableReader:
    """Turns a raw table into the features that a model's kernels compare."""

    schema: Schema
    encoder: Encoder

    def __call__(self, X: Any) -> Features:
        return self.encoder(self.schema.table(X))


class Model(Predictor):
    """What `load` returns. It takes raw tables, as the estimator that made it does.

    Attributes
    ----------
    kernel_ : Kernel
        The best single kernel, fitted. It takes raw rows.
    terms_ : list of Term
        That kernel's terms, the largest first, each with `kernel`, `columns`, `share` and `description`.
    C_ : float
        That kernel's C.
    ensemble_ : list of (kernel, C, weight)
        The blend that predicts.
    classes_ : ndarray of shape (n_classes,)
    threshold_ : float or None
        With two classes, the probability of the positive class above which it is predicted.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the variance of the output. `importances` has their error bars too.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the columns have names.
    """

    @property
    def kernel_(self) -> Kernel:
        return self.expansion.fitted(self.origin.kernel, self._reader)

    @cached_property
    def terms_(self) -> list[Term]:
        terms = [term.summary(self._reader) for term in fitted_terms(self)]
        if self.compression is None:
            return terms
        pairs = zip(terms, self.compression.descriptions, strict=False)
        return [replace(term, description=description) for term, description in pairs]

    def __repr__(self) -> str:
        rows = counted(len(self.expansion.support), "centre" if self.compression else "support vector")
        target = f" of {quoted(self.origin.target)}" if self.origin.target else ""
        return f"<kernevo {self.task} model{target}: {counted(self.schema.width, 'column')}, {rows}>"

    def formula_alone(self) -> "Model":
        """The model that predicts with `kernel_` and no other. It keeps the blend's calibration, or its smearing."""
        return replace(self, expansion=self.expansion.alone(self.origin.kernel, self.origin.C), conformal=None)

    @property
    def C_(self) -> float:
        return self.origin.C

    @property
    def ensemble_(self) -> list[Blended]:
        return [
            Blended(self.expansion.fitted(member.kernel, self._reader), member.C, member.weight)
            for member in self.expansion.members
        ]

    @cached_property
    def _reader(self) -> TableReader:
        """One for all the model's kernels, so that a sum of them reads a table once."""
        return TableReader(self.schema, self.encoder)

    @cached_property
    def importances(self) -> Importances:
        """Each column's share of the variance of the output, with error bars. It is worked out when first asked for."""
        return self.compression.importances if self.compression else importances_of(self)

    @property
    def feature_importances_(self) -> np.ndarray:
        return self.importances.shares

    def explain(self, X: Any) -> Explanation:
        """Why each row gets its output: what each original column adds to that of a typical row.

        Returns
        -------
        Explanation
            It has `values`, `base_values`, `feature_names` and `data`, and `to_shap()` for `shap.plots`.
        """
        table = self.schema.table(X)
        n_outputs = self.head.n_classes if self.head.n_classes > 2 else 1
        if len(table) * self.schema.width * n_outputs > limits.EXPLAINED_VALUES:
            most = limits.EXPLAINED_VALUES // (self.schema.width * n_outputs)
            raise InputError(
                f"Reasons can be held for {counted(most, 'row')} of this width at a time, not {len(table):,}."
            )
        features = self._watched(table)
        values = self.expansion(features)
        check_finite(count_overflows(values))
        return self.explanation_of(table, features, values)

    def explanation_of(
        self, table: Table, features: Features, values: np.ndarray, n_jobs: int | None = None
    ) -> Explanation:
        reasons = self._explainer(features, values, thread_count(n_jobs))
        base_values = np.tile(self._explainer.base, (len(table), 1))
        if self.head.n_classes <= 2:
            reasons = reasons[:, :, 0]
            base_values = base_values[:, 0]
        return Explanation(reasons, base_values, list(self.schema.names), cells_of(table))

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self)

    def neighbours(self, X: Any, count: int = 5) -> Neighbours:
        """The support vectors that are most like each row, under `kernel_`.

        Returns
        -------
        Neighbours
            `rows` are their places in the training table, from 0, and `similarities` are 1 for equal rows. Both have
            shape (n_rows, count).
        """
        self.check_neighbours(count)
        return self.neighbours_of(self._watched(self.schema.table(X)), count)

    def _watched(self, table: Table) -> Features:
        """The encoded rows, with the warnings that predicting them gives."""
        watch = self.watch()
        features = self.encoder(table, watch.unseen)
        watch.see(table)
        watch.warn()
        return features

    def check_neighbours(self, count: object) -> None:
        if self.compression:
            raise InputError("A compressed model holds no training rows, so it has no neighbours. Ask the full model.")
        if self.expansion.row_numbers is None:
            raise InputError(_LACKING.format("the numbers of its support vectors"))
        most = len(self.expansion.support)
        if isinstance(count, bool) or not isinstance(count, Integral) or not 1 <= int(count) <= most:
            raise InputError(
                f"count (--neighbours) is a whole number from 1 to the model's {counted(most, 'support vector')}, "
                f"not {quoted(count)}."
            )

    def neighbours_of(self, features: Features, count: int) -> Neighbours:
        return nearest(self.expansion, self.origin.kernel, self._support_norms, features, count)

    @cached_property
    def _support_norms(self) -> np.ndarray:
        return norms(self.expansion, self.origin.kernel, self.expansion.support)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """For each row the ends of an interval, in shape (n_rows, 2). About `coverage` of new targets lie in theirs."""
        if self.head.n_classes:
            raise InputError("This model predicts classes, which have no interval. Use predict_set.")
        self.check_conformal(coverage)
        table = self.schema.table(X)
        return self.intervals_of(table, self.predict(table), coverage)

    def intervals_of(self, table: Table, predictions: np.ndarray, coverage: float) -> np.ndarray:
        assert isinstance(self.conformal, Intervals)
        return self.conformal(self._cases(table, predictions), coverage)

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
                "This model has no errors to calibrate intervals or sets on: its file is of version 1, or a refit "
                "gave up its transform. Fit it again, or in Python give it unseen rows with conformalized(X, y)."
            )

    def _cases(self, table: Table, predictions: np.ndarray) -> Cases:
        horizons = np.zeros(len(table))
        if self.ranges is not None and self.ranges.time_place is not None:
            place = self.ranges.time_place
            horizons = np.fmax(table.numbers()[:, place] - self.ranges.high[place], 0)
        return Cases(table, predictions, horizons)

    def conformalized(self, X: Any, y: Any, sample_weight: Any = None) -> "Model":
        """A copy whose intervals, or sets of classes, are calibrated on these rows. The model must not have seen them.

        This is split conformal prediction, with its guarantee for rows that are drawn as these were.
        """
        table = self.schema.table(X)
        is_known, truth, weight = known_targets(y, sample_weight, len(table))
        table = table[is_known]
        head = self.head
        if isinstance(head, ClassHead):
            codes = head.targets(truth)
            if (codes < 0).all():
                raise InputError(f"No row has one of the model's classes, {listed(head.classes)}.")
            scores = ClassSets.scores_of(self.predict_proba(table), codes)
            return replace(self, conformal=ClassSets(Scores.of(scores, weight)))
        intervals = self.conformal if isinstance(self.conformal, Intervals) else Intervals.of_one_width(head)
        cases = self._cases(table, self.predict(table))
        return replace(self, conformal=intervals.recalibrated(cases, numeric_targets(truth), weight))

    def with_threshold(self, threshold: float) -> "Model":
        """A copy that predicts the positive class of two above this probability. Its probabilities are the same."""
        if self.head.n_classes != 2:
            has = counted(self.head.n_classes, "class") if self.head.n_classes else "a numeric target"
            raise InputError(f"A threshold (--threshold) needs two classes, and this model has {has}.")
        if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
            raise InputError(f"A threshold (--threshold) is a probability from 0 to 1, not {quoted(threshold)}.")
        return replace(self, head=self.class_head.with_threshold(float(threshold)))

    def drift(self, X: Any) -> dict[str, Any]:
        """Which columns are spread otherwise in these rows than in the training rows.

        Returns
        -------
        dict
            `rows`; `warnings`, a list of sentences; and `columns`, each with its `name`, a `distance` from 0 to 1, and
            whether it has `drifted`.
        """
        return self.drift_of(map(self.schema.table, [X]))

    def drift_of(self, tables: Iterable[Table]) -> dict[str, Any]:
        """What reading the `tables` warns of is among the result's warnings."""
        if self.encoder.sparse:
            raise InputError(f"A model of sparse rows with over {limits.WIDE:,} columns keeps no summary of them.")
        if self.distributions is None:
            raise InputError(_LACKING.format("a summary of its training columns"))
        time_place = None if self.ranges is None else self.ranges.time_place
        drift = Drift(self.schema, self.encoder.levels, self.distributions, time_place)
        watch = self.watch()
        with recorded_warnings() as warnings:
            for table in tables:
                drift.see(table)
                watch.see(table)
                self.encoder.codes(table, watch.unseen)
            watch.warn()
        if not drift.n_rows:
            raise InputError("There are no rows to compare with the training rows.")
        columns = drift.columns()
        return {"rows": drift.n_rows, "columns": columns, "warnings": drift.remarks(columns) + warnings}

    def compress(self, centres: int = 256) -> "Model":
        """A new, fast model on synthetic centres, with no training row. A warning says how far its outputs moved.

        Parameters
        ----------
        centres : int, default=256
            It gets at most a third as many as this model has distinct support vectors.

        Returns
        -------
        Model
            It offers all that this one does but `neighbours`. Its `compression.movement` has the figures.
        """
        small = self.compressed(centres)
        warn(compression_text(small))
        return small

    def compressed(self, centres: int) -> "Model":
        check_compressible(self, centres)
        with serial_blas():
            parts, movement = compressed(self, int(centres))
        descriptions = [term.description for term in self.terms_]
        compression = Compression(len(self.expansion.support), movement, self.importances, descriptions)
        origin = replace(self.origin, shares=shares_of(self), blend_score=None)
        return replace(
            self,
            expansion=parts.expansion,
            head=parts.head,
            conformal=parts.conformal,
            origin=origin,
            compression=compression,
        )

    def gram(self, X: Any, Z: Any = None) -> np.ndarray:
        """The Gram matrix of `kernel_` between raw rows, of shape (n_rows_X, n_rows_Z)."""
        return self.kernel_(X, Z)

    def save(self, path: PathLike) -> None:
        """Writes a model file, which `kernevo.load` reads. It holds no pickle."""
        write_model(self, path)

    def to_onnx(self, path: PathLike) -> None:
        """Writes an ONNX model, once onnxruntime has agreed with this one on probe rows."""
        from kernevo.model.onnx_export import export

        export(self, path)


def load(path: PathLike) -> Model:
    """Reads a saved model.

    Parameters
    ----------
    path : str or path
        A file that `save` or `kernevo fit` wrote, in this release or an earlier one.

    Returns
    -------
    Model
        It predicts, explains and is compressed as the estimator that made it is.
    """
    return Model(**vars(read_model(path)))
