"""The user's columns that a model looks at, and encoded rows that take some of those from other rows."""

from dataclasses import dataclass

import numpy as np

from kernevo.data.features import Features
from kernevo.kernels.inputs import OwnUnits
from kernevo.kernels.string_inputs import StringFeatures
from kernevo.model.fitted import Model


@dataclass(frozen=True, eq=False)
class SeenColumns:
    """The columns that any of a model's kernels looks at.

    Attributes
    ----------
    places
        The columns' places in the schema, in order.
    of_matrix, of_codes, of_strings
        For each column of that part of the `Features`, its owner's index in `places`; or −1 if no kernel looks at it.
    """

    places: np.ndarray
    of_matrix: np.ndarray
    of_codes: np.ndarray
    of_strings: np.ndarray

    @classmethod
    def of(cls, model: Model) -> "SeenColumns":
        schema = model.schema
        expansion = model.expansion
        origins = model.encoder.origins(schema)
        code_origins = np.array([schema.places[levels.column] for levels in model.encoder.levels], int)
        string_origins = np.array([schema.places[name] for name in schema.strings], int)
        seen = [string_origins[expansion.string_places()]]
        for space in expansion.spaces:
            if not isinstance(space.origin, StringFeatures):
                selection = expansion.support.selection(space.columns, isinstance(space.origin, OwnUnits))
                seen.append(origins if selection is None else origins[selection.places])
        places = np.unique(np.concatenate(seen))

        def indices(owners: np.ndarray) -> np.ndarray:
            return np.where(np.isin(owners, places), np.searchsorted(places, owners), -1)

        return cls(places, indices(origins), indices(code_origins), indices(string_origins))

    def __len__(self) -> int:
        return len(self.places)

    def mixed(self, rows: Features, donors: Features, is_donated: np.ndarray) -> Features:
        """Dense rows that have their donors' cells where `is_donated`, of shape (n_rows, n_columns), says so."""
        is_donated = np.column_stack([is_donated, np.zeros(len(rows), bool)])  # the last is for the owner −1

        def mix(own: np.ndarray | None, donated: np.ndarray | None, owners: np.ndarray) -> np.ndarray | None:
            if own is None or donated is None:
                return None
            return np.where(is_donated[:, owners], donated, own)

        matrix = np.where(is_donated[:, self.of_matrix], donors.matrix, rows.matrix)
        codes = mix(rows.codes, donors.codes, self.of_codes)
        has_gaps = rows.gaps is not None or donors.gaps is not None
        gaps = mix(rows.all_gaps, donors.all_gaps, self.of_matrix) if has_gaps else None
        return Features(matrix, rows.blocks, codes, mix(rows.strings, donors.strings, self.of_strings), gaps)

    def differences(self, rows: Features, others: Features) -> np.ndarray:
        """Flags, in shape (n_rows, n_columns), the columns in which each dense row differs from the other."""
        differs = np.zeros((len(rows), len(self) + 1), bool)  # the last takes those that no kernel looks at
        parts = (
            (rows.matrix, others.matrix, self.of_matrix),
            (rows.all_gaps, others.all_gaps, self.of_matrix),
            (rows.codes, others.codes, self.of_codes),
            (rows.strings, others.strings, self.of_strings),
        )
        for own, other, owners in parts:
            if own is not None and other is not None:
                row_places, places = np.nonzero(own != other)
                differs[row_places, owners[places]] = True
        return differs[:, :-1]
