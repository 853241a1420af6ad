"""What follows from acting on the rows whose probability is above a cut-off. Counts are of weight, per 1,000 rows."""

import math
from dataclasses import dataclass

import numpy as np

from kernevo.report.scores import Outcome

PER_ROWS = 1000

_EVEN = 0.5  # the cut-off at which a miss costs as much as a false alarm
_USUAL_CUTOFFS = (0.9, 0.7, _EVEN, 0.4, 0.3)
_LOW_CUTOFFS = (0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
_LEAST_CUTOFF_OVER_RATE = 0.15  # a lower one flags nearly every row
_CONFIDENCES = (0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5)


@dataclass(frozen=True)
class Cutoff:
    """The positive class's rows that are `caught` and `missed`, and the other rows that are flagged with them."""

    threshold: float
    caught: float
    missed: float
    false_alarms: float

    @property
    def flagged(self) -> float:
        """The share of all rows that are flagged."""
        return (self.caught + self.false_alarms) / PER_ROWS

    @property
    def recall(self) -> float:
        return self.caught / (self.caught + self.missed)

    @property
    def precision(self) -> float:
        return self.caught / (self.caught + self.false_alarms) if self.flagged else math.nan

    @property
    def cost_ratio(self) -> float:
        """The cost of a miss, in false alarms, at which this cut-off has the least expected cost."""
        return (1 - self.threshold) / self.threshold if self.threshold > 0 else math.inf

    def cost(self, ratio: float) -> float:
        """The total cost in false alarms, if one miss costs `ratio` of them."""
        return ratio * self.missed + self.false_alarms


def cutoff_at(outcome: Outcome, threshold: float) -> Cutoff:
    """Flags the rows whose probability of the positive class is above `threshold`."""
    assert outcome.probabilities is not None
    is_flagged = outcome.probabilities[:, outcome.positive] > threshold
    is_positive = outcome.truth == outcome.positive
    weight = PER_ROWS * outcome.weight / outcome.weight.sum()
    return Cutoff(
        threshold,
        caught=float(weight[is_flagged & is_positive].sum()),
        missed=float(weight[~is_flagged & is_positive].sum()),
        false_alarms=float(weight[is_flagged & ~is_positive].sum()),
    )


def priced_thresholds(rate: float) -> list[float]:
    """Three cut-offs whose cost ratios suit a class of this rate: even costs, and the two round ones about the rate."""
    n_above = sum(threshold > rate for threshold in _LOW_CUTOFFS)
    below = int(np.clip(n_above, 1, len(_LOW_CUTOFFS) - 1))
    return [_EVEN, _LOW_CUTOFFS[below - 1], _LOW_CUTOFFS[below]]


def listed_thresholds(rate: float, own: float) -> list[float]:
    """Round cut-offs that reach well below a class's rate, and the model's `own`, the highest first."""
    low = [threshold for threshold in _LOW_CUTOFFS if threshold >= _LEAST_CUTOFF_OVER_RATE * rate]
    round_ones = {*_USUAL_CUTOFFS, *low, *priced_thresholds(rate)}
    others = [threshold for threshold in round_ones if not math.isclose(threshold, own)]
    return sorted([*others, own], reverse=True)


@dataclass(frozen=True)
class Automation:
    """The model decides the rows whose predicted class has at least this `confidence`, and leaves the others.

    An accuracy is NaN where there are no rows.
    """

    confidence: float
    decided: float  # a share of all rows
    accuracy: float
    mistakes: float
    accuracy_of_rest: float


def confidences(outcome: Outcome) -> np.ndarray:
    """The probability of each row's predicted class, in shape (n_rows,)."""
    assert outcome.probabilities is not None
    return np.asarray(outcome.probabilities[np.arange(outcome.n_rows), outcome.predicted])


def automation_at(outcome: Outcome, confidence: float) -> Automation:
    is_decided = confidences(outcome) >= confidence
    is_wrong = outcome.predicted != outcome.truth
    return Automation(
        confidence,
        decided=float(np.average(is_decided, weights=outcome.weight)),
        accuracy=outcome.score("accuracy", outcome.weight * is_decided),
        mistakes=PER_ROWS * float(np.average(is_decided & is_wrong, weights=outcome.weight)),
        accuracy_of_rest=outcome.score("accuracy", outcome.weight * ~is_decided),
    )


def automations(outcome: Outcome) -> list[Automation]:
    """The automation at each round confidence that some row reaches, from the highest down to deciding every row."""
    levels = [automation_at(outcome, confidence) for confidence in (*_CONFIDENCES, 0)]
    return [level for level in levels if level.decided > 0]
