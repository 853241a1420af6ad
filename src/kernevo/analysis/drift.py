"""Which columns are spread otherwise in new rows than in a model's training rows."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kernevo import limits
from kernevo.errors import InputError, counted, listed, recorded_warnings
from kernevo.model.fitted import Model
from kernevo.tables.columns.schema import Table
from kernevo.tables.encoding.distributions import Distributions, level_counts, measures, number_counts, summarised_names
from kernevo.tables.encoding.levels import Levels

#: The chance that any column at all is flagged, in rows that were drawn as the training rows were.
FALSE_ALARM_RATE = 0.01
_LEAST_EFFECT = 0.1  # Cohen's h, half of what he calls small: among very many rows, any difference is significant
_INFLATION_OF_UNSEEN = 3.0  # of the variance of their estimated share
_FEWEST_TO_TELL = 30  # new rows


def drift_of(model: Model, tables: Iterable[Table]) -> dict[str, Any]:
    """What reading the `tables` warns of is among the result's warnings."""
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


class Drift:
    """Counts new rows in the training rows' bins, over any number of chunks, and then compares the two."""

    def __init__(self, model: Model, distributions: Distributions) -> None:
        self._schema = model.schema
        self._levels = model.encoder.levels
        self._distributions = distributions
        self._time_place = None if model.ranges is None else model.ranges.time_place
        self._counts = [np.zeros(len(each.counts), int) for each in distributions]
        self._unread = model.unread
        self._absent = frozenset[str]()
        self.n_rows = 0

    def see(self, table: Table) -> None:
        pairs = zip(measures(table).T, self._distributions, strict=False)
        chunk = [number_counts(values, distribution.cuts) for values, distribution in pairs]
        chunk += [level_counts(table, levels) for levels in self._levels]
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
