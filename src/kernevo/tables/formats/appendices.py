"""Leaving out a small table of statistics that stands under the data."""

import re
from collections.abc import Iterator, Sequence

from kernevo.tables.formats.header import Header, Line
from kernevo.tables.formats.source import Source

_TITLE = re.compile(r"(?i)\W*(?:summary|totals|statistics|zusammenfassung|resumen)\b.{0,40}")
#: The labels of `describe()`, in pandas and in polars.
_STATISTIC = re.compile(r"count|null_count|unique|top|freq|mean|std|min|[0-9.]{1,5}%|max")
_ALWAYS_DESCRIBED = {"count", "mean", "std", "min", "max"}
_MOST_LINES = 1000  # a longer block is data, and is not held in memory


def without_appendices(lines: Iterator[Line], header: Header, titles: Sequence[Line], source: Source) -> Iterator[Line]:
    """The lines of data. `titles` are the lines above them, which a report may repeat on each page."""
    known = {_opening(row) for _, row in titles}
    return _without_description(_without_summaries(lines, header, known, source), source)


def _opening(row: Sequence[str]) -> str:
    return next(filter(None, row), "").strip()


def _without_summaries(lines: Iterator[Line], header: Header, titles: set[str], source: Source) -> Iterator[Line]:
    """Leaves out a title such as "Summary" with its own header and rows, up to an empty line or the end."""
    names = set(header.cells or ()) - {""}
    held: list[Line] = []
    skipped: list[int] = []
    passed = 0
    for line in lines:
        number, row = line
        if len(held) > 2 and number > held[-1][0] + 1:
            skipped += [place for place, _ in held]
            held = []
        lacks_header = len(held) == 1 and len(names.intersection(map(str.strip, row))) < 2
        if lacks_header or len(held) > min(_MOST_LINES, 1 + passed // 2):
            yield from held
            passed += len(held)
            held = []
        if held or (row.count("") == len(row) - 1 and _TITLE.fullmatch(title := _opening(row)) and title not in titles):
            held.append(line)
        else:
            passed += 1
            yield line
    if len(held) > 2:
        skipped += [place for place, _ in held]
    else:
        yield from held
    source.warn(skipped, "skipped as a summary under the table. --all-rows keeps such rows.")


def _without_description(lines: Iterator[Line], source: Source) -> Iterator[Line]:
    """Leaves out the rows from "count" to "max" that end the table, unless its data has such labels too."""
    held: list[Line] = []
    has_data = False
    for line in lines:
        label = line[1][0]
        if not held and label != "count":
            has_data = True
            yield line
            continue
        held.append(line)
        if not has_data or not _STATISTIC.fullmatch(label) or len(held) > _MOST_LINES:
            yield from held
            yield from lines
            return
    labels = {row[0] for _, row in held}
    if labels >= _ALWAYS_DESCRIBED and len(labels) == len(held):
        numbers = [number for number, _ in held]
        source.warn(numbers, "skipped as statistics, from 'count' to 'max'. --all-rows keeps such rows.")
    else:
        yield from held
