"""Values that lie far from all the others of their column: slips of unit or of the hand, and stand-ins for missing.

A heavy tail thins out by steps, and a slip lies beyond a gap. So a value is judged by the gap below it, against the
steps of the tail that remains. Distinct values are compared, so that a stand-in counts once however often it is used.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kernevo.data.features import Rows, SparseRows, is_sparse

#: How many times as far from the middle as any other value an outlier lies. Ranks shield a fit from a column's mild
#: outliers, and nothing shields it from the target's.
COLUMN_RATIO = 30.0
TARGET_RATIO = 4.0
_WEIGHT_RATIO = 20.0
_NINES_RATIO = 2.5
_ABSURD_RATIO = 1000.0  # one value so far out is a stand-in, in however many rows

FEWEST_ROWS = 20
_FEW_VALUES = 3  # up to so many outliers count as few, however small the table
_FEW_SHARE = 0.05
_FEWEST_BESIDE_A_STAND_IN = 4  # a common stand-in needs so many other distinct values in its column
_LEAST_TAIL_VALUES = 4
_TAIL_VALUES = 20
_TAIL_DIVISOR = 5  # the tail is the outer fifth of the values, within those two bounds
_TAIL_STEPS = 6.0  # a Pareto tail leaves a gap of so many typical steps once in 200 samples
_SMALLEST_HARMFUL_WEIGHT = 0.1  # of all the weight
_LAST_SECOND = 1e12  # beyond the year 9999
_FEWEST_DISTINCT = 3  # a middle, an outlier, and a value to compare it with
_BLOCK_CELLS = 2**22  # sorted at a time, which bounds the memory
# The quick look passes a column with a gap of so many interquartile ranges, or of such a share of its whole range.
_GAP_IN_QUARTILE_RANGES = 1.5
_GAP_SHARE_OF_RANGE = 0.25
_MILDEST_NEGATIVE_STAND_IN = -99
_INTEGER_ENDS = (-(2**15), 2**15 - 1, 2**16 - 1, -(2**31), 2**31 - 1, 2**32 - 1)
#: Those that new rows are searched for. 99 is too often a real value.
STAND_INS = (-99, -999, -9_999, -99_999, 999, 9_999, 99_999, 999_999, *_INTEGER_ENDS)
_NINES = re.compile(r"-?9{2,}(?:\.9+)?|-?9{2,}8")


@dataclass(frozen=True)
class Fence:
    """Values below `low` or above `high` are outliers. `stand_ins` are those of them that stand for missing."""

    low: float = -np.inf
    high: float = np.inf
    stand_ins: tuple[float, ...] = ()

    def excludes(self, values: np.ndarray) -> np.ndarray:
        return (values < self.low) | (values > self.high)


@dataclass(frozen=True, eq=False)
class Spans:
    """The middle of each numeric column's training range, and the `radius` from there to its ends.

    A new cell is a slip if it would have been an outlier among the training rows. A column with a radius of 0 has no
    slips.
    """

    middle: np.ndarray
    radius: np.ndarray

    @classmethod
    def between(cls, low: np.ndarray, high: np.ndarray, time_place: int | None) -> "Spans":
        """Builds the spans from the columns' ends. The time column has no slips, since new rows come later."""
        return cls(low / 2 + high / 2, np.where(np.arange(len(low)) == time_place, 0, high / 2 - low / 2))

    def reach(self, of_stand_ins: bool = False) -> np.ndarray:
        return np.where(self.radius > 0, (_NINES_RATIO if of_stand_ins else COLUMN_RATIO) * self.radius, np.inf)

    def slips(self, numbers: np.ndarray) -> np.ndarray:
        """Flags the slips among the numbers, in their shape (n_rows, n_numeric)."""
        near = self.reach(of_stand_ins=True)
        highest = np.fmax.reduce(numbers, axis=0, initial=-np.inf)
        lowest = np.fmin.reduce(numbers, axis=0, initial=np.inf)
        places = np.flatnonzero((highest - self.middle > near) | (self.middle - lowest > near))
        is_slip = np.zeros_like(numbers, bool)
        if len(places):  # most columns of a wide table have none
            distances = np.abs(numbers[:, places] - self.middle[places])
            is_stand_in = (distances > near[places]) & np.isin(numbers[:, places], STAND_INS)
            is_slip[:, places] = is_stand_in | (distances > self.reach()[places])
        return is_slip


def fence_of(values: np.ndarray, least_ratio: float, is_date: bool = False, share: float = _FEW_SHARE) -> Fence | None:
    """The fence between a column's outliers, in at most `share` of the rows, and the rest; or None if it has none."""
    known = values[~np.isnan(values)]
    distinct, counts = np.unique(known, return_counts=True)
    if len(known) < FEWEST_ROWS or len(distinct) < _FEWEST_DISTINCT:
        return None
    middle = distinct[len(distinct) // 2]
    order = np.argsort(-np.abs(distinct - middle))[:-1]
    outermost = distinct[order]
    distances = np.abs(outermost - middle)

    slips = _beyond_a_gap(distances, least_ratio, _few(len(known), share))
    if counts[order[:slips]].sum() > _few(len(known), share):
        slips = 0
    stand_ins = _count_stand_ins(outermost, distances, is_date)
    is_common = counts[order[:stand_ins]].sum() > _few(len(known))
    if is_common and len(distinct) - stand_ins < _FEWEST_BESIDE_A_STAND_IN:  # it is one of a few tiers
        stand_ins = 0
    far = outermost[: max(slips, stand_ins)]
    if not far.size:
        return _fence_of_lone_negative(distinct)

    reach = np.sqrt(distances[len(far) - 1]) * np.sqrt(distances[len(far)])
    low = middle - reach if far.min() < middle else -np.inf
    high = middle + reach if far.max() > middle else np.inf
    suspects = outermost[:stand_ins]
    is_repeated = counts[order[:stand_ins]] > 1
    is_usual = np.array([is_usual_stand_in(value) for value in suspects], bool)
    return Fence(float(low), float(high), tuple(suspects[is_repeated | is_usual].tolist()))


def heavy_rows(weight: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Flags the few rows whose weights dwarf the rest, unless they are a whole class, which is weighted on purpose."""
    distinct = np.unique(weight)[::-1]
    count = _beyond_a_gap(distinct, _WEIGHT_RATIO, _few(len(weight)))
    is_heavy = weight > distinct[count]
    is_few = len(weight) >= FEWEST_ROWS and is_heavy.sum() <= _few(len(weight))
    is_harmful = weight[is_heavy].sum() > _SMALLEST_HARMFUL_WEIGHT * weight.sum()
    if not (is_few and is_harmful):
        return np.zeros(len(weight), bool)
    return is_heavy & np.isin(strata, strata[~is_heavy])


def columns_with_gaps(numbers: Rows) -> Iterator[tuple[int, np.ndarray]]:
    """Yields the place and values of each column that may have outliers. This quick look spares most the full test."""
    if is_sparse(numbers):
        yield from _sparse_columns_with_gaps(numbers)
        return
    if len(numbers) < FEWEST_ROWS:
        return
    step = max(1, _BLOCK_CELLS // len(numbers))
    for start in range(0, numbers.shape[1], step):
        ordered = np.sort(numbers[:, start : start + step].T, axis=1)  # NaN goes last
        last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
        low, lower_quartile, upper_quartile, high = (
            ordered[np.arange(len(ordered)), last * quarters // 4] for quarters in (0, 1, 3, 4)
        )
        steps = np.diff(ordered, axis=1)
        widest = np.fmax.reduce(steps, axis=1)
        has_three_values = (steps > 0).sum(axis=1) > 1
        quartile_range = upper_quartile - lower_quartile
        has_gap = widest > np.minimum(_GAP_IN_QUARTILE_RANGES * quartile_range, _GAP_SHARE_OF_RANGE * (high - low))
        has_lone_negative = (low <= _MILDEST_NEGATIVE_STAND_IN) & (high > 0) & (low % 1 == 0)
        for place in start + np.flatnonzero((has_gap | has_lone_negative) & has_three_values):
            yield int(place), numbers[:, place]


def shown_number(value: float, is_date: bool, digits: int = 6) -> str:
    """A cell for a message. A date is held as seconds since 1970."""
    if is_date and abs(value) < _LAST_SECOND:
        return str(np.datetime64(round(value), "s")).removesuffix("T00:00:00")
    return f"{value:.{digits}g}"


def _sparse_columns_with_gaps(numbers: SparseRows) -> Iterator[tuple[int, np.ndarray]]:
    """Compares only the stored values, since in a sparse matrix a zero says nothing of a column's scale."""
    by_column = numbers.tocsc()
    for place in np.flatnonzero(np.diff(by_column.indptr) >= FEWEST_ROWS):
        values = by_column.data[by_column.indptr[place] : by_column.indptr[place + 1]]
        sizes = np.abs(values)
        if sizes.max() > COLUMN_RATIO * sizes.min():
            yield int(place), values


def _few(rows: int, share: float = _FEW_SHARE) -> int:
    return max(_FEW_VALUES, int(share * rows))


def _beyond_a_gap(distances: np.ndarray, least_ratio: float, most: int, steps: float = _TAIL_STEPS) -> int:
    """How many of these falling, positive distances lie beyond a gap that the rest of their tail does not explain."""
    logs = np.log(distances[: most + _TAIL_VALUES + 1])
    gaps = -np.diff(logs[: most + 1])
    for count in np.flatnonzero(gaps >= np.log(least_ratio))[::-1] + 1:
        tail_size = np.clip((len(distances) - count) // _TAIL_DIVISOR, _LEAST_TAIL_VALUES, _TAIL_VALUES)
        tail = logs[count : count + 1 + tail_size]
        typical_step = np.mean(tail[:-1] - tail[-1]) if len(tail) > 1 else 0.0  # Hill's estimate of the tail index
        if gaps[count - 1] > steps * typical_step:
            return int(count)
    return 0


def _count_stand_ins(outermost: np.ndarray, distances: np.ndarray, is_date: bool) -> int:
    """How many of the outermost values stand for "unknown", as 9999, 2147483647 and 9999-12-31 do."""
    nines = 0
    while nines < _FEW_VALUES and nines < len(outermost) and is_usual_stand_in(outermost[nines]):
        nines += 1
    are_price_points = all(f"{value:.15g}".endswith("9") for value in outermost[nines : nines + _FEW_VALUES])
    if are_price_points and outermost[0] > 0:
        nines = 0
    ratio = COLUMN_RATIO if is_date else _ABSURD_RATIO
    far_nines = _beyond_a_gap(distances, _NINES_RATIO, most=nines, steps=_TAIL_STEPS / 2)
    absurd = _beyond_a_gap(distances, ratio, most=1)
    return max(far_nines, absurd)


def _fence_of_lone_negative(distinct: np.ndarray) -> Fence | None:
    """A fence that shuts out a stand-in such as −999, however near, among values that are never negative."""
    if distinct[0] < 0 <= distinct[1] and is_usual_stand_in(distinct[0]):
        return Fence(low=float(distinct[0]) / 2, stand_ins=(float(distinct[0]),))
    return None


def is_usual_stand_in(value: float) -> bool:
    """Whether the value is a run of nines, or the limit of an integer type."""
    return value in _INTEGER_ENDS or bool(_NINES.fullmatch(f"{value:.15g}"))
