"""The transform under which a series' steps depend least on its level, by their likelihood under Laplace's law."""

import numpy as np

from kernevo.data.series import means_by_code
from kernevo.model.transforms import Transform
from kernevo.tables.labelled import Dataset

_LOWEST_LEVEL = 0.05  # of a series' mean, where it has zeros
#: In log likelihood for each step. What many series share is nearly always a factor.
_HEAD_START_OF_LOGS = 0.05
_CLEAR_GAIN = 5.0  # in log likelihood


def steadiest_transform(dataset: Dataset) -> Transform | None:
    """For many series, in order of series and time."""
    losses = _losses(dataset)
    if Transform.LOG in losses:
        losses[Transform.LOG] -= _HEAD_START_OF_LOGS * len(dataset)
    return min(losses, key=losses.__getitem__)


def grows_in_proportion(dataset: Dataset) -> bool:
    """Whether the log is clearly the steadiest, for one positive series in order of time."""
    losses = _losses(dataset)
    return losses[Transform.LOG] < min(losses[Transform.SQRT], losses[None] - _CLEAR_GAIN)


def _losses(dataset: Dataset) -> dict[Transform | None, float]:
    """The negative log likelihood of the steps under each transform that takes the targets."""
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
