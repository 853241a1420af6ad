"""A user's X, y, weights and folds, made ready for the search."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernevo.errors import InputError, counted, listed, quoted, warn
from kernevo.estimators.checks import check_classes, row_weights
from kernevo.estimators.labels import labels_of
from kernevo.kernels.spaces import is_sparse
from kernevo.model.heads import ClassHead, ValueHead
from kernevo.search.folds import Splitting
from kernevo.search.methods.base import Rules
from kernevo.svm.problems import Sample, distinct_rows
from kernevo.tables.encoding import Encoder
from kernevo.tables.inference import infer_table
from kernevo.tables.schema import Hints, Table
from kernevo.tables.targets import class_codes, is_missing, warn_of_leaks


@dataclass(frozen=True, eq=False)
class Labelled:
    """The rows that have a target and a weight above zero."""

    table: Table
    y: np.ndarray
    weight: np.ndarray
    splitting: Splitting = field(default_factory=Splitting)

    @classmethod
    def read(
        cls, X: Any, y: Any, sample_weight: Any, groups: Any, cv: Any, types: Mapping[str, str] | None
    ) -> "Labelled":
        if y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        table, y = infer_table(X, Hints(types or {})), labels_of(y)
        if not table.schema.width:
            raise InputError(f"Found 0 feature(s) (shape=({len(table)}, 0)) while a minimum of 1 is required.")
        if len(y) != len(table):
            raise InputError(f"X and y have inconsistent numbers of samples: {len(table):,} and {len(y):,}.")
        if len(y) < 2:
            raise InputError(f"Found {counted(len(y), 'sample')}: at least 2 rows are needed.")
        weight, missing = row_weights(sample_weight, len(y)), is_missing(y)
        if missing.all():
            raise InputError("Input y contains NaN in every row: no row has a target.")
        if missing.any():
            warn(f"Left out {counted(int(missing.sum()), 'row')} with no target.")
            y = np.where(missing, y[~missing][0], y)
        y = np.array(y.tolist()) if y.dtype.kind == "O" and not isinstance(y[0], str) and _is_uniform(y) else y
        if y.dtype.kind == "f" and np.isinf(y).any():
            raise InputError("Input y contains infinity.")
        splitting = Splitting.of(cv, table.data if isinstance(X, Table) else X, y, groups)
        kept = np.flatnonzero(~missing & (weight > 0))
        if not kept.size:
            raise InputError("No row has both a target and a weight above zero.")
        return cls(table if len(kept) == len(y) else table[kept], y[kept], weight[kept], splitting[kept])

    def class_head(self, pos_label: Any, pairwise: bool) -> ClassHead:
        """The head before calibration."""
        if self.y.dtype.kind == "f" and (self.y % 1).any():
            raise InputError("Unknown label type: continuous. For a numeric target use EvolvedSVR (--task regression).")
        if self.y.dtype.kind == "O" and not _is_uniform(self.y):
            raise InputError("Unknown label type: the labels mix text and numbers. Make them all one or the other.")
        classes, codes, counts = np.unique(self.y, return_inverse=True, return_counts=True)
        check_classes(classes)
        if (counts < 3).any():
            warn(f"Too few rows to learn or to check these classes well: {listed(classes[counts < 3])}.")
        positive = len(classes) - 1 - int(np.bincount(codes, self.weight)[::-1].argmin())
        if pos_label is not None and (positive := int(class_codes([pos_label], classes)[0])) < 0:
            raise InputError(f"The positive class {quoted(pos_label)} is not among the classes {listed(classes)}.")
        warn_of_leaks(self.table, codes, is_classes=True)
        return ClassHead(classes, positive, pairwise, 1.0, np.zeros(len(classes)), np.zeros(len(classes)))

    def value_head(self) -> ValueHead:
        try:
            y = self.y.astype(float)
        except ValueError as problem:
            raise InputError(f"Regression needs a numeric target ({problem}). For classes use EvolvedSVC.") from None
        values, index = np.unique(y, return_inverse=True)
        if not np.abs(values).max() < 1e150:
            raise InputError("Input y contains infinity or a value too large to square.")
        mass = np.bincount(index, self.weight)
        centre = float(values[0] + np.average(values - values[0], weights=mass))
        warn_of_leaks(self.table, y, is_classes=False)
        return ValueHead(centre, float(np.sqrt(np.average(np.square(values - centre), weights=mass))) or 1.0)

    def targets(self, head: ClassHead | ValueHead) -> np.ndarray:
        if isinstance(head, ClassHead):
            return class_codes(self.y, head.classes)
        return (self.y.astype(float) - head.centre) / head.scale

    def encoded(self, head: ClassHead | ValueHead, rules: Rules, merge: bool) -> tuple[Encoder, Sample, Splitting]:
        """With `merge`, equal rows become one weighted row, so that none is scored by a model that learned its twin."""
        encoder = Encoder.fit(self.table, rules.preparation, self.weight)
        classes = len(head.classes) if isinstance(head, ClassHead) else 0
        sample = Sample(encoder(self.table), self.targets(head), self.weight, classes)
        if not merge:
            return encoder, sample, self.splitting
        first, index = distinct_rows(sample.rows, [sample.y, *self.splitting.keys])
        merged = Sample(sample.rows[first], sample.y[first], np.bincount(index, self.weight), classes)
        return encoder, merged, self.splitting[first]

    def digest(self) -> str:
        """Tells whether a checkpoint was made from the same rows."""
        data, digest = self.table.data, hashlib.sha256()
        parts = [data.data, data.indices.astype(int), data.indptr.astype(int)] if is_sparse(data) else [data]
        if self.table.schema.columns:
            parts = [self.table.column(column.name) for column in self.table.schema.used]
        for part in (*parts, self.y, self.weight, *self.splitting.keys):
            digest.update(
                repr(part.tolist()).encode() if part.dtype.kind in "OU" else np.ascontiguousarray(part).tobytes()
            )
        return digest.hexdigest()


def _is_uniform(y: np.ndarray) -> bool:
    return len({isinstance(label, str) for label in y}) == 1
