"""SVMs on Nyström centres, which learn from every row in time that grows with the rows.

With f(x) = Σⱼ αⱼ·K(x, centreⱼ) + b, it minimises the primal objective ‖f‖² / 2 + C·Σᵢ weightᵢ·loss(f(xᵢ)) by L-BFGS.
As in Falkon (Rudi, Carratino and Rosasco, 2017), the Hessian on a sample of the rows is the preconditioner, so a few
passes over the rows suffice. A solution on a quarter of the centres comes first: it gives the start, and tells which
rows will have a part in the Hessian.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize

from kernevo.data.splits import Folds, even_order
from kernevo.model.losses import SQUARED_ERROR, Deviance, Loss
from kernevo.native.buffers import padded
from kernevo.native.lanes import FLOAT_BYTES
from kernevo.runtime.stopping import Stop
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import Gram
from kernevo.svm.large.blocks import GramBlocks, TileMemory, cut, cut_evenly
from kernevo.svm.large.whitening import NotFiniteError, cholesky, inverse_factor, whitened
from kernevo.svm.solver import CrossValidation, Solution, SolverOptions, Status
from kernevo.svm.workers import LocalWorkers, StoppedError

_FEWER_CENTRES = 4  # times, in the first solution
_BLOCKS = 16  # of rows, as far as these bounds on their size allow
_FEWEST_BLOCK_ROWS = 2_048
_MOST_BLOCK_ROWS = 8_192

_BYTES_A_PAIR_OF_CENTRES = 36  # the two factors, and the copies that making them takes

# More rows make a better Hessian, which saves passes. That is worth the more, the more rows a pass has.
_HESSIAN_SHARE = 0.2
_HESSIAN_ROWS_A_CENTRE = (2, 6)  # at least and at most
_IDLE_CURVATURE = 0.03  # of a row outside the margin, which may yet enter it
_JITTER_OF_THE_HESSIAN = 1e-9  # it is the identity plus a sum of squares, so only rounding can spoil it
_MOST_PASSES = 80
_LEAST_GAIN = 1e-4  # of the objective, in one step
_LEAST_FIRST_GAIN = 2e-3

# The hinge and the tube have no curvature, so they are rounded over this width.
_WIDTH_OF_A_HINGE = 0.5
_WIDTH_OF_A_TUBE = 0.2
_WIDTH_OF_A_PINBALL = 0.1  # of the Huber width. L-BFGS needs more than SMO does


@dataclass(frozen=True, eq=False)
class Nystrom:
    """At most `n_centres` rows are support vectors, with as many levels of the `covered` categories as they can have.

    Once the first solution is there, a stop keeps the best so far.
    """

    formulation: Formulation
    n_centres: int
    covered: tuple[str, ...] = ()

    def cross_validate(
        self, gram: Gram, data: TrainingData, folds: Folds, C: float, options: SolverOptions
    ) -> CrossValidation:
        return CrossValidation.of_folds(
            [
                self._solve(gram, data, train[None], np.flatnonzero(validation), C, options)
                for train, validation in zip(folds.train, folds.validation, strict=True)
            ]
        )

    def fit(
        self, gram: Gram, data: TrainingData, C: float, options: SolverOptions, calibrating: Folds | None = None
    ) -> Solution:
        every_row = np.ones((1, len(data)), bool)
        if calibrating is None:
            return replace(self._solve(gram, data, every_row, np.empty(0, int), C, options), held_out_values=None)
        return self._solve(
            gram, data, np.vstack([every_row, calibrating.train]), calibrating.validation_rows, C, options
        )

    def _centres(self, data: TrainingData, rows: np.ndarray) -> np.ndarray:
        """In random order, with the classes taking turns; but those that bring a new level come first."""
        rows = rows[even_order(data.strata[rows], np.random.default_rng(0))]
        brings_a_level = np.zeros(len(rows), bool)
        for name in self.covered:
            brings_a_level[np.unique(data.features.coded([name])[rows], return_index=True)[1]] = True
        return np.asarray(rows[np.argsort(~brings_a_level, kind="stable")[: self.n_centres]])

    def _solve(
        self, gram: Gram, data: TrainingData, train: np.ndarray, scored: np.ndarray, C: float, options: SolverOptions
    ) -> Solution:
        """A model for each row of flags in `train`, in the same passes: the first, and the last's `scored` values."""
        n_outputs = self.formulation.n_outputs
        weights = C * self.formulation.weights(data) * train
        centres = self._centres(data, np.flatnonzero(weights[0]))
        primal = _Primal(gram, centres, _Loss(self.formulation, data.y, weights.T, data.loss), options)
        status = primal.minimise()
        values = np.zeros((len(scored), n_outputs))
        try:
            if status == Status.CONVERGED:  # also after a stop, since they are few and the model needs them
                values = primal.values_at(scored)[:, -n_outputs:]
        except NotFiniteError:
            status = Status.NON_FINITE
        coefficients = np.zeros((len(data), n_outputs))
        coefficients[centres[: len(primal.best) - 1]] = primal.best[:-1, :n_outputs]
        iterations = np.full(n_outputs, primal.passes)
        intercepts = primal.best[-1, :n_outputs]
        return Solution(
            coefficients, intercepts, primal.fitted[:, :n_outputs], iterations, status, values, primal.is_rough
        )


@dataclass(frozen=True, eq=False)
class _Loss:
    """Some rows' labels; and their weights times C, of shape (n_rows, n_models).

    Decision values have shape (n_rows, n_models · n_outputs).
    """

    formulation: Formulation
    y: np.ndarray
    weights: np.ndarray
    of_numbers: Loss = SQUARED_ERROR

    def __getitem__(self, rows: np.ndarray | slice) -> "_Loss":
        return replace(self, y=self.y[rows], weights=self.weights[rows])

    @property
    def n_problems(self) -> int:
        return int(self.weights.shape[1]) * self.formulation.n_outputs

    @property
    def width(self) -> float:
        least = _WIDTH_OF_A_HINGE if self.formulation.n_classes else _WIDTH_OF_A_TUBE
        return self.formulation.rounding(self.of_numbers, _WIDTH_OF_A_PINBALL) or least

    def at(self, values: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The loss; its gradient by the values; and each row's curvature, as a mean over the problems."""
        if isinstance(self.of_numbers, Deviance):
            weights = self.weights / self.width
            pulls, curvature = self.of_numbers.slopes(self.y[:, None], values)
            total = np.vdot(weights, self.of_numbers(self.y[:, None], values)) / 2
            return float(total), -weights * pulls, (weights * curvature).mean(axis=1)
        values = values.reshape(*self.weights.shape, -1)
        if self.formulation.n_classes:
            signs = self.formulation.signs.T[self.y][:, None, :]
            sides = np.abs(signs)
            violations = np.maximum(1 - signs * values, 0)
        else:
            residuals = self.y[:, None, None] - values
            signs = np.sign(residuals)
            sides = np.where(residuals < 0, *self.of_numbers.pulls) * np.abs(signs)
            violations = np.maximum(np.abs(residuals) - self.formulation.epsilon, 0)
        weights = self.weights[:, :, None] * sides
        pulls = np.minimum(violations / self.width, 1)
        total = np.sum(weights * pulls * (violations - self.width * pulls / 2))
        # Past the quadratic part, the curvature is that of the parabola that touches the loss from above.
        curvature = weights * np.where(violations > 0, 1, _IDLE_CURVATURE) / np.maximum(violations, self.width)
        return float(total), (-weights * signs * pulls).reshape(len(values), -1), curvature.mean(axis=(1, 2))


@dataclass(frozen=True, eq=False)
class _Block:
    """Some rows of the table. In `gram` they follow the centres."""

    gram: GramBlocks
    n_centres: int
    loss: _Loss

    @property
    def rows(self) -> range:
        return range(self.n_centres, self.n_centres + len(self.loss.y))


def _loss_and_gradient(block: _Block, parameters: np.ndarray, stop: Stop) -> tuple[float, np.ndarray, np.ndarray]:
    """And the rows' values. `parameters` are the coefficients of the first centres, and last the intercepts."""
    coefficients = parameters[:-1].astype(np.float32)
    total = 0.0
    gradient = np.zeros(parameters.shape)
    values = np.empty((len(block.rows), parameters.shape[1]))
    has_all_centres = len(coefficients) == block.n_centres
    for places, tile in block.gram.tiles(block.rows, range(len(coefficients)), stop, may_keep=has_all_centres):
        values[places] = tile @ coefficients + parameters[-1]
        loss, by_values, _ = block.loss[places].at(values[places])
        total += loss
        gradient[:-1] += tile.T @ by_values.astype(np.float32)
        gradient[-1] += by_values.sum(axis=0)
    return total, gradient, values


class _Primal:
    """The objective, and the `best` parameters so far, of shape (n_centres + 1, n_problems).

    They give the rows their `fitted` values, and are `is_rough` if the minimum on all the centres was not reached.
    """

    def __init__(self, gram: Gram, centres: np.ndarray, loss: _Loss, options: SolverOptions) -> None:
        self._gram = gram
        self._centres = centres
        self._options = options
        self._rows = np.flatnonzero(loss.weights.any(axis=1))
        self._loss = loss
        all_tiles = FLOAT_BYTES * len(self._rows) * padded(len(centres))
        memory = TileMemory(min(all_tiles, options.memory - _BYTES_A_PAIR_OF_CENTRES * len(centres) ** 2))
        size = int(np.clip(math.ceil(len(self._rows) / _BLOCKS), _FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS))
        parts = [self._rows[part.start : part.stop] for part in cut_evenly(range(len(self._rows)), size)]
        self._blocks = [_Block(self._after_centres(rows, memory), len(centres), loss[rows]) for rows in parts]
        self.best = np.zeros((1, loss.n_problems))
        self.fitted = np.zeros((len(loss.y), loss.n_problems))
        self.passes = 0
        self.is_rough = True
        self._least = math.inf

    def _after_centres(self, rows: np.ndarray, memory: TileMemory | None = None) -> GramBlocks:
        return GramBlocks(self._gram.among(np.r_[self._centres, rows]), memory)

    def minimise(self) -> Status:
        stop = self._options.stop
        has_a_model = False
        try:
            with np.errstate(all="ignore"):
                curvatures = self._loss[self._rows].weights.mean(axis=1) / self._loss.width
                self._descend(math.ceil(len(self._centres) / _FEWER_CENTRES), curvatures, _LEAST_FIRST_GAIN)
                has_a_model = True
                curvatures = self._loss[self._rows].at(self.fitted[self._rows])[2]
                self.is_rough = not self._descend(len(self._centres), curvatures, _LEAST_GAIN)
        except NotFiniteError:
            return Status.NON_FINITE
        except StoppedError:
            if not has_a_model:
                return Status(stop.flag[0])
        return Status.CONVERGED

    def values_at(self, rows: np.ndarray) -> np.ndarray:
        coefficients = self.best[:-1].astype(np.float32)
        values = [np.empty((0, self._loss.n_problems))]
        for part in cut(range(len(rows)), _MOST_BLOCK_ROWS):
            places = range(len(self._centres), len(self._centres) + len(part))
            values.append(self._after_centres(rows[part.start : part.stop]).times(places, coefficients, Stop()))
        if not all(np.isfinite(part).all() for part in values):
            raise NotFiniteError
        return np.asarray(np.concatenate(values) + self.best[-1])

    def _descend(self, count: int, curvatures: np.ndarray, least_gain: float) -> bool:
        """Improves `best` on the first `count` centres. Returns whether it converged."""
        options = self._options
        options.show(f"preparing {count:,} centres")
        among_centres = self._after_centres(np.empty(0, int)).whole(range(count), range(count), options.stop)
        centres_factor = cholesky(among_centres.astype(float))
        hessian_factor = cholesky(self._hessian(centres_factor, curvatures), _JITTER_OF_THE_HESSIAN)
        start = np.zeros((count + 1, self._loss.n_problems))
        start[: len(self.best) - 1] = self.best[:-1]
        start[-1] = self.best[-1]

        def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
            """After a step in the coordinates in which the Hessian is about the identity."""
            move = _solved(hessian_factor, step.reshape(start.shape), transposed=True)
            move[:-1] = _solved(centres_factor, move[:-1], transposed=True)
            parameters = start + move
            parts = options.spread.map(_loss_and_gradient, self._blocks, parameters, options.stop)
            losses, gradients, fitted = zip(*parts, strict=True)
            white = centres_factor.T @ parameters[:-1]
            value = sum(losses) + float(np.vdot(white, white)) / 2
            gradient = np.sum(gradients, axis=0)
            if not math.isfinite(value) or not np.isfinite(gradient).all():
                raise NotFiniteError
            gradient[:-1] = _solved(centres_factor, gradient[:-1]) + white
            self._note(parameters, value, np.concatenate(fitted))
            return value, _solved(hessian_factor, gradient).ravel()

        return _minimised(objective, start.size, least_gain, min(options.iterations or _MOST_PASSES, _MOST_PASSES))

    def _note(self, parameters: np.ndarray, value: float, fitted: np.ndarray) -> None:
        self.passes += 1
        self._options.show(f"pass {self.passes} over {len(self._rows):,} rows, on {len(parameters) - 1:,} centres")
        if value <= self._least:
            self._least = value
            self.best = parameters
            self.fitted[self._rows] = fitted

    def _hessian(self, centres_factor: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
        """By the whitened coefficients and the intercept, from rows that are drawn by their curvature."""
        count = len(centres_factor)
        n_drawn = count * np.clip(_HESSIAN_SHARE * len(curvatures) / count, *_HESSIAN_ROWS_A_CENTRE)
        chances = np.minimum(n_drawn * curvatures / curvatures.sum(), 1)
        drawn = np.flatnonzero(np.random.default_rng(0).random(len(chances)) < chances)
        factor = inverse_factor(centres_factor)

        def part_of(places: range, _: None, stop: Stop) -> np.ndarray:
            chosen = drawn[places.start : places.stop]
            rows = range(len(self._centres), len(self._centres) + len(chosen))
            features = np.ones((len(chosen), count + 1), np.float32)
            features[:, :-1] = whitened(self._after_centres(self._rows[chosen]).whole(rows, range(count), stop), factor)
            features *= np.sqrt(curvatures[chosen] / chances[chosen])[:, None]
            return features.T @ features

        hessian = np.diag(np.r_[np.ones(count), 0])
        threads = self._options.threads
        parts = cut_evenly(range(len(drawn)), _FEWEST_BLOCK_ROWS)
        for first in range(0, len(parts), threads):  # so many at a time, since each is as large as the Hessian
            for part in LocalWorkers(threads).map(part_of, parts[first : first + threads], None, self._options.stop):
                hessian += part
        return hessian


def _solved(factor: np.ndarray, vectors: np.ndarray, transposed: bool = False) -> np.ndarray:
    return np.asarray(linalg.solve_triangular(factor, vectors, int(transposed), lower=True, check_finite=False))


def _minimised(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]], size: int, least_gain: float, most_passes: int
) -> bool:
    """Runs L-BFGS from 0. Its first step has length 1, so the coordinates are scaled to make that Newton's step."""
    first_value, first_gradient = objective(np.zeros(size))
    unit = float(np.linalg.norm(first_gradient))
    if not unit or not first_value:
        return True

    def scaled(step: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(unit * step) if step.any() else (first_value, first_gradient)
        return value / (least_gain * first_value), gradient * unit / (least_gain * first_value)

    settings = {"ftol": least_gain, "gtol": 0, "maxfun": most_passes, "maxls": 5}
    result = optimize.minimize(scaled, np.zeros(size), jac=True, method="L-BFGS-B", options=settings)
    return bool(result.nfev < most_passes)
