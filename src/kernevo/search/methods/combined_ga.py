"""`ga`: genetically constructed kernels (Lessmann, Stahlbock and Crone). docs/papers.md lists each reading.

K = poly^e1 ∘ radial^e2 ∘ sigmoid^e3 ∘ imq^e4 ∘ anova^e5, where each ∘ is a sum or a product.
"""

import operator
from dataclasses import dataclass
from functools import reduce
from itertools import count

import numpy as np

from kernevo.kernels import Kernel
from kernevo.kernels.atoms import IMQ, RBF, Anova, Poly, Sigmoid
from kernevo.search.candidates import Proposal, rounded
from kernevo.search.loop import Proposals
from kernevo.search.methods.base import Rules, Setting, Strategy, Unset, after_seeds, pick, tournament, within

# The genotype: five exponents, four operator bits, then sixteen reals, each stored as its place from 0 to 1 in its
# range. They are (a, b, c) for each base kernel, and C.
_EXPONENTS, _OPERATORS, _REALS, _GENES = slice(0, 5), slice(5, 9), slice(9, 25), 25


@dataclass(frozen=True)
class CombinedGA(Strategy):
    """Generations run from 0 to `generations`. `rows` caps the balanced sample: 4,144 teach and 2,070 score."""

    name = "ga"

    population: int = within(50, 2, 100_000)
    generations: int = within(Unset(14), 0)
    crossover: float = within(0.7, 0, 1)
    mutation: float = within(0.3, 0, 1)
    max_exponent: int = within(3, 1, 20)
    rows: int = within(6_214, 6)

    @property
    def rules(self) -> Rules:
        return Rules(metric="g_mean", folds=None, rows=self.rows, balanced=True, steps=7)

    @property
    def planned(self) -> int:
        return self.population * (1 + self.generations)

    def propose(self, setting: Setting) -> Proposals:
        return after_seeds(setting, self._evolve(setting.rng))

    def _evolve(self, rng: np.random.Generator) -> Proposals:
        genotypes = [self._random(rng) for _ in range(self.population)]
        lineages: list[tuple[int, ...]] = [()] * self.population
        for generation in count():
            records = yield [
                Proposal(*decode(g), generation, parents) for g, parents in zip(genotypes, lineages, strict=True)
            ]
            fitness = [record.score for record in records]
            elite = int(np.argmax(fitness))
            offspring, lineages = [genotypes[elite]], [(records[elite].index,)]
            while len(offspring) < self.population:
                pair = tournament(rng, fitness), tournament(rng, fitness)
                twins, is_crossed = [genotypes[parent].copy() for parent in pair], rng.random() < self.crossover
                if is_crossed:
                    between = slice(*np.sort(rng.choice(_GENES + 1, 2, replace=False)))
                    twins[0][between], twins[1][between] = genotypes[pair[1]][between], genotypes[pair[0]][between]
                for child, parents in zip(twins, (pair, pair[::-1]), strict=True):
                    if rng.random() < self.mutation:
                        self._mutate(rng, child)
                    offspring.append(_repaired(rng, child))
                    lineages.append(tuple(records[parent].index for parent in parents[: 1 + is_crossed]))
            genotypes, lineages = offspring[: self.population], lineages[: self.population]

    def _random(self, rng: np.random.Generator) -> np.ndarray:
        return _repaired(rng, np.r_[rng.integers(0, self.max_exponent + 1, 5), rng.integers(0, 2, 4), rng.random(16)])

    def _mutate(self, rng: np.random.Generator, genotype: np.ndarray) -> None:
        gene = pick(rng, range(_GENES))
        if gene < _EXPONENTS.stop:
            genotype[gene] = pick(
                rng, [e for e in (genotype[gene] - 1, genotype[gene] + 1) if 0 <= e <= self.max_exponent]
            )
        elif gene < _OPERATORS.stop:
            genotype[gene] = 1 - genotype[gene]
        else:
            genotype[gene] = np.clip(genotype[gene] + rng.normal(0, 0.1), 0, 1)


def _repaired(rng: np.random.Generator, genotype: np.ndarray) -> np.ndarray:
    if not genotype[_EXPONENTS].any():
        genotype[pick(rng, range(_EXPONENTS.stop))] = 1
    return genotype


def decode(genotype: np.ndarray) -> tuple[Kernel, float]:
    """The kernel and C. An exponent of 0 drops its term with the operator before it; products bind before sums."""
    places = genotype[_REALS]
    a = [rounded(10 ** (5 * place - 4), 4) for place in places[0:15:3]]
    b, c = places[1:15:3], [min(5, 1 + int(5 * place)) for place in places[2:15:3]]
    bases = (
        Poly(a[0], rounded(b[0], 4), c[0]),
        RBF(a[1]),
        Sigmoid(a[2], rounded(2 * b[2] - 1, 4)),
        IMQ(rounded(0.1 + 9.9 * b[3], 4)),
        Anova(a[4], c[4]),
    )
    terms: list[Kernel] = []
    for base, exponent, is_product in zip(bases, genotype[_EXPONENTS], [0, *genotype[_OPERATORS]], strict=True):
        if exponent:
            factor = base if exponent == 1 else base ** int(exponent)
            terms.append(terms.pop() * factor if terms and is_product else factor)
    return reduce(operator.add, terms), rounded(10 ** (5 * places[15] - 2), 4)
