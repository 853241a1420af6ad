"""transform: the scale on which a numeric target is learned. Unless the user names it, pilot fits choose."""

from dataclasses import dataclass, replace

import numpy as np

from kernevo.data.splits import Folds, Splitting, even_draw, group_codes
from kernevo.fitting.configuration import Configuration, Context
from kernevo.fitting.pacing import rows_to_search
from kernevo.model.heads import ValueHead
from kernevo.model.transforms import Transform
from kernevo.native.buffers import Allowance
from kernevo.runtime.stopping import Stop
from kernevo.search.evolution.base_kernels import generic_kernel
from kernevo.search.scoring import ValueScoring
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import Gram, Workspace
from kernevo.svm.hashed_leaves import SumResources
from kernevo.svm.smo import SMO
from kernevo.svm.solver import SolverOptions
from kernevo.tables.labelled import Dataset

_FEWEST_ROWS = 30
_LEAST_VARIATION = 0.1  # the target's deviation over its mean; with less, a transform is almost a straight line
_LEAST_SKEWNESS = 0.5
_STANDARD_ERRORS = 2.0  # by which a transform must beat none
#: A gain in RMSE that is enough without that test, which a few large targets can keep any gain from passing.
#: It holds for a full pilot. On fewer rows a gain is noisier, and must be larger by the root of the shortfall.
_DECISIVE_GAIN = 0.05
_LOWEST_LEVEL = 0.05  # the quantile of the positive targets below which a fitted level is not trusted
_TIME_SHARE = 0.15  # of what is left

_PILOT_ROWS = 1_000
_PILOT_FOLDS = 5
#: Narrow kernels shrink the largest targets, which costs a transform most; a wide one carries its line out to them.
#: Each has a multiplier of the generic gammas, and a C.
_PILOTS = ((1.0, 1.0), (1.0, 8.0), (1.0, 64.0), (0.1, 8.0), (0.1, 64.0))
_PILOT_TOL = 0.01
_PILOT_STEPS_A_ROW = 30
_PILOT_SVM = SMO(Formulation(np.empty(0), epsilon=0.02, huber_width=0.5))


class _CutShortError(Exception):
    """The pilots' time has run out."""


def choose_transform(
    dataset: Dataset, data: TrainingData, configuration: Configuration, context: Context
) -> Transform | None:
    """The transform that is clearly better than none, if there is one.

    `data` is the prepared `dataset`, with no transform. The choice does not depend on the seed.
    """
    y = dataset.numeric_targets()
    options = [transform for transform in Transform if transform.takes(y).all()]
    if not options or len(data) < _FEWEST_ROWS:
        return None
    is_series = data.splitting.times is not None
    head = _head_of(configuration)
    if head.scale <= _LEAST_VARIATION * head.centre or not np.ptp(y):
        return None
    skewness = np.average(data.y**3, weights=data.weight)
    if not is_series and (skewness < _LEAST_SKEWNESS or data.splitting.runs_forward):
        return None
    n_rows = _PILOT_ROWS
    if configuration.time_limit and context.deadline:
        most = data[even_draw(data.strata, n_rows, np.random.default_rng(0))]
        n_rows = rows_to_search(most, _TIME_SHARE * configuration.time_limit, _PILOT_FOLDS)
    rows = even_draw(data.strata, n_rows, np.random.default_rng(0))
    sample = data[rows]
    if is_series:  # a pilot cannot forecast, so it fills in between the times
        sample = replace(sample, splitting=Splitting(sample.splitting.groups))
    if not _can_be_folded(sample.splitting):
        return None
    with Stop(context.deadline_after(_TIME_SHARE)) as stop:
        try:
            pilot = _Pilot.on(sample, _labels(dataset, sample, head), context, stop)
            return _likeliest(pilot, options) if is_series else _most_accurate(pilot, options)
        except _CutShortError:
            return None


def transformed(
    dataset: Dataset, data: TrainingData, configuration: Configuration, transform: Transform | None
) -> tuple[TrainingData, Configuration]:
    """The prepared rows with their targets under the transform, and the configuration with a head that undoes it."""
    if transform is None:
        return data, configuration
    head = ValueHead.of(dataset.numeric_targets(), dataset.weight, transform)
    labels = _labels(dataset, data, _head_of(configuration))
    scoring = replace(configuration.scoring, uncalibrated=head)
    return replace(data, y=head.targets(labels)), replace(configuration, scoring=scoring)


def _head_of(configuration: Configuration) -> ValueHead:
    head = configuration.scoring.uncalibrated
    assert isinstance(head, ValueHead)
    return head


def _labels(dataset: Dataset, data: TrainingData, head: ValueHead) -> np.ndarray:
    """The prepared rows' targets as the user gave them. They are looked up, since a log would magnify any rounding."""
    distinct = np.unique(dataset.numeric_targets())
    return distinct[np.searchsorted(head.targets(distinct), data.y)]


def _can_be_folded(splitting: Splitting) -> bool:
    if splitting.given is not None:
        return bool((splitting.given.train.any(axis=1) & splitting.given.validation.any(axis=1)).any())
    return splitting.groups is None or len(np.unique(splitting.groups)) > 1


@dataclass(frozen=True, eq=False)
class _Pilot:
    """A few generic kernels on a sample. Their length scales are those that suit the target as it is.

    That is cheap, and gives the benefit of any doubt to no transform. `y` is in the target's own units.
    """

    data: TrainingData
    y: np.ndarray
    folds: Folds
    options: SolverOptions
    pilots: list[tuple[Gram, float]]

    @classmethod
    def on(cls, sample: TrainingData, y: np.ndarray, context: Context, stop: Stop) -> "_Pilot":
        if stop.is_set:
            raise _CutShortError
        data = replace(sample, weight=sample.weight / sample.weight.mean())
        generic = generic_kernel(sample.features, "weights")
        learner = data.learner()
        memos = Allowance(context.memory // 2)
        workspace = Workspace(data.features, learner.map_of, memos, resources=SumResources(memos))
        pilots = [(workspace.gram(generic.with_theta(generic.theta + np.log(width))), C) for width, C in _PILOTS]
        folds = sample.splitting.without_count().folds(sample.strata, _PILOT_FOLDS, np.random.default_rng(0))
        iterations = _PILOT_STEPS_A_ROW * _PILOT_ROWS
        options = SolverOptions(_PILOT_TOL, iterations, context.memory, context.threads, stop)
        return cls(data, y, folds[:_PILOT_FOLDS], options, pilots)

    @property
    def truth(self) -> np.ndarray:
        return self.y[self.folds.validation_rows]

    @property
    def weight(self) -> np.ndarray:
        return self.data.weight[self.folds.validation_rows]

    def predictions(self, transform: Transform | None) -> np.ndarray:
        """The best pilot's out-of-fold means, in the target's own units."""
        head = ValueHead.of(self.y, self.data.weight, transform)
        scoring = ValueScoring("neg_mean_squared_error", head)
        data = replace(self.data, y=head.targets(self.y))
        validation = data[self.folds.validation_rows]
        of_each = []
        for gram, C in self.pilots:
            result = _PILOT_SVM.cross_validate(gram, data, self.folds, C, self.options)
            if result.status.was_cut_short:
                raise _CutShortError
            of_each.append(scoring.calibrated(result.values, validation).predictions(result.values))
        return min(of_each, key=lambda predictions: self.weight @ self.squared_errors(predictions))

    def squared_errors(self, predictions: np.ndarray) -> np.ndarray:
        """As shares of the largest target, so that they can be squared again."""
        return np.square((predictions - self.truth) / (self.y.max() or 1.0))

    def is_lower(self, losses: np.ndarray, others: np.ndarray) -> bool:
        """Whether the first losses are lower beyond noise, by a paired test in which a group counts as one row."""
        groups = self.data.splitting.groups
        units = self.folds.validation_rows if groups is None else group_codes(groups)[self.folds.validation_rows]
        gains = others - losses
        mean_gain = np.average(gains, weights=self.weight)
        deviations = np.bincount(units, self.weight * (gains - mean_gain))
        standard_error = np.linalg.norm(deviations) / self.weight.sum()
        return bool(mean_gain > _STANDARD_ERRORS * standard_error)


def _most_accurate(pilot: _Pilot, options: list[Transform]) -> Transform | None:
    """By the out-of-fold squared error in the target's own units."""
    plain = pilot.squared_errors(pilot.predictions(None))
    errors = {transform: pilot.squared_errors(pilot.predictions(transform)) for transform in options}
    least_gain = _DECISIVE_GAIN * np.sqrt(_PILOT_ROWS / len(pilot.y))
    decisive = (1 - least_gain) ** 2 * (pilot.weight @ plain)
    better = [
        transform
        for transform in options
        if pilot.weight @ errors[transform] < decisive or pilot.is_lower(errors[transform], plain)
    ]
    return min(better, key=lambda transform: pilot.weight @ errors[transform], default=None)


def _likeliest(pilot: _Pilot, options: list[Transform]) -> Transform | None:
    """By whether the swings about the local level grow with it, unless the transform is measurably less accurate."""
    plain = pilot.predictions(None)
    swings = np.abs(pilot.truth - plain)
    positive = pilot.y[pilot.y > 0]
    if not swings.any() or not positive.size:
        return None
    levels = np.maximum(plain, np.quantile(positive, _LOWEST_LEVEL))
    plain_losses = _negative_log_likelihoods(swings, np.ones(len(swings)), pilot.weight)
    losses = {
        transform: _negative_log_likelihoods(swings, transform.inverse_slope(levels), pilot.weight)
        for transform in options
    }
    for transform in sorted(options, key=lambda transform: pilot.weight @ losses[transform]):
        if not pilot.is_lower(losses[transform], plain_losses):
            continue
        errors = pilot.squared_errors(pilot.predictions(transform))
        if not pilot.is_lower(pilot.squared_errors(plain), errors):
            return transform
    return None


def _negative_log_likelihoods(swings: np.ndarray, jacobian: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Of Laplace noise on the transformed scale, where a swing is its own size over the `jacobian`, dy/dz.

    The Jacobian is taken at the fitted level. At the target itself it would reward squashing skewed noise of one size.
    """
    scales = jacobian * np.average(swings / jacobian, weights=weight)
    return np.asarray(np.log(scales) + swings / scales)
