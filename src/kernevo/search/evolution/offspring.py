"""From a drawn mutation and two candidates to a proposal."""

from dataclasses import replace

import numpy as np

from kernevo.kernels import Kernel
from kernevo.kernels.products import products_of, sum_of, weighted
from kernevo.search.candidates import Candidate, Proposal
from kernevo.search.evolution.base_kernels import BaseKernels
from kernevo.search.evolution.drawn_mutations import Draw, Edit
from kernevo.search.evolution.mutations import Drawn

MOST_BASE_KERNELS = 4  # in a child, plus one for each further family. Longer kernels seldom score better
_LEAST_STRENGTH = 0.01  # below it an SVM learns nothing
_MOST_STRENGTH = 1000  # above it an SVM is slow, so only the evidence may go there


def child_of(
    mutation: Drawn, mother: Candidate, father: Candidate, bases: BaseKernels, rng: np.random.Generator
) -> Proposal | None:
    """The parents' child, or None if the mutation does not suit them. Its C keeps about its mother's strength."""
    draw = Draw(mother.kernel, father.kernel, bases, rng)
    edit = mutation.edit(draw)
    kernels = _edited(edit, mother, father, bases) if edit else []
    most = max(MOST_BASE_KERNELS + len(bases.by_family) - 1, draw.size(mother.kernel))
    if not kernels or draw.size(kernels[0]) > most:
        return None
    kernel, *counterparts = kernels
    inherited = bases.strength(mother.kernel, mother.C)
    strength = inherited * draw.multiplier(mutation.spread_of_C)
    # A forecast's choice keeps its tier when it is joined by a kernel on strings, which the evidence does not read.
    keeps_tier = father is not mother and all(space.columns for space in kernel.spaces)
    return replace(
        bases.proposal(kernel, min(max(strength, _LEAST_STRENGTH), max(_MOST_STRENGTH, inherited))),
        parents=tuple(dict.fromkeys([mother.index, father.index])),
        counterparts=tuple(counterparts) if any(each != kernel for each in counterparts) else (),
        tier=max(mother.tier, father.tier) if keeps_tier else 0,
    )


def _edited(edit: Edit, mother: Candidate, father: Candidate, bases: BaseKernels) -> list[Kernel]:
    """The child's own kernel, with its strongest term first and of weight 1; and then each fold's, scaled alike."""
    n_folds = max(len(mother.counterparts), len(father.counterparts))
    pairs = zip(mother.kernels(n_folds), father.kernels(n_folds), strict=True)
    own, *others = [edit(products_of(hers), products_of(his)) for hers, his in pairs]
    own = sorted(own, key=lambda term: -bases.swing(sum_of([term])))
    has_a_term_twice = len({tuple(sorted(map(str, term.factors))) for term in own}) < len(own)
    if not own or not all(others) or not own[0].weight or has_a_term_twice:
        return []
    return [weighted(sum_of(terms), 1 / abs(own[0].weight), 2) for terms in (own, *others)]
