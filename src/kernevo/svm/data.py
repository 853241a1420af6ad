"""The training data: the one form that labelled rows have from `prepare` on."""

from dataclasses import dataclass, field, replace

import numpy as np

from kernevo.features import Features, Rows, is_sparse
from kernevo.kernels.learning import Learner
from kernevo.splits import Folds, Splitting

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # the multiplier of Fibonacci hashing
_HASHED_CELLS = 2**20  # at a time, which bounds the copies


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Encoded rows with their targets and weights, and the groups and times that their splits must honour.

    Attributes
    ----------
    features : Features
    y : array of shape (n_rows,)
        Class codes, or a standardised target.
    weight : array of shape (n_rows,)
    n_classes : int
        0 for regression.
    splitting : Splitting
    """

    features: Features
    y: np.ndarray
    weight: np.ndarray
    n_classes: int
    splitting: Splitting = field(default_factory=Splitting)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray) -> "TrainingData":
        return TrainingData(self.features[rows], self.y[rows], self.weight[rows], self.n_classes, self.splitting[rows])

    @property
    def strata(self) -> np.ndarray:
        """Each row's class, or 0 for regression."""
        return self.y if self.n_classes else np.zeros(len(self), int)

    @property
    def shares(self) -> np.ndarray:
        """Each stratum's share of the weight."""
        return np.bincount(self.strata, self.weight, self.n_classes) / self.weight.sum()

    @property
    def balancing_weights(self) -> np.ndarray:
        """Class weights that make the classes equal, and leave the rarest as it is."""
        return self.shares.min() / self.shares

    def at_true_rate(self, rows: np.ndarray) -> "TrainingData":
        """Some rows, weighted so that each class has the share that it has in the whole.

        The class that is best represented keeps its weights, so that a C which suits the part also suits the whole.
        """
        part = self[rows]
        factors = self.shares[part.strata] / part.shares[part.strata]
        return replace(part, weight=part.weight * factors / factors.min())

    def folds(self, usual_count: int | None, rng: np.random.Generator) -> Folds:
        return self.splitting.folds(self.strata, usual_count, rng)

    def learner(self, views: Learner | None = None) -> Learner:
        """What learns views and metrics from these rows."""
        targets = np.eye(self.n_classes)[self.y] if self.n_classes else self.y[:, None]
        return Learner(self.features, targets, self.weight, views)


def distinct_rows(rows: Rows, keys: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of rows that are equal, and equal in `keys`; and each row's set.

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


def _scrambled(values: np.ndarray) -> np.ndarray:
    bits = (values + 0.0).view(np.uint64)  # adding 0 makes −0 and 0 the same
    bits ^= bits >> np.uint64(32)
    bits *= _GOLDEN_RATIO
    return bits ^ (bits >> np.uint64(29))
