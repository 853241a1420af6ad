"""What a kernel is: base kernels, their algebra, trees over x and z, and the formula language."""

from kernevo.data.features import Rows
from kernevo.kernels import metrics, series_atoms, string_atoms  # noqa: F401, the import makes them known to the parser
from kernevo.kernels.algebra import Constant, FittedKernel, Kernel, Operation, Power
from kernevo.kernels.inputs import Input, Learner, Map, Metric, View
from kernevo.kernels.parser import as_kernel, parse_kernel

__all__ = [
    "Constant",
    "FittedKernel",
    "Input",
    "Kernel",
    "Learner",
    "Map",
    "Metric",
    "Operation",
    "Power",
    "Rows",
    "View",
    "as_kernel",
    "parse_kernel",
]
