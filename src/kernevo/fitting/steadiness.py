"""What a series' own course says of its transform: whether its steps grow with its level, and its growth is steady."""

import numpy as np

from kernevo.data.series import means_by_code
from kernevo.model.transforms import Transform
from kernevo.tables.labelled import Dataset

_LOWEST_LEVEL = 0.05  # where a series is 0, its level is taken as this share of its mean
#: The log is credited with this log likelihood for each step, since what many series share is nearly always a factor.
_HEAD_START_OF_LOGS = 0.05
_STRETCHES = 6
_FEWEST_TIMES_A_STRETCH = 3
_STEADY = 1.4  # the fastest rate over the slowest


def steadiest_transform(dataset: Dataset) -> Transform | None:
    """The transform under which steps depend least on the level. The rows are in order of series and time."""
    losses = _losses(dataset)
    if Transform.LOG in losses:
        losses[Transform.LOG] -= _HEAD_START_OF_LOGS * len(dataset)
    return min(losses, key=losses.__getitem__)


def grows_steadily(times: np.ndarray, y: np.ndarray) -> bool:
    """Whether the targets rise at about one rate from each stretch of time to the next, and not by one amount."""
    if y.min() <= 0 or len(np.unique(times)) < _FEWEST_TIMES_A_STRETCH * _STRETCHES:
        return False
    places = np.argsort(np.argsort(times)) / (len(times) - 1) * (_STRETCHES + 1)
    # Weights that taper keep a season out of the means.
    weights = (1 - np.abs(places - np.arange(1, _STRETCHES + 1)[:, None])).clip(0)
    gaps, rises = (np.diff(weights @ each / weights.sum(axis=1)) for each in (times, np.log(y)))
    if gaps.min() <= 0 or rises.min() <= 0:
        return False
    rates = rises / gaps
    amounts = np.diff(np.exp(np.cumsum(np.r_[0, rises]))) / gaps
    return bool(rates.max() / rates.min() < min(_STEADY, amounts.max() / amounts.min()))


def _losses(dataset: Dataset) -> dict[Transform | None, float]:
    """The negative log likelihood of the steps, by Laplace's law, under each transform that takes the targets."""
    y = dataset.as_rates().numeric_targets()
    codes = dataset.table.series_codes()
    is_step = codes[1:] == codes[:-1]
    is_step &= np.bincount(codes[1:], is_step & (np.diff(y) != 0))[codes[1:]] > 0  # a constant series tells nothing
    steps = np.abs(np.diff(y))[is_step]
    owners = codes[1:][is_step]
    levels = (y[1:] + y[:-1])[is_step] / 2
    levels = np.where(levels > 0, levels, _LOWEST_LEVEL * means_by_code(y, codes)[owners])

    def loss(transform: Transform | None) -> float:
        slopes = transform.inverse_slope(levels) if transform else np.ones(len(levels))
        return float(np.log(slopes * means_by_code(steps / slopes, owners)[owners]).sum())

    return {each: loss(each) for each in (None, *Transform) if each is None or each.takes(y).all()}
