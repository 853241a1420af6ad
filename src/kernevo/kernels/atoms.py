"""The base kernels. A new one is a new class here: it parses, prints, compiles and exports with no other edit."""

import math
import re
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Real
from typing import ClassVar

from kernevo import limits
from kernevo.errors import InputError, quoted
from kernevo.kernels import expression as ex
from kernevo.kernels.algebra import Kernel, number_latex, number_text
from kernevo.kernels.expression import Expression, X, Z
from kernevo.kernels.spaces import GIVEN, METRICS, VIEWS, Space, Unit
from kernevo.kernels.trees import FUNCTIONS, NORMS

ATOMS: dict[str, type["Atom"]] = {}
_RESERVED_NAMES = frozenset({"x", "z", "precomputed", *NORMS, *FUNCTIONS})


@dataclass(frozen=True, eq=False, repr=False)
class Atom(Kernel):
    """A shape, on a view of the columns, under a metric."""

    name: ClassVar[str]
    #: LaTeX, in which <x>, <z> and each <parameter> are filled in.
    notation: ClassVar[str]
    #: Completes "Two rows count as alike when ...".
    meaning: ClassVar[str]

    _: KW_ONLY
    view: str | None = None
    metric: str | None = None

    def __init_subclass__(cls) -> None:
        """Makes the class known to the parser. A class that is defined again, as in a notebook, replaces itself."""
        if "name" not in vars(cls):  # under its parent's name it would be saved, and read back, as the parent
            cls.name = cls.__name__
        if cls._expression is Atom._expression:  # only a base for other classes
            return
        if not isinstance(cls.name, str) or not re.fullmatch(r"[A-Za-z_]\w*", cls.name):
            raise InputError(f"A kernel's name must be one word that starts with a letter, not {quoted(cls.name)}.")
        is_built_in = cls.name in ATOMS and ATOMS[cls.name].__module__ == __name__ != cls.__module__
        if is_built_in or cls.name in _RESERVED_NAMES:
            raise InputError(f"The name {quoted(cls.name)} is taken in formulas. Give {cls.__name__} another `name`.")
        ATOMS[cls.name] = cls

    def __post_init__(self) -> None:
        for option, value, choices in (("view", self.view, VIEWS), ("metric", self.metric, METRICS)):
            if value is not None and value not in choices:
                raise InputError(f"{option} must be one of {', '.join(choices)}, not {value}")
        for name, number in self.parameters.items():
            if not isinstance(number, Real) or not math.isfinite(number):
                raise InputError(f"{name} must be a finite number, not {number}")
            if name == "degree" and not (number == int(number) and 0 <= number <= limits.EXPONENT):
                raise InputError(f"degree must be a whole number from 0 to {limits.EXPONENT:,}, not {number:g}")
            if name == "gamma" and number < 0:
                raise InputError(f"gamma cannot be negative, and is {number:g}")

    @property
    def parameters(self) -> dict[str, float]:
        return {field.name: getattr(self, field.name) for field in fields(self) if not field.kw_only}

    @property
    def unit(self) -> Unit:
        return "euclidean"

    @property
    def space(self) -> Space:
        return Space(self.view or "standard", self.metric, self.unit) if self.view or self.metric else GIVEN

    @property
    def spaces(self) -> tuple[Space, ...]:
        return (self.space,)

    @property
    def size(self) -> int:
        return 1

    def _text(self) -> str:
        settings = [f"{name}={number_text(value)}" for name, value in self.parameters.items()]
        settings += [f"{name}={value}" for name, value in (("view", self.view), ("metric", self.metric)) if value]
        return f"{self.name}({', '.join(settings)})"

    def latex(self) -> str:
        metric = {None: "", "weights": "W", "linear": "M"}[self.metric]
        row = metric + (r"\,r(%s)" if self.view == "rank" else " %s")
        values = {name: number_latex(value) for name, value in self.parameters.items()}
        text = self.notation
        for name, value in (values | {"x": row % "x", "z": row % "z"}).items():
            text = text.replace(f"<{name}>", value)
        return text.replace("+ -", "- ").replace("^{1}", "")


@dataclass(frozen=True, eq=False, repr=False)
class Linear(Atom):
    """x·z"""

    name = "linear"
    notation = r"\langle <x>, <z> \rangle"
    meaning = "they lean the same way, which gives a straight-line trend"

    def _expression(self) -> Expression:
        return ex.dot(self.space)


@dataclass(frozen=True, eq=False, repr=False)
class Poly(Atom):
    """(gamma·x·z + coef0) ^ degree"""

    name = "poly"
    notation = r"(<gamma> \langle <x>, <z> \rangle + <coef0>)^{<degree>}"
    meaning = "they lean the same way, which gives a trend with interactions up to the degree"

    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 3

    def _expression(self) -> Expression:
        return (self.gamma * ex.dot(self.space) + self.coef0) ** self.degree


@dataclass(frozen=True, eq=False, repr=False)
class RBF(Atom):
    """exp(−gamma·‖x−z‖²)"""

    name = "rbf"
    notation = r"\exp(-<gamma> \Vert <x> - <z> \Vert^2)"
    meaning = "they are close in all columns at once, which gives a smooth surface"

    gamma: float = 1.0

    def _expression(self) -> Expression:
        return (-self.gamma * ex.squared_distance(self.space)).apply("exp")


@dataclass(frozen=True, eq=False, repr=False)
class Laplace(Atom):
    """exp(−gamma·‖x−z‖ₚ)"""

    name = "laplace"
    notation = r"\exp(-<gamma> \Vert <x> - <z> \Vert_{<p>})"
    meaning = "they are close, with near neighbours counting most, which allows sharp changes"

    gamma: float = 1.0
    p: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.p not in (1, 2):
            raise InputError(f"p must be 1 or 2, not {self.p:g}")

    @property
    def unit(self) -> Unit:
        return "manhattan" if self.p == 1 else "euclidean"

    def _expression(self) -> Expression:
        distance = ex.manhattan_distance(self.space) if self.p == 1 else ex.squared_distance(self.space).apply("sqrt")
        return (-self.gamma * distance).apply("exp")


@dataclass(frozen=True, eq=False, repr=False)
class Matern(Atom):
    """(1 + gamma·‖x−z‖)·exp(−gamma·‖x−z‖), the Matérn kernel of order 3/2"""

    name = "matern"
    notation = r"(1 + <gamma> \Vert <x> - <z> \Vert) \exp(-<gamma> \Vert <x> - <z> \Vert)"
    meaning = "they are close in all columns at once, which gives a surface that bends but has no kinks"

    gamma: float = 1.0

    def _expression(self) -> Expression:
        distance = ex.squared_distance(self.space).apply("sqrt")
        return (self.gamma * distance + 1.0) * (-self.gamma * distance).apply("exp")


@dataclass(frozen=True, eq=False, repr=False)
class Sigmoid(Atom):
    """tanh(gamma·x·z + coef0)"""

    name = "sigmoid"
    notation = r"\tanh(<gamma> \langle <x>, <z> \rangle + <coef0>)"
    meaning = "they lean the same way, up to a ceiling"

    gamma: float = 1.0
    coef0: float = 0.0

    def _expression(self) -> Expression:
        return (self.gamma * ex.dot(self.space) + self.coef0).apply("tanh")


@dataclass(frozen=True, eq=False, repr=False)
class IMQ(Atom):
    """1 / √(‖x−z‖² + b²)"""

    name = "imq"
    notation = r"\frac{1}{\sqrt{\Vert <x> - <z> \Vert^2 + {<b>}^2}}"
    meaning = "they are close, with distant rows still counting a little"

    b: float = 1.0

    def _expression(self) -> Expression:
        return ex.constant(1) / (ex.squared_distance(self.space) + self.b * self.b).apply("sqrt")


@dataclass(frozen=True, eq=False, repr=False)
class Anova(Atom):
    """(Σₖ exp(−gamma·(xₖ−zₖ)²)) ^ degree"""

    name = "anova"
    notation = r"\left(\sum_k \exp\left(-<gamma> (<x> - <z>)_k^2\right)\right)^{<degree>}"
    meaning = "many single columns are close, with interactions up to the degree"

    gamma: float = 1.0
    degree: int = 1

    @property
    def unit(self) -> Unit:
        return "column"

    def _expression(self) -> Expression:
        return ex.column_sum((-self.gamma * (X - Z) ** 2).apply("exp"), self.space) ** self.degree


@dataclass(frozen=True, eq=False, repr=False)
class Additive(Atom):
    """Σₖ exp(−gamma·|xₖ−zₖ|)"""

    name = "additive"
    notation = r"\sum_k \exp\left(-<gamma> \vert <x> - <z> \vert_k\right)"
    meaning = "single columns are close, which gives each column a curve of its own"

    gamma: float = 1.0

    @property
    def unit(self) -> Unit:
        return "column"

    def _expression(self) -> Expression:
        return ex.decay(self.space, self.gamma)


@dataclass(frozen=True, eq=False, repr=False)
class Tanimoto(Atom):
    """x·z / (x·x + z·z − x·z), and 1 for two zero rows"""

    name = "tanimoto"
    notation = r"\frac{\langle <x>, <z> \rangle}{\Vert <x> - <z> \Vert^2 + \langle <x>, <z> \rangle}"
    meaning = "they share most of the features that either has"

    def _expression(self) -> Expression:
        return ex.dot(self.space).over(ex.squared_distance(self.space) + ex.dot(self.space))
