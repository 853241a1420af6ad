"""A method: its settings, the candidates that it proposes, and the rules under which they are evaluated."""

from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from kernevo.errors import InputError
from kernevo.runtime.machine import ParallelMap
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Candidate, Proposal
from kernevo.search.loop import Proposals
from kernevo.search.rules import TEXTBOOK, Rules
from kernevo.search.setting import Setting
from kernevo.svm.data import TrainingData

#: Every strategy by its name.
METHODS: dict[str, type["Strategy"]] = {}


class Unset(int):
    """A default, which can be told from the same number given by a user."""


@dataclass(frozen=True)
class Strategy:
    """A search method. It only proposes candidates, and is told their scores.

    A subclass is a frozen dataclass of settings, with a `name`, `planned` and `propose`.
    """

    name: ClassVar[str]
    #: Whether it looks for terms on named columns, in strings and in time, and for the scale of a numeric target. Its
    #: formula to read is then the shortest that is not measurably worse than the best.
    finds_structure: ClassVar[bool] = False
    #: Whether the expressions for derived columns are drawn by chance, and not bred.
    is_blind: ClassVar[bool] = False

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
        """How many candidates the method evaluates when the user sets no count."""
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
        """The most candidates to evaluate.

        A user's count replaces the method's own, but not generations that they set.
        """
        own = self.planned + seeds
        if evaluations is None:
            return own
        if self.has_set_length:
            return min(evaluations, own)
        return evaluations

    def prepared(self, setting: Setting, stop: Stop, parallel_map: ParallelMap) -> "Strategy":
        """The strategy to search with, after any work that its `pilots` depend on."""
        return self

    def propose(self, setting: Setting) -> Proposals:
        """Yields batches for as long as it has any: the loop ends the search at the budget."""
        raise NotImplementedError

    def shortcomings(self, setting: Setting, history: list[Candidate], ran_out_of_time: bool) -> list[str]:
        """What its search could not do, as warnings for the user."""
        return []

    def suits_whole_table(self, data: TrainingData) -> bool:
        """Whether `on_whole_table` can make kernels for these rows."""
        return False

    def on_whole_table(self, setting: Setting, stop: Stop, parallel_map: ParallelMap) -> list[Proposal]:
        """Kernels made from most of a large table's rows. They are scored on the others, beside the search's best."""
        return []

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


def after_seeds(setting: Setting, proposals: Proposals) -> Proposals:
    """Proposes the user's seeds first.

    It serves a method whose genotype cannot hold them, so they compete but do not breed.
    """
    if setting.seeds:
        yield [Proposal(seed, 1.0) for seed in setting.seeds]
    yield from proposals
