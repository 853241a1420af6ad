"""Recognising an entity with several rows, such as a patient. Split apart, its rows would score one another."""

import numpy as np

from kernevo.tables.checks.dependence import codes_of, likeness, n_levels, unexplained
from kernevo.tables.checks.names import names_a_key, names_a_person
from kernevo.tables.coded_text import Text
from kernevo.tables.levels import MOST_LEVELS
from kernevo.tables.schema import Table

_FEWEST_PEOPLE = 10
_FEWEST_ENTITIES = 20
#: With more rows each, levels are taken to come again in new rows, as shops and products do.
_MOST_ROWS_AN_ENTITY = 20
_LEAST_SHARE_REPEATED = 0.05  # of the rows
_LARGEST_ENTITY = 0.25  # of the rows, so that a split can still be even
#: The shares of a variance that an entity's rows have in common: of the target, of most other columns, and all but all.
_ALIKE_TARGETS = 0.25
_ALIKE_ROWS = 0.8
_THE_SAME = 0.98
_MOST_COLUMNS = 50


def entity_column(table: Table, targets: np.ndarray) -> tuple[str, np.ndarray] | None:
    """The column that names each row's entity, and a group for each row. A row with no entity is a group of its own.

    Its levels are many, and their rows have like targets. And either its name says so, or those rows are alike in
    the other columns too, or the target belongs to the entity outright.
    """
    schema = table.schema
    given = {column.name for column in schema.columns if column.is_given}
    numbered = [name for name in schema.numeric if names_a_person(name) or names_a_key(name)]
    names = [name for name in [*schema.categories, *numbered, *table.identifiers] if name not in given]
    if not schema.named or len(schema.used) < 2:
        names = [name for name in names if name in table.identifiers]
    candidates = {name: codes_of(table.values(name)) for name in names}
    for name in sorted(names, key=lambda name: (not is_personal(table, name), n_levels(candidates[name]))):
        codes = candidates[name]
        if _is_entity(name, codes, table, targets):
            return name, np.where(codes < 0, -1 - np.arange(len(codes)), codes)
    return None


def is_personal(table: Table, name: str) -> bool:
    """Whether the column's name, or the e-mail addresses in it, say that it names people."""
    values = table.values(name)
    has_addresses = isinstance(values, Text) and 2 * sum("@" in cell for cell in values.values) > len(values.values)
    return has_addresses or names_a_person(name)


def _is_entity(name: str, codes: np.ndarray, table: Table, targets: np.ndarray) -> bool:
    sizes = np.bincount(codes[codes >= 0], minlength=1)
    count = n_levels(codes)
    if sizes.sum() - count < _LEAST_SHARE_REPEATED * len(codes) or sizes.max() > _LARGEST_ENTITY * len(codes):
        return False
    are_people = count >= _FEWEST_PEOPLE and is_personal(table, name)
    if not are_people and count < _FEWEST_ENTITIES:
        return False
    others = [other for other in table.schema.numeric + table.schema.categories if other != name][:_MOST_COLUMNS]
    has_few_rows_each = sizes.sum() <= _MOST_ROWS_AN_ENTITY * count
    shared = likeness(targets, codes)
    if are_people or (names_a_key(name) and has_few_rows_each):
        shared = max(shared, likeness(unexplained(targets, table, [name]), codes))
        return shared >= _ALIKE_TARGETS and not _is_one_code_of_many(codes, table, others)
    if shared < _ALIKE_TARGETS or _is_one_code_of_many(codes, table, others):
        return False
    return (shared >= _THE_SAME and has_few_rows_each) or _are_rows_alike(codes, table, others)


def _are_rows_alike(codes: np.ndarray, table: Table, others: list[str]) -> bool:
    """Whether the entity could be told by its measurements, of which it needs two at least."""
    measured = [codes_of(table.values(name)) for name in others if name in table.schema.numeric]
    shares = [likeness(ranks[:, None].astype(float), codes) for ranks in measured]
    return len(shares) > 1 and bool(np.median(shares) >= _ALIKE_ROWS)


def _is_one_code_of_many(codes: np.ndarray, table: Table, others: list[str]) -> bool:
    """Whether half of the other columns are codes that cross this one. New rows then combine known codes anew."""
    n_crossing = 0
    for name in others:
        other = codes_of(table.values(name))
        is_code = name in table.schema.categories or names_a_key(name)
        if is_code and n_levels(other) > MOST_LEVELS:
            n_crossing += likeness(other[:, None].astype(float), codes) < _THE_SAME
    return n_crossing > 0 and 2 * n_crossing >= len(others)
