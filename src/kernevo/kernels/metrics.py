"""The built-in metrics: inputs that weigh, bend or mix a view's columns by what the labels say."""

from dataclasses import replace

import numpy as np

from kernevo.data.features import is_sparse
from kernevo.errors import InputError
from kernevo.kernels.inputs import Learner, Metric
from kernevo.kernels.views import ColumnMap, column_map

MAPPED_COLUMNS = 1024  # the most for metric=linear, whose map has their square
_MOST_ROWS = 6000


class _FromSample(Metric):
    """A metric that learns from a sample of the rows.

    The code that learns is imported late, since prediction needs none.
    """

    def fit(self, learner: Learner) -> ColumnMap:
        if learner.targets is None:
            raise InputError(f"metric={self.name} is learned from labels: pass y to fit.")
        selected = self.select(learner.features)
        if is_sparse(selected):
            raise InputError(f"metric={self.name} needs dense rows.")
        view = column_map(learner, self.source)
        sample = _rare_classes_first(learner.targets)[:_MOST_ROWS]
        rows = view(selected[sample])
        targets = _principal_outputs(learner.targets[sample])
        if not targets.size or not np.ptp(rows, axis=0).any():
            return view
        return self._learned(view, rows, targets, learner)

    def _learned(self, view: ColumnMap, rows: np.ndarray, targets: np.ndarray, learner: Learner) -> ColumnMap:
        """`rows` are in the view, and in random order. `targets` have shape (n_outputs, n_rows), and unit variance."""
        raise NotImplementedError


class Weights(_FromSample):
    """A weight for each column: its inverse length scale, tuned by the evidence."""

    name = "weights"

    def _learned(self, view: ColumnMap, rows: np.ndarray, targets: np.ndarray, learner: Learner) -> ColumnMap:
        from kernevo.kernels.relevance import column_weights

        return replace(view, projection=view.projection * column_weights(rows, targets))


class Warps(_FromSample):
    """The weights, and a monotone map of each rank that is steep where the targets change."""

    name = "warps"

    def _learned(self, view: ColumnMap, rows: np.ndarray, targets: np.ndarray, learner: Learner) -> ColumnMap:
        from kernevo.kernels.relevance import warped

        return warped(view, rows, targets) if view.warped.size else column_map(learner, Weights(self.source))


class LinearMap(_FromSample):
    """A linear map that stretches the directions in which the targets change."""

    name = "linear"

    def _learned(self, view: ColumnMap, rows: np.ndarray, targets: np.ndarray, learner: Learner) -> ColumnMap:
        from kernevo.kernels.relevance import linear_map

        if rows.shape[1] > MAPPED_COLUMNS:
            raise InputError(f"metric=linear takes at most {MAPPED_COLUMNS:,} columns.")
        return replace(view, projection=view.projection[:, None] * linear_map(rows, targets))


def _rare_classes_first(targets: np.ndarray) -> np.ndarray:
    """All rows in a random order, in which those of a rare class tend to come early: they say the most."""
    sizes = targets @ targets.sum(axis=0) if targets.shape[1] > 1 else 1.0
    return np.argsort(np.random.default_rng(0).exponential(size=len(targets)) * np.sqrt(sizes))


def _principal_outputs(targets: np.ndarray) -> np.ndarray:
    """Uncorrelated combinations of the targets, the strongest first. Two classes have one, and a constant has none."""
    centred = targets - targets.mean(axis=0)
    vectors, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    outputs = (vectors * sizes).T[sizes > 1e-9 * np.linalg.norm(targets)]
    return np.asarray(outputs / np.sqrt(np.square(outputs).sum() / max(outputs.size, 1)), np.float32)
