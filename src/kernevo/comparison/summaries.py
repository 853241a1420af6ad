"""The records of a comparison: each run, each method over its repeats, and each pair of methods."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernevo.kernels import Kernel
from kernevo.report.scores import Outcome
from kernevo.report.significance import ALPHA, PairedTest


@dataclass(frozen=True, eq=False)
class Entry:
    """One method on one split. `grid_mean` is the mean test score of a paper's grid, by its `fitness`.

    `outcome` is the blend's. `blend_note` says so, with the search scores of the blend and of `kernel` alone.
    """

    outcome: Outcome
    seconds: float
    training_rows: int
    kernel: Kernel | None = None
    C: float | None = None
    grid_mean: float | None = None
    fitness: str = ""
    blend_note: str = ""

    @property
    def formula(self) -> str | None:
        return None if self.kernel is None else str(self.kernel)

    def as_dict(self) -> dict[str, Any]:
        return {"test": self.outcome.scores, "seconds": self.seconds, "kernel": self.formula, "C": self.C}


@dataclass(frozen=True)
class GridMean:
    """The mean test score of all the kernels in a paper's grid."""

    metric: str
    score: float | None


@dataclass(frozen=True, eq=False)
class MethodSummary:
    """One method's means over its repeats. A mean is None if no repeat defines it.

    `scores` are by metric. `low` and `high` are the ends of the 95% interval of the metric that ranks the methods.
    """

    entries: Sequence[Entry]
    scores: Mapping[str, float | None]
    low: float | None
    high: float | None
    seconds: float
    grid_mean: GridMean | None

    @classmethod
    def of(cls, entries: Sequence[Entry], metric: str) -> "MethodSummary":
        """Averages a method's repeats, with the interval of this metric."""
        first = entries[0]
        outcomes = [entry.outcome for entry in entries]
        scores = {name: finite_mean(outcome.score(name) for outcome in outcomes) for name in first.outcome.metrics}
        intervals = [outcome.interval(metric) for outcome in outcomes]
        grid_mean = None
        if first.grid_mean is not None:
            grid_mean = GridMean(first.fitness, finite_mean(entry.grid_mean for entry in entries))
        return cls(
            entries=entries,
            scores=scores,
            low=finite_mean(low for low, _ in intervals),
            high=finite_mean(high for _, high in intervals),
            seconds=float(np.mean([entry.seconds for entry in entries])),
            grid_mean=grid_mean,
        )

    def is_disjoint_from(self, other: "MethodSummary") -> bool:
        """Whether both intervals are defined, and do not overlap."""
        if self.low is None or self.high is None or other.low is None or other.high is None:
            return False
        return self.low > other.high or other.low > self.high

    def as_dict(self) -> dict[str, Any]:
        first = self.entries[0]
        summary = {
            "test": {"rows": first.outcome.n_rows, **self.scores},
            "seconds": self.seconds,
            "kernel": first.formula,
            "C": first.C,
            "interval": [self.low, self.high],
            "repeats": [entry.as_dict() for entry in self.entries],
        }
        if self.grid_mean is not None:
            summary["grid_mean"] = {"metric": self.grid_mean.metric, "score": self.grid_mean.score}
        return summary


@dataclass(frozen=True)
class Pair:
    """Two methods, of which `first` scored better. `difference` is its mean score less the other's.

    `p_holm` is the test's p, corrected for the number of pairs. `mcnemar_p` is given for classes on a single split.
    """

    first: str
    second: str
    difference: float | None
    is_disjoint: bool
    test: PairedTest
    p_holm: float
    mcnemar_p: float | None

    @property
    def is_significant(self) -> bool:
        return self.p_holm < ALPHA

    def as_dict(self) -> dict[str, Any]:
        pair = {
            "first": self.first,
            "second": self.second,
            "difference": self.difference,
            "disjoint": self.is_disjoint,
            "test": self.test.name,
            "p": self.test.p,
        }
        if self.mcnemar_p is not None:
            pair["mcnemar_p"] = self.mcnemar_p
        return pair | {"p_holm": self.p_holm, "significant": self.is_significant}


def finite_mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are defined, or None if none is."""
    finite = [value for value in values if value is not None and np.isfinite(value)]
    return float(np.mean(finite)) if finite else None
