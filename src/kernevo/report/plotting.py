"""matplotlib, imported whatever MPLBACKEND says.

A notebook sets that for the programs that it starts, and matplotlib refuses to load if the back end is not installed.
Charts are drawn as SVG, and use none.
"""

import os
import sys
from contextlib import suppress

_backend = None
if "matplotlib" not in sys.modules:
    _backend = os.environ.pop("MPLBACKEND", None)
try:
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter
finally:
    if _backend is not None:
        os.environ["MPLBACKEND"] = _backend
if _backend:
    with suppress(ValueError, RuntimeError):
        matplotlib.rcParams["backend"] = _backend  # for the user's own plots

__all__ = ["Axes", "Axis", "Figure", "MaxNLocator", "PercentFormatter", "matplotlib"]
