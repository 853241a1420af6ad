"""What the training rows spanned, and warnings about new rows that are not like them.

A kernel machine knows nothing beyond its rows. It answers there all the same, with its mean or a straight line.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from kernevo.errors import counted, listed, quoted, warn
from kernevo.tables.columns.schema import Schema, Table
from kernevo.tables.encoding.encoder import Encoder
from kernevo.tables.encoding.outliers import Spans, is_usual_stand_in, shown_number

#: Distances beyond a column's training range, in widths of that range. A heavy tail puts a few honest cells far out.
_FAR = 5.0
_FAR_SHARE = 0.05
_ABSURD = 300.0
_FEWEST_TO_COMPARE = 20  # it takes so many rows to warn that most of them lie outside the range
_SMALLER = 20.0  # a column has shrunk if all its values are so many times below the training median
_EMPTIER = 0.25  # the least rise in the share of missing cells
_FEWEST_BLANKS = 3
_STANDARD_ERRORS = 3.0
_LARGEST_DEVIATION = 0.5  # of a flag, such as whether a cell is missing
_UNLIKELY = 1e-3  # an empty column is warned of if its chance, at the training share of gaps, is below this
_LATER = 0.02  # of the training span, so that a forecast of the very next rows is not warned of
_NAMED_COLUMNS = 3  # so many columns get a warning of their own, and the rest share one


@dataclass(frozen=True, eq=False)
class Ranges:
    """What the training rows spanned.

    Attributes
    ----------
    low, high
        The ends of each column of `schema.numeric`, without its outliers.
    blank
        The share of missing cells in each of those columns, and then in each category and column of strings.
    trending
        The columns along which the target rose or fell.
    time_place
        The time column's place among the numeric ones. New rows are meant to lie past its end.
    """

    low: np.ndarray
    high: np.ndarray
    blank: np.ndarray
    trending: tuple[str, ...]
    time_place: int | None = None

    @classmethod
    def of(cls, table: Table, encoder: Encoder, trending: tuple[str, ...], time_place: int | None = None) -> "Ranges":
        numbers = encoder.fenced(table)
        low = np.nan_to_num(np.fmin.reduce(numbers, axis=0))
        high = np.nan_to_num(np.fmax.reduce(numbers, axis=0))
        return cls(low, high, blank_cells(table, numbers).mean(axis=0), trending, time_place)

    def applied_to(self, encoder: Encoder, takes_slips_as_missing: bool) -> Encoder:
        """The encoder for new rows, which knows the time column and what a slip is."""
        spans = Spans.between(self.low, self.high, self.time_place) if takes_slips_as_missing else None
        return replace(encoder, spans=spans, time_place=self.time_place)


class Watch:
    """Counts the cells that training did not prepare a model for, over any number of chunks, and then warns once."""

    def __init__(self, schema: Schema, encoder: Encoder, ranges: Ranges | None, unread: frozenset[str]) -> None:
        self._schema = schema
        self._encoder = encoder
        self._ranges = ranges
        self._unread = unread
        self._rows = 0
        self.unseen = Counter[str]()
        width = 0 if ranges is None else len(ranges.low)
        self._blanks = np.zeros(0 if ranges is None else len(ranges.blank), int)
        self._outside = np.zeros(width, int)
        self._far = np.zeros(width, int)
        self._slips = np.zeros(width, int)
        self._later = np.zeros(width, int)
        self._least = np.full(width, np.nan)
        self._most = np.full(width, np.nan)

    def see(self, table: Table) -> None:
        """Counts a chunk's cells that are missing or outside the training ranges."""
        ranges = self._ranges
        if ranges is None or not len(table):
            return
        numbers = table.numbers()
        if self._encoder.fences or ranges.time_place is not None:
            numbers = numbers.copy()
        if ranges.time_place is not None:
            _bring_back_later_times(numbers[:, ranges.time_place], ranges)
        for place, fence in self._encoder.fences.items():
            numbers[np.isin(numbers[:, place], fence.stand_ins), place] = np.nan
        if self._encoder.spans is not None:
            self._slips += self._encoder.spans.slips(numbers).sum(axis=0)
        self._rows += len(table)
        self._blanks += blank_cells(table, numbers).sum(axis=0)
        self._outside += ((numbers < ranges.low) | (numbers > ranges.high)).sum(axis=0)
        least = np.fmin.reduce(numbers, axis=0)
        most = np.fmax.reduce(numbers, axis=0)
        self._least = np.fmin(self._least, least)
        self._most = np.fmax(self._most, most)
        widths = ranges.high - ranges.low
        low = ranges.low - _FAR * widths
        high = ranges.high + _FAR * widths
        places = np.flatnonzero((least < low) | (most > high))
        self._far[places] += ((numbers[:, places] < low[places]) | (numbers[:, places] > high[places])).sum(axis=0)
        for name in ranges.trending:
            place = self._schema.numeric_places[name]
            self._later[place] += np.count_nonzero(numbers[:, place] > ranges.high[place] + _LATER * widths[place])

    def warn(self) -> None:
        """Names the columns in which the rows so far are unlike the training rows, but none that is unread."""
        quiet = self._unread | {levels.column for levels in self._encoder.levels if levels.hidden_rows}
        if counts := ", ".join(f"{n:,} in {quoted(name)}" for name, n in self.unseen.items() if name not in quiet):
            warn(f"Categories not seen in training are treated as rare ones: {counts}.")
        if self._ranges is None or not self._rows:
            return
        faults = (
            self._shrunk()
            | self._emptier(self._ranges)
            | self._timeless(self._ranges)
            | self._out_of_range(self._ranges)
        )
        faults = {name: fault for name, fault in faults.items() if name not in {*self._unread, self._schema.exposure}}
        for fault in list(faults.values())[:_NAMED_COLUMNS]:
            warn(fault)
        if others := list(faults)[_NAMED_COLUMNS:]:
            warn(f"The values of {listed(others)} are unlike those of the training rows too.")

    def _shrunk(self) -> dict[str, str]:
        """A warning for each column whose values are all far smaller than in training.

        A fraction for a percentage, or zeros for gaps, may stay within the training range.
        """
        encoder = self._encoder
        largest = np.maximum(np.abs(self._least), np.abs(self._most))
        is_column = encoder.kept < len(largest)  # and not a wave
        places = encoder.kept[is_column]
        medians = encoder.fill[is_column]
        has_shrunk = largest[places] < np.abs(medians) / _SMALLER
        has_shrunk &= (self._rows - self._blanks[places] >= _FEWEST_TO_COMPARE) & (np.abs(medians) != 1)  # no flag
        names = self._schema.numeric
        return {
            names[place]: f"Column {quoted(names[place])} is at most {largest[place]:.6g} in these rows, where "
            f"its training median was {median:.6g}. Check its unit, and that it was filled."
            for place, median in zip(places[has_shrunk], medians[has_shrunk], strict=True)
        }

    def _emptier(self, ranges: Ranges) -> dict[str, str]:
        shares = self._blanks / self._rows
        noise = _STANDARD_ERRORS * _LARGEST_DEVIATION / np.sqrt(self._rows)
        has_risen = shares - ranges.blank > max(_EMPTIER, noise)
        is_newly_empty = (shares == 1) & (ranges.blank**self._rows < _UNLIKELY)
        names = self._schema.numeric + self._schema.categories + self._schema.strings
        return {
            names[place]: f"Column {quoted(names[place])} is missing in {shares[place]:.0%} of these rows, and was in "
            f"{ranges.blank[place]:.0%} of the training rows. Check that it was filled, and is spelled as it was."
            for place in np.flatnonzero((has_risen | is_newly_empty) & (self._blanks >= _FEWEST_BLANKS))
        }

    def _timeless(self, ranges: Ranges) -> dict[str, str]:
        if ranges.time_place is None or not self._blanks[ranges.time_place]:
            return {}
        name = self._schema.numeric[ranges.time_place]
        rows = counted(int(self._blanks[ranges.time_place]), "row")
        (time,) = self._encoder.fill[self._encoder.kept == ranges.time_place]
        stand_in = shown_number(float(time), name in self._schema.dates)
        return {name: f"The time column {quoted(name)} is missing in {rows}: {stand_in} stands in."}

    def _out_of_range(self, ranges: Ranges) -> dict[str, str]:
        names = self._schema.numeric
        dates = self._schema.dates
        filled = self._rows - self._blanks[: len(names)]
        is_above = self._most - ranges.high > ranges.low - self._least
        examples = np.where(is_above, self._most, self._least)
        beyond = np.where(is_above, self._most - ranges.high, ranges.low - self._least)
        may_be_unlike = (self._far + self._slips > 0) | (np.maximum(self._outside, self._later) > filled / 2)
        faults = {}
        for place in np.flatnonzero(may_be_unlike & (ranges.high > ranges.low)):
            name = names[place]
            is_far = self._far[place] >= _FAR_SHARE * filled[place]
            is_absurd = beyond[place] > _ABSURD * (ranges.high[place] - ranges.low[place])
            is_stand_in = self._far[place] > 0 and is_usual_stand_in(float(examples[place]))
            is_mostly_outside = filled[place] >= _FEWEST_TO_COMPARE and self._outside[place] > filled[place] / 2
            is_past_trend = self._later[place] > filled[place] / 2
            is_odd = is_far or is_absurd or is_stand_in or self._slips[place]
            if not (is_odd or is_past_trend or (is_mostly_outside and name not in dates)):
                continue
            example = shown_number(float(examples[place]), name in dates)
            low = shown_number(float(ranges.low[place]), name in dates)
            high = shown_number(float(ranges.high[place]), name in dates)
            advice = "Check its unit, and any stand-in for missing: predictions there are guesses."
            if is_past_trend:
                advice = "The target had a trend along it, which the model may not carry on."
            if self._slips[place]:
                advice = f"{counted(int(self._slips[place]), 'cell')} so far out taken as missing. Check its unit."
            faults[name] = (
                f"Column {quoted(name)} lies outside its training range ({low} to {high}) in "
                f"{counted(int(self._outside[place]), 'row')}, as far as {example}. {advice}"
            )
        return faults


def _bring_back_later_times(times: np.ndarray, ranges: Ranges) -> None:
    """Sets later times to the last of training, in place, unless they are so late that their unit must be another."""
    first = ranges.low[ranges.time_place]
    last = ranges.high[ranges.time_place]
    times[(times > last) & (times <= last + _ABSURD * (last - first))] = last


def blank_cells(table: Table, numbers: np.ndarray) -> np.ndarray:
    """Flags of shape (n_rows, n_columns), in the order of `Ranges.blank`. `numbers` has NaN for what is missing."""
    others = table.schema.categories + table.schema.strings
    blanks = np.isnan(numbers)
    return np.column_stack([blanks, *(table.text(name).codes == 0 for name in others)]) if others else blanks
