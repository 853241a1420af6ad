"""How far a model's output moves when one column alone is shuffled. It needs no data beyond the support vectors."""

import math

import numpy as np

from kernevo.analysis.columns import SeenColumns
from kernevo.data.features import is_sparse
from kernevo.model.expansion import Expansion
from kernevo.model.fitted import Model

_MOST_SHUFFLED = 400  # columns; each costs a prediction of the probe rows
_FEW_COLUMNS = 64
_PROBE_ROWS = 192  # a table with more than `_FEW_COLUMNS` gets a third as many
_COLUMNS_A_BATCH = 16


def can_shuffle(expansion: Expansion, columns: SeenColumns) -> bool:
    return not is_sparse(expansion.support_vectors) and 0 < len(columns) <= _MOST_SHUFFLED


def probes_and_donors(n_rows: int, n_columns: int, n_probes: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The places of rows to probe, and of a donor for each."""
    n_probes = n_probes or (_PROBE_ROWS if n_columns <= _FEW_COLUMNS else _PROBE_ROWS // 3)
    rng = np.random.default_rng(0)
    return np.resize(rng.permutation(n_rows), n_probes), rng.integers(n_rows, size=n_probes)


def shuffled_changes(
    expansion: Expansion, columns: SeenColumns, probes: np.ndarray, donors: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    """How the decision values change when each of the columns at `indices` comes from a donor.

    The result has shape (n_indices, n_probes, n_outputs).
    """
    support = expansion.support
    before = expansion(support[probes])
    changes = []
    for batch in np.array_split(indices, math.ceil(len(indices) / _COLUMNS_A_BATCH)):
        is_donated = np.repeat(batch, len(probes))[:, None] == np.arange(len(columns))
        rows = columns.mixed(support[np.tile(probes, len(batch))], support[np.tile(donors, len(batch))], is_donated)
        changes.append(expansion(rows).reshape(len(batch), *before.shape) - before)
    return np.nan_to_num(np.concatenate(changes), posinf=0, neginf=0)


def shuffled_shares(model: Model, n_probes: int | None = None) -> np.ndarray:
    """Each column's share of the squared change in the decision values, in shape (n_columns,).

    With very many columns, or no probe rows, it is the column's share of the model's linear part.
    """
    expansion = model.expansion
    columns = SeenColumns.of(model)
    effects = np.zeros(len(columns))
    if len(expansion.support) > 1:
        shuffled = np.arange(len(columns))
        if n_probes == 0 or not can_shuffle(expansion, columns):
            is_seen = columns.of_matrix >= 0
            np.add.at(effects, columns.of_matrix[is_seen], _linear_effects(expansion)[is_seen])
            shuffled = columns.of_strings[columns.of_strings >= 0]
        if shuffled.size:
            probes, donors = probes_and_donors(len(expansion.support), len(columns), n_probes)
            changes = shuffled_changes(expansion, columns, probes, donors, shuffled)
            effects[shuffled] = np.square(changes).mean(axis=(1, 2))
    shares = np.zeros(model.schema.width)
    shares[columns.places] = effects if effects.any() else 1
    if not shares.any():  # a constant kernel
        shares[:] = [column.used for column in model.schema.columns] or 1
    return shares / shares.sum()


def _linear_effects(expansion: Expansion) -> np.ndarray:
    support = expansion.support_vectors
    slopes = support.T @ sum(member.weight * member.coefficients for member in expansion.members)
    variances = (support * support).mean(axis=0) - support.mean(axis=0) ** 2
    return np.asarray(np.square(slopes).sum(axis=1) * variances.clip(min=0))
