"""Whether the RDKit at hand describes molecules as the one that fitted a model did."""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

from kernevo.errors import optional, quoted, warn
from kernevo.strings.feature_map import FeatureMap

#: These molecules have the common rings, kinds of nitrogen, oxygen and sulfur, halogens, charges and stereocentres.
_PROBES = (
    "Cn1c(=O)c2c(ncn2C)n(C)c1=O",
    "CC1(C)S[C@@H]2[C@H](NC(=O)[C@H](N)c3ccc(O)cc3)C(=O)N2[C@H]1C(=O)O",
    "Cc1ccc(-c2cc(C(F)(F)F)nn2-c2ccc(S(N)(=O)=O)cc2)cc1",
    "CN/C(=C\\[N+](=O)[O-])NCCSCc1ccc(CN(C)C)o1",
    "N#Cc1cnc2[nH]cc(Br)c2c1OCC1CC2(COC2)C1",
    "CCOC(=O)c1csc(NC(=N)N)n1",
    "C[N+](C)(C)CCOP(=O)([O-])Oc1c(Cl)cc(I)cc1C(C)=O",
)
_ROUNDING = 1e-9  # of a sum, between processors


def rdkit_version() -> str:
    return str(optional("rdkit", "chem").__version__)


def probe_sums(maps: Sequence[FeatureMap]) -> list[float]:
    """One number for each map, which changes if any feature of a probe does."""
    return [float(sum(values @ (2 + np.sin(ids)) for ids, values in each.find(_PROBES))) for each in maps]


def warn_of_another_rdkit(version: str, sums: Sequence[float] | None, maps: Sequence[FeatureMap]) -> None:
    """Warns if RDKit differs from the `version` that fitted a model, under which its maps had these `probe_sums`."""
    if find_spec("rdkit") is None:  # predicting will say so
        return
    installed = rdkit_version()
    if sums and not np.allclose(probe_sums(maps), sums, rtol=_ROUNDING, atol=0):
        fault = "It gives the same molecules other features, so predictions will move."
    elif installed.split(".")[:2] != version.split(".")[:2]:  # a few probes cannot show all that a release changes
        fault = "Descriptors and fingerprints change between releases, so predictions may move."
    else:
        return
    warn(
        f"The model was fitted with RDKit {quoted(version)}, and this is {quoted(installed)}. {fault} "
        "Install that version, or fit again."
    )
