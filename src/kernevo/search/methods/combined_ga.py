"""`ga`: genetically constructed kernels (Lessmann, Stahlbock and Crone). docs/papers.md lists each reading.

K = poly^e1 ∘ radial^e2 ∘ sigmoid^e3 ∘ imq^e4 ∘ anova^e5, where each ∘ is a sum or a product.
"""

import operator
from dataclasses import dataclass
from functools import reduce
from itertools import count
from typing import NamedTuple

import numpy as np

from kernevo.kernels import Kernel
from kernevo.kernels.atoms import IMQ, RBF, Anova, Poly, Sigmoid
from kernevo.kernels.printing import rounded
from kernevo.search.candidates import Candidate, Proposal
from kernevo.search.draws import pick, tournament
from kernevo.search.loop import Proposals
from kernevo.search.methods.base import Strategy, Unset, after_seeds, within
from kernevo.search.rules import CalibrationSettings, Rules, Sampling
from kernevo.search.setting import Setting

# The genotype: five exponents, four operator bits, then sixteen reals, each stored as its place from 0 to 1 in its
# range. They are (a, b, c) for each base kernel, and C.
_EXPONENTS = slice(0, 5)
_OPERATORS = slice(5, 9)
_REALS = slice(9, 25)
_GENES = 25

_MUTATION_SPREAD = 0.1  # of a real gene's range
_MOST_DEGREE = 5
_DIGITS = 4
_STEPS = 7  # the solver's steps for each row. Most candidates that need more never converge


class _Individual(NamedTuple):
    genotype: np.ndarray
    parents: tuple[int, ...] = ()


@dataclass(frozen=True)
class CombinedGA(Strategy):
    """The second paper's genetic algorithm, over a fixed combination of five base kernels.

    Parameters
    ----------
    population : int, default=50
    generations : int, default=14
        Those after the first.
    crossover, mutation : float, default=0.7 and 0.3
        Their probabilities.
    max_exponent : int, default=3
    rows : int, default=6214
        The most in the balanced sample. By default 4,144 train and 2,070 validate.
    """

    name = "ga"

    population: int = within(50, 2, 100_000)
    generations: int = within(Unset(14), 0)
    crossover: float = within(0.7, 0, 1)
    mutation: float = within(0.3, 0, 1)
    max_exponent: int = within(3, 1, 20)
    rows: int = within(6_214, 6)

    @property
    def rules(self) -> Rules:
        return Rules(
            metric="g_mean",
            folds=None,
            rows=self.rows,
            steps=_STEPS,
            sampling=Sampling(undersamples=True),
            calibration=CalibrationSettings(biases=True),  # they restore the true class rate
        )

    @property
    def planned(self) -> int:
        return self.population * (1 + self.generations)

    def propose(self, setting: Setting) -> Proposals:
        return after_seeds(setting, self._evolve(setting.rng))

    def _evolve(self, rng: np.random.Generator) -> Proposals:
        population = [_Individual(self._random(rng)) for _ in range(self.population)]
        for generation in count():
            candidates = yield [Proposal(*decode(one.genotype), generation, one.parents) for one in population]
            elite = int(np.argmax([candidate.score for candidate in candidates]))
            offspring = [_Individual(population[elite].genotype, (candidates[elite].index,))]
            while len(offspring) < self.population:
                offspring += self._two_children(rng, population, candidates)
            population = offspring[: self.population]

    def _two_children(
        self, rng: np.random.Generator, population: list[_Individual], candidates: list[Candidate]
    ) -> list[_Individual]:
        """Breeds two children by tournament, two-point crossover and mutation."""
        fitness = [candidate.score for candidate in candidates]
        mother = tournament(rng, fitness)
        father = tournament(rng, fitness)
        is_crossed = rng.random() < self.crossover
        between = slice(0, 0)
        if is_crossed:
            between = slice(*np.sort(rng.choice(_GENES + 1, 2, replace=False)))
        children = []
        for own, other in ((mother, father), (father, mother)):
            genotype = population[own].genotype.copy()
            genotype[between] = population[other].genotype[between]
            if rng.random() < self.mutation:
                self._mutate(rng, genotype)
            parents = (own, other) if is_crossed else (own,)
            children.append(_Individual(_repaired(rng, genotype), tuple(candidates[one].index for one in parents)))
        return children

    def _random(self, rng: np.random.Generator) -> np.ndarray:
        genotype = np.empty(_GENES)
        genotype[_EXPONENTS] = rng.integers(0, self.max_exponent + 1, genotype[_EXPONENTS].size)
        genotype[_OPERATORS] = rng.integers(0, 2, genotype[_OPERATORS].size)
        genotype[_REALS] = rng.random(genotype[_REALS].size)
        return _repaired(rng, genotype)

    def _mutate(self, rng: np.random.Generator, genotype: np.ndarray) -> None:
        gene = pick(rng, range(_GENES))
        if gene < _EXPONENTS.stop:
            neighbours = (genotype[gene] - 1, genotype[gene] + 1)
            genotype[gene] = pick(rng, [exponent for exponent in neighbours if 0 <= exponent <= self.max_exponent])
        elif gene < _OPERATORS.stop:
            genotype[gene] = 1 - genotype[gene]
        else:
            genotype[gene] = np.clip(genotype[gene] + rng.normal(0, _MUTATION_SPREAD), 0, 1)


def _repaired(rng: np.random.Generator, genotype: np.ndarray) -> np.ndarray:
    if not genotype[_EXPONENTS].any():
        genotype[pick(rng, range(_EXPONENTS.stop))] = 1
    return genotype


def decode(genotype: np.ndarray) -> tuple[Kernel, float]:
    """The kernel and C. An exponent of 0 drops its term with the operator before it; products bind before sums."""
    places = genotype[_REALS]
    a, b, c = places[:-1].reshape(-1, 3).T
    bases = (
        Poly(_gamma(a[0]), _within(b[0], 0, 1), _degree(c[0])),
        RBF(_gamma(a[1])),
        Sigmoid(_gamma(a[2]), _within(b[2], -1, 1)),
        IMQ(_within(b[3], 0.1, 10)),
        Anova(_gamma(a[4]), _degree(c[4])),
    )
    terms: list[Kernel] = []
    for base, exponent, is_product in zip(bases, genotype[_EXPONENTS], [0, *genotype[_OPERATORS]], strict=True):
        if not exponent:
            continue
        factor = base if exponent == 1 else base ** int(exponent)
        if terms and is_product:
            terms[-1] = terms[-1] * factor
        else:
            terms.append(factor)
    return reduce(operator.add, terms), _power_of_ten(places[-1], least=-2, most=3)


def _within(place: float, least: float, most: float) -> float:
    return rounded(least + (most - least) * place, _DIGITS)


def _power_of_ten(place: float, least: int, most: int) -> float:
    return rounded(10 ** ((most - least) * place + least), _DIGITS)


def _gamma(place: float) -> float:
    return _power_of_ten(place, least=-4, most=1)


def _degree(place: float) -> int:
    return min(_MOST_DEGREE, 1 + int(_MOST_DEGREE * place))
