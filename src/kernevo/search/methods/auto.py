"""`auto`, the default: evolution over kernels that are valid by construction. `random` is its control.

Kernels on all columns are bred here, by their scores. Formulas on named columns come from the search for structure,
and take some of each generation's places.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from kernevo.data.features import Features
from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Atom, Match
from kernevo.search.candidates import Candidate, Proposal, loss_of, rounded
from kernevo.search.loop import Proposals, Search
from kernevo.search.methods.base import Setting, Strategy, Unset, after_seeds, pick, tournament, within
from kernevo.search.methods.genome import MOST_FACTORS, USUAL_C, Factor, Genome, Term, tidied
from kernevo.search.methods.joining import Joiner
from kernevo.search.methods.mutations import Breeder
from kernevo.search.methods.search_space import SearchSpace
from kernevo.search.methods.string_shapes import generic_kernel
from kernevo.search.rules import AUTO, Rules
from kernevo.search.structure.archipelago import Archipelago

_USUAL_FACTORS = 30  # in the first generation. A table of flags has fewer, and one of numbers 36
_LEAST_PROGRESS = 0.003  # of the loss, over `patience` generations
_TRIES_FOR_A_NEW_CHILD = 10
_FAR_BETTER = 0.7  # the loss of a kernel without a forecast's trend, over that of one with it
_JOINED_AT_ONCE = 4  # so that each few build on the best of those before
_GENERATIONS_OF_STRUCTURE = 5  # at most, given no budget
_GENERATIONS_BEFORE_DEFERRED_STRUCTURE = 8
_MORE_PATIENT = 3  # times, in the search for structure, given a budget
_REFINING_STEP_OF_C = 3
_REFINING_STEP_OF_GAMMA = 2
# The blind search's draws cover about what evolution reaches.
_CHANCE_OF_NEW_TERM = 0.7
_BLIND_SPREAD_OF_C = 1.5


@dataclass(frozen=True)
class _OverGenomes(Strategy):
    takes_strings = True

    population: int = within(12, 1, 100_000)
    generations: int = within(Unset(10), 0)
    rows: int = within(AUTO.rows, 10)

    @property
    def rules(self) -> Rules:
        return replace(AUTO, rows=self.rows)

    @property
    def planned(self) -> int:
        return _USUAL_FACTORS + self.population * self.generations

    def budget(self, evaluations: int | None, seconds: float | None, seeds: int) -> int | None:
        """Given only time, it uses the time. Given generations, it ends by itself: the first has no fixed size."""
        if self.has_set_length:
            return evaluations or self.planned + seeds + max(_USUAL_FACTORS, self.population)
        if seconds is not None and evaluations is None:
            return None
        return super().budget(evaluations, seconds, seeds)

    def _generations(self) -> Iterable[int]:
        return range(self.generations + 1) if self.has_set_length else count()

    def refinements(self, proposal: Proposal) -> list[Proposal]:
        """More rows can carry a narrower kernel and a different C."""
        steps = (1 / _REFINING_STEP_OF_C, _REFINING_STEP_OF_C)
        others = [replace(proposal, C=rounded(proposal.C * step)) for step in steps]
        twins = tuple(map(_narrowed, proposal.twins))
        return [*others, replace(proposal, kernel=_narrowed(proposal.kernel), twins=twins)]


class _Structures:
    """The proposals of a search for structure, taken as a generation has room for them. There may be none."""

    def __init__(self, setting: Setting, is_blind: bool) -> None:
        self._stream: Proposals | None = None
        self._waiting: list[Proposal] = []
        self._candidates: list[Candidate] | None = None
        self._best: Candidate | None = None
        seed = int(setting.rng.integers(2**32))
        if setting.search and Archipelago.suits(setting.search):
            patience = 1 if setting.may_stop_early else _MORE_PATIENT
            archipelago = Archipelago(setting.search, setting.time_column, seed, patience, setting.is_C_given)
            evolution = archipelago.evolution(patience * _GENERATIONS_OF_STRUCTURE)
            self._stream = archipelago.blind_search() if is_blind else evolution

    def take(self, most: int, generation: int) -> list[Proposal]:
        if self._stream and not self._waiting:
            try:
                self._waiting = next(self._stream) if self._candidates is None else self._stream.send(self._candidates)
                self._candidates = []
            except StopIteration:
                self._stream = None
        taken = self._waiting[:most]
        self._waiting = self._waiting[most:]
        return [replace(proposal, generation=generation) for proposal in taken]

    def tell(self, candidates: list[Candidate]) -> None:
        """What became of those that were last taken."""
        if self._candidates is not None:
            self._candidates += candidates
        usable = [candidate for candidate in (self._best, *candidates) if candidate and candidate.is_usable]
        self._best = min(usable, key=lambda candidate: candidate.rank, default=None)

    def winner(self) -> Candidate | None:
        """Its best candidate: once, when it has ended."""
        if self._stream or self._waiting:
            return None
        best, self._best = self._best, None
        return best


class _Child(NamedTuple):
    genome: Genome
    proposal: Proposal


class _Parent(NamedTuple):
    genome: Genome
    candidate: int
    fitness: float


@dataclass(frozen=True)
class Auto(_OverGenomes):
    """Evolution that starts from base kernels alone, and breeds by tournament.

    Parameters
    ----------
    population : int, default=12
        The candidates in each generation after the first.
    generations : int, default=10
        Those after the first. If you give it, that many run.
    rows : int, default=2000
        The most that the search sees.
    parents : int, default=12
        So many of the best so far may breed.
    patience : int, default=4
        Given no budget, the search ends after so many generations without progress.
    size_charge : float, default=0.002
        Each base kernel in a formula costs it this share of its loss.
    """

    name = "auto"
    revision = 4

    parents: int = within(12, 1)
    patience: int = within(4, 1)
    size_charge: float = within(0.002, 0, 0.2)

    def propose(self, setting: Setting) -> Proposals:
        space = SearchSpace(setting.data, setting.affords_ranks, setting.n_rows)
        seeds = setting.seeds if setting.may_stop_early else (*setting.seeds, *_on_all_levels(setting.data.features))
        factors = [Factor("seed", formula=seed) for seed in seeds] + space.factors
        openings = space.openings()
        genomes = openings + [Genome((Term(1, (factor,)),), USUAL_C) for factor in factors]
        offspring = [_Child(genome, space.proposal(genome)) for genome in genomes]
        seen = {child.proposal.key for child in offspring}
        candidates = yield [child.proposal for child in offspring]
        scores = [candidate.score for candidate in candidates[len(openings) :]]
        breeder = Breeder(setting.rng, space, factors, scores)
        parents = self._survivors([], offspring, candidates)
        best_fitness = [parents[0].fitness]
        structures = _Structures(setting, is_blind=False)
        has_strings = setting.data.features.strings is not None
        joiner = Joiner(factors if has_strings else [], scores)
        for generation in islice(self._generations(), 1, None):
            is_bred = generation > _GENERATIONS_BEFORE_DEFERRED_STRUCTURE or self._has_stalled(best_fitness)
            named = structures.take(self.population, generation) if is_bred or not setting.defers_structure else []
            if has_strings and (winner := structures.winner()):
                joiner.admit(winner)
            places = self.population - len(named)
            offspring = _joined_children(joiner, space, parents, generation, min(places, _JOINED_AT_ONCE))
            seen.update(child.proposal.key for child in offspring)
            if not (setting.may_stop_early and self._has_stalled(best_fitness)):
                offspring += [
                    _new_child(breeder, space, parents, generation, seen) for _ in range(len(offspring), places)
                ]
            if not named and not offspring:
                return
            if has_strings and setting.search:
                _widen_shortlist(setting.search, offspring)
            candidates = yield [*named, *(child.proposal for child in offspring)]
            structures.tell(candidates[: len(named)])
            parents = self._survivors(parents, offspring, candidates[len(named) :])
            best_fitness.append(parents[0].fitness)

    def _survivors(self, parents: list[_Parent], offspring: list[_Child], candidates: list[Candidate]) -> list[_Parent]:
        """The fittest of the parents and their offspring, in that order."""
        grown = [
            _Parent(child.genome, candidate.index, self._fitness(candidate))
            for child, candidate in zip(offspring, candidates, strict=True)
        ]
        return sorted([*parents, *grown], key=lambda parent: -parent.fitness)[: self.parents]

    def _fitness(self, candidate: Candidate) -> float:
        return candidate.score - self.size_charge * candidate.kernel.size * loss_of(candidate.score)

    def _has_stalled(self, best_fitness: list[float]) -> bool:
        if len(best_fitness) <= self.patience:
            return False
        gain = best_fitness[-1] - best_fitness[-1 - self.patience]
        return not gain > _LEAST_PROGRESS * loss_of(best_fitness[-1])  # the gain is NaN while none is usable


def _on_all_levels(features: Features) -> list[Kernel]:
    """A kernel that tells pooled levels apart, if there are any. A budget may end before the search for structure."""
    names = [] if features.codes is None else features.blocks.names
    pooled = tuple(name for name in names if features.blocks[name].pools_levels)
    return [generic_kernel(features) + Match(1 / len(pooled), columns=pooled)] if pooled else []


def _widen_shortlist(search: Search, offspring: list[_Child]) -> None:
    """A forecast's shortlist knows nothing of strings. Their kernels join it if they hold one of its formulas.

    So does the best kernel, for as long as it is far better than any on the list.
    """
    if not search.shortlist or not search.best:
        return
    search.shortlist |= {child.proposal.kernel for child in offspring if child.proposal.twins}
    if loss_of(search.best.score) < _FAR_BETTER * loss_of(search.contenders()[0].score):
        search.shortlist.add(search.best.kernel)


def _joined_children(
    joiner: Joiner, space: SearchSpace, parents: list[_Parent], generation: int, places: int
) -> list[_Child]:
    """Children of the fittest parent that has a factor on strings."""
    with_strings = [each for each in parents if any(factor.column for factor in each.genome.factors)]
    mother = (with_strings or parents)[0]
    genomes = joiner.children(mother.genome, space.most_factors, places)
    return [_Child(genome, space.proposal(genome, generation, (mother.candidate,))) for genome in genomes]


def _new_child(
    breeder: Breeder, space: SearchSpace, parents: list[_Parent], generation: int, seen: set[tuple[str, float]]
) -> _Child:
    """A child of two tournaments' winners: one not yet `seen`, if a few tries find one. It is then seen."""
    fitness = [parent.fitness for parent in parents]
    for _ in range(_TRIES_FOR_A_NEW_CHILD):
        mother = parents[tournament(breeder.rng, fitness)]
        father = parents[tournament(breeder.rng, fitness)]
        genome, uses_father = breeder.child(mother.genome, father.genome)
        lineage = (mother.candidate, father.candidate) if uses_father else (mother.candidate,)
        proposal = space.proposal(genome, generation, lineage)
        if proposal.key not in seen:
            break
    seen.add(proposal.key)
    return _Child(genome, proposal)


@dataclass(frozen=True)
class Random(_OverGenomes):
    """The space of `auto`, sampled blindly. `population`, `generations` and `rows` are as for `Auto`."""

    name = "random"
    revision = 4

    def propose(self, setting: Setting) -> Proposals:
        return after_seeds(setting, self._sample(setting))

    def _sample(self, setting: Setting) -> Proposals:
        space = SearchSpace(setting.data, setting.affords_ranks, setting.n_rows)
        structures = _Structures(setting, is_blind=True)
        for generation in self._generations():
            named = structures.take(self.population, generation) if generation else []
            genomes = [_random_genome(setting.rng, space.factors) for _ in range(self.population - len(named))]
            candidates = yield [*named, *(space.proposal(genome, generation) for genome in genomes)]
            structures.tell(candidates[: len(named)])


def _random_genome(rng: np.random.Generator, factors: list[Factor]) -> Genome:
    products: list[list[Factor]] = []
    for _ in range(1 + pick(rng, range(MOST_FACTORS))):
        if not products or rng.random() < _CHANCE_OF_NEW_TERM:
            products.append([])
        factor = pick(rng, factors)
        products[-1].append(replace(factor, gamma=factor.gamma * math.exp(rng.normal())))
    terms = tuple(Term(math.exp(rng.normal()), tuple(product)) for product in products)
    return tidied(Genome(terms, USUAL_C * math.exp(rng.normal(0, _BLIND_SPREAD_OF_C))))


def _narrowed(kernel: Kernel) -> Kernel:
    if isinstance(kernel, Atom) and "gamma" in kernel.parameters:
        return replace(kernel, gamma=_REFINING_STEP_OF_GAMMA * kernel.parameters["gamma"])  # type: ignore[call-arg]
    return kernel.with_children(*map(_narrowed, kernel.children))
