"""Class labels in a model file. JSON holds text, numbers and booleans; other kinds go as text beside their type."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from kernevo.errors import listed, warn
from kernevo.model.archive import require

_MICROSECOND = timedelta(microseconds=1)
#: Each type's name, its class, and the ways to and from text. A datetime is a date too, so it comes first.
_TYPES: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "bytes": (bytes, lambda label: label.decode("latin-1"), lambda text: text.encode("latin-1")),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (timedelta, lambda label: str(label // _MICROSECOND), lambda text: int(text) * _MICROSECOND),
    "decimal": (Decimal, str, Decimal),
}
_NUMPY_TIMES = ("datetime64[", "timedelta64[")


def stored_labels(classes: np.ndarray) -> tuple[list[Any], str | None]:
    """The labels as JSON values, and the name of their type if JSON does not say it."""
    if classes.dtype.kind in "mM":
        return classes.astype(np.int64).tolist(), classes.dtype.name
    labels = [label.item() if isinstance(label, np.generic) else label for label in classes.tolist()]
    if all(isinstance(label, str | int | float) for label in labels):
        return labels, None
    for name, (kind, to_text, _) in _TYPES.items():
        if all(isinstance(label, kind) for label in labels):
            return [to_text(label) for label in labels], name
    warn(f"A model file cannot hold labels of type {type(labels[0]).__name__}, so they become text: {listed(labels)}.")
    return [str(label) for label in labels], None


def restored_labels(labels: list[Any], type_name: str | None) -> np.ndarray:
    require(all(isinstance(label, str | int | float) for label in labels), "the classes are invalid")
    if type_name is None:
        return np.array(labels, dtype=object if any(isinstance(label, str) for label in labels) else None)
    if type_name.startswith(_NUMPY_TIMES):
        return np.array(labels, np.int64).astype(type_name)
    require(type_name in _TYPES, "the type of the classes is unknown")
    from_text = _TYPES[type_name][2]
    return np.array([from_text(label) for label in labels], dtype=object)
