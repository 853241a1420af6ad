"""Conformal prediction: intervals and sets of classes, from how far the model missed on rows that it had not seen."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from statistics import NormalDist

import numpy as np

from kernevo.errors import InputError, counted, warn
from kernevo.model.difficulty import Cases, Difficulty
from kernevo.model.heads import ValueHead

_MOST_SCORES = 2000  # more scores are thinned to this many quantiles
_ROUNDING = 1e-9  # the least margin, times `sizes`. An exact law still has rounding errors
_UNCHECKED_HORIZON = 3
_ROWS_FOR_A_SHARE = 40
_MOST_SHARES = 20
_TAIL = 0.05
_SHORTEST_SIDE = 0.1  # as a share of the longer side
_WHOLE = 1e-6  # an end this close to a whole number counts as that number


@dataclass(frozen=True, eq=False)
class Scores:
    """The nonconformity scores of `n_rows` calibration rows, as evenly spaced quantiles. The last is the largest."""

    quantiles: np.ndarray
    n_rows: int

    @classmethod
    def of(cls, scores: np.ndarray, weight: np.ndarray, n_rows: int) -> "Scores":
        """Summarises weighted scores. With equal weights and few rows, the quantiles are the scores themselves."""
        count = min(len(scores), _MOST_SCORES)
        order = np.argsort(scores, kind="stable")
        shares = np.cumsum(weight[order]) / weight.sum()
        places = np.searchsorted(shares, (np.arange(count) + 0.5) / count)
        places[-1] = len(scores) - 1
        return cls(scores[order][places], n_rows)

    @classmethod
    def of_weighted(cls, scores: np.ndarray, weight: np.ndarray) -> "Scores":
        """As `of`, where `n_rows` is the effective number of rows under these weights (Kish, 1965)."""
        return cls.of(scores, weight, round(weight.sum() ** 2 / (weight @ weight)))

    def _rank(self, coverage: float) -> int:
        return math.ceil(round(coverage * (self.n_rows + 1), 9))

    def can_vouch_for(self, coverage: float) -> bool:
        return self._rank(coverage) <= self.n_rows

    def bound(self, coverage: float) -> float:
        """What a new row's score exceeds with a chance of at most 1 − `coverage`. Too few rows can give no bound."""
        check_coverage(coverage)
        if not self.can_vouch_for(coverage):
            most = math.floor(1000 * self.n_rows / (self.n_rows + 1)) / 1000
            warn(
                f"{counted(self.n_rows, 'calibration row')} can vouch for a coverage of at most "
                f"{most:g}, so at {coverage:g} nothing is ruled out."
            )
            return math.inf
        return float(self.quantiles[math.ceil(max(self._rank(coverage), 1) * len(self.quantiles) / self.n_rows) - 1])


def check_coverage(coverage: object) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        given = coverage if isinstance(coverage, Real) else f"a {type(coverage).__name__}"
        raise InputError(f"coverage (--interval) is a share between 0 and 1, such as 0.9, not {given}.")


@dataclass(frozen=True, eq=False)
class ClassSets:
    """Sets of classes, with a separate bound for each class (Sadinle, Lei and Wasserman, 2019).

    A row's score is 1 minus the probability of its true class. `scores` are those of all rows. `by_class` has None for
    a class that had no row; if it is empty, all classes share one bound.
    """

    scores: Scores
    by_class: tuple[Scores | None, ...] = ()

    @classmethod
    def of(cls, codes: np.ndarray, n_classes: int, scores_among: Callable[[np.ndarray], Scores]) -> "ClassSets":
        """Calibrates each class. `scores_among` takes a mask of rows and returns their scores."""
        by_class = tuple(scores_among(codes == code) if code in codes else None for code in range(n_classes))
        return cls(scores_among(np.ones(len(codes), bool)), by_class)

    def bounds(self, coverage: float, n_classes: int) -> np.ndarray:
        """A class with too few rows for a bound of its own gets its largest score, or the bound of all rows."""
        bounds = np.full(n_classes, self.scores.bound(coverage))
        for code, own in enumerate(self.by_class):
            if own and own.can_vouch_for(coverage):
                bounds[code] = own.bound(coverage)
            elif own:
                bounds[code] = max(bounds[code], own.quantiles[-1])
        return bounds

    @staticmethod
    def scores_of(probabilities: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The code −1 is a class that the model does not know."""
        return np.where(codes < 0, 1.0, 1 - probabilities[np.arange(len(codes)), codes])

    def __call__(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        """Flags of shape (n_rows, n_classes). The likeliest class is always in."""
        is_likeliest = probabilities == probabilities.max(axis=1, keepdims=True)
        return np.asarray(is_likeliest | (1 - probabilities <= self.bounds(coverage, probabilities.shape[1])))


@dataclass(frozen=True)
class Zeros:
    """The `shares` of the targets that are 0, at rising `predictions`. The shares are made non-increasing."""

    predictions: Sequence[float]
    shares: Sequence[float]

    @classmethod
    def of(cls, predictions: np.ndarray, y: np.ndarray, weight: np.ndarray) -> "Zeros":
        count = int(np.clip(len(y) // _ROWS_FOR_A_SHARE, 1, _MOST_SHARES))
        sets = np.array_split(np.argsort(predictions, kind="stable"), count)
        shares = np.array([np.average(y[rows] == 0, weights=weight[rows]) for rows in sets])
        return cls(
            [float(np.median(predictions[rows])) for rows in sets], np.maximum.accumulate(shares[::-1])[::-1].tolist()
        )

    def __call__(self, predictions: np.ndarray) -> np.ndarray:
        return np.interp(predictions, self.predictions, self.shares)


@dataclass(frozen=True, eq=False)
class Intervals:
    """A row's score is its absolute error over its difficulty (Papadopoulos, Gammerman and Vovk, 2008).

    Errors and predictions are on the `scale` on which the target was learned, so the interval of a logged target is
    lopsided. The errors of a law are relative to hypot(prediction, `softness`). Errors below and above a prediction are
    divided by the two `sides`.

    Unless the target `may_be_negative`, an interval stops at 0, or at the prediction if that is lower. It reaches down
    to 0 wherever `zeros` are too common to leave out. If the targets `are_whole`, its ends are whole numbers or the
    prediction itself.
    """

    scores: Scores
    difficulty: Difficulty
    scale: ValueHead
    may_be_negative: bool
    softness: float | None = None
    zeros: Zeros | None = None
    are_whole: bool = False
    sides: tuple[float, float] = (1.0, 1.0)

    @classmethod
    def of_one_width(cls) -> "Intervals":
        """Intervals that are equally wide for all rows. They have no scores until they are `recalibrated`."""
        return cls(Scores(np.empty(0), 0), Difficulty(), ValueHead(0.0, 1.0), may_be_negative=True)

    def can_take(self, y: np.ndarray) -> bool:
        return bool(self.scale.loss.takes(y).all())

    def __call__(
        self,
        cases: Cases,
        coverage: float,
        unknown_deviations: np.ndarray,
        excess: np.ndarray | float = 1.0,
        spreads: np.ndarray | float = 1.0,
    ) -> np.ndarray:
        """The lower and upper ends, in shape (n_rows, 2). These `cases` have predictions in the target's own units.

        `unknown_deviations` are the standard deviations of further, normal errors on the learned scale. `excess` is
        each row's exposure over the largest in training, or 1 if that is more; the interval grows in proportion to it.
        Errors are relative to the `spreads` of the rows' series.
        """
        longest = self.difficulty.growth.longest
        if longest and (cases.horizons > _UNCHECKED_HORIZON * longest).any():
            warn(
                f"Some rows lie over {_UNCHECKED_HORIZON} times as far ahead as any forecast that the intervals were "
                "calibrated on. Their intervals are guesses."
            )
        within = cases.predictions / excess
        learned = self.learned(replace(cases, predictions=within))
        margins = np.maximum(self.scores.bound(coverage) * self.difficulty(learned), _ROUNDING)
        margins = margins * self.sizes(within) * spreads
        margins = np.hypot(np.outer(self.sides, margins), NormalDist().inv_cdf((1 + coverage) / 2) * unknown_deviations)
        lower, upper = excess * self.scale.labels(learned.predictions + [[-1], [1]] * margins)
        if self.zeros:
            lower[self.zeros(within) > (1 - coverage) / 2] = 0
        if self.are_whole:
            lower, upper = np.ceil(lower - _WHOLE), np.floor(upper + _WHOLE)
        lower = np.minimum(lower, cases.predictions) + 0.0  # adding 0 turns −0 into 0
        upper = np.maximum(upper, cases.predictions)
        if not self.may_be_negative:
            lower = np.maximum(lower, np.minimum(cases.predictions, 0))
        return np.column_stack([lower, upper])

    def sizes(self, predictions: np.ndarray) -> np.ndarray | float:
        """The unit in which the error of each prediction is measured, on the learned scale."""
        return 1.0 if self.softness is None else np.hypot(predictions, self.softness) / self.scale.scale

    def scores_of(self, errors: np.ndarray) -> np.ndarray:
        """The scores of signed errors, each a target minus its prediction."""
        return np.maximum(-errors / self.sides[0], errors / self.sides[1])

    def with_even_tails(self, errors: np.ndarray, weight: np.ndarray) -> "Intervals":
        """A copy whose `sides` make a 90% interval miss as many of these errors below as above."""
        below, above = np.quantile(errors, [_TAIL, 1 - _TAIL], weights=weight, method="inverted_cdf")
        sides = np.array([-below, above])
        if not sides.max() > 0:
            return self
        below, above = np.maximum(sides / sides.max(), _SHORTEST_SIDE).tolist()
        return replace(self, sides=(below, above))

    def learned(self, cases: Cases) -> Cases:
        return replace(cases, predictions=self.scale.targets(cases.predictions))

    def recalibrated(self, cases: Cases, y: np.ndarray, weight: np.ndarray, spreads: np.ndarray) -> "Intervals":
        """A copy whose scores are those of these rows."""
        intervals = self.admitting(y)
        learned = intervals.learned(cases)
        scores = self.scores_of(intervals.scale.targets(y) - learned.predictions) / intervals.difficulty(learned)
        return replace(intervals, scores=Scores.of_weighted(scores / self.sizes(cases.predictions) / spreads, weight))

    def admitting(self, y: np.ndarray) -> "Intervals":
        """A copy that drops whatever these targets contradict: that targets are never negative, or always whole."""
        if (y < 0).any():
            return replace(self, may_be_negative=True, zeros=None, are_whole=False)
        return replace(self, are_whole=self.are_whole and not (y % 1).any())
