"""The target column: its values and its labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kernevo.errors import InputError, counted, listed, notify, quoted
from kernevo.tables.columns.categories import same_values
from kernevo.tables.columns.cells import Cells, Storage, is_gap, text_of
from kernevo.tables.columns.column import NEARLY_ALL, Parsed
from kernevo.tables.columns.figures import EXACT_INTEGERS, Figures, are_codes, plain_numbers
from kernevo.tables.columns.no_label import gaps_among
from kernevo.tables.columns.text import Text

#: The type of labels whose gaps and spellings have been settled, so that an estimator does not judge them again.
SETTLED_LABELS = np.dtype(object, metadata={"settled": True})

_MOST_DIGITS = 15  # of a whole number that a float surely holds
MOST_NUMBERED_CLASSES = 20
#: Whole numbers repeat if they have this many rows each, on average.
ROWS_FOR_REPEATS = 1.5


@dataclass(frozen=True, eq=False)
class Target:
    """Which rows have a target, their values, and the task if the column's stored type states it."""

    known: np.ndarray
    y: np.ndarray
    task: str | None = None


def target_numbers(column: Cells, task: str | None, decimal: str = "") -> Parsed:
    """Parses a target of text as numbers. Unless the task is regression, cells that may be codes are left unparsed."""
    parsed = plain_numbers(column)
    if parsed and decimal in ("", parsed.spelling):
        return parsed
    figures = Figures.of(column.texts, decimal)
    if task != "regression":
        figures = figures.believable()
    return figures.parsed(figures.commonest_unit)


def read_target(column: Cells, task: str | None, decimal: str | None, strict: bool) -> Target:
    """A file's target, as whole numbers, floats, truth values or text.

    If `strict`, the values are for a fit: stray text among many numbers is refused, and fractional classes are text.
    """
    if column.declared == "category" and task != "regression":
        return _declared(column.text)
    if column.numbers is not None:
        return _typed(column, column.numbers, task, strict)
    parsed = target_numbers(column, task, decimal or "")
    numbers = np.asarray(parsed.values)
    words = parsed.strays
    distinct = len(np.unique(numbers))
    most_classes = MOST_NUMBERED_CLASSES if parsed.share >= NEARLY_ALL else 2 * MOST_NUMBERED_CLASSES
    if len(words) and (task == "regression" or (strict and not task and distinct > most_classes)):
        raise InputError(
            f"Regression needs numbers, but the target {quoted(column.name)} has {quoted(column.cell(words[0]))} in "
            f"row {words[0] + 1:,}. Mend that, or use --task classification."
        )
    # A few values such as "36 months", or true and false, are the names of classes.
    are_names = parsed.is_marked and (task == "classification" or distinct <= MOST_NUMBERED_CLASSES)
    if len(words) or not parsed.n_known or ((are_names or are_codes(column.texts)) and task != "regression"):
        return _labelled(column, strict)
    for remark, row in (parsed.remarks or {}).items():
        cell = f"{quoted(column.cell(row))} in row {row + 1:,}"
        notify(f"In the target {quoted(column.name)}, {cell} is read as {numbers[row]:g}. {remark}.")
    return _numbered(column.name, numbers, task, strict)


def _typed(column: Cells, numbers: np.ndarray, task: str | None, strict: bool) -> Target:
    known = ~np.isnan(numbers)
    if column.storage is Storage.TRUTH and task != "regression":
        return Target(known, numbers[known].astype(bool))
    if column.storage is Storage.DATE:
        if (task or task_of(numbers[known])) == "classification":
            return _labelled(column, strict)
        notify(f"The target {quoted(column.name)} holds dates, which are taken as seconds since 1970.")
    if task != "regression" and (np.abs(numbers) >= EXACT_INTEGERS).any() and are_codes(column.texts):
        return _labelled(column, strict)
    target = _numbered(column.name, numbers, task, strict)
    if column.storage is Storage.DURATION and task != "classification":
        return Target(target.known, numbers[target.known], "regression")
    return target


def _numbered(name: str, numbers: np.ndarray, task: str | None, strict: bool) -> Target:
    if count := int(np.isinf(numbers).sum()):
        notify(f"The target {quoted(name)} has {counted(count, 'infinite value')} (inf), taken as missing.")
    known = np.isfinite(numbers)
    values = numbers[known]
    if not (values % 1).any() and np.abs(values).max(initial=0) < EXACT_INTEGERS:
        return Target(known, values.astype(int))
    if not strict or (task or task_of(values)) == "regression":
        return Target(known, values)
    return Target(known, np.array(list(map(text_of, values.tolist())), SETTLED_LABELS))


def _declared(text: Text) -> Target:
    """A target whose classes the file declares. If all are plain whole numbers, they are given as integers."""
    known = text.codes > 0
    labels = text.values[1:]
    if all(map(_is_whole_number, labels)):
        numbers = [int(label) for label in labels]
        are_plain = [str(number) for number in numbers] == [label.removeprefix("+") for label in labels]
        if are_plain and len(set(numbers)) == len(numbers):
            return Target(known, np.array(numbers, int)[text.codes[known] - 1], "classification")
    return Target(known, text.objects()[known].view(SETTLED_LABELS), "classification")


def _is_whole_number(label: str) -> bool:
    has_second_sign = label[1:2] in ("+", "-")
    return label.lstrip("+-").isdecimal() and len(label) <= _MOST_DIGITS and not has_second_sign


def _labelled(column: Cells, strict: bool) -> Target:
    text = column.text.merged()
    gaps = gaps_among(text.values[1:], f"the target {quoted(column.name)}")
    text = text.replaced(dict.fromkeys(gaps, ""))
    if strict and (variants := text.case_variants()):
        usual = dict.fromkeys(variants.values())
        notify(f"In the target {quoted(column.name)}, {listed(variants)} counts as {listed(usual)}.")
        text = text.replaced(variants)
    known = text.codes > 0
    return Target(known, text.objects()[known].view(SETTLED_LABELS))


def is_missing(y: np.ndarray) -> np.ndarray:
    """Flags the targets that are missing, in any library's way."""
    if y.dtype.kind == "O":
        return np.array([is_gap(label) for label in y], dtype=bool)
    if y.dtype.kind in "fmM":
        return np.isnan(y)
    return np.zeros(len(y), bool)


def class_codes(labels: ArrayLike, classes: np.ndarray) -> np.ndarray:
    """Each label's place in `classes`, or −1. Spellings such as "+1" for 1 and "TRUE" for True match."""
    places = {label: k for k, label in enumerate(classes.tolist())}
    values = np.asarray(labels)
    if values.dtype.kind == classes.dtype.kind and values.dtype.kind in "mM":  # they may differ in their unit
        values = values.astype(classes.dtype)
    cells = values.tolist()
    found = {label: places.get(label, -1) for label in set(cells)}
    if others := [label for label, place in found.items() if place < 0]:
        by_text = {_label_text(label): k for label, k in places.items()}
        for label, match in zip(others, same_values(list(map(_label_text, others)), by_text), strict=True):
            found[label] = -1 if match is None else by_text[match]
    return np.array([found[label] for label in cells], dtype=int)


def _label_text(label: object) -> str:
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def task_of(y: np.ndarray) -> str:
    """The likelier task for a target. Text, two values, or a few whole numbers that repeat are classes."""
    if y.dtype.kind not in "fiumM":
        return "classification"
    count = len(np.unique(y))
    is_whole = y.dtype.kind != "f" or not (y % 1).any()
    is_few = count <= MOST_NUMBERED_CLASSES and ROWS_FOR_REPEATS * count <= len(y) and is_whole
    return "classification" if count <= 2 or is_few else "regression"
