"""Find the SVM kernel for a table by evolution.

Names load on first use, so that prediction never imports scikit-learn or the search.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kernevo.version import __version__ as __version__

if TYPE_CHECKING:
    from kernevo import strategies
    from kernevo.comparison import compare
    from kernevo.errors import InputError, KernevoNotice, KernevoWarning
    from kernevo.estimators import EvolvedSVC, EvolvedSVR, KernelSVC, KernelSVR, cross_val_decision
    from kernevo.kernels import Kernel, parse_kernel
    from kernevo.serving.facade import load
    from kernevo.tables import read_table

__all__ = [
    "EvolvedSVC",
    "EvolvedSVR",
    "InputError",
    "Kernel",
    "KernelSVC",
    "KernelSVR",
    "KernevoNotice",
    "KernevoWarning",
    "compare",
    "cross_val_decision",
    "load",
    "parse_kernel",
    "read_table",
    "strategies",
]

_HOMES = {
    "comparison": ("compare",),
    "errors": ("InputError", "KernevoNotice", "KernevoWarning"),
    "estimators": ("EvolvedSVC", "EvolvedSVR", "KernelSVC", "KernelSVR", "cross_val_decision"),
    "kernels": ("Kernel", "parse_kernel"),
    "serving.facade": ("load",),
    "tables": ("read_table",),
}


def __getattr__(name: str) -> Any:
    if name == "strategies":
        return import_module("kernevo.strategies")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"kernevo.{home}"), name)
    raise AttributeError(f"module 'kernevo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
