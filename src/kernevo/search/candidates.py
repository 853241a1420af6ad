"""A candidate kernel: proposed by a strategy, evaluated on validation rows, and kept in the search's history."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from kernevo.kernels import Kernel

#: These are the words of `history_`, and of checkpoints.
Status: TypeAlias = Literal["ok", "repeat", "not_converged", "asymmetric", "indefinite", "non_finite"]


@dataclass(frozen=True)
class Proposal:
    """A kernel and a C to evaluate. `parents` are the indices of the candidates that it was bred from.

    A kernel that was made from the labels cannot be scored on them. It has `twins` to be scored in its place: for each
    fold, the kernel that was made in the same way from that fold's training rows alone.
    """

    kernel: Kernel
    C: float
    generation: int = 0
    parents: tuple[int, ...] = ()
    twins: tuple[Kernel, ...] = ()

    @property
    def key(self) -> tuple[str, float]:
        """What proposals share that must get the same score."""
        return self.kernel.canonical + self.twins_digest, self.C

    @property
    def twins_digest(self) -> str:
        """Tells one set of twins from another. It is empty if there are none."""
        if not self.twins:
            return ""
        return hashlib.sha256(repr(self.twins).encode(errors="backslashreplace")).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """How a proposal did. `values` are its out-of-fold decision values, where they are at hand."""

    status: Status
    score: float
    seconds: float = 0.0
    reason: str = ""
    values: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Candidate:
    """An evaluated proposal. A rejected one has the worst score; a repeat has the score of its `original`."""

    index: int
    generation: int
    kernel: Kernel
    C: float
    parents: tuple[int, ...]
    status: Status
    score: float
    seconds: float
    reason: str
    original: "Candidate | None" = None
    twins: tuple[Kernel, ...] = ()

    @property
    def proposal(self) -> Proposal:
        return Proposal(self.kernel, self.C, self.generation, self.parents, self.twins)

    @property
    def is_usable(self) -> bool:
        """Whether it has a real score, its own or its original's."""
        return (self.original or self).status == "ok"

    @property
    def rank(self) -> tuple[float, int, int]:
        """Sorts the best first: by score, then the shorter formula, then the earlier."""
        return -self.score, self.kernel.size, self.index

    def as_row(self) -> dict[str, Any]:
        """The candidate as `history_` shows it."""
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


def ranked(history: Sequence[Candidate]) -> list[Candidate]:
    """The candidates that were neither rejected nor repeats, the best first."""
    scored = [candidate for candidate in history if candidate.status == "ok"]
    return sorted(scored, key=lambda candidate: candidate.rank)


def best_of_each_size(history: Sequence[Candidate]) -> list[Candidate]:
    best: dict[int, Candidate] = {}
    for candidate in ranked(history):
        best.setdefault(candidate.kernel.size, candidate)
    return [best[size] for size in sorted(best)]


def rounded(value: float, digits: int = 2) -> float:
    """The value to so many significant digits. Few keep formulas readable, and let the search see repeats."""
    return float(f"{value:.{digits}g}")


def finite_or_none(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def loss_of(score: float) -> float:
    """The distance to a perfect score, which is 0 for a negated loss and 1 for the rest."""
    if not math.isfinite(score):
        return 1.0
    if score <= 0:
        return -score
    return abs(1 - score)
