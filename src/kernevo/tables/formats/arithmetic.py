"""Which of a ledger's candidates are the sums or means of other rows.

A candidate is compared with runs of rows that end next to it, and begin at the table's edge or next to an earlier
candidate. A match is weighed by its chance: how likely a row of data is to come as close, in as many columns.
"""

from collections import Counter
from collections.abc import Collection
from math import comb, prod
from typing import NamedTuple

import numpy as np

from kernevo.tables.formats.ledger import NO_LABEL, Ledger, PossibleTotal

# The chance that is small enough: for any row, for the first or last row, and for all rows with one word together.
_CERTAIN = 1e-6
_CERTAIN_AT_EDGE = 1e-3
_CERTAIN_OF_WORD = 1e-2
_USUAL_MATCH = 0.75  # of the rows with a word, if the word means totals
_MOST_STARTS = 64  # subtotals within one higher total
_FEWEST_ROWS_UNLABELLED = 4  # 1 + 2 = 3 is no total
_ROUNDING = 0.87  # three deviations of the error in a rounded number, in units of its last digit
_FLOAT_ERROR = 1e-11
_WHOLE_ERROR = 1e-14  # relative; what dividing by a power of ten leaves of a whole number
_DIGITS = 10.0 ** -np.arange(10)


class _Tally(NamedTuple):
    sums: np.ndarray
    counts: np.ndarray


def proven_totals(ledger: Ledger, known: Collection[int] = ()) -> set[int]:
    """The rows that arithmetic shows to be totals. The `known` rows are no data, and are left out of every sum."""
    candidates = ledger.candidates
    words = Counter(candidate.word for candidate in candidates if candidate.word)
    chances = _Audit(ledger, set(words) - ledger.levels, known).run()
    by_word: dict[str, list[float]] = {word: [] for word in words}
    for candidate in candidates:
        if candidate.word and candidate.row in chances:
            by_word[candidate.word].append(chances[candidate.row])
    trusted = {word for word, found in by_word.items() if _means_totals(word, found, words[word])} - ledger.levels
    if any(found and word not in trusted for word, found in by_word.items()):
        chances = _Audit(ledger, trusted, known).run()
    return set(chances)


def _means_totals(word: str, chances: list[float], rows: int) -> bool:
    bound = _CERTAIN if word == NO_LABEL else _CERTAIN_OF_WORD
    weaker = sorted(chances)[1:] or chances  # one true total must not vouch for a row of data
    return len(chances) >= _USUAL_MATCH * rows and prod(weaker) <= bound


def _last_digits(values: np.ndarray) -> np.ndarray:
    """The worth of each number's last digit: 0.01 for 3.25, and at most 1."""
    scaled = np.nan_to_num(values)[..., None] / _DIGITS
    is_whole = np.abs(scaled - scaled.round()) <= _WHOLE_ERROR * np.abs(scaled)
    return np.where(is_whole, _DIGITS, 0).max(axis=-1)


class _Audit:
    """Finds totals one after the other, and takes each out of the sums. Any match will do for a `trusted` word."""

    def __init__(self, ledger: Ledger, trusted: set[str], known: Collection[int]) -> None:
        self.ledger = ledger
        self.trusted = trusted
        self.candidates = ledger.candidates
        self.digits = _last_digits(ledger.sample).min(axis=0)
        self.known = set(known)
        self.chances: dict[int, float] = {}

    def run(self) -> dict[int, float]:
        """The chance of each total that was found, by row."""
        self._sweep(downwards=True)
        found = len(self.chances)
        self._sweep(downwards=False)
        if len(self.chances) > found:  # totals above their rows stood in the way of those below
            self._sweep(downwards=True)
        return self.chances

    def _is_total(self, row: int) -> bool:
        return row in self.chances or row in self.known

    def _sweep(self, downwards: bool) -> None:
        nothing = np.zeros_like(self.ledger.sums)
        removed = _Tally(nothing, nothing)
        starts = [_Tally(nothing, nothing)]
        for candidate in self.candidates if downwards else reversed(self.candidates):
            own = _Tally(np.nan_to_num(candidate.values), ~np.isnan(candidate.values))
            passed = _Tally(candidate.sums, candidate.counts)
            if not downwards:
                passed = _minus(_minus(_Tally(self.ledger.sums, self.ledger.counts), passed), own)
            here = _minus(passed, removed)
            if not self._is_total(candidate.row):
                start = self._try(candidate, here, starts, downwards)
                if start is not None:
                    del starts[start + 1 :]
            if self._is_total(candidate.row):
                removed = _plus(removed, own)
                starts.append(here)
            elif candidate.word:
                starts.append(_plus(here, own))
            del starts[1:-_MOST_STARTS]

    def _try(self, candidate: PossibleTotal, here: _Tally, starts: list[_Tally], downwards: bool) -> int | None:
        """Enters the candidate as a total if it is one, and then returns the place of its start."""
        if not candidate.word:
            starts = starts[:1]
        sums = here.sums - np.array([start.sums for start in starts])
        counts = here.counts - np.array([start.counts for start in starts])
        chances = self._chances(candidate, sums, counts)
        chances[1:-1] *= len(starts)  # the whole table and the last group are the natural runs; others are many
        best = int(chances.argmin())
        bound = _CERTAIN
        if candidate.word in self.trusted:
            bound = 1
        elif self._is_outermost(candidate, downwards):
            bound = _CERTAIN_AT_EDGE
        if chances[best] > bound:
            return None
        self.chances[candidate.row] = float(chances[best])
        return best

    def _is_outermost(self, candidate: PossibleTotal, downwards: bool) -> bool:
        beyond = self.ledger.rows_beyond(candidate, downwards)
        return beyond is not None and all(other.word or np.isnan(other.values).all() for other in beyond)

    def _chances(self, candidate: PossibleTotal, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """For each run of rows, the chance of the candidate's match with it; infinite where it does not match."""
        is_filled = ~np.isnan(candidate.values) & (counts > 0)
        errors = np.where(is_filled, self._errors(candidate, sums, np.maximum(counts, 1)), np.inf)
        matched = np.isfinite(errors).sum(axis=1)
        filled = is_filled.sum(axis=1)
        rows = counts.max(axis=1)
        is_match = (matched > 0) & (2 * matched >= filled) & ((rows > 1) | (matched == filled))
        if not candidate.word:
            is_match &= (matched >= min(2, len(candidate.values))) & (rows >= _FEWEST_ROWS_UNLABELLED)
        chances = np.full(len(sums), np.inf)
        if not is_match.any():
            return chances
        # A value that its neighbour has too, or that is the sum of one row, may be a plain copy.
        is_evidence = np.isfinite(errors) & ~candidate.is_repeat & (counts > 1)
        by_column = np.where(is_evidence, np.fmin(1, errors / self._elbow_room(candidate)), 1)
        for run in np.flatnonzero(is_match):
            chances[run] = min(1, by_column[run].prod() * comb(filled[run], matched[run]))
        return chances

    def _errors(self, candidate: PossibleTotal, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """How closely each cell is known to be the sum or the mean; infinite where it is neither."""
        values = candidate.values
        own_digits = _last_digits(values)
        noise = _FLOAT_ERROR * (np.abs(sums) + np.abs(candidate.sums))
        # A spreadsheet adds the numbers before it rounds them for display.
        slack = _ROUNDING * np.sqrt(counts) * self.digits
        finest = np.minimum(own_digits, self.digits) / 2 + noise
        sum_error = np.maximum(np.abs(values - sums), finest)
        if candidate.word:
            errors = np.where(sum_error <= own_digits / 2 + slack + noise, sum_error, np.inf)
        else:
            errors = np.where(sum_error <= finest + np.where(self.digits < 1, slack, 0), sum_error, np.inf)
        # An unmarked row at the mean may be the centre of a designed experiment.
        if candidate.word or self._is_total(candidate.row - 1) or self._is_total(candidate.row + 1):
            rounding = own_digits / 2 + noise / counts
            mean_error = np.maximum(np.abs(values - sums / counts), rounding)
            errors = np.minimum(errors, np.where(mean_error <= rounding + slack / counts, mean_error, np.inf))
        return errors

    def _elbow_room(self, candidate: PossibleTotal) -> np.ndarray:
        """For each column, the distance from the candidate within which a quarter of the values lie."""
        distances = np.sort(np.abs(self.ledger.sample - candidate.values), axis=0)  # NaN goes last
        quarter = np.minimum(1 + (~np.isnan(distances)).sum(axis=0) // 4, len(distances) - 1)
        return distances[quarter, np.arange(len(quarter))]


def _plus(left: _Tally, right: _Tally) -> _Tally:
    return _Tally(left.sums + right.sums, left.counts + right.counts)


def _minus(left: _Tally, right: _Tally) -> _Tally:
    return _Tally(left.sums - right.sums, left.counts - right.counts)
