"""Tuning a formula's numbers by damped Newton steps on its evidence, under a weak prior."""

import math

import numpy as np

from kernevo.search.structure.batches import LOG_NOISE_OF_CLASSES
from kernevo.search.structure.evidence import Evidence
from kernevo.search.structure.formula import Formula
from kernevo.search.structure.shapes import SHAPES, TREND
from kernevo.svm.stopping import Stop

# The prior is normal in the logs. These are its standard deviations.
_SPREAD_AMONG_RATES = 1.0  # of a factor's rates about their mean
_SPREAD_OF_MEAN_RATE = 2.0
_SPREAD_OF_WEIGHT = 2.5
_SPREAD_OF_NOISE = 4.0
_SPREAD_OF_A_TREND = 0.01
_USUAL_LOG_WEIGHT = -1.5

_LONGEST_STEP = 1.5  # in any one log
_FIRST_DAMPING = 0.3
_DAMPING_GROWTH = 6.0  # after a step that failed
_DAMPING_DECAY = 0.5
_LEAST_GAIN = 0.4  # in log evidence, that a step must promise
_HOPE = 3.0  # times the gain that the next step promises is about the most that all later steps bring


class Prior:
    """Over the `theta` of formulas with one outline."""

    def __init__(self, formula: Formula) -> None:
        weights, rates = formula.places_in_theta()
        size = len(formula.theta)
        self.mean = np.full(size, LOG_NOISE_OF_CLASSES)  # which then never moves. It suits numbers too
        self.precision = np.eye(size) / _SPREAD_OF_NOISE**2
        self.mean[weights] = _USUAL_LOG_WEIGHT
        self.precision[weights, weights] = 1 / _SPREAD_OF_WEIGHT**2
        for site, factor in formula.sites():
            count = len(factor.columns)
            averaging = np.full((count, count), 1 / count)
            among = (np.eye(count) - averaging) / _SPREAD_AMONG_RATES**2
            self.mean[rates[site]] = SHAPES[factor.shape].log_rate(count)
            self.precision[rates[site], rates[site]] = among + averaging / (count * _SPREAD_OF_MEAN_RATE**2)
            if factor.shape == TREND:
                places = [rates[site].start]
                if len(formula.terms[site.term].factors) == 1:
                    places.append(weights[site.term])
                self.mean[places] = 0
                self.precision[places, places] = 1 / _SPREAD_OF_A_TREND**2

    def log_density(self, theta: np.ndarray) -> float:
        """Up to a constant."""
        offset = theta - self.mean
        return float(-offset @ self.precision @ offset / 2)


def log_posterior(evidence: Evidence) -> float:
    return evidence.value + Prior(evidence.formula).log_density(evidence.formula.theta)


def tuned(evidence: Evidence, steps: int, stop: Stop, goal: float = -math.inf, retries: int = 0) -> Evidence:
    """The best of at most so many steps. It gives up early where the log posterior has no hope of reaching `goal`.

    So many `retries` after a failed step do not count.
    """
    prior = Prior(evidence.formula)
    damping = _FIRST_DAMPING
    failures = 0
    for count in range(steps + retries):
        if stop.is_set or not evidence.is_sound or count - min(failures, retries) >= steps:
            break
        theta = evidence.formula.theta
        reached = evidence.value + prior.log_density(theta)
        gradient = evidence.derivatives.gradient - prior.precision @ (theta - prior.mean)
        curvature = evidence.derivatives.curvature + prior.precision
        step = _damped_step(gradient, curvature, damping)
        promise = gradient @ step - step @ curvature @ step / 2
        if not promise > _LEAST_GAIN or (count and reached + _HOPE * promise < goal):
            break
        moved = evidence.of(evidence.formula.with_theta(theta + step))
        if moved.value + prior.log_density(theta + step) > reached:
            evidence = moved
            damping *= _DAMPING_DECAY
        else:
            damping = _DAMPING_GROWTH * max(damping, 1)
            failures += 1
    return evidence


def fitted(evidence: Evidence, steps: int, stop: Stop, retries: int = 0) -> Evidence:
    """As `tuned`, with the batches refined on the way: those of classes before each step, and those of numbers once.

    A step on classes starts undamped, and so may need `retries`. Where even those do not move, it ends.
    """
    if evidence.batches[0].signs is None:
        if steps < 2:
            return tuned(evidence, steps, stop)
        return tuned(tuned(evidence, steps // 2, stop).refined(), steps - steps // 2, stop)
    for _ in range(steps):
        if stop.is_set:
            break
        refined = evidence.refined()
        evidence = tuned(refined, 1, stop, retries=retries)
        if retries and evidence is refined:
            break
    return evidence


def _damped_step(gradient: np.ndarray, curvature: np.ndarray, damping: float) -> np.ndarray:
    """Newton's step, in which each number that would move too far is damped until it does not."""
    dampings = np.full(len(gradient), damping)
    for _ in range(4):
        step = np.linalg.solve(curvature + np.diag(dampings), gradient)
        excess = np.abs(step) / _LONGEST_STEP
        if not excess.max() > 1.2:
            break
        dampings = np.where(excess > 1, excess * (dampings + np.minimum(curvature.diagonal(), 1)), dampings)
    return np.asarray(step / max(1, excess.max() / 1.2))
