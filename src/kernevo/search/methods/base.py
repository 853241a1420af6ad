"""What a method is: its settings, the rules under which its candidates are judged, and the candidates it proposes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar

import numpy as np

from kernevo.errors import InputError
from kernevo.kernels import Kernel
from kernevo.search.candidates import Proposal
from kernevo.search.loop import Proposals
from kernevo.svm.problems import Sample
from kernevo.tables.encoding import Preparation

Item = TypeVar("Item")

#: Every strategy by its name.
METHODS: dict[str, type["Strategy"]] = {}


class Unset(int):
    """A default, which can be told from the same number given by a user."""


@dataclass(frozen=True)
class Rules:
    preparation: Preparation = "standard"
    #: The fitness for classes. For regression it is the squared error.
    metric: str = "accuracy"
    #: A plain SVM, as in the papers: one against one, judged by its own votes, on rows as they come, with ε = 0.1.
    native: bool = True
    #: None is one split, in which two thirds teach and a third scores.
    folds: int | None = 5
    mercer: bool = False
    #: The search sees at most so many rows.
    rows: int = 6_000
    #: Whether the classes are undersampled to equal size, for the final fit too.
    balanced: bool = False
    ensemble_size: int = 1
    tol: float = 1e-2
    #: The solver's cap, in steps for each row.
    steps: int = 40


@dataclass(frozen=True, eq=False)
class Setting:
    """What a strategy may know. `rng` is its only source of chance."""

    sample: Sample
    rng: np.random.Generator
    seeds: tuple[Kernel, ...] = ()
    may_stop_early: bool = True
    affords_ranks: bool = True


@dataclass(frozen=True)
class Strategy:
    """Subclasses are frozen dataclasses of settings. A strategy only proposes candidates and is told their scores."""

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            METHODS.setdefault(cls.name, cls)

    def __post_init__(self) -> None:
        for option in fields(self):
            value, least = getattr(self, option.name), option.metadata.get("least", 0)
            most = option.metadata.get("most", np.inf)
            kind = Integral if isinstance(option.default, int) else Real if isinstance(option.default, float) else None
            if kind and not (isinstance(value, kind) and least <= float(value) <= most):
                span = f"from {least} to {most:,}" if most < np.inf else f"of at least {least}"
                raise InputError(
                    f"{option.name} must be a {'whole ' * (kind is Integral)}number {span}, not {value!r}."
                )

    @property
    def rules(self) -> Rules:
        return Rules()

    @property
    def planned(self) -> int:
        """How many candidates it judges when the user sets no count."""
        raise NotImplementedError

    @property
    def has_set_length(self) -> bool:
        generations = getattr(self, "generations", None)
        default = getattr(type(self), "generations", None)
        return not isinstance(generations, Unset) if isinstance(default, Unset) else generations != default

    def budget(self, evaluations: int | None, seconds: float | None, seeds: int) -> int | None:
        """Where the search ends. A user's count replaces the method's own, but not generations that they set."""
        own = self.planned + seeds
        return own if evaluations is None else min(evaluations, own) if self.has_set_length else evaluations

    def propose(self, setting: Setting) -> Proposals:
        """Yields batches for as long as it has any: the loop ends the search at the budget."""
        raise NotImplementedError

    def refinements(self, proposal: Proposal) -> list[Proposal]:
        """Neighbours of a winner that may suit more rows than the search saw."""
        return []


def within(default: Any, least: float, most: float = np.inf) -> Any:
    """A setting with its range."""
    return field(default=default, metadata={"least": least, "most": most})


def pick(rng: np.random.Generator, options: Sequence[Item]) -> Item:
    return options[int(rng.random() * len(options))]


def tournament(rng: np.random.Generator, fitness: Sequence[float]) -> int:
    """The place of the fitter of two drawn at random."""
    first, second = (pick(rng, range(len(fitness))) for _ in range(2))
    return first if fitness[first] >= fitness[second] else second


def after_seeds(setting: Setting, proposals: Proposals) -> Proposals:
    """For a method whose genome cannot hold any formula: the user's seeds compete, and do not breed."""
    if setting.seeds:
        yield [Proposal(seed, 1.0) for seed in setting.seeds]
    yield from proposals
