"""Finding the table in a grid of text cells: titles above it, its header, and empty rows and columns."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TypeAlias

import polars as pl

from kernevo.errors import counted, listed, quoted, warn
from kernevo.tables.formats.source import CHUNK_CELLS, Layout, Source
from kernevo.tables.frames import check_width
from kernevo.tables.numbers import BLANKS
from kernevo.tables.schema import plain_name

#: A row's line number and its cells.
Line: TypeAlias = tuple[int, Sequence[str]]

HEAD_ROWS = 200
_MOST_TITLES = 30
_FIGURE = re.compile(r"[-+−($€£ ]*[.,]?\d[\d.,:/'’ \u00a0\u202f+-]*(?:[eET][\d:.+Z-]+)?[ %)$€£]*")


def frames_of(lines: Iterator[Line], source: Source, layout: Layout) -> Iterator[pl.DataFrame]:
    """Chunks with every cell as text. There is at least one."""
    filled = ((n, row) for n, row in lines if n > (layout.skip_rows or 0) and any(row) and any(map(str.strip, row)))
    head = list(islice(filled, HEAD_ROWS))
    if not head:
        raise source.fault("it is empty.")
    rows = [[cell.strip() for cell in row] for _, row in head]
    start = 0 if layout.skip_rows is not None else _first_row(rows, [number for number, _ in head], layout.expected)
    if start:
        warn(
            f"{source.name}: skipped {counted(start, 'title row')}, from {quoted(next(filter(None, rows[0])))}. "
            "--skip-rows sets the number."
        )
    has_header = _is_header(rows[start], rows[start + 1 :], layout.expected) if layout.header is None else layout.header
    if not has_header and layout.header is None:
        warn(
            f"{source.name} seems to have no header, so its columns are column1, column2 and so on. --header overrides."
        )
    body = rows[start + has_header :]
    usual = Counter(map(len, body)).most_common(1)[0][0] if body else 0
    header = rows[start] if has_header else [""] * usual
    check_width(len(header))
    kept = [k for k, name in enumerate(header) if name or any(k < len(row) and row[k] for row in body)]
    names = _distinct([header[k] or f"{'unnamed' if has_header else 'column'}{k + 1}" for k in kept], source)
    cleaner = _Cleaner(source, header if has_header else None, len(header), usual, kept)
    cleaned = cleaner.rows(chain(head[start + has_header :], filled))
    size, is_first = max(16, CHUNK_CELLS // len(header)), True
    while (chunk := list(islice(cleaned, size))) or is_first:
        columns, is_first = list(zip(*chunk, strict=False)) or [()] * len(header), False
        yield pl.DataFrame([pl.Series(name, columns[k], pl.String) for name, k in zip(names, kept, strict=True)])
    cleaner.warn()


def names_found(row: Sequence[str], expected: Sequence[str]) -> int:
    return len(set(map(plain_name, row)) & set(map(plain_name, expected)))


def _fullness(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _figure_columns(rows: list[list[str]]) -> list[int]:
    figures, filled = Counter[int](), Counter[int]()
    for row in rows[-40:]:
        for k, cell in enumerate(row):
            if cell.lower() not in BLANKS:
                filled[k] += 1
                figures[k] += bool(_FIGURE.fullmatch(cell))
    return [k for k in filled if figures[k] > 0.8 * filled[k]]


def _first_row(rows: list[list[str]], numbers: list[int], expected: Sequence[str]) -> int:
    """The header or, with none, the first row of data. Titles are the emptier rows before it."""
    top = rows[:_MOST_TITLES]
    found = [names_found(row, expected) * (_fullness(row) > 1 or len(rows[-1]) == 1) for row in top]
    if max(found):
        return max(range(len(top)), key=lambda k: (found[k], _fullness(top[k])))
    widest = sorted(map(_fullness, rows))[len(rows) * 3 // 4]
    figures, best = _figure_columns(rows[len(rows) // 2 :]), None
    for k, row in enumerate(top):
        is_wide = _fullness(row) >= max(0.6 * widest, min(2, widest)) or (
            _fullness(row) == 1 and not row[0] and widest == 2
        )
        in_figures = [bool(_FIGURE.fullmatch(row[j])) for j in figures if j < len(row) and row[j].lower() not in BLANKS]
        is_data = 2 * sum(in_figures) > len(in_figures)
        if is_data and len(row) > max(figures) and (is_wide or _fullness(row) > 2):
            return k if best is None else best
        follows_gap = k and numbers[k] > numbers[k - 1] + 1
        if is_wide and (best is None or _fullness(row) + bool(follows_gap and figures) > _fullness(top[best])):
            best = k
        if best is not None and not figures and _fullness(top[best]) >= widest - 1:
            break
    return best or 0


def _is_header(first: list[str], body: list[list[str]], expected: Sequence[str]) -> bool:
    if names_found(first, expected) or not body:
        return True
    counting = [cell for cell in first if cell][:4]
    if len(counting) > 2 and counting == [str(k) for k in range(len(counting))]:  # as pandas names a matrix's columns
        return True
    figures = [k for k in _figure_columns(body) if k < len(first)]
    over_figures = [first[k] for k in figures if first[k].lower() not in BLANKS]
    if not all(map(_FIGURE.fullmatch, over_figures)):
        return True
    columns = {k: [row[k] for row in body if k < len(row)] for k, cell in enumerate(first) if cell and k not in figures}
    recurs = [first[k] in cells for k, cells in columns.items() if 4 * len(set(cells)) <= len(cells)]
    if over_figures:
        return bool(recurs) and not any(recurs)
    return not recurs or not all(recurs)


def _distinct(names: list[str], source: Source) -> list[str]:
    names, seen, renamed = [" ".join(name.split()) for name in names], Counter[str](), []
    taken = set(names)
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


class _Cleaner:
    """Passes on the rows of data, each at the header's width, and notes the lines that are something else."""

    def __init__(self, source: Source, header: list[str] | None, width: int, usual: int, kept: list[int]) -> None:
        self.source, self.header, self.width, self.usual, self.kept = source, header, width, usual, kept
        self.skipped: list[int] = []
        self.short: list[int] = []

    def rows(self, lines: Iterator[Line]) -> Iterator[Sequence[str]]:
        unused = sorted(set(range(self.width)) - set(self.kept))
        first, note = self.kept[0], None
        for number, row in lines:
            if (
                self.header
                and len(row) > first
                and row[first].strip() == self.header[first]
                and self._repeats_header(row)
            ):
                self.skipped += [note[0], number] if note else [number]
                note = None
                continue
            if note:
                yield from self._settled(note)
                note = None
            if len(row) > self.width and (len(row) != self.usual or any(map(str.strip, row[self.width :]))):
                hint = "Quote any cell that holds the separator, or name the right one with --separator."
                raise self.source.fault(f"it has {len(row)} fields, where {self.width} are expected. {hint}", number)
            if any(k < len(row) and row[k].strip() for k in unused):
                raise self.source.fault("it has a value in a column without a name. Name that column.", number)
            if len(self.kept) > 2 and not any(row[first + 1 :]):
                note = number, row  # a title, if the header comes again next
            else:
                yield row if len(row) >= self.width else self._padded(number, row)
        if note:
            yield from self._settled(note)

    def _repeats_header(self, row: Sequence[str]) -> bool:
        cells = [cell.strip() for cell in row]
        return len(self.kept) > 1 and all(k < len(row) and cells[k] == self.header[k] for k in self.kept)  # type: ignore[index]

    def _settled(self, note: Line) -> Iterator[Sequence[str]]:
        """A lone cell with its separators is a row with missing values. Without them it is a remark."""
        if len(note[1]) == 1:
            self.skipped.append(note[0])
        else:
            yield self._padded(*note)

    def _padded(self, number: int, row: Sequence[str]) -> Sequence[str]:
        if len(row) <= self.kept[-1]:
            self.short.append(number)
        return [*row, *[""] * (self.width - len(row))]

    def warn(self) -> None:
        for numbers, fault in (
            (self.skipped, "skipped as a title, a remark or a repeated header"),
            (self.short, "too few fields, so the last columns are taken as missing. Check that no separator is lost"),
        ):
            if numbers:
                more = f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else ""
                warn(f"{self.source.name}, line {', '.join(map(str, numbers[:5]))}{more}: {fault}.")
