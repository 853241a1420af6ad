"""Taking a table block by block, and keeping only what is needed to tell its totals."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache

import numpy as np
import polars as pl

from kernevo.tables.columns.column import leader
from kernevo.tables.columns.figures import Figures
from kernevo.tables.columns.marks import form_of
from kernevo.tables.files.header import Header
from kernevo.tables.files.ledger import NO_LABEL, Ledger, LedgerEntry, tallies
from kernevo.tables.files.looks import figure_columns, is_figure, outer
from kernevo.tables.files.row_blocks import RowBlock
from kernevo.tables.files.total_words import DESCRIBING, labels_in, word_in

#: So many rows at the top and at the bottom are looked at even if nothing marks them.
EDGE_ROWS = 12
_MOST_COLUMNS = 32  # of numbers, and of text; more would add cost and no certainty
_EDGE_COLUMNS = 4  # the first two and the last two may hold a label even among figures
_SAMPLED_ROWS = 256
_UNIT = re.compile(r"[^\W\d]+(?:[23](?![^ )]))?|[^\w\s.,/:()−+-]")  # letters, as in m2, or a sign such as $
_FEWEST_GROUP_ROWS = 3  # two rows and their subtotal
_USUALLY_SUMMED = 0.75  # of the groups, if they have subtotals
_SUBTOTAL_ERROR = 0.01  # relative; this only picks the rows that the ledger then judges
# Once so many rows have one word, it is a level of a category unless so many of them are totals.
_ROWS_TO_JUDGE = 32
_FEWEST_PROVEN = 8


class Bookkeeper:
    """Sums the columns of numbers as the blocks come, and notes the rows that may be totals, for a `Ledger`.

    `lows` and `highs` are the extremes of the rows that have no label of a total.
    """

    def __init__(self, header: Header) -> None:
        self._figures = figure_columns(header.body[1:] or header.body, _is_amount)
        self.summed = outer(self._figures, _MOST_COLUMNS)
        text = outer([k for k in outer(header.kept) if k not in self._figures], _MOST_COLUMNS)
        self.text = [k for k in text if header.is_usually_filled(k)]
        self._labelled = sorted({*outer(header.kept, _EDGE_COLUMNS), *text})
        self._keys = self.text or [k for k in header.kept[:1] if header.is_usually_filled(k)]
        self._decimal_mark = "."
        self._units = set(_UNIT.findall(" ".join(row[k] for row in header.body for k in self.summed if k < len(row))))
        self._n_rows = 0
        self._tally = np.zeros((2, len(self.summed)))
        self._sample = np.empty((0, len(self.summed)))
        self.lows = np.full(len(self.summed), np.inf)
        self.highs = -self.lows
        self._seen = Counter[str]()
        self._levels: set[str] = set()
        self._last: list[LedgerEntry] = []
        self.suspects: dict[int, LedgerEntry] = {}  # by row; the last few rows may be totals too

    def ledger(self) -> Ledger:
        entries = {entry.row: entry for entry in self._last} | self.suspects
        return Ledger([entries[row] for row in sorted(entries)], self._n_rows, self._tally, self._sample, self._levels)

    def add(self, block: RowBlock) -> None:
        if not len(block):
            return
        first_row = self._n_rows
        figures = [block.column(k) for k in self.summed]
        self._decimal_mark = _decimal_mark(figures) or self._decimal_mark
        values = np.column_stack([_amounts(cells, self._decimal_mark, self._units) for cells in figures])
        above = np.cumsum(np.concatenate([self._tally[None], tallies(values)]), axis=0)
        is_empty = {k: (block.column(k).str.strip_chars() == "").to_numpy() for k in self._keys}
        labels = {row: (k, label) for k in self._labelled[::-1] for row, label in labels_in(block.column(k)).items()}
        words = self._marked(block, values, is_empty)
        word_of = cache(word_in)
        words |= {row: word_of(label) for row, (_, label) in labels.items()}
        last_rows = range(len(block))[-EDGE_ROWS:]
        for row, cell in zip(last_rows, block.column(0).tail(EDGE_ROWS), strict=True):
            if DESCRIBING.fullmatch(cell):
                labels[row] = (0, cell)

        def entry(row: int) -> LedgerEntry:
            column, label = labels.get(row, (None, ""))
            others = [is_empty[k][row] for k in self.text if k != column]
            is_bare = column in self._figures or (bool(others) and all(others))
            neighbours = [other for other in (row - 1, row + 1) if 0 <= other < len(block)]
            is_repeat = (values[neighbours] == values[row]).any(axis=0)
            line = int(block.lines[row])
            word = words.get(row, "")
            return LedgerEntry(
                first_row + row, line, label, word, is_bare, values[row].copy(), is_repeat, above[row].copy()
            )

        ordinary = np.delete(values, [row for row in labels if words.get(row) not in self._levels], axis=0)
        self.lows = np.fmin(self.lows, np.fmin.reduce(ordinary, initial=np.inf))
        self.highs = np.fmax(self.highs, np.fmax.reduce(ordinary, initial=-np.inf))
        if not first_row:
            self._sample = values[:: 1 + len(values) // _SAMPLED_ROWS].copy()
        self._n_rows += len(block)
        self._tally = above[-1].copy()
        self._last = [*self._last, *map(entry, last_rows)][-EDGE_ROWS:]
        for row in sorted(words):
            if words[row] not in self._levels:
                self._enter(entry(row))

    def _enter(self, entry: LedgerEntry) -> None:
        self.suspects[entry.row] = entry
        self._seen[entry.word] += 1
        if self._seen[entry.word] != _ROWS_TO_JUDGE:
            return
        own = {row for row, other in self.suspects.items() if other.word == entry.word}
        if len(own & self.ledger().totals()) < _FEWEST_PROVEN:
            self._levels.add(entry.word)
            self.suspects = {row: other for row, other in self.suspects.items() if row not in own}

    def _marked(self, block: RowBlock, values: np.ndarray, is_empty: dict[int, np.ndarray]) -> dict[int, str]:
        """Maps to a ledger word each row that is outsize at the top, lacks a label, or seems to sum its group."""
        words = {}
        sizes = np.abs(values)
        is_outsize = sizes[0] > np.fmax.reduce(sizes[1:], initial=0)
        if not self._n_rows and 2 * is_outsize.sum() >= max(1, np.isfinite(sizes[0]).sum()):
            words = dict.fromkeys(range(len(block))[:EDGE_ROWS], "")
        for key in self._keys:
            rows = [*np.flatnonzero(is_empty[key]).tolist(), *_subtotals(block.column(key), values)]
            words |= dict.fromkeys(rows, NO_LABEL)
        return words


def _is_amount(cell: str) -> bool:
    return is_figure(cell) or bool((form := form_of(cell)) and not form.marks.is_doubtful and not form.marks.is_rough)


def _decimal_mark(figures: list[pl.Series]) -> str | None:
    """The decimal mark that a sample of the cells with a comma shows, if they show one."""
    cells = pl.concat([part for cells in figures for part in (cells.head(_SAMPLED_ROWS), cells.tail(EDGE_ROWS))])
    return leader(Figures.of(cells.filter(cells.str.contains(",", literal=True)).head(_SAMPLED_ROWS).to_list()).votes)


def _amounts(cells: pl.Series, decimal_mark: str, units: Iterable[str]) -> np.ndarray:
    """The numbers in a column of figures. Units make no difference to a sum, so only digits and signs count."""
    numbers = cells.cast(pl.Float64, strict=False)
    if decimal_mark == "," or numbers.null_count() > (cells == "").sum():
        changes = dict.fromkeys([*units, *" \u00a0\u202f.,)"], "") | {decimal_mark: ".", "(": "-", "−": "-"}
        marked = cells.str.replace_many(list(changes), list(changes.values())).cast(pl.Float64, strict=False)
        numbers = marked if decimal_mark == "," else numbers.fill_null(marked)
    values = numbers.to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


def _subtotals(keys: pl.Series, values: np.ndarray) -> list[int]:
    """The last or the first row of each run of one key, if in most runs it is about the sum of the others."""
    changes = np.flatnonzero((keys[1:] != keys[:-1]).to_numpy()) + 1
    starts = np.append(0, changes)
    ends = np.append(changes, len(keys))
    groups = np.flatnonzero(ends - starts >= _FEWEST_GROUP_ROWS)[:_ROWS_TO_JUDGE]
    if len(groups) < 2:
        return []
    sums = np.array([np.nansum(values[starts[group] : ends[group]], axis=0) for group in groups])
    for rows in (ends - 1, starts):
        own = values[rows[groups]]
        is_sum = (own != 0) & np.isclose(sums - own, own, rtol=_SUBTOTAL_ERROR)
        if np.mean(2 * is_sum.sum(axis=1) >= own.shape[1]) >= _USUALLY_SUMMED:
            return list(rows[ends - starts > 1].tolist())
    return []
