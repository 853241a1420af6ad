"""The rows on which a formula's terms are measured."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kernevo.analysis.costs import steps_a_row
from kernevo.data.features import Features
from kernevo.data.series import joint_codes, some_series
from kernevo.kernels.derived import columns_in
from kernevo.model.expansion import Expansion
from kernevo.model.fitted import Model
from kernevo.tables.labelled import Dataset

_MOST_ROWS = 1_000
_FEWEST_ROWS = 400
_AFFORDABLE_STEPS = 2e8  # each is one column of one pair of rows


def whole_series(expansion: Expansion) -> tuple[Features, np.ndarray]:
    """All the rows of a few of many series, with their weights."""
    codes = joint_codes(expansion.support.coded(expansion.key).T)
    rows = some_series(codes, np.random.default_rng(0))
    return expansion.support[rows], np.ones(len(rows))


def training_rows(model: Model, training: Dataset) -> tuple[Features, np.ndarray]:
    """An encoded sample of the training rows, with the weights that make it stand for them all."""
    rows, chances = _unusual_first(training, _sample_size(model.expansion))
    return model.encoder(training.table[rows]), training.weight[rows] / chances


def support_rows(model: Model) -> tuple[Features, np.ndarray]:
    """A sample of the support vectors, with equal weights."""
    support = model.expansion.support
    count = min(_sample_size(model.formula_alone.expansion), len(support))
    return support[np.sort(np.random.default_rng(0).choice(len(support), count, replace=False))], np.ones(count)


def shuffled(rows: Features, weight: np.ndarray, columns: Sequence[str]) -> Features:
    """A resample of dense rows with equal weights, in which each of these columns is shuffled independently."""
    rng = np.random.default_rng(0)
    count = max(len(rows), _FEWEST_ROWS)
    drawn = rows[np.searchsorted(np.cumsum(weight), (np.arange(count) + 0.5) * weight.sum() / count)]
    matrix = drawn.matrix.copy()
    codes = None if drawn.codes is None else drawn.codes.copy()
    for column in columns:
        donors = drawn[rng.permutation(count)]
        for block in map(rows.blocks.__getitem__, columns_in(column)):
            matrix[:, list(block.places)] = donors.matrix[:, list(block.places)]
            if codes is not None and donors.codes is not None and block.code_place is not None:
                codes[:, block.code_place] = donors.codes[:, block.code_place]
    return replace(drawn, matrix=matrix, codes=codes, gaps=None)


def _unusual_first(training: Dataset, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Draws about `size` rows, and returns them with the chance that each had of being drawn.

    A few rows may hold most of a term's variance, as those with a rare flag do. They have far targets or a rare class,
    so such rows get a greater chance.
    """
    if len(training) <= size:
        return np.arange(len(training)), np.ones(len(training))
    targets = training.numeric_targets()
    surprises = 1 / np.bincount(targets)[targets] if training.is_classification else (targets - targets.mean()) ** 2
    masses = training.weight * (1 + surprises / (surprises.mean() or 1))
    chances = np.minimum(size * masses / masses.sum(), 1)
    order = np.argsort(targets, kind="stable")  # a systematic sample in this order is stratified by the target
    rows = order[np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) > 0]
    return rows, chances[rows]


def _sample_size(svm: Expansion) -> int:
    return int(np.clip(_AFFORDABLE_STEPS / steps_a_row(svm), _FEWEST_ROWS, _MOST_ROWS))
