"""Levels and trends that wander, and the mutations that say what many series share and what each has of its own.

A walk's spans are set, and not tuned: the evidence would have a level return to its mean sooner than levels do.
"""

from collections.abc import Iterator

from kernevo.data.times import DAYS_A_YEAR
from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Linear, Periodic
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.printing import rounded
from kernevo.kernels.products import Product, sum_of
from kernevo.kernels.series_atoms import Same, Walk, without_key
from kernevo.search.evolution.breeder import NARROWER, Breeder
from kernevo.search.evolution.forms import form_of_term, is_straight, wanders
from kernevo.search.evolution.periods import calendar_periods

_REACH_OF_A_LEVEL = 6  # a level's reach is this many times the rows' span, so that it hardly returns within them
_STEPS_OF_A_TREND = 30
_STEPS_OF_A_SHOCK = 1.5
_CYCLES_OF_A_DRIFT = 10

# The weights from which tuning starts.
_WEIGHT_OF_A_SHOCK = 0.03
_WEIGHT_OF_A_CYCLE = 0.1
_WEIGHT_BESIDE_A_TREND = 0.05
_SHARE_OF_A_NEWCOMER = 0.3


def wandering(table: ColumnViews) -> Kernel:
    """The kernel that many series start from: each walk and calendar cycle, both shared and as each one's own."""
    assert table.time
    terms = _walks(table, table.time)
    for period in calendar_periods(table.clocks[table.time], table.blocks[table.time].type == "date"):
        if period != DAYS_A_YEAR / 12:  # a monthly cycle is rare, and `day_of_month` follows it better
            cycle = table.usual(Periodic(period), [table.time], shift=NARROWER)
            lasting = Product(_WEIGHT_OF_A_CYCLE, (cycle,))
            terms += with_own_terms([lasting, drifting(lasting, Periodic(period, columns=cycle.columns))], table)
    return sum_of(terms)


def drifting(term: Product, cycle: Periodic) -> Product:
    """The cycle's term, with a shape that wanders."""
    return Product(
        term.weight, (*term.factors, Walk(rounded(_CYCLES_OF_A_DRIFT * cycle.period), columns=cycle.columns))
    )


def let_wander(breeder: Breeder) -> Iterator[Kernel]:
    """Adds the walks that the mother lacks."""
    if time := breeder.table.time:
        forms = set(map(form_of_term, breeder.terms))
        if absent := [term for term in _walks(breeder.table, time) if form_of_term(term) not in forms]:
            yield sum_of([*breeder.terms, *(term.times(_SHARE_OF_A_NEWCOMER) for term in absent)])


def keep_growing(breeder: Breeder) -> Iterator[Kernel]:
    """Gives many series a trend that does not fade, in place of some walks. The log of a line is a parabola."""
    table = breeder.table
    if (
        not table.series
        or not table.time
        or any(is_straight(term) and table.time in term.columns for term in breeder.terms)
    ):
        return
    lines = with_own_terms([Product(1, (breeder.new(Linear(), (table.time,)),))], table)
    walks = [term for term in breeder.terms if wanders(term, table)]
    shared = [term for term in walks if len(term.factors) == 1]
    slopes = [term for term in walks if term.atoms[-1].parameters["momentum"]]
    parabola = Product(_WEIGHT_BESIDE_A_TREND, 2 * lines[0].factors)
    options = [(shared, lines[:1]), (walks, lines), (shared + slopes, lines), (walks, [lines[0], parabola])]
    for replaced, added in options:
        yield sum_of([*(term for term in breeder.terms if term not in replaced), *added])


def mirror(breeder: Breeder) -> Iterator[Kernel]:
    """Lets each of many series depart from a shared term in its own way, or lets them share a term that each has."""
    if breeder.table.series:
        terms = [without_key(term, breeder.table.key).times(_SHARE_OF_A_NEWCOMER) for term in reversed(breeder.terms)]
        yield from breeder.with_new(with_own_terms(terms, breeder.table))


def _walks(table: ColumnViews, time: str) -> list[Product]:
    """A level that wanders, a trend that fades, and shocks that are soon forgotten.

    One series has a line for its trend and a curve for its shocks, and so needs only the first.
    """
    reach = rounded(_REACH_OF_A_LEVEL * max(table.span, _STEPS_OF_A_TREND * table.step), 1)
    level = Walk(reach, columns=(time,))
    if not table.series:
        return [Product(_WEIGHT_BESIDE_A_TREND, (level,))]
    trend = Walk(reach, rounded(_STEPS_OF_A_TREND * table.step), columns=(time,))
    shocks = Walk(rounded(_STEPS_OF_A_SHOCK * table.step), columns=(time,))
    return with_own_terms([Product(1, (level,)), Product(1, (trend,)), Product(_WEIGHT_OF_A_SHOCK, (shocks,))], table)


def with_own_terms(terms: list[Product], table: ColumnViews) -> list[Product]:
    """The terms; and if there are many series, after each term a copy that each series has to itself."""
    if not table.series:
        return terms
    own = Same(columns=table.key)
    return [each for term in terms for each in (term, Product(term.weight, (own, *term.factors)))]
