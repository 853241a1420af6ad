"""Files and frames to numbers: readers, column types and encoding."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernevo.tables.typed_frames import read_table

__all__ = ["read_table"]


def __getattr__(name: str) -> Any:
    """The readers of files load on first use: they need polars, and a model that answers a dict does not."""
    if name != "read_table":
        raise AttributeError(f"module 'kernevo.tables' has no attribute {name!r}")
    from kernevo.tables.typed_frames import read_table

    return read_table
