"""Choosing the columns to learn from, where only the targets can tell. These checks see training rows alone."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kernevo.data.features import CONTENTS
from kernevo.errors import listed, notify, quoted, recorded_warnings
from kernevo.strings.encoders import EncoderChoice, encoder_if_any
from kernevo.tables.checks.dependence import (
    centred,
    codes_of,
    do_others_tell,
    does_a_curve_tell,
    is_sorted,
    likeness,
    n_levels,
    unexplained,
)
from kernevo.tables.checks.entities import holds_addresses
from kernevo.tables.checks.leaks import leaking_columns
from kernevo.tables.checks.names import names_a_person, names_a_row
from kernevo.tables.columns.column import AN_IDENTIFIER, Column
from kernevo.tables.encoding.levels import FEWEST_ROWS_TO_SHOW
from kernevo.tables.labelled import Dataset

_FEWEST_PEOPLE = 20
_FEWEST_TEXTS_TO_JUDGE = 100  # in fewer rows, a real signal may not show
_MOST_TEXTS = 2_500
_MOST_CHARACTERS = 1_000_000  # in all the sampled texts together
_MOST_EMBEDDED_CHARACTERS = 100_000  # embedding so many takes about a second
_MOST_FEATURES = 3_000
_TELLING_TEXT = 2.5  # standard errors. It is lenient, since a lost signal costs more than an idle column
_IDLE_TEXT = "text that tells nothing of the target"


def with_inputs_chosen(dataset: Dataset, text_encoder: EncoderChoice, reads_strings: bool = True) -> Dataset:
    """Leaves out the columns that leak the outcome, and the names and notes that tell nothing of the target.

    A column that was taken for an identifier comes back if the target depends on it as on a quantity. A column whose
    type was given stays as it is. The columns of strings that remain are announced only if the fit `reads_strings`.
    """
    if dataset.are_inputs_chosen or not dataset.table.schema.columns or len(np.unique(dataset.y)) < 2:
        return dataset
    leaks = leaking_columns(dataset)
    dataset = _without(dataset, leaks)
    targets = dataset.ranked_targets()
    schema = dataset.table.schema
    counters = [name for name in dataset.table.identifiers if schema.column(name).note == AN_IDENTIFIER]
    quantities = [name for name in counters if _is_a_quantity(dataset, name, targets)]
    dataset = dataset.with_columns([schema.column(name).as_number() for name in quantities])
    if keys := [name for name in counters if name not in quantities]:
        are_numbers = all(isinstance(dataset.table.identifiers[name], np.ndarray) for name in keys)
        flags = "--number or --category" if are_numbers else "--category"
        notify(f"Left out {listed(keys)}: {AN_IDENTIFIER}. {flags} (column_types) learns from one.")
    idle = {column.name: why for column in schema.used if (why := _why_idle(dataset, column, targets, text_encoder))}
    dataset = _without(dataset, idle)
    for column in dataset.table.schema.used:
        if reads_strings and column.holds_strings and not column.is_given and len(dataset.table.schema.used) > 1:
            notify(f"{quoted(column.name)} is learned from as {CONTENTS[column.type]}. --drop leaves it out.")
    return replace(dataset, table=replace(dataset.table, identifiers={}), are_inputs_chosen=True)


def _without(dataset: Dataset, reasons: dict[str, str]) -> Dataset:
    """Leaves these columns out and says why, unless no other column would be left."""
    schema = dataset.table.schema
    if len(reasons) == len(schema.used):
        return dataset
    columns = [schema.column(name) for name in reasons]
    for column in columns:
        notify(
            f"Left out {quoted(column.name)}: {reasons[column.name]}. "
            f"--{column.type} {quoted(column.name)} (column_types) learns from it."
        )
    return dataset.with_columns([column.left_out(reasons[column.name]) for column in columns])


def _is_a_quantity(dataset: Dataset, name: str, targets: np.ndarray) -> bool:
    """Whether the target depends on an identifier beyond the other columns, and not because of the file's order."""
    table = dataset.table
    values = table.identifiers[name]
    if not isinstance(values, np.ndarray) or names_a_row(name):
        return False
    if is_sorted(targets[np.argsort(values)], dataset.is_classification):
        numbers_the_rows = len(np.unique(np.sign(np.diff(values)))) == 1
        if numbers_the_rows or do_others_tell(targets, table, []):
            return False
    left = unexplained(targets, table, [])
    neighbours = codes_of(values) // 2  # pairs of neighbours reveal a curve with too many bends for a polynomial
    return does_a_curve_tell(left, values) or likeness(left, neighbours) > 0


def _why_idle(dataset: Dataset, column: Column, targets: np.ndarray, text_encoder: EncoderChoice) -> str | None:
    """The reason to leave out a column of text or of people's names that tells nothing of the target, or None.

    Such a column is often personal, and a model would store its levels or features for no gain.
    """
    table = dataset.table
    if column.is_given:
        return None
    if column.type == "text" and not _does_text_tell(dataset, column.name, targets, text_encoder):
        return _IDLE_TEXT
    if column.type != "category":
        return None
    codes = codes_of(table.text(column.name))
    names_people = names_a_person(column.name) and FEWEST_ROWS_TO_SHOW * n_levels(codes) >= len(codes)
    if n_levels(codes) < _FEWEST_PEOPLE or not (names_people or holds_addresses(table, column.name)):
        return None
    has_effect = likeness(targets, codes) or likeness(unexplained(targets, table, [column.name]), codes)
    return None if has_effect else AN_IDENTIFIER


def _does_text_tell(dataset: Dataset, name: str, targets: np.ndarray, text_encoder: EncoderChoice) -> bool:
    """The score test of a linear kernel on the texts' words, their characters or their meaning (Lin, 1997)."""
    table = dataset.table
    if len(table) < _FEWEST_TEXTS_TO_JUDGE or len(table.schema.used) == 1:
        return True
    text = table.text(name)
    if likeness(targets, (text.codes > 0).astype(int)):  # whether there is any text
        return True
    affordable = _MOST_CHARACTERS // np.mean([len(cell) for cell in text.values])
    rows = np.random.default_rng(0).permutation(np.flatnonzero(text.codes))[
        : int(np.clip(affordable, _FEWEST_TEXTS_TO_JUDGE, _MOST_TEXTS))
    ]
    cells = [text.values[code] for code in text.codes[rows]]
    if not cells:
        return False
    outputs = [each[rows] for each in (targets, unexplained(targets, table, []))]
    for features in map(centred, _descriptions(cells, text_encoder)):
        gram = features @ features.T
        np.fill_diagonal(gram, 0)
        for output in (centred(each[: len(features)]) for each in outputs):
            terms = gram * (output @ output.T)
            if terms.sum() > _TELLING_TEXT * np.sqrt(2 * np.square(terms).sum()):
                return True
    return False


def _descriptions(cells: list[str], text_encoder: EncoderChoice) -> Iterator[np.ndarray]:
    """Yields matrices of the cells' features, the cheapest first. Only the first cells are embedded, which is slow."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    from kernevo.strings.products import distinct_ids, narrowed

    for options in ({"token_pattern": r"\w+|\S"}, {"analyzer": "char", "ngram_range": (3, 3)}):
        vectoriser = TfidfVectorizer(dtype=np.float32, max_features=_MOST_FEATURES, **options)
        yield vectoriser.fit_transform([f" {cell} " for cell in cells]).toarray()
    with recorded_warnings():  # the search itself reports a missing encoder
        encoder = encoder_if_any(text_encoder)
    if encoder:
        count = np.searchsorted(np.cumsum([len(cell) for cell in cells]), _MOST_EMBEDDED_CHARACTERS)
        vectors = encoder(cells[: max(int(count), 1)])
        yield narrowed(vectors, distinct_ids(vectors)).toarray()
