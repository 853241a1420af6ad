"""Whatever a user passes as y, as weights or as groups, as an array."""

from collections import Counter
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from kernevo.errors import InputError, counted, notify
from kernevo.tables.columns.cells import is_gap, is_polars, objects_of, unmasked
from kernevo.tables.columns.frames import collected
from kernevo.tables.columns.no_label import gaps_among
from kernevo.tables.columns.targets import SETTLED_LABELS, is_missing
from kernevo.tables.columns.text import Text, level_keys, rarer_variants


def labels_of(y: Any) -> np.ndarray:
    """The target as it came, with NaN, NaT or None for each gap, and one spelling for each label."""
    y = collected(y)
    dtype = getattr(y, "dtype", None)
    is_declared = is_polars(dtype, "Enum", "Categorical") or getattr(dtype, "name", None) == "category"
    labels = _array_of(y)
    if labels.dtype.kind == "O":
        labels = _typed(labels)
    if labels.dtype.kind == "f":
        return _finite(labels)
    if labels.dtype.kind not in "OUST" or is_declared or labels.dtype.metadata == SETTLED_LABELS.metadata:
        return labels
    return _settled(labels)


def row_weights(sample_weight: Any, count: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(count)
    weight = np.array(np.asarray(sample_weight), dtype=float)
    if weight.ndim == 0:
        weight = np.full(count, weight)
    if weight.shape != (count,):
        raise InputError(f"sample_weight must have one value for each of the {count:,} rows, not shape {weight.shape}.")
    if not (fine := np.isfinite(weight) & (weight >= 0)).all():
        row = int(np.argmin(fine))
        raise InputError(f"Weights must be finite and not negative, but row {row + 1:,} has {weight[row]}.")
    if not weight.any():
        raise InputError("Sample weights must contain at least one non-zero number.")
    return weight


def groups_of(groups: Any) -> Any:
    """The groups as they came, but with one spelling for each that is text."""
    if groups is None or np.ndim(groups) != 1 or np.asarray(groups).dtype.kind not in "OUT":
        return groups
    cells = [None if is_gap(group) else str(group) for group in np.asarray(groups).tolist()]
    text = Text.of(cells).merged()
    return groups if len(set(cells)) == np.count_nonzero(text.counts()) else text.objects()


def _array_of(y: Any) -> np.ndarray:
    if isinstance(y, np.ma.MaskedArray):
        y = unmasked(y)
    elif hasattr(y, "isna") and np.ndim(y) == 1 and y.isna().any():
        if not (isinstance(y.dtype, np.dtype) and y.dtype.kind in "mM"):
            return objects_of(y)
    elif isinstance(y, list) and len(set(map(type, y))) > 1 and any(isinstance(label, str) for label in y):
        y = np.array(y, dtype=object)
    labels = np.asarray(y)
    if labels.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    if labels.ndim == 1:
        return labels
    from sklearn.utils.validation import column_or_1d

    return np.asarray(column_or_1d(labels, warn=True))


def _typed(labels: np.ndarray) -> np.ndarray:
    """Decimals and durations, which NumPy holds as objects, in its own types."""
    kinds = set(map(type, labels))
    if not any(issubclass(kind, Decimal | timedelta | float) for kind in kinds):
        return labels
    cells = [None if is_gap(label) else label for label in labels]
    filled = [cell for cell in cells if cell is not None]
    if filled and all(isinstance(cell, timedelta) for cell in filled):
        return np.array(cells, dtype="m8[us]")
    if any(isinstance(cell, Decimal | float) for cell in filled) and all(isinstance(c, Decimal | Real) for c in filled):
        return np.array(cells, dtype=float)
    return labels


def _finite(values: np.ndarray) -> np.ndarray:
    """Turns infinite targets into gaps, unless no target is finite, which the caller refuses."""
    is_infinite = np.isinf(values)
    if not is_infinite.any() or not np.isfinite(values).any():
        return values
    notify(f"The target has {counted(int(is_infinite.sum()), 'infinite value')} (inf), taken as missing.")
    return np.where(is_infinite, np.nan, values)


def _settled(labels: np.ndarray) -> np.ndarray:
    cells = labels.tolist()
    counts = Counter(cell for cell in cells if isinstance(cell, str))
    words = list(counts)
    changes: dict[Any, Any] = rarer_variants(words, level_keys(words), np.array(list(counts.values())))
    others = {str(cell) for cell in cells if isinstance(cell, Real) and not is_gap(cell)}
    changes |= dict.fromkeys(gaps_among([*words, *others], "the target"))
    if b"?" in cells:  # as SciPy's ARFF reader gives a gap
        changes[b"?"] = None
    if not changes:
        return labels
    settled = [changes.get(cell, cell) if isinstance(cell, str | bytes) else cell for cell in cells]
    return np.array(settled, dtype=SETTLED_LABELS)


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
