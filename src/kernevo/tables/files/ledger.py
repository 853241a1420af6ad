"""Running sums of a table's numbers, and the rows that are the sums or means of others.

A row is compared with runs of rows that end next to it, and begin at the table's edge or next to another marked row.
A match is weighed by its chance: how likely a row of data is to come as close, in as many columns.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import comb, prod

import numpy as np

from kernevo.tables.files.total_words import ALSO_VALUES

#: The `word` of a row that lacks the label which other rows have, or that has only its group's name.
NO_LABEL = "(none)"
# The chance that is small enough: for any row, for one at the table's edge, and for all rows with one word together.
_CERTAIN = 1e-6
_CERTAIN_AT_EDGE = 1e-3
_CERTAIN_OF_WORD = 1e-2
_USUAL_MATCH = 0.75  # of the rows with a word, if the word means totals
_MOST_STARTS = 64  # subtotals within one higher total
_MOST_ROWS_BEYOND = 3
_FEWEST_ROWS_UNMARKED = 4  # 1 + 2 = 3 is no total
_ROUNDING = 0.87  # three deviations of the error in a rounded number, in units of its last digit
_FLOAT_ERROR = 1e-11
_WHOLE_ERROR = 1e-14  # relative; what dividing by a power of ten leaves of a whole number
_FINEST_SHARE = 0.1  # a digit counts if this share of a column's numbers have it; fewer may be means
_DIGITS = 10.0 ** -np.arange(10)


@dataclass(frozen=True, eq=False)
class LedgerEntry:
    """A row that may be a total. Each array has a column for each of the table's summed ones."""

    row: int
    line: int
    label: str
    word: str  # of the label; NO_LABEL; or "" for a row that is only near an edge
    is_bare: bool  # the label stands where numbers or dates belong, or the row's other text is missing
    values: np.ndarray  # NaN where there is no number
    is_repeat: np.ndarray  # the row above or below has the same value
    above: np.ndarray  # the tally of all rows above

    @property
    def is_filled(self) -> np.ndarray:
        return ~np.isnan(self.values)


def tallies(values: np.ndarray) -> np.ndarray:
    """Each row's part in a tally, which is a row of sums above a row of counts."""
    is_filled = ~np.isnan(values)
    return np.stack([np.where(is_filled, values, 0), is_filled], axis=-2)


@dataclass(frozen=True, eq=False)
class Ledger:
    """The entries of a table of `n_rows`, in their order; the tally of all its rows; and a sample of those.

    `levels` are the words that have proved to be values of a column.
    """

    entries: Sequence[LedgerEntry]
    n_rows: int
    tally: np.ndarray
    sample: np.ndarray
    levels: Collection[str]

    def totals(self, known: Collection[int] = ()) -> set[int]:
        """The rows that arithmetic shows to be totals. The `known` rows are no data, and are left out of every sum.

        At first any match is accepted for a row with a word. It stands only if most rows with that word match too.
        """
        by_word = defaultdict(list)
        for entry in self.entries:
            if entry.word and entry.word not in self.levels:
                by_word[entry.word].append(entry.row)
        chances = self._chances(set(by_word), known)
        trusted = {word for word, rows in by_word.items() if _means_totals(word, rows, chances)}
        if any(row in chances for word in by_word.keys() - trusted for row in by_word[word]):
            chances = self._chances(trusted, known)
        return set(chances)

    def _chances(self, trusted: set[str], known: Collection[int]) -> dict[int, float]:
        """The chance of each total. Totals above their rows stand in the way of those below, so it sweeps twice."""
        chances = dict.fromkeys(known, 0.0)
        self._sweep(chances, trusted, is_downwards=True)
        n_found = len(chances)
        self._sweep(chances, trusted, is_downwards=False)
        if len(chances) > n_found:
            self._sweep(chances, trusted, is_downwards=True)
        return chances

    def _sweep(self, chances: dict[int, float], trusted: set[str], is_downwards: bool) -> None:
        """Adds the totals of the rows that the sweep has passed. Each is then taken out of the sums."""
        entries = self.entries if is_downwards else self.entries[::-1]
        removed = np.zeros_like(self.tally)
        starts = [removed]
        for entry in entries:
            own = tallies(entry.values)
            here = (entry.above if is_downwards else self.tally - entry.above - own) - removed
            if entry.row not in chances and (entry.word or self._is_last(entry, is_downwards)):
                runs = here - np.array(starts if entry.word else starts[:1])
                may_be_mean = bool(entry.word) or entry.row - 1 in chances or entry.row + 1 in chances
                by_run = self._run_chances(entry, runs[:, 0], runs[:, 1], may_be_mean)
                by_run[1:-1] *= len(runs)  # the whole table and the last group are the natural runs; others are many
                bound = _CERTAIN_AT_EDGE if self._is_last(entry, is_downwards) else _CERTAIN
                if by_run.min() <= (1 if entry.word in trusted else bound):
                    chances[entry.row] = float(by_run.min())
                    del starts[by_run.argmin() + 1 :]
            if entry.row in chances:
                removed = removed + own
                starts.append(here)
            elif entry.word:
                starts.append(here + own)
            del starts[1:-_MOST_STARTS]

    def _is_last(self, entry: LedgerEntry, is_downwards: bool) -> bool:
        """Whether the entry is within a few rows of the end at which the sweep stops, as a sum above a mean is."""
        return (self.n_rows - 1 - entry.row if is_downwards else entry.row) <= _MOST_ROWS_BEYOND

    @cached_property
    def _digits(self) -> np.ndarray:
        """The place value of each column's last digit."""
        return np.quantile(_last_digits(self.sample), _FINEST_SHARE, axis=0, method="lower")

    def _run_chances(self, entry: LedgerEntry, sums: np.ndarray, counts: np.ndarray, may_be_mean: bool) -> np.ndarray:
        """For each run of rows, the chance of the entry's match with it; infinite where it does not match."""
        is_filled = entry.is_filled & (counts > 0)
        errors = np.where(is_filled, _errors(entry, sums, np.maximum(counts, 1), self._digits, may_be_mean), np.inf)
        matched = np.isfinite(errors).sum(axis=1)
        filled = is_filled.sum(axis=1)
        rows = counts.max(axis=1)
        is_match = (matched > 0) & (2 * matched >= filled) & ((rows > 1) | (matched == filled))
        if not entry.word:
            is_match &= (matched >= min(2, len(entry.values))) & (rows >= _FEWEST_ROWS_UNMARKED)
        chances = np.full(len(sums), np.inf)
        elbow_room = self._elbow_room(entry) if is_match.any() else None
        for run in np.flatnonzero(is_match):
            # A value that its neighbour has too, or that is the sum of one row, may be a plain copy.
            is_evidence = np.isfinite(errors[run]) & ~entry.is_repeat & (counts[run] > 1)
            by_column = np.fmin(1, errors[run] / elbow_room)[is_evidence]
            chances[run] = min(1, by_column.prod() * comb(filled[run], matched[run]))
        return chances

    def _elbow_room(self, entry: LedgerEntry) -> np.ndarray:
        """For each column, the distance from the entry within which a quarter of the values lie."""
        distances = np.sort(np.abs(self.sample - entry.values), axis=0)  # NaN goes last
        quarter = np.minimum(1 + (~np.isnan(distances)).sum(axis=0) // 4, len(distances) - 1)
        return distances[quarter, np.arange(len(quarter))]


def _means_totals(word: str, rows: list[int], chances: dict[int, float]) -> bool:
    own = sorted(chances[row] for row in rows if row in chances)
    weaker = own[1:] or own  # one true total must not vouch for a row of data
    is_common_in_data = word == NO_LABEL or (word in ALSO_VALUES and len(rows) > 1)
    bound = _CERTAIN if is_common_in_data else _CERTAIN_OF_WORD
    return len(own) >= _USUAL_MATCH * len(rows) and prod(weaker) <= bound


def _errors(
    entry: LedgerEntry, sums: np.ndarray, counts: np.ndarray, digits: np.ndarray, may_be_mean: bool
) -> np.ndarray:
    """How closely each cell is known to be the sum or the mean; infinite where it is neither.

    An unmarked row at the mean may be the centre of a designed experiment.
    """
    own_digits = _last_digits(entry.values)
    noise = _FLOAT_ERROR * (np.abs(sums) + np.abs(entry.above[0]))
    slack = _ROUNDING * np.sqrt(counts) * digits  # a spreadsheet adds the numbers before it rounds them for display
    errors = np.full(sums.shape, np.inf)
    for divisor, finest in [(1, np.minimum(own_digits, digits)), (counts, own_digits)][: 2 if may_be_mean else 1]:
        error = np.maximum(np.abs(entry.values - sums / divisor), finest / 2 + noise / divisor)
        errors = np.minimum(errors, np.where(error <= own_digits / 2 + (slack + noise) / divisor, error, np.inf))
    return errors


def _last_digits(values: np.ndarray) -> np.ndarray:
    """The place value of each number's last digit: 0.01 for 3.25, and at most 1."""
    scaled = np.nan_to_num(values)[..., None] / _DIGITS
    is_whole = np.abs(scaled - scaled.round()) <= _WHOLE_ERROR * np.abs(scaled)
    return np.where(is_whole, _DIGITS, 0).max(axis=-1)
