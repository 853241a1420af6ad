"""What the evidence asks of a kernel's factors: a Gram matrix, its derivatives, and a prior on its numbers.

`column_views.py` gives the compiled factors that evolution breeds. `FormulaRows` here serves any other kernel.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from kernevo.data.features import Rows
from kernevo.kernels.algebra import Kernel
from kernevo.kernels.atoms import Atom
from kernevo.kernels.inputs import Input
from kernevo.kernels.pairs import embedded_gram
from kernevo.native import process
from kernevo.native.buffers import with_padding

#: The standard deviation of the prior on a log that is not to move.
PINNED = 1e-4
_SPREAD_OF_A_GIVEN_NUMBER = 4.0  # weak, but it keeps an idle number from drifting off


class Factor(Protocol):
    """One factor of a product, with the logs of the `numbers` that are tuned."""

    @property
    def numbers(self) -> np.ndarray: ...

    @property
    def kernel(self) -> Kernel: ...

    @property
    def key(self) -> Hashable:
        """A key that is equal for factors with the same Gram matrix."""

    @property
    def is_trend(self) -> bool:
        """Whether it is the line in the time column."""

    def at(self, numbers: np.ndarray) -> Self: ...

    def prior(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the precision matrix of a normal prior on its numbers."""

    def gram(self, rows: Any) -> process.Triangles: ...

    def derivatives(
        self, rows: Any, gram: process.Triangles, others: np.ndarray | None, alpha: np.ndarray, by_gram: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """⟨by_gram, D⟩ and D·alpha for each number, where D is the derivative by it, times the `others` of the term."""


class EvidenceRows(Protocol):
    """Rows of a table, in the form that their factors read."""

    def __getitem__(self, rows: np.ndarray) -> Self: ...

    def factor(self, kernel: Kernel) -> Factor: ...


@dataclass(frozen=True, eq=False)
class FormulaRows:
    """Rows under the inputs of one formula, whose `theta` is tuned. Its periods or its bandwidths may be `pinned`."""

    embedded: Mapping[Input, Rows]
    pinned: frozenset[str] = frozenset()

    def __getitem__(self, rows: np.ndarray) -> "FormulaRows":
        return replace(self, embedded={space: each[rows] for space, each in self.embedded.items()})

    def __len__(self) -> int:
        return int(next(iter(self.embedded.values())).shape[0])

    def factor(self, kernel: Kernel) -> "_FormulaFactor":
        spreads = [PINNED if role in self.pinned else _SPREAD_OF_A_GIVEN_NUMBER for role in roles_of(kernel)]
        return _FormulaFactor(kernel, kernel.theta, np.array(spreads))

    def values(self, kernel: Kernel) -> np.ndarray:
        return embedded_gram(kernel.expression, self.embedded, self.embedded, len(self), len(self))


def roles_of(kernel: Kernel) -> list[str]:
    """The name of each entry of `theta`. The gamma of a kernel that fades with distance is a "bandwidth"."""
    roles = []
    for node in kernel.nodes():
        fades = isinstance(node, Atom) and all(leaf.op not in ("dot", "cycle") for leaf in node.expression.leaves())
        roles += ["bandwidth" if fades and each.name == "gamma" else each.name for each in node.own_parameters]
    return roles


@dataclass(frozen=True, eq=False)
class _FormulaFactor:
    kernel: Kernel
    given: np.ndarray
    spreads: np.ndarray
    is_trend = False

    @property
    def numbers(self) -> np.ndarray:
        return self.kernel.theta

    @property
    def key(self) -> Hashable:
        return self.kernel

    def at(self, numbers: np.ndarray) -> "_FormulaFactor":
        return replace(self, kernel=self.kernel.with_theta(numbers))

    def prior(self) -> tuple[np.ndarray, np.ndarray]:
        return self.given, np.diag(self.spreads**-2.0)

    def gram(self, rows: FormulaRows) -> process.Triangles:
        with np.errstate(over="ignore"):
            values = process.triangle_of(rows.values(self.kernel))
        return process.Triangles(np.empty(0), values, values)

    def derivatives(
        self,
        rows: FormulaRows,
        gram: process.Triangles,
        others: np.ndarray | None,
        alpha: np.ndarray,
        by_gram: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        gradient = np.zeros(len(self.given))
        changes = with_padding(np.zeros((len(self.given), len(rows))))
        by_theta = self.kernel.embedded_gradient(rows.embedded, rows.embedded)
        for place in range(len(self.given)):
            slopes = process.triangle_of(by_theta[:, :, place])
            if others is not None:
                slopes *= others
            gradient[place], changes[place] = process.whole_derivative(slopes, alpha, by_gram)
        return gradient, changes
