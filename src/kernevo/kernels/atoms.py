"""The base kernels.

A new one is one class: it then parses, prints, compiles, exports and has a gradient. With `shapes`, `auto` tries it.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from numbers import Real
from typing import ClassVar

import numpy as np

from kernevo import limits
from kernevo.errors import InputError, quoted
from kernevo.kernels import expression as ex
from kernevo.kernels.algebra import Kernel
from kernevo.kernels.derived import Derived, operand_latex, operand_text
from kernevo.kernels.derived_input import DerivedColumns
from kernevo.kernels.expression import Expression, X, Z
from kernevo.kernels.inputs import GIVEN, METRICS, VIEWS, Codes, Columns, Input, OwnUnits, is_built_in
from kernevo.kernels.parameters import Parameter, declared_parameters, parameter
from kernevo.kernels.printing import number_latex, number_text, rounded
from kernevo.kernels.trees import FUNCTIONS, NORMS
from kernevo.kernels.views import Scaled, Standard, Unit

#: Every base kernel by its name, in the order of definition.
ATOMS: dict[str, type["Atom"]] = {}

_RESERVED_NAMES = frozenset({"x", "z", "precomputed", "rest", *NORMS, *FUNCTIONS})
_VIEW_SYMBOLS = {"rank": "r", "decorrelated": "u", "frequency": "n"}
_METRIC_SYMBOLS = {None: "", "weights": "W", "warps": "B", "linear": "M"}


class ParameterError(InputError):
    """A base kernel was given a bad value for the parameter `name`. The parser points at it."""

    name = ""

    @classmethod
    def of(cls, name: str, problem: str) -> "ParameterError":
        error = cls(f"{name} {problem}")
        error.name = name
        return error


@dataclass(frozen=True)
class Shape:
    """One way in which `auto` and `random` try a base kernel.

    Attributes
    ----------
    name : str
        It differs from that of every other shape.
    gamma : float
        A bandwidth that suits most tables, where the mean distance between two rows is 1.
    is_radial : bool
        Whether it depends only on Euclidean distance, and so gains from a learned mix of the columns.
    settings : mapping
        The base kernel's other parameters.
    tries_weights : bool
        Whether it is tried under learned weights and warps too, each of which costs a Gram matrix for each fold.
    """

    name: str
    gamma: float = 1.0
    is_radial: bool = False
    settings: Mapping[str, float] = field(default_factory=dict, compare=False)
    tries_weights: bool = True


@dataclass(frozen=True, eq=False, repr=False)
class Atom(Kernel):
    """A base kernel: a shape, on a view of some columns, under a metric.

    A subclass is a frozen dataclass whose fields are its parameters, and whose `_expression` states its formula on
    `self.space`. Each `float` field is part of `theta`; `parameter` gives it bounds of its own.
    """

    name: ClassVar[str]
    #: LaTeX, in which <x>, <z> and each <parameter> are filled in.
    notation: ClassVar[str]
    #: Completes "Two rows count as alike when ...". <columns> and each <parameter> are filled in.
    meaning: ClassVar[str]
    #: How `auto` tries it, if it has a `gamma` and is positive semi-definite. A subclass starts with none.
    shapes: ClassVar[tuple[Shape, ...]] = ()

    _: KW_ONLY
    columns: tuple[str, ...] = ()
    view: str | None = None
    metric: str | None = None
    scales: tuple[float, ...] = ()

    def __init_subclass__(cls) -> None:
        """Makes the class known to the parser. A class that is defined again, as in a notebook, replaces itself."""
        if "name" not in vars(cls):  # under its parent's name it would be saved, and read back, as the parent
            cls.name = cls.__name__
        if "shapes" not in vars(cls):
            cls.shapes = ()
        if cls._expression is Atom._expression:  # only a base for other classes
            return
        if not isinstance(cls.name, str) or not re.fullmatch(r"[A-Za-z_]\w*", cls.name):
            raise InputError(f"A kernel's name must be one word that starts with a letter, not {quoted(cls.name)}.")
        is_taken = cls.name in ATOMS and is_built_in(ATOMS[cls.name]) and not is_built_in(cls)
        if is_taken or cls.name in _RESERVED_NAMES:
            raise InputError(f"The name {quoted(cls.name)} is taken in formulas. Give {cls.__name__} another `name`.")
        ATOMS[cls.name] = cls

    def __post_init__(self) -> None:
        if self.columns:
            self._check_columns()
        if not isinstance(self.scales, tuple) or self.scales:
            self._check_scales()
        for option, value, choices in (("view", self.view, self._views), ("metric", self.metric, METRICS)):
            if value is not None and not choices:
                raise ParameterError.of(option, f"cannot be set in {self.name}")
            if value is not None and value not in choices:
                raise ParameterError.of(option, f"must be one of {', '.join(choices)}, not {value}")
        if (self.metric or self.scales) and not issubclass(VIEWS[self.view or "standard"], Standard):
            raise ParameterError.of("metric" if self.metric else "scales", f"cannot be set beside view={self.view}")
        if self.metric == "warps" and self.view != "rank":
            raise ParameterError.of("metric", "warps bends the columns' ranks, so it needs view=rank")
        if self.metric and self.view == "decorrelated":
            raise ParameterError.of("metric", "cannot be set beside view=decorrelated")
        if self.view == "frequency" and (not self.columns or self.has_derived_columns):
            raise ParameterError.of("view", "frequency needs the categories whose levels are to be counted, by name")
        for name, number in self.parameters.items():
            if not isinstance(number, Real) or not math.isfinite(number):
                raise ParameterError.of(name, f"must be a finite number, not {number}")
            if name == "degree" and not (number == int(number) and 0 <= number <= limits.EXPONENT):
                raise ParameterError.of(name, f"must be a whole number from 0 to {limits.EXPONENT:,}, not {number:g}")
            if name == "gamma" and number < 0:
                raise ParameterError.of(name, f"cannot be negative, and is {number:g}")

    def _refuse(self, options: tuple[str, ...], reason: str) -> None:
        for option in options:
            if getattr(self, option):
                raise ParameterError.of(option, f"cannot be set in {self.name}, {reason}")

    def _check_columns(self) -> None:
        if isinstance(self.columns, str) or not all(isinstance(name, str) for name in self.columns):
            raise InputError(f"columns must be a list of names, not {self.columns!r}")
        object.__setattr__(self, "columns", tuple(self.columns))
        if len(set(self.columns)) < len(self.columns):
            name, _ = Counter(self.columns).most_common(1)[0]
            raise InputError(f"{self.name} names the column {quoted(name)} twice")

    def _check_scales(self) -> None:
        scales = np.array(self.scales, object, ndmin=1).tolist()
        if not all(isinstance(scale, float | Real) and 0 < float(scale) < math.inf for scale in scales):
            raise ParameterError.of("scales", f"must be numbers above 0, as in scales=(1, 0.5), not {self.scales}")
        if scales and len(scales) != len(self.columns):
            counts = f"there are {len(scales)} for {len(self.columns)}"
            raise ParameterError.of("scales", f"needs one number for each column that {self.name} names, and {counts}")
        if scales and self.metric:
            raise ParameterError.of("scales", "cannot be given beside a metric, which learns its own")
        object.__setattr__(self, "scales", tuple(map(float, scales)))

    @classmethod
    def of_shape(cls, shape: Shape) -> "Atom":
        return cls(**shape.settings).with_gamma(shape.gamma)  # type: ignore[arg-type]

    def with_columns(self, columns: tuple[str, ...], scales: tuple[float, ...] = ()) -> "Atom":
        return replace(self, columns=columns, scales=scales)

    def with_gamma(self, gamma: float) -> "Atom":
        """This base kernel with the gamma rounded to the few digits that a search needs.

        One that has no gamma is unchanged.
        """
        if "gamma" not in self.parameters:
            return self
        return replace(self, gamma=rounded(gamma))  # type: ignore[call-arg]

    @property
    def parameters(self) -> dict[str, float]:
        """Every number that the formula prints, whole numbers too."""
        return {option.name: getattr(self, option.name) for option in fields(self) if not option.kw_only}

    @property
    def own_parameters(self) -> tuple[Parameter, ...]:
        return declared_parameters(self)

    @property
    def unit(self) -> Unit:
        return "euclidean"

    @property
    def _views(self) -> tuple[str, ...]:
        return tuple(name for name in VIEWS if name != "idf")

    @property
    def source(self) -> Input:
        """What it reads, before any view."""
        if self.has_derived_columns:
            return DerivedColumns(tuple(sorted(self.columns)))
        return Columns(tuple(sorted(self.columns))) if self.columns else GIVEN

    @property
    def mixes_columns(self) -> bool:
        return self.metric == "linear" or self.view == "decorrelated"

    @property
    def has_derived_columns(self) -> bool:
        return any(isinstance(name, Derived) for name in self.columns)

    @cached_property
    def space(self) -> Input:
        """The input whose coordinates it compares."""
        if self.view or self.metric or self.scales:
            return self._under(self.view or "standard")
        return self.source

    def _under(self, view_name: str) -> Input:
        view = VIEWS[view_name].on(self.source)
        if not isinstance(view, Standard):
            return view
        return Scaled(METRICS[self.metric](view) if self.metric else view, self.unit, self._sorted_scales)

    @property
    def _sorted_scales(self) -> tuple[float, ...]:
        return tuple(scale for _, scale in sorted(zip(self.columns, self.scales, strict=False)))

    @property
    def spaces(self) -> tuple[Input, ...]:
        return (self.space,)

    @property
    def size(self) -> int:
        return 1

    def _text(self) -> str:
        arguments = [operand_text(name) for name in self.columns]
        arguments += [f"{name}={number_text(value)}" for name, value in self.parameters.items()]
        if self.scales:
            arguments.append(f"scales=({', '.join(map(number_text, self.scales))})")
        if self.view:
            arguments.append(f"view={self.view}")
        if self.metric:
            arguments.append(f"metric={self.metric}")
        return f"{self.name}({', '.join(arguments)})"

    def latex(self) -> str:
        text = self.notation
        for name, value in self.parameters.items():
            text = text.replace(f"<{name}>", number_latex(value))
        text = text.replace("+ -", "- ").replace("^{1}", "")
        # Columns go in last and in one pass, so that nothing in a name is taken for notation.
        return re.sub("<([xz])>", lambda row: self._row_latex(row[1]), text)

    def _row_latex(self, row: str) -> str:
        if self.columns:
            row += "_{" + r",\, ".join(map(operand_latex, self.columns)) + "}"
        metric = "D" if self.scales else _METRIC_SYMBOLS.get(self.metric, "M")
        if self.view in _VIEW_SYMBOLS:
            return rf"{metric}\,{_VIEW_SYMBOLS[self.view]}({row})"
        return f"{metric} {row}"


@dataclass(frozen=True, eq=False, repr=False)
class RBF(Atom):
    """exp(−gamma·‖x−z‖²)"""

    name = "rbf"
    notation = r"\exp(-<gamma> \Vert <x> - <z> \Vert^2)"
    meaning = "they are close in <columns>, which gives a smooth surface"
    shapes = (Shape("rbf", 1.5, is_radial=True),)

    gamma: float = parameter(1.0)

    def _expression(self) -> Expression:
        return (-self.gamma * ex.squared_distance(self.space)).apply("exp")


@dataclass(frozen=True, eq=False, repr=False)
class Matern(Atom):
    """(1 + gamma·‖x−z‖)·exp(−gamma·‖x−z‖), the Matérn kernel of order 3/2"""

    name = "matern"
    notation = r"(1 + <gamma> \Vert <x> - <z> \Vert) \exp(-<gamma> \Vert <x> - <z> \Vert)"
    meaning = "they are close in <columns>, which gives a surface that bends but has no kinks"
    shapes = (Shape("matern", 2.0, is_radial=True),)

    gamma: float = parameter(1.0)

    def _expression(self) -> Expression:
        return matern(self.space, self.gamma)


def matern(space: Input, gamma: float) -> Expression:
    distance = ex.squared_distance(space).apply("sqrt")
    return (gamma * distance + 1.0) * (-gamma * distance).apply("exp")


@dataclass(frozen=True, eq=False, repr=False)
class Laplace(Atom):
    """exp(−gamma·‖x−z‖ₚ)"""

    name = "laplace"
    notation = r"\exp(-<gamma> \Vert <x> - <z> \Vert_{<p>})"
    meaning = "they are close, with near neighbours counting most, which allows sharp changes"
    shapes = (
        Shape("laplace2", 0.8, is_radial=True, settings={"p": 2}, tries_weights=False),
        Shape("laplace1", 0.8, settings={"p": 1}),
    )

    gamma: float = parameter(1.0)
    p: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.p not in (1, 2):
            raise ParameterError.of("p", f"must be 1 or 2, not {self.p:g}")

    @property
    def unit(self) -> Unit:
        return "manhattan" if self.p == 1 else "euclidean"

    def _expression(self) -> Expression:
        if self.p == 1:
            return (-self.gamma * ex.manhattan_distance(self.space)).apply("exp")
        return (-self.gamma * ex.squared_distance(self.space).apply("sqrt")).apply("exp")


@dataclass(frozen=True, eq=False, repr=False)
class Additive(Atom):
    """Σₖ exp(−gamma·|xₖ−zₖ|)"""

    name = "additive"
    notation = r"\sum_k \exp\left(-<gamma> \vert <x> - <z> \vert_k\right)"
    meaning = "single columns are close, which gives each column a curve of its own"
    shapes = (Shape("additive", 0.5, tries_weights=False),)

    gamma: float = parameter(1.0)

    def with_gamma(self, gamma: float) -> Atom:
        """Rounds the gamma to a power of two, since each bandwidth needs its own pass over the columns."""
        return replace(self, gamma=rounded(2.0 ** round(math.log2(gamma)), 3))

    @property
    def unit(self) -> Unit:
        return "column"

    def _expression(self) -> Expression:
        return ex.decay(self.space, self.gamma)


@dataclass(frozen=True, eq=False, repr=False)
class Linear(Atom):
    """x·z"""

    name = "linear"
    notation = r"\langle <x>, <z> \rangle"
    meaning = "they lean the same way, which gives a straight-line trend"
    shapes = (Shape("linear"),)

    def _expression(self) -> Expression:
        return ex.dot(self.space)


@dataclass(frozen=True, eq=False, repr=False)
class Poly(Atom):
    """(gamma·x·z + coef0) ^ degree"""

    name = "poly"
    notation = r"(<gamma> \langle <x>, <z> \rangle + <coef0>)^{<degree>}"
    meaning = "they lean the same way, which gives a trend with interactions up to the degree"

    gamma: float = parameter(1.0)
    coef0: float = parameter(0.0)
    degree: int = 3

    def _expression(self) -> Expression:
        return (self.gamma * ex.dot(self.space) + self.coef0) ** self.degree


@dataclass(frozen=True, eq=False, repr=False)
class Periodic(Atom):
    """exp(−gamma·Σₖ sin²(π(xₖ−zₖ) / period)), in the columns' own units, which for a date are days"""

    name = "periodic"
    notation = r"\exp\left(-<gamma> \left\Vert \sin \frac{\pi (<x> - <z>)}{<period>} \right\Vert^2\right)"
    meaning = "they are at the same point of a cycle of <period> in <columns>, which gives a pattern that repeats"

    period: float = parameter(1.0, bounds=(1e-9, 1e12))  # in any units
    gamma: float = parameter(1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.period > 0:
            raise ParameterError.of("period", f"must be above 0, not {self.period:g}")
        self._refuse(("view", "metric", "scales"), "whose period is in the column's own units")

    @property
    def source(self) -> Input:
        columns = tuple(sorted(self.columns))
        return DerivedColumns(columns, in_own_units=True) if self.has_derived_columns else OwnUnits(columns)

    def _expression(self) -> Expression:
        return (-self.gamma * ex.cycle(self.space, self.period)).apply("exp")


@dataclass(frozen=True, eq=False, repr=False)
class Match(Atom):
    """exp(−gamma·Σₖ [xₖ≠zₖ]), which tells all of a category's levels apart, however many they are"""

    name = "match"
    notation = r"\exp(-<gamma> \Vert <x> \neq <z> \Vert_1)"
    meaning = "they have the same levels of <columns>"

    gamma: float = parameter(1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse(("view", "metric"), "which only asks whether two values are equal")
        if self.scales and self.has_derived_columns:
            raise ParameterError.of("scales", "cannot be set in a match of derived columns")

    @property
    def space(self) -> Input:
        columns = tuple(sorted(self.columns))
        if self.has_derived_columns:
            return DerivedColumns(columns, in_own_units=True)
        return Codes(columns, self._sorted_scales)

    def _expression(self) -> Expression:
        return (-self.gamma * ex.mismatch(self.space)).apply("exp")


@dataclass(frozen=True, eq=False, repr=False)
class Sigmoid(Atom):
    """tanh(gamma·x·z + coef0)"""

    name = "sigmoid"
    notation = r"\tanh(<gamma> \langle <x>, <z> \rangle + <coef0>)"
    meaning = "they lean the same way, up to a ceiling"

    gamma: float = parameter(1.0)
    coef0: float = parameter(0.0)

    def _expression(self) -> Expression:
        return (self.gamma * ex.dot(self.space) + self.coef0).apply("tanh")


@dataclass(frozen=True, eq=False, repr=False)
class IMQ(Atom):
    """1 / √(‖x−z‖² + b²)"""

    name = "imq"
    notation = r"\frac{1}{\sqrt{\Vert <x> - <z> \Vert^2 + {<b>}^2}}"
    meaning = "they are close, with distant rows still counting a little"

    b: float = parameter(1.0)

    def _expression(self) -> Expression:
        return ex.constant(1) / (ex.squared_distance(self.space) + self.b * self.b).apply("sqrt")


@dataclass(frozen=True, eq=False, repr=False)
class Anova(Atom):
    """(Σₖ exp(−gamma·(xₖ−zₖ)²)) ^ degree"""

    name = "anova"
    notation = r"\left(\sum_k \exp\left(-<gamma> (<x> - <z>)_k^2\right)\right)^{<degree>}"
    meaning = "many single columns are close, with interactions up to the degree"

    gamma: float = parameter(1.0)
    degree: int = 1

    @property
    def unit(self) -> Unit:
        return "column"

    def _expression(self) -> Expression:
        return ex.column_sum((-self.gamma * (X - Z) ** 2).apply("exp"), self.space) ** self.degree


@dataclass(frozen=True, eq=False, repr=False)
class Tanimoto(Atom):
    """x·z / (x·x + z·z − x·z), and 1 for two zero rows"""

    name = "tanimoto"
    notation = r"\frac{\langle <x>, <z> \rangle}{\Vert <x> - <z> \Vert^2 + \langle <x>, <z> \rangle}"
    meaning = "they share most of the features that either has"

    def _expression(self) -> Expression:
        return ex.dot(self.space).over(ex.squared_distance(self.space) + ex.dot(self.space))
