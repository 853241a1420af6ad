"""Leaving out the rows of totals and statistics, in a table that arrives block by block.

Two rules find them. The `Ledger` shows which rows are the sums or means of others. And a margin of rows with labels
such as Total, Min and Median is left out whole, if any one of them is surely no data.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from kernevo.errors import listed
from kernevo.tables.files.bookkeeper import EDGE_ROWS, Bookkeeper
from kernevo.tables.files.header import Header
from kernevo.tables.files.ledger import Ledger, LedgerEntry
from kernevo.tables.files.row_blocks import RowBlock
from kernevo.tables.files.source import Source
from kernevo.tables.files.total_words import ALSO_VALUES, DESCRIBING, is_only_words, is_sum, is_unchecked

_OUTSIZE = 1.5  # times the largest value of the other rows
_STALE_SHARE = 0.8  # of the column's sum, in a total from before a few rows were added
_FEWEST_ROWS = 10  # of fewer rows, one may well outweigh the rest, or hold all the extremes
_MOST_LABELS = 2  # a row that fills more columns of text is data, unless its numbers are outsize
_MOST_QUOTED = 3
_DESCRIBED = frozenset({"count", "mean", "std", "min", "max"})  # by `describe()`


def without_totals(
    blocks: Iterator[RowBlock], read_again: Callable[[], Iterator[RowBlock]], header: Header, source: Source
) -> Iterator[RowBlock]:
    """Yields the blocks without their rows of totals.

    A total may stand above the rows that it sums. So the blocks from the first suspect row on are read a second time.
    """
    keeper = Bookkeeper(header)
    if not keeper.summed:
        yield from blocks
        return
    recent: deque[RowBlock] = deque()
    n_given = n_passed = 0
    for block in blocks:
        with np.errstate(all="ignore"):
            keeper.add(block)
        recent.append(block)
        while sum(map(len, recent)) - len(recent[0]) >= EDGE_ROWS:
            if not keeper.suspects and n_given == n_passed:
                n_given += 1
                yield recent[0]
            recent.popleft()
            n_passed += 1
    with np.errstate(all="ignore"):
        lines = _lines_of_totals(keeper, source)
    rest = recent if n_given == n_passed else islice(read_again(), n_given, None)
    for place, block in enumerate(rest, start=n_given):
        if len(kept := block.without(lines)) or not place:
            yield kept


def _lines_of_totals(keeper: Bookkeeper, source: Source) -> list[int]:
    """The line numbers of the totals. A notice lists them, and a warning lists the rows that stay doubtful."""
    ledger = keeper.ledger()
    if not ledger.entries:
        return []
    margins = _margins(ledger)
    # Formulas that a program wrote, and that nothing has worked out, leave a label with no numbers.
    empty = [entry for entry in ledger.entries if is_sum(entry.word) and not entry.is_filled.any() and entry.is_bare]
    known = {entry.row for entry in empty if entry.word not in ALSO_VALUES}
    rows = ledger.totals(known | _summary_rows(margins, known, ledger, keeper))
    summaries = _summary_rows(margins, rows, ledger, keeper)
    if not summaries <= rows:  # each rule may clear the way for the other
        rows |= ledger.totals(known | summaries)
    totals = [entry for entry in ledger.entries if entry.row in rows]
    reason = f"labelled {_labels(totals)}" if _labels(totals) else "the sums or means of other rows"
    source.notify(f"skipped as totals, {reason}. --all-rows keeps such rows.", [entry.line for entry in totals])
    in_margins = {entry for margin in margins for entry in margin if entry.is_bare or len(keeper.text) <= _MOST_LABELS}
    doubtful = [
        entry
        for entry in ledger.entries
        if entry.row not in rows and entry.word and entry.is_filled.any() and not _is_extreme(entry)
        if entry in in_margins or _is_outsize_sum(entry, keeper)
    ]
    source.warn(
        f"{_labels(doubtful)} may label totals, but the numbers do not prove it, so it is kept as data. "
        "Delete the row if it is a total; --all-rows says that it is data.",
        [entry.line for entry in doubtful],
    )
    return [entry.line for entry in totals]


def _margins(ledger: Ledger) -> list[list[LedgerEntry]]:
    """The runs of rows at the top and at the bottom that have unique labels such as Total or Min, outermost first."""
    counts = Counter(entry.label for entry in ledger.entries)
    margins = []
    for rows, entries in ((range(ledger.n_rows), ledger.entries), (range(ledger.n_rows)[::-1], ledger.entries[::-1])):
        margin: list[LedgerEntry] = []
        for row, entry in zip(rows, entries, strict=False):
            is_named = is_only_words(entry.label) or (margin and DESCRIBING.fullmatch(entry.label))
            if entry.row != row or not (is_named or not entry.is_filled.any()):
                break
            if is_named and counts[entry.label] == 1 and entry.word not in ledger.levels:
                margin.append(entry)
            elif is_named:
                break
        if 0 < len(margin) < ledger.n_rows:
            margins.append(margin)
    return margins


def _summary_rows(margins: list[list[LedgerEntry]], totals: set[int], ledger: Ledger, keeper: Bookkeeper) -> set[int]:
    """The rows of the margins that are no data. The data may end with a person called Max, who is then kept."""
    rows: set[int] = set()
    for margin in margins:
        is_sure = [entry.row in totals or _is_no_data(entry, ledger, keeper) for entry in margin]
        if any(is_sure) or _DESCRIBED.issubset(entry.label for entry in margin):
            fits = [sure or is_unchecked(entry.word) for entry, sure in zip(margin, is_sure, strict=True)]
            rows.update(entry.row for place, entry in enumerate(margin) if any(fits[place:]))
    return rows


def _is_no_data(entry: LedgerEntry, ledger: Ledger, keeper: Bookkeeper) -> bool:
    """Whether a row in a margin lacks what data has, holds the extremes, or is nearly the sum of all others."""
    has_gaps = entry.is_bare or (not entry.is_filled.any() and len(keeper.text) <= 1)
    if has_gaps and entry.word and entry.word not in ALSO_VALUES:
        return True
    if ledger.n_rows < _FEWEST_ROWS:
        return False
    if _is_extreme(entry):
        is_extreme = entry.values == (keeper.lows if entry.word.startswith("min") else keeper.highs)
        return bool(is_extreme.sum() == entry.is_filled.sum() > 1)
    others = ledger.tally[0] - np.nan_to_num(entry.values)
    return _is_outsize_sum(entry, keeper) and _is_most(np.abs(entry.values) >= _STALE_SHARE * np.abs(others), entry)


def _is_extreme(entry: LedgerEntry) -> bool:
    return entry.word.startswith(("min", "max"))


def _is_outsize_sum(entry: LedgerEntry, keeper: Bookkeeper) -> bool:
    largest = np.maximum(np.abs(keeper.lows), np.abs(keeper.highs))
    return is_sum(entry.word) and _is_most(np.abs(entry.values) > _OUTSIZE * largest, entry)


def _is_most(by_column: np.ndarray, entry: LedgerEntry) -> bool:
    return bool(by_column.any() and 2 * by_column.sum() >= entry.is_filled.sum())


def _labels(entries: Sequence[LedgerEntry]) -> str:
    return listed(dict.fromkeys(entry.label for entry in entries if entry.label), _MOST_QUOTED)
