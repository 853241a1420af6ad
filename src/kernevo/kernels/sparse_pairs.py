"""Column sums over wide sparse rows, in time proportional to the pairs of entries that share a column."""

import numpy as np
from scipy import sparse

from kernevo.kernels.expression import Expression, summand
from kernevo.kernels.spaces import Rows

_PAIRS_AT_ONCE = 2**21


def row_of_each_entry(rows: Rows) -> np.ndarray:
    return np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))


def sparse_sum(leaf: Expression, rows: Rows, by_column: Rows) -> np.ndarray:
    """Σₖ f(xₖ, zₖ), as what each side gives against zeros, plus a correction wherever both have an entry."""
    x = sparse.csr_array(rows)
    if leaf.op == "dot":
        return (x @ by_column).toarray()
    (n, width), m = x.shape, by_column.shape[1]
    empty = summand(leaf, np.float64(0), np.float64(0))
    owner = row_of_each_entry(x)
    x_alone, z_alone = summand(leaf, x.data, 0.0) - empty, summand(leaf, 0.0, by_column.data) - empty
    apart = np.bincount(owner, x_alone, n)[:, None] + np.bincount(by_column.indices, z_alone, m) + width * empty
    if leaf.op == "squared":
        total = apart - 2 * (x @ by_column).toarray()
    else:
        total = apart.astype(float)
        partners = np.diff(by_column.indptr)[x.indices]
        for entries in np.array_split(np.arange(x.nnz), 1 + partners.sum() // _PAIRS_AT_ONCE):
            counts = partners[entries]
            a = np.repeat(entries, counts)
            b = np.repeat(by_column.indptr[x.indices[entries]] - np.cumsum(counts) + counts, counts) + np.arange(len(a))
            extra = summand(leaf, x.data[a], by_column.data[b]) - x_alone[a] - z_alone[b] - empty
            total += np.bincount(owner[a] * m + by_column.indices[b], extra, n * m).reshape(n, m)
    if leaf.op in ("squared", "manhattan"):
        total[total < 1e-13 * apart] = 0  # equal rows, but for rounding
    return total
