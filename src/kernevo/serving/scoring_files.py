"""Predictions for a file of any length, a chunk at a time."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from kernevo.analysis.explaining.neighbours import check_neighbours, nearest
from kernevo.analysis.explaining.reason_words import reasons_in_words
from kernevo.analysis.uncertainty.intervals import check_conformal, intervals_of, sets_of
from kernevo.errors import InputError, listed, quoted
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.output.files import PathLike
from kernevo.tables.columns.column import Hints
from kernevo.tables.columns.schema import Table
from kernevo.tables.columns.targets import class_codes
from kernevo.tables.files.source import FileLayout
from kernevo.tables.new_files import new_tables
from kernevo.tables.roles import named_columns

_CLASS_SEPARATOR = "|"
_RANKING_COLUMNS = ("rank", "row")


@dataclass(frozen=True)
class Request:
    """What to write beside each prediction, and for which rows.

    Attributes
    ----------
    coverage
        The coverage of an interval, or of a set of classes.
    reasons, neighbours
        How many of each to give for a row.
    top, positive
        Keep only the `top` rows, ranked by their prediction or by the probability of the class `positive`.
    are_labels_text
        Whether to write labels as text. If not, labels that are numbers or truth values keep their type.
    """

    coverage: float | None = None
    reasons: int | None = None
    neighbours: int | None = None
    top: int | None = None
    positive: str | None = None
    are_labels_text: bool = True

    @property
    def is_slow(self) -> bool:
        """Whether every row needs reasons or neighbours, which take milliseconds each."""
        return self.top is None and (self.reasons is not None or self.neighbours is not None)

    def check(self, model: Model) -> None:
        """Refuses, before any row is read, what this model cannot give."""
        for flag, count in (("--top", self.top), ("--explain", self.reasons)):
            if count is not None and count < 1:
                raise InputError(f"{flag} must be at least 1, not {count}.")
        if self.coverage is not None:
            check_conformal(model, self.coverage)
        if self.neighbours is not None:
            check_neighbours(model, self.neighbours)
        if self.top is not None and isinstance(model.head, ClassHead):
            self.positive_code(model.head)

    def positive_code(self, head: ClassHead) -> int:
        code = head.positive if self.positive is None else int(class_codes([self.positive], head.classes)[0])
        if code < 0:
            raise InputError(f"--positive {quoted(self.positive)} is not among the classes {listed(head.classes)}.")
        return code


@dataclass(frozen=True, eq=False)
class Scored:
    """Some rows of a file: their kept cells, the rows as read, their decision values, and their numbers from 1."""

    kept: dict[str, pl.Series]
    table: Table
    values: np.ndarray
    row_numbers: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Scored":
        kept = {name: cells.gather(rows) for name, cells in self.kept.items()}
        return Scored(kept, self.table[rows], self.values[rows], self.row_numbers[rows])

    def parts(self, size: int) -> list["Scored"]:
        return [self[rows] for rows in np.array_split(np.arange(len(self.table)), 1 + len(self.table) // size)]


def scored_chunks(
    model: Model, path: PathLike, layout: FileLayout, hints: Hints, keep: Sequence[str], n_jobs: int | None
) -> Iterator[Scored]:
    watch = model.watch()
    seen = 0
    for chunk, table in new_tables(path, model.schema, layout, hints, model.unread):
        kept = {name: chunk.frame[name] for name in named_columns(keep, chunk.frame.columns, "--keep")}
        row_numbers = seen + 1 + np.arange(len(table))
        table.exposures(row_numbers)  # refuses a bad one by its row in the file
        yield Scored(kept, table, model.values(table, n_jobs, watch), row_numbers)
        seen += len(table)
    watch.warn()


def frames(model: Model, chunks: Iterator[Scored], request: Request, n_jobs: int | None) -> Iterator[pl.DataFrame]:
    """The kept columns, `prediction`, `probability_<class>` for each class, and what else was asked for."""
    if request.top is None:
        return (_frame(model, chunk, request, n_jobs) for chunk in chunks)
    leaders = _leaders(model, chunks, request, request.top)
    ranked = pl.concat([_frame(model, chunk, request, n_jobs) for chunk in leaders])
    merits = np.concatenate([_merits(model, chunk, request) for chunk in leaders])
    return iter([ranked[np.argsort(-merits, kind="stable")].with_row_index("rank", offset=1)])


def _merits(model: Model, chunk: Scored, request: Request) -> np.ndarray:
    head = model.head
    if isinstance(head, ClassHead):
        return head.probabilities(chunk.values)[:, request.positive_code(head)]
    return model.predictions(chunk.table, chunk.values)


def _leaders(model: Model, chunks: Iterator[Scored], request: Request, count: int) -> list[Scored]:
    """The `count` best rows, in the file's order. Reasons and neighbours are then worked out only for them."""
    leaders: list[Scored] = []
    for chunk in chunks:
        leaders.append(chunk)
        merits = [_merits(model, each, request) for each in leaders]
        is_leading = np.zeros(sum(map(len, merits)), bool)
        is_leading[np.argsort(-np.concatenate(merits), kind="stable")[:count]] = True
        flags = np.split(is_leading, np.cumsum([len(each) for each in merits[:-1]], dtype=int))
        kept = [each if own.all() else each[np.flatnonzero(own)] for each, own in zip(leaders, flags, strict=True)]
        leaders = [each for each in kept if len(each.table)] or kept[:1]
    return leaders


def _frame(model: Model, chunk: Scored, request: Request, n_jobs: int | None) -> pl.DataFrame:
    columns = _predictions(model, chunk, request)
    if request.reasons is not None:
        columns |= _reasons(model, chunk, request.reasons, n_jobs)
    if request.neighbours is not None:
        rows, similarities = nearest(model, model.encoder(chunk.table), request.neighbours)
        for place in range(request.neighbours):
            columns[f"neighbour_{place + 1}"] = pl.Series(rows[:, place] + 1)
            columns[f"similarity_{place + 1}"] = pl.Series(similarities[:, place])
    taken = {*columns, *(_RANKING_COLUMNS if request.top else ())}
    kept = {}
    for name, cells in chunk.kept.items():
        free = name
        while free in taken or (free != name and free in chunk.kept):
            free = f"input_{free}"
        kept[free] = cells
    numbers = {"row": pl.Series(chunk.row_numbers)} if request.top else {}
    return pl.DataFrame(numbers | kept | columns)


def _predictions(model: Model, chunk: Scored, request: Request) -> dict[str, pl.Series]:
    head = model.head
    if not isinstance(head, ClassHead):
        predictions = model.predictions(chunk.table, chunk.values)
        columns = {"prediction": pl.Series(predictions)}
        if request.coverage is not None:
            lower, upper = intervals_of(model, chunk.table, predictions, request.coverage).T
            columns |= {"lower": pl.Series(lower), "upper": pl.Series(upper)}
        return columns
    names = [str(label) for label in head.classes.tolist()]
    labels = names if request.are_labels_text or head.classes.dtype.kind not in "biuf" else head.classes
    probabilities = head.probabilities(chunk.values)
    columns = {"prediction": pl.Series(labels).gather(head.codes(chunk.values))}
    columns |= {f"probability_{name}": pl.Series(own) for name, own in zip(names, probabilities.T, strict=True)}
    if request.coverage is not None:
        sets, index = np.unique(
            sets_of(model, chunk.table, probabilities, request.coverage), axis=0, return_inverse=True
        )
        shown = [json.dumps(name, ensure_ascii=False) if _CLASS_SEPARATOR in name else name for name in names]
        texts = [_CLASS_SEPARATOR.join(np.array(shown, object)[flags]) for flags in sets]
        columns["classes"] = pl.Series(texts, dtype=pl.String).gather(index)
    return columns


def _reasons(model: Model, chunk: Scored, count: int, n_jobs: int | None) -> dict[str, pl.Series]:
    count = min(count, len(model.schema.used) or model.schema.width)
    sentences = reasons_in_words(model, chunk.table, chunk.values, count, n_jobs)
    return {f"reason_{k + 1}": pl.Series([own[k] for own in sentences], dtype=pl.String) for k in range(count)}
