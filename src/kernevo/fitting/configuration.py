"""What every step of a fit is given beside its rows: what to look for, and what to do it with."""

import time
from dataclasses import dataclass

import numpy as np

from kernevo.kernels import Input, Kernel
from kernevo.search.checkpoint import Checkpoint
from kernevo.search.executors import Executor
from kernevo.search.methods.base import Strategy
from kernevo.search.progress import Progress
from kernevo.search.rules import Rules
from kernevo.search.scoring import Scoring

_FEWEST_CANDIDATES_TO_NAME = 10


@dataclass(frozen=True, eq=False)
class Configuration:
    """An estimator's parameters, checked. It does not change during a fit.

    Attributes
    ----------
    strategy : Strategy
    scoring : Scoring
    class_weight : array of shape (n_classes,)
        The user's, or ones. Empty for regression.
    is_class_weight_given : bool
    ensemble_size : int
    max_evaluations : int or None
    time_limit : float or None
    C : float or None
        The user's C, which every candidate then has.
    seeds : tuple of Kernel
    time_column : str or None
        The name that a formula has for it.
    is_metric_given : bool
        If not, a numeric target is scored by its loss.
    may_be_a_law : bool
        Whether the user leaves the scale and the loss open, and rows have no exposure.
    """

    strategy: Strategy
    scoring: Scoring
    class_weight: np.ndarray
    is_class_weight_given: bool
    ensemble_size: int
    max_evaluations: int | None = None
    time_limit: float | None = None
    C: float | None = None
    seeds: tuple[Kernel, ...] = ()
    time_column: str | None = None
    is_metric_given: bool = False
    may_be_a_law: bool = True

    @property
    def rules(self) -> Rules:
        return self.strategy.rules

    @property
    def given_spaces(self) -> list[Input]:
        """The inputs of the formulas that the user gave."""
        given = [self.strategy.fallback.kernel] if self.strategy.fallback else []
        return [space for kernel in (*given, *self.seeds) for space in kernel.spaces]

    @property
    def names_columns(self) -> bool:
        """Whether any formula that the user gave names a column."""
        return any(space.columns for space in self.given_spaces)

    def most_candidates(self, n_seeds: int) -> int | None:
        return self.strategy.budget(self.max_evaluations, self.time_limit, n_seeds)

    @property
    def names_terms(self) -> bool:
        """Whether the formula's terms are named after the search. A very small budget leaves it as it is."""
        has_room = self.max_evaluations is None or self.max_evaluations >= _FEWEST_CANDIDATES_TO_NAME
        return self.strategy.finds_structure and has_room

    @property
    def may_stop_early(self) -> bool:
        return self.max_evaluations is None and self.time_limit is None and not self.strategy.has_set_length


@dataclass(frozen=True, eq=False)
class Context:
    """The seed, time and machines of one fit. `deadline` is that of the whole fit, on `time.monotonic`'s clock."""

    seed: int
    deadline: float | None
    threads: int
    memory: int
    executor: Executor
    progress: Progress
    checkpoint: Checkpoint | None = None

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for one purpose, so that no step's draws depend on another's."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def deadline_after(self, share: float) -> float | None:
        """When this share of the time that is left will have gone."""
        if self.deadline is None:
            return None
        now = time.monotonic()
        return now + share * (self.deadline - now)
