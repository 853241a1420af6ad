"""Tuning a formula's numbers by the gradient of the least-squares SVM's evidence."""

import math
import operator
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.optimize import minimize

from kernevo.data.features import Rows
from kernevo.errors import InputError
from kernevo.kernels import Constant, Input, Kernel
from kernevo.kernels.atoms import Atom
from kernevo.kernels.descriptions import factors_of, terms_of
from kernevo.kernels.inputs import embed
from kernevo.kernels.pairs import embedded_gram
from kernevo.search.candidates import Proposal, rounded
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.least_squares import evidence
from kernevo.svm.stopping import Stop

TUNING_ROWS = 1_000  # a step takes time in their cube
MOST_NUMBERS = 200

_STEPS = 50  # of L-BFGS in each descent
_LEAST_GAIN = 1e-5  # in the log likelihood of one target value, for a descent to go on
_FIRST_NOISES = (0.3, 0.01)  # of the kernel's size: from the first a smooth fit is found, from the second a close one
_NOISE_BOUNDS = (1e-8, 1e3)
_PRIOR_SPREAD = 4.0  # of each log, round its given value: weak, but it keeps an idle number from drifting off
_PERIOD_STEP = 1e-3  # over many cycles, a slight change of period matters as much as a large one of anything else
_WIDENINGS = (1, 6, 36)  # of the bandwidths, in the smooth tunings: the last is all but a polynomial
_ROWS_FOR_SIZE = 32
_DIGITS = 3
_DIGITS_OF_A_PERIOD = 6
_HUBER_WIDTH = 2.0  # in units of the noise: within it, an SVM with C = width / ridge is the least-squares SVM
_FAILED = 1e6  # the loss where there is no evidence, from which L-BFGS steps back


class _StoppedError(Exception):
    pass


@dataclass
class _Optimum:
    """The best point of some descents. A point is `theta`, and then the log of the noise over the kernel's size."""

    loss: float = _FAILED
    point: np.ndarray | None = None
    scale: float = 1.0


class Tuner:
    """Maximises the evidence over a formula's `theta`, the weight of each of its terms, and the noise.

    The evidence does not depend on the kernel's overall size, so the largest weight ends as it was given.
    """

    def __init__(self, kernel: Kernel, data: TrainingData) -> None:
        self._given = kernel
        self._kernel = _with_weights(kernel)
        numbers = [(node, parameter.name) for node in self._kernel.nodes() for parameter in node.own_parameters]
        if len(numbers) > MOST_NUMBERS:
            raise InputError(f"The formula has {len(numbers):,} numbers to tune; the limit is {MOST_NUMBERS}.")
        self._is_period = np.array([name == "period" for _, name in numbers] + [False])
        self._is_bandwidth = np.array([name == "gamma" and _is_local(node) for node, name in numbers] + [False])
        self._bounds = np.vstack([self._kernel.bounds, np.log(_NOISE_BOUNDS)])
        learner = data.learner()
        maps = {space: learner.map_of(space) for space in kernel.unlearned}
        self._embedded = embed(data.features, kernel.spaces, maps)
        targets = Formulation(np.ones(data.n_classes)).targets(data).T
        self._targets = targets - np.average(targets, axis=0, weights=data.weight)
        self._mean_weight = data.weight.mean()
        self._relative_noise = self._mean_weight / data.weight
        self._size = _mean_diagonal(kernel, self._embedded)
        self._optima: list[_Optimum] = []

    def run(self, stop: Stop, wants_smooth_ones: bool = False) -> None:
        """Tunes until it is done or `stop` is set. `proposals` has what it has found at any moment.

        The evidence rewards filling in between rows, which narrow kernels do best. Where folds ask for more, as those
        that run forward in time do, smooth tunings with their bandwidths held wide can compete.
        """
        if not self._embedded:
            return
        theta = self._kernel.theta
        with suppress(_StoppedError):
            self._optimise([np.r_[theta, math.log(noise)] for noise in _FIRST_NOISES], self._is_period, stop)
            for widening in _WIDENINGS if wants_smooth_ones and self._is_bandwidth.any() else ():
                start = np.r_[theta, math.log(_FIRST_NOISES[-1])] - math.log(widening) * self._is_bandwidth
                self._optimise([start], self._is_period | self._is_bandwidth, stop)

    def seconds_a_step(self) -> float:
        """Times one evaluation of the evidence and its gradient."""
        started = time.monotonic()
        if self._embedded:
            self._loss(np.r_[self._kernel.theta, 0], _Optimum())
        return time.monotonic() - started

    def _optimise(self, starts: list[np.ndarray], is_held: np.ndarray, stop: Stop) -> None:
        """Adds an optimum. Periods move last and in small steps, since a wrong one loses the cycle for good."""
        optimum = _Optimum()
        self._optima.append(optimum)
        steps = np.where(is_held, 0.0, 1.0)
        for start in starts:
            self._descend(start, steps, optimum, stop)
        if self._is_period.any() and optimum.point is not None:
            self._descend(optimum.point, np.where(self._is_period, _PERIOD_STEP, steps), optimum, stop)

    def _descend(self, start: np.ndarray, steps: np.ndarray, optimum: _Optimum, stop: Stop) -> None:
        """L-BFGS over start + steps · moves, which improves on `optimum` if it can."""
        is_free = steps > 0

        def loss_and_gradient(moves: np.ndarray) -> tuple[float, np.ndarray]:
            if stop.is_set:
                raise _StoppedError
            point = start.copy()
            point[is_free] += steps[is_free] * moves
            loss, gradient = self._loss(point, optimum)
            return loss, (gradient * steps)[is_free]

        bounds = (self._bounds - start[:, None])[is_free] / steps[is_free, None]
        options = {"maxfun": _STEPS, "ftol": _LEAST_GAIN}
        minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds, options=options)

    def _loss(self, point: np.ndarray, optimum: _Optimum) -> tuple[float, np.ndarray]:
        """The negative log posterior for each target value, and its gradient. `optimum` takes the point if it wins."""
        kernel = self._kernel.with_theta(point[:-1])
        noise = math.exp(point[-1]) * self._size * self._relative_noise
        result = evidence(kernel, self._embedded, self._targets, noise, scale=None)
        if result is None or not np.isfinite(result.by_theta).all():
            return _FAILED, np.zeros(len(point))
        distance = np.r_[point[:-1] - self._kernel.theta, 0] / _PRIOR_SPREAD
        loss = (distance @ distance / 2 - result.value) / self._targets.size
        gradient = (distance / _PRIOR_SPREAD - np.r_[result.by_theta, result.by_log_noise]) / self._targets.size
        if loss < optimum.loss:
            optimum.loss = loss
            optimum.point = point
            optimum.scale = result.scale
        return loss, gradient

    @property
    def proposals(self) -> tuple[Proposal, ...]:
        """Each tuned formula in a few digits, with a C that suits it. It is empty if the evidence is undefined."""
        return tuple(
            self._proposal(optimum.point, optimum.scale) for optimum in self._optima if optimum.point is not None
        )

    def _proposal(self, point: np.ndarray, scale: float) -> Proposal:
        ridge = math.exp(point[-1]) * self._size
        C = _HUBER_WIDTH * math.sqrt(scale * ridge) / (ridge * self._mean_weight)
        tuned = self._kernel.with_theta(point[:-1])
        growth = _largest_weight(tuned) / _largest_weight(self._given)
        return Proposal(_in_few_digits(divided(tuned, growth)), rounded(C * growth))


def _mean_diagonal(kernel: Kernel, embedded: Mapping[Input, Rows]) -> float:
    """The kernel's size, from its first few rows; or 1 if that is no positive number."""
    few = {space: rows[:_ROWS_FOR_SIZE] for space, rows in embedded.items()}
    count = min((rows.shape[0] for rows in few.values()), default=1)
    size = float(embedded_gram(kernel.expression, few, few, count, count).diagonal().mean())
    return size if 0 < size < math.inf else 1.0


def _is_local(node: Kernel) -> bool:
    """Whether it is a base kernel that depends on a distance, and so fades beyond the training rows."""
    return isinstance(node, Atom) and all(leaf.op not in ("dot", "cycle") for leaf in node.expression.leaves())


def _weight_and_rest(term: Kernel) -> tuple[float, list[Kernel]]:
    factors = factors_of(term)
    weight = math.prod(factor.value for factor in factors if isinstance(factor, Constant))
    return float(weight), [factor for factor in factors if not isinstance(factor, Constant)]


def _with_weights(kernel: Kernel) -> Kernel:
    """With one weight before each term."""
    terms = []
    for weight, rest in map(_weight_and_rest, terms_of(kernel)):
        terms.append(reduce(operator.mul, [Constant(weight), *rest]))
    return reduce(operator.add, terms)


def _largest_weight(kernel: Kernel) -> float:
    return max(abs(weight) for weight, _ in map(_weight_and_rest, terms_of(kernel))) or 1.0


def divided(kernel: Kernel, divisor: float) -> Kernel:
    """With each term's weight divided, and left out where it becomes 1."""
    terms = []
    for weight, rest in map(_weight_and_rest, terms_of(kernel)):
        weight = rounded(weight / divisor, _DIGITS)
        factors = rest if weight == 1 and rest else [Constant(weight), *rest]
        terms.append(reduce(operator.mul, factors))
    return reduce(operator.add, terms)


def _in_few_digits(kernel: Kernel) -> Kernel:
    values = []
    for parameter in kernel.all_parameters:
        values.append(rounded(parameter.value, _DIGITS_OF_A_PERIOD if parameter.name == "period" else _DIGITS))
    return kernel.with_values(values)
