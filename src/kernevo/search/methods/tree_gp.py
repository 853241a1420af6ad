"""`gp`: typed genetic programming (Dioşan, Rogozan and Pécuchet, 2008). docs/papers.md lists each reading."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import TypeAlias

import numpy as np

from kernevo.kernels import Kernel, Operation
from kernevo.kernels.trees import FUNCTIONS, GN_GAMMA, NORMS, Function, Norm, Row
from kernevo.search.candidates import Proposal
from kernevo.search.draws import pick, tournament
from kernevo.search.loop import Proposals
from kernevo.search.methods.base import Strategy, Unset, within
from kernevo.search.rules import Rules
from kernevo.search.setting import Setting

#: The child to take at each level, from the root.
Path: TypeAlias = tuple[int, ...]

CHANCE_OF_LEAF = 0.5  # at this chance a random binary tree neither dies out nor always fills its depth
_C = 1.0  # the paper evolves the kernel alone
_TRIES_TO_CROSS = 100


@dataclass(frozen=True)
class SteadyState(Strategy):
    """The paper's loop: one child at a time, which replaces the worst tree only if it is strictly better."""

    population: int = within(50, 2, 100_000)
    generations: int = within(Unset(50), 0)
    crossover: float = within(0.8, 0, 1)
    mutation: float = within(0.3, 0, 1)
    max_depth: int = within(10, 2, 17)

    @property
    def planned(self) -> int:
        return self.population * (1 + self.generations)

    def grow(self, rng: np.random.Generator, depth: int, like: Kernel | None = None) -> Kernel:
        """A random tree of at most `depth` levels that can stand in for `like`, or for a root."""
        raise NotImplementedError

    def fits(self, part: Kernel, hole: Kernel) -> bool:
        return part.is_vector == hole.is_vector

    def express(self, tree: Kernel) -> Kernel:
        return tree

    def start(self, setting: Setting) -> list[Kernel]:
        return [self.grow(setting.rng, self.max_depth) for _ in range(self.population)]

    def propose(self, setting: Setting) -> Proposals:
        rng = setting.rng
        trees = self.start(setting)
        candidates = yield [Proposal(self.express(tree), _C) for tree in trees]
        for born in count():
            fitness = [candidate.score for candidate in candidates]
            mother = tournament(rng, fitness)
            father = tournament(rng, fitness)
            child = trees[mother]
            parents = [candidates[mother].index]
            if rng.random() < self.crossover:
                child = self._crossed(rng, child, trees[father])
                parents.append(candidates[father].index)
            if rng.random() < self.mutation:
                child = self._mutated(rng, child)
            generation = 1 + born // self.population
            (candidate,) = yield [Proposal(self.express(child), _C, generation, tuple(parents))]
            worst = int(np.argmin(fitness))
            if candidate.score > fitness[worst]:
                trees[worst] = child
                candidates[worst] = candidate

    def _crossed(self, rng: np.random.Generator, mother: Kernel, father: Kernel) -> Kernel:
        """The mother with one subtree replaced by one of the father's, of the same type and within the depth."""
        holes = list(_subtrees(mother))
        parts = [part for _, part in _subtrees(father)]
        for _ in range(_TRIES_TO_CROSS):
            path, hole = pick(rng, holes)
            matching = [part for part in parts if self.fits(part, hole)]
            if not matching:
                continue
            part = pick(rng, matching)
            if len(path) + part.depth <= self.max_depth:
                return _grafted(mother, path, part)
        return mother

    def _mutated(self, rng: np.random.Generator, tree: Kernel) -> Kernel:
        path, hole = pick(rng, list(_subtrees(tree)))
        return _grafted(tree, path, self.grow(rng, self.max_depth - len(path), hole if path else None))


@dataclass(frozen=True)
class TreeGP(SteadyState):
    """The first paper's genetic programming: trees over x and z, with vector and scalar nodes.

    Parameters
    ----------
    population : int, default=50
    generations : int, default=50
        Those after the first, each of `population` children.
    crossover, mutation : float, default=0.8 and 0.3
        Their probabilities.
    max_depth : int, default=10
    gamma : float, default=0.01
        That of the Gaussian norm GN.
    """

    name = "gp"

    gamma: float = GN_GAMMA

    @property
    def rules(self) -> Rules:
        return Rules(preparation="unit", folds=None, mercer=True)

    def start(self, setting: Setting) -> list[Kernel]:
        return [*setting.seeds, *super().start(setting)[len(setting.seeds) :]]

    def grow(self, rng: np.random.Generator, depth: int, like: Kernel | None = None) -> Kernel:
        if like and like.is_vector:
            return self._vector(rng, depth)
        return self._scalar(rng, depth)

    def _vector(self, rng: np.random.Generator, depth: int) -> Kernel:
        if depth <= 1 or rng.random() < CHANCE_OF_LEAF:
            return Row(pick(rng, "xz"))
        return Operation(pick(rng, "+-*"), self._vector(rng, depth - 1), self._vector(rng, depth - 1))

    def _scalar(self, rng: np.random.Generator, depth: int) -> Kernel:
        name = pick(rng, NORMS if depth <= 2 else (*NORMS, *FUNCTIONS, *"+-*/"))
        if name in NORMS:
            return Norm(name, self._vector(rng, depth - 1), self._vector(rng, depth - 1), self.gamma)
        if name in FUNCTIONS:
            return Function(name, self._scalar(rng, depth - 1))
        return Operation(name, self._scalar(rng, depth - 1), self._scalar(rng, depth - 1))


def _subtrees(tree: Kernel, path: Path = ()) -> Iterator[tuple[Path, Kernel]]:
    yield path, tree
    for k, child in enumerate(tree.children):
        yield from _subtrees(child, (*path, k))


def _grafted(tree: Kernel, path: Path, part: Kernel) -> Kernel:
    if not path:
        return part
    children = list(tree.children)
    children[path[0]] = _grafted(children[path[0]], path[1:], part)
    return tree.with_children(*children)
