"""Labelled rows, and how they become problems for the solver."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernevo.kernels import Rows
from kernevo.kernels.learning import Learner
from kernevo.kernels.spaces import is_sparse
from kernevo.model.heads import pair_signs
from kernevo.svm.solver import Problems

_BYTES_A_ROW = 80  # that one problem and its solution take while it is solved
_LEAST_BATCH_BYTES = 32 * 2**20  # each batch may make the Gram rows again, so a smaller one would be slow


@dataclass(frozen=True, eq=False)
class Sample:
    """Encoded rows. `y` holds class codes, or a standardised target if there are no `classes`."""

    rows: Rows
    y: np.ndarray
    weight: np.ndarray
    classes: int

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, chosen: np.ndarray) -> "Sample":
        return replace(self, rows=self.rows[chosen], y=self.y[chosen], weight=self.weight[chosen])

    @property
    def strata(self) -> np.ndarray:
        return self.y if self.classes else np.zeros(len(self), int)

    @property
    def shares(self) -> np.ndarray:
        return np.bincount(self.strata, self.weight, self.classes) / self.weight.sum()

    def at_true_rate(self, chosen: np.ndarray) -> "Sample":
        """Some rows, weighted so that each class has the share that it has in the whole.

        The class that is best represented keeps its weights, so that a C which suits the part also suits the whole.
        """
        part = self[chosen]
        factors = self.shares[part.strata] / part.shares[part.strata]
        return replace(part, weight=part.weight * factors / factors.min())

    @property
    def evening(self) -> np.ndarray:
        """Class weights that make the classes equal, and leave the rarest as it is."""
        return self.shares.min() / self.shares

    def learner(self, views: Learner | None = None) -> Learner:
        return Learner(self.rows, np.eye(self.classes)[self.y] if self.classes else self.y[:, None], self.weight, views)


def even_draw(strata: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most `most` rows, with the strata as equal as their sizes allow, so that a rare class is kept whole."""
    order = rng.permutation(len(strata))
    return np.sort(order[np.argsort(places_within(strata[order]), kind="stable")[:most]])


def distinct_rows(rows: Rows, keys: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of rows that are equal, and equal in `keys`; and each row's set.

    The sets are in the order of a hash of their values, so the order of the input does not matter.
    """
    rng = np.random.default_rng(0)

    def scrambled(values: np.ndarray) -> np.ndarray:
        bits = (values + 0.0).view(np.uint64)
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(0x9E3779B97F4A7C15)
        return bits ^ (bits >> np.uint64(29))

    odd = rng.integers(0, 2**64, rows.shape[1] + len(keys), dtype=np.uint64) | np.uint64(1)
    if is_sparse(rows):
        totals = np.r_[np.uint64(0), np.cumsum(scrambled(rows.data) * odd[rows.indices])]
        hashes = totals[rows.indptr[1:]] - totals[rows.indptr[:-1]]
    else:
        blocks = np.array_split(rows, 1 + rows.size // 2**20)
        hashes = np.concatenate([scrambled(block) @ odd[: rows.shape[1]] for block in blocks])
    if keys:
        hashes += scrambled(np.array(keys, float)).T @ odd[rows.shape[1] :]
    return np.unique(hashes, return_index=True, return_inverse=True)[1:]


def places_within(strata: np.ndarray) -> np.ndarray:
    """For each row, how many earlier rows are in its stratum."""
    order = np.argsort(strata, kind="stable")
    places = np.empty(len(strata), int)
    places[order] = np.arange(len(strata)) - np.searchsorted(strata[order], strata[order])
    return places


@dataclass(frozen=True, eq=False)
class Formulation:
    """One SVM for regression or two classes; else one for each pair of classes, or for each class against the rest."""

    class_weight: np.ndarray  # empty for regression
    pairwise: bool = False
    epsilon: float = 0.1
    #: The loss is quadratic for violations up to this, and then linear. 0 is the plain SVM's loss.
    smoothing: float = 0.0

    @cached_property
    def signs(self) -> np.ndarray:
        """Each class's side in each problem."""
        classes = len(self.class_weight)
        return pair_signs(classes) if self.pairwise or classes == 2 else 2 * np.eye(classes) - 1

    def support_share(self, values: np.ndarray, held: Sample) -> float:
        """The share of held-out rows that lie inside a margin, or outside the tube."""
        if held.classes:
            signs = self.signs.T[held.y]
            is_support = ((signs * values < 1) & (signs != 0)).any(axis=1)
        else:
            is_support = np.abs(values[:, 0] - held.y) > self.epsilon
        return float(np.average(is_support, weights=held.weight))

    @property
    def outputs(self) -> int:
        """How many SVMs one model has."""
        return len(self.signs) if len(self.class_weight) else 1

    def batches(self, rows: int, folds: int, memory: int) -> list[slice]:
        """The outputs, in batches whose problems and solutions fit in memory together."""
        size = max(1, max(memory, _LEAST_BATCH_BYTES) // (_BYTES_A_ROW * rows * folds))
        return [slice(start, start + size) for start in range(0, self.outputs, size)]

    def problems(self, sample: Sample, learning: np.ndarray, outputs: slice = slice(None)) -> Problems:
        """The problems of each fold in turn, for these outputs. `learning` has a row of flags for each fold."""
        weight = sample.weight * self.class_weight[sample.y] if sample.classes else sample.weight
        if sample.classes:
            signs = self.signs[outputs][:, sample.y]
            problems = Problems.of_signs(
                np.tile(signs, (len(learning), 1)), np.repeat(learning * weight, len(signs), 0)
            )
        else:
            problems = Problems.of_values(sample.y, learning * weight, self.epsilon)
        if not self.smoothing:
            return problems
        return replace(problems, ridge=self.smoothing / np.where(weight > 0, weight, np.inf))
