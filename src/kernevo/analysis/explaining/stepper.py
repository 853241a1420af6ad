"""A model's decision values along walks, in compiled float32. It serves a costly model that no sketch can follow."""

from dataclasses import replace

import numpy as np

from kernevo.data.features import Features
from kernevo.kernels.atoms import RBF, Additive, Atom, Laplace, Linear, Matern
from kernevo.kernels.evidence.column_views import Profile, profile_of
from kernevo.kernels.inputs import embed
from kernevo.kernels.products import Product, sum_of
from kernevo.kernels.remainder import opened
from kernevo.model.expansion import Expansion
from kernevo.native.buffers import with_padding
from kernevo.native.grams import IDENTITY
from kernevo.native.rows import DECAY
from kernevo.native.walks import multiply_along

_ADDITIVE = Profile(DECAY, IDENTITY, gain=0, power=1, log_reach=0)  # islands do not breed it, so it has no gradient
_SUPPORT_AT_ONCE = 512  # whose coordinates stay in the processor's cache


class Stepper:
    """Evaluates the terms that are products of the usual base kernels in compiled code, and any others in NumPy."""

    def __init__(self, expansion: Expansion) -> None:
        self._edges = expansion.edges
        self._terms = []
        others = []
        for member in expansion.members:
            terms = opened(member.kernel)
            coefficients = member.weight * member.coefficients
            self._terms += [_Term(term, expansion, coefficients) for term in terms if _is_compiled(term)]
            if rest := [term for term in terms if not _is_compiled(term)]:
                others.append(replace(member, kernel=sum_of(rest), intercepts=np.zeros(expansion.n_outputs)))
        self._others = replace(expansion, members=tuple(others), edges=None) if others else None
        self._intercepts = expansion.intercepts

    def __call__(self, rows: Features, is_start: np.ndarray) -> np.ndarray:
        """The decision values of consecutive rows of walks.

        `is_start` flags the rows at which the running sums start afresh, and must flag the first.
        """
        rows, beyond = self._edges.split(rows) if self._edges else (rows, 0.0)
        values = self._others(rows) if self._others else np.zeros((len(rows), len(self._intercepts)))
        return np.asarray(values + self._intercepts + beyond + sum(term(rows, is_start) for term in self._terms))


def _is_compiled(term: Product) -> bool:
    """A line or a sum of curves by itself is quicker in NumPy, which sums it over the support vectors beforehand."""
    kinds = [type(factor) for factor in term.factors]
    return set(kinds) <= {RBF, Matern, Laplace, Linear, Additive} and kinds not in ([], [Linear], [Additive])


class _Term:
    def __init__(self, term: Product, expansion: Expansion, coefficients: np.ndarray) -> None:
        self._factors = [_Factor(atom, expansion) for atom in term.atoms]
        self._coefficients = [
            with_padding(term.weight * coefficients[start : start + _SUPPORT_AT_ONCE].T).T
            for start in range(0, len(coefficients), _SUPPORT_AT_ONCE)
        ]

    def __call__(self, rows: Features, is_start: np.ndarray) -> np.ndarray:
        """The term's values. A step that changes none of the term's columns reuses the value before it."""
        by_factor = [factor.coordinates(rows) for factor in self._factors]
        is_new = is_start.copy()
        for coordinates in by_factor:
            is_new[1:] |= (coordinates[1:] != coordinates[:-1]).any(axis=1)
        by_factor = [coordinates[is_new] for coordinates in by_factor]
        is_start = is_start[is_new]
        values = np.zeros((len(is_start), self._coefficients[0].shape[1]))
        for block, coefficients in enumerate(self._coefficients):
            gram = np.ones((len(is_start), len(coefficients)), np.float32)
            for factor, coordinates in zip(self._factors, by_factor, strict=True):
                factor.multiply(gram, coordinates, is_start, block)
            values += gram @ coefficients
        return np.asarray(values[np.cumsum(is_new) - 1])


class _Factor:
    def __init__(self, atom: Atom, expansion: Expansion) -> None:
        self._space = atom.space
        self._maps = expansion.maps
        self._profile = _ADDITIVE if isinstance(atom, Additive) else profile_of(atom)
        self._rate, self._centre = 1.0, 0.0
        if self._profile.power:
            self._rate = atom.parameters["gamma"] ** (1 / self._profile.power)
            self._centre = self._embedded(expansion.support).mean(axis=0)
        support = self.coordinates(expansion.support)
        self._blocks = [
            with_padding(support[start : start + _SUPPORT_AT_ONCE].T)
            for start in range(0, len(support), _SUPPORT_AT_ONCE)
        ]

    def _embedded(self, rows: Features) -> np.ndarray:
        return np.asarray(embed(rows, [self._space], self._maps)[self._space])

    def coordinates(self, rows: Features) -> np.ndarray:
        return np.asarray((self._embedded(rows) - self._centre) * self._rate, np.float32, order="C")

    def multiply(self, gram: np.ndarray, rows: np.ndarray, is_start: np.ndarray, block: int) -> None:
        room = np.empty((2, gram.shape[1]), np.float32)
        multiply_along(self._profile.summand, self._profile.function, rows, is_start, self._blocks[block], room, gram)
