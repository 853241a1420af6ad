"""A user's X, y, weights and folds, made ready for the search."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from kernevo.errors import InputError, counted, listed, quoted, warn
from kernevo.estimators.checks import check_classes, row_weights
from kernevo.estimators.labels import groups_of, labels_of
from kernevo.kernels.spaces import is_sparse
from kernevo.model.heads import ClassHead, ValueHead
from kernevo.search.folds import Splitting
from kernevo.search.methods.base import Rules
from kernevo.search.repeats import copy_sets, tallied_counts, with_copies_merged
from kernevo.svm.problems import Sample, even_draw
from kernevo.tables.encoding import Encoder
from kernevo.tables.frames import collected
from kernevo.tables.inference import infer_table
from kernevo.tables.outliers import Fence
from kernevo.tables.schema import Hints, Table
from kernevo.tables.targets import class_codes, is_missing, warn_of_leaks

_FEW_ROWS_OF_A_CLASS = 3
_FLAGGED_CLASSES = 10


@dataclass(frozen=True, eq=False)
class Labelled:
    """The rows that have a target and a weight above zero.

    `row_numbers` are their places in the user's table, from 1. `fences` are keyed by place among the numeric columns.
    """

    table: Table
    y: np.ndarray
    weight: np.ndarray
    splitting: Splitting
    row_numbers: np.ndarray
    fences: Mapping[int, Fence] = field(default_factory=dict)
    warned: frozenset[str] = frozenset()  # the repairs that the user has been told of

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray) -> "Labelled":
        parts = {name: getattr(self, name)[rows] for name in ("table", "y", "weight", "splitting", "row_numbers")}
        return replace(self, **parts)

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        cv: Any,
        types: Mapping[str, str] | None,
        is_classes: bool,
    ) -> "Labelled":
        if y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        X = collected(X)
        groups = groups_of(groups)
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
        splitting = Splitting.of(cv, table.data if isinstance(X, Table | Mapping) else X, y, groups)
        kept = np.flatnonzero(~missing & (weight > 0))
        if not kept.size:
            raise InputError("No row has both a target and a weight above zero.")
        if weightless := _weightless_classes(y[~missing], weight[~missing]) if is_classes else []:
            warn(f"Every row of {listed(weightless)} has a weight of 0, so the model does not know that class.")
        return cls(table if len(kept) == len(y) else table[kept], y[kept], weight[kept], splitting[kept], kept + 1)

    def sampled(self, most: int, is_classes: bool) -> "Labelled":
        """So many rows, with rare classes kept whole and all classes weighted back to their shares."""
        strata = self.strata(is_classes)
        rows = even_draw(strata, most, np.random.default_rng(0))
        factors = np.bincount(strata, self.weight) / np.bincount(strata[rows], self.weight[rows])
        return replace(self[rows], weight=self.weight[rows] * factors[strata[rows]] / factors.min())

    def strata(self, is_classes: bool) -> np.ndarray:
        """Each row's class as a code, or 0 for regression."""
        if not is_classes:
            return np.zeros(len(self), int)
        if self.y.dtype.kind == "f" and (self.y % 1).any():
            raise InputError("Unknown label type: continuous. For a numeric target use EvolvedSVR (--task regression).")
        if self.y.dtype.kind == "O" and not _is_uniform(self.y):
            raise InputError("Unknown label type: the labels mix text and numbers. Make them all one or the other.")
        classes, codes = np.unique(self.y, return_inverse=True)
        check_classes(classes)
        return codes

    def numeric_targets(self) -> np.ndarray:
        try:
            return self.y.astype(float)
        except (TypeError, ValueError) as problem:
            raise InputError(f"Regression needs a numeric target ({problem}). For classes use EvolvedSVC.") from None

    def ranked_targets(self, is_classes: bool) -> np.ndarray:
        """Of shape (n_rows, n_outputs): a flag for each of the commonest classes, or the ranks of a numeric target."""
        if is_classes:
            codes = self.strata(is_classes)
            commonest = np.argsort(-np.bincount(codes), kind="stable")[:_FLAGGED_CLASSES]
            return (codes[:, None] == commonest).astype(float)
        return rankdata(self.numeric_targets())[:, None]

    def class_head(self, pos_label: Any, pairwise: bool) -> ClassHead:
        """The head before calibration."""
        codes = self.strata(is_classes=True)
        classes = np.unique(self.y)
        is_scarce = np.bincount(codes) < _FEW_ROWS_OF_A_CLASS
        if is_scarce.any() and tallied_counts(self.table, self.y, self.weight) is None:
            warn(f"Too few rows to learn or to check these classes well: {listed(classes[is_scarce])}.")
        positive = len(classes) - 1 - int(np.bincount(codes, self.weight)[::-1].argmin())
        if pos_label is not None and (positive := int(class_codes([pos_label], classes)[0])) < 0:
            raise InputError(f"The positive class {quoted(pos_label)} is not among the classes {listed(classes)}.")
        warn_of_leaks(self.table, codes, is_classes=True)
        return ClassHead(classes, positive, pairwise, 1.0, np.zeros(len(classes)), np.zeros(len(classes)))

    def value_head(self) -> ValueHead:
        y = self.numeric_targets()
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

    def encoded(self, head: ClassHead | ValueHead, rules: Rules) -> tuple[Encoder, Sample, Splitting]:
        """The encoder, the rows as numbers, and what their splits must honour. The papers take rows as they come."""
        is_classes = isinstance(head, ClassHead)
        encoder = Encoder.fit(self.table, rules.preparation, self.weight, self.fences)
        classes = len(head.classes) if isinstance(head, ClassHead) else 0
        sample = Sample(encoder(self.table), self.targets(head), self.weight, classes)
        if rules.native:
            return encoder, sample, self.splitting
        counts = tallied_counts(self.table, sample.y, self.weight)
        if counts is None:
            return encoder, *with_copies_merged(sample, self.splitting, copy_sets(self.table, sample.y, is_classes))
        rows = np.repeat(np.arange(len(counts)), counts)
        return encoder, replace(sample, weight=self.weight / counts)[rows], self.splitting[rows]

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


def _weightless_classes(y: np.ndarray, weight: np.ndarray) -> list[Any]:
    weighted = set(y[weight > 0].tolist()) if not weight.all() else set()
    return [label for label in dict.fromkeys(y[weight == 0].tolist()) if label not in weighted]


def _is_uniform(y: np.ndarray) -> bool:
    return len({isinstance(label, str) for label in y}) == 1
