"""What a kernel is: base kernels, their algebra, trees over x and z, and the formula language."""

from kernevo.features import Rows
from kernevo.kernels import string_atoms  # noqa: F401, the import makes them known to the parser
from kernevo.kernels.algebra import Constant, FittedKernel, Kernel, Operation, Power
from kernevo.kernels.parser import as_kernel, parse_kernel
from kernevo.kernels.spaces import Embedding, Learned, Space

__all__ = [
    "Constant",
    "Embedding",
    "FittedKernel",
    "Kernel",
    "Learned",
    "Operation",
    "Power",
    "Rows",
    "Space",
    "as_kernel",
    "parse_kernel",
]
