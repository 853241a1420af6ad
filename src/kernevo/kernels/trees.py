"""Typed trees over the row vectors x and z (Dioşan, Rogozan and Pécuchet, 2008)."""

import math
from dataclasses import dataclass
from functools import cached_property

from kernevo.errors import InputError
from kernevo.kernels import expression as ex
from kernevo.kernels.algebra import PRODUCT, Kernel, bracketed_latex
from kernevo.kernels.expression import Expression
from kernevo.kernels.inputs import GIVEN, Input
from kernevo.kernels.parameters import Parameter, declared_parameters, parameter
from kernevo.kernels.printing import number_latex, number_text

NORMS = ("EN", "SP", "GN")
FUNCTIONS = ("sin", "cos", "exp", "log")
GN_GAMMA = 0.01  # the paper's


@dataclass(frozen=True, eq=False, repr=False)
class Row(Kernel):
    """x or z."""

    name: str

    @property
    def is_vector(self) -> bool:
        return True

    def _text(self) -> str:
        return self.name

    def _expression(self) -> Expression:
        return ex.X if self.name == "x" else ex.Z

    def latex(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False, repr=False)
class Norm(Kernel):
    """EN(u, v) = Σ(uᵢ−vᵢ)², SP(u, v) = Σuᵢvᵢ, or GN(u, v) = exp(−gamma·EN(u, v))."""

    name: str
    u: Kernel
    v: Kernel
    gamma: float = parameter(GN_GAMMA)

    def __post_init__(self) -> None:
        if not (self.u.is_vector or self.v.is_vector):
            raise InputError(f"{self.name} takes vectors made of x and z, and was given two scalars")
        if isinstance(self.gamma, str) or not 0 <= self.gamma < math.inf:
            raise InputError(f"gamma must be a number, zero or more, not {self.gamma}")

    @property
    def children(self) -> tuple[Kernel, ...]:
        return self.u, self.v

    def with_children(self, *children: Kernel) -> Kernel:
        return Norm(self.name, children[0], children[1], self.gamma)

    @property
    def own_parameters(self) -> tuple[Parameter, ...]:
        return declared_parameters(self) if self.name == "GN" else ()

    @cached_property
    def size(self) -> int:
        return 1 + self.u.size + self.v.size

    @cached_property
    def spaces(self) -> tuple[Input, ...]:
        return tuple(dict.fromkeys((GIVEN, *self.u.spaces, *self.v.spaces)))

    def _text(self) -> str:
        gamma = f", gamma={number_text(self.gamma)}" if self.name == "GN" and self.gamma != GN_GAMMA else ""
        return f"{self.name}({self.u.text}, {self.v.text}{gamma})"

    def _expression(self) -> Expression:
        u, v = sorted((self.u.expression, self.v.expression), key=lambda operand: operand.key)
        if self.name == "SP":
            return ex.column_sum(u * v)
        distance = ex.column_sum((u - v) ** 2)
        return distance if self.name == "EN" else (-self.gamma * distance).apply("exp")

    def latex(self) -> str:
        if self.name == "SP":
            return rf"\langle {self.u.latex()}, {self.v.latex()} \rangle"
        distance = rf"\Vert {self.u.latex()} - {bracketed_latex(self.v, PRODUCT)} \Vert^2"
        return distance if self.name == "EN" else rf"\exp\left(-{number_latex(self.gamma)} {distance}\right)"


@dataclass(frozen=True, eq=False, repr=False)
class Function(Kernel):
    """sin, cos, exp or log, none of them protected."""

    name: str
    argument: Kernel

    @property
    def children(self) -> tuple[Kernel, ...]:
        return (self.argument,)

    def with_children(self, *children: Kernel) -> Kernel:
        return Function(self.name, children[0])

    @property
    def is_vector(self) -> bool:
        return self.argument.is_vector

    def _text(self) -> str:
        return f"{self.name}({self.argument.text})"

    def _expression(self) -> Expression:
        return self.argument.expression.apply(self.name)

    def latex(self) -> str:
        return rf"\{self.name}\left({self.argument.latex()}\right)"


def mirrored(tree: Kernel) -> Kernel:
    """The tree with x and z exchanged."""
    if isinstance(tree, Row):
        return Row("z" if tree.name == "x" else "x")
    return tree.with_children(*map(mirrored, tree.children))
