"""A table's columns as the search for structure sees them, and the way back from its formulas to kernels."""

import math
import operator
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from kernevo.data.features import Block
from kernevo.kernels import Constant, Kernel
from kernevo.kernels.atoms import Atom, Periodic
from kernevo.kernels.expression import on_circles
from kernevo.kernels.inputs import GIVEN, Codes
from kernevo.kernels.inputs import VIEWS as ALL_VIEWS
from kernevo.kernels.views import Frequency, column_map
from kernevo.search.candidates import rounded
from kernevo.search.structure.formula import Factor, Formula, Term
from kernevo.search.structure.shapes import SHAPES
from kernevo.svm.data import TrainingData

VIEWS = ("standard", "rank")
#: Two more views, which have one place for each column: its level's code, and the log of how common that level is.
CODES = "codes"
FREQUENCY = "frequency"


class Layout(NamedTuple):
    """Of a factor's coordinates: their `places` in a view; the place of each one's column among the factor's, which
    `owners` has; and the `firsts` of each column.
    """

    places: np.ndarray
    owners: np.ndarray
    firsts: np.ndarray


_CIRCLE = Layout(np.arange(2), np.zeros(2, int), np.zeros(1, int))


@dataclass(frozen=True, eq=False)
class Columns:
    """Some rows of the user's columns. No label has a part in them.

    Attributes
    ----------
    views : dict
        For each view, float32 of shape (n_places, n_rows). A column has one place, or one for each level or flag.
    places : tuple of arrays
        Each column's.
    is_number : array of shape (n_columns,)
        Whether it has more than two values, in an order.
    clocks : dict
        The values, in their own units, of the columns that may have periods: dates, and the time column.
    dates : frozenset
        Those of the clocks that count days.
    time : int or None
        The time column.
    categories : frozenset
    pooled : frozenset
        The categories whose rare levels only the codes tell apart.
    """

    views: dict[str, np.ndarray]
    places: tuple[np.ndarray, ...]
    is_number: np.ndarray
    clocks: dict[int, np.ndarray]
    dates: frozenset[int]
    time: int | None
    categories: frozenset[int] = frozenset()
    pooled: frozenset[int] = frozenset()
    _layouts: dict[tuple[bool, tuple[int, ...]], Layout] = field(default_factory=dict)  # shared by all sets of rows

    def __len__(self) -> int:
        return len(self.places)

    @property
    def n_rows(self) -> int:
        return int(self.views["standard"].shape[1])

    def __getitem__(self, rows: np.ndarray) -> "Columns":
        views = {view: values.take(rows, axis=1) for view, values in self.views.items()}
        return replace(self, views=views, clocks={column: times[rows] for column, times in self.clocks.items()})

    def layout(self, factor: Factor) -> Layout:
        if factor.period:
            return _CIRCLE
        key = (factor.view in VIEWS, factor.columns)
        if key not in self._layouts:
            places = [self.places[column] if factor.view in VIEWS else [column] for column in factor.columns]
            widths = np.array([len(own) for own in places])
            owners = np.repeat(np.arange(len(widths)), widths)
            self._layouts[key] = Layout(np.concatenate(places), owners, widths.cumsum() - widths)
        return self._layouts[key]

    def coordinates(self, factor: Factor) -> np.ndarray:
        """The rows as the factor compares them, in float32 of shape (n_coordinates, n_rows)."""
        layout = self.layout(factor)
        if factor.period:
            values = on_circles(self.clocks[factor.columns[0]][:, None], factor.period).T.astype(np.float32)
        else:
            values = self.views[factor.view][layout.places]
        if factor.view != CODES:
            values *= np.exp(factor.log_rates, dtype=np.float32)[layout.owners, None]
        return values

    def factor(self, shape: str, view: str, columns: tuple[int, ...], shift: float = 0.0) -> Factor:
        """A new factor with its usual rates. A rank says nothing of later times, so time is never ranked."""
        if shape == "match":
            view = CODES
        elif view in VIEWS and (self.time in columns or not self.is_number[list(columns)].any()):
            view = "standard"
        return Factor(shape, view, columns, (SHAPES[shape].log_rate(len(columns)) + shift,) * len(columns))


class Translator:
    """Makes `Columns` from the search's rows, and from a `Formula` on them the same kernel in the formula language."""

    def __init__(self, data: TrainingData, time_column: str | None) -> None:
        self._features = data.features
        self._learner = data.learner()
        matrix = data.features.matrix
        varies = np.ptp(matrix, axis=0) > 0
        blocks = [data.features.blocks[name] for name in data.features.blocks.names]
        self._blocks = [block for block in blocks if varies[list(block.places)].any()]
        names = [block.name for block in self._blocks]
        clocks = {
            column: block.centre + block.scale * matrix[:, block.value_place]
            for column, block in enumerate(self._blocks)
            if block.value_place is not None and (block.type == "date" or block.name == time_column)
        }
        views = {view: self._learner.coordinates(ALL_VIEWS[view](GIVEN)).T.astype(np.float32) for view in VIEWS}
        self.columns = Columns(
            views=views | self._views_of_levels(),
            places=tuple(np.array(block.places) for block in self._blocks),
            is_number=np.array([_is_number(block, matrix) for block in self._blocks], bool),
            clocks=clocks,
            dates=frozenset(column for column in clocks if self._blocks[column].type == "date"),
            time=names.index(time_column) if time_column in names else None,
            categories=frozenset(column for column, block in enumerate(self._blocks) if block.type == "category"),
            pooled=frozenset(column for column, block in enumerate(self._blocks) if block.pools_levels),
        )

    def _views_of_levels(self) -> dict[str, np.ndarray]:
        if self._features.codes is None:
            return {}
        codes = np.zeros((len(self._blocks), len(self._features)), np.float32)
        frequencies = np.zeros_like(codes)
        for column, block in enumerate(self._blocks):
            if block.code_place is not None:
                codes[column] = self._features.codes[:, block.code_place]
            if block.pools_levels:
                space = Frequency(Codes((block.name,)))
                frequencies[column] = self._learner.coordinates(space)[:, 0]
        return {CODES: codes, FREQUENCY: frequencies}

    def kernel(self, formula: Formula) -> tuple[Kernel, float]:
        """The kernel, with its heaviest term first and of weight 1; and the noise's variance on that scale."""
        parts = [part for term in formula.terms for part in self._lines_apart_from_levels(term)]
        products = sorted(map(self._product, parts), key=lambda product: -product[0])
        heaviest = products[0][0]
        terms = []
        for weight, atoms in products:
            relative = rounded(weight / heaviest)
            factors: list[Kernel] = [*atoms] if relative == 1 else [Constant(relative), *atoms]
            terms.append(reduce(operator.mul, factors))
        return reduce(operator.add, terms), math.exp(formula.log_noise) / heaviest

    def _lines_apart_from_levels(self, term: Term) -> list[Term]:
        """A line in numbers and categories is the sum of a line and a level for each category, and reads better so."""
        if not term.is_straight:
            return [term]
        (factor,) = term.factors
        numbers = [column for column in factor.columns if column not in self.columns.categories]
        categories = [column for column in factor.columns if column in self.columns.categories]
        return [Term(term.log_weight, (factor.on(columns),)) for columns in (numbers, categories) if columns]

    def _product(self, term: Term) -> tuple[float, list[Atom]]:
        weight = math.exp(term.log_weight)
        atoms = []
        for factor in term.factors:
            atom, size = self._atom(factor)
            atoms.append(atom)
            weight *= size
        return weight, atoms

    def _atom(self, factor: Factor) -> tuple[Atom, float]:
        """The base kernel, with its weightiest column first; and what it must be multiplied by."""
        shape = SHAPES[factor.shape]
        order = np.argsort(np.negative(factor.log_rates), kind="stable")
        names = tuple(self._blocks[factor.columns[place]].name for place in order)
        rates = np.exp(factor.log_rates)[order]
        if factor.period:
            return Periodic(factor.period, rounded(rates[0] ** shape.power), columns=names), 1.0
        view = None if factor.view == CODES else factor.view
        atom = shape.atom(**shape.settings, columns=names, view=view)  # type: ignore[arg-type]
        rate = rates[0]
        if view:  # it is scaled so that its mean distance is 1, which the rate must make up for
            rate /= (
                column_map(self._learner, atom.space).projection[0]
                / column_map(self._learner, ALL_VIEWS[view].on(atom.source)).projection[0]
            )
        if len(names) > 1:
            atom = replace(atom, scales=tuple(rounded(each / rates[0]) for each in rates))
        if not shape.power:
            return atom, rate**2
        return replace(atom, gamma=rounded(rate**shape.power)), 1.0  # type: ignore[call-arg]


def _is_number(block: Block, matrix: np.ndarray) -> bool:
    if block.value_place is None:
        return False
    values = matrix[:, block.value_place]
    return bool(((values > values.min()) & (values < values.max())).any())
