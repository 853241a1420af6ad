"""Synthetic rows: centres that stand in for the support vectors, and rows near them on which to imitate a model."""

from dataclasses import replace

import numpy as np

from kernevo.features import Features, is_sparse
from kernevo.model.columns import SeenColumns
from kernevo.model.expansion import Expansion
from kernevo.tables.distinct import distinct_rows

ROWS_A_CENTRE = 3

_DECIMALS = 6  # of an encoded value: rows that differ by less are one
_WEIGHT_RANGE = (0.7, 1.3)  # with equal weights, the mean of three rows on a grid would often be a fourth
_BETWEEN_LEVELS = -2  # a code that no row has, not even one with an unseen level
_NEAR_ROWS = 10
_FAR_SHARE = 0.25  # of the donors, which may be any row: the support vectors alone do not span where new rows lie
_DONATED_SHARE = 0.3  # of the columns


def distinct_support(expansion: Expansion) -> Features:
    """The support vectors without their repeats, in a random order."""
    support = expansion.support
    matrix = support.matrix if is_sparse(support.matrix) else support.matrix.round(_DECIMALS)
    first, _ = distinct_rows(matrix, support.keys)
    return support[np.random.default_rng(0).permutation(np.sort(first))]


def distances_among(expansion: Expansion, rows: Features) -> np.ndarray:
    """Squared, in the members' feature spaces. A row is infinitely far from itself."""
    total = np.zeros((len(rows), len(rows)), np.float32)
    for member in expansion.members:
        distances = np.nan_to_num(expansion.gram(member.kernel, rows, rows), copy=False, posinf=0, neginf=0)
        halves = distances.diagonal() / 2
        distances -= halves
        distances -= halves[:, None]
        np.abs(distances, out=distances)
        distances *= member.weight / (distances.mean() or 1)
        total += distances
    np.fill_diagonal(total, np.inf)
    return total


def centres_of(rows: Features, distances: np.ndarray) -> Features:
    """Each is a weighted mean of three near rows, and no row is in two. A code stays only if all three have it."""
    is_taken = np.zeros(len(rows), bool)
    trios: list[list[int]] = []
    for row in np.argsort(np.partition(distances, 1, axis=1)[:, 1]):  # the tightest first
        if not is_taken[row] and len(trios) < len(rows) // ROWS_A_CENTRE:
            nearest = np.argpartition(np.where(is_taken, np.inf, distances[row]), 1)[: ROWS_A_CENTRE - 1]
            trios.append([row, *nearest])
            is_taken[trios[-1]] = True
    weights = np.random.default_rng(0).uniform(*_WEIGHT_RANGE, (ROWS_A_CENTRE, len(trios), 1))
    weights /= weights.sum(axis=0)
    first, *others = [rows[places] for places in np.transpose(trios)]
    # As steps from the first, so that a value which all three share stays exactly what it is.
    matrix = first.matrix + sum(
        (other.matrix - first.matrix) * weight for other, weight in zip(others, weights[1:], strict=True)
    )
    codes = first.codes
    if codes is not None:
        codes = np.where(np.all([other.codes == codes for other in others], axis=0), codes, _BETWEEN_LEVELS)
    return Features(matrix.tocsr() if is_sparse(matrix) else matrix, rows.blocks, codes)


def rows_near(
    rows: Features, distances: np.ndarray, sources: np.ndarray, columns: SeenColumns, rng: np.random.Generator
) -> Features:
    """Each of the `sources` among the rows, with some cells from a donor and its numbers moved towards it."""
    n_near = min(_NEAR_ROWS, len(rows) - 1)
    near = np.argpartition(distances, n_near - 1, axis=1)[sources, rng.integers(n_near, size=len(sources))]
    is_far = rng.random(len(sources)) < _FAR_SHARE
    own = rows[sources]
    donors = rows[np.where(is_far, rng.integers(len(rows), size=len(sources)), near)]
    if is_sparse(own.matrix):
        return replace(own, matrix=own.matrix + (donors.matrix - own.matrix) * _DONATED_SHARE)
    mixed = columns.mixed(own, donors, rng.random((len(sources), len(columns))) < _DONATED_SHARE)
    is_flag = ((rows.matrix == rows.matrix.min(axis=0)) | (rows.matrix == rows.matrix.max(axis=0))).all(axis=0)
    steps = np.where(is_far, 0, rng.uniform(-_DONATED_SHARE, _DONATED_SHARE, len(sources)))[:, None] * ~is_flag
    return replace(mixed, matrix=mixed.matrix + steps * (donors.matrix - own.matrix))
