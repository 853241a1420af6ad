"""The least-squares SVM on many series, in a time that grows linearly with their number.

A series' own terms make a block of the Gram matrix. The shared terms are made low-rank on some landmarks, as Φ·Φᵀ.
So with Bₛ = amplitudeₛ² · (own terms + diag(1 / (C·weight))), the shared function is Φ·w, where

    (I + Σₛ Φₛᵀ·Bₛ⁻¹·Φₛ) · w = Σₛ Φₛᵀ·Bₛ⁻¹·yₛ

by Woodbury's identity, and each block then fits what that leaves. Each series also has a level, with no penalty.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from kernevo.data.distinct import distinct_rows
from kernevo.data.features import dense
from kernevo.data.series import rows_by_code
from kernevo.data.splits import Folds
from kernevo.kernels import Constant, Input, Kernel, Map
from kernevo.kernels.evidence.evidence import NUGGET
from kernevo.kernels.inputs import embed
from kernevo.kernels.pairs import embedded_gram
from kernevo.kernels.products import Product, sum_of
from kernevo.kernels.series_atoms import Same, shared_and_own, without_key
from kernevo.model.expansion import Expansion, Member
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import Gram, KernelGram
from kernevo.svm.solver import CrossValidation, Solution, SolverOptions, Status

# Landmarks are chosen among a row for each of the latest times and for each column's values, and some others.
_LATEST_TIMES = 1_500
_VALUES_OF_A_COLUMN = 200
_OTHER_ROWS = 500
_LEFT_BY_LANDMARKS = 1e-4  # of the noise's variance
_OUTLYING = 3.0  # standard deviations; beyond them a target's pull on its own series stops growing
_DEVIATION_OVER_MEAN_SIZE = 1.25  # of a normal error


class SeriesFit(NamedTuple):
    """The function, and for each training row its `fitted` value and its `surprise`.

    Over a series, the mean surprise is its squared amplitude as the kernel measures it, up to a constant.
    """

    expansion: Expansion
    fitted: np.ndarray
    surprises: np.ndarray


@dataclass(frozen=True, eq=False)
class Blockwise:
    """The `Solver` that scores candidates on many series. The final model is made by `fit_series` itself."""

    formulation: Formulation

    def cross_validate(
        self, gram: Gram, data: TrainingData, folds: Folds, C: float, options: SolverOptions
    ) -> CrossValidation:
        assert isinstance(gram, KernelGram)
        values = np.zeros((folds.validation.sum(), 1))
        parts = np.split(values, np.cumsum(folds.validation.sum(axis=1))[:-1])
        status = Status.CONVERGED
        for part, train, validation in zip(parts, folds.train, folds.validation, strict=True):
            if status := Status(options.stop.flag[0]):
                break
            try:
                part[:] = fit_series(gram.kernel, gram.maps, data[train], C).expansion(data.features[validation])
            except linalg.LinAlgError:
                status = Status.INDEFINITE
                break
        return CrossValidation(values, np.zeros((len(folds), 1)), status)

    def fit(
        self, gram: Gram, data: TrainingData, C: float, options: SolverOptions, calibrating: Folds | None = None
    ) -> Solution:
        raise NotImplementedError("Shared and own terms have coefficients of their own, which a Solution cannot hold.")


def fit_series(kernel: Kernel, maps: Mapping[Input, Map], data: TrainingData, C: float) -> SeriesFit:
    """It raises a `LinAlgError` if the kernel is not positive semi-definite."""
    assert data.series is not None
    key = data.series.key
    shared_terms, own_terms = shared_and_own(kernel, key)
    shared = _Terms(shared_terms, maps, data)
    own = _Terms([without_key(term, key) for term in own_terms], maps, data)
    noise = 1 / (C * data.weight)
    landmarks, root = _landmarks(shared, data, float(np.median(noise)))
    batches = _alike_series(data, own, shared)

    precision = np.zeros((len(landmarks), len(landmarks)))
    correlations = np.zeros(len(landmarks))
    for rows, block in _blocks(batches, own, noise) if len(landmarks) else ():
        across = block.whitened(linalg.solve_triangular(root, shared.gram(landmarks, rows[0]), lower=True).T)
        precisions = data.series.amplitudes[rows[:, 0]] ** -2.0
        precision += precisions.sum() * (across.T @ across)
        correlations += across.T @ block.whitened(precisions @ data.y[rows])
    weights = np.linalg.solve(precision + np.eye(len(landmarks)), correlations)
    on_landmarks = linalg.solve_triangular(root.T, weights) if len(landmarks) else weights

    of_shared, of_own, levels, fitted, surprises = np.zeros((5, len(data)))
    of_shared[landmarks] = on_landmarks
    for rows, block in _blocks(batches, own, noise):
        common = on_landmarks @ shared.gram(landmarks, rows[0])
        left = (data.y[rows] - common).T
        surprises[rows] = np.square(block.whitened(left)).T
        left = block.without_outliers(left)
        of_own[rows] = block.solved(left).T
        levels[rows[:, 0]] = block.levels(left)
        fitted[rows] = common + left.T - noise[rows] * of_own[rows]
    firsts = np.concatenate([rows[:, 0] for rows in batches])
    intercept = np.median(levels[firsts])
    levels[firsts] -= intercept

    parts = [(shared_terms, of_shared), (own_terms, of_own)]
    members = [Member(sum_of(terms), C, 1.0, values[:, None], np.zeros(1)) for terms, values in parts if terms]
    members.append(Member(Same(columns=key), C, 1.0, levels[:, None], np.array([intercept])))
    expansion = Expansion(data.features, maps, tuple(members), data.row_numbers, key=key)
    return SeriesFit(expansion, fitted, surprises)


class _Terms:
    """Some terms, with the rows' coordinates under their inputs."""

    def __init__(self, terms: list[Product], maps: Mapping[Input, Map], data: TrainingData) -> None:
        self._kernel = sum_of(terms) if terms else Constant(0.0)
        self._embedded = embed(data.features, self._kernel.spaces, maps)
        coordinates = np.hstack([np.zeros((len(data), 1)), *map(dense, self._embedded.values())])
        self.columns = sorted({name for space in self._kernel.spaces for name in space.columns})
        #: Equal for rows that these terms cannot tell apart.
        self.kinds = distinct_rows(coordinates, [])[1]

    def gram(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        left, right = ({space: all_rows[own] for space, all_rows in self._embedded.items()} for own in (rows, others))
        return embedded_gram(self._kernel.expression, left, right, len(rows), len(others))


def _landmarks(shared: _Terms, data: TrainingData, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows that span the shared terms, and the lower Cholesky factor of their Gram matrix, found by pivoting."""
    assert data.splitting.times is not None
    latest = np.unique(data.splitting.times, return_index=True)[1][-_LATEST_TIMES:]
    kinds = np.unique(shared.kinds, return_index=True)[1]
    drawn = np.random.default_rng(0).permutation(np.sort(kinds))[:_OTHER_ROWS]
    rows = np.concatenate([latest, drawn, *(_across(data.features.coded([name])[:, 0]) for name in shared.columns)])
    rows = np.sort(rows[np.unique(shared.kinds[rows], return_index=True)[1]])
    gram = shared.gram(rows, rows)
    if not np.isfinite(gram).all():
        raise linalg.LinAlgError
    factor, pivots, rank, _ = linalg.lapack.dpstrf(gram, lower=True, tol=_LEFT_BY_LANDMARKS * noise)
    return rows[pivots[:rank] - 1], np.tril(factor[:rank, :rank])


def _across(values: np.ndarray) -> np.ndarray:
    """A row for each of a column's values, however rare; or, of very many, for some from the least to the greatest."""
    firsts = np.unique(values, return_index=True)[1]
    return firsts[np.linspace(0, len(firsts) - 1, _VALUES_OF_A_COLUMN).round().astype(int)]


def _alike_series(data: TrainingData, own: _Terms, shared: _Terms) -> list[np.ndarray]:
    """The rows of series that differ only in their targets, in shape (n_series, n_rows). They are solved together."""
    assert data.series is not None
    alike: dict[tuple[bytes, ...], list[np.ndarray]] = {}
    for rows in rows_by_code(data.series.codes).values():
        alike.setdefault(tuple(each[rows].tobytes() for each in (own.kinds, data.weight, shared.kinds)), []).append(
            rows
        )
    return [np.array(alike[cells]) for cells in sorted(alike)]


def _blocks(batches: list[np.ndarray], own: _Terms, noise: np.ndarray) -> Iterator[tuple[np.ndarray, "_Block"]]:
    """Each batch with its block. Batches that have the same block follow each other."""
    last = None
    for rows in batches:
        cells = own.kinds[rows[0]].tobytes(), noise[rows[0]].tobytes()
        if cells != last:
            block = _Block(own.gram(rows[0], rows[0]), noise[rows[0]])
            last = cells
        yield rows, block


class _Block:
    """One series' covariance, beside a level that is free. Arguments have a row for each of the series' rows."""

    def __init__(self, gram: np.ndarray, noise: np.ndarray) -> None:
        if not np.isfinite(gram).all():
            raise linalg.LinAlgError
        gram[np.diag_indices_from(gram)] += noise + NUGGET * gram.diagonal()
        inverse_root, _ = linalg.lapack.dtrtri(linalg.cholesky(gram, lower=True, check_finite=False), lower=True)
        ones = inverse_root.sum(axis=1)
        self._averaging = ones @ inverse_root / (ones @ ones)
        self._whitening = inverse_root - np.outer(ones, self._averaging)
        self._precisions = np.maximum(np.square(self._whitening).sum(axis=0), np.finfo(float).tiny)[:, None]

    def levels(self, targets: np.ndarray) -> np.ndarray:
        return np.asarray(self._averaging @ targets)

    def whitened(self, targets: np.ndarray) -> np.ndarray:
        return np.asarray(self._whitening @ targets)

    def solved(self, targets: np.ndarray) -> np.ndarray:
        return np.asarray(self._whitening.T @ self.whitened(targets))

    def without_outliers(self, targets: np.ndarray) -> np.ndarray:
        """With each target drawn to within a few deviations of what the series' other rows predict of it."""
        errors = self.solved(targets) / np.sqrt(self._precisions)
        most = _OUTLYING * _DEVIATION_OVER_MEAN_SIZE * np.abs(errors).mean(axis=0)
        return np.asarray(targets - (errors - errors.clip(-most, most)) / np.sqrt(self._precisions))
