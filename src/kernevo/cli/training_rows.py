"""The rows that fit and compare learn from, and those of a --test file."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from kernevo.cli.files import chunk_and_roles, hints_of, layout_of
from kernevo.cli.output import GUESSED_TARGET, tell
from kernevo.comparison.holdout import without_copies_of
from kernevo.errors import InputError, counted, quoted
from kernevo.estimators.audit import with_roles
from kernevo.estimators.parameters import as_strategy
from kernevo.kernels import parse_kernel
from kernevo.tables.checks.inputs import with_inputs_chosen
from kernevo.tables.columns.names import Names
from kernevo.tables.labelled import Dataset
from kernevo.tables.new_files import read_scored
from kernevo.tables.roles import Roles, dataset_of


def training_and_test(options: Namespace) -> tuple[Dataset, Dataset | None]:
    """Reads the data file, and the --test file, if any, in the same way."""

    chunk, roles = chunk_and_roles(options.data, options)
    _check_formulas(options, Names(chunk.frame.columns), roles)
    data = dataset_of(chunk, roles, hints_of(options))
    announce(data, options)
    settings = {"kernel": options.kernel, "seed_kernels": options.seed_kernel}
    if options.no_series:
        settings["series_column"] = False
    data = with_roles(data, settings, may_be_in_time=not options.no_time_column)
    if not options.test:
        return data, None
    reads_strings = options.kernel is None and as_strategy(getattr(options, "method", "auto")).finds_structure
    data = with_inputs_chosen(data, options.text_encoder, reads_strings)
    test_roles = replace(roles, task=data.task)
    test = read_scored(options.test, data.table.schema, test_roles, layout_of(options), hints_of(options))
    return data, without_copies_of(data, test)


def _check_formulas(options: Namespace, names: Names, roles: Roles) -> None:
    """Refuses a formula that names a column that is set aside. The estimator would only say that it is missing."""
    for formula in filter(None, (options.kernel, *options.seed_kernel)):
        named = [names.find(name) for space in parse_kernel(formula).spaces for name in space.columns]
        for name, role in roles.set_aside.items():
            if name in named:
                raise InputError(f"A formula cannot use the column {quoted(name)}, which is {role}: {quoted(formula)}.")


def announce(data: Dataset, options: Namespace) -> None:
    """Says what was taken as the target and the task. A guess is said even with --quiet."""
    schema = data.table.schema
    is_guess = not getattr(options, "target", True) and schema.named
    if options.quiet and not is_guess:
        return
    target = quoted(data.target)
    if is_guess:
        target += GUESSED_TARGET
    task = data.task
    if data.is_classification:
        task += f" with {counted(len(np.unique(data.y)), 'class')}"
    if data.y.dtype.kind in "fi" and not getattr(options, "task", True):
        task += " (--task overrides)"
    columns = counted(schema.width, "column")
    tell(f"Target {target}: {task}. {counted(len(data), 'row')}, {columns}.")
