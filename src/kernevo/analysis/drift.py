"""Finds the columns whose distribution in new rows differs from that in a model's training rows."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernevo import limits
from kernevo.errors import InputError, counted, listed, recorded_warnings
from kernevo.model.fitted import Model
from kernevo.tables.columns.schema import Table
from kernevo.tables.encoding.contents import Contents, counts_of
from kernevo.tables.encoding.distributions import Distributions, level_counts, measures, number_counts, summarised_names
from kernevo.tables.encoding.levels import Levels

#: The chance that any column at all is flagged, in rows that were drawn as the training rows were.
FALSE_ALARM_RATE = 0.01
_LEAST_EFFECT = 0.1  # Cohen's h, half of a "small" effect. Among very many rows, any difference is significant
_INFLATION_OF_UNSEEN = 3.0  # multiplies the variance of the estimated share of unseen levels
_FEWEST_TO_TELL = 30  # new rows


def drift_of(model: Model, tables: Iterable[Table]) -> dict[str, Any]:
    """Compares the `tables` with the training rows. Any warnings from reading them are returned in the result."""
    if model.encoder.sparse:
        raise InputError(f"A model of sparse rows with over {limits.WIDE:,} columns keeps no summary of them.")
    if model.distributions is None:
        raise InputError("A model file of version 1 has no summary of its training columns. Fit it again.")
    drift = Drift(model, model.distributions)
    watch = model.watch()
    with recorded_warnings() as warnings:
        for table in tables:
            drift.see(table)
            watch.see(table)
            model.encoder.codes(table, watch.unseen)
        watch.warn()
    if not drift.n_rows:
        raise InputError("There are no rows to compare with the training rows.")
    columns = drift.columns()
    return {"rows": drift.n_rows, "columns": columns, "warnings": [*drift.remarks(columns), *warnings]}


class _Events(NamedTuple):
    """Events in one column, such as lying below a cut: each one's share of the training rows and of the new rows.

    `distance` sums their differences up, from 0 to 1.
    """

    old: np.ndarray
    n_old: np.ndarray | float
    new: np.ndarray
    n_new: int
    distance: float

    def has_changed(self, level: float) -> bool:
        """Whether any event's share has changed by enough to matter, by G-tests with this joint significance level."""
        is_significant = _p_values(self.old, self.n_old, self.new, self.n_new) < level / len(self.old)
        effects = 2 * np.abs(np.arcsin(np.sqrt(self.new)) - np.arcsin(np.sqrt(self.old)))
        return bool((is_significant & (effects >= _LEAST_EFFECT)).any())


class Drift:
    """Counts new rows in the training rows' bins, over any number of chunks, and then compares the two."""

    def __init__(self, model: Model, distributions: Distributions) -> None:
        self._schema = model.schema
        self._levels = {levels.column: levels for levels in model.encoder.levels}
        self._distributions = dict(zip(summarised_names(model.schema), distributions, strict=True))
        self._time_place = None if model.ranges is None else model.ranges.time_place
        self._counts = {name: np.zeros(len(each.counts), int) for name, each in self._distributions.items()}
        self._contents = {name: each.contents for name, each in self._distributions.items() if each.contents}
        self._having = {name: np.zeros(len(each.ids), int) for name, each in self._contents.items()}
        self._unread = model.unread
        self._absent = frozenset[str]()
        self.n_rows = 0

    def see(self, table: Table) -> None:
        for values, (name, distribution) in zip(measures(table).T, self._distributions.items(), strict=False):
            self._counts[name] += number_counts(values, distribution.cuts)
        for name, levels in self._levels.items():
            self._counts[name] += level_counts(table, levels)
        for name, contents in self._contents.items():
            self._having[name] += counts_of(contents.ids, table, name)
        self._absent |= table.absent
        self.n_rows += len(table)

    def columns(self) -> list[dict[str, Any]]:
        """Each column's `name`, `distance` and whether it has `drifted`, in the table's order.

        The tests have Bonferroni's correction. The time and the unread columns are never flagged, and an absent column
        is left out.
        """
        level = FALSE_ALARM_RATE / (len(self._distributions) - len(self._unread))
        columns = {}
        for place, name in enumerate(self._distributions):
            if name in self._absent or not (kinds := self._events_in(name)):
                continue
            may_drift = place != self._time_place and name not in self._unread
            columns[name] = {
                "name": name,
                "distance": max(events.distance for events in kinds),
                "drifted": may_drift and any(events.has_changed(level / len(kinds)) for events in kinds),
            }
        return [columns[name] for name in self._schema.names if name in columns]

    def _events_in(self, name: str) -> list[_Events]:
        old = np.array(self._distributions[name].counts, float)
        new = self._counts[name]
        if name in self._levels:  # a compressed model may know none of them
            return [_level_events(old, new, self.n_rows, self._levels[name])] if old[:-1].any() else []
        kinds = [_number_events(old, new)]
        n_filled = int(new[:-1].sum())
        if name in self._contents and any(self._contents[name].counts) and n_filled:
            kinds.append(_content_events(self._contents[name], self._having[name], n_filled))
        return kinds

    def remarks(self, columns: Sequence[dict[str, Any]]) -> list[str]:
        remarks = []
        if drifted := sorted((each for each in columns if each["drifted"]), key=lambda each: -each["distance"]):
            remarks.append(f"These rows differ from the training rows in {listed(each['name'] for each in drifted)}.")
        if self.n_rows < _FEWEST_TO_TELL:
            remarks.append(f"In {counted(self.n_rows, 'row')} only a gross change can show.")
        return remarks


def _number_events(old_counts: np.ndarray, new_counts: np.ndarray) -> _Events:
    """The events of a number: being at or below each cut, being above it, and being missing."""
    n_bins = len(old_counts)
    at_or_below = np.tri(n_bins - 2, n_bins)
    above = 1 - at_or_below
    above[:, -1] = 0
    flags = np.vstack([at_or_below, above, np.eye(n_bins)[-1]])
    old, new = (flags @ counts / counts.sum() for counts in (old_counts, new_counts))
    return _Events(old, old_counts.sum(), new, new_counts.sum(), float(np.abs(new - old).max()))


def _level_events(old_counts: np.ndarray, new_counts: np.ndarray, n_new: int, levels: Levels) -> _Events:
    """The events of a category: having each level, and having an unseen one.

    The last of the `old_counts` is an estimate, unless it counts the levels that compression hid.
    """
    n_old = old_counts.sum() if levels.hidden_rows and not levels.pooled else old_counts[:-1].sum()
    sizes = np.full(len(old_counts), n_old)
    sizes[-1] /= _INFLATION_OF_UNSEEN
    old, new = old_counts / n_old, new_counts / n_new
    return _Events(old, sizes, new, n_new, _total_variation(np.abs(new - old), levels, new[-1]))


def _content_events(contents: Contents, new_counts: np.ndarray, n_new: int) -> _Events:
    """The events of a string: having each common word, fragment or motif. The distance is Bray–Curtis."""
    old, new = np.array(contents.counts) / contents.n_cells, new_counts / n_new
    return _Events(old, contents.n_cells, new, n_new, float(np.abs(new - old).sum() / (new + old).sum()))


def _total_variation(gaps: np.ndarray, levels: Levels, unseen_share: float) -> float:
    """The total variation distance. Where levels are pooled, unseen levels are already counted in the shared bins."""
    if levels.pooled:
        return float(max(gaps[:-1].sum() / 2, gaps[-1]))
    return float(gaps[:-1].sum() + unseen_share) / 2


def _p_values(old: np.ndarray, n_old: np.ndarray | float, new: np.ndarray, n_new: float) -> np.ndarray:
    """The p-values of the G-tests that each old share and its new share have one rate."""
    pooled = (n_old * old + n_new * new) / (n_old + n_new)
    statistics = 2 * ((n_old + n_new) * _entropy(pooled) - n_old * _entropy(old) - n_new * _entropy(new))
    return np.array([math.erfc(math.sqrt(max(statistic, 0) / 2)) for statistic in statistics])


def _entropy(shares: np.ndarray) -> np.ndarray:
    both = np.clip([shares, 1 - shares], np.finfo(float).tiny, 1)
    return np.asarray(-(both * np.log(both)).sum(axis=0))
