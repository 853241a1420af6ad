"""A kernel with what it has learned from data."""

import hashlib
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kernevo.kernels.algebra import Kernel
from kernevo.kernels.expression import Expression
from kernevo.kernels.spaces import GIVEN, Embedding, Reader, Space


@dataclass(frozen=True, eq=False, repr=False)
class FittedKernel(Kernel):
    """A recipe with its learned parts. It prints as the recipe, and equals it.

    Its spaces carry its fingerprint, so that two fits of one recipe stay apart in a sum or product. A model's kernel
    has a `reader`, and takes raw tables. Any part of the recipe that is already fitted stays as it is.
    """

    recipe: Kernel
    learned: Mapping[Space, Embedding]
    reader: Reader | None = None

    @property
    def children(self) -> tuple[Kernel, ...]:
        return (self.recipe,)

    def unfitted(self) -> Kernel:
        return self.recipe.unfitted()

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(pickle.dumps((dict(self.learned), self.reader))).hexdigest()[:16]

    def _own(self, space: Space) -> Space:
        """The name that one of the recipe's spaces has in this fit."""
        if space.fit or (space.is_given and self.reader is None):
            return space
        return space._replace(fit=self.fingerprint)

    @cached_property
    def spaces(self) -> tuple[Space, ...]:
        if self.reader is not None and not self.recipe.spaces:
            return (self._own(GIVEN),)  # a constant still has to count the table's rows
        return tuple(map(self._own, self.recipe.spaces))

    @property
    def embeddings(self) -> Mapping[Space, Embedding]:
        own = {self._own(space): embedding for space, embedding in self.learned.items()}
        return {**self.recipe.embeddings, **own}

    @property
    def readers(self) -> Mapping[Space, Reader]:
        if self.reader is None:
            return self.recipe.readers
        return {**dict.fromkeys(self.spaces, self.reader), **self.recipe.readers}

    @property
    def precedence(self) -> int:
        return self.recipe.precedence

    def _text(self) -> str:
        return self.recipe.text

    def _expression(self) -> Expression:
        return self.recipe.expression.in_spaces(self._own)

    def latex(self) -> str:
        return self.recipe.latex()

    def __getstate__(self) -> dict[str, Any]:
        # Whatever is pickled beside this kernel names its spaces by the fingerprint, so that must not be made anew.
        return super().__getstate__() | {"fingerprint": self.fingerprint}
