"""The control for evolution: formulas from the same space, drawn blindly and tuned alike."""

from dataclasses import replace

import numpy as np

from kernevo.data.times import usual_step
from kernevo.search.structure.columns import VIEWS, Columns
from kernevo.search.structure.formula import Factor, Term
from kernevo.search.structure.island import Island
from kernevo.search.structure.periods import CALENDAR
from kernevo.search.structure.population import Population
from kernevo.search.structure.shapes import LOCAL_SHAPES, TREND
from kernevo.svm.stopping import Stop

_DRAWS = 4  # in a generation. Each takes about as many of Newton's steps as three children do
_MOST_TERMS = 4
_CHANCE_OF_A_PRODUCT = 0.15
_CHANCE_OF_A_CYCLE = 0.3  # where a column may have one
_CHANCE_OF_A_PARABOLA = 0.3
_SHAPES = (*LOCAL_SHAPES, "linear")


def drawn(island: Island, stop: Stop) -> Population:
    """One generation. The champion is the fittest of all draws, and no draw knows of another."""
    population = island.population
    rng = island.rng
    columns = island.sample.columns
    usable = island.sample.usable_columns() + (() if columns.time is None else (columns.time,))
    best = island.conditioned(population.champion, 0, stop) if population.formulas else None
    for _ in range(_DRAWS):
        terms = [_term(columns, usable, rng) for _ in range(rng.integers(1, _MOST_TERMS, endpoint=True))]
        draw = island.from_scratch(terms + _trend(columns, rng), stop)
        if best is None or island.fitness(best.of(draw.formula)) > island.fitness(best):
            best = draw
    assert best is not None
    return replace(population, formulas={"champion": best.formula}, generation=population.generation + 1)


def _trend(columns: Columns, rng: np.random.Generator) -> list[Term]:
    if columns.time is None:
        return []
    line = columns.factor(TREND, "standard", (columns.time,))
    parabola = [Term(-1, (line, line))] if rng.random() < _CHANCE_OF_A_PARABOLA else []
    return [Term(0, (line,)), *parabola]


def _period(columns: Columns, clock: int, rng: np.random.Generator) -> float:
    """One of the calendar's, or a whole number of steps that is uniform in its log."""
    times = np.unique(columns.clocks[clock])
    if clock in columns.dates or len(times) < 2:
        return float(rng.choice(CALENDAR))
    return float(f"{usual_step(times) * round(2 * (len(times) / 4) ** rng.random() + 0.5):.6g}")


def _term(columns: Columns, usable: tuple[int, ...], rng: np.random.Generator) -> Term:
    count = 2 if rng.random() < _CHANCE_OF_A_PRODUCT else 1
    return Term(-1, tuple(_factor(columns, usable, rng) for _ in range(count)))


def _factor(columns: Columns, usable: tuple[int, ...], rng: np.random.Generator) -> Factor:
    if columns.clocks and rng.random() < _CHANCE_OF_A_CYCLE:
        clock = int(rng.choice(list(columns.clocks)))
        return replace(columns.factor("periodic", "standard", (clock,)), period=_period(columns, clock, rng))
    count = int((len(usable) + 1) ** rng.random())  # few columns are as likely as many
    chosen = tuple(rng.choice(usable, count, replace=False).tolist())
    return columns.factor(str(rng.choice(_SHAPES)), str(rng.choice(VIEWS)), chosen)
