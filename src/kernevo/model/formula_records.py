"""Stores formulas in a model file, with the names of the base kernels that are the user's own classes."""

from collections.abc import Iterable

from kernevo.errors import quoted
from kernevo.kernels import Kernel, parse_kernel
from kernevo.kernels.atoms import ATOMS, Atom
from kernevo.kernels.inputs import is_built_in
from kernevo.kernels.parser import UnknownKernelError
from kernevo.model.archive import Archive

_LACKING = (
    "which this kernevo lacks. Upgrade kernevo; or, if it is your own, import its class before you load the model."
)
_TAKEN = "which was a class of yours and is now the name of one of kernevo's. Rename your class, and fit again."


class AbsentKernelError(Exception):
    """An undamaged file needs a base kernel that is not available. The message goes after the file's name."""

    def __init__(self, name: str, problem: str, part: str = "base kernel") -> None:
        super().__init__(f"has the {part} {quoted(name)}, {problem}")


def own_kernel_names(kernels: Iterable[Kernel]) -> list[str]:
    atoms = [node for kernel in kernels for node in kernel.nodes() if isinstance(node, Atom)]
    return sorted({atom.name for atom in atoms if not is_built_in(type(atom))})


def read_formula(archive: Archive, formula: str) -> Kernel:
    """Parses a stored formula. It never mistakes a user's class for a built-in kernel of that name, or the reverse."""
    own_names = archive.manifest["own_kernels"]
    for name in own_names:
        if name in ATOMS and is_built_in(ATOMS[name]):
            raise AbsentKernelError(name, _TAKEN)
    try:
        kernel = parse_kernel(formula)
    except UnknownKernelError as unknown:
        raise AbsentKernelError(unknown.name, _LACKING, unknown.part) from None
    for name in own_kernel_names([kernel]):
        if name not in own_names:  # a later kernevo wrote the file, and has this kernel built in
            raise AbsentKernelError(name, _LACKING)
    return kernel
