"""The steps that an island takes: `start`, `breed` and `back_champion`. Each gives the island's next state."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import TypeAlias

import numpy as np

from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Laplace, Linear, Match, Matern
from kernevo.kernels.evidence.column_views import NUMBER_VIEWS, ColumnViews
from kernevo.kernels.evidence.evidence import Evidence
from kernevo.kernels.evidence.tuner import climbed, tuned
from kernevo.kernels.products import Product, products_of, sum_of
from kernevo.runtime.stopping import Stop
from kernevo.search.evolution.breeder import Breeder
from kernevo.search.evolution.events import daily_time, special_day
from kernevo.search.evolution.forms import form_of, length_of
from kernevo.search.evolution.island import CHILD_STEPS, Island, IslandState, KernelWithNoise
from kernevo.search.evolution.mutations import GUIDED
from kernevo.search.evolution.pruning import pruned
from kernevo.search.evolution.walks import wandering

Step: TypeAlias = Callable[[Island, Stop], IslandState]

_TRIAL_STEPS = 2
_STEPS_FOR_MANY_SERIES = 20
_WEIGHT_OF_FIRST_LINES = 0.1
_MOST_SPECIAL_DAYS = 8
_GAIN_OF_A_SPECIAL_DAY = 4  # a special day must gain this many times the charge
_RUNNERS_UP = 4
_LEAST_GAIN = 2.0  # a generation makes progress if it raises the island's fitness by more
_HOPED_SAVING = 2  # a child is tuned in the hope that pruning will shorten it by so much
_LEAST_IMPORTANCE = 0.2  # every column's importance is raised by this share of the mean
_WEIGHT_BEHIND_THE_CHAMPION = 0.22


def start(island: Island, stop: Stop) -> IslandState:
    """Makes the first kernels.

    The "broad" one is the sum of a smooth and a rough term on all columns, and the "trimmed" one is that without its
    idle columns. The first "champion" joins the two terms in one, on the columns that pay for themselves.
    """
    table = island.table
    usable = island.sample.usable_columns()
    if table.series and table.time:
        return _start_of_many_series(island, usable, stop)
    others = []
    importance = {}
    if table.time:
        others += [
            Product(1, (table.usual(Linear(), [table.time]),)),
            Product(0.14, (table.usual(Matern(), [table.time]),)),
        ]
        others += _special_days(island, others, stop)
        importance[table.time] = 1.0
    if not usable:
        champion = KernelWithNoise.of(island.from_scratch(sum_of(others), stop))
        return IslandState({"champion": champion}, champion, importance=importance, generation=1)
    if pooled := [name for name in usable if table.blocks[name].pools_levels]:
        others.append(Product(0.37, (table.usual(Match(), pooled, shift=1),)))
    smooth = Product(0.37, (table.usual(Matern(), usable, "standard", shift=-0.5),))
    rough = Product(1, (table.usual(Laplace(p=1), usable, "rank"),))

    broad = island.from_scratch(sum_of([smooth, rough, *others]), stop)
    joint = _as_one_term(broad, stop)
    influence = np.sqrt(joint.derivatives.influence[1 : 1 + len(usable)]) if joint.is_sound else np.zeros(len(usable))
    importance |= dict(zip(usable, influence / (influence.mean() or 1) + _LEAST_IMPORTANCE, strict=True))
    offered = {
        "broad": KernelWithNoise.of(broad),
        "trimmed": KernelWithNoise.of(tuned(pruned(broad, island.charge / 2, stop), _TRIAL_STEPS, stop)),
        "champion": KernelWithNoise.of(tuned(pruned(joint, island.charge, stop), _TRIAL_STEPS, stop)),
    }
    view = products_of(joint.kernel)[0].atoms[0].view or "standard"
    return IslandState(offered, offered["champion"], offered["broad"], importance=importance, view=view, generation=1)


def _start_of_many_series(island: Island, usable: tuple[str, ...], stop: Stop) -> IslandState:
    """Levels that wander, lines in the other columns, and the days that stand out."""
    terms = products_of(wandering(island.table))
    if usable:
        terms.append(Product(_WEIGHT_OF_FIRST_LINES, (island.table.usual(Linear(), usable),)))
    kernel = sum_of(terms + _special_days(island, terms, stop))
    first = tuned(island.evidence(KernelWithNoise(kernel)), _STEPS_FOR_MANY_SERIES, stop)
    champion = KernelWithNoise.of(tuned(pruned(first, island.charge, stop), _TRIAL_STEPS, stop))
    return IslandState({"champion": champion}, champion, importance=dict.fromkeys(usable, 1.0), generation=1)


def _special_days(island: Island, terms: list[Product], stop: Stop) -> list[Product]:
    """Terms for the days that stand far out from these terms.

    They are found first, or their rows would be discounted as outliers.
    """
    days: list[Product] = []
    if island.sample.n_classes or not daily_time(island.table):
        return days
    evidence = island.evidence(KernelWithNoise(sum_of(terms)))
    while len(days) < _MOST_SPECIAL_DAYS:
        evidence = climbed(evidence, CHILD_STEPS, stop)
        if not (found := special_day(evidence, _GAIN_OF_A_SPECIAL_DAY * island.charge)):
            break
        days += found
        evidence = evidence.of_child(sum_of([*products_of(evidence.kernel), *found]))
    return days


def _as_one_term(broad: Evidence[ColumnViews], stop: Stop) -> Evidence[ColumnViews]:
    """The broad kernel's first two terms as one smooth term, in the view that suits the rows better."""
    table = broad.batches[0].rows
    smooth, rough, *others = products_of(broad.kernel)
    smooth_rates, rough_rates = (term.factors[0].numbers for term in broad.terms[:2])
    (atom,) = smooth.atoms
    log_rates = dict(zip(atom.columns, smooth_rates + (rough_rates - rough_rates.mean()).clip(0), strict=True))
    trials = []
    for view in NUMBER_VIEWS:
        term = Product(smooth.weight + rough.weight, (table.with_log_rates(replace(atom, view=view), log_rates),))
        trials.append(climbed(broad.of_child(sum_of([term, *others])), steps=1, stop=stop))
    return tuned(max(trials, key=lambda trial: trial.log_posterior), CHILD_STEPS, stop)


def breed(island: Island, stop: Stop, patience: int = 1) -> IslandState:
    """One generation: each guided mutation in turn breeds from the fittest kernel so far. A settled island rests."""
    state = replace(island.state, generation=island.state.generation + 1, offered={})
    if state.idle_generations >= patience:
        return state
    rng = island.rng
    first = best = island.conditioned(island.champion, 1, stop)
    tried = {*state.tried, form_of(first.kernel)}
    for mutation in GUIDED:
        if stop.is_set or not best.is_sound:
            break
        mother = best
        breeder = Breeder(mother, state, island.charge, rng)
        children = (child for child in mutation.children(breeder) if breeder.has_room_for(products_of(child)))
        new = (child for child in children if form_of(child) not in tried)
        for child in islice(new, mutation.most):
            tried.add(form_of(child))
            grown = _grown(island, mother, child, island.fitness(best), stop)
            best, loser = (grown, best) if island.fitness(grown) > island.fitness(best) else (best, grown)
            state = replace(state, runners_up=(loser.kernel, *state.runners_up)[:_RUNNERS_UP])

    state = replace(state, tried=frozenset(tried))
    if island.fitness(best) <= island.fitness(first) + _LEAST_GAIN:
        return replace(state, idle_generations=state.idle_generations + 1)
    champion = KernelWithNoise.of(tuned(best, CHILD_STEPS, stop))
    return replace(state, offered={"champion": champion}, champion=champion, idle_generations=0)


def _grown(
    island: Island, mother: Evidence[ColumnViews], child: Kernel, fitness_to_beat: float, stop: Stop
) -> Evidence[ColumnViews]:
    """The child, tuned while it could still win. It is then pruned, since its new parts may make old ones idle."""
    length = length_of(child, island.table)
    if math.isinf(length):
        return mother
    goal = fitness_to_beat + island.charge * (length - _HOPED_SAVING)
    evidence = climbed(mother.of_child(child), CHILD_STEPS, stop, goal)
    if length > length_of(mother.kernel, island.table) and evidence.log_posterior > goal:
        return pruned(evidence, island.charge, stop)
    return evidence


def back_champion(island: Island, stop: Stop) -> IslandState:
    """Offers the champion plus the broad terms at a low weight, which catch all that is too faint to name."""
    state = island.state
    if state.broad is None:
        return replace(state, offered={})
    broad = [term for term in products_of(state.broad.kernel) if island.table.time not in term.columns]
    terms = [*products_of(island.champion.kernel), *(term.times(_WEIGHT_BEHIND_THE_CHAMPION) for term in broad)]
    evidence = island.conditioned(island.champion._replace(kernel=sum_of(terms)), CHILD_STEPS, stop)
    return replace(state, offered={"backed": KernelWithNoise.of(evidence)})
