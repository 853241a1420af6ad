"""What a model keeps about its search, and what a compressed one keeps about the full one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from kernevo.kernels import Kernel
from kernevo.kernels.derived import Operand
from kernevo.kernels.products import without_terms


@dataclass(frozen=True)
class Naming:
    """What the search that named a formula's terms knows of them.

    Attributes
    ----------
    counts : list of int
        For each term, in the formula's order: how many of the folds' own searches found one on the same inputs.
    n_folds : int
    untrained : list of int
        The places of the terms that the SVM was not trained with. They have only what wider terms hand over.
    """

    counts: Sequence[int]
    n_folds: int
    untrained: Sequence[int]


class Exponent(NamedTuple):
    """The exponent of one `factor` of a law: its `estimate` before rounding, and its standard `error`."""

    factor: str
    estimate: float
    error: float


@dataclass(frozen=True)
class Equation:
    """The closed form of a formula: its `right` side, in the user's units. Only a law has `exponents`."""

    right: Operand
    exponents: Sequence[Exponent] = ()


@dataclass(frozen=True)
class Origin:
    """How a model came about. `kernel` is the formula that is shown to the user, with its `C` and `search_score`.

    `blend_score` is the search's score for the whole blend. `shares` and `descriptions` have an entry for each of the
    formula's terms; a description is None if it can be worked out from the support vectors. `naming` is set if the
    search named the terms. `has_signal` is False if the formula did no better than a constant, and outputs keep the
    share `trust` of their distance from the base rate. `distinct_rows` are counted only up to a few thousand. `rdkit`
    is the version of RDKit that described the molecules, and `rdkit_probes` are its results on a few fixed molecules.
    `law` is set if the model is a law and not an SVM.
    """

    kernel: Kernel
    C: float
    method: str
    scoring: str
    search_score: float | None
    rows: int
    evaluations: int
    seed: int
    version: str
    target: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    time_column: str | None = None
    blend_score: float | None = None
    shares: Sequence[float] | None = None
    has_signal: bool = True
    distinct_rows: int | None = None
    rdkit: str | None = None
    rdkit_probes: Sequence[float] | None = None
    trust: float = 1.0
    descriptions: Sequence[str | None] | None = None
    naming: Naming | None = None
    law: Equation | None = None

    @property
    def untrained(self) -> Sequence[int]:
        return self.naming.untrained if self.naming else ()

    @property
    def trained_kernel(self) -> Kernel:
        """The kernel of the SVM that the formula describes."""
        return without_terms(self.kernel, self.untrained) if self.untrained else self.kernel


@dataclass(frozen=True, eq=False)
class Importances:
    """Each column's share of the credit for how a model's output varies. All three have shape (n_columns,).

    `low` and `high` are the ends of a 95% interval over the rows that were measured, not over other fits.
    """

    shares: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Movement:
    """How far a compressed model's predictions, or its probabilities, lie from the full model's.

    They are compared on support vectors, and rows near those, that the compression was not fitted to. `changed` is the
    share of these rows that get another class, and is None for a regression.
    """

    mean: float
    largest: float
    changed: float | None


@dataclass(frozen=True, eq=False)
class Compression:
    """What a compressed model keeps of the full one: its number of support vectors, and its importances."""

    support_vectors: int
    movement: Movement
    importances: Importances
