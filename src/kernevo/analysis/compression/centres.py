"""Synthetic rows: centres that stand in for the support vectors, and rows near them on which to imitate a model."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kernevo.analysis.columns import SeenColumns
from kernevo.analysis.compression.hidden_levels import NO_LEVEL
from kernevo.data.distinct import distinct_rows
from kernevo.data.features import Features, is_sparse
from kernevo.model.expansion import Expansion
from kernevo.model.fitted import Model

ROWS_A_CENTRE = 3

_DECIMALS = 6  # of an encoded value: rows that differ by less are one
_WEIGHT_RANGE = (0.25, 0.42)  # for two of the three rows. Equal weights on a grid often give another real row
_NEAR_ROWS = 10
_FAR_SHARE = 0.25  # of the donors are any row, since new rows may lie away from the support vectors
_REDRAWN_SHARE = 0.25  # of the rows have half of their numbers redrawn
_DONATED_SHARE = 0.3  # of the columns


def distinct_support(expansion: Expansion) -> Features:
    """The support vectors without their repeats, in a random order."""
    support = expansion.support
    matrix = support.matrix if is_sparse(support.matrix) else support.matrix.round(_DECIMALS)
    first, _ = distinct_rows(matrix, support.keys)
    return support[np.random.default_rng(0).permutation(np.sort(first))]


def distances_among(expansion: Expansion, rows: Features) -> np.ndarray:
    """The squared distances between rows in the members' feature spaces. The diagonal is infinite."""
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
    """Makes centres that each blend three nearby rows. No row goes into two centres."""
    is_taken = np.zeros(len(rows), bool)
    trios: list[list[int]] = []
    for row in np.argsort(np.partition(distances, 1, axis=1)[:, 1]):  # the tightest first
        if not is_taken[row] and len(trios) < len(rows) // ROWS_A_CENTRE:
            nearest = np.argpartition(np.where(is_taken, np.inf, distances[row]), 1)[: ROWS_A_CENTRE - 1]
            trios.append([row, *nearest])
            is_taken[trios[-1]] = True
    return _blended([rows[places] for places in np.transpose(trios)], _secret_generator(rows))


def further_centres(rows: Features, distances: np.ndarray, count: int) -> Features:
    """Up to `count` more centres, where dense rows are too few. Each cell blends its own three nearby rows."""
    rng = _secret_generator(rows)
    sources = np.resize(np.arange(len(rows)), count)
    near = np.column_stack([sources, _nearest(distances)[sources]])
    trio = []
    for _ in range(ROWS_A_CENTRE):
        donors = np.take_along_axis(near, rng.integers(near.shape[1], size=(count, rows.width)), axis=1)
        trio.append(replace(rows[donors[:, 0]], matrix=rows.matrix[donors, np.arange(rows.width)]))
    is_blend = np.any([each.matrix.round(_DECIMALS) != trio[0].matrix.round(_DECIMALS) for each in trio], axis=(0, 2))
    return _blended(trio, rng)[is_blend]


def _secret_generator(rows: Features) -> np.random.Generator:
    """A generator seeded by the rows themselves, since anyone who knew its weights could recover the rows."""
    cells = rows.matrix.data if is_sparse(rows.matrix) else np.ascontiguousarray(rows.matrix)
    digest = hashlib.sha256(cells.tobytes() + (b"" if rows.codes is None else rows.codes.tobytes())).digest()
    return np.random.default_rng(int.from_bytes(digest))


def _blended(trio: Sequence[Features], rng: np.random.Generator) -> Features:
    """Blends three sets of rows. Each cell has its own weights, since shared weights would reveal the rows' levels.

    A value that all three share stays exactly what it is. A code stays only if all three have it.
    """
    first, *others = trio
    matrix = first.matrix
    for other in others:
        steps = other.matrix - first.matrix
        cells = steps.data if is_sparse(steps) else steps
        cells *= rng.uniform(*_WEIGHT_RANGE, cells.shape)
        matrix = matrix + steps
    codes = first.codes
    if codes is not None:
        codes = np.where(np.all([other.codes == codes for other in others], axis=0), codes, NO_LEVEL)
    return Features(matrix, first.blocks, codes)


def _nearest(distances: np.ndarray) -> np.ndarray:
    """The indices of each row's nearest few rows."""
    count = min(_NEAR_ROWS, len(distances) - 1)
    return np.argpartition(distances, count - 1, axis=1)[:, :count].copy()


def with_numbers_redrawn(rows: Features, model: Model, rng: np.random.Generator) -> Features:
    """Some of the dense rows get numbers from the training table's quantiles, since support vectors may be atypical."""
    assert model.distributions is not None
    encoder = model.encoder
    matrix = rows.matrix.copy()
    chosen = np.flatnonzero(rng.random(len(rows)) < _REDRAWN_SHARE)
    for place in np.flatnonzero(encoder.kept < len(model.schema.numeric)):
        distribution = model.distributions[encoder.kept[place]]
        below = np.cumsum(distribution.counts[:-1])
        if distribution.cuts and below[-1]:
            redrawn = chosen[rng.random(len(chosen)) < 0.5]
            numbers = np.interp(rng.random(len(redrawn)), below[:-1] / below[-1], distribution.cuts)
            matrix[redrawn, place] = (numbers - encoder.centre[place]) / encoder.scale[place]
    return replace(rows, matrix=matrix)


def rows_near(
    rows: Features, distances: np.ndarray, sources: np.ndarray, columns: SeenColumns, rng: np.random.Generator
) -> Features:
    """Makes a new row from each of the `sources`. It takes some cells from a donor, and moves along the line to it."""
    nearest = _nearest(distances)
    near = nearest[sources, rng.integers(nearest.shape[1], size=len(sources))]
    is_far = rng.random(len(sources)) < _FAR_SHARE
    own = rows[sources]
    donors = rows[np.where(is_far, rng.integers(len(rows), size=len(sources)), near)]
    if is_sparse(own.matrix):
        return replace(own, matrix=own.matrix + (donors.matrix - own.matrix) * _DONATED_SHARE)
    mixed = columns.mixed(own, donors, rng.random((len(sources), len(columns))) < _DONATED_SHARE)
    is_flag = ((rows.matrix == rows.matrix.min(axis=0)) | (rows.matrix == rows.matrix.max(axis=0))).all(axis=0)
    steps = np.where(is_far, 0, rng.uniform(-_DONATED_SHARE, _DONATED_SHARE, len(sources)))[:, None] * ~is_flag
    return replace(mixed, matrix=mixed.matrix + steps * (donors.matrix - own.matrix))
