"""A kernel on named columns apart from its numbers: how long it is, what it is made of, and how it reads."""

import math
from collections.abc import Sequence

from kernevo.kernels import Kernel
from kernevo.kernels.atoms import RBF, Atom, Laplace, Linear, Matern, Periodic
from kernevo.kernels.evidence.column_views import ColumnViews, profile_of
from kernevo.kernels.printing import rounded
from kernevo.kernels.products import Product, products_of, sum_of
from kernevo.kernels.series_atoms import Fixed, Same, StepAt, Walk, is_own, without_key

#: The base kernels that fade with distance, on any columns. One may stand in for another.
LOCAL_SHAPES = (RBF(), Matern(), Laplace(p=2), Laplace(p=1))

_LENGTH_OF_STRAIGHTNESS = 0.5  # less than a curve has, so that a curve must show that it bends
_LENGTH_OF_AN_INTERACTION = 1.5
_LENGTH_OF_A_PLACE = 2  # a step or a single day costs more, because it is the best of very many
_LENGTH_OF_A_DOUBTFUL_TREND = 10.0  # a lasting trend costs much in many series, whose trends mostly fade
_LENGTH_OF_A_WALK = 0.15  # a walk costs little in many series, which nearly always wander
_LONGEST_SHOCK = 3  # a walk whose reach is at most so many time steps is a shock
_COST_OF_SHARING = 2.0  # multiplies a shared term's length, since each batch of series counts its evidence again
_MOST_CHARGED_INTERACTIONS = 2  # a term on more columns pays for no more, since it claims no particular pair


def is_local(atom: Atom) -> bool:
    return isinstance(atom, RBF | Matern | Laplace)


def is_trend(term: Product, table: ColumnViews) -> bool:
    """Whether it is the line in time, or its square."""
    return all(map(table.is_trend, term.factors))


def is_straight(term: Product) -> bool:
    """Whether it is a line in each of its columns."""
    return len(term.factors) == 1 and isinstance(term.factors[0], Linear)


def shape_of(atom: Atom) -> str:
    return f"{atom.name}{getattr(atom, 'p', '')}"


def form_of_term(term: Product) -> str:
    """A key that is equal for terms that differ only in their weights and rates."""
    factors = [(shape_of(each), sorted(each.columns), each.view, _untuned(each)) for each in term.atoms]
    return "*".join(sorted(map(str, factors)))


def _untuned(atom: Atom) -> list[float]:
    """The base kernel's numbers that no tuning moves."""
    return list(atom.parameters.values()) if isinstance(atom, Fixed) else [getattr(atom, "period", 0)]


def says_something(factors: Sequence[Atom]) -> bool:
    """Whether these factors still make a term. The series' key and a cycle's drift only qualify other factors."""
    return not all(isinstance(atom, Same | Walk) for atom in factors)


def form_of(kernel: Kernel) -> tuple[str, ...]:
    """A key that is equal for kernels that differ only in their numbers."""
    return tuple(sorted(map(form_of_term, products_of(kernel))))


def length_of(kernel: Kernel, table: ColumnViews) -> float:
    """How many things the kernel asserts: each term, each column of a factor, each period, and that columns interact.

    A wide term on two columns can pass for a line plus a curve, so it must cost more than those two terms do.
    """
    terms = products_of(kernel)
    has_walks = bool(table.series) and any(wanders(term, table) for term in terms)
    return sum(_length_of_term(term, table, has_walks) for term in terms)


def wanders(term: Product, table: ColumnViews) -> bool:
    """Whether the term is a lone walk that lasts longer than a shock."""
    atom, *others = without_key(term, table.key).atoms
    return not others and isinstance(atom, Walk) and atom.reach > _LONGEST_SHOCK * table.step


def _length_of_term(whole: Product, table: ColumnViews, has_walks: bool) -> float:
    """One term's length.

    A line or a parabola in time is free, unless many series wander or each has the term to itself.
    """
    term = without_key(whole, table.key)
    if all(isinstance(atom, Linear) and atom.columns == (table.time,) for atom in term.atoms):
        return _LENGTH_OF_A_DOUBTFUL_TREND * len(term.factors) if has_walks or is_own(whole, table.key) else 0.0
    if table.series and len(term.factors) == 1 and term.columns == {table.time}:
        (atom,) = term.atoms
        if isinstance(atom, Walk):
            return _LENGTH_OF_A_WALK
        if is_local(atom):  # it would fit the past better than a walk does, and forecast worse
            return math.inf
    if is_straight(term):
        count = _LENGTH_OF_STRAIGHTNESS + len(term.columns)
    else:
        count = 1 + sum(len(atom.columns) for atom in term.atoms)
        count += sum(isinstance(atom, Periodic) for atom in term.atoms)
        count += _LENGTH_OF_A_PLACE * sum(
            isinstance(atom, StepAt) or bool(getattr(atom, "day", 0)) for atom in term.atoms
        )
        count += _LENGTH_OF_AN_INTERACTION * min(len(term.columns) - 1, _MOST_CHARGED_INTERACTIONS)
    return count * _COST_OF_SHARING if table.series and not is_own(whole, table.key) else count


def readable(kernel: Kernel, table: ColumnViews) -> Kernel:
    """The kernel in few digits, with the heaviest terms and columns first. Its weights are not yet rounded."""
    terms = []
    for term in (part for whole in products_of(kernel) for part in _lines_apart_from_levels(whole, table)):
        weight = term.weight
        atoms: list[Atom] = []
        for atom in term.atoms:
            if isinstance(atom, Fixed):
                atoms.append(atom)
                continue
            given = atom.scales or [1.0] * len(atom.columns)
            pairs = sorted(zip(given, atom.columns, strict=True), key=lambda pair: -pair[0])
            largest = pairs[0][0]
            scales = tuple(rounded(scale / largest) for scale, _ in pairs)
            tidy = atom.with_columns(tuple(name for _, name in pairs), scales if min(scales) < 1 else ())
            if power := profile_of(atom).power:
                tidy = tidy.with_gamma(atom.parameters["gamma"] * largest**power)
            else:
                weight *= largest**2
            atoms.append(tidy)
        terms.append(Product(weight, tuple(atoms)))
    return sum_of(sorted(terms, key=lambda term: -term.weight))


def _lines_apart_from_levels(term: Product, table: ColumnViews) -> list[Product]:
    """A line in numbers and categories is the sum of a line and a level for each category, and reads better so."""
    if not is_straight(term):
        return [term]
    (line,) = term.atoms
    if table.series:  # whose terms no later step names
        return [Product(term.weight, (table.on(line, [name]),)) for name in line.columns]
    categories = [name for name in line.columns if table.is_category(name)]
    numbers = [name for name in line.columns if name not in categories]
    return [Product(term.weight, (table.on(line, names),)) for names in (numbers, categories) if names]
