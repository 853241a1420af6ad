"""On a table with strings, each factor gets its turn to join the fittest genome, by a sum and by a product.

Columns and kinds of features each tell a part of the story, so one that scores poorly alone may add the most. Mutations
draw factors by their own scores, and would seldom try it.
"""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace

from kernevo.search.candidates import Candidate
from kernevo.search.methods.genome import Factor, Genome, Term, tidied

_ORDINARY_FACTORS = 2  # the best so many join; they are near copies of one another
_WEIGHT = 0.5  # of a new term, beside the strongest
_WEIGHTS_OF_A_FORMULA = (2.0, 0.3)  # whose own size is not known
_SHARE_OF_GAMMA = 0.5  # that each side of a product keeps


class Joiner:
    """The factors wait in turn: the best of each column, then the second best of each, and so on."""

    def __init__(self, factors: Sequence[Factor], scores: Sequence[float]) -> None:
        ranks = Counter[str]()
        turns = []
        for factor, _ in sorted(zip(factors, scores, strict=False), key=lambda pair: -pair[1]):
            ranks[factor.column] += 1
            if factor.column or ranks[factor.column] <= _ORDINARY_FACTORS:
                turns.append((ranks[factor.column], factor))
        self._waiting = deque(factor for _, factor in sorted(turns, key=lambda turn: turn[0]))

    def admit(self, structure: Candidate) -> None:
        """The best formula on named ordinary columns joins next."""
        self._waiting.appendleft(Factor("structure", formula=structure.kernel, twins=structure.twins))

    def children(self, fittest: Genome, most_factors: int, places: int) -> list[Genome]:
        """About as many as there are places, for as long as any factor waits."""
        children: list[Genome] = []
        while self._waiting and len(children) < places:
            children += _joined(fittest, self._waiting.popleft(), most_factors)
        return children


def _joined(genome: Genome, factor: Factor, most_factors: int) -> list[Genome]:
    """The weakest terms give way, where there is no room. A formula takes the place of other ordinary terms."""
    terms = sorted(genome.terms, key=lambda term: -term.weight)
    if factor.twins:
        terms = [term for term in terms if any(each.column for each in term.factors)]
    while sum(len(term.factors) for term in terms) >= most_factors:
        terms.pop()
    if not terms or any(each.kind == factor.kind for term in terms for each in term.factors):
        return []
    strongest, *others = terms
    weights = _WEIGHTS_OF_A_FORMULA if factor.formula else [_WEIGHT]
    options = [(*terms, Term(weight * strongest.weight, (factor,))) for weight in weights]
    if all(each.column != factor.column for each in strongest.factors):
        factors = tuple(replace(each, gamma=_SHARE_OF_GAMMA * each.gamma) for each in (*strongest.factors, factor))
        options.append((Term(strongest.weight, factors), *others))
    return [tidied(Genome(option, genome.C)) for option in options]
