"""Which of a term's columns act together in the fitted function, and which only add up."""

from itertools import combinations

import numpy as np
from scipy.cluster import hierarchy

from kernevo.search.structure.evidence import Evidence, gram_between
from kernevo.search.structure.formula import Factor

MOST_COLUMNS = 12  # the work grows with their pairs

_PROBES = 48
_FAINTEST = 1e-12


def groupings(evidence: Evidence, factor: Factor) -> list[list[list[int]]]:
    """Ways to part the columns of a factor that is a whole term, with the cleanest first.

    Columns are joined by single linkage on their interactions. A cut is clean where the next link is far weaker.
    """
    log_strengths = np.log(_interactions(evidence, factor) + _FAINTEST)
    links = hierarchy.linkage(log_strengths.max() - log_strengths, "single")
    gaps = np.diff(links[:, 2], prepend=links[0, 2] - 1)  # the first stands for the cut into single columns
    cuts = hierarchy.cut_tree(links).T
    columns = np.array(factor.columns)
    return [
        [columns[cuts[step] == group].tolist() for group in np.unique(cuts[step])]
        for step in np.argsort(-gaps, kind="stable")
    ]


def _interactions(evidence: Evidence, factor: Factor) -> np.ndarray:
    """For each pair of columns, the mean square of f(a, b) − f(a′, b) − f(a, b′) + f(a′, b′), as in Friedman's H."""
    count = len(factor.columns)
    pairs = list(combinations(range(count), 2))
    columns = evidence.batches[0].columns
    coordinates = columns.coordinates(factor)
    owners = columns.layout(factor).owners
    n_probes = min(_PROBES, coordinates.shape[1] // 2)
    rows = coordinates[:, :n_probes]
    others = coordinates[:, n_probes : 2 * n_probes]
    swaps = [(), *((column,) for column in range(count)), *pairs]
    probes = np.hstack([np.where(np.isin(owners, swap)[:, None], others, rows) for swap in swaps])
    by_swap = np.zeros((1 + max(batch.output for batch in evidence.batches), len(swaps), n_probes))
    for posterior in evidence.posteriors:
        values = gram_between(factor, probes, posterior.batch.columns.coordinates(factor)) @ posterior.alpha
        by_swap[posterior.batch.output] += values.reshape(len(swaps), n_probes)
    by_swap = by_swap.transpose(1, 0, 2).reshape(len(swaps), -1)
    firsts, seconds = np.transpose(pairs)
    mixed = by_swap[0] - by_swap[1 + firsts] - by_swap[1 + seconds] + by_swap[1 + count :]
    return np.asarray(np.square(mixed).mean(axis=1))
