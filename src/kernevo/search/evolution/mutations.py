"""The one table of mutations. A new one is a function in one of the modules that this imports, and a line here."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from kernevo.kernels import Kernel
from kernevo.search.evolution import column_mutations as columns
from kernevo.search.evolution import drawn_mutations as drawn
from kernevo.search.evolution import events, walks
from kernevo.search.evolution import time_mutations as time
from kernevo.search.evolution.breeder import Breeder


class Guided(NamedTuple):
    """A mutation that reads the mother's evidence.

    In a generation, each island tunes at `most` so many of its children.

    A child is a sum of products of the base kernels in `kernels/evidence/column_views.py`, whose derivatives are
    compiled. Numbers are the tuner's job, so a child is skipped if its form has been tried.
    """

    children: Callable[[Breeder], Iterator[Kernel]]
    most: int


class Drawn(NamedTuple):
    """A mutation that is drawn with these `odds`, and whose child is cross-validated.

    Its `father` is a "rival", who wins a tournament as the mother does, or a "donor": a base kernel, or one that the
    evidence made. C is multiplied by a draw whose log has the standard deviation `spread_of_C`.
    """

    edit: Callable[[drawn.Draw], drawn.Edit | None]
    odds: int
    father: str | None = None
    spread_of_C: float = 0.3


#: The guided ones take their turns in this order, and each breeds from the best kernel so far.
MUTATIONS = (
    Guided(time.add_cycle, 2),
    Guided(time.repeat, 2),
    Guided(events.add_calendar_days, 2),
    Guided(events.add_step, 1),
    Guided(walks.let_wander, 1),
    Guided(walks.keep_growing, 4),
    Guided(walks.mirror, 4),
    Guided(time.retime, 2),
    Guided(time.bend, 2),
    Guided(time.swell, 1),
    Guided(columns.split, 2),
    Guided(columns.add_term, 2),
    Guided(columns.widen, 1),
    Guided(columns.narrow, 1),
    Guided(columns.straighten, 2),
    Guided(columns.reshape, 2),
    Guided(time.let_drift, 2),
    Guided(columns.multiply_out, 1),
    Guided(columns.factor_out, 1),
    Guided(columns.join, 1),
    Guided(columns.borrow_term, 1),
    Drawn(drawn.nudge, odds=7, spread_of_C=0.9),
    Drawn(drawn.swap, odds=3),
    Drawn(drawn.drop, odds=1),
    Drawn(drawn.add, odds=3, father="donor"),
    Drawn(drawn.add, odds=3, father="rival"),
    Drawn(drawn.multiply, odds=2, father="donor"),
)
GUIDED = [mutation for mutation in MUTATIONS if isinstance(mutation, Guided)]
DRAWN = [mutation for mutation in MUTATIONS if isinstance(mutation, Drawn)]
