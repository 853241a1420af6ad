"""`auto`, the default: evolution over kernels that are valid by construction. `random` is its control."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Atom
from kernevo.search.candidates import Candidate, Proposal, loss_of, rounded
from kernevo.search.loop import Proposals
from kernevo.search.methods.base import Rules, Setting, Strategy, Unset, after_seeds, pick, tournament, within
from kernevo.search.methods.genome import MOST_FACTORS, SHAPES, Factor, Genome, Palette, Term, tidied

_USUAL_C = 2.0
_PROGRESS = 0.003  # of the loss


@dataclass(frozen=True)
class _OverGenomes(Strategy):
    """Each generation after the first has `population` candidates."""

    population: int = within(12, 1, 100_000)
    generations: int = within(Unset(10), 0)
    rows: int = within(2_000, 10)

    @property
    def rules(self) -> Rules:
        return Rules("mixed", "neg_log_loss", native=False, rows=self.rows, ensemble_size=5, tol=0.03, steps=30)

    @property
    def planned(self) -> int:
        return 24 + self.population * self.generations

    def budget(self, evaluations: int | None, seconds: float | None, seeds: int) -> int | None:
        """Given only time, it uses the time. Given generations, it ends by itself: the first has no fixed size."""
        if self.has_set_length:
            return evaluations or self.planned + seeds + max(24, self.population)
        return None if seconds is not None and evaluations is None else super().budget(evaluations, seconds, seeds)

    def _generations(self) -> Iterable[int]:
        return range(self.generations + 1) if self.has_set_length else count()

    def refinements(self, proposal: Proposal) -> list[Proposal]:
        """More rows can carry a narrower kernel and a different C."""
        others = [replace(proposal, C=rounded(proposal.C * factor)) for factor in (1 / 3, 3)]
        return [*others, replace(proposal, kernel=_narrowed(proposal.kernel))]


@dataclass(frozen=True)
class Auto(_OverGenomes):
    """It starts from base kernels alone, and breeds by tournament among the best `parents`.

    Each base kernel in a formula costs it `size_charge` of its loss. Given no budget, the search ends after `patience`
    generations without progress.
    """

    name = "auto"

    parents: int = within(12, 1)
    patience: int = within(4, 1)
    size_charge: float = within(0.002, 0, 0.2)

    def propose(self, setting: Setting) -> Proposals:
        rng, palette = setting.rng, Palette(setting.sample, setting.affords_ranks)
        factors = [Factor("seed", formula=seed) for seed in setting.seeds] + palette.factors()
        brood: list[tuple[Genome, tuple[int, ...]]] = [(Genome((Term(1, (f,)),), _USUAL_C), ()) for f in factors]
        seen: set[tuple[str, float]] = set()
        pool: list[tuple[float, Genome, Candidate]] = []
        bests: list[float] = []
        for generation in self._generations():
            batch = [Proposal(*palette.express(genome), generation, parents) for genome, parents in brood]
            seen |= {proposal.key for proposal in batch}
            records = yield batch
            if not generation:
                ranks = np.argsort(np.argsort([-record.score for record in records], kind="stable"))
                breeder = _Breeder(rng, palette, factors, 1 / (3 + ranks))
            pool += [(self._fitness(r), genome, r) for (genome, _), r in zip(brood, records, strict=True)]
            pool = sorted(pool, key=lambda entry: -entry[0])[: self.parents]
            bests.append(pool[0][0])
            gain = bests[-1] - bests[-1 - self.patience] if len(bests) > self.patience else math.inf
            if setting.may_stop_early and not gain > _PROGRESS * loss_of(bests[-1]):
                return
            brood = []
            for _ in range(self.population):
                for _ in range(10):
                    mother, father = (pool[tournament(rng, [entry[0] for entry in pool])] for _ in range(2))
                    child, has_father = breeder.child(mother[1], father[1])
                    if (key := Proposal(*palette.express(child)).key) not in seen:
                        break
                seen.add(key)
                brood.append((child, (mother[2].index, father[2].index)[: 1 + has_father]))

    def _fitness(self, record: Candidate) -> float:
        return record.score - self.size_charge * record.kernel.size * loss_of(record.score)


class _Breeder:
    """Makes one change at a time. New factors are drawn by how well each did alone."""

    def __init__(self, rng: np.random.Generator, palette: Palette, factors: list[Factor], merit: np.ndarray) -> None:
        self.rng, self.palette, self.factors = rng, palette, factors
        self.cumulative = np.cumsum(merit) / merit.sum()

    def child(self, mother: Genome, father: Genome) -> tuple[Genome, bool]:
        """The child, and whether the father had a part in it."""
        rng, terms = self.rng, list(mother.terms)
        k = pick(rng, range(len(terms)))
        term, j = terms[k], pick(rng, range(len(terms[k].factors)))
        others = term.factors[:j] + term.factors[j + 1 :]
        moves = ["nudge"] * 7 + ["swap"] * 3 + ["drop"] * (mother.size > 1)
        moves += (["add"] * 3 + ["multiply"] * 2 + ["cross"] * 3) * (mother.size < MOST_FACTORS)
        move = pick(rng, moves)
        if move == "nudge":
            return tidied(self._nudged(mother)), False
        if move == "swap":
            terms[k] = Term(term.weight, (*others, self._neighbour(term.factors[j])))
        elif move == "drop":
            terms[k : k + 1] = [Term(term.weight, others)] if others else []
        elif move == "add":
            terms.append(Term(self._scaled(0.5, 1.0), (self._fresh(),)))
        elif move == "multiply":
            wider = tuple(replace(f, gamma=0.6 * f.gamma) for f in term.factors)
            terms[k] = Term(term.weight, (*wider, self._fresh(0.4)))
        else:
            gift = pick(rng, father.terms)
            terms.append(Term(self._scaled(0.7, 0.7), gift.factors[: MOST_FACTORS - mother.size]))
        return tidied(Genome(tuple(terms), self._scaled(mother.C, 0.3))), move == "cross"

    def _scaled(self, value: float, spread: float) -> float:
        return value * math.exp(self.rng.normal(0, spread))

    def _nudged(self, genome: Genome) -> Genome:
        spread = 0.7 / genome.size**0.25
        terms = (
            Term(
                self._scaled(term.weight, spread),
                tuple(replace(f, gamma=self._scaled(f.gamma, spread)) for f in term.factors),
            )
            for term in genome.terms
        )
        return Genome(tuple(terms), self._scaled(genome.C, 0.9))

    def _fresh(self, width: float = 1.0) -> Factor:
        factor = self.factors[min(int(np.searchsorted(self.cumulative, self.rng.random())), len(self.factors) - 1)]
        return replace(factor, gamma=self._scaled(width * factor.gamma, 0.9))

    def _neighbour(self, factor: Factor) -> Factor:
        """The same but for its shape, its view or its metric."""
        near = [f for f in self.factors if sum(a != b for a, b in zip(f.kind, factor.kind, strict=True)) == 1]
        if factor.formula or not near:
            return self._fresh()
        other = pick(self.rng, near)
        return replace(other, gamma=other.gamma * factor.gamma / SHAPES[factor.shape].usual)


@dataclass(frozen=True)
class Random(_OverGenomes):
    """The space of `auto`, sampled blindly."""

    name = "random"

    def propose(self, setting: Setting) -> Proposals:
        return after_seeds(setting, self._sample(setting.rng, Palette(setting.sample, setting.affords_ranks)))

    def _sample(self, rng: np.random.Generator, palette: Palette) -> Proposals:
        factors = palette.factors()

        def genome() -> Genome:
            products: list[list[Factor]] = []
            for _ in range(1 + pick(rng, range(MOST_FACTORS))):
                if not products or rng.random() < 0.7:
                    products.append([])
                factor = pick(rng, factors)
                products[-1].append(replace(factor, gamma=factor.gamma * math.exp(rng.normal(0, 1))))
            terms = tuple(Term(math.exp(rng.normal(0, 1)), tuple(product)) for product in products)
            return tidied(Genome(terms, _USUAL_C * math.exp(rng.normal(0, 1.5))))

        for generation in self._generations():
            yield [Proposal(*palette.express(genome()), generation) for _ in range(self.population)]


def _narrowed(kernel: Kernel) -> Kernel:
    if isinstance(kernel, Atom) and "gamma" in kernel.parameters:
        return replace(kernel, gamma=2 * kernel.parameters["gamma"])  # type: ignore[call-arg]
    return kernel.with_children(*map(_narrowed, kernel.children))
