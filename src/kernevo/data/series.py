"""Rows that belong to many series, which are worked on one series at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

# A sample of whole series has at most so many rows, unless that would leave fewer than so many series.
_ROWS_OF_SERIES = 8_000
_FEWEST_SERIES = 8


@dataclass(frozen=True, eq=False)
class SeriesRows:
    """Which series each row belongs to.

    `key` has the columns that name a series, and `codes` number each row's series. A series' own terms and noise are
    multiplied by the `amplitudes` of its rows.
    """

    key: tuple[str, ...]
    codes: np.ndarray
    amplitudes: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "SeriesRows":
        return SeriesRows(self.key, self.codes[rows], self.amplitudes[rows])


def joint_codes(columns: Iterable[np.ndarray]) -> np.ndarray:
    """Numbers from 0 for the combinations of these columns' values, in their sorted order."""
    joint = np.zeros(1, np.int64)
    for column in columns:
        distinct, codes = np.unique(column, return_inverse=True)
        joint = np.unique(joint * len(distinct) + codes, return_inverse=True)[1]
    return joint


def places_among(known: Sequence[np.ndarray], wanted: Sequence[np.ndarray]) -> np.ndarray:
    """For each wanted row, the place of the first known one with the same value in each column, or −1."""
    count = len(known[0])
    codes = joint_codes(np.concatenate(pair) for pair in zip(known, wanted, strict=True))
    places = np.full(codes.max(initial=0) + 1, -1)
    distinct, firsts = np.unique(codes[:count], return_index=True)
    places[distinct] = firsts
    return places[codes[count:]]


def places_within(codes: np.ndarray) -> np.ndarray:
    """For each row, how many earlier rows have its code."""
    order = np.argsort(codes, kind="stable")
    places = np.empty(len(codes), int)
    places[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return places


def rows_by_code(codes: np.ndarray) -> dict[int, np.ndarray]:
    """The places of each code's rows, in their order."""
    order = np.argsort(codes, kind="stable")
    distinct, firsts = np.unique(codes[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False))


def some_series(codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """All the rows of a few series, drawn in proportion to their lengths."""
    lengths = np.bincount(codes)
    order = rng.choice(len(lengths), np.count_nonzero(lengths), replace=False, p=lengths / lengths.sum())
    count = max(np.count_nonzero(np.cumsum(lengths[order]) <= _ROWS_OF_SERIES), _FEWEST_SERIES)
    return np.flatnonzero(np.isin(codes, order[:count]))


def means_by_code(values: np.ndarray, codes: np.ndarray, count: int = 0) -> np.ndarray:
    """The mean of the values for each code from 0. A code with no row has the mean 0."""
    return np.asarray(np.bincount(codes, values, count) / np.maximum(np.bincount(codes, minlength=count), 1))


def centred_by_code(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each value less the mean of those with its code."""
    return np.asarray(values - means_by_code(values, codes)[codes])
