"""What an island knows between two generations. It holds no rows, so a checkpoint can keep it."""

from dataclasses import asdict, dataclass
from typing import Any

from kernevo.search.structure.formula import Formula


@dataclass(frozen=True)
class Population:
    """The formulas that an island has bred so far.

    Attributes
    ----------
    formulas : dict
        Those that it puts forward, by their role. The "champion" is the fittest short one.
    fathers : tuple of Formula
        The latest that lost to the champion.
    tried : tuple of str
        The outlines of all its children.
    importance : tuple of float
        How readily each column is drawn.
    view : str
        That of new factors.
    generation : int
    idle_generations : int
        Since the champion last made progress.
    """

    formulas: dict[str, Formula]
    fathers: tuple[Formula, ...] = ()
    tried: tuple[str, ...] = ()
    importance: tuple[float, ...] = ()
    view: str = "standard"
    generation: int = 1
    idle_generations: int = 0

    @property
    def champion(self) -> Formula:
        return self.formulas["champion"]

    def as_record(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Population":
        return cls(
            formulas={role: Formula.from_record(formula) for role, formula in record["formulas"].items()},
            fathers=tuple(map(Formula.from_record, record["fathers"])),
            tried=tuple(record["tried"]),
            importance=tuple(record["importance"]),
            view=record["view"],
            generation=record["generation"],
            idle_generations=record["idle_generations"],
        )
