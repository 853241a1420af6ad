"""Which candidate is the formula to read, and whether it says anything at all."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit

from kernevo.data.splits import group_codes
from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Atom
from kernevo.kernels.products import terms_of
from kernevo.model.losses import Deviance, Loss, Pinball, SquaredError
from kernevo.runtime.stopping import Stop
from kernevo.search.blending import row_losses, standard_error
from kernevo.search.candidates import Candidate, loss_of
from kernevo.search.evaluator import Objective
from kernevo.search.loop import Search
from kernevo.search.methods.base import Strategy
from kernevo.svm.data import TrainingData

#: Two standard errors, and half as much again since five folds share their training rows (Nadeau and Bengio, 2003).
_STANDARD_ERRORS = 3.0
# A shorter formula may lose at most these shares of the best loss, since on few rows much more is within the noise.
_MOST_SHORTFALL_OF_CLASSES = 0.015
_MOST_SHORTFALL_OF_NUMBERS = 0.04  # which is 2% of the RMSE
#: The log likelihood that a formula must gain over a constant. A search on pure noise seldom gains half as much.
_LEAST_SIGNAL = 10.0
#: A short series cannot gain so much, since its first folds have seen too little of it.
_LEAST_SIGNAL_OF_A_SERIES = 0.0
_STANDARD_ERRORS_OF_A_SERIES = 3.0
#: A blend gains less than this on nine tables of pure noise in ten. On a few rows the bound is the next, for each row.
_GAIN_IN_NOISE = 6.2
_GAIN_A_ROW_IN_NOISE = 0.17
_STEEPNESS_OF_TRUST = 2.0
_LEAST_TRUST = 0.01
_COLUMNS_IN_A_DATE = 3  # a date counts as so many columns in a kernel on all columns, which sees its seasons too


def formula_of(search: Search, eligible: list[Candidate], strategy: Strategy, stop: Stop) -> Candidate:
    """The formula to read, among the contenders."""
    return shortest_of_the_best(search, eligible, stop) if strategy.finds_structure else eligible[0]


def shortest_of_the_best(search: Search, contenders: list[Candidate], stop: Stop) -> Candidate:
    """The shortest candidate that is not measurably worse than the first, as in Breiman's rule (1984)."""
    best = contenders[0]
    objective = search.objective
    blocks = objective.data.features.blocks
    n_columns = sum(_COLUMNS_IN_A_DATE if blocks[name].type == "date" else 1 for name in blocks.names)
    by_length: dict[int, Candidate] = {}
    for candidate in contenders:
        if _is_near(candidate, best, objective):
            by_length.setdefault(reading_effort(candidate.kernel, n_columns), candidate)
    shorter = [by_length[length] for length in sorted(by_length) if length < reading_effort(best.kernel, n_columns)]
    return next((candidate for candidate in shorter if is_as_good(candidate, best, search, stop)), best)


def is_as_good(candidate: Candidate, best: Candidate, search: Search, stop: Stop) -> bool:
    """Whether the candidate's score is near the best's, and its loss is within the noise of that, row for row.

    The metric may have no loss for a row, so the standard error is that of the log loss or the target's loss.
    """
    objective = search.objective
    if not _is_near(candidate, best, objective):
        return False
    own_values, best_values = search.values_of([candidate, best], stop)
    if own_values is None or best_values is None:
        return False
    pairwise = objective.solver.formulation.pairwise
    own_losses, least_losses = (row_losses(each, objective.validation, pairwise) for each in (own_values, best_values))
    excess = own_losses - least_losses
    shares = objective.validation.weight / objective.validation.weight.sum()
    return bool(shares @ excess <= _STANDARD_ERRORS * standard_error(excess, shares))


def _is_near(candidate: Candidate, best: Candidate, objective: Objective) -> bool:
    most_shortfall = _MOST_SHORTFALL_OF_CLASSES if objective.data.n_classes else _MOST_SHORTFALL_OF_NUMBERS
    return candidate.score >= best.score - most_shortfall * loss_of(best.score)


def reading_effort(kernel: Kernel, n_columns: int) -> int:
    """How much a reader must take in: the base kernels, each term's columns, and twice its pairs of columns."""
    length = kernel.size
    for term in terms_of(kernel):
        count = n_columns
        if all(space.columns for space in term.spaces):
            count = len({name for node in term.nodes() if isinstance(node, Atom) for name in node.columns})
        length += count + 2 * math.comb(count, 2)
    return length


def has_signal(values: np.ndarray, objective: Objective) -> bool:
    """Whether these out-of-fold values are better than a constant, by more than a search finds in pure noise."""
    is_series = not objective.data.n_classes and _is_a_series(objective.data)
    return _gain(values, objective) > (_LEAST_SIGNAL_OF_A_SERIES if is_series else _LEAST_SIGNAL)


def trust_in(values: np.ndarray, objective: Objective) -> float:
    """About the chance that what these values gain over a constant is real. Outputs are drawn to the base rate by it.

    It never reaches 0, so that the rows keep their order.
    """
    if _is_a_series(objective.data):
        return 1.0
    by_chance = min(_GAIN_IN_NOISE, _GAIN_A_ROW_IN_NOISE * len(values))
    return max(float(expit(_STEEPNESS_OF_TRUST * (_gain(values, objective) - by_chance))), _LEAST_TRUST)


def _gain(values: np.ndarray, objective: Objective) -> float:
    """The gain in log likelihood over a constant.

    A few heavy rows could hide it, so it is measured without weights too.
    """
    validation = objective.validation
    gain = _weighted_gain(values, validation, objective)
    if np.ptp(validation.weight) and not isinstance(validation.loss, Deviance):  # whose weights undo the sampling
        gain = max(gain, _weighted_gain(values, replace(validation, weight=np.ones(len(validation))), objective))
    return gain


def _weighted_gain(values: np.ndarray, validation: TrainingData, objective: Objective) -> float:
    shares = validation.weight / validation.weight.sum()
    effective_rows = 1 / (shares @ shares)
    if validation.n_classes:
        loss = shares @ row_losses(values, validation, objective.solver.formulation.pairwise)
        entropy = -shares @ np.log(validation.shares[validation.y])
        return float(effective_rows * (entropy - loss))
    loss = validation.loss
    own = values[:, 0] + loss.shift(validation.y, values[:, 0], shares)
    # A few wild targets can hide a signal from the squared error, and a rare large effect from the absolute error.
    losses = [loss, Pinball()] if isinstance(loss, SquaredError) else [loss]
    return max(each.gain(validation.y, own, _constants(objective, each), shares) for each in losses)


def _is_a_series(data: TrainingData) -> bool:
    """Whether each target goes with the next in time, as those of pure noise do not."""
    if data.splitting.times is None:
        return False
    by_time = np.lexsort((np.random.default_rng(0).permutation(len(data)), data.splitting.times))
    ranks = group_codes(data.y)[by_time]
    deviations = ranks - ranks.mean()
    chance = deviations @ deviations / math.sqrt(len(ranks))
    return bool(deviations[1:] @ deviations[:-1] > _STANDARD_ERRORS_OF_A_SERIES * chance)


def _constants(objective: Objective, loss: Loss) -> np.ndarray:
    """For each validation row, the best constant for its fold's training targets."""
    data = objective.data
    constants = [loss.best_value(data.y[train], data.weight[train]) for train in objective.folds.train]
    return np.repeat(constants, objective.folds.validation.sum(axis=1))
