"""Finds numeric targets that are slips, such as typing errors. Far targets that recur or are explained are kept."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from kernevo.data.distinct import distinct_rows
from kernevo.data.times import SECONDS_A_DAY, day_of_month, day_of_year
from kernevo.tables.checks.repeats import cells_of
from kernevo.tables.encoding.encoder import is_wide
from kernevo.tables.encoding.outliers import FEWEST_ROWS, TARGET_RATIO, fence_of
from kernevo.tables.labelled import Dataset

#: Far values are a kind of row, not slips, if another column singles them out with a chance below this.
_COINCIDENCE = 0.01
#: Up to this share of far targets gets a warning: they may be in another unit, or be a second kind of row.
_SECOND_SCALE_SHARE = 0.3
_SECOND_SCALE_RATIO = 10.0
_LEAST_CODE = 9_999  # a smaller run of nines that a column explains is more likely a price than a stand-in
_LEAST_SHARE_OF_KIND = 1 / 3  # of the rows that those columns single out
_SKEWNESS_OF_AN_AMOUNT = 0.7
# With more large targets than these, they are a tail and not slips.
_MOST_SLIPS = 3
_MOST_SLIPS_IF_NOT_SKEWED = 9
_MOST_SHARE_OF_SLIPS = 0.01
_LEFT_BY_A_UNIT = 0.5  # of the spread of some far targets, once the columns have explained what they can
_SKEWED = 3.0  # the largest target over the median, from which a slip could hide in the tail
_TAIL = 0.9  # the quantile above which a slip does harm
_MOST_LEVELS = 12
_MOST_COLUMNS = 100


def outlying_targets(dataset: Dataset) -> np.ndarray:
    """Flags the few targets that lie beyond a gap, either as they are or relative to what the columns predict."""
    y = dataset.numeric_targets()
    fence = fence_of(y, TARGET_RATIO)
    is_outlier = np.zeros(len(y), bool) if fence is None else fence.excludes(y)
    is_code = fence is not None and any(not 0 < value < _LEAST_CODE for value in fence.stand_ins)
    if fence and not is_code and _are_explained(dataset, is_outlier):
        return np.zeros(len(y), bool)
    is_hidden = _hidden_in_the_tail(dataset, np.where(is_outlier, np.nan, y))
    if is_hidden.any() and not _are_explained(dataset, is_hidden):
        is_outlier |= is_hidden
    if not is_outlier.any() or y[~is_outlier].min() < 0:
        return is_outlier
    is_large = is_outlier & (y > np.median(y)) & ~np.isin(y, fence.stand_ins if fence else ())
    if _is_a_tail(int(is_large.sum()), y[~is_outlier]) and not _are_in_another_unit(dataset, is_large):
        return is_outlier & ~is_large
    return is_outlier & ~(is_large & _have_usual_rates(dataset, ~is_outlier))


def _is_a_tail(count: int, others: np.ndarray) -> bool:
    """Whether `count` large targets are more likely a real tail than slips. A skewed target needs fewer."""
    deviations = others - others.mean()
    if np.mean(deviations**3) > _SKEWNESS_OF_AN_AMOUNT * np.mean(deviations**2) ** 1.5:
        return count > _MOST_SLIPS
    return count > max(_MOST_SLIPS_IF_NOT_SKEWED, _MOST_SHARE_OF_SLIPS * len(others))


def _are_in_another_unit(dataset: Dataset, is_large: np.ndarray) -> bool:
    """Whether the large targets follow the columns as the others do, up to one factor. A real tail does not."""
    y = dataset.numeric_targets()
    rows = np.flatnonzero(y > 0)
    if is_wide(dataset.table) or len(rows) - is_large.sum() < FEWEST_ROWS:
        return False
    ratios = y[rows] / _expected(dataset[rows], y[rows], ~is_large[rows])
    return bool(np.log(ratios[is_large[rows]]).std() < _LEFT_BY_A_UNIT * np.log(y[is_large]).std())


def _have_usual_rates(dataset: Dataset, is_sound: np.ndarray) -> np.ndarray:
    """Flags the rows whose targets are no larger than their exposures lead one to expect."""
    if dataset.table.schema.exposure is None:
        return np.zeros(len(dataset), bool)
    rates = dataset.as_rates()
    return np.asarray(rates.y <= TARGET_RATIO * np.average(rates.y[is_sound], weights=rates.weight[is_sound]))


def on_a_second_scale(dataset: Dataset) -> np.ndarray:
    """Flags a minority of targets, more than a few, that lie far from the rest for no reason that a column gives."""
    y = dataset.numeric_targets()
    fence = fence_of(y, _SECOND_SCALE_RATIO, share=_SECOND_SCALE_SHARE)
    if fence is None or _are_explained(dataset, fence.excludes(y)):
        return np.zeros(len(y), bool)
    return fence.excludes(y) & ~_have_usual_rates(dataset, ~fence.excludes(y))


def stand_apart(dataset: Dataset, is_flagged: np.ndarray, targets: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Flags the columns of the matrix `others` in which the flagged rows lie closer together than by chance."""
    rows = np.flatnonzero(is_flagged)
    rows = rows[distinct_rows(cells_of(dataset.table[rows]), [targets[rows]])[0]]  # copies count once
    count = len(rows)
    if count < 2:
        return np.zeros(others.shape[1], bool)
    low = others[rows].min(axis=0)
    high = others[rows].max(axis=0)
    share_between = ((others >= low) & (others <= high)).mean(axis=0)
    chance = np.where(low == high, share_between**count, count * share_between ** (count - 1))
    return np.asarray(chance * others.shape[1] < _COINCIDENCE)


def _are_explained(dataset: Dataset, is_flagged: np.ndarray) -> bool:
    """Whether some columns single the flagged rows out, and few other rows with them.

    Gaps explain nothing. Nor do dates and counters, since slips that were made on the same day are slips still.
    """
    table = dataset.table
    if is_wide(table):
        return False
    cells = np.column_stack([cells_of(table), *_calendar_days(dataset, is_flagged)])
    is_telling = stand_apart(dataset, is_flagged, dataset.numeric_targets(), cells)
    is_telling &= np.isfinite(cells[is_flagged]).all(axis=0)
    for place in np.flatnonzero(is_telling[: len(table.schema.numeric)]):
        values = cells[:, place]
        counts_off = (values[1:] >= values[:-1]).all() and not (values[np.isfinite(values)] % 1).any()
        if table.schema.numeric[place] in table.schema.dates or (counts_off and len(np.unique(values)) >= FEWEST_ROWS):
            is_telling[place] = False
    telling = cells[:, is_telling]
    is_alike = (telling >= telling[is_flagged].min(axis=0)) & (telling <= telling[is_flagged].max(axis=0))
    return bool(is_telling.any() and is_flagged.sum() >= _LEAST_SHARE_OF_KIND * is_alike.all(axis=1).sum())


def _calendar_days(dataset: Dataset, is_flagged: np.ndarray) -> list[np.ndarray]:
    """Each row's day of the week, month and year, where the flagged rows are on several dates and share that day."""
    times = dataset.splitting.times
    if times is None or dataset.time_column is None or not dataset.time_column.is_date:
        return []
    days = times / SECONDS_A_DAY
    do_recur = np.ptp(np.floor(days[is_flagged])) > 0
    return [
        each
        for each in (np.floor(days) % 7, day_of_month(days), day_of_year(days))
        if do_recur and not np.ptp(each[is_flagged])
    ]


def _hidden_in_the_tail(dataset: Dataset, y: np.ndarray) -> np.ndarray:
    """Flags slips that a skewed target's tail hides, such as a price in cents.

    Such a slip leaves no gap among the targets, but it does among the ratios of target to expected value.
    """
    is_hidden = np.zeros(len(y), bool)
    rows = np.flatnonzero(y > 0)
    if is_wide(dataset.table) or len(rows) < FEWEST_ROWS or y[rows].max() < _SKEWED * np.median(y[rows]):
        return is_hidden
    y = y[rows]
    ratios = y / _expected(dataset[rows], y, np.ones(len(y), bool))
    fence = fence_of(ratios, TARGET_RATIO)
    if fence and ratios[y.argmax()] > fence.high:
        is_hidden[rows] = (ratios > fence.high) & (y > np.quantile(y, _TAIL))
    return is_hidden


def _expected(dataset: Dataset, y: np.ndarray, is_sound: np.ndarray) -> np.ndarray:
    """A ridge regression of log y on the columns' normal scores and levels, fitted again without its worst misses."""
    table = dataset.table
    numbers = table.numbers()[:, :_MOST_COLUMNS]
    ranks = rankdata(numbers, axis=0, nan_policy="omit")
    columns = [np.nan_to_num(ndtri(ranks / (1 + np.isfinite(ranks).sum(axis=0))))]
    for column in table.schema.used[:_MOST_COLUMNS]:
        if column.type == "category":
            codes = table.text(column.name).codes
            columns.append(codes[:, None] == np.argsort(-np.bincount(codes), kind="stable")[:_MOST_LEVELS])
    design = np.hstack(columns)
    logs = np.log(y)
    is_kept = is_sound
    for _ in range(2):
        centred = design - design[is_kept].mean(axis=0)
        gram = centred[is_kept].T @ centred[is_kept] + np.eye(design.shape[1])
        fitted = logs[is_kept].mean() + centred @ np.linalg.solve(gram, centred[is_kept].T @ logs[is_kept])
        is_kept = is_sound & (logs - fitted <= np.quantile((logs - fitted)[is_sound], _TAIL))
    return np.asarray(np.exp(fitted))
