"""Cells to typed columns. Each type is a subclass of `Column`, and one `ColumnReader` applies them to any rows."""

from kernevo.tables.columns import categories, dates, numbers, strings

__all__ = ["categories", "dates", "numbers", "strings"]  # importing a type makes it known
