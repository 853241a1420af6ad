"""How alike the twenty amino acids are."""

from functools import cache

import numpy as np

AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"

#: The ten groups of Murphy, Wallqvist and Levy (2000), within which one replaces another readily.
GROUPS = ("LVIM", "C", "A", "G", "ST", "P", "FYW", "EDNQ", "KR", "H")

#: The lower triangle of BLOSUM62 (Henikoff and Henikoff, 1992), in the order of `AMINO_ACIDS`.
_BLOSUM62 = """
 4
-1  5
-2  0  6
-2 -2  1  6
 0 -3 -3 -3  9
-1  1  0  0 -3  5
-1  0  0  2 -4  2  5
 0 -2  0 -1 -3 -2 -2  6
-2  0  1 -1 -3  0  0 -2  8
-1 -3 -3 -3 -1 -3 -3 -4 -3  4
-1 -2 -3 -4 -1 -2 -3 -4 -3  2  4
-1  2  0 -1 -3  1  1 -2 -1 -3 -2  5
-1 -1 -2 -3 -1  0 -2 -3 -2  1  2 -1  5
-2 -3 -3 -3 -2 -3 -3 -3 -1  0  0 -3  0  6
-1 -2 -2 -1 -3 -1 -1 -2 -2 -3 -3 -1 -2 -4  7
 1 -1  1  0 -1  0  0  0 -1 -2 -2  0 -1 -2 -1  4
 0 -1  0 -1 -1 -1 -1 -2 -2 -1 -1 -1 -1 -2 -1  1  5
-3 -3 -4 -4 -2 -2 -3 -2 -2 -3 -2 -3 -1  1 -4 -3 -2 11
-2 -2 -2 -3 -2 -1 -2 -3  2 -1 -1 -2 -1  3 -3 -2 -2  2  7
 0 -3 -3 -3 -1 -2 -2 -3 -3  3  1 -2  1 -1 -2 -2  0 -3 -1  4
"""


def blosum62() -> np.ndarray:
    """The scores, of shape (20, 20)."""
    lower = np.zeros((len(AMINO_ACIDS), len(AMINO_ACIDS)))
    lower[np.tril_indices_from(lower)] = _BLOSUM62.split()
    return lower + np.tril(lower, -1).T


@cache
def blosum_points() -> np.ndarray:
    """A point for each amino acid, of shape (20, 19), with ‖a − b‖² = score(a, a) + score(b, b) − 2·score(a, b).

    Their mean is the origin.
    """
    centring = np.eye(len(AMINO_ACIDS)) - 1 / len(AMINO_ACIDS)
    variances, axes = np.linalg.eigh(centring @ blosum62() @ centring)
    return np.asarray(axes[:, 1:] * np.sqrt(variances[1:]))
