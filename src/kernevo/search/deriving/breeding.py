"""Genetic programming of expressions, by subtree crossover and mutation; and its control, which draws them blindly."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from random import Random

from kernevo.search.deriving.fitness import Fitness
from kernevo.search.deriving.monomials import MOST_LEAVES, Monomial, Quantities, power, times

_GENERATIONS = 7
_PATIENCE = 2  # generations without a fitter expression
_CHILDREN = 90  # crossover and mutation make so many children in a generation
_PARENTS = 12
_OF_ONE_SET_OF_COLUMNS = 2  # the most parents on one set of columns, so that they do not all say the same
_HOPELESS = -3.0  # in charges for a leaf: if no pair is fitter than this, there is nothing to find
_CHANCE_OF_A_SUBTREE = 0.4  # the chance that an edit goes into a sum or a wave
_WAVES = ("sin", "cos")

Edit = Callable[[Monomial], Monomial | None]


class Breeder:
    """Breeds expressions on one set of rows. Only if it `has_waves` does it take sines and cosines."""

    def __init__(self, quantities: Quantities, seed: int, is_blind: bool, has_waves: bool = False) -> None:
        self._quantities = quantities
        self._random = Random(seed)
        self._is_blind = is_blind
        self._has_waves = has_waves
        self._columns: list[Monomial] = [((key, 1),) for key in quantities.keys]
        waves = [quantities.wave(name, column) for column in self._columns for name in _WAVES if has_waves]
        self._leaves = [*self._columns, *filter(None, waves)]
        self._parents: list[Monomial] = []

    def fittest(self, fitness: Fitness) -> dict[Monomial, float]:
        """The best few with their fitness, the fittest first. A later call goes on from these."""
        first = [*self._columns, *self._parents, *self._pairs()]
        scores: dict[Monomial, float] = {}
        best = []
        for generation in range(_GENERATIONS + 1):
            if self._is_blind:
                count = _CHILDREN + 2 * (len(self._leaves) + 2 * MOST_LEAVES) if generation else len(first)
                children: Iterable[Monomial | None] = (self._drawn() for _ in range(count))
            else:
                children = self._children() if generation else first
            if new := [child for child in self._canonical(children, fitness) if child not in scores]:
                scores.update(zip(new, fitness(new).tolist(), strict=True))
            self._parents = self._best_of(scores)
            best.append(max(scores.values(), default=0))
            has_stalled = generation >= _PATIENCE and best[-1] <= best[-1 - _PATIENCE] and not self._is_blind
            if has_stalled or best[-1] < _HOPELESS * fitness.charge or not scores:
                break
        return {parent: scores[parent] for parent in self._parents}

    def _canonical(self, monomials: Iterable[Monomial | None], fitness: Fitness) -> Iterable[Monomial]:
        quantities = self._quantities
        sensible = filter(quantities.is_sensible, dict.fromkeys(filter(None, monomials)))
        if not fitness.has_curves:
            return sensible
        return dict.fromkeys(filter(quantities.is_sensible, map(quantities.under_a_curve, sensible)))

    def _best_of(self, scores: dict[Monomial, float]) -> list[Monomial]:
        counts: Counter[frozenset[str]] = Counter()
        best = []
        for monomial in sorted(scores, key=scores.__getitem__, reverse=True):
            columns = self._quantities.columns(monomial)
            counts[columns] += 1
            if counts[columns] <= _OF_ONE_SET_OF_COLUMNS:
                best.append(monomial)
            if len(best) == _PARENTS:
                break
        return best

    def _pairs(self) -> Iterator[Monomial | None]:
        for left, right in combinations(self._columns, 2):
            yield from (self._joined(left, symbol, right) for symbol in "*/+-")
            yield self._joined(right, "/", left)

    def _children(self) -> Iterator[Monomial | None]:
        """Every small step from the fittest, so that other rows end at the same expression; and children by chance."""
        best = self._parents[0]
        for factor in (*self._leaves, *(((key, 1),) for key, _ in best)):
            yield from (self._joined(best, symbol, factor) for symbol in "*/")
        for key, exponent in best:  # a sum of like quantities rises and falls with their product
            product = times(*(power(term, sign or 1) for term, sign in self._quantities.bases[key].terms))
            for share in (1, 0.5):
                yield times(best, ((key, -exponent),), power(product, share * exponent))
        for _ in range(_CHILDREN):
            edit = self._random.choice(
                (self._crossed, self._crossed, self._grown, self._grown, self._pruned, self._bent)
            )
            yield self._somewhere(self._parent(), edit)

    def _parent(self) -> Monomial:
        """The winner of a tournament of two."""
        return self._parents[min(self._random.randrange(len(self._parents)) for _ in range(2))]

    def _joined(self, left: Monomial, symbol: str, right: Monomial) -> Monomial | None:
        if symbol in "*/":
            return times(left, right if symbol == "*" else power(right, -1))
        return self._quantities.sum([(left, 1), (right, 1 if symbol == "+" else -1)])

    def _somewhere(self, monomial: Monomial, edit: Edit) -> Monomial | None:
        """The monomial with the edit made to the whole, to one of its bases, or to a subtree of that."""
        if self._random.random() >= _CHANCE_OF_A_SUBTREE:
            return edit(monomial)
        key, exponent = self._random.choice(monomial)
        terms = list(self._quantities.bases[key].terms)
        changed = edit(((key, 1),))
        if terms and self._random.random() >= _CHANCE_OF_A_SUBTREE:
            term, sign = terms.pop(self._random.randrange(len(terms)))
            edited = self._somewhere(term, edit)
            if not sign:
                changed = edited and self._quantities.wave(self._random.choice(_WAVES), edited)
            else:
                changed = self._quantities.sum([*terms, (edited, sign)] if edited else terms)
        return None if changed is None else times(monomial, ((key, -exponent),), power(changed, exponent))

    def _subtree(self, monomial: Monomial) -> Monomial:
        if self._random.random() >= _CHANCE_OF_A_SUBTREE:
            return monomial
        key, _ = self._random.choice(monomial)
        return self._random.choice([((key, 1),), *(term for term, _ in self._quantities.bases[key].terms)])

    def _grafted(self, monomial: Monomial, graft: Monomial) -> Monomial | None:
        """Joins the graft to the monomial by a random operator, or puts it in the monomial's place."""
        symbol = self._random.choice("*/+-=")
        return graft if symbol == "=" else self._joined(monomial, symbol, graft)

    def _crossed(self, monomial: Monomial) -> Monomial | None:
        return self._grafted(monomial, self._subtree(self._parent()))

    def _grown(self, monomial: Monomial) -> Monomial | None:
        return self._grafted(monomial, self._random.choice(self._leaves))

    def _pruned(self, monomial: Monomial) -> Monomial:
        place = self._random.randrange(len(monomial))
        return monomial[:place] + monomial[place + 1 :]

    def _bent(self, monomial: Monomial) -> Monomial | None:
        """The monomial's square, root or reciprocal; or its sine or cosine."""
        if self._has_waves and self._random.getrandbits(1):
            return self._quantities.wave(self._random.choice(_WAVES), monomial)
        return power(monomial, self._random.choice((2, 0.5, -1)))

    def _drawn(self, leaves: int = 0) -> Monomial | None:
        """A random tree of the same parts, with so many leaves. A step that makes no sense is left out."""
        leaves = leaves or self._random.randint(1, MOST_LEAVES)
        tree: Monomial | None = self._random.choice(self._columns)
        if leaves > 1:
            count = self._random.randrange(1, leaves)
            left, right = self._drawn(count), self._drawn(leaves - count)
            joined = left and right and self._joined(left, self._random.choice("*/+-"), right)
            tree = joined if joined and self._quantities.is_sensible(joined) else left
        bent = self._bent(tree) if tree and not self._random.randrange(MOST_LEAVES) else None
        return bent if bent and self._quantities.is_sensible(bent) else tree
