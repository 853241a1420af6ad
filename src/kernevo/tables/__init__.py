"""Files and frames to numbers: readers, column types and encoding."""

from kernevo.tables.typed_frames import read_table

__all__ = ["read_table"]
