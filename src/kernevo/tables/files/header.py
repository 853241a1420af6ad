"""The top of a grid: titles, the header, and the lines under it that describe the columns."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from kernevo.data.features import numbered_name
from kernevo.errors import counted, listed, quoted
from kernevo.tables.columns.frames import check_width
from kernevo.tables.columns.names import plain_name
from kernevo.tables.columns.text import is_blank
from kernevo.tables.files.looks import are_mostly_units, describing_word, figure_columns, is_figure, outer
from kernevo.tables.files.row_blocks import Line
from kernevo.tables.files.source import FileLayout, Source
from kernevo.tables.files.total_words import word_in

TextRows: TypeAlias = list[list[str]]

MOST_TITLES = 30
_MOST_DESCRIBING_LINES = 3  # such as a long name, a unit and a type
_MOST_TOTALS_ABOVE = 3
_WIDE_SHARE = 0.6  # of the cells that a row of data fills; a title fills fewer
_NEARLY_ALL = 0.95
_COUNTED_NAMES = 4  # so many names are checked for being 0, 1, 2 and so on
_ROWS_FOR_A_LEVEL = 4  # on average, in a column of a few levels


@dataclass(frozen=True)
class Header:
    """What the first rows of a grid say about its columns."""

    cells: list[str] | None  # None if the grid has no header
    width: int
    kept: list[int]  # the columns that have a name or a value
    names: list[str]  # of the kept columns
    descriptions: TextRows  # the lines of units under the header
    body: TextRows  # the first rows of data, trimmed

    @cached_property
    def usual_width(self) -> int:
        return _usual_width(self.body)

    @cached_property
    def unused(self) -> list[int]:
        return sorted(set(range(self.width)) - set(self.kept))

    @property
    def repeatable(self) -> TextRows:
        """The lines that a report may print again on each page."""
        return [] if self.cells is None or len(self.kept) == 1 else [self.cells, *self.descriptions]

    def is_repeated_in(self, row: Sequence[str]) -> bool:
        return any(
            all(k < min(len(row), len(line)) and row[k].strip() == line[k] for k in self.kept)
            for line in self.repeatable
        )

    def is_usually_filled(self, column: int) -> bool:
        return 2 * sum(column < len(row) and bool(row[column]) for row in self.body) > len(self.body)


def header_of(head: list[Line], source: Source, layout: FileLayout, spanning: Collection[int]) -> Header:
    """Reads the first filled lines of a grid. The `spanning` lines have cells that are merged across columns."""
    numbers = [number for number, _ in head]
    rows = [list(map(str.strip, row)) for _, row in head]
    expected = set(map(plain_name, layout.expected))
    start = 0 if layout.skip_rows is not None else _first_row(rows, numbers, expected)
    if layout.header is not False and numbers[start] in spanning and _heads_a_header(rows[start:]):
        start += 1
    if start:
        title = quoted(next(filter(None, rows[0])))
        source.notify(f"skipped {counted(start, 'title row')}, from {title}. --skip-rows sets the number.")
    has_header = layout.header
    if has_header is None:
        has_header = _is_header(rows[start], rows[start + 1 :], expected)
        if not has_header:
            source.notify("it has no header, so its columns are column1, column2 and so on. --header overrides.")
    if not has_header:
        body = rows[start:]
        width = _usual_width(body)
        check_width(width)
        kept = [k for k in range(width) if _has_values(body, k)]
        return Header(None, width, kept, [numbered_name(k) for k in kept], [], body)
    cells = rows[start]
    check_width(len(cells))
    body = rows[start + 1 :]
    kept = [k for k, name in enumerate(cells) if name or _has_values(body, k)]
    names = _distinct([cells[k] or f"unnamed{k + 1}" for k in kept], source)
    count = 0 if layout.all_rows else _count_descriptions(cells, body, numbers[start + 1 :], source)
    return Header(cells, len(cells), kept, names, body[:count], body[count:])


def notify_of_description(source: Source, line: int, word: str) -> None:
    source.notify(
        f"skipped as units or a second header line, with {quoted(word)} among numbers. --all-rows keeps it.", [line]
    )


def names_found(row: Sequence[str], expected: set[str]) -> int:
    """How many of the `expected` plain names the row holds."""
    return len(expected.intersection(map(plain_name, row))) if expected else 0


def _usual_width(rows: TextRows) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


def _has_values(rows: TextRows, column: int) -> bool:
    return any(column < len(row) and row[column] for row in rows)


def _fullness(row: Sequence[str]) -> int:
    return len(row) - row.count("")


def _heads_a_header(rows: TextRows) -> bool:
    """Whether the first row only groups the names in the second."""
    body = rows[2:]
    if not body or are_mostly_units(rows[1]):
        return False
    return describing_word(rows[1], rows[0], body) is not None


def _count_descriptions(header: list[str], body: TextRows, numbers: list[int], source: Source) -> int:
    count = 0
    for row in body[:_MOST_DESCRIBING_LINES]:
        # The lines that follow may be descriptions too, so they are no sample of the data.
        data = body[_MOST_DESCRIBING_LINES:] or body[count + 1 :]
        word = describing_word(row, header, data)
        if word is None:
            break
        notify_of_description(source, numbers[count], word)
        count += 1
    return count


def _first_row(rows: TextRows, numbers: list[int], expected: set[str]) -> int:
    """The header or, with none, the first row of data. Titles are the emptier rows before it."""
    top = rows[:MOST_TITLES]
    is_one_column = len(rows[-1]) == 1
    found = [names_found(row, expected) if is_one_column or _fullness(row) > 1 else 0 for row in top]
    if max(found):
        return max(range(len(top)), key=lambda k: (found[k], _fullness(top[k])))
    widest = sorted(map(_fullness, rows))[len(rows) * 3 // 4]  # the upper quartile, so that no odd row decides
    figures = figure_columns(rows[len(rows) // 2 :])
    above_data: list[int] = []
    for k, row in enumerate(top):
        is_data = _is_data(row, figures) and len(row) > max(figures) and (_is_wide(row, widest) or _fullness(row) > 2)
        if is_data and (above_data or not _is_total_above_header(row, rows[k + 1 :], figures)):
            return _likeliest_header(above_data, rows, numbers) if above_data else k
        if _is_wide(row, widest) and not is_data:
            above_data.append(k)
            if not figures and _fullness(row) >= widest - 1:  # among text, the first full row is the header
                return k
    return _likeliest_header(above_data, rows, numbers) if above_data else 0


def _is_total_above_header(row: list[str], later: TextRows, figures: list[int]) -> bool:
    is_name = (_over_figures(other, figures) and not _is_data(other, figures) for other in later[:_MOST_TOTALS_ABOVE])
    return bool(word_in(next(filter(None, row)))) and any(is_name)


def _likeliest_header(places: list[int], rows: TextRows, numbers: list[int]) -> int:
    """Picks the header among these rows.

    A row is preferred if it has nearly the most distinct names, then if they are not units, then if it is the fullest,
    and last if it follows an empty line.
    """
    most_names = max(len(set(rows[k]) - {""}) for k in places)

    def merit(k: int) -> tuple[bool, bool, int, bool]:
        has_names = len(set(rows[k]) - {""}) >= most_names - 1
        return has_names, not are_mostly_units(rows[k]), _fullness(rows[k]), k > 0 and numbers[k] > numbers[k - 1] + 1

    return max(places, key=merit)


def _is_wide(row: list[str], widest: int) -> bool:
    if widest == 2 and _fullness(row) == 1 and not row[0]:  # one name, beside an index without one
        return True
    return _fullness(row) >= max(_WIDE_SHARE * widest, min(2, widest))


def _over_figures(row: list[str], figures: list[int]) -> list[str]:
    return [row[k] for k in figures if k < len(row) and not is_blank(row[k])]


def _is_data(row: list[str], figures: list[int]) -> bool:
    cells = _over_figures(row, figures)
    return 2 * sum(map(is_figure, cells)) > len(cells)


def _is_header(first: list[str], body: TextRows, expected: set[str]) -> bool:
    if names_found(first, expected) or not body:
        return True
    counting = [cell for cell in first if cell][:_COUNTED_NAMES]
    if len(counting) > 2 and counting == [str(k) for k in range(len(counting))]:  # as pandas names a matrix's columns
        return True
    figures = figure_columns(body)
    over_figures = _over_figures(first, figures)
    if not all(map(is_figure, over_figures)):
        return True
    recurs = []
    for k in set(outer(range(len(first)))) - set(figures):
        cells = [row[k] for row in body if k < len(row)]
        if first[k] and _ROWS_FOR_A_LEVEL * len(set(cells)) <= len(cells):
            recurs.append(first[k] in cells)
    if over_figures:
        return bool(recurs) and not any(recurs)
    return not recurs or not all(recurs) or any(_names_sentences(first, body, k) for k in outer(range(len(first))))


def _names_sentences(first: list[str], body: TextRows, column: int) -> bool:
    """Whether a column has one word above texts of several words, as "message" stands above messages."""
    have_spaces = [" " in row[column] for row in body if column < len(row) and row[column]]
    return len(first[column].split()) == 1 and sum(have_spaces) > _NEARLY_ALL * len(have_spaces)


def _distinct(names: list[str], source: Source) -> list[str]:
    names = [" ".join(name.split()) for name in names]
    seen = Counter[str]()
    taken = set(names)
    renamed = []
    for k, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1:
            while f"{name}_{seen[name]}" in taken:
                seen[name] += 1
            names[k] = f"{name}_{seen[name]}"
            taken.add(names[k])
            renamed.append(names[k])
    if renamed:
        source.notify(f"it repeats column names; the later ones are read as {listed(renamed)}.")
    return names
