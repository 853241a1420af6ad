"""The features of molecules, from RDKit: fingerprints with counts, and descriptors."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from kernevo.errors import optional
from kernevo.runtime.forks import fork_safe_lock
from kernevo.strings.feature_map import NO_FEATURES, RECENT, CellFeatures, FeatureMap
from kernevo.strings.salts import has_several_parts, parent_of

_HASH_BITS = 32  # of RDKit's ids
_FARTHEST_PAIR = 30  # in bonds
_ATOM_MAP_NUMBER = re.compile(r":\d+(?=])")  # a reaction's label for an atom, as in [CH3:1]O

#: The descriptors that are quick to compute. They are listed by name, because RDKit's own list grows.
_DESCRIPTORS = (
    "MolWt",
    "HeavyAtomMolWt",
    "NumValenceElectrons",
    "NumRadicalElectrons",
    "MaxPartialCharge",
    "MinPartialCharge",
    "MaxAbsPartialCharge",
    "MinAbsPartialCharge",
    "HallKierAlpha",
    "LabuteASA",
    "TPSA",
    "FractionCSP3",
    "HeavyAtomCount",
    "NHOHCount",
    "NOCount",
    "NumAliphaticCarbocycles",
    "NumAliphaticHeterocycles",
    "NumAliphaticRings",
    "NumAromaticCarbocycles",
    "NumAromaticHeterocycles",
    "NumAromaticRings",
    "NumHAcceptors",
    "NumHDonors",
    "NumHeteroatoms",
    "NumRotatableBonds",
    "NumSaturatedCarbocycles",
    "NumSaturatedHeterocycles",
    "NumSaturatedRings",
    "RingCount",
    "MolLogP",
    "MolMR",
    *(f"PEOE_VSA{k}" for k in range(1, 15)),
    *(f"SMR_VSA{k}" for k in range(1, 11)),
    *(f"SlogP_VSA{k}" for k in range(1, 13)),
)
_GROUP_COUNTS = "fr_"  # how the names of the 85 counts of functional groups start

_logs_lock = fork_safe_lock()  # or one thread would turn RDKit's log on again while another still parses


def _chem(module: str = "") -> Any:
    return optional(f"rdkit.Chem.{module}".rstrip("."), "chem")


@contextmanager
def _without_log() -> Iterator[None]:
    with _logs_lock, optional("rdkit.rdBase", "chem").BlockLogs():
        yield


def molecules(cells: Sequence[str]) -> list[Any]:
    """RDKit's molecule for each cell, or None for one that is empty or invalid."""
    chem = _chem()
    options = chem.SmilesParserParams()
    options.parseName = False  # or "N A" would be ammonia, under the name "A"
    with _without_log():
        found = [chem.MolFromSmiles(cell, options) if cell.isascii() else None for cell in cells]
    return [molecule if molecule and molecule.GetNumAtoms() else None for molecule in found]


def canonical_smiles(cells: Sequence[str], are_parents: bool = False) -> list[str]:
    """The canonical SMILES of each cell, or "" for an invalid one. With `are_parents`, salts are stripped."""
    chem = _chem()
    spelled = []
    for cell in cells:
        (molecule,) = molecules([_ATOM_MAP_NUMBER.sub("", cell)])
        if molecule and are_parents and has_several_parts(cell):
            with _without_log():
                molecule = parent_of(molecule)
        spelled.append(chem.MolToSmiles(molecule) if molecule else "")
    return spelled


@dataclass(frozen=True)
class _Fingerprint(FeatureMap):
    """A map of fragments, in which each repeat is a new feature, so that a dot product sums the lesser counts."""

    kind = "smiles"
    cache = RECENT

    def _generator(self) -> Any:
        raise NotImplementedError

    def find(self, cells: Sequence[str]) -> list[CellFeatures]:
        generator = self._generator()
        found = []
        for molecule in molecules(cells):
            counts = generator.GetSparseCountFingerprint(molecule).GetNonzeroElements() if molecule else {}
            ids = [key + (repeat << _HASH_BITS) for key, count in counts.items() for repeat in range(count)]
            found.append(CellFeatures(np.array(ids, np.int64), np.ones(len(ids))))
        return found


@dataclass(frozen=True)
class MorganCounts(_Fingerprint):
    """Each atom's surroundings up to `radius` bonds away.

    With `by_role` an atom is known only as a donor, an acceptor, aromatic, a halogen, basic or acidic. Otherwise mirror
    images differ.
    """

    name = "morgan"

    radius: int
    by_role: bool = False

    def _generator(self) -> Any:
        generators = _chem("rdFingerprintGenerator")
        if self.by_role:
            roles = generators.GetMorganFeatureAtomInvGen()
            return generators.GetMorganGenerator(radius=self.radius, atomInvariantsGenerator=roles)
        return generators.GetMorganGenerator(radius=self.radius, includeChirality=True)

    def readable(self, cells: Sequence[str]) -> list[list[str]]:
        generator = self._generator()
        names: dict[int, str] = {}
        by_cell = []
        for molecule in molecules(cells):
            found = _chem("rdFingerprintGenerator").AdditionalOutput()
            found.AllocateBitInfoMap()
            if molecule:
                generator.GetSparseCountFingerprint(molecule, additionalOutput=found)
            places = found.GetBitInfoMap()
            for key in places.keys() - names.keys():
                names[key] = _fragment(molecule, *places[key][0])
            by_cell.append([names[key] for key in places for _ in places[key]])
        return by_cell


def _fragment(molecule: Any, atom: int, radius: int) -> str:
    """The SMILES of an atom's surroundings. A lone atom is written with its hydrogens."""
    chem = _chem()
    if not radius:
        return str(chem.MolFragmentToSmiles(molecule, [atom], allHsExplicit=True, isomericSmiles=False))
    bonds = chem.FindAtomEnvironmentOfRadiusN(molecule, radius, atom)
    return str(chem.MolToSmiles(chem.PathToSubmol(molecule, bonds), isomericSmiles=False))


@dataclass(frozen=True)
class AtomPairCounts(_Fingerprint):
    """Two atoms, and the number of bonds between them."""

    name = "atom pairs"

    def _generator(self) -> Any:
        return _chem("rdFingerprintGenerator").GetAtomPairGenerator(maxDistance=_FARTHEST_PAIR)


@cache
def _descriptor_functions() -> list[Any]:
    functions = dict(_chem("Descriptors").descList)
    groups = sorted(name for name in functions if name.startswith(_GROUP_COUNTS))
    return [functions[name] for name in (*_DESCRIPTORS, *groups)]


@dataclass(frozen=True)
class DescriptorValues(FeatureMap):
    """Size, polarity, charge, rings and functional groups. A missing molecule has NaN for each."""

    name = "descriptors"
    kind = "smiles"
    cache = RECENT
    is_dense = True

    def find(self, cells: Sequence[str]) -> list[CellFeatures]:
        functions = _descriptor_functions()
        ids = np.arange(len(functions))
        found = []
        for molecule in molecules(cells):
            if molecule is None:
                found.append(NO_FEATURES)
                continue
            values = [function(molecule) for function in functions]  # with a metal, the partial charges are NaN
            found.append(CellFeatures(ids, np.nan_to_num(values, posinf=0, neginf=0)))
        return found

    def __call__(self, cells: Sequence[str]) -> np.ndarray:
        rows = np.full((len(cells), len(_descriptor_functions())), np.nan)
        for row, (ids, values) in zip(rows, self.found_in(cells), strict=True):
            row[ids] = values
        return rows
