"""The flags that describe a data file, as the readers take them."""

from argparse import Namespace
from dataclasses import replace

from kernevo.errors import InputError, quoted
from kernevo.tables.checks.task import asks_for_numbers
from kernevo.tables.columns.column import TYPES, Hints
from kernevo.tables.files.formats import read_whole
from kernevo.tables.files.source import Chunk, FileLayout
from kernevo.tables.roles import Roles


def layout_of(options: Namespace) -> FileLayout:
    """Gathers the flags that say where the cells are in a file."""
    return FileLayout(
        options.format,
        options.separator,
        options.encoding,
        options.header,
        options.skip_rows,
        options.sheet,
        all_rows=options.all_rows,
    )


def hints_of(options: Namespace) -> Hints:
    """Gathers the flags that say how to read cells. Only some commands have the flags for column types."""
    types: dict[str, str] = {}
    for column_type in TYPES:
        for name in getattr(options, column_type, ()):
            if types.setdefault(name, column_type) != column_type:
                raise InputError(f"The column {quoted(name)} is given two types, --{types[name]} and --{column_type}.")
    return Hints(types, options.decimal, options.date_order)


def chunk_and_roles(path: str, options: Namespace) -> tuple[Chunk, Roles]:
    """Reads a file, and finds the columns that the flags give a role."""
    has_numbers = options.series or asks_for_numbers(vars(options), options.exposure)
    task = options.task or ("regression" if has_numbers else None)
    roles = Roles(
        options.target, task, options.drop, options.weight, options.group, options.time_column, options.exposure
    )
    roles = replace(roles, series=options.series)
    mentioned = (roles.target, *roles.drop, *roles.series, roles.weight, roles.group, roles.time, roles.exposure)
    header_names = tuple(name for name in mentioned if name and not name.isdigit())  # digits may be a position
    chunk = read_whole(path, replace(layout_of(options), expected=header_names))
    return chunk, roles.among(chunk.frame.columns)
