"""Leaving out the rows of totals, in a table that arrives block by block."""

from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing
from itertools import chain

import numpy as np

from kernevo.errors import listed
from kernevo.tables.formats.arithmetic import proven_totals
from kernevo.tables.formats.header import Header
from kernevo.tables.formats.labels import is_extreme, is_spread, is_sum, may_be_a_value
from kernevo.tables.formats.ledger import EDGE_ROWS, NO_LABEL, Ledger, PossibleTotal
from kernevo.tables.formats.source import Source
from kernevo.tables.formats.spool import Spool
from kernevo.tables.formats.text_rows import RowBlock

_FEWEST_PROVEN = 8  # of the first rows with a common word; with fewer, the word is a level
_MOST_LABELS = 2  # a row that fills more columns of text is data, unless its numbers are outsize
_OUTSIZE = 1.5  # times the largest value of the other rows
_STALE_SHARE = 0.8  # of the column's sum, in a total from before a few rows were added
_FEWEST_ROWS_STALE = 10  # of fewer rows, one may well outweigh the rest
_MOST_QUOTED = 3


def without_totals(blocks: Iterator[RowBlock], header: Header, source: Source) -> Iterator[RowBlock]:
    """The blocks without their totals.

    A total may stand above its rows. So from the first row that may be one, blocks wait on disk until all are seen.
    """
    ledger = Ledger(header)
    if not ledger.summed:
        yield from blocks
        return
    recent: deque[RowBlock] = deque()
    with closing(Spool[RowBlock]()) as waiting:
        for block in blocks:
            _enter(block, ledger)
            recent.append(block)
            while sum(map(len, recent)) - len(recent[0]) >= EDGE_ROWS:
                if ledger.has_suspects or waiting.count:
                    waiting.append(recent.popleft())
                else:
                    yield recent.popleft()
        totals, doubtful = _verdicts(ledger)
        _warn(totals, doubtful, source)
        lines = np.array([total.line for total in totals], dtype=int)
        is_first = True
        for block in chain(waiting, recent):
            rest = block.without(lines)
            if len(rest) or is_first:
                yield rest
            is_first = False


def _enter(block: RowBlock, ledger: Ledger) -> None:
    if not len(block):
        return
    with np.errstate(all="ignore"):
        page = ledger.add(block)
        while not ledger.note(page):
            proven = proven_totals(ledger)
            counts = Counter(candidate.word for candidate in ledger.candidates if candidate.row in proven)
            for word in ledger.unjudged_words():
                ledger.settle(word, is_level=counts[word] < _FEWEST_PROVEN)


def _verdicts(ledger: Ledger) -> tuple[list[PossibleTotal], list[PossibleTotal]]:
    """The totals, and the rows of which nobody but the user can tell."""
    candidates = ledger.candidates
    if not candidates:
        return [], []
    with np.errstate(all="ignore"):
        summaries = _summaries(ledger, candidates)
        spreads = {candidate.row for candidate in summaries if is_spread(candidate.word)}
        rows = {candidate.row for candidate in summaries if _holds_extremes(candidate, ledger)}
        rows |= {candidate.row for candidate in candidates if _is_empty_total(candidate, ledger)}
        rows |= proven_totals(ledger, rows | spreads) - spreads
        # Nothing checks a median or a deviation, so it must stand among rows that are known to be no data.
        while beside := {row for row in spreads - rows if row - 1 in rows or row + 1 in rows}:
            rows |= beside
        rest = [candidate for candidate in candidates if candidate.row not in rows]
        summaries = _summaries(ledger, rest)
        rows |= {candidate.row for candidate in summaries if _stands_apart(candidate, ledger, rows)}
        doubtful = [
            candidate
            for candidate in rest
            if candidate.row not in rows and _is_doubtful(candidate, ledger, candidate in summaries)
        ]
    return [candidate for candidate in candidates if candidate.row in rows], doubtful


def _summaries(ledger: Ledger, candidates: list[PossibleTotal]) -> list[PossibleTotal]:
    """The candidates that only labelled rows part from the top or the bottom, and whose word no other has."""
    counts = Counter(candidate.word for candidate in candidates)
    return [
        candidate
        for candidate in candidates
        if candidate.is_only_words
        and counts[candidate.word] == 1
        and candidate.word not in ledger.levels
        and _is_in_margin(candidate, ledger)
    ]


def _is_in_margin(candidate: PossibleTotal, ledger: Ledger) -> bool:
    for downwards in (True, False):
        beyond = ledger.rows_beyond(candidate, downwards)
        if beyond is not None and all(other.label or np.isnan(other.values).all() for other in beyond):
            return True
    return False


def _holds_extremes(candidate: PossibleTotal, ledger: Ledger) -> bool:
    """Whether it is the columns' minimum or maximum."""
    if not is_extreme(candidate.word) or ledger.rows < _FEWEST_ROWS_STALE:
        return False
    extremes = ledger.lows if candidate.word.startswith("min") else ledger.highs
    is_filled = ~np.isnan(candidate.values)
    return bool(is_filled.sum() > 1 and (candidate.values == extremes)[is_filled].all())


def _is_empty_total(candidate: PossibleTotal, ledger: Ledger) -> bool:
    """Whether it has the label and no number, as when a program wrote the formulas and nothing worked them out."""
    if not np.isnan(candidate.values).all() or not candidate.label or candidate.word in ledger.levels:
        return False
    if may_be_a_value(candidate.word):
        return False
    if candidate.is_bare and is_sum(candidate.word):
        return True
    has_other_text = len(ledger.text) > 1 and not candidate.is_bare
    if has_other_text or not candidate.is_only_words:
        return False
    return _is_in_margin(candidate, ledger)


def _stands_apart(candidate: PossibleTotal, ledger: Ledger, totals: set[int]) -> bool:
    """Whether a labelled row in the margin is no data, although its numbers do not add up."""
    if candidate.is_bare and not may_be_a_value(candidate.word):
        return True
    if candidate.row >= ledger.rows / 2 and candidate.row - 1 in totals and candidate.row > _FEWEST_ROWS_STALE:
        return not is_extreme(candidate.word)  # it follows a total; but Max may be a group of one
    if not is_sum(candidate.word) or ledger.rows < _FEWEST_ROWS_STALE or not _is_outsize(candidate, ledger):
        return False
    others = ledger.sums - np.nan_to_num(candidate.values)
    return _is_true_of_most(np.abs(candidate.values) >= _STALE_SHARE * np.abs(others), candidate)


def _is_doubtful(candidate: PossibleTotal, ledger: Ledger, is_summary: bool) -> bool:
    if candidate.word in ("", NO_LABEL) or is_extreme(candidate.word) or np.isnan(candidate.values).all():
        return False
    if is_summary and (candidate.is_bare or len(ledger.text) <= _MOST_LABELS):
        return True
    return is_sum(candidate.word) and _is_outsize(candidate, ledger)


def _is_outsize(candidate: PossibleTotal, ledger: Ledger) -> bool:
    largest = np.maximum(np.abs(ledger.lows), np.abs(ledger.highs))
    return _is_true_of_most(np.abs(candidate.values) > _OUTSIZE * largest, candidate)


def _is_true_of_most(by_column: np.ndarray, candidate: PossibleTotal) -> bool:
    return bool(by_column.any() and 2 * by_column.sum() >= (~np.isnan(candidate.values)).sum())


def _warn(totals: list[PossibleTotal], doubtful: list[PossibleTotal], source: Source) -> None:
    labels = dict.fromkeys(total.label for total in totals if total.label)
    reason = f"labelled {listed(labels, _MOST_QUOTED)}" if labels else "the sums or means of other rows"
    source.warn([total.line for total in totals], f"skipped as totals, {reason}. --all-rows keeps such rows.")
    labels = dict.fromkeys(candidate.label for candidate in doubtful)
    source.warn(
        [candidate.line for candidate in doubtful],
        f"{listed(labels, _MOST_QUOTED)} may label totals, but the numbers do not prove it, so it is kept as data. "
        "Delete the row if it is a total; --all-rows says that it is data.",
    )
