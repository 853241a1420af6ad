"""The support vectors that are most like a row, under the model's formula."""

from numbers import Integral
from typing import NamedTuple

import numpy as np

from kernevo.data.features import Features
from kernevo.errors import InputError, counted, quoted
from kernevo.kernels import Kernel
from kernevo.model.expansion import Expansion
from kernevo.model.fitted import Model, once_a_model

_PAIRS_AT_A_TIME = 2**22
_DIAGONAL_BLOCK = 64


class Neighbours(NamedTuple):
    """The nearest support vectors of each row, the most similar first. Both fields have shape (n_rows, count).

    Attributes
    ----------
    rows
        Places in the training table, from 0, as `iloc` takes them.
    similarities
        K(x, z) / √(K(x, x)·K(z, z)), which is 1 for equal rows.
    """

    rows: np.ndarray
    similarities: np.ndarray


def check_neighbours(model: Model, count: object) -> None:
    if model.compression:
        raise InputError("A compressed model holds no training rows, so it has no neighbours. Ask the full model.")
    if model.expansion.row_numbers is None:
        raise InputError("A model file of version 1 does not number its support vectors. Fit it again.")
    most = len(model.expansion.support)
    if not most:
        raise InputError("This model is a constant, with no support vectors to be neighbours.")
    if isinstance(count, bool) or not isinstance(count, Integral) or not 1 <= int(count) <= most:
        raise InputError(
            f"count (--neighbours) is a whole number from 1 to the model's {counted(most, 'support vector')}, "
            f"not {quoted(count)}."
        )


@once_a_model
def _support_norms(model: Model) -> np.ndarray:
    return _norms(model.expansion, model.origin.kernel, model.expansion.support)


def _norms(expansion: Expansion, kernel: Kernel, rows: Features) -> np.ndarray:
    """√|K(x, x)| for each row, with 1 in place of 0."""
    blocks = [rows[start : start + _DIAGONAL_BLOCK] for start in range(0, len(rows), _DIAGONAL_BLOCK)]
    diagonal = np.concatenate([[], *(expansion.gram(kernel, block, block).diagonal() for block in blocks)])
    return np.sqrt(np.where(diagonal == 0, 1, np.abs(diagonal)))


def nearest(model: Model, rows: Features, count: int) -> Neighbours:
    """Finds each row's neighbours. Support vectors that are equally similar keep the training table's order."""
    expansion = model.expansion
    kernel = model.origin.kernel
    assert expansion.row_numbers is not None
    places = np.empty((len(rows), count), int)
    similarities = np.empty((len(rows), count))
    step = max(1, _PAIRS_AT_A_TIME // len(expansion.support))
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        with np.errstate(all="ignore"):
            cosines = expansion.gram(kernel, block, expansion.support) / _support_norms(model)
            cosines = np.nan_to_num(cosines / _norms(expansion, kernel, block)[:, None])
        least = np.partition(cosines, -count, axis=1)[:, -count]
        for row, (own, bound) in enumerate(zip(cosines, least, strict=True), start):
            near = np.flatnonzero(own >= bound)
            places[row] = near[np.lexsort((expansion.row_numbers[near], -own[near]))[:count]]
            similarities[row] = own[places[row]]
    return Neighbours(expansion.row_numbers[places] - 1, similarities)
