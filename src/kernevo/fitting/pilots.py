"""Pilot fits, which tell how well a loss suits a target before any search."""

from dataclasses import dataclass, replace

import numpy as np

from kernevo.data.splits import Folds, group_codes
from kernevo.fitting.configuration import Context
from kernevo.fitting.search import for_deviance
from kernevo.model.heads import ValueHead
from kernevo.model.losses import Deviance, Loss
from kernevo.native.buffers import Allowance
from kernevo.runtime.stopping import Stop
from kernevo.search.evolution.base_kernels import generic_kernel
from kernevo.search.scoring import ValueScoring
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import Workspace
from kernevo.svm.hashed_leaves import SumResources
from kernevo.svm.smo import SMO
from kernevo.svm.solver import SolverOptions

ROWS = 1_000
FOLDS = 5

#: Narrow kernels shrink the largest targets, which costs a transform most; a wide one carries its line out to them.
#: Each has a view, a multiplier of the generic gammas, and a C.
_KERNELS = [("standard", *each) for each in ((1.0, 1.0), (1.0, 8.0), (1.0, 64.0), (0.1, 8.0), (0.1, 64.0))]
#: Amounts are noisier, and their logs follow a skewed column's ranks far better than its values.
_KERNELS_OF_A_DEVIANCE = [("standard", 1.0, 2.0), *(("rank", 1.0, C) for C in (0.25, 2.0, 16.0, 128.0))]
_TOL = 0.01
_STEPS_A_ROW = 30
_HUBER = Formulation(np.empty(0), epsilon=0.02, huber_width=0.5)
_STANDARD_ERRORS = 2.0
_DISPERSION_ROUNDS = 3
_SETTLED = 0.5  # a dispersion that keeps this share of the last is not estimated again


class CutShortError(Exception):
    """The pilots' time has run out."""


def about_the_mean(deviance: Deviance, y: np.ndarray, weight: np.ndarray) -> Deviance:
    """The deviance with the dispersion of a model that always predicts the mean."""
    targets = ValueHead.of(y, weight, deviance).targets(y)
    return replace(deviance, dispersion=deviance.dispersion_about(targets, np.zeros(len(y)), weight))


@dataclass(frozen=True, eq=False)
class Pilot:
    """A few generic kernels on a sample. Their length scales are those that suit the target as it is.

    That is cheap, and favours the untransformed target in a close case. `y` is in the target's own units.
    """

    data: TrainingData
    y: np.ndarray
    folds: Folds
    options: SolverOptions
    workspace: Workspace

    @classmethod
    def on(cls, sample: TrainingData, y: np.ndarray, context: Context, stop: Stop) -> "Pilot":
        if stop.is_set:
            raise CutShortError
        memos = Allowance(context.memory // 2)
        workspace = Workspace(sample.features, sample.learner().map_of, memos, resources=SumResources(memos))
        folds = sample.splitting.without_count().folds(sample.strata, FOLDS, np.random.default_rng(0))
        options = SolverOptions(_TOL, _STEPS_A_ROW * ROWS, context.memory, context.threads, stop)
        return cls(sample, y, folds[:FOLDS], options, workspace)

    @property
    def truth(self) -> np.ndarray:
        return self.y[self.folds.validation_rows]

    @property
    def weight(self) -> np.ndarray:
        return self.data.weight[self.folds.validation_rows]

    def predictions(self, loss: Loss) -> np.ndarray:
        """The best kernel's out-of-fold means, in the target's own units."""
        head = replace(ValueHead.of(self.y, self.data.weight, loss), stops_at_zero=False)  # which would hide a bad fit
        scoring = ValueScoring(loss.scorer, head)
        data = replace(self.data, y=head.targets(self.y), loss=loss)
        validation = data[self.folds.validation_rows]
        formulation, kernels = _HUBER, _KERNELS
        if isinstance(loss, Deviance):
            formulation, kernels = for_deviance(loss, data.weight)[0], _KERNELS_OF_A_DEVIANCE
        of_each = []
        for view, width, C in kernels:
            generic = generic_kernel(data.features, "weights", view)
            gram = self.workspace.gram(generic.with_theta(generic.theta + np.log(width)))
            result = SMO(formulation).cross_validate(gram, data, self.folds, C / data.weight.mean(), self.options)
            if result.status.was_cut_short:
                raise CutShortError
            of_each.append(scoring.calibrated(result.values, validation).predictions(result.values))
        return min(of_each, key=lambda predictions: self.weight @ self.errors(loss, predictions))

    def measured(self, loss: Deviance) -> tuple[Deviance, np.ndarray]:
        """The loss with the dispersion about its own predictions, and those predictions.

        Each depends on the other, so they are estimated in turn.
        """
        head = ValueHead.of(self.y, self.data.weight, loss)
        loss = about_the_mean(loss, self.y, self.data.weight)
        for _ in range(_DISPERSION_ROUNDS):
            predictions = self.predictions(loss)
            earlier = loss.dispersion
            dispersion = loss.dispersion_about(head.targets(self.truth), head.targets(predictions), self.weight)
            loss = replace(loss, dispersion=min(dispersion, earlier))
            if dispersion > _SETTLED * earlier:
                break
        return loss, predictions

    def errors(self, loss: Loss, predictions: np.ndarray) -> np.ndarray:
        """Each row's loss, in units of the targets' mean size so that it can be squared without overflow."""
        unit = np.average(np.abs(self.y), weights=self.data.weight) or 1.0
        return loss.errors(self.truth / unit, predictions / unit)

    def is_lower(self, losses: np.ndarray, others: np.ndarray) -> bool:
        """Whether the first losses are lower beyond noise, by a paired test in which a group counts as one row."""
        groups = self.data.splitting.groups
        units = self.folds.validation_rows if groups is None else group_codes(groups)[self.folds.validation_rows]
        gains = others - losses
        mean_gain = np.average(gains, weights=self.weight)
        deviations = np.bincount(units, self.weight * (gains - mean_gain))
        standard_error = np.linalg.norm(deviations) / self.weight.sum()
        return bool(mean_gain > _STANDARD_ERRORS * standard_error)
