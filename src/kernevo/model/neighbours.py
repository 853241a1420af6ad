"""The support vectors that are most like a row, under the model's formula."""

from typing import NamedTuple

import numpy as np

from kernevo.data.features import Features
from kernevo.kernels import Kernel
from kernevo.model.expansion import Expansion

_PAIRS_AT_A_TIME = 2**22
_DIAGONAL_BLOCK = 64


class Neighbours(NamedTuple):
    """Both have shape (n_rows, count), with the most similar first.

    Attributes
    ----------
    rows
        Places in the training table, from 0, as `iloc` takes them.
    similarities
        K(x, z) / √(K(x, x)·K(z, z)), which is 1 for equal rows.
    """

    rows: np.ndarray
    similarities: np.ndarray


def norms(expansion: Expansion, kernel: Kernel, rows: Features) -> np.ndarray:
    """√|K(x, x)| for each row, with 1 in place of 0."""
    blocks = [rows[start : start + _DIAGONAL_BLOCK] for start in range(0, len(rows), _DIAGONAL_BLOCK)]
    diagonal = np.concatenate([[], *(expansion.gram(kernel, block, block).diagonal() for block in blocks)])
    return np.sqrt(np.where(diagonal == 0, 1, np.abs(diagonal)))


def nearest(expansion: Expansion, kernel: Kernel, support_norms: np.ndarray, rows: Features, count: int) -> Neighbours:
    """Equally similar support vectors come in the order of the training table."""
    assert expansion.row_numbers is not None
    places = np.empty((len(rows), count), int)
    similarities = np.empty((len(rows), count))
    step = max(1, _PAIRS_AT_A_TIME // len(expansion.support))
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        with np.errstate(all="ignore"):
            cosines = expansion.gram(kernel, block, expansion.support) / support_norms
            cosines = np.nan_to_num(cosines / norms(expansion, kernel, block)[:, None])
        least = np.partition(cosines, -count, axis=1)[:, -count]
        for row, (own, bound) in enumerate(zip(cosines, least, strict=True), start):
            near = np.flatnonzero(own >= bound)
            places[row] = near[np.lexsort((expansion.row_numbers[near], -own[near]))[:count]]
            similarities[row] = own[places[row]]
    return Neighbours(expansion.row_numbers[places] - 1, similarities)
