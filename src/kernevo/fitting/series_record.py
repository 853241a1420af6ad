"""Makes the `Series` that a model keeps of its training rows, for one series or many."""

import numpy as np

from kernevo.data.timetable import Timetable
from kernevo.fitting.series import Scaled, Scales
from kernevo.model.series import ALWAYS, Series
from kernevo.tables.columns.zones import in_local_time
from kernevo.tables.encoding.encoder import Encoder
from kernevo.tables.encoding.levels import series_places
from kernevo.tables.labelled import Dataset


def series_of(scaled: Scaled, given: Dataset, encoder: Encoder, scales: Scales | None) -> Series | None:
    """What a forecast needs to know of a numeric target's rows in time. The `given` rows include any outliers."""
    dataset = scaled.rows
    times = dataset.splitting.times
    if dataset.time_column is None or times is None or dataset.is_classification or not np.ptp(times):
        return None
    codes = dataset.table.series_codes()
    firsts = np.unique(codes, return_index=True)[1]
    count = len(firsts)
    assert given.splitting.times is not None
    ends = _latest(given.splitting.times, series_places(dataset.table, given.table), count)
    zone = dataset.time_column.zone_in(dataset.table.schema)
    timetable = Timetable.of(in_local_time(times, zone), codes, dataset.time_column.is_date)
    lives = np.tile([-ALWAYS, ALWAYS], (count, 1))
    sizes, spreads = np.ones((2, count))
    if scaled.sizes is not None and scaled.is_open is not None and scales is not None:
        learned = len(scales.factors)  # the last series may be of zeros, and so not among those
        sizes[:learned], spreads[:learned] = scales
        sizes *= scaled.sizes
        for side, sign in enumerate((-1, 1)):
            while_open = _latest(sign * times, np.where(scaled.is_open, codes, -1), count)
            is_cut = while_open < _latest(sign * times, codes, count)
            lives[is_cut, side] = sign * while_open[is_cut]
    return Series(encoder.key_codes(dataset.table[firsts]), ends, timetable, sizes, spreads, lives)


def _latest(times: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """The latest time for each code from 0. Rows with the code −1 are passed over."""
    latest = np.full(count + 1, -ALWAYS)
    np.maximum.at(latest, codes, times)
    return latest[:-1]
