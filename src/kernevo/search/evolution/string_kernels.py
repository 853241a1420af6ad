"""The base kernels, with their settings, that a search tries on a column of text, molecules or sequences."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernevo.data.features import Features
from kernevo.kernels.atoms import Atom
from kernevo.kernels.inputs import Learner
from kernevo.kernels.pairs import embedded_gram
from kernevo.kernels.string_atoms import (
    AtomPairs,
    Blosum,
    Chars,
    Descriptors,
    Embedding,
    GroupSpectrum,
    Morgan,
    Pharmacophore,
    Positions,
    Spectrum,
    StringAtom,
    Words,
)
from kernevo.strings.sequences import alphabet_of
from kernevo.svm.hashed_leaves import WHOLE_ROWS
from kernevo.tables.encoding.blocks import text_encoder_of

#: The most features of all rows under one base kernel, at 16 bytes each. Settings that need more are not tried.
_MOST_ENTRIES = 16_000_000
#: The same for the multiplications in one Gram matrix, on rows so many that the solver makes it more than once.
_MOST_PRODUCTS = 6e10
_ALIGNED_SHARE = 0.9  # sequences are aligned if this share of them have one length
_SAMPLED_ROWS = 48
_GENTLE_GAMMA = 1e-4  # at which no value underflows
_ROUNDING = 1e-6  # a distance below it is that of equal rows

# Gammas, where two typical rows are at a distance of 1.
_BROAD = 0.5  # this gamma leaves a similarity nearly as it is
_USUAL = 1.5

#: (k, gaps)
_KMERS_ON_BOTH_STRANDS = ((6, 0), (2, 0), (4, 0), (8, 0), (6, 2), (8, 2))
_KMERS_OF_DNA = ((3, 0), (6, 0), (4, 2))
_KMERS_OF_RNA = ((4, 0), (2, 0), (6, 0), (4, 2), (6, 2))
_KMERS_OF_PROTEINS = ((2, 0), (1, 0), (3, 0), (2, 3), (3, 2))
_KMERS_OF_GROUPS = ((2, 3), (3, 2), (4, 2))


def atoms_for(name: str, features: Features, n_rows: int) -> list[Atom]:
    """The base kernels that suit a column and that a table of so many rows can afford.

    The first is a sound choice alone.
    """
    block = features.blocks[name]
    assert features.strings is not None
    cells = [cell for cell in features.strings[:, block.string_place] if cell] or [""]
    if block.type == "text":
        atoms = _for_text(name)
    elif block.type == "smiles":
        atoms = _for_molecules(name)
    else:
        atoms = _for_sequences(name, cells)
    lengths = np.array([len(cell) for cell in cells])
    typical = cells[int(np.abs(lengths - lengths.mean()).argmin())]
    entries = [n_rows * len(atom.feature_map.found_in([typical])[0].ids) for atom in atoms]
    atoms = _within(_MOST_ENTRIES, atoms, entries)
    sample = _sample(features)
    if n_rows > WHOLE_ROWS:
        atoms = _within(_MOST_PRODUCTS, atoms, [n_rows**2 * _shared_features(atom, sample) for atom in atoms])
    if block.type == "text" and text_encoder_of(features.blocks):
        atoms.append(Embedding(_USUAL, columns=(name,)))
    return [_scaled(atom, sample) for atom in atoms]


def _within(limit: float, atoms: list[StringAtom], costs: Sequence[float]) -> list[StringAtom]:
    """The base kernels whose cost is within the limit, or the cheapest if none is."""
    return [atom for atom, cost in zip(atoms, costs, strict=True) if cost <= max(limit, min(costs))]


def _shared_features(atom: StringAtom, sample: Features) -> float:
    """How many features two rows share on average.

    Dense rows count as 0, since they cost next to nothing beside sparse ones.
    """
    if not atom.space.has_feature_ids:
        return 0.0
    rows: Any = atom.space.select(sample)
    _, counts = np.unique(rows.indices, return_counts=True)
    return float(counts @ (counts - 1)) / len(sample) ** 2


def _sample(features: Features) -> Features:
    return features[np.random.default_rng(0).permutation(len(features))[:_SAMPLED_ROWS]]


def _for_text(name: str) -> list[StringAtom]:
    """Plain counts serve where a common phrase decides, which the rare words of a long text would drown."""
    words = [Words(n, _BROAD, columns=(name,), view=view) for n, view in ((2, "idf"), (1, "idf"), (2, None))]
    return [*words, *(Chars(n, _BROAD, columns=(name,), view="idf") for n in (3, 5))]


def _for_molecules(name: str) -> list[StringAtom]:
    return [
        *(Morgan(radius, _BROAD, columns=(name,)) for radius in (2, 1, 3)),
        Pharmacophore(2, _BROAD, columns=(name,)),
        AtomPairs(_BROAD, columns=(name,)),
        *(Descriptors(_USUAL, columns=(name,), view=view) for view in ("standard", "rank")),
    ]


def _for_sequences(name: str, cells: list[str]) -> list[StringAtom]:
    alphabet = alphabet_of(cells)
    place = (name,)
    by_position: list[StringAtom] = [Positions(_USUAL, columns=place)]
    anywhere: list[StringAtom]
    if alphabet == "protein":
        by_position.append(Blosum(_USUAL, columns=place))
        anywhere = [Spectrum(k, gaps, 1, _USUAL, columns=place) for k, gaps in _KMERS_OF_PROTEINS]
        anywhere += [GroupSpectrum(k, gaps, _USUAL, columns=place) for k, gaps in _KMERS_OF_GROUPS]
    elif alphabet == "DNA":
        anywhere = [Spectrum(k, gaps, 2, _BROAD, columns=place) for k, gaps in _KMERS_ON_BOTH_STRANDS]
        anywhere += [Spectrum(k, gaps, 1, _BROAD, columns=place) for k, gaps in _KMERS_OF_DNA]
    else:
        anywhere = [Spectrum(k, gaps, 1, _BROAD, columns=place) for k, gaps in _KMERS_OF_RNA]
    are_aligned = np.bincount([len(cell) for cell in cells]).max() >= _ALIGNED_SHARE * len(cells)
    return by_position + anywhere if are_aligned and alphabet == "protein" else anywhere + by_position


def _scaled(atom: StringAtom, sample: Features) -> Atom:
    """The base kernel with its gamma divided by the mean distance between two rows.

    Dense features are left as they are.
    """
    if not atom.space.has_feature_ids:
        return atom
    gentle = atom.with_gamma(_GENTLE_GAMMA)
    embedded = {atom.space: Learner.from_labels(sample, None).coordinates(atom.space)}
    distances = -np.log(embedded_gram(gentle.expression, embedded, embedded, len(sample), len(sample))) / _GENTLE_GAMMA
    distances = distances[distances > _ROUNDING]
    return atom.with_gamma(atom.parameters["gamma"] / (distances.mean() if distances.size else 1.0))
