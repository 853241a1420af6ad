"""Recognising an entity with several rows, such as a patient. Split apart, its rows would score one another."""

import numpy as np

from kernevo.tables.checks.dependence import centred, codes_of, likeness, n_levels, unexplained, within
from kernevo.tables.checks.names import names_a_fixture, names_a_key, names_a_person, names_a_subject
from kernevo.tables.columns.categories import MOST_LEVELS
from kernevo.tables.columns.schema import Table
from kernevo.tables.columns.text import Text

_FEWEST_SUBJECTS = 10
_FEWEST_ENTITIES = 20
#: Levels with more rows each than this are expected to recur in new rows, as shops and products do.
_MOST_ROWS_AN_ENTITY = 20
_LEAST_SHARE_REPEATED = 0.05  # of the rows
_LARGEST_ENTITY = 0.25  # of the rows, so that a split can still be even
#: An entity's rows have these shares of variance in common: of the target, of most other columns, and of a value
#: that belongs to the entity itself.
_ALIKE_TARGETS = 0.25
_ALIKE_ROWS = 0.8
_THE_SAME = 0.98
_ALIKE_NEIGHBOURS = 0.35  # a correlation
_MOST_COLUMNS = 50


def entity_column(table: Table, targets: np.ndarray) -> str | None:
    """The column that names each row's entity, if one does.

    Such a column has many levels, and the rows of one level have similar targets. In addition its name suggests an
    entity, or those rows are alike in the other columns too, or they have almost the same target.
    """
    schema = table.schema
    if not schema.named:
        return None
    names = [*schema.categories, *schema.numeric[:_MOST_COLUMNS]] if len(schema.used) > 1 else []
    names = [name for name in names if not schema.column(name).is_given and name not in schema.dates]
    candidates = {name: _codes_if_many(table, name) for name in [*names, *table.identifiers]}
    keys = {name: codes for name, codes in candidates.items() if codes is not None}
    named = [name for name in keys if _is_named_as_entity(table, name, keys[name])]
    left = unexplained(targets, table, named) if named else targets
    for name in sorted(keys, key=lambda name: (not _is_personal(table, name), n_levels(keys[name]))):
        codes = keys[name]
        if name in named:
            is_entity = max(likeness(targets, codes), likeness(left, codes)) >= _ALIKE_TARGETS
        else:
            is_entity = _looks_like_entity(table, name, codes, targets)
        if is_entity and not _is_one_code_of_many(codes, table, _others(table, name)):
            return name
    return None


def holds_addresses(table: Table, name: str) -> bool:
    """Whether most of the column's levels are e-mail addresses."""
    values = table.values(name)
    return isinstance(values, Text) and 2 * sum("@" in cell for cell in values.values) > len(values.values)


def _is_personal(table: Table, name: str) -> bool:
    return names_a_person(name) or holds_addresses(table, name)


def _codes_if_many(table: Table, name: str) -> np.ndarray | None:
    """The codes of a column of names or whole numbers that has many levels, some of which repeat."""
    values = table.values(name)
    if isinstance(values, np.ndarray) and np.nansum(values % 1):
        return None
    codes = codes_of(values)
    sizes = np.bincount(codes[codes >= 0], minlength=1)
    count = n_levels(codes)
    are_many = count >= (_FEWEST_SUBJECTS if names_a_subject(name) else _FEWEST_ENTITIES)
    do_repeat = sizes.sum() - count >= _LEAST_SHARE_REPEATED * len(codes)
    return codes if are_many and do_repeat and sizes.max() <= _LARGEST_ENTITY * len(codes) else None


def _has_few_rows_each(codes: np.ndarray) -> bool:
    return bool(np.count_nonzero(codes >= 0) <= _MOST_ROWS_AN_ENTITY * n_levels(codes))


def _is_named_as_entity(table: Table, name: str, codes: np.ndarray) -> bool:
    return _is_personal(table, name) or (names_a_key(name) and not names_a_fixture(name) and _has_few_rows_each(codes))


def _looks_like_entity(table: Table, name: str, codes: np.ndarray, targets: np.ndarray) -> bool:
    shared = likeness(targets, codes) if _has_few_rows_each(codes) else 0.0
    if shared < _ALIKE_TARGETS or (name in table.schema.numeric and _are_next_numbers_alike(codes, targets)):
        return False
    return shared >= _THE_SAME or (not names_a_fixture(name) and _are_rows_alike(codes, table, _others(table, name)))


def _are_next_numbers_alike(codes: np.ndarray, targets: np.ndarray) -> bool:
    """Whether the targets at one number resemble those at the next, as for a quantity and not for a code."""
    _, firsts = np.unique(codes, return_index=True)
    means = centred((targets - within(targets, codes))[firsts])
    return bool(np.vdot(means[1:], means[:-1]) > _ALIKE_NEIGHBOURS * np.vdot(means, means))


def _others(table: Table, name: str) -> list[str]:
    return [other for other in table.schema.numeric + table.schema.categories if other != name][:_MOST_COLUMNS]


def _are_rows_alike(codes: np.ndarray, table: Table, others: list[str]) -> bool:
    """Whether the rows of one level are alike in most numeric columns, of which there must be at least two."""
    measured = [codes_of(table.values(name)) for name in others if name in table.schema.numeric]
    shares = [likeness(ranks[:, None].astype(float), codes) for ranks in measured]
    return len(shares) > 1 and bool(np.median(shares) >= _ALIKE_ROWS)


def _is_one_code_of_many(codes: np.ndarray, table: Table, others: list[str]) -> bool:
    """Whether at least half of the other columns are codes that vary independently of this one.

    New rows are then new combinations of known codes, and not new entities.
    """
    n_crossing = 0
    for name in others:
        other = codes_of(table.values(name))
        is_code = name in table.schema.categories or names_a_key(name)
        if is_code and n_levels(other) > MOST_LEVELS:
            n_crossing += likeness(other[:, None].astype(float), codes) < _THE_SAME
    return n_crossing > 0 and 2 * n_crossing >= len(others)
