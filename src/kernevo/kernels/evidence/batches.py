"""Some rows with one Gaussian target each, which is what the evidence needs.

A class is no Gaussian target. Expectation propagation (Minka, 2001) stands one in for each label, with a noise of its
own, so that a row far on its own side of the boundary counts for little, as it does in an SVM.
Any other loss goes in the same way: `refined` gives the Gaussian target and noise that suit it.
"""

import math
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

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

    @classmethod
    def of_numbers(cls, rows: AnyRows, targets: np.ndarray, weight: np.ndarray) -> "Batch[AnyRows]":
        return cls(rows, targets, 1 / weight, weight)

    @classmethod
    def of_class(cls, rows: AnyRows, signs: np.ndarray, weight: np.ndarray, output: int) -> "Batch[AnyRows]":
        return cls(rows, _FIRST_TARGET * signs, 1 / weight, weight, signs, output)

    def __len__(self) -> int:
        return len(self.weight)

    def refined(self, residuals: np.ndarray, variances: np.ndarray, log_noise: float) -> "Batch[AnyRows]":
        """With the targets and noise that suit each row's prediction by the others, given as its error and variance."""
        unit = math.exp(log_noise)
        noise = unit * self.noise.astype(float)
        variance = np.maximum(variances - noise, 0)
        if self.signs is None:
            deviations = np.abs(residuals) / np.sqrt(variance + unit / self.weight)
            excess = np.maximum(1, deviations / self.outlying)
            return replace(self, noise=(excess**2 / self.weight).astype(np.float32))
        mean = self.targets - residuals.astype(float)
        spread = np.sqrt(PROBIT_WIDTH**2 + variance)
        margin = self.signs * mean / spread
        hazard = np.exp(-(margin**2) / 2 - log_ndtr(margin)) / math.sqrt(2 * math.pi)
        curvature = np.clip(hazard * (margin + hazard), _LEAST_CURVATURE, 1)
        new_targets = mean + self.signs * spread * hazard / curvature
        new_precision = _DAMPING * self.weight / (spread**2 / curvature - variance)
        old_precision = (1 - _DAMPING) / noise
        precision = new_precision + old_precision
        targets = (new_precision * new_targets + old_precision * self.targets) / precision
        return replace(self, targets=targets.astype(np.float32), noise=(1 / (unit * precision)).astype(np.float32))
