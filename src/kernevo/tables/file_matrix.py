"""The matrix that `read_table` gives for a LIBSVM file. It has a module of its own, since SciPy is slow to import."""

from typing import Self

from scipy.sparse import csr_matrix

from kernevo.tables.columns.frames import FileNotes, FromFile
from kernevo.tables.columns.schema import Table


class FileMatrix(FromFile, csr_matrix):
    """A CSR matrix with notes on its file."""

    @classmethod
    def of(cls, table: Table, access: int) -> Self:
        """Builds the matrix from its three arrays, which gives it the 32-bit indices that scikit-learn's SVC needs."""
        rows = table.data
        matrix = cls((rows.data, rows.indices, rows.indptr), shape=rows.shape)
        matrix.notes = FileNotes(access, table.schema.index_base)
        return matrix
