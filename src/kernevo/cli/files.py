"""The flags that describe a data file, as the readers take them."""

from argparse import Namespace
from dataclasses import replace

from kernevo.errors import InputError, quoted
from kernevo.kernels import parse_kernel
from kernevo.tables.dataset import dataset_of
from kernevo.tables.formats.source import Cells, Layout
from kernevo.tables.labelled import Dataset
from kernevo.tables.names import Names
from kernevo.tables.new_files import read_scored
from kernevo.tables.reading import read_cells
from kernevo.tables.roles import Roles
from kernevo.tables.schema import TYPES, Hints


def layout_of(options: Namespace) -> Layout:
    """Where the cells are in a file."""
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
    """How to read the cells. Each column type has a flag of its own name, which only some commands take."""
    types = {}
    for column_type in TYPES:
        for name in getattr(options, column_type, ()):
            types[name] = column_type
    return Hints(types, options.decimal, options.date_order)


def cells_and_roles(path: str, options: Namespace) -> tuple[Cells, Roles]:
    """Reads a file, and finds the columns that the flags give a role."""
    roles = Roles(options.target, options.task, options.drop, options.weight, options.group, options.time_column)
    mentioned = (roles.target, *roles.drop, roles.weight, roles.group, roles.time)
    header_names = tuple(name for name in mentioned if name and not name.isdigit())  # digits may be a position
    cells = read_cells(path, replace(layout_of(options), expected=header_names))
    return cells, roles.among(cells.frame.columns)


def training_and_test(options: Namespace) -> tuple[Dataset, Dataset | None]:
    """Reads the data file, and the --test file, if any, in the same way."""
    cells, roles = cells_and_roles(options.data, options)
    _check_formulas(options, Names(cells.frame.columns), roles)
    data = dataset_of(cells, roles, hints_of(options))
    if not options.test:
        return data, None
    test_roles = replace(roles, task=data.task)
    test = read_scored(options.test, data.table.schema, test_roles, layout_of(options), hints_of(options))
    return data, test


def _check_formulas(options: Namespace, names: Names, roles: Roles) -> None:
    """An estimator never sees a column that has a role, and so could only say that there is none."""
    for formula in filter(None, (options.kernel, *options.seed_kernel)):
        named = [names.find(name) for space in parse_kernel(formula).spaces for name in space.columns]
        for name, role in roles.set_aside.items():
            if name in named:
                raise InputError(f"A formula cannot use the column {quoted(name)}, which is {role}: {quoted(formula)}.")
