"""The types of numeric matrices, named without loading SciPy, which only sparse rows need."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from scipy import sparse

SparseRows: TypeAlias = "sparse.csr_array"
Matrix: TypeAlias = "np.ndarray | SparseRows"
