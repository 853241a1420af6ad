"""Tables to rows of numbers: filled and scaled numbers, flags for missing values, then one column for each level."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from kernevo import limits
from kernevo.data.features import Features, Rows, is_sparse
from kernevo.data.times import SECONDS_A_DAY, SECONDS_A_YEAR
from kernevo.errors import InputError, quoted
from kernevo.strings.encoders import TextEncoder
from kernevo.tables.columns.categories import MOST_LEVELS
from kernevo.tables.columns.schema import Schema, Table
from kernevo.tables.columns.zones import has_changes, in_local_time
from kernevo.tables.encoding.blocks import EncodedBlocks
from kernevo.tables.encoding.levels import Levels, flag_places, level_codes, levels_of
from kernevo.tables.encoding.outliers import Fence, Spans
from kernevo.tables.encoding.summaries import summaries

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: "standard" scales every number; "unit" leaves a table that lies in [−1, 1] as given; "mixed" does so too, leaves any
#: 0/1 column as given, and flags missing numbers.
Preparation: TypeAlias = Literal["standard", "unit", "mixed"]

_DAY = float(SECONDS_A_DAY)  # a model file has periods as floats
_WEEK = 7 * _DAY
_ROUNDING = 4e-16  # a column that varies by less, over its size, is constant; one that varies at 1e-12 is not
_LARGEST = 1e150  # so that it can be squared
_FEWEST_FLAGS = 2
_BLOCK_COLUMNS = 128  # so that the copies of a wide table stay in the processor's cache
_NO_COLUMNS = "No column is left to learn from: each is constant, empty or an identifier."
_IF_STRINGS = " If one holds text, molecules or sequences, say so with --text, --smiles, --sequence or column_types."


@dataclass(frozen=True)
class Wave:
    """sin(2π·seconds / period + phase): where a date falls in the day, the week or the year."""

    column: str
    period: float
    phase: float

    def __call__(self, seconds: np.ndarray) -> np.ndarray:
        return np.sin(seconds * (2 * np.pi / self.period) + self.phase)


@dataclass(frozen=True, eq=False)
class Encoder:
    """Encodes a table's rows as `Features`.

    `kept` and `flagged` index the numeric columns followed by the waves. The other arrays follow `kept`.

    `fences` are keyed by place among the numeric columns. A value beyond its column's fence is missing, and so is
    one far outside `spans`. At the `time_place` the fill stands for a missing time, even in a derived column.
    The column of dates that is named as `local_time` is read by its zone's clock, which daily cycles follow.
    A model that compares text by its meaning has the `text_encoder` that its vectors came from.
    """

    kept: np.ndarray
    fill: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    flagged: np.ndarray
    waves: tuple[Wave, ...] = ()
    levels: tuple[Levels, ...] = ()
    sparse: bool = False
    fences: Mapping[int, Fence] = field(default_factory=dict)
    spans: Spans | None = None
    time_place: int | None = None
    local_time: str | None = None
    text_encoder: TextEncoder | None = None

    @classmethod
    def fit(
        cls,
        table: Table,
        preparation: Preparation,
        weight: np.ndarray,
        fences: Mapping[int, Fence] | None = None,
        unflagged: Collection[str] = (),
        time: str | None = None,
    ) -> "Encoder":
        """Learns each column's fill value, scale and levels from weighted training rows.

        The `unflagged` categories are told apart by their codes, and so get as few flags as can be.
        """
        fences = fences or {}
        if is_wide(table):
            return cls._fit_sparse(_sparse_within(table.data, fences), fences, table.schema.exposure_place)
        waves = tuple(wave for name in table.schema.dates for wave in _waves(table, name, fences))
        levels = tuple(
            levels_of(table, name, weight, _FEWEST_FLAGS if name in unflagged else MOST_LEVELS)
            for name in table.schema.categories
        )
        local_time = time if time in table.schema.dates and has_changes(table.schema.column(time).zone) else None
        numbers = _numbers(table, waves, _fenced(table, fences), local_time)
        fill, centre, scale, low, high, is_binary = summaries(numbers, weight)
        kept = np.flatnonzero((high - low > _ROUNDING * np.maximum(abs(low), abs(high))) & (scale > 0))
        kept = kept[kept != table.schema.exposure_place]
        is_unit = preparation != "standard" and bool((low[kept] >= -1).all() and (high[kept] <= 1).all())
        as_given = is_unit | ((is_binary > 0) & (preparation == "mixed"))
        if is_unit and preparation == "unit" and kept.size:
            # The papers' kernels are not shift-invariant, so a constant column counts.
            kept = np.flatnonzero(np.arange(len(low)) != table.schema.exposure_place)
        gaps = np.isnan(numbers[:, : numbers.shape[1] - len(waves)])
        flagged = np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0) & (preparation == "mixed"))
        centre = np.where(as_given, 0, centre)
        scale = np.where(as_given, 1, scale)
        encoder = cls(
            kept, fill[kept], centre[kept], scale[kept], flagged, waves, levels, fences=fences, local_time=local_time
        )
        if not encoder.width and not any(len(table.text(name).values) > 1 for name in table.schema.strings):
            has_identifiers = any(column.type == "identifier" for column in table.schema.columns)
            raise InputError(_NO_COLUMNS + _IF_STRINGS if has_identifiers else _NO_COLUMNS)
        if encoder.width > limits.TABLE_COLUMNS:
            raise InputError(f"The table encodes to {encoder.width:,} columns; the limit is {limits.TABLE_COLUMNS:,}.")
        return encoder

    @classmethod
    def _fit_sparse(cls, data: "csr_array", fences: Mapping[int, Fence], exposure_place: int | None) -> "Encoder":
        """Centring would fill the matrix, so columns are only scaled into [−1, 1], if they are not there already."""
        kept, column = np.unique(data.indices, return_inverse=True)
        largest = np.zeros(len(kept))
        np.fmax.at(largest, column, np.abs(data.data))
        kept, largest = kept[kept != exposure_place], largest[kept != exposure_place]
        if not kept.size:
            raise InputError(_NO_COLUMNS)
        scale = np.where(largest > 0, largest, 1) if largest.max() > 1 else np.ones(len(kept))
        fill = np.zeros(len(kept))
        centre = np.zeros(len(kept))
        return cls(kept.astype(int), fill, centre, scale, flagged=np.empty(0, int), sparse=True, fences=fences)

    @cached_property
    def width(self) -> int:
        return len(self.kept) + len(self.flagged) + sum(levels.width for levels in self.levels)

    def origins(self, schema: Schema) -> np.ndarray:
        """For each encoded column, the place of the column that it came from."""
        if not schema.columns:
            return np.r_[self.kept, self.flagged]
        place = schema.places
        sources = np.array([place[name] for name in schema.numeric + [wave.column for wave in self.waves]], dtype=int)
        categories = [place[levels.column] for levels in self.levels for _ in range(levels.width)]
        return np.r_[sources[self.kept], sources[self.flagged], categories].astype(int)

    def blocks(self, schema: Schema) -> EncodedBlocks:
        return EncodedBlocks(schema, self.kept, self.centre, self.scale, self.flagged, self.levels, self.text_encoder)

    def __call__(self, table: Table, unseen: Counter[str] | None = None) -> Features:
        """The encoded rows. Cells with a level that training never saw are counted in `unseen`."""
        codes = self.codes(table, unseen)
        blocks = self.blocks(table.schema)
        if self.sparse:
            return Features(self._sparse_rows(_sparse_within(table.data, self.fences)), blocks)
        numbers = _numbers(table, self.waves, self.fenced(table), self.local_time)
        return self.features(numbers, codes, blocks, _strings(table))

    def codes(self, table: Table, unseen: Counter[str] | None = None) -> np.ndarray:
        """The codes of the categories' levels, in shape (n_rows, n_categories)."""
        codes = np.empty((len(table), len(self.levels)), np.int32)
        for place, levels in enumerate(self.levels):
            codes[:, place], unseen_count = level_codes(table, levels)
            if unseen is not None and unseen_count:
                unseen[levels.column] += unseen_count
        return codes

    def key_codes(self, table: Table) -> np.ndarray:
        """The level codes of the columns that name a row's series, in shape (n_rows, n_key_columns)."""
        key = [level_codes(table, levels)[0] for levels in self.levels if levels.column in table.schema.series]
        return np.array(key, np.int64).reshape(len(key), len(table)).T

    def features(
        self, numbers: np.ndarray, codes: np.ndarray, blocks: EncodedBlocks, strings: np.ndarray | None = None
    ) -> Features:
        """The dense rows, from the numeric columns followed by the waves, and from the categories' codes."""
        rows = np.zeros((len(numbers), self.width))
        gaps = np.zeros(rows.shape, bool)
        for first in range(0, len(self.kept), _BLOCK_COLUMNS):
            block = slice(first, min(first + _BLOCK_COLUMNS, len(self.kept)))
            values = numbers[:, self.kept[block]]
            is_missing = np.isnan(values)
            gaps[:, block] = is_missing & self.leaves_gaps[block]
            np.copyto(values, self.fill[block], where=is_missing)
            values -= self.centre[block]
            np.divide(values, self.scale[block], out=rows[:, block])
        start = len(self.kept) + len(self.flagged)
        rows[:, len(self.kept) : start] = np.isnan(numbers[:, self.flagged])
        n_kept, widths = self._level_counts
        places = flag_places(codes, n_kept)
        placed = np.nonzero(places < widths)
        rows[placed[0], (start + np.cumsum(widths) - widths + places)[placed]] = 1
        return Features(rows, blocks, codes if self.levels else None, strings, gaps if gaps.any() else None)

    @cached_property
    def leaves_gaps(self) -> np.ndarray:
        """Flags the kept columns whose missing values make a derived column missing."""
        return np.asarray(self.kept != self.time_place)

    @cached_property
    def _level_counts(self) -> np.ndarray:
        """The number of kept levels, and the number of encoded columns, of each category."""
        return np.array([[len(each.kept) for each in self.levels], [each.width for each in self.levels]], int)

    def fenced(self, table: Table) -> np.ndarray:
        """The numeric columns, dense, with NaN for each value that is missing or counts as missing."""
        numbers = _fenced(table, self.fences)
        if self.spans is not None and (is_slip := self.spans.slips(numbers)).any():
            return np.where(is_slip, np.nan, numbers)
        return numbers

    def _sparse_rows(self, data: Rows) -> Rows:
        from scipy import sparse

        rows = sparse.csr_array(data)[:, self.kept]
        if np.isinf(rows.data).any():
            raise InputError("X contains an infinite value.")
        rows.data = np.nan_to_num(rows.data) / self.scale[rows.indices]
        return rows


def is_wide(table: Table) -> bool:
    """Whether the rows stay sparse."""
    return is_sparse(table.data) and table.schema.width > limits.WIDE


def _strings(table: Table) -> np.ndarray | None:
    texts = [table.text(name) for name in table.schema.strings]
    return np.column_stack([np.array(text.values, object)[text.codes] for text in texts]) if texts else None


def _fenced(table: Table, fences: Mapping[int, Fence]) -> np.ndarray:
    numbers = table.numbers().copy() if fences else table.numbers()
    for place, fence in fences.items():
        numbers[fence.excludes(numbers[:, place]), place] = np.nan
    return numbers


def _numbers(table: Table, waves: tuple[Wave, ...], numbers: np.ndarray, local_time: str | None) -> np.ndarray:
    if local_time:
        numbers = numbers.copy()
        times = numbers[:, table.schema.numeric_places[local_time]]
        times[~np.isnan(times)] = in_local_time(times[~np.isnan(times)], table.schema.column(local_time).zone)
    if waves:
        places = table.schema.numeric_places
        numbers = np.column_stack([numbers, *(wave(numbers[:, places[wave.column]]) for wave in waves)])
    if max(np.fmax.reduce(numbers, None, initial=0), -np.fmin.reduce(numbers, None, initial=0)) > _LARGEST:
        row, column = np.argwhere(np.abs(numbers) > _LARGEST)[0]
        raise InputError(
            f"Column {quoted(table.schema.numeric[column])} has an infinite or huge value ({numbers[row, column]}). "
            "Leave the cell empty (NaN) if the value is unknown."
        )
    return np.asarray(numbers)


def _sparse_within(matrix: "csr_array", fences: Mapping[int, Fence]) -> "csr_array":
    """The matrix with 0, which is how a sparse one lacks a value, for each value beyond its column's fence."""
    if not fences:
        return matrix
    from scipy import sparse

    matrix = sparse.csr_array(matrix, copy=True)
    for place, fence in fences.items():
        matrix.data[(matrix.indices == place) & fence.excludes(matrix.data)] = 0
    return matrix


def _waves(table: Table, name: str, fences: Mapping[int, Fence]) -> list[Wave]:
    seconds = table.column(name)
    fence = fences.get(table.schema.numeric_places[name], Fence())
    known = seconds[~np.isnan(seconds) & ~fence.excludes(seconds)]
    if not known.size:
        return []
    span = np.ptp(known)
    wanted = {
        _DAY: np.ptp(known % _DAY) > 0,
        _WEEK: span > 2 * _WEEK and np.ptp(known % _WEEK) > 0,
        SECONDS_A_YEAR: span > SECONDS_A_YEAR,
    }
    return [Wave(name, period, phase) for period in wanted if wanted[period] for phase in (0.0, np.pi / 2)]
