"""A candidate kernel: proposed by a strategy, evaluated on validation rows, and kept in the search's history."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from kernevo.kernels import Kernel

#: These are the words of `history_`, and of checkpoints.
Verdict: TypeAlias = Literal["ok", "repeat", "not_converged", "asymmetric", "indefinite", "non_finite"]


@dataclass(frozen=True)
class Proposal:
    """A kernel and a C to evaluate.

    Attributes
    ----------
    kernel : Kernel
    C : float
    generation : int
    parents : tuple of int
        The indices of the candidates that it was bred from.
    counterparts : tuple of Kernel
        A kernel that was made from the labels cannot be scored on them. These are scored in its place: for each fold,
        the kernel that was made in the same way from that fold's training rows alone.
    tier : int
        Where scores are too noisy to choose by, the winner is of the highest tier (see `fitting/contenders.py`).
    """

    kernel: Kernel
    C: float
    generation: int = 0
    parents: tuple[int, ...] = ()
    counterparts: tuple[Kernel, ...] = ()
    tier: int = 0

    @property
    def key(self) -> tuple[str, tuple[Kernel, ...], float]:
        """A key that is equal for proposals that must get the same score."""
        return self.kernel.canonical, self.counterparts, self.C

    def kernel_in(self, fold: int) -> Kernel:
        return self.counterparts[fold] if self.counterparts else self.kernel

    def differs_only_in_C(self, other: "Proposal") -> bool:
        return self.kernel == other.kernel and self.counterparts == other.counterparts


@dataclass(frozen=True, eq=False)
class Evaluation:
    """How a proposal did. `values` are its out-of-fold decision values, where they are at hand."""

    status: Verdict
    score: float
    seconds: float = 0.0
    reason: str = ""
    values: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Candidate:
    """An evaluated proposal. A rejected one has the worst score; a repeat has the score of its `original`."""

    index: int
    proposal: Proposal
    status: Verdict
    score: float
    seconds: float = 0.0
    reason: str = ""
    original: "Candidate | None" = None

    @property
    def kernel(self) -> Kernel:
        return self.proposal.kernel

    @property
    def C(self) -> float:
        return self.proposal.C

    @property
    def generation(self) -> int:
        return self.proposal.generation

    @property
    def parents(self) -> tuple[int, ...]:
        return self.proposal.parents

    @property
    def counterparts(self) -> tuple[Kernel, ...]:
        return self.proposal.counterparts

    @property
    def tier(self) -> int:
        return self.proposal.tier

    def kernels(self, n_folds: int) -> list[Kernel]:
        """The candidate's own kernel, and then the one that each fold scores."""
        return [self.kernel, *(self.counterparts or [self.kernel] * n_folds)]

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


def finite_or_none(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def loss_of(score: float) -> float:
    """The distance to a perfect score, which is 0 for a negated loss and 1 for the rest."""
    if not math.isfinite(score):
        return 1.0
    if score <= 0:
        return -score
    return abs(1 - score)
