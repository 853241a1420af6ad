"""A derived column in an ONNX graph."""

from collections.abc import Callable

import numpy as np

from kernevo.analysis.onnx.nodes import Graph
from kernevo.kernels.derived import FUNCTIONS, LARGEST, NEAR_ZERO, NEGATION, Derived, Operand

_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "**": "Pow", NEGATION: "Neg"}


def derived_values(g: Graph, operand: Operand, column: Callable[[str], str]) -> str:
    """Adds the nodes that compute what `kernels.derived.values_of` does."""
    if not isinstance(operand, Derived):
        return column(operand) if isinstance(operand, str) else g.constant(float(operand))
    operator = operand.operator
    parts = [derived_values(g, each, column) for each in operand.operands]
    values = g.function(operator, *parts) if operator in FUNCTIONS else g(_OPERATORS[operator], *parts)
    if operator in ("+", "-"):
        values = g("Where", g("Less", g("Abs", values), g("Mul", g("Abs", parts[0]), NEAR_ZERO)), 0.0, values)
    if operator == "**":
        values = g("Where", g("IsNaN", g("Add", *parts)), np.nan, values)
    return g("Where", g("Less", g("Abs", values), LARGEST), values, np.nan)
