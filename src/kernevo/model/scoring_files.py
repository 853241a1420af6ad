"""Predictions for a file of any length, a chunk at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from kernevo.errors import InputError, listed, quoted
from kernevo.files import PathLike
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.tables.formats.source import Layout
from kernevo.tables.new_files import new_tables
from kernevo.tables.roles import named_columns
from kernevo.tables.schema import Hints
from kernevo.tables.targets import class_codes


def predicted_chunks(
    model: Model, path: PathLike, layout: Layout, hints: Hints, keep: Sequence[str] = (), n_jobs: int | None = None
) -> Iterator[pl.DataFrame]:
    """The kept columns, `prediction`, and `probability_<class>` for each class."""
    watch = model.watch()
    head = model.head
    for cells, table in new_tables(path, model.schema, layout, hints):
        values = model.values(table, n_jobs, watch)
        if isinstance(head, ClassHead):
            names = [str(label) for label in head.classes.tolist()]
            columns = {"prediction": pl.Series(names).gather(head.codes(values))}
            columns |= {
                f"probability_{n}": pl.Series(p) for n, p in zip(names, head.probabilities(values).T, strict=True)
            }
        else:
            columns = {"prediction": pl.Series(head.predictions(values))}
        kept = named_columns(keep, cells.frame.columns, "--keep")
        yield pl.DataFrame({f"input_{name}" if name in columns else name: cells.frame[name] for name in kept} | columns)
    watch.warn()


def best_prospects(
    model: Model, chunks: Iterator[pl.DataFrame], count: int, positive: str | None = None
) -> pl.DataFrame:
    """The rows with the highest prediction, or probability of the positive class, with their rank and row number."""
    if count < 1:
        raise InputError(f"--top must be at least 1, not {count}.")
    merit = "prediction"
    head = model.head
    if isinstance(head, ClassHead):
        code = head.positive if positive is None else class_codes([positive], head.classes)[0]
        if code < 0:
            raise InputError(f"--positive {quoted(positive)} is not among the classes {listed(head.classes)}.")
        merit = f"probability_{head.classes.tolist()[code]}"
    best = []
    seen = 0
    for chunk in chunks:
        chunk = chunk.rename({name: f"input_{name}" for name in ("rank", "row") if name in chunk.columns})
        best.append(chunk.insert_column(0, pl.Series("row", seen + 1 + np.arange(chunk.height))))
        seen += chunk.height
        if sum(part.height for part in best) > 2 * count:
            best = [_leaders(best, merit, count)]
    return _leaders(best, merit, count).with_row_index("rank", offset=1)


def _leaders(parts: list[pl.DataFrame], merit: str, count: int) -> pl.DataFrame:
    frame = pl.concat(parts)
    return frame[np.argsort(-frame[merit].to_numpy(), kind="stable")[:count]]
