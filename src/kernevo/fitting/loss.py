"""loss: the loss under which a numeric target is learned, with its transform. What the user leaves open, pilots choose.

A transform must be clearly better than none. A deviance is taken for a skewed count from 0, and for a target with an
exposure. Other skewed amounts get one if they are noisy, unless the squared error is clearly better.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from kernevo.data.splits import Splitting, even_draw
from kernevo.errors import counted, warn
from kernevo.fitting import pilots
from kernevo.fitting.configuration import Configuration, Context
from kernevo.fitting.pacing import rows_to_search
from kernevo.fitting.pilots import CutShortError, Pilot, about_the_mean
from kernevo.fitting.series import with_amplitudes
from kernevo.fitting.steadiness import grows_steadily, steadiest_transform
from kernevo.model.heads import ValueHead
from kernevo.model.losses import POWERS, SQUARED_ERROR, Deviance, Loss, SquaredError
from kernevo.model.transforms import Transform
from kernevo.runtime.stopping import Stop
from kernevo.svm.data import TrainingData
from kernevo.tables.encoding.outliers import TARGET_RATIO, fence_of
from kernevo.tables.labelled import Dataset

_FEWEST_ROWS = 30
_LEAST_VARIATION = 0.1  # if the target's deviation over its mean is less, a transform is almost a straight line
_LEAST_SKEWNESS = 0.5
#: A gain in RMSE that is enough without a test, which a few large targets can keep any gain from passing.
#: It holds for a full pilot. On fewer rows a gain is noisier, and must be larger by the root of the shortfall.
_DECISIVE_GAIN = 0.05
_LOWEST_LEVEL = 0.05  # the quantile of the positive targets below which a fitted level is not trusted
#: Above this mean squared error, as a share of the squared mean, the noise's mean differs from its median.
_NOISE_OF_AN_AMOUNT = 0.2
_FEW_NEGATIVES = 0.05  # below this share of the rows, negative amounts look like mistakes
_TIME_SHARE = 0.15  # the pilots' share of the time that is left


@dataclass(frozen=True)
class LossRequest:
    """The `loss` that the user named, or else the squared error; and which parts of it are left to be chosen."""

    loss: Loss = SQUARED_ERROR
    is_distance_open: bool = False
    is_transform_open: bool = False


class _Leaning(Enum):
    """How far the target alone calls for a deviance."""

    RIVAL = auto()  # pilots try it against the squared error
    FAVOURITE = auto()  # the same, but it stands if they cannot run
    SETTLED = auto()


def choose_loss(
    request: LossRequest, dataset: Dataset, data: TrainingData, time_limit: float | None, context: Context
) -> Loss:
    """The loss for a numeric target, which does not depend on the seed.

    `data` is the prepared `dataset`, under the plain squared error.
    """
    if data.series:  # a pilot knows nothing of a series
        is_open = request.is_transform_open
        return replace(request.loss, transform=steadiest_transform(dataset)) if is_open else request.loss
    rates = dataset.as_rates()
    plain = ValueHead.of(rates.numeric_targets(), rates.weight)
    y = _labels(rates, data, plain)
    is_skewed = bool(np.average(data.y**3, weights=data.weight) >= _LEAST_SKEWNESS)
    transforms = _transforms_for(y, plain, data.splitting, is_skewed) if request.is_transform_open else []
    deviance, leaning = _deviance_for(request, dataset, is_skewed)
    if deviance is None and not transforms:
        return request.loss

    without_pilots = request.loss if deviance is None or leaning is _Leaning.RIVAL else deviance
    sample, y = _sample(data, y, without_pilots, time_limit if context.deadline else None)
    if isinstance(without_pilots, Deviance):
        without_pilots = about_the_mean(without_pilots, y, sample.weight)
    if len(data) < _FEWEST_ROWS or not _can_be_folded(sample.splitting):
        return without_pilots
    with Stop(context.deadline_after(_TIME_SHARE)) as stop:
        try:
            pilot = Pilot.on(sample, y, context, stop)
            if deviance and leaning is _Leaning.SETTLED:
                return pilot.measured(deviance)[0]
            transform, predictions = _best_transform(pilot, transforms, dataset)
            if deviance and (unbeaten := _unless_beaten(deviance, pilot, predictions)):
                return unbeaten
            return replace(request.loss, transform=transform)
        except CutShortError:
            return without_pilots


def under_loss(
    loss: Loss, dataset: Dataset, data: TrainingData, configuration: Configuration
) -> tuple[TrainingData, Configuration]:
    """The prepared rows with their targets as the loss takes them, and the configuration with its head and fitness."""
    if loss == SQUARED_ERROR:
        return data, configuration
    rates = dataset.as_rates()
    y = rates.numeric_targets()
    head = ValueHead.of(y, rates.weight, loss)
    labels = _labels(rates, data, ValueHead.of(y, rates.weight))
    metric = configuration.scoring.metric if configuration.is_metric_given else loss.scorer
    scoring = replace(configuration.scoring, metric=metric, uncalibrated=head)
    return with_amplitudes(replace(data, y=head.targets(labels), loss=loss)), replace(configuration, scoring=scoring)


def _labels(dataset: Dataset, data: TrainingData, head: ValueHead) -> np.ndarray:
    """The prepared rows' targets as the user gave them. They are looked up, since a log would magnify any rounding."""
    distinct = np.unique(dataset.numeric_targets())
    return distinct[np.searchsorted(head.targets(distinct), data.y)]


def _transforms_for(y: np.ndarray, plain: ValueHead, splitting: Splitting, is_skewed: bool) -> list[Transform]:
    """The transforms that are worth a pilot."""
    if plain.scale <= _LEAST_VARIATION * plain.centre or not np.ptp(y):
        return []
    if splitting.times is None and (not is_skewed or splitting.runs_forward):
        return []
    return [transform for transform in Transform if transform.takes(y).all()]


def _deviance_for(request: LossRequest, dataset: Dataset, is_skewed: bool) -> tuple[Deviance | None, _Leaning]:
    """The deviance that is asked for or that suits the target, and how strongly the target calls for it."""
    if isinstance(request.loss, Deviance):
        return request.loss, _Leaning.SETTLED
    y = dataset.numeric_targets()
    has_exposure = dataset.table.schema.exposure is not None
    is_a_flag = len(np.unique(y)) <= 2  # whose mean is a chance
    if not request.is_distance_open or y.max() <= 0 or not (has_exposure or (is_skewed and not is_a_flag)):
        return None, _Leaning.RIVAL
    is_a_count = not (y % 1).any() and y[y > 0].min() == 1
    leaning = _Leaning.FAVOURITE if np.median(y) == 0 else _Leaning.RIVAL
    if has_exposure or (is_a_count and not y.all()):
        leaning = _Leaning.SETTLED
    if y.min() < 0:
        if leaning is not _Leaning.RIVAL and np.mean(y < 0) < _FEW_NEGATIVES:
            _warn_of_negatives(dataset)
        return None, _Leaning.RIVAL
    if leaning is _Leaning.RIVAL and fence_of(y, TARGET_RATIO):  # a few far targets would drown the rest of a deviance
        return None, leaning
    of_amounts = "gamma" if y.all() else "tweedie"
    return Deviance(power=POWERS["poisson" if is_a_count else of_amounts]), leaning


def _warn_of_negatives(dataset: Dataset) -> None:
    y = dataset.numeric_targets()
    first = int(np.argmax(y < 0))
    warn(
        f"The target looks like a count or an amount, but is negative in {counted(int((y < 0).sum()), 'row')}: row "
        f"{dataset.row_numbers[first]:,} has {y[first]:g}. So it is learned by the squared error, and predictions may "
        "be negative. Mend or remove such rows to have factors, or give --loss squared_error."
    )


def _sample(data: TrainingData, y: np.ndarray, loss: Loss, time_limit: float | None) -> tuple[TrainingData, np.ndarray]:
    """The pilots' rows and their targets, drawn as a search under this loss would draw them."""
    drawn = replace(data, y=ValueHead.of(y, data.weight, loss).targets(y), loss=loss)
    n_rows = pilots.ROWS
    if time_limit:
        most = data[even_draw(drawn.strata, n_rows, np.random.default_rng(0))]
        n_rows = rows_to_search(most, _TIME_SHARE * time_limit, pilots.FOLDS)
    rows = even_draw(drawn.strata, n_rows, np.random.default_rng(0))
    sample = replace(data[rows], weight=drawn.at_true_rate(rows).weight)
    if data.splitting.times is not None:  # a pilot cannot forecast, so it fills in between the times
        sample = replace(sample, splitting=Splitting(sample.splitting.groups))
    return sample, y[rows]


def _can_be_folded(splitting: Splitting) -> bool:
    if splitting.given is not None:
        return bool((splitting.given.train.any(axis=1) & splitting.given.validation.any(axis=1)).any())
    return splitting.groups is None or len(np.unique(splitting.groups)) > 1


def _unless_beaten(deviance: Deviance, pilot: Pilot, rival: np.ndarray) -> Deviance | None:
    """The deviance with its dispersion; or None if the `rival` predictions are clearly better by either loss.

    The target must be noisy too. Both losses agree on one that is not, and Huber's is then the safer.
    """

    def is_quiet(loss: Loss, predictions: np.ndarray) -> bool:
        return bool(np.average(pilot.errors(loss, predictions), weights=pilot.weight) < _NOISE_OF_AN_AMOUNT)

    if is_quiet(SQUARED_ERROR, rival):
        return None
    deviance, own = pilot.measured(deviance)
    judges = (deviance, SQUARED_ERROR)
    is_beaten = any(pilot.is_lower(pilot.errors(judge, rival), pilot.errors(judge, own)) for judge in judges)
    return None if is_beaten or is_quiet(deviance, own) else deviance


def _best_transform(pilot: Pilot, options: list[Transform], dataset: Dataset) -> tuple[Transform | None, np.ndarray]:
    """The best transform, and the pilot's predictions under it.

    Steady growth takes the log, however poorly a pilot follows it.
    """
    times = dataset.splitting.times
    if times is None:
        return _most_accurate(pilot, options)
    if Transform.LOG in options and grows_steadily(times, dataset.as_rates().numeric_targets()):
        return Transform.LOG, pilot.predictions(SquaredError(Transform.LOG))
    return _likeliest(pilot, options)


def _most_accurate(pilot: Pilot, options: list[Transform]) -> tuple[Transform | None, np.ndarray]:
    """The transform with the least out-of-fold squared error in the target's own units, and its predictions."""
    predictions = {transform: pilot.predictions(SquaredError(transform)) for transform in (None, *options)}
    errors = {transform: pilot.errors(SQUARED_ERROR, own) for transform, own in predictions.items()}
    least_gain = _DECISIVE_GAIN * np.sqrt(pilots.ROWS / len(pilot.y))
    decisive = (1 - least_gain) ** 2 * (pilot.weight @ errors[None])
    better = [
        transform
        for transform in options
        if pilot.weight @ errors[transform] < decisive or pilot.is_lower(errors[transform], errors[None])
    ]
    best = min(better, key=lambda transform: pilot.weight @ errors[transform], default=None)
    return best, predictions[best]


def _likeliest(pilot: Pilot, options: list[Transform]) -> tuple[Transform | None, np.ndarray]:
    """The transform that best evens out the swings about the local level, and its predictions.

    A transform that is measurably less accurate than none is passed over.
    """
    plain = pilot.predictions(SQUARED_ERROR)
    swings = np.abs(pilot.truth - plain)
    positive = pilot.y[pilot.y > 0]
    if not swings.any() or not positive.size:
        return None, plain
    levels = np.maximum(plain, np.quantile(positive, _LOWEST_LEVEL))
    plain_losses = _negative_log_likelihoods(swings, np.ones(len(swings)), pilot.weight)
    losses = {
        transform: _negative_log_likelihoods(swings, transform.inverse_slope(levels), pilot.weight)
        for transform in options
    }
    for transform in sorted(options, key=lambda transform: pilot.weight @ losses[transform]):
        if not pilot.is_lower(losses[transform], plain_losses):
            continue
        own = pilot.predictions(SquaredError(transform))
        if not pilot.is_lower(pilot.errors(SQUARED_ERROR, plain), pilot.errors(SQUARED_ERROR, own)):
            return transform, own
    return None, plain


def _negative_log_likelihoods(swings: np.ndarray, jacobian: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Each row's, under Laplace noise on the transformed scale, where a swing is divided by the `jacobian`, dy/dz.

    The Jacobian is taken at the fitted level. At the target itself it would reward squashing skewed noise of one size.
    """
    scales = jacobian * np.average(swings / jacobian, weights=weight)
    return np.asarray(np.log(scales) + swings / scales)
