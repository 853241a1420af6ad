"""Methods side by side on the same splits, with statistics."""

from kernevo.comparison.contest import compare
from kernevo.comparison.results import Comparison

__all__ = ["Comparison", "compare"]
