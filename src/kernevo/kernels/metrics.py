"""The built-in metrics: inputs that weigh or mix a view's columns by what the labels say."""

from dataclasses import replace

import numpy as np

from kernevo.data.features import is_sparse
from kernevo.errors import InputError
from kernevo.kernels.inputs import Learner, Metric
from kernevo.kernels.views import ColumnMap, column_map

MAPPED_COLUMNS = 1024  # the most for metric=linear, whose map has their square
_METRIC_ROWS = 6000  # the most that a metric is learned from


class _OnSample(Metric):
    def fit(self, learner: Learner) -> ColumnMap:
        from kernevo.kernels.likelihood import drawn

        if learner.targets is None:
            raise InputError(f"metric={self.name} is learned from labels: pass y to fit.")
        all_rows = self.select(learner.features)
        if is_sparse(all_rows) or (self.name == "linear" and all_rows.shape[1] > MAPPED_COLUMNS):
            raise InputError(
                f"metric={self.name} needs dense rows, and metric=linear at most {MAPPED_COLUMNS:,} columns."
            )
        view = column_map(learner, self.source)
        sample = drawn(1 / _class_sizes(learner.targets), _METRIC_ROWS, np.random.default_rng(0))
        rows = view(all_rows[sample])
        sampling_weight = _class_sizes(learner.targets[sample]) ** -0.5
        targets = learner.targets[sample] - learner.targets[sample].mean(axis=0)
        if targets.shape[1] == 2:  # one class's flag says it all
            targets = targets[:, 1:]
        if not targets.any() or not np.ptp(rows, axis=0).any():
            return view
        targets /= np.sqrt(np.square(targets).mean())
        from kernevo.kernels.likelihood import column_weights, linear_map
        from kernevo.kernels.warps import warped

        if self.name == "linear":
            return replace(view, projection=view.projection[:, None] * linear_map(rows, targets, sampling_weight))
        if self.name == "warps" and view.warped.size:
            return warped(view, rows, targets, sampling_weight)
        return replace(view, projection=view.projection * column_weights(rows, targets, sampling_weight))


class Weights(_OnSample):
    name = "weights"


class Warps(_OnSample):
    name = "warps"


class LinearMap(_OnSample):
    name = "linear"


def _class_sizes(targets: np.ndarray) -> np.ndarray:
    if targets.shape[1] == 1:
        return np.ones(len(targets))
    return np.asarray(targets @ targets.sum(axis=0))
