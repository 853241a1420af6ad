"""How a table's rows must be split, where the user has not said: forward in time, or with some rows kept together."""

from dataclasses import replace

import numpy as np

from kernevo.data.splits import do_groups_span, group_codes, joined_units
from kernevo.errors import in_prose, listed, notify, quoted
from kernevo.tables.checks.dependence import codes_of
from kernevo.tables.checks.entities import entity_column
from kernevo.tables.checks.near_copies import near_copies
from kernevo.tables.checks.repeats import count_copies
from kernevo.tables.checks.series import date_of_a_grid
from kernevo.tables.checks.time_order import Clock, followed_clock
from kernevo.tables.labelled import Dataset
from kernevo.tables.time_column import TimeColumn

_SCORED_LATER = (
    ", so the model is scored on later rows than it learns from. --no-time-column (time_column=False) shuffles them."
)


def with_splitting_recognised(dataset: Dataset, may_be_in_time: bool) -> Dataset:
    """Adds the times or the groups that the table shows. Those that the user gave take precedence."""
    schema = dataset.table.schema
    if schema.series and may_be_in_time and dataset.splitting.times is None and len(schema.dates) == 1:
        return dataset.in_time(schema.places[schema.dates[0]], is_recognised=True)  # in whatever order the rows come
    groups, times = dataset.splitting.groups, dataset.splitting.times
    if groups is not None and times is not None and do_groups_span(groups, times):
        notify("The groups go on through time, as series do, so each is forecast from its own past.")
        return replace(dataset, splitting=replace(dataset.splitting, groups=None))
    if times is not None or len(np.unique(dataset.y)) < 2:
        return dataset
    if groups is None:
        targets = dataset.ranked_targets()
        if may_be_in_time and (clock := followed_clock(dataset.table, targets, dataset.is_classification)):
            return _by_entity(dataset, clock.owner) if clock.owner and not schema.series else _in_time(dataset, clock)
        if may_be_in_time and not dataset.is_classification and (date := date_of_a_grid(dataset.table)):
            notify(f"The rows are a grid of series by {quoted(date)}{_SCORED_LATER}")
            return dataset.in_time(schema.places[date])
        if entity := entity_column(dataset.table, targets):
            dataset = _by_entity(dataset, entity)
    return _with_copies_together(dataset)


def _in_time(dataset: Dataset, clock: Clock) -> Dataset:
    """Orders the splits by the clock. A date in several columns gives no time column to search for a trend."""
    notify(f"The target follows {in_prose([quoted(name) for name in clock.names])} in time{_SCORED_LATER}")
    dataset = replace(dataset, splitting=replace(dataset.splitting, times=clock.times))
    if len(clock.names) > 1:
        return dataset
    (name,) = clock.names
    schema = dataset.table.schema
    if name in dataset.table.identifiers:
        dataset = dataset.with_columns([replace(schema.column(name).as_number(), is_time_counter=True)])
    return replace(dataset, time_column=TimeColumn.of(dataset.table.schema, schema.names.index(name)))


def _by_entity(dataset: Dataset, name: str) -> Dataset:
    """Groups the rows by this column, and leaves it out. A row with no entity is a group of its own."""
    codes = codes_of(dataset.table.values(name))
    groups = np.where(codes < 0, -1 - np.arange(len(codes)), codes)
    notify(
        f"Rows with the same {quoted(name)} stay on one side of every split, and that column is left out, so the "
        f"score holds for new ones. --category {quoted(name)} (column_types) learns from it."
    )
    column = replace(dataset.table.schema.column(name).as_identifier(), note="the groups")
    dataset = dataset.with_columns([column])
    return replace(dataset, splitting=replace(dataset.splitting, groups=groups))


def _with_copies_together(dataset: Dataset) -> Dataset:
    found = near_copies(dataset.table, dataset.numeric_targets())
    if found is None:
        return dataset
    marks, sets = found
    groups = None if dataset.splitting.groups is None else group_codes(dataset.splitting.groups)
    units = joined_units(groups, sets)
    are_together = groups is not None and len(np.unique(np.asarray(units))) == len(np.unique(groups))
    if are_together or any(column.is_given and column.name in marks for column in dataset.table.schema.columns):
        return dataset
    notify(
        f"{count_copies(sets):,} rows are copies of others but for {listed(marks)}, and stay on their "
        "side of every split. A type for that column (--category, --number or column_types) lets them part."
    )
    return replace(dataset, splitting=replace(dataset.splitting, groups=units))
