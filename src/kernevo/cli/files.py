"""The flags that describe a data file, as the readers take them."""

from argparse import Namespace
from dataclasses import replace

from kernevo.tables.dataset import Dataset, Roles, dataset_of, read_scored
from kernevo.tables.formats.source import Cells, Layout
from kernevo.tables.reading import read_cells
from kernevo.tables.schema import TYPES, Hints


def layout_of(options: Namespace) -> Layout:
    return Layout(
        options.format,
        options.separator,
        options.encoding,
        options.header,
        options.skip_rows,
        options.sheet,
        all_rows=options.all_rows,
    )


def hints_of(options: Namespace) -> Hints:
    types = {name: kind for kind in TYPES for name in getattr(options, kind, ())}
    return Hints(types, options.decimal, options.date_order)


def cells_and_roles(path: str, options: Namespace) -> tuple[Cells, Roles]:
    roles = Roles(options.target, options.task, options.drop, options.weight, options.group, options.time_column)
    named = (roles.target, *roles.drop, roles.weight, roles.group, roles.time)
    cells = read_cells(
        path, replace(layout_of(options), expected=tuple(name for name in named if name and not name.isdigit()))
    )
    return cells, roles.among(cells.frame.columns)


def training_and_test(options: Namespace) -> tuple[Dataset, Dataset | None]:
    cells, roles = cells_and_roles(options.data, options)
    data = dataset_of(cells, roles, hints_of(options))
    if not options.test:
        return data, None
    return data, read_scored(
        options.test, data.table.schema, replace(roles, task=data.task), layout_of(options), hints_of(options)
    )
