"""The top of a grid: titles, the header, and the lines under it that describe the columns."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from kernevo.errors import counted, listed, quoted, warn
from kernevo.tables.formats.figures import figure_columns, is_blank, is_figure, outer
from kernevo.tables.formats.labels import word_in
from kernevo.tables.formats.source import FileLayout, Source
from kernevo.tables.formats.units import are_mostly_units, describing_word
from kernevo.tables.frames import check_width
from kernevo.tables.names import plain_name

#: A row's line number and its cells.
Line: TypeAlias = tuple[int, Sequence[str]]
Grid: TypeAlias = list[list[str]]

MOST_TITLES = 30
_MOST_DESCRIBING_LINES = 3  # such as a long name, a unit and a type
_MOST_TOTALS_ABOVE = 3
_WIDE_SHARE = 0.6  # of the cells that a row of data fills; a title fills fewer
_COUNTED_NAMES = 4  # so many names are checked for being 0, 1, 2 and so on
_ROWS_FOR_A_LEVEL = 4  # on average, in a column of a few levels


@dataclass(frozen=True)
class Header:
    """What the first rows of a grid say about its columns."""

    cells: list[str] | None  # None if the grid has no header
    width: int
    kept: list[int]  # the columns that have a name or a value
    names: list[str]  # of the kept columns
    descriptions: Grid  # the lines of units under the header
    body: Grid  # the first rows of data, trimmed

    @property
    def usual_width(self) -> int:
        return _usual_width(self.body)


def header_of(head: list[Line], source: Source, layout: FileLayout, spanning: Collection[int]) -> Header:
    """Reads the first filled lines of a grid. The `spanning` lines have cells that are merged across columns."""
    numbers = [number for number, _ in head]
    rows = [list(map(str.strip, row)) for _, row in head]
    expected = set(map(plain_name, layout.expected))
    start = 0 if layout.skip_rows is not None else _first_row(rows, numbers, expected)
    if layout.header is not False and numbers[start] in spanning and _heads_a_header(rows[start:]):
        start += 1
    if start:
        warn(
            f"{source.name}: skipped {counted(start, 'title row')}, from {quoted(next(filter(None, rows[0])))}. "
            "--skip-rows sets the number."
        )
    has_header = layout.header
    if has_header is None:
        has_header = _is_header(rows[start], rows[start + 1 :], expected)
        if not has_header:
            warn(
                f"{source.name} seems to have no header, so its columns are column1, column2 and so on. "
                "--header overrides."
            )
    if not has_header:
        body = rows[start:]
        width = _usual_width(body)
        check_width(width)
        kept = [k for k in range(width) if _has_values(body, k)]
        return Header(None, width, kept, [f"column{k + 1}" for k in kept], [], body)
    cells = rows[start]
    check_width(len(cells))
    body = rows[start + 1 :]
    kept = [k for k, name in enumerate(cells) if name or _has_values(body, k)]
    names = _distinct([cells[k] or f"unnamed{k + 1}" for k in kept], source)
    count = 0 if layout.all_rows else _count_descriptions(cells, body, numbers[start + 1 :], source)
    return Header(cells, len(cells), kept, names, body[:count], body[count:])


def warn_of_description(source: Source, line: int, word: str) -> None:
    source.warn(
        [line], f"skipped as units or a second header line, with {quoted(word)} among numbers. --all-rows keeps it."
    )


def names_found(row: Sequence[str], expected: set[str]) -> int:
    """How many of the `expected` plain names the row holds."""
    return len(expected.intersection(map(plain_name, row))) if expected else 0


def _usual_width(rows: Grid) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


def _has_values(rows: Grid, column: int) -> bool:
    return any(column < len(row) and row[column] for row in rows)


def _fullness(row: Sequence[str]) -> int:
    return len(row) - row.count("")


def _heads_a_header(rows: Grid) -> bool:
    """Whether the first row only groups the names in the second."""
    body = rows[2:]
    if not body or are_mostly_units(rows[1]):
        return False
    return describing_word(rows[1], rows[0], body) is not None


def _count_descriptions(header: list[str], body: Grid, numbers: list[int], source: Source) -> int:
    count = 0
    for row in body[:_MOST_DESCRIBING_LINES]:
        # The lines that follow may be descriptions too, so they are no sample of the data.
        data = body[_MOST_DESCRIBING_LINES:] or body[count + 1 :]
        word = describing_word(row, header, data)
        if word is None:
            break
        warn_of_description(source, numbers[count], word)
        count += 1
    return count


def _first_row(rows: Grid, numbers: list[int], expected: set[str]) -> int:
    """The header or, with none, the first row of data. Titles are the emptier rows before it."""
    top = rows[:MOST_TITLES]
    is_one_column = len(rows[-1]) == 1
    found = [names_found(row, expected) if is_one_column or _fullness(row) > 1 else 0 for row in top]
    if max(found):
        return max(range(len(top)), key=lambda k: (found[k], _fullness(top[k])))
    widest = sorted(map(_fullness, rows))[len(rows) * 3 // 4]  # the upper quartile, so that no odd row decides
    figures = figure_columns(rows[len(rows) // 2 :])
    best = None
    for k, row in enumerate(top):
        is_wide = _is_wide(row, widest)
        if _is_data(row, figures) and len(row) > max(figures) and (is_wide or _fullness(row) > 2):
            if best is None and _is_total_above_header(rows[k:], figures, widest):
                continue
            return k if best is None else best
        follows_gap = bool(k and figures and numbers[k] > numbers[k - 1] + 1)
        if is_wide and (best is None or _is_better_header(row, top[best], follows_gap, bool(figures))):
            best = k
        if best is not None and not figures and _fullness(top[best]) >= widest - 1:
            break
    return best or 0


def _is_wide(row: list[str], widest: int) -> bool:
    if widest == 2 and _fullness(row) == 1 and not row[0]:  # one name, beside an index without one
        return True
    return _fullness(row) >= max(_WIDE_SHARE * widest, min(2, widest))


def _over_figures(row: list[str], figures: list[int]) -> list[str]:
    return [row[k] for k in figures if k < len(row) and not is_blank(row[k])]


def _is_data(row: list[str], figures: list[int]) -> bool:
    cells = _over_figures(row, figures)
    return 2 * sum(map(is_figure, cells)) > len(cells)


def _is_total_above_header(rows: Grid, figures: list[int], widest: int) -> bool:
    if not word_in(next(filter(None, rows[0]))):
        return False
    return any(
        _fullness(row) >= widest and _over_figures(row, figures) and not _is_data(row, figures)
        for row in rows[1 : 1 + _MOST_TOTALS_ABOVE]
    )


def _is_better_header(row: list[str], earlier: list[str], follows_gap: bool, has_figures: bool) -> bool:
    if has_figures and are_mostly_units(row) != are_mostly_units(earlier):
        if are_mostly_units(row):
            names = earlier
            units = row
        else:
            names = row
            units = earlier
        distinct_names = len(set(filter(None, names)))  # a row of data may have one word for each of its gaps
        if distinct_names >= _fullness(units) and not (names is earlier and follows_gap and all(row)):
            return names is row
    if follows_gap:
        return _fullness(row) >= _fullness(earlier)
    return _fullness(row) > _fullness(earlier)


def _is_header(first: list[str], body: Grid, expected: set[str]) -> bool:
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
    return not recurs or not all(recurs)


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
        warn(f"{source.name} repeats column names; the later ones are read as {listed(renamed)}.")
    return names
