"""The two classes with which a table is built by hand."""

from kernevo.tables.schema import Table
from kernevo.tables.values import Columns

__all__ = ["Columns", "Table"]
