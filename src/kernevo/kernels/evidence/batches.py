"""Some rows with one Gaussian target each, which is what the evidence needs.

A class is no Gaussian target. Expectation propagation (Minka, 2001) stands one in for each label, with a noise of its
own, so that a row far on its own side of the boundary counts for little, as it does in an SVM.
A count or an amount goes in the same way, with the `stand_in` that its loss gives.
"""

import math
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

import numpy as np
from scipy.special import log_ndtr

from kernevo.kernels.evidence.factors import EvidenceRows

AnyRows = TypeVar("AnyRows", bound=EvidenceRows)

#: A row is in its class with the chance Φ(f / this), where f is the latent function.
PROBIT_WIDTH = 0.3
#: The ridge of the squared hinge loss that is nearest to that likelihood. It suits numbers too, to start with.
USUAL_LOG_NOISE = math.log(2.2 * PROBIT_WIDTH**2)

_FIRST_TARGET = 1.7 * PROBIT_WIDTH  # about what a row on the boundary gets
_DAMPING = 0.7
_LEAST_CURVATURE = 1e-3
_OUTLYING = 2.5  # standard deviations; beyond them a number's pull stops growing, as in Huber's loss


class Likelihood(Protocol):
    """What is needed here of a `Deviance`."""

    def stand_in(self, targets: np.ndarray, means: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...


@dataclass(frozen=True, eq=False)
class Amounts:
    """Some rows' own targets, and the likelihood that makes Gaussian ones of them."""

    y: np.ndarray
    likelihood: Likelihood

    def __getitem__(self, rows: np.ndarray) -> "Amounts":
        return Amounts(self.y[rows], self.likelihood)


@dataclass(frozen=True, eq=False)
class Batch(Generic[AnyRows]):
    """Rows in random order, with float32 arrays of shape (n_rows,).

    A row's variance about its target is its `noise` times the kernel's. For classes, `signs` are +1 in the class that
    is this batch's `output`, and −1 elsewhere. Numbers that are never refined may have several outputs, in shape
    (n_outputs, n_rows).
    """

    rows: AnyRows
    targets: np.ndarray
    noise: np.ndarray
    weight: np.ndarray
    signs: np.ndarray | None = None
    output: int = 0
    outlying: float = _OUTLYING
    amounts: Amounts | None = None

    @classmethod
    def of_numbers(cls, rows: AnyRows, targets: np.ndarray, weight: np.ndarray) -> "Batch[AnyRows]":
        return cls(rows, targets, 1 / weight, weight)

    @classmethod
    def of_class(cls, rows: AnyRows, signs: np.ndarray, weight: np.ndarray, output: int) -> "Batch[AnyRows]":
        return cls(rows, _FIRST_TARGET * signs, 1 / weight, weight, signs, output)

    @classmethod
    def of_amounts(cls, rows: AnyRows, amounts: Amounts, weight: np.ndarray) -> "Batch[AnyRows]":
        reach = weight / math.exp(USUAL_LOG_NOISE)
        targets, curvatures = amounts.likelihood.stand_in(amounts.y, np.zeros(len(weight)), reach)
        noise = 1 / (weight * curvatures)
        return cls(rows, targets.astype(np.float32), noise.astype(np.float32), weight, amounts=amounts)

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def is_gaussian(self) -> bool:
        """Whether the targets are the rows' own. Otherwise they are stand-ins, and there is no noise to tune."""
        return self.signs is None and self.amounts is None

    def refined(self, residuals: np.ndarray, variances: np.ndarray, log_noise: float) -> "Batch[AnyRows]":
        """The batch with targets and noise that suit each row's prediction by the other rows.

        That prediction is given by its `residuals` and `variances`.
        """
        unit = math.exp(log_noise)
        noise = unit * self.noise.astype(float)
        variance = np.maximum(variances - noise, 0)
        if self.is_gaussian:
            deviations = np.abs(residuals) / np.sqrt(variance + unit / self.weight)
            excess = np.maximum(1, deviations / self.outlying)
            return replace(self, noise=(excess**2 / self.weight).astype(np.float32))
        mean = self.targets - residuals.astype(float)
        if self.amounts:
            new_targets, curvatures = self.amounts.likelihood.stand_in(
                self.amounts.y, mean, variance * self.weight / unit
            )
            new_noise = unit / curvatures
        else:
            assert self.signs is not None
            new_targets, new_noise = _probit_stand_in(self.signs, mean, variance)
        new_precision = _DAMPING * self.weight / new_noise
        old_precision = (1 - _DAMPING) / noise
        precision = new_precision + old_precision
        targets = (new_precision * new_targets + old_precision * self.targets) / precision
        return replace(self, targets=targets.astype(np.float32), noise=(1 / (unit * precision)).astype(np.float32))


def _probit_stand_in(signs: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Gaussian target and noise that move each row's prediction as its label does."""
    spread = np.sqrt(PROBIT_WIDTH**2 + variance)
    margin = signs * mean / spread
    hazard = np.exp(-(margin**2) / 2 - log_ndtr(margin)) / math.sqrt(2 * math.pi)
    curvature = np.clip(hazard * (margin + hazard), _LEAST_CURVATURE, 1)
    return mean + signs * spread * hazard / curvature, spread**2 / curvature - variance
