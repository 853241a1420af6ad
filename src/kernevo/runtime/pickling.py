"""What a dataclass puts in its pickle."""

from dataclasses import fields
from typing import Any


def fields_alone(instance: Any) -> dict[str, Any]:
    """A `__getstate__` that leaves out the cached properties."""
    return {field.name: getattr(instance, field.name) for field in fields(instance)}
