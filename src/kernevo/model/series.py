"""What a model keeps of the series that it learned from: where each ends, and its scale."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from kernevo.data.series import places_among
from kernevo.data.timetable import Timetable

#: A stand-in for an infinite time, which a model file cannot hold.
ALWAYS = 1e300
_LEAST_DOUBT_OF_A_SIZE = 0.5  # a standard deviation of the log of a new series' size


@dataclass(frozen=True, eq=False)
class Series:
    """The series of the training rows, with an entry for each in every array. A table with no key is one series.

    Attributes
    ----------
    names : array of shape (n_series, n_key_columns)
        The codes of the series' levels in the key columns.
    ends : array
        Each series' last time. A date is in seconds.
    timetable : Timetable
    sizes : array
        The model predicts multiples of these.
    spreads : array
        The intervals' widths are in proportion to these.
    lives : array of shape (n_series, 2)
        When each series opened and closed. Outside that time its size is 0.
    """

    names: np.ndarray
    ends: np.ndarray
    timetable: Timetable
    sizes: np.ndarray
    spreads: np.ndarray
    lives: np.ndarray

    def __len__(self) -> int:
        return len(self.ends)

    def places_of(self, names: np.ndarray) -> np.ndarray:
        """The index of the series that each row of key codes names, or −1 if training never saw it."""
        if not self.names.size:
            return np.zeros(len(names), int)
        return places_among(list(self.names.T), list(names.T))

    @property
    def usual_size(self) -> float:
        """The median size, which a new series is assumed to have."""
        return float(np.median(self.sizes[self.sizes > 0]))

    def sizes_at(self, places: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The size of each row's series, or 0 if it is closed at that time. A missing time counts as the latest."""
        opens, closes = np.vstack([self.lives, [-ALWAYS, ALWAYS]])[places].T
        times = np.nan_to_num(times, nan=ALWAYS)
        return np.where((times >= opens) & (times <= closes), np.r_[self.sizes, self.usual_size][places], 0.0)

    def spreads_at(self, places: np.ndarray) -> np.ndarray:
        return np.r_[self.spreads, self.spreads.max()][places]

    def ends_at(self, places: np.ndarray) -> np.ndarray:
        return np.r_[self.ends, self.ends.max()][places]

    def doubt_of_size(self, coverage: float) -> float:
        """The factor by which a new series' size may differ from the usual one, judged by the known sizes."""
        logs = np.log(self.sizes[self.sizes > 0] / self.usual_size)
        deviation = max(math.sqrt(logs @ logs * (1 + 1 / len(logs)) / max(len(logs) - 1, 1)), _LEAST_DOUBT_OF_A_SIZE)
        return math.exp(NormalDist().inv_cdf((1 + coverage) / 2) * deviation)
