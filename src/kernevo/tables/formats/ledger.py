"""Running sums of a table's numbers, and the rows that may be totals of the others."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from kernevo.tables.formats.figures import figure_columns, outer
from kernevo.tables.formats.header import Header
from kernevo.tables.formats.labels import is_only_words, label_places, word_in
from kernevo.tables.formats.text_rows import RowBlock
from kernevo.tables.numbers import read_numbers
from kernevo.tables.stored import from_polars

#: So many rows at the top and at the bottom are looked at even if nothing marks them.
EDGE_ROWS = 10
#: The `word` of a row that lacks the label which other rows have.
NO_LABEL = "(none)"

_SUMMED_COLUMNS = 32  # more would add cost and no certainty
_LABEL_COLUMNS = 32
_EDGE_COLUMNS = 4  # the first two and the last two may hold a label even among figures
_SAMPLED_ROWS = 256
_USUALLY_FILLED = 0.5
_FEWEST_GROUP_ROWS = 3  # two and their subtotal
_USUALLY_SUMMED = 0.75  # of the groups, if they have subtotals
_SUBTOTAL_ERROR = 0.01  # relative; this only picks the rows that the arithmetic then judges
_FEWEST_TO_JUDGE = 32  # rows with one word; no more are noted until the word is known to mean totals


@dataclass(frozen=True, eq=False)
class PossibleTotal:
    """A row that may be a total. Each array has an entry for each summed column."""

    row: int
    line: int
    label: str
    word: str  # of the label; NO_LABEL; or "" for a row that is only at an edge
    is_bare: bool  # the label stands where numbers or dates belong, or the row's other text is missing
    values: np.ndarray  # NaN where there is no number
    is_repeat: np.ndarray  # the row above or below has the same value
    sums: np.ndarray  # of all rows above
    counts: np.ndarray

    @property
    def is_only_words(self) -> bool:
        return is_only_words(self.label)


class Ledger:
    """Takes a table block by block, and keeps only what is needed to tell its totals."""

    def __init__(self, header: Header) -> None:
        self.figures = figure_columns(header.body[1:] or header.body)
        self.summed = outer(self.figures, _SUMMED_COLUMNS)
        text = [k for k in outer(header.kept) if k not in self.figures]
        self.text = [k for k in outer(text, _LABEL_COLUMNS) if _is_usually_filled(header, k)]
        self.labelled = sorted({*outer(header.kept, _EDGE_COLUMNS), *outer(text, _LABEL_COLUMNS)})
        self.keys = self.text or [k for k in header.kept[:1] if _is_usually_filled(header, k)]
        self.marks = dict.fromkeys(self.summed, ".")
        self.rows = 0
        self.sums = np.zeros(len(self.summed))
        self.counts = np.zeros(len(self.summed))
        self.lows = np.full(len(self.summed), np.inf)  # of the rows without a word
        self.highs = np.full(len(self.summed), -np.inf)
        self.sample = np.empty((0, len(self.summed)))
        self.levels: set[str] = set()  # words that proved to be values of a column
        self._judged: set[str] = set()
        self._noted: dict[int, PossibleTotal] = {}
        self._last: list[PossibleTotal] = []
        self._seen = Counter[str]()

    @property
    def candidates(self) -> list[PossibleTotal]:
        by_row = self._noted | {candidate.row: candidate for candidate in self._last}
        return [by_row[row] for row in sorted(by_row)]

    @property
    def has_suspects(self) -> bool:
        """Whether any row but the last few may be a total."""
        return bool(self._noted)

    def rows_beyond(self, candidate: PossibleTotal, downwards: bool) -> list[PossibleTotal] | None:
        """The rows between a candidate and the table's bottom or top, if they are few and all candidates."""
        rows = range(candidate.row + 1, self.rows) if downwards else range(candidate.row)
        if len(rows) >= EDGE_ROWS:
            return None
        last = {other.row: other for other in self._last}
        beyond = [other for row in rows if (other := last.get(row) or self._noted.get(row))]
        return beyond if len(beyond) == len(rows) else None

    def unjudged_words(self) -> set[str]:
        """The words that are common enough to be judged, and have not been."""
        return {word for word, count in self._seen.items() if word and count >= _FEWEST_TO_JUDGE} - self._judged

    def settle(self, word: str, is_level: bool) -> None:
        self._judged.add(word)
        if is_level:
            self.levels.add(word)
            self._noted = {row: candidate for row, candidate in self._noted.items() if candidate.word != word}

    def add(self, block: RowBlock) -> "Page":
        """Enters a block in the sums. Its candidates are entered by `note`."""
        values = np.column_stack([self._numbers(block, k) for k in self.summed])
        page = Page(self, block, values)
        if not self.rows:
            self.sample = values[:: 1 + len(values) // _SAMPLED_ROWS]
        ordinary = np.delete(values, list(page.labels), axis=0)
        self.lows = np.fmin(self.lows, np.fmin.reduce(ordinary, initial=np.inf))
        self.highs = np.fmax(self.highs, np.fmax.reduce(ordinary, initial=-np.inf))
        last = [page.candidate(row) for row in range(len(block))[-EDGE_ROWS:]]
        self._last = (self._last + last)[-EDGE_ROWS:]
        self.rows += len(block)
        self.sums = page.sums[-1]
        self.counts = page.counts[-1]
        return page

    def note(self, page: "Page") -> bool:
        """Notes the page's candidates. False if some had to wait for a verdict on their word."""
        is_complete = True
        for row, word in page.suspects.items():
            if word in self.levels or page.first_row + row in self._noted:
                continue
            if word and word not in self._judged and self._seen[word] >= _FEWEST_TO_JUDGE:
                is_complete = False
                continue
            self._seen[word] += 1
            self._noted[page.first_row + row] = page.candidate(row)
        return is_complete

    def _numbers(self, block: RowBlock, column: int) -> np.ndarray:
        cells = block.column(column)
        numbers = cells.cast(pl.Float64, strict=False)
        values = numbers.to_numpy()
        if self.marks[column] == "," or numbers.null_count() > (cells == "").sum():
            reading = read_numbers(from_polars("", cells))
            self.marks[column] = reading.evidence or self.marks[column]
            values = reading.values(self.marks[column])
        return np.where(np.isfinite(values), values, np.nan)


def _is_usually_filled(header: Header, column: int) -> bool:
    filled = sum(column < len(row) and bool(row[column]) for row in header.body)
    return filled > _USUALLY_FILLED * len(header.body)


class Page:
    """One block in the ledger: its running sums and its labels."""

    def __init__(self, ledger: Ledger, block: RowBlock, values: np.ndarray) -> None:
        self.ledger = ledger
        self.lines = block.lines
        self.values = values
        self.first_row = ledger.rows
        self.sums = np.cumsum(np.vstack([ledger.sums, np.nan_to_num(values)]), axis=0)
        self.counts = np.cumsum(np.vstack([ledger.counts, ~np.isnan(values)]), axis=0)
        self.is_empty = {k: (block.column(k).str.strip_chars() == "").to_numpy() for k in ledger.keys}
        self.labels: dict[int, tuple[int, str]] = {}  # by row, the column and the cell
        for column in reversed(ledger.labelled):  # the first label in a row counts
            cells = block.column(column)
            places = label_places(cells)
            for row, cell in zip(places, cells.gather(places).to_list(), strict=True):
                self.labels[row] = (column, cell.strip())
        self.words = {label: word_in(label) for label in {label for _, label in self.labels.values()}}
        self.suspects = self._suspects(block)

    def _suspects(self, block: RowBlock) -> dict[int, str]:
        """By row, the word of each row that is labelled, lacks a label, sums its group, or stands out at the top."""
        suspects = {}
        if not self.first_row and self._opens_with_outsize_row():
            suspects = dict.fromkeys(range(len(self.lines))[:EDGE_ROWS], "")
        for is_empty in self.is_empty.values():
            suspects |= dict.fromkeys(np.flatnonzero(is_empty).tolist(), NO_LABEL)
        for column in self.ledger.keys:
            suspects |= dict.fromkeys(self._subtotals(block.column(column)), NO_LABEL)
        suspects |= {row: self.words[label] for row, (_, label) in self.labels.items()}
        return dict(sorted(suspects.items()))

    def _subtotals(self, keys: pl.Series) -> list[int]:
        """The last or the first row of each run of one key, if in most runs it is about the sum of the others."""
        changes = np.flatnonzero((keys[1:] != keys[:-1]).to_numpy()) + 1
        starts = np.append(0, changes)
        ends = np.append(changes, len(keys))
        is_group = ends - starts >= _FEWEST_GROUP_ROWS
        if is_group.sum() < 2:
            return []
        sums = (self.sums[ends] - self.sums[starts])[is_group]
        for rows in (ends - 1, starts):
            values = self.values[rows[is_group]]
            is_sum = (values != 0) & np.isclose(sums - values, values, rtol=_SUBTOTAL_ERROR)
            if np.mean(2 * is_sum.sum(axis=1) >= values.shape[1]) >= _USUALLY_SUMMED:
                return list(rows[ends - starts > 1].tolist())
        return []

    def _opens_with_outsize_row(self) -> bool:
        sizes = np.abs(self.values)
        rest = np.fmax.reduce(sizes[1:], initial=0)
        return bool(2 * (sizes[0] > rest).sum() >= max(1, (~np.isnan(sizes[0])).sum()))

    def candidate(self, row: int) -> PossibleTotal:
        column, label = self.labels.get(row, (None, ""))
        others = [self.is_empty[k][row] for k in self.ledger.text if k != column]
        neighbours = [other for other in (row - 1, row + 1) if 0 <= other < len(self.lines)]
        return PossibleTotal(
            row=self.first_row + row,
            line=int(self.lines[row]),
            label=label,
            word=self.suspects.get(row, ""),
            is_bare=column in self.ledger.figures or (bool(others) and all(others)),
            values=self.values[row].copy(),
            is_repeat=(self.values[neighbours] == self.values[row]).any(axis=0),
            sums=self.sums[row].copy(),
            counts=self.counts[row].copy(),
        )
