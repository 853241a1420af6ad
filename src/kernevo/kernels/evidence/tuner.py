"""The one tuner: damped Newton steps on a kernel's evidence, under a weak prior."""

import math

import numpy as np

from kernevo.kernels.evidence.batches import AnyRows
from kernevo.kernels.evidence.evidence import Evidence
from kernevo.runtime.stopping import Stop

_LONGEST_STEP = 1.8  # the most that one step changes any log
_FIRST_DAMPING = 0.3
_DAMPING_GROWTH = 6.0  # after a step that failed
_DAMPING_DECAY = 0.5
_LEAST_GAIN = 0.4  # a step is taken only if it promises so much log evidence
_REMAINING_GAIN_FACTOR = 3.0  # later steps seldom gain more than three times what the next one promises


def climbed(
    evidence: Evidence[AnyRows], steps: int, stop: Stop, goal: float = -math.inf, retries: int = 0
) -> Evidence[AnyRows]:
    """The evidence after at most so many Newton steps on the same batches. Up to `retries` failed steps do not count.

    It gives up early where the log posterior has no hope of reaching `goal`.
    """
    damping = _FIRST_DAMPING
    failures = 0
    for count in range(steps + retries):
        if stop.is_set or not evidence.is_sound or count - min(failures, retries) >= steps:
            break
        numbers = evidence.numbers
        prior = evidence.prior
        reached = evidence.log_posterior
        gradient = evidence.derivatives.gradient - prior.precision @ (numbers - prior.mean)
        curvature = evidence.derivatives.curvature + prior.precision
        if not np.isfinite(curvature).all():
            break
        step = _damped_step(gradient, curvature, damping)
        promise = gradient @ step - step @ curvature @ step / 2
        if not promise > _LEAST_GAIN or (count and reached + _REMAINING_GAIN_FACTOR * promise < goal):
            break
        moved = evidence.at(numbers + step)
        if moved.log_posterior > reached:
            evidence = moved
            damping *= _DAMPING_DECAY
        else:
            damping = _DAMPING_GROWTH * max(damping, 1)
            failures += 1
    return evidence


def tuned(evidence: Evidence[AnyRows], steps: int, stop: Stop, retries: int = 0) -> Evidence[AnyRows]:
    """As `climbed`, but it refines the batches on the way: stand-ins before each step, and Gaussian targets once.

    A step on stand-ins starts undamped, and so may need `retries`. The first step that does not move is the last.
    """
    if evidence.batches[0].is_gaussian:
        if steps < 2:
            return climbed(evidence, steps, stop)
        return climbed(climbed(evidence, steps // 2, stop).refined(), steps - steps // 2, stop)
    for _ in range(steps):
        if stop.is_set:
            break
        refined = evidence.refined()
        evidence = climbed(refined, 1, stop, retries=retries)
        if evidence is refined:
            break
    return evidence


def _damped_step(gradient: np.ndarray, curvature: np.ndarray, damping: float) -> np.ndarray:
    """Newton's step, in which each number that would move too far is damped until it does not."""
    dampings = np.full(len(gradient), damping)
    for _ in range(4):
        step = np.linalg.solve(curvature + np.diag(dampings), gradient)
        excess = np.abs(step) / _LONGEST_STEP
        if not excess.max() > 1:
            break
        dampings = np.where(excess > 1, 1.2 * excess * (dampings + np.minimum(curvature.diagonal(), 1)), dampings)
    return np.asarray(step / max(1, excess.max()))
