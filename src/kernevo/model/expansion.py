"""Decision values in float64: weighted sums of kernel values against the support vectors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernevo.data.features import Features, Rows
from kernevo.kernels import FittedKernel, Input, Kernel, Map
from kernevo.kernels.inputs import Codes, Reader, embed
from kernevo.kernels.pairs import embedded_gram
from kernevo.kernels.products import derived_in, products_of
from kernevo.kernels.series_atoms import is_own
from kernevo.kernels.string_inputs import string_features
from kernevo.model.edges import Edges
from kernevo.model.folding import weighted_terms
from kernevo.model.series_sum import SeriesSum
from kernevo.model.tiled_sum import TiledSum
from kernevo.runtime.machine import serial_blas
from kernevo.runtime.pickling import fields_alone
from kernevo.strings.feature_map import FeatureMap

_IMITATING_ROWS = 300  # the cost of least squares grows with the cube of this
_LEAST_SINGULAR_SHARE = 1e-6  # of the largest singular value


class Blended(NamedTuple):
    """One kernel of a blend, with its C and its weight."""

    kernel: Kernel
    C: float
    weight: float


@dataclass(frozen=True, eq=False)
class Member:
    """One kernel's SVMs. `coefficients` has shape (n_support, n_outputs), and `intercepts` shape (n_outputs,)."""

    kernel: Kernel
    C: float
    weight: float
    coefficients: np.ndarray
    intercepts: np.ndarray


@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = Σ over members of weight · (Σᵢ coefficientᵢ · K(x, supportᵢ) + intercept)

    `row_numbers` say where the support vectors stood in the training table, counting from 1. `background` indexes a few
    support vectors that are typical of that table. Past its `edges`, f goes on in a straight line.

    A model of many series has a `key`, the columns that name a series. Its members are then the parts of one formula
    and not a blend: the shared terms, each series' own terms, and each series' level.
    """

    support: Features
    maps: Mapping[Input, Map]
    members: tuple[Member, ...]
    row_numbers: np.ndarray | None = None
    background: np.ndarray | None = None
    edges: Edges | None = None
    key: tuple[str, ...] = ()

    @property
    def n_formulas(self) -> int:
        return 1 if self.key else len(self.members)

    @property
    def support_vectors(self) -> Rows:
        return self.support.matrix

    @property
    def n_outputs(self) -> int:
        return len(self.members[0].intercepts)

    @property
    def intercepts(self) -> np.ndarray:
        return np.asarray(np.sum([member.weight * member.intercepts for member in self.members], axis=0))

    @cached_property
    def spaces(self) -> list[Input]:
        return list(dict.fromkeys(space for member in self.members for space in member.kernel.spaces))

    def spaces_beside(self, formula: Kernel) -> list[Input]:
        """The inputs of `formula`, which need not be one of the members, followed by the members' inputs."""
        return [*formula.spaces, *self.spaces]

    @property
    def molecule_maps(self) -> list[FeatureMap]:
        maps = dict.fromkeys(space.feature_map for space in string_features(self.spaces))
        return [each for each in maps if each.kind == "smiles"]

    @property
    def has_derived_columns(self) -> bool:
        return bool(derived_in(*(member.kernel for member in self.members)))

    def coded_places(self) -> set[int | None]:
        """The columns of `Features.codes` that the kernels read. Through those they tell even rare levels apart."""
        spaces = [space for space in self.spaces if isinstance(space.origin, Codes)]
        return {block.code_place for space in spaces for block in self.support.coded_blocks(space.columns)}

    def string_places(self) -> list[int]:
        """The columns of `Features.strings` that the kernels read."""
        blocks = [self.support.blocks[space.columns[0]] for space in string_features(self.spaces)]
        return sorted({block.string_place for block in blocks if block.string_place is not None})

    def fitted(self, recipe: Kernel, reader: Reader) -> FittedKernel:
        """Joins one of the expansion's kernels to the maps that it learned."""
        return FittedKernel(recipe, {space: self.maps[space] for space in recipe.unlearned}, reader)

    @cached_property
    def _scorer(self) -> TiledSum | SeriesSum:
        if self.key:
            kernels = [(member.kernel, member.weight * member.coefficients) for member in self.members]
            return SeriesSum(self.support, self.maps, kernels, self.intercepts, self.key)
        terms = [
            (term, weight * member.coefficients)
            for member in self.members
            for term, weight in weighted_terms(member.kernel.expression, member.weight)
        ]
        with serial_blas():
            return TiledSum(self.support, self.maps, terms, self.intercepts)

    __getstate__ = fields_alone

    def alone(self, kernel: Kernel, C: float) -> "Expansion":
        """The SVM of a single member, on that SVM's own support vectors.

        If no member has this kernel, the result is the kernel's least-squares fit to the blend's decision values.
        """
        if self.key:
            return self
        members = [member for member in self.members if member.kernel == kernel]
        if not members:
            return self._imitated_by(kernel, C)
        member = min(members, key=lambda member: abs(member.C - C))
        rows = np.flatnonzero(member.coefficients.any(axis=1))
        own = replace(member, weight=1.0, coefficients=member.coefficients[rows])
        return Expansion(self.support[rows], self.maps, (own,))

    def _imitated_by(self, kernel: Kernel, C: float) -> "Expansion":
        centres = self.support[np.random.default_rng(0).permutation(len(self.support))[:_IMITATING_ROWS]]
        count = len(centres)
        values = self(centres, may_compile=False)
        intercepts = values.sum(axis=0) / max(count, 1)
        gram = np.nan_to_num(self.gram(kernel, centres, centres), posinf=0, neginf=0)
        with serial_blas():
            coefficients = np.linalg.lstsq(gram, values - intercepts, rcond=_LEAST_SINGULAR_SHARE)[0]
        return Expansion(centres, self.maps, (Member(kernel, C, 1.0, coefficients, intercepts),))

    def gram(self, kernel: Kernel, rows: Features, others: Features) -> np.ndarray:
        """The Gram matrix of one of the expansion's kernels, between encoded rows."""
        left = embed(rows, kernel.spaces, self.maps)
        right = left if others is rows else embed(others, kernel.spaces, self.maps)
        with serial_blas():
            return embedded_gram(kernel.expression, left, right, len(rows), len(others))

    def by_member(self, features: Features) -> np.ndarray:
        """What each member adds to the decision values, in shape (n_members, n_rows, n_outputs)."""
        return np.array([replace(self, members=(member,), edges=None)(features) for member in self.members])

    def part(self, term: Kernel) -> "Expansion":
        """What one term adds to the decision values of an expansion that has a single formula."""
        member = next(each for each in self.members if self._is_own(each.kernel) == self._is_own(term))
        own = replace(member, kernel=term, intercepts=np.zeros(self.n_outputs))
        return Expansion(self.support, self.maps, (own,), key=self.key)

    def _is_own(self, kernel: Kernel) -> bool:
        return is_own(products_of(kernel)[0], self.key)

    def __call__(self, features: Features, threads: int = 1, may_compile: bool = True) -> np.ndarray:
        """The decision values, of shape (n_rows, n_outputs). Members share each tile's distances.

        With `may_compile=False` only NumPy is used, which is slower on many rows but never waits for the compiler.
        """
        if self.edges is None:
            return self._scorer(features, threads, may_compile)
        within, beyond = self.edges.split(features)
        return self._scorer(within, threads, may_compile) + beyond
