"""What a strategy is told of the search that it proposes for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kernevo.data.splits import Folds
from kernevo.kernels import Kernel
from kernevo.kernels.derived import Derived
from kernevo.svm.data import TrainingData


@dataclass(frozen=True, eq=False)
class Setting:
    """All that a strategy may know.

    Attributes
    ----------
    data : TrainingData
    folds : Folds
        The folds in which its proposals are scored.
    rng : Generator
        Its only source of chance.
    table_rows : int
        The number of rows in the whole table, of which `data` may be a sample.
    seeds : tuple of Kernel
        The user's kernels, and those of an earlier checkpoint.
    time_column : str or None
    C_at_unit_noise : float
        The C that the SVM's `Formulation` gives these rows if their noise has the variance 1.
    is_C_given : bool
        Whether the user's C takes the place of each proposal's.
    may_stop_early : bool
        Whether the user left the search's length to the strategy.
    deadline : float or None
        When the search ends, on `time.monotonic`'s clock. It is None unless time is the only budget.
    is_preliminary : bool
        Whether the search only finds the finalists that compete with what `Strategy.on_whole_table` will make.
    derived : sequence of tuple
        The derived columns that were bred on all the rows, and then those of each fold. It is empty if there are none.
    has_law : bool
        Whether each of those sets of rows has a law that leaves nothing to find.
    threads : int
        How many items of `Work` can run at once. No proposal may depend on it.
    """

    data: TrainingData
    folds: Folds
    rng: np.random.Generator
    table_rows: int
    seeds: tuple[Kernel, ...] = ()
    time_column: str | None = None
    C_at_unit_noise: float = 1.0
    is_C_given: bool = False
    may_stop_early: bool = True
    deadline: float | None = None
    is_preliminary: bool = False
    derived: Sequence[tuple[Derived, ...]] = ()
    has_law: bool = False
    threads: int = 1
