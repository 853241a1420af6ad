"""Class labels in a model file. JSON holds text, numbers and booleans; other kinds go as text beside their type."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kernevo.errors import listed, warn
from kernevo.model.archive import require

#: A label that JSON can hold. A boolean is an int.
JsonLabel: TypeAlias = str | int | float


class _Codec(NamedTuple):
    """Turns labels of one type into text and back."""

    label_type: type
    to_text: Callable[[Any], str]
    from_text: Callable[[Any], object]


_MICROSECOND = timedelta(microseconds=1)
#: The keys are the types' names in a model file. A datetime is also a date, so it comes first.
_CODECS: dict[str, _Codec] = {
    "bytes": _Codec(bytes, lambda label: label.decode("latin-1"), lambda text: text.encode("latin-1")),
    "datetime": _Codec(datetime, datetime.isoformat, datetime.fromisoformat),
    "date": _Codec(date, date.isoformat, date.fromisoformat),
    "time": _Codec(time, time.isoformat, time.fromisoformat),
    "timedelta": _Codec(timedelta, lambda label: str(label // _MICROSECOND), lambda text: int(text) * _MICROSECOND),
    "decimal": _Codec(Decimal, str, Decimal),
}
_NUMPY_TIMES = ("datetime64[", "timedelta64[")


def stored_labels(classes: np.ndarray) -> tuple[list[JsonLabel], str | None]:
    """The labels as JSON values, and the name of their type if JSON does not say it."""
    if classes.dtype.kind in "mM":  # NumPy's durations and times
        return classes.astype(np.int64).tolist(), classes.dtype.name
    labels = [label.item() if isinstance(label, np.generic) else label for label in classes.tolist()]
    if all(isinstance(label, JsonLabel) for label in labels):
        return labels, None
    for type_name, codec in _CODECS.items():
        if all(isinstance(label, codec.label_type) for label in labels):
            return [codec.to_text(label) for label in labels], type_name
    warn(f"A model file cannot hold labels of type {type(labels[0]).__name__}, so they become text: {listed(labels)}.")
    return [str(label) for label in labels], None


def restored_labels(labels: list[JsonLabel], type_name: str | None) -> np.ndarray:
    """The classes that `stored_labels` was given, with shape (n_classes,)."""
    require(all(isinstance(label, JsonLabel) for label in labels), "the classes are invalid")
    if type_name is None:
        has_text = any(isinstance(label, str) for label in labels)
        return np.array(labels, dtype=object if has_text else None)
    if type_name.startswith(_NUMPY_TIMES):
        return np.array(labels, np.int64).astype(type_name)
    require(type_name in _CODECS, "the type of the classes is unknown")
    codec = _CODECS[type_name]
    return np.array([codec.from_text(label) for label in labels], dtype=object)
