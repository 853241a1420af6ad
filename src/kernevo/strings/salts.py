"""The parent of a salt or a solvate, as registries of compounds define it."""

from functools import cache
from typing import Any

from kernevo.errors import optional

#: Counter-ions that RDKit's own list lacks, and that may be larger than the parent molecule.
_COUNTER_IONS = """\
CS(=O)(=O)O mesylate
OS(=O)(=O)c1ccccc1 besylate
Cc1ccc(cc1)S(=O)(=O)O tosylate
OS(=O)(=O)c1ccc2ccccc2c1 napsylate
CC1(C)C2CCC1(CS(=O)(=O)O)C(=O)C2 camsylate
OC(=O)C(=O)O oxalate
OC(=O)C=CC(=O)O fumarate
OC(=O)CCC(=O)O succinate
OC(=O)CC(O)C(=O)O malate
OC(=O)C(O)C(O)C(=O)O tartrate
OC(=O)CC(O)(CC(=O)O)C(=O)O citrate
OCC(O)C(O)C(O)C(O)C(=O)O gluconate
OC(=O)c1cc2ccccc2c(Cc2c(O)c(C(=O)O)cc3ccccc23)c1O pamoate
CNCC(O)C(O)C(O)C(O)CO meglumine
NC(CO)(CO)CO tromethamine
C1CCC(CC1)NC1CCCCC1 dicyclohexylamine
"""


def has_several_parts(smiles: str) -> bool:
    """Whether the SMILES has several parts, as a salt or a mixture has. Anything after a space is ignored."""
    return "." in smiles.partition(" ")[0]


def parent_of(molecule: Any) -> Any:
    """The largest part that is no known counter-ion or solvent, neutralised. A molecule without carbon stays whole."""
    if all(atom.GetSymbol() != "C" for atom in molecule.GetAtoms()):
        return molecule
    standardise = _standardise()
    usual, further = _removers()
    stripped = further.StripMol(usual.remove(molecule), dontRemoveEverything=True)
    largest = standardise.LargestFragmentChooser(preferOrganic=True).choose(stripped)
    return standardise.Uncharger().uncharge(largest)


def _standardise() -> Any:
    return optional("rdkit.Chem.MolStandardize.rdMolStandardize", "chem")


@cache
def _removers() -> tuple[Any, Any]:
    salts = optional("rdkit.Chem.SaltRemover", "chem")
    return _standardise().FragmentRemover(), salts.SaltRemover(defnData=_COUNTER_IONS, defnFormat="smiles")
