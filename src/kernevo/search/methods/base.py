"""A method: its settings, the candidates that it proposes, and the rules under which they are evaluated."""

from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar

import numpy as np

from kernevo.errors import InputError
from kernevo.kernels import Kernel
from kernevo.search.candidates import Proposal
from kernevo.search.loop import Proposals, Search
from kernevo.search.rules import TEXTBOOK, Rules
from kernevo.svm.data import TrainingData

Item = TypeVar("Item")

#: Every strategy by its name.
METHODS: dict[str, type["Strategy"]] = {}


class Unset(int):
    """A default, which can be told from the same number given by a user."""


@dataclass(frozen=True, eq=False)
class Setting:
    """What a strategy may know. `rng` is its only source of chance.

    `search` is what a search for structure runs in. It is None where the time limit leaves no room for one.
    `n_rows` is that of the whole table, of which `data` may be a sample. Where time is short it `defers_structure`
    until the other kernels are bred, since that search has nothing to show for long.
    """

    data: TrainingData
    rng: np.random.Generator
    seeds: tuple[Kernel, ...] = ()
    may_stop_early: bool = True
    affords_ranks: bool = True
    time_column: str | None = None
    search: Search | None = None
    is_C_given: bool = False
    n_rows: int = 0
    defers_structure: bool = False


@dataclass(frozen=True)
class Strategy:
    """A search method. It only proposes candidates, and is told their scores.

    A subclass is a frozen dataclass of settings, with a `name`, `planned` and `propose`.
    """

    name: ClassVar[str]
    #: Raised whenever a seed comes to give other candidates, so that older checkpoints seed a search, not replay it.
    revision: ClassVar[int] = 1
    #: Whether it has base kernels for text, molecules and sequences.
    takes_strings: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            METHODS.setdefault(cls.name, cls)

    def __post_init__(self) -> None:
        for option in fields(self):
            if isinstance(option.default, int | float):
                _check_number(option, getattr(self, option.name))

    @property
    def rules(self) -> Rules:
        return TEXTBOOK

    @property
    def planned(self) -> int:
        """How many candidates it evaluates when the user sets no count."""
        raise NotImplementedError

    @property
    def has_set_length(self) -> bool:
        """Whether the user gave it a number of generations."""
        generations = getattr(self, "generations", None)
        default = getattr(type(self), "generations", None)
        if isinstance(default, Unset):
            return not isinstance(generations, Unset)
        return generations != default

    def budget(self, evaluations: int | None, seconds: float | None, seeds: int) -> int | None:
        """Where the search ends. A user's count replaces the method's own, but not generations that they set."""
        own = self.planned + seeds
        if evaluations is None:
            return own
        if self.has_set_length:
            return min(evaluations, own)
        return evaluations

    def propose(self, setting: Setting) -> Proposals:
        """Yields batches for as long as it has any: the loop ends the search at the budget."""
        raise NotImplementedError

    def refinements(self, proposal: Proposal) -> list[Proposal]:
        """Neighbours of a winner that may suit more rows than the search saw."""
        return []

    @property
    def fallback(self) -> Proposal | None:
        """What to fit if no candidate is usable. With None it is a generic kernel, and the user is warned."""
        return None

    @property
    def pilots(self) -> tuple[Proposal, ...]:
        """Kernels that may fit far better than a generic one, and so measure a regression's noise better."""
        return ()


def _check_number(option: Field, value: object) -> None:
    least = option.metadata.get("least", 0)
    most = option.metadata.get("most", np.inf)
    is_whole = isinstance(option.default, int)
    if isinstance(value, Real) and least <= float(value) <= most and (isinstance(value, Integral) or not is_whole):
        return
    kind = "whole number" if is_whole else "number"
    span = f"from {least} to {most:,}" if most < np.inf else f"of at least {least}"
    raise InputError(f"{option.name} must be a {kind} {span}, not {value!r}.")


def within(default: Any, least: float, most: float = np.inf) -> Any:
    """A setting with its range."""
    return field(default=default, metadata={"least": least, "most": most})


def pick(rng: np.random.Generator, options: Sequence[Item]) -> Item:
    return options[int(rng.random() * len(options))]


def tournament(rng: np.random.Generator, fitness: Sequence[float]) -> int:
    """The place of the fitter of two drawn at random."""
    first = pick(rng, range(len(fitness)))
    second = pick(rng, range(len(fitness)))
    return first if fitness[first] >= fitness[second] else second


def after_seeds(setting: Setting, proposals: Proposals) -> Proposals:
    """For a method whose genome cannot hold any formula: the user's seeds compete, and do not breed."""
    if setting.seeds:
        yield [Proposal(seed, 1.0) for seed in setting.seeds]
    yield from proposals
