"""`random`, the control for `auto`: kernels from the same space, drawn blindly and tuned alike."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kernevo.data.times import usual_step
from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Atom, Linear, Periodic
from kernevo.kernels.evidence.column_views import NUMBER_VIEWS, ColumnViews
from kernevo.kernels.printing import rounded
from kernevo.kernels.products import Product, sum_of, weighted
from kernevo.runtime.machine import ParallelMap
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Candidate, Proposal
from kernevo.search.draws import pick
from kernevo.search.evolution.archipelago import Archipelago
from kernevo.search.evolution.base_kernels import USUAL_C, BaseKernels
from kernevo.search.evolution.forms import LOCAL_SHAPES
from kernevo.search.evolution.island import Island, IslandState, KernelWithNoise
from kernevo.search.evolution.large_table import LargeTable
from kernevo.search.evolution.offspring import MOST_BASE_KERNELS
from kernevo.search.evolution.periods import CALENDAR, PERIOD_DIGITS
from kernevo.search.loop import Proposals
from kernevo.search.methods.auto import Evolving
from kernevo.search.methods.base import after_seeds
from kernevo.search.setting import Setting

# The draws cover about what evolution reaches, and take about as many of Newton's steps.
_ISLAND_GENERATIONS = 3
_DRAWS_ON_AN_ISLAND = 4
_CHANCE_OF_A_PRODUCT = 0.25
_CHANCE_OF_A_CYCLE = 0.3  # where a column may have one
_CHANCE_OF_A_PARABOLA = 0.3
_SPREAD_OF_C = 1.5


@dataclass(frozen=True)
class Random(Evolving):
    """The space of `auto`, sampled blindly. `population`, `generations` and `rows` are as for `Auto`."""

    name = "random"
    is_blind = True

    def propose(self, setting: Setting) -> Proposals:
        return after_seeds(setting, self._sample(setting))

    def _sample(self, setting: Setting) -> Proposals:
        bases = BaseKernels(setting.data, setting.table_rows)
        history: list[Candidate] = yield [_of_bases(bases, setting.rng) for _ in range(self.population)]
        archipelagos = Archipelago.all_for(setting)
        for generation in self.later_generations():
            proposals = []
            for islands in archipelagos:
                if generation <= _ISLAND_GENERATIONS:
                    proposals += yield from islands.advance(_drawn, history)
                proposals += islands.other_Cs(history)
            proposals += [_of_bases(bases, setting.rng) for _ in range(len(proposals), self.population)]
            history += yield [replace(proposal, generation=generation) for proposal in proposals]

    def on_whole_table(self, setting: Setting, stop: Stop, parallel_map: ParallelMap) -> list[Proposal]:
        table = LargeTable(setting, parallel_map)
        if not table.has_columns:
            return []
        return [table.champion(table.settled([_drawn] * _ISLAND_GENERATIONS, stop), stop)]


def _sizes(rng: np.random.Generator) -> list[int]:
    """How many factors each term has."""
    sizes = [1]
    for _ in range(rng.integers(MOST_BASE_KERNELS)):
        sizes += [sizes.pop() + 1] if rng.random() < _CHANCE_OF_A_PRODUCT else [1]
    return sizes


def _of_bases(bases: BaseKernels, rng: np.random.Generator) -> Proposal:
    terms = []
    for size in _sizes(rng):
        atoms = [pick(rng, bases.atoms) for _ in range(size)]
        factors = tuple(atom.with_gamma(atom.parameters.get("gamma", 1) * rng.lognormal()) for atom in atoms)
        terms.append(Product(rng.lognormal() / bases.swing(sum_of([Product(1, factors)])), factors))
    kernel = weighted(sum_of(terms), 1 / terms[0].weight, 2)
    return bases.proposal(kernel, USUAL_C * rng.lognormal(0, _SPREAD_OF_C))


def _drawn(island: Island, stop: Stop) -> IslandState:
    """One generation. The champion is the fittest of all draws, and no draw knows of another."""
    rng = island.rng
    best = island.conditioned(island.champion, 0, stop) if island.state.champion else None
    for _ in range(_DRAWS_ON_AN_ISLAND):
        draw = island.from_scratch(_on_named_columns(island, rng), stop)
        if best is None or island.fitness(best.of_child(draw.kernel).at(draw.numbers)) > island.fitness(best):
            best = draw
    assert best is not None
    return IslandState(
        {"champion": KernelWithNoise.of(best)}, KernelWithNoise.of(best), generation=island.state.generation + 1
    )


def _on_named_columns(island: Island, rng: np.random.Generator) -> Kernel:
    table = island.table
    usable = island.sample.usable_columns() + ((table.time,) if table.time else ())
    terms = [Product(1 / math.e, tuple(_atom(table, usable, rng) for _ in range(size))) for size in _sizes(rng)]
    if table.time:
        line = table.usual(Linear(), [table.time])
        terms.append(Product(1, (line,)))
        if rng.random() < _CHANCE_OF_A_PARABOLA:
            terms.append(Product(1 / math.e, (line, line)))
    return sum_of(terms)


def _atom(table: ColumnViews, usable: tuple[str, ...], rng: np.random.Generator) -> Atom:
    if table.clocks and rng.random() < _CHANCE_OF_A_CYCLE:
        clock = pick(rng, list(table.clocks))
        return table.usual(Periodic(_period(table, clock, rng)), [clock])
    count = int((len(usable) + 1) ** rng.random())  # few columns are as likely as many
    columns = [usable[place] for place in rng.choice(len(usable), count, replace=False)]
    return table.usual(pick(rng, (*LOCAL_SHAPES, Linear())), columns, pick(rng, NUMBER_VIEWS))


def _period(table: ColumnViews, clock: str, rng: np.random.Generator) -> float:
    """One of the calendar's, or a whole number of steps that is uniform in its log."""
    times = np.unique(table.clocks[clock])
    if table.blocks[clock].type == "date" or len(times) < 2:
        return pick(rng, CALENDAR)
    n_steps = round(2 * (len(times) / 4) ** rng.random() + 0.5)
    return rounded(usual_step(times) * n_steps, PERIOD_DIGITS)
