"""How much each original column matters to a fitted model. It needs no data beyond the support vectors."""

import math
from dataclasses import replace

import numpy as np

from kernevo.features import Features, is_sparse
from kernevo.model.expansion import Expansion
from kernevo.model.parts import ModelParts

_MOST_SHUFFLED = 400  # columns; each costs a prediction of the probe rows
_FEW_COLUMNS = 64
_PROBE_ROWS = 256  # a quarter as many beyond a few columns
_COLUMNS_A_BATCH = 16


def column_importances(model: ModelParts, threads: int = 1, n_probes: int | None = None) -> np.ndarray:
    """Each column's share of the squared change in the decision values when that column alone is shuffled.

    With very many columns, or no probe rows, it is the column's share of the model's linear part. The shape is
    (n_columns,).
    """
    expansion = model.expansion
    origins = model.encoder.origins(model.schema)
    is_seen = _seen_places(expansion)
    columns = np.unique(origins[is_seen])
    string_places = _seen_strings(model)
    if n_probes is None:
        n_probes = _PROBE_ROWS if len(columns) <= _FEW_COLUMNS else _PROBE_ROWS // 4
    effects = np.zeros(model.schema.width)
    if len(expansion.support) > 1:
        if is_sparse(expansion.support_vectors) or len(columns) > _MOST_SHUFFLED or not n_probes:
            np.add.at(effects, origins[is_seen], _linear_effects(expansion)[is_seen])
        elif columns.size:
            effects[columns] = _shuffled_effects(model, origins, columns, n_probes, threads)
        for place in string_places:
            effects[place] = _effect_of_strings(model, place, n_probes or _PROBE_ROWS, threads)
    if not effects.any():
        seen = [*columns, *string_places]
        effects[seen or [*origins, *map(model.schema.names.index, model.schema.strings)]] = 1
    return effects / effects.sum()


def _seen_places(expansion: Expansion) -> np.ndarray:
    """Flags the encoded columns that any of the kernels looks at."""
    is_seen = np.zeros(expansion.support.width, bool)
    for space in expansion.spaces:
        if space.feature_map:
            continue
        selection = expansion.support.selection(space.columns, space.in_own_units)
        is_seen[slice(None) if selection is None else selection.places] = True
    return is_seen


def _seen_strings(model: ModelParts) -> list[int]:
    """The places in the schema of the columns of strings that any of the kernels looks at."""
    expansion = model.expansion
    names = [model.schema.strings[place] for place in expansion.string_places()]
    return [model.schema.names.index(name) for name in names]


def _probes_and_donors(support: Features, n_probes: int) -> tuple[Features, Features]:
    rng = np.random.default_rng(0)
    probes = support[np.resize(rng.permutation(len(support)), n_probes)]
    return probes, support[np.resize(rng.permutation(len(support)), n_probes)]


def _effect_of_strings(model: ModelParts, place: int, n_probes: int, threads: int) -> float:
    probes, donors = _probes_and_donors(model.expansion.support, n_probes)
    assert probes.strings is not None
    assert donors.strings is not None
    is_shuffled = np.array([name == model.schema.names[place] for name in model.schema.strings])
    shuffled = replace(probes, strings=np.where(is_shuffled, donors.strings, probes.strings))
    return float(np.square(model.expansion(shuffled, threads) - model.expansion(probes, threads)).mean())


def _linear_effects(expansion: Expansion) -> np.ndarray:
    support = expansion.support_vectors
    slopes = support.T @ sum(member.weight * member.coefficients for member in expansion.members)
    variances = (support * support).mean(axis=0) - support.mean(axis=0) ** 2
    return np.asarray(np.square(slopes).sum(axis=1) * variances.clip(min=0))


def _shuffled_effects(
    model: ModelParts, origins: np.ndarray, columns: np.ndarray, n_probes: int, threads: int
) -> np.ndarray:
    expansion = model.expansion
    code_origins = np.array([model.schema.names.index(levels.column) for levels in model.encoder.levels])
    probes, donors = _probes_and_donors(expansion.support, n_probes)
    before = expansion(probes)
    effects = []
    for batch in np.array_split(columns, math.ceil(len(columns) / _COLUMNS_A_BATCH)):
        matrix = np.concatenate([np.where(origins == column, donors.matrix, probes.matrix) for column in batch])
        codes = None
        if probes.codes is not None and donors.codes is not None:
            codes = np.concatenate([np.where(code_origins == column, donors.codes, probes.codes) for column in batch])
        strings = None if probes.strings is None else np.tile(probes.strings, (len(batch), 1))
        after = expansion(Features(matrix, probes.blocks, codes, strings), threads).reshape(len(batch), *before.shape)
        effects.append(np.nan_to_num(np.square(after - before), posinf=0).mean(axis=(1, 2)))
    return np.concatenate(effects)
