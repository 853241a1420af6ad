"""Text, molecules and sequences as columns of numbers, for baselines that know nothing else."""

import numpy as np
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.preprocessing import normalize

from kernevo.data.features import Features, Rows
from kernevo.kernels.inputs import Learner
from kernevo.search.evolution.string_kernels import atoms_for
from kernevo.strings.products import distinct_ids, narrowed

COMPONENTS = 100
_ROW_LENGTH = 2.0  # at which the linear models' default penalties suit such features


def with_strings_as_numbers(train: Features, test: Features, is_dense: bool) -> tuple[Rows, Rows]:
    """The training and test matrices, with each string column's usual features appended.

    If `is_dense`, the features are reduced to their principal components.
    """
    if train.strings is None:
        return train.matrix, test.matrix
    parts = [(train.matrix, test.matrix)]
    for name in train.blocks.string_names:
        atom = atoms_for(name, train, len(train))[0]
        learner = Learner.from_labels(train, None)
        known, new = (learner.coordinates(atom.space, rows) for rows in (train, test))
        ids = distinct_ids(known)
        known, new = (_ROW_LENGTH * normalize(narrowed(rows, ids)) for rows in (known, new))
        if is_dense and len(ids) > COMPONENTS:
            components = TruncatedSVD(COMPONENTS, random_state=0).set_output(transform="default").fit(known)
            known, new = components.transform(known), components.transform(new)
        parts.append((known, new))
    known, new = (_side_by_side(side) for side in zip(*parts, strict=True))
    return (known.toarray(), new.toarray()) if is_dense else (known, new)


def _side_by_side(parts: tuple[Rows, ...]) -> sparse.csr_array:
    rows = sparse.hstack([sparse.csr_array(part) for part in parts], "csr")
    return sparse.csr_array((rows.data, rows.indices.astype(np.int32), rows.indptr.astype(np.int32)), shape=rows.shape)
