"""What an error in a numeric target costs. The evidence, the solvers, the fitness and the head all take one `Loss`.

A loss has two parts: the `transform` on whose scale the terms add up, and a distance between target and prediction. A
logged target and a log link have the same transform. A logged target measures the distance between logs, while a log
link measures it between amounts, which may be 0.

`targets` and `values` are always on the SVM's scale: transformed, and standardised by the `ValueHead`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from kernevo.model.transforms import Transform

#: Each deviance's power: the variance of a target grows as its mean to that power.
POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}

_LEAST_LOSS = 1e-24
_LOG_RANGE = 30.0  # values are clipped this far from the log of the mean, so that no deviance overflows
_STAND_IN_FOR_ZERO = 0.01
_LEAST_CURVATURE = 1e-3
_NEWTON_STEPS = 12


@dataclass(frozen=True)
class Loss(ABC):
    transform: Transform | None = None

    @property
    @abstractmethod
    def name(self) -> str:
        """The value of the parameter `loss` that asks for this loss."""

    @property
    @abstractmethod
    def metric(self) -> str:
        """The name of the mean of its `errors`."""

    @property
    def scorer(self) -> str:
        """The name of the matching fitness, in the style of scikit-learn's scorers."""
        return f"neg_mean_{self.metric}"

    def takes(self, y: np.ndarray) -> np.ndarray:
        """Flags the targets that it can learn from."""
        return np.ones(len(y), bool) if self.transform is None else self.transform.takes(y)

    @property
    def pulls(self) -> tuple[float, float]:
        """How hard a target far below the function pulls on it, and one far above."""
        return 1.0, 1.0

    @abstractmethod
    def errors(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """What each prediction costs, where both are in the target's own units."""

    def __call__(self, targets: np.ndarray, values: np.ndarray) -> np.ndarray:
        """What each decision value costs."""
        return self.errors(targets, values)

    def best_prediction(self, y: np.ndarray, weight: np.ndarray) -> float:
        """The constant with the least `errors`."""
        return float(np.average(y, weights=weight))

    def best_value(self, targets: np.ndarray, weight: np.ndarray) -> float:
        """The constant decision value that costs least."""
        return self.best_prediction(targets, weight)

    def shift(self, targets: np.ndarray, values: np.ndarray, weight: np.ndarray) -> float:
        """What calibration adds to out-of-fold values."""
        return 0.0

    @abstractmethod
    def gain(self, targets: np.ndarray, values: np.ndarray, others: np.ndarray, weight: np.ndarray) -> float:
        """By how much the values are likelier than the others, in log likelihood."""

    def _log_ratio(self, targets: np.ndarray, values: np.ndarray, others: np.ndarray, weight: np.ndarray) -> float:
        """The log of the others' loss over the values', times the effective number of rows."""
        shares = weight / weight.sum()
        own, of_others = (shares @ self(targets, each).clip(_LEAST_LOSS) for each in (values, others))
        return float(np.log(of_others / own) / (shares @ shares))


@dataclass(frozen=True)
class SquaredError(Loss):
    """The squared error. The SVM approximates it by Huber's loss with a tube; see `Formulation`."""

    @property
    def name(self) -> str:
        return "squared_error"

    @property
    def metric(self) -> str:
        return "squared_error"

    def errors(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return np.square(predictions - y)

    def gain(self, targets: np.ndarray, values: np.ndarray, others: np.ndarray, weight: np.ndarray) -> float:
        return self._log_ratio(targets, values, others, weight) / 2


@dataclass(frozen=True)
class Pinball(Loss):
    """A target above the prediction costs `quantile` times the gap, and one below 1 − `quantile` (Koenker, 1978)."""

    quantile: float = 0.5

    @property
    def name(self) -> str:
        return "quantile"

    @property
    def metric(self) -> str:
        return "pinball_loss"

    @property
    def pulls(self) -> tuple[float, float]:
        return 2 * (1 - self.quantile), 2 * self.quantile

    def errors(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        excess = y - predictions
        return np.asarray(np.maximum(self.quantile * excess, (self.quantile - 1) * excess))

    def best_prediction(self, y: np.ndarray, weight: np.ndarray) -> float:
        return float(np.quantile(y, self.quantile, weights=weight, method="inverted_cdf"))

    def shift(self, targets: np.ndarray, values: np.ndarray, weight: np.ndarray) -> float:
        """Corrects the share of targets below the SVM, which is right on its training rows but not on new ones."""
        return self.best_prediction(targets - values, weight)

    def gain(self, targets: np.ndarray, values: np.ndarray, others: np.ndarray, weight: np.ndarray) -> float:
        """The gain is scaled so that, on Gaussian noise, it varies as much as a log likelihood does."""
        density = NormalDist().pdf(NormalDist().inv_cdf(self.quantile))
        return self._log_ratio(targets, values, others, weight) * density**2 / (self.quantile * (1 - self.quantile))


@dataclass(frozen=True)
class Deviance(Loss):
    """Tweedie's family under a log link (Jørgensen, 1987). Targets and values are logs of multiples of the mean.

    A row's variance is `dispersion` · mean ** `power` / weight.
    """

    transform: Transform | None = Transform.LOG
    power: float = 1.0
    dispersion: float = 1.0

    @property
    def name(self) -> str:
        return next(name for name, power in POWERS.items() if power == self.power)

    @property
    def metric(self) -> str:
        return f"{self.name}_deviance"

    def takes(self, y: np.ndarray) -> np.ndarray:
        return y > 0 if self.name == "gamma" else y >= 0

    def errors(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """The unit deviance. Another model's prediction of 0 or less counts as a small share of the mean target."""
        predictions = np.where(predictions > 0, predictions, _STAND_IN_FOR_ZERO * y.mean())
        ratios = y / predictions
        if self.name == "tweedie":
            return np.asarray(4 * np.sqrt(predictions) * np.square(np.sqrt(ratios) - 1))
        logs = np.log(np.maximum(ratios, np.finfo(float).tiny))
        if self.name == "gamma":
            return np.asarray(2 * (ratios - 1 - logs))
        return np.asarray(2 * (y * logs - y + predictions))

    def __call__(self, targets: np.ndarray, values: np.ndarray) -> np.ndarray:
        return self.errors(np.exp(targets), _means(values))

    def best_value(self, targets: np.ndarray, weight: np.ndarray) -> float:
        return math.log(max(self.best_prediction(np.exp(targets), weight), np.finfo(float).tiny))

    def slopes(self, targets: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How fast half the deviance falls as each value rises, and its expected curvature there."""
        means = _means(values)
        curvatures = means ** (2 - self.power)
        return curvatures * (np.exp(targets) / means - 1), curvatures

    def dispersion_about(self, targets: np.ndarray, values: np.ndarray, weight: np.ndarray) -> float:
        """The variance of the gradient over its curvature. Unlike Pearson's, it holds for a stratified sample too."""
        pulls, curvatures = self.slopes(targets, values)
        return max(float(np.square(weight * pulls).sum() / (weight @ curvatures)), _LEAST_LOSS * weight.mean())

    def gain(self, targets: np.ndarray, values: np.ndarray, others: np.ndarray, weight: np.ndarray) -> float:
        saved = weight @ (self(targets, others) - self(targets, values))
        return float(saved / (2 * self.dispersion_about(targets, values, weight)))

    def stand_in(self, targets: np.ndarray, means: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The Gaussian targets of reweighted least squares, and the factors on the rows' weights.

        Both are taken at each row's likeliest value under a normal prior with these `means`. `reach` is the prior's
        variance times the row's weight, divided by the dispersion.
        """
        values = means.astype(float)
        for _ in range(_NEWTON_STEPS):
            pulls, expected = self.slopes(targets, values)
            observed = expected + (self.power - 1) * pulls
            values += ((reach * pulls - values + means) / (1 + reach * observed)).clip(-1, 1)
        pulls, curvatures = self.slopes(targets, values)
        curvatures = np.maximum(curvatures, _LEAST_CURVATURE)
        return values + pulls / curvatures, curvatures


SQUARED_ERROR = SquaredError()


def _means(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(np.clip(values, -_LOG_RANGE, _LOG_RANGE)))
