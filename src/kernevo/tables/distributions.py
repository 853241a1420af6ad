"""How each column's values were spread in training, and whether new rows are spread otherwise."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from kernevo.errors import counted, listed
from kernevo.tables.levels import Levels, level_codes
from kernevo.tables.schema import Schema, Table

#: The chance that any column at all is flagged, in rows that were drawn as the training rows were.
FALSE_ALARM_RATE = 0.01

_CUT_QUANTILES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_ROUNDING = 2e-7  # of a value, by which single precision may have moved it
_WIDEST_MARGIN = 1e-3  # of a column's range
_MOST_ROWS = 50_000
_MOST_CELLS = 2**23
_LEAST_EFFECT = 0.1  # Cohen's h, half of what he calls small: among very many rows, any difference is significant
_INFLATION_OF_UNSEEN = 3.0  # of the variance of their estimated share
_FEWEST_TO_TELL = 30  # new rows


def measures(table: Table) -> np.ndarray:
    """The numeric columns, and then the lengths in each column of strings, with NaN for a gap."""
    lengths = []
    for name in table.schema.strings:
        text = table.text(name)
        lengths.append(np.array([len(value) or np.nan for value in text.values])[text.codes])
    return np.column_stack([table.numbers(), *lengths]) if lengths else table.numbers()


@dataclass(frozen=True)
class Distribution:
    """A column's training rows, counted in bins.

    A number's bins end at its `cuts`, with one more above them and a last one for gaps. A category has one for each of
    the encoder's kept levels, and last the count of unseen ones that so many rows would bring.
    """

    counts: Sequence[float]
    cuts: Sequence[float] = ()


#: For each of the `measures`, and then for each category.
Distributions: TypeAlias = tuple[Distribution, ...]


def summarised_names(schema: Schema) -> list[str]:
    return schema.numeric + schema.strings + schema.categories


def distributions_of(table: Table, levels: Sequence[Levels]) -> Distributions:
    most = min(_MOST_ROWS, _MOST_CELLS // table.schema.width)
    if len(table) > most:
        table = table[np.sort(np.random.default_rng(0).choice(len(table), most, replace=False))]
    distributions = []
    for values in np.sort(measures(table).T, axis=1):
        cuts = _cuts(values[~np.isnan(values)])
        distributions.append(Distribution(_number_counts(values, cuts).tolist(), cuts.tolist()))
    return (*distributions, *(Distribution(_training_level_counts(table, each).tolist()) for each in levels))


def _cuts(ordered: np.ndarray) -> np.ndarray:
    """Just above each quantile, and just below one that repeats, so that a move of that value either way shows."""
    if not len(ordered):
        return ordered
    quantiles = np.unique(ordered[(np.array(_CUT_QUANTILES) * len(ordered)).astype(int)])
    is_repeated = np.searchsorted(ordered, quantiles, "right") - np.searchsorted(ordered, quantiles) > 1
    margins = np.minimum(_ROUNDING * np.abs(quantiles), _WIDEST_MARGIN * np.ptp(quantiles) or np.inf)
    return np.unique(np.r_[quantiles + margins, np.nextafter(quantiles - margins, -np.inf)[is_repeated]])


def _number_counts(values: np.ndarray, cuts: Sequence[float] | np.ndarray) -> np.ndarray:
    bins = np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values))
    return np.bincount(bins, minlength=len(cuts) + 2)


def _level_counts(table: Table, levels: Levels) -> np.ndarray:
    """Many levels are dealt to the bins by their text: which of them are the commonest in training is partly chance."""
    codes, _ = level_codes(table, levels)
    bins = codes[codes >= 0]
    if levels.pooled:
        text = table.text(levels.column)
        known = levels.kept + levels.pooled
        _, firsts, counts = np.unique(text.codes, return_index=True, return_counts=True)
        names = [known[codes[row]] if codes[row] >= 0 else text.values[text.codes[row]] for row in firsts.tolist()]
        bins = np.repeat([zlib.crc32(ascii(name).encode()) % len(levels.kept) for name in names], counts).astype(int)
    return np.r_[np.bincount(bins, minlength=len(levels.kept)), np.count_nonzero(codes < 0)]


def _training_level_counts(table: Table, levels: Levels) -> np.ndarray:
    """New rows bring about as many unseen levels as training had levels with one row (Good, 1953)."""
    return np.r_[_level_counts(table, levels)[:-1], np.count_nonzero(table.text(levels.column).counts() == 1)]


class Drift:
    """Counts new rows in the training rows' bins, over any number of chunks, and then compares the two."""

    def __init__(
        self,
        schema: Schema,
        levels: Sequence[Levels],
        distributions: Distributions,
        time_place: int | None,
        unread: frozenset[str],
    ) -> None:
        self._schema = schema
        self._levels = levels
        self._distributions = distributions
        self._time_place = time_place
        self._counts = [np.zeros(len(each.counts), int) for each in distributions]
        self._unread = unread
        self._absent = frozenset[str]()
        self.n_rows = 0

    def see(self, table: Table) -> None:
        pairs = zip(measures(table).T, self._distributions, strict=False)
        chunk = [_number_counts(values, distribution.cuts) for values, distribution in pairs]
        chunk += [_level_counts(table, levels) for levels in self._levels]
        for total, counts in zip(self._counts, chunk, strict=True):
            total += counts
        self._absent |= table.absent
        self.n_rows += len(table)

    def columns(self) -> list[dict[str, Any]]:
        """Each column's `name`, `distance` and whether it has `drifted`, in the table's order.

        Each of a column's events, such as lying below a cut, gets a G-test, with Bonferroni's correction. The time and
        the unread columns are never flagged, and an absent column is left out.
        """
        names = summarised_names(self._schema)
        n_measured = len(names) - len(self._levels)
        columns = {}
        for place, (name, distribution, new) in enumerate(zip(names, self._distributions, self._counts, strict=True)):
            if name in self._absent:
                continue
            may_drift = place != self._time_place and name not in self._unread
            old = np.array(distribution.counts, float)
            is_number = place < n_measured
            events = _number_events(len(old)) if is_number else np.eye(len(old))
            n_old = old.sum() if is_number else _n_rows(old, self._levels[place - n_measured])
            if not is_number and not old[:-1].any():  # a compressed model knows none of its levels
                continue
            old_shares = events @ old / n_old
            new_shares = events @ new / self.n_rows
            gaps = np.abs(new_shares - old_shares)
            sizes = np.full(len(events), n_old)
            if not is_number:
                sizes[-1] /= _INFLATION_OF_UNSEEN
            level = FALSE_ALARM_RATE / (len(names) - len(self._unread)) / len(events)
            is_significant = _p_values(old_shares, sizes, new_shares, self.n_rows) < level
            effects = 2 * np.abs(np.arcsin(np.sqrt(new_shares)) - np.arcsin(np.sqrt(old_shares)))
            columns[name] = {
                "name": name,
                "distance": float(
                    gaps.max()
                    if is_number
                    else _total_variation(gaps, self._levels[place - n_measured], new_shares[-1])
                ),
                "drifted": may_drift and bool((is_significant & (effects >= _LEAST_EFFECT)).any()),
            }
        return [columns[name] for name in self._schema.names if name in columns]

    def remarks(self, columns: Sequence[dict[str, Any]]) -> list[str]:
        remarks = []
        if drifted := sorted((each for each in columns if each["drifted"]), key=lambda each: -each["distance"]):
            remarks.append(f"These rows differ from the training rows in {listed(each['name'] for each in drifted)}.")
        if self.n_rows < _FEWEST_TO_TELL:
            remarks.append(f"In {counted(self.n_rows, 'row')} only a gross change can show.")
        return remarks


def _n_rows(counts: np.ndarray, levels: Levels) -> float:
    """The last of a category's counts is only an estimate, unless it holds the rows whose levels are hidden."""
    return float(counts.sum() if levels.hidden_rows and not levels.pooled else counts[:-1].sum())


def _number_events(n_bins: int) -> np.ndarray:
    """A row of flags over the bins for each event: being at or below a cut, being above it, and being a gap."""
    at_or_below = np.tri(n_bins - 2, n_bins)
    above = 1 - at_or_below
    above[:, -1] = 0
    return np.vstack([at_or_below, above, np.eye(n_bins)[-1]])


def _total_variation(gaps: np.ndarray, levels: Levels, unseen_share: float) -> float:
    """Where levels share bins, the unseen ones are in those too."""
    if levels.pooled:
        return float(max(gaps[:-1].sum() / 2, gaps[-1]))
    return float(gaps[:-1].sum() + unseen_share) / 2


def _p_values(old: np.ndarray, n_old: np.ndarray, new: np.ndarray, n_new: float) -> np.ndarray:
    """Of the G-test that each pair of shares has one rate."""
    pooled = (n_old * old + n_new * new) / (n_old + n_new)
    statistics = 2 * ((n_old + n_new) * _entropy(pooled) - n_old * _entropy(old) - n_new * _entropy(new))
    return np.array([math.erfc(math.sqrt(max(statistic, 0) / 2)) for statistic in statistics])


def _entropy(shares: np.ndarray) -> np.ndarray:
    both = np.clip([shares, 1 - shares], np.finfo(float).tiny, 1)
    return np.asarray(-(both * np.log(both)).sum(axis=0))
