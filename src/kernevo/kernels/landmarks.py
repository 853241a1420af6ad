"""A kernel on a few columns at low rank, by its values against some landmarks (Williams and Seeger, 2001)."""

from collections.abc import Sequence

import numpy as np

from kernevo.data.geography import is_place

_LANDMARKS_A_COLUMN = 20
_LANDMARKS_OF_A_PLACE = 150  # a map has finer detail than other pairs
_LEAST_EIGENVALUE = 1e-6  # as a share of the largest, this is about the least that float32 resolves


def spread_rows(coordinates: np.ndarray, columns: Sequence[str]) -> np.ndarray:
    """The places of distinct rows that cover all the others: each is the farthest from those before it.

    `coordinates` are those of the user's `columns`, in shape (n_coordinates, n_rows). A rare level or a long tail gets
    a landmark, as it would not by chance.
    """
    most = _LANDMARKS_OF_A_PLACE if is_place(columns) else _LANDMARKS_A_COLUMN * len(columns) + len(coordinates)
    places = [0]
    distances = np.full(coordinates.shape[1], np.inf)
    while len(places) < most:
        np.minimum(distances, np.square(coordinates - coordinates[:, places[-1], None]).sum(axis=0), out=distances)
        farthest = int(distances.argmax())
        if not distances[farthest] > 0:
            break
        places.append(farthest)
    return np.array(places)


def whitening(among: np.ndarray) -> np.ndarray:
    """From the landmarks' Gram matrix, the W that makes K(rows, landmarks)·W the kernel's features."""
    variances, directions = np.linalg.eigh(among.astype(float))
    is_kept = variances > _LEAST_EIGENVALUE * max(variances[-1], 0)
    return np.asarray(directions[:, is_kept] / np.sqrt(variances[is_kept]))
