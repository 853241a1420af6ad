"""A candidate, from proposal to record."""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from kernevo.kernels import Kernel

Status: TypeAlias = Literal["ok", "repeat", "not_converged", "asymmetric", "indefinite", "non_finite"]


@dataclass(frozen=True)
class Proposal:
    kernel: Kernel
    C: float
    generation: int = 0
    parents: tuple[int, ...] = ()

    @property
    def key(self) -> tuple[str, float]:
        return self.kernel.canonical, self.C


@dataclass(frozen=True, eq=False)
class Verdict:
    """`values` are the held-out decision values, where they are at hand."""

    status: Status
    score: float
    seconds: float = 0.0
    reason: str = ""
    values: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Record:
    """A judged candidate. A rejected one has the worst score; a repeat has the score of the first."""

    index: int
    generation: int
    kernel: Kernel
    C: float
    parents: tuple[int, ...]
    status: Status
    score: float
    seconds: float
    reason: str

    @property
    def proposal(self) -> Proposal:
        return Proposal(self.kernel, self.C, self.generation, self.parents)

    @property
    def rank(self) -> tuple[float, int, int]:
        """Sorts the best first: by score, then the shorter formula, then the earlier."""
        return -self.score, self.kernel.size, self.index

    def as_row(self) -> dict[str, Any]:
        return {
            "candidate": self.index,
            "generation": self.generation,
            "kernel": str(self.kernel),
            "C": self.C,
            "score": self.score,
            "status": self.status,
            "seconds": self.seconds,
            "parents": " ".join(map(str, self.parents)),
            "size": self.kernel.size,
            "reason": self.reason,
        }


def ranked(history: list[Record]) -> list[Record]:
    return sorted((record for record in history if record.status == "ok"), key=lambda record: record.rank)


def best_of_each_size(history: list[Record]) -> list[Record]:
    best = {record.kernel.size: record for record in reversed(ranked(history))}
    return [best[size] for size in sorted(best)]


def rounded(value: float, digits: int = 2) -> float:
    """Few digits keep formulas readable, and let the cache see repeats."""
    return float(f"{value:.{digits}g}")


def finite_or_none(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def loss_of(score: float) -> float:
    """The distance to a perfect score, which is 0 for a negated loss and 1 for the rest."""
    return abs(score if score <= 0 else 1 - score) if math.isfinite(score) else 1.0
