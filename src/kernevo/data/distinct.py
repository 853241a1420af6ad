"""Finding equal rows, by a hash of their values."""

import numpy as np

from kernevo.data.features import GOLDEN_RATIO, Rows, is_sparse

_HASHED_CELLS = 2**20  # cells hashed at a time, which bounds the temporary arrays


def distinct_rows(rows: Rows, keys: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Groups the rows that are equal and have equal `keys`. Returns each set's first row, and each row's set.

    The sets are in the order of a hash of their values, so the order of the input does not matter.
    """
    width = rows.shape[1]
    multipliers = np.random.default_rng(0).integers(0, 2**64, width + len(keys), dtype=np.uint64) | np.uint64(1)
    if is_sparse(rows):
        totals = np.r_[np.uint64(0), np.cumsum(_scrambled(rows.data) * multipliers[rows.indices])]
        hashes = totals[rows.indptr[1:]] - totals[rows.indptr[:-1]]
    else:
        blocks = np.array_split(rows, 1 + rows.size // _HASHED_CELLS)
        hashes = np.concatenate([_scrambled(block) @ multipliers[:width] for block in blocks])
    if keys:
        hashes += _scrambled(np.array(keys, float)).T @ multipliers[width:]
    return np.unique(hashes, return_index=True, return_inverse=True)[1:]


def comparable(numbers: np.ndarray) -> np.ndarray:
    """Rounds fractions to single precision and turns NaN into inf, so that copies compare equal.

    Whole numbers are not rounded, because they may be keys.
    """
    with np.errstate(over="ignore"):
        rounded = np.where(numbers == np.rint(numbers), numbers, numbers.astype(np.float32))
    return np.where(np.isnan(numbers), np.inf, rounded)


def _scrambled(values: np.ndarray) -> np.ndarray:
    bits = (values + 0.0).view(np.uint64)  # adding 0 makes −0 and 0 the same
    bits ^= bits >> np.uint64(32)
    bits *= GOLDEN_RATIO
    return bits ^ (bits >> np.uint64(29))
