"""Column sums over wide sparse rows, in time proportional to the pairs of entries that share a column."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from kernevo.data.features import CANCELLATION, Rows
from kernevo.kernels.expression import Expression, summand

_PAIRS_AT_ONCE = 2**21  # an array over them takes 16 MiB


def row_of_each_entry(rows: sparse.csr_array) -> np.ndarray:
    """The row number of each stored entry, with shape (nnz,)."""
    return np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))


def sparse_sum(leaf: Expression, rows: Rows, by_column: sparse.csr_array) -> np.ndarray:
    """Σₖ f(xₖ, zₖ) for each x of `rows` and each z of `by_column`, with shape (n_x, n_z).

    `rows` has shape (n_x, n_columns), and `by_column` (n_columns, n_z). The sum is what each side gives against zeros,
    plus a correction wherever both have an entry.
    """
    x = sparse.csr_array(rows)
    if leaf.op == "dot":
        return (x @ by_column).toarray()
    n_x, n_columns = x.shape
    n_z = by_column.shape[1]
    x_rows = row_of_each_entry(x)
    z_rows = by_column.indices

    both_zero = summand(leaf, np.float64(0), np.float64(0))
    x_alone = summand(leaf, x.data, 0.0) - both_zero
    z_alone = summand(leaf, 0.0, by_column.data) - both_zero
    x_sums = np.bincount(x_rows, x_alone, n_x)
    z_sums = np.bincount(z_rows, z_alone, n_z)
    against_zeros = x_sums[:, None] + z_sums + n_columns * both_zero

    if leaf.op == "squared":
        total = against_zeros - 2 * (x @ by_column).toarray()
    else:
        total = against_zeros.astype(float)
        for x_entries, z_entries in _pairs_sharing_a_column(x, by_column):
            together = summand(leaf, x.data[x_entries], by_column.data[z_entries])
            corrections = together - x_alone[x_entries] - z_alone[z_entries] - both_zero
            cells = x_rows[x_entries] * n_z + z_rows[z_entries]
            total += np.bincount(cells, corrections, n_x * n_z).reshape(n_x, n_z)
    if leaf.op in ("squared", "manhattan"):
        total[total < CANCELLATION * against_zeros] = 0
    return total


def _pairs_sharing_a_column(
    x: sparse.csr_array, by_column: sparse.csr_array
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of such pairs, each as their places in `x.data` and their places in `by_column.data`."""
    pairs_per_entry = np.diff(by_column.indptr)[x.indices]
    n_batches = 1 + pairs_per_entry.sum() // _PAIRS_AT_ONCE
    for entries in np.array_split(np.arange(x.nnz), n_batches):
        counts = pairs_per_entry[entries]
        x_entries = np.repeat(entries, counts)
        # Each entry of x has a run of pairs, which counts up from the start of its column in z.
        run_starts = np.cumsum(counts) - counts
        column_starts = by_column.indptr[x.indices[entries]]
        z_entries = np.repeat(column_starts - run_starts, counts) + np.arange(len(x_entries))
        yield x_entries, z_entries
