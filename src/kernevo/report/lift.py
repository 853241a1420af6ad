"""How well a model ranks the rows: a class's gains curve and its lift by decile, and an amount's totals by decile."""

from dataclasses import dataclass

import numpy as np

from kernevo.report.scores import Outcome

DECILES = 10


def gains_curve(outcome: Outcome, code: int) -> tuple[np.ndarray, np.ndarray]:
    """The share of rows taken, most probable first, and the share of the class that they reach.

    Tied rows are taken together, so both have shape (n_distinct_probabilities + 1,), and rise from 0 to 1.
    """
    assert outcome.probabilities is not None
    _, ranks = np.unique(-outcome.probabilities[:, code], return_inverse=True)
    class_weight = np.where(outcome.truth == code, outcome.weight, 0)
    return _cumulative_share(ranks, outcome.weight), _cumulative_share(ranks, class_weight)


def _cumulative_share(ranks: np.ndarray, weight: np.ndarray) -> np.ndarray:
    totals = np.r_[0, np.cumsum(np.bincount(ranks, weight))]
    return totals / totals[-1]


@dataclass(frozen=True)
class Decile:
    """A tenth of the rows. Number 1 has the highest probabilities of a class."""

    number: int
    rate: float  # the share of these rows that are in the class
    lift: float  # that rate over the rate in all rows
    reached: float  # the share of the class that is in this decile or an earlier one
    lift_so_far: float


def decile_lift(outcome: Outcome, code: int) -> list[Decile]:
    """The lift table of the class with this code."""
    edges = np.linspace(0, 1, DECILES + 1)
    reached = np.interp(edges, *gains_curve(outcome, code))
    base_rate = outcome.base_rate(code)
    deciles = []
    for number, gain in enumerate(np.diff(reached), start=1):
        lift = DECILES * gain
        lift_so_far = DECILES * reached[number] / number
        deciles.append(Decile(number, lift * base_rate, lift, reached[number], lift_so_far))
    return deciles


def decile_totals(outcome: Outcome) -> np.ndarray:
    """The predicted and the actual totals in each tenth of the exposure, from the lowest predicted rate to the highest.

    The shape is (2, DECILES). Tied rows come in random order.
    """
    shuffled = np.random.default_rng(0).permutation(outcome.n_rows)
    rates = (outcome.predicted / outcome.exposures).astype(np.float32)  # so that rounding breaks no tie
    order = shuffled[np.argsort(rates[shuffled], kind="stable")]
    masses = (outcome.weight * outcome.exposures)[order]
    deciles = np.minimum(DECILES * (np.cumsum(masses) - masses / 2) // masses.sum(), DECILES - 1).astype(int)
    amounts = (outcome.weight * each for each in (outcome.predicted, outcome.truth))
    return np.array([np.bincount(deciles, each[order], DECILES) for each in amounts])
