"""How much each original column matters to a fitted model. It needs no data beyond the support vectors."""

import numpy as np

from kernevo.kernels.spaces import is_sparse
from kernevo.model.fitted import Model

_MOST_SHUFFLED = 400


def column_importances(model: Model, threads: int = 1) -> np.ndarray:
    """Each column's share of the squared change in the decision values when that column alone is shuffled.

    With very many columns it is the column's share of the model's linear part.
    """
    support, origins = model.expansion.support_vectors, model.encoder.origins(model.schema)
    columns, count = np.unique(origins), support.shape[0]
    effects = np.zeros(model.schema.width)
    if count < 2:
        effects[columns] = 1
    elif is_sparse(support) or len(columns) > _MOST_SHUFFLED:
        slopes = support.T @ sum(member.weight * member.coefficients for member in model.expansion.members)
        variances = (support * support).mean(axis=0) - support.mean(axis=0) ** 2
        np.add.at(effects, origins, np.square(slopes).sum(axis=1) * variances.clip(min=0))
    else:
        rng, size = np.random.default_rng(0), 256 if len(columns) <= 64 else 64
        rows, donors = (support[np.resize(rng.permutation(count), size)] for _ in range(2))
        before = model.expansion(rows)
        for group in np.array_split(columns, -(-len(columns) // 16)):
            shuffled = np.concatenate([np.where(origins == column, donors, rows) for column in group])
            after = model.expansion(shuffled, threads).reshape(len(group), *before.shape)
            effects[group] = np.nan_to_num(np.square(after - before), posinf=0).mean(axis=(1, 2))
    if not effects.any():
        effects[columns] = 1
    return effects / effects.sum()
