"""Filling a sheet's merged cells with the value that they show."""

from dataclasses import dataclass

import numpy as np

from kernevo.tables.formats.sheets import Merge


@dataclass(frozen=True, eq=False)
class Filling:
    """Where each cell of a sheet takes its value from. Lines count from 1."""

    origins: np.ndarray  # of the sheet's shape: places among its cells, counted column after column
    spanning: set[int]  # the lines on which a value was spread across columns
    banners: set[int]  # the lines that are one merged cell across the table: titles, headings and footnotes


def filling_of(is_filled: np.ndarray, merges: list[Merge]) -> Filling:
    height, width = is_filled.shape
    origins = np.arange(is_filled.size).reshape(is_filled.shape, order="F")
    # Merging a column with an empty neighbour only widens it.
    is_used = is_filled.sum(axis=0) > 0
    fullness = is_filled.sum(axis=1)
    spanning = set()
    banners = set()
    room = is_filled.size  # merges cannot overlap, so they cover no more than this
    for rows, columns in merges:
        top = rows.start
        left = columns.start
        if not (0 <= top < height and 0 <= left < width and is_filled[top, left]):
            continue
        used = left + np.flatnonzero(is_used[left : columns.stop])
        if len(used) > 1 and fullness[top] == 1:
            if 2 * len(used) > is_used.sum():
                banners.add(top + 1)
            continue
        room -= len(used) * (min(rows.stop, height) - top)
        if room < 0:
            break
        origins[top : rows.stop, used] = left * height + top
        if len(used) > 1:
            spanning.add(top + 1)
    return Filling(origins, spanning, banners)
