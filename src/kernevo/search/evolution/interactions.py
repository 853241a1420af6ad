"""Which of a term's columns act together in the fitted function, and which only add up."""

from itertools import combinations, compress

import numpy as np
from scipy.cluster import hierarchy

from kernevo.kernels.atoms import Atom
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.evidence.evidence import Evidence

MOST_COLUMNS = 12  # the work grows with their pairs

_PROBES = 48
_FAINTEST = 1e-12


def groupings(evidence: Evidence[ColumnViews], atom: Atom) -> list[list[list[str]]]:
    """Ways to part the columns of a factor that is a whole term, with the cleanest first.

    Columns are joined by single linkage on their interactions. A cut is clean where the next link is far weaker.
    """
    log_strengths = np.log(_interactions(evidence, atom) + _FAINTEST)
    links = hierarchy.linkage(log_strengths.max() - log_strengths, "single")
    gaps = np.diff(links[:, 2], prepend=links[0, 2] - 1)  # the first stands for the cut into single columns
    cuts = hierarchy.cut_tree(links).T
    return [
        [list(compress(atom.columns, cuts[step] == group)) for group in np.unique(cuts[step])]
        for step in np.argsort(-gaps, kind="stable")
    ]


def _interactions(evidence: Evidence[ColumnViews], atom: Atom) -> np.ndarray:
    """For each pair of columns, the mean square of f(a, b) − f(a′, b) − f(a, b′) + f(a′, b′), as in Friedman's H."""
    count = len(atom.columns)
    pairs = list(combinations(range(count), 2))
    table = evidence.batches[0].rows
    factor = table.factor(atom)
    coordinates = factor.coordinates(table)
    owners = table.layout(atom, atom.columns).owners
    n_probes = min(_PROBES, coordinates.shape[1] // 2)
    rows = coordinates[:, :n_probes]
    others = coordinates[:, n_probes : 2 * n_probes]
    swaps = [(), *((column,) for column in range(count)), *pairs]
    probes = np.hstack([np.where(np.isin(owners, swap)[:, None], others, rows) for swap in swaps])
    by_swap = np.zeros((1 + max(batch.output for batch in evidence.batches), len(swaps), n_probes))
    for posterior in evidence.posteriors:
        values = factor.between(probes, factor.coordinates(posterior.batch.rows)) @ posterior.alpha
        by_swap[posterior.batch.output] += values.reshape(len(swaps), n_probes)
    by_swap = by_swap.transpose(1, 0, 2).reshape(len(swaps), -1)
    firsts, seconds = np.transpose(pairs)
    mixed = by_swap[0] - by_swap[1 + firsts] - by_swap[1 + seconds] + by_swap[1 + count :]
    return np.asarray(np.square(mixed).mean(axis=1))
