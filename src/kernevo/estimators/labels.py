"""Whatever a user passes as y, as an array."""

from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from kernevo.errors import InputError
from kernevo.tables.frames import objects_of


def labels_of(y: Any) -> np.ndarray:
    if hasattr(y, "isna") and np.ndim(y) == 1 and y.isna().any():
        return objects_of(y)
    if isinstance(y, list) and len(set(map(type, y))) > 1 and any(isinstance(label, str) for label in y):
        y = np.array(y, dtype=object)
    y = np.asarray(y)
    if y.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    return y if y.ndim == 1 else np.asarray(column_or_1d(y, warn=True))
