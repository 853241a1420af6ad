"""The target column: its values, its task, and columns that give it away."""

from typing import Any

import numpy as np
import polars as pl

from kernevo.errors import InputError, listed, quoted, warn
from kernevo.tables.frames import as_text, case_twins
from kernevo.tables.numbers import SpelledNumbers, are_codes
from kernevo.tables.schema import Table

_MOST_NUMBERED_CLASSES = 20
_NO_LABEL = ("?", "n/a", "#n/a", "nan", "null")
_LEAK_ROWS = 20_000


def read_target(
    cells: pl.Series, task: str | None = None, decimal: str | None = None, strict: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Which rows have a target, and their values: whole numbers, floats or text.

    If `strict`, the values are for a fit: stray text among many numbers is refused, and fractional classes are text.
    """
    if cells.dtype == pl.Boolean and task != "regression":
        return cells.is_not_null().to_numpy(), cells.drop_nulls().to_numpy()
    text = as_text(cells)
    reading = SpelledNumbers(text)
    numbers = reading.values("." if cells.dtype.is_numeric() else decimal or reading.evidence or ".")
    words = reading.cells.filter(numbers.is_null()).drop_nulls()
    if len(words) and (
        task == "regression" or (strict and not task and numbers.n_unique() > 2 * _MOST_NUMBERED_CLASSES)
    ):
        row = (text == words[0]).arg_true()[0] + 1
        raise InputError(
            f"Regression needs numbers, but the target {quoted(cells.name)} has {quoted(words[0])} in row {row:,}. "
            "Mend that, or use --task classification."
        )
    if not len(words) and numbers.count() and (task == "regression" or not are_codes(text)):
        values = numbers.drop_nulls().to_numpy()
        if not np.isfinite(values).all():
            raise InputError(f"The target {quoted(cells.name)} has an infinite value.")
        is_whole = not (values % 1).any() and np.abs(values).max() < 2**53
        if is_whole or not strict or (task or infer_task(values)) == "regression":
            return numbers.is_not_null().to_numpy(), values.astype(int) if is_whole else values
        text = as_text(numbers)
    if strict and (twins := case_twins(text)):
        warn(f"In the target {quoted(cells.name)}, {listed(twins)} counts as {listed(dict.fromkeys(twins.values()))}.")
        text = text.replace(twins)
    known = ~text.str.to_lowercase().is_in(_NO_LABEL).fill_null(True)
    return known.to_numpy(), text.filter(known).to_numpy()


def infer_task(y: np.ndarray) -> str:
    """Text, two values, or a few whole numbers that repeat are classes."""
    if y.dtype.kind not in "fiu":
        return "classification"
    count = len(np.unique(y))
    is_few = count <= _MOST_NUMBERED_CLASSES and 1.5 * count <= len(y) and not (y % 1).any()
    return "classification" if count <= 2 or is_few else "regression"


def is_missing(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind != "O":
        return np.isnan(y) if y.dtype.kind == "f" else np.zeros(len(y), bool)
    return np.array([v is None or type(v).__name__ == "NAType" or v != v for v in y], dtype=bool)


def class_codes(labels: Any, classes: np.ndarray) -> np.ndarray:
    """Each label's place in `classes`, or −1. Spellings such as "+1" for 1 and "TRUE" for True match."""
    places = {_label_key(label): k for k, label in enumerate(classes.tolist())}
    exact = {label: k for k, label in enumerate(classes.tolist())}
    values = np.asarray(labels).tolist()
    found = {label: exact.get(label, places.get(_label_key(label), -1)) for label in set(values)}
    return np.array([found[label] for label in values], dtype=int)


def _label_key(label: Any) -> str | float:
    text = str(label).strip().casefold()
    try:
        return float(text)
    except ValueError:
        return text


def warn_of_leaks(table: Table, y: np.ndarray, is_classes: bool) -> None:
    """In the order of a column that gives the target away, neighbouring rows have nearly the same target."""
    if not table.schema.named or len(table.schema.used) < 2 or len(y) < 30:
        return
    rows = np.random.default_rng(0).permutation(len(y))[:_LEAK_ROWS]  # shuffled, so that ties tell nothing
    ranks = np.unique(y[rows], return_inverse=True)[1]

    def roughness(ordered: np.ndarray) -> float:
        steps = np.diff(ordered).astype(float)
        return float(np.count_nonzero(steps) - ranks.max() if is_classes else steps @ steps)

    chance = roughness(ranks)
    if chance < 10:
        return
    leaks = []
    for cells in table.data[rows]:
        if roughness(ranks[np.argsort(cells.rank("dense").fill_null(0).to_numpy(), kind="stable")]) < chance * (
            0.04 if is_classes else 0.002
        ):
            leaks.append(cells.name)
    if leaks:
        warn(
            f"Possible leak: {listed(leaks)} alone gives the target away almost exactly. "
            "If it is not known at the time of prediction, leave it out (--drop)."
        )
