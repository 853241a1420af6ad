"""`auto`, the default: evolution over sums and products of base kernels, which are valid by construction.

The first generation tries each base kernel alone. Every later one has two steps.

1. **The evidence's step.** On each island, guided mutations breed a short kernel on named columns, and the tuner sets
   its numbers. The kernels that the folds' islands make are scored in its place (see `evolution/archipelago.py`).
2. **The cross-validated step.** Drawn mutations breed children from the fittest candidates of either step.

Kernels on strings and on wide sparse rows come only from the second step. On a large table the first is taken
afterwards, by `on_whole_table`.
"""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from kernevo.data.features import is_sparse
from kernevo.data.splits import FEWEST_ROWS_FOR_STRUCTURE
from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Atom
from kernevo.kernels.printing import rounded
from kernevo.runtime.machine import ParallelMap
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Candidate, Proposal, loss_of
from kernevo.search.draws import pick, tournament
from kernevo.search.evolution.archipelago import Archipelago
from kernevo.search.evolution.base_kernels import BaseKernels, Family, family_of, on_all_levels
from kernevo.search.evolution.island import KernelWithNoise, proposal_of
from kernevo.search.evolution.large_table import LargeTable
from kernevo.search.evolution.mutations import DRAWN
from kernevo.search.evolution.offspring import child_of
from kernevo.search.evolution.steps import Step, back_champion, breed, start
from kernevo.search.evolution.walks import wandering
from kernevo.search.loop import Proposals
from kernevo.search.methods.base import Strategy, Unset, within
from kernevo.search.rules import AUTO, Rules
from kernevo.search.setting import Setting
from kernevo.svm.data import TrainingData

_USUAL_FIRST_GENERATION = 30
_LEAST_PROGRESS = 0.02  # a gain of less than this share of the loss is mostly the folds' noise
_GENERATIONS_BESIDE_A_LAW = 2  # if there is a law, a few generations are enough to put it to the test
_TRIES_FOR_A_NEW_CHILD = 20
_RANK_OFFSET = 3  # a donor is drawn in proportion to 1 / (this + its rank), so that the best do not take all
_REFINING_STEP_OF_C = 3
_REFINING_STEP_OF_GAMMA = 2

# The islands breed while their champion's loss is within this share of the best candidate's, or fell by that much.
_IN_THE_RUNNING = 0.08
_CLEAR_PROGRESS = 0.03
_ISLAND_GENERATIONS = 5
_MORE_PATIENT = 3  # given a budget, the islands are this many times as patient
#: If the time left is less than this many times the first generation's, the islands wait until the drawn mutations
#: stall.
_FIRST_GENERATIONS_FOR_ISLANDS = 4


@dataclass(frozen=True)
class Evolving(Strategy):
    """What `Auto` shares with its blind control."""

    finds_structure = True

    population: int = within(12, 1, 100_000)
    generations: int = within(Unset(10), 0)
    rows: int = within(AUTO.rows, 10)

    @property
    def rules(self) -> Rules:
        return replace(AUTO, rows=self.rows)

    @property
    def planned(self) -> int:
        return _USUAL_FIRST_GENERATION + self.population * self.generations

    def budget(self, evaluations: int | None, seconds: float | None, seeds: int) -> int | None:
        """The most candidates to evaluate, or None if only time is given.

        With set generations the search ends by itself, so the count leaves room for a first generation of any usual
        size.
        """
        if self.has_set_length:
            return evaluations or self.planned + seeds + max(_USUAL_FIRST_GENERATION, self.population)
        if seconds is not None and evaluations is None:
            return None
        return super().budget(evaluations, seconds, seeds)

    def later_generations(self) -> Iterable[int]:
        return range(1, self.generations + 1) if self.has_set_length else count(1)

    def refinements(self, proposal: Proposal) -> list[Proposal]:
        """A narrower kernel, a larger C and a smaller C, any of which may suit more rows."""
        counterparts = tuple(map(_narrowed, proposal.counterparts))
        narrower = replace(proposal, kernel=_narrowed(proposal.kernel), counterparts=counterparts)
        steps = (_REFINING_STEP_OF_C, 1 / _REFINING_STEP_OF_C)
        return [narrower, *(replace(proposal, C=rounded(proposal.C * step)) for step in steps)]

    def suits_whole_table(self, data: TrainingData) -> bool:
        """Whether the evidence can read all of the table's columns."""
        return not is_sparse(data.features.matrix) and not data.features.blocks.string_names


@dataclass(frozen=True)
class Auto(Evolving):
    """Evolution that starts from base kernels alone, and breeds by evidence and by tournament.

    Parameters
    ----------
    population : int, default=12
        The candidates in each generation after the first. The evidence's step may add a few to a very small one.
    generations : int, default=10
        Those after the first. If you give it, that many run.
    rows : int, default=2000
        The most that the search sees.
    parents : int, default=8
        So many of the best so far may breed.
    patience : int, default=3
        Given no budget, the search ends after so many generations without progress.
    size_charge : float, default=0.002
        Each base kernel in a formula costs it this share of its loss.
    """

    name = "auto"

    parents: int = within(8, 1)
    patience: int = within(3, 1)
    size_charge: float = within(0.002, 0, 0.2)

    def propose(self, setting: Setting) -> Proposals:
        if setting.data.series:
            yield from self._on_many_series(setting)
            return
        started = time.monotonic()
        bases = BaseKernels(setting.data, setting.table_rows)
        # A budget may end before the islands have told a category's rare levels apart.
        levels = [] if setting.may_stop_early else on_all_levels(setting.data.features)
        history = yield [bases.proposal(kernel) for kernel in (*setting.seeds, *levels, *bases.first_kernels())]
        donors = list(history)  # of terms and factors: the base kernels, and those that the evidence makes
        best_fitness = [self._best_fitness(history)]
        courses = {islands: _Course(setting) for islands in Archipelago.all_for(setting)}
        is_hurried = _is_hurried(setting, started)

        for generation in self.later_generations():
            if setting.has_law and setting.may_stop_early and generation > _GENERATIONS_BESIDE_A_LAW:
                return
            has_stalled = self._has_stalled(best_fitness)
            by_evidence: list[Proposal] = []
            for islands, course in courses.items():
                if has_stalled or not is_hurried or islands.latest:
                    offered: list[Proposal] = []
                    while not offered and (step := course.next_step(islands, history)):
                        offered = yield from islands.advance(step, history, step not in (start, back_champion))
                    by_evidence += offered + islands.other_Cs(history)

            drawn: list[Proposal] = []
            if not (has_stalled and setting.may_stop_early):
                places = self.population - len(by_evidence)
                drawn = self._drawn_children(places, history, donors, bases, setting.rng)
            if not by_evidence and not drawn:
                return

            candidates = yield [replace(proposal, generation=generation) for proposal in by_evidence + drawn]
            history += candidates
            if len(courses) > 1 and all(islands.latest for islands in courses):
                leader = _leader(list(courses), history)
                courses = {leader: courses[leader]}
            donors += candidates[: len(by_evidence)]
            best_fitness.append(self._best_fitness(history))

    def _on_many_series(self, setting: Setting) -> Proposals:
        """Takes only the evidence's step, since a kernel on all columns knows nothing of a series."""
        islands = Archipelago(setting)
        plain = proposal_of([KernelWithNoise(wandering(islands.table))], islands.table, setting.C_at_unit_noise)
        history = yield [plain, *(replace(plain, kernel=seed) for seed in setting.seeds)]
        course = _Course(setting)
        for generation in self.later_generations():
            step = course.next_step(islands, history)
            if step is None or step is back_champion:
                return
            if offered := (yield from islands.advance(step, history, step is not start)):
                history += yield [replace(proposal, generation=generation) for proposal in offered]

    def _drawn_children(
        self,
        count: int,
        history: list[Candidate],
        donors: list[Candidate],
        bases: BaseKernels,
        rng: np.random.Generator,
    ) -> list[Proposal]:
        """Children of tournaments' winners. Each is one that has not been seen, if a few tries find one."""
        parents = _best_of_each_kernel(history, self._fitness)[: self.parents]
        fitness = [self._fitness(parent) for parent in parents]
        donors_by_family = _by_family(_best_of_each_kernel(donors, self._fitness), bases)
        seen = {candidate.proposal.key for candidate in history}

        def new_child() -> Proposal | None:
            mutation = pick(rng, [mutation for mutation in DRAWN for _ in range(mutation.odds)])
            mother = father = parents[tournament(rng, fitness)]
            if mutation.father == "rival":
                father = parents[tournament(rng, fitness)]
            elif mutation.father == "donor":
                father = _by_rank(rng, pick(rng, donors_by_family))
            return child_of(mutation, mother, father, bases, rng)

        children = []
        for _ in range(count):
            tries = filter(None, (new_child() for _ in range(_TRIES_FOR_A_NEW_CHILD)))
            children.append(next((child for child in tries if child.key not in seen), parents[0].proposal))
            seen.add(children[-1].key)
        return children

    def _fitness(self, candidate: Candidate) -> float:
        return candidate.score - self.size_charge * candidate.kernel.size * loss_of(candidate.score)

    def _best_fitness(self, history: list[Candidate]) -> float:
        return max(map(self._fitness, history))

    def _has_stalled(self, best_fitness: list[float]) -> bool:
        if len(best_fitness) <= self.patience:
            return False
        gain = best_fitness[-1] - best_fitness[-1 - self.patience]
        least_gain = _LEAST_PROGRESS * loss_of(best_fitness[-1])
        return not gain > least_gain  # the gain is NaN while none is usable

    def on_whole_table(self, setting: Setting, stop: Stop, parallel_map: ParallelMap) -> list[Proposal]:
        table = LargeTable(setting, parallel_map)
        return table.bred(stop) if table.has_columns else []

    def shortcomings(self, setting: Setting, history: list[Candidate], ran_out_of_time: bool) -> list[str]:
        if setting.time_column and setting.folds.train.sum(axis=1).min() < FEWEST_ROWS_FOR_STRUCTURE:
            return [
                f"A fold has under {FEWEST_ROWS_FOR_STRUCTURE} earlier rows, too few to search for a trend or cycles."
            ]
        was_due = setting.time_column and ran_out_of_time and Archipelago.suits(setting)
        if was_due and not any(candidate.counterparts for candidate in history):
            return ["The time limit (--time) left no room to search for a trend or cycles."]
        return []


def _leader(both: list[Archipelago], history: list[Candidate]) -> Archipelago:
    """The archipelago that goes on breeding, once both have started.

    The one with derived columns must have gained clearly.
    """
    plain, with_derived = both
    score = plain.best_score(history)
    return with_derived if with_derived.best_score(history) > score + _CLEAR_PROGRESS * loss_of(score) else plain


def _is_hurried(setting: Setting, started: float) -> bool:
    """Whether the time that is left is short, by what the first generation took. A forecast always needs its trend."""
    now = time.monotonic()
    if setting.deadline is None or setting.time_column:
        return False
    return setting.deadline - now < _FIRST_GENERATIONS_FOR_ISLANDS * (now - started)


def _best_of_each_kernel(candidates: list[Candidate], fitness: Callable[[Candidate], float]) -> list[Candidate]:
    """The fittest candidate of each kernel, the fittest first."""
    best: dict[Kernel, Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: -fitness(candidate)):
        best.setdefault(candidate.kernel, candidate)
    return list(best.values())


def _by_family(donors: list[Candidate], bases: BaseKernels) -> list[list[Candidate]]:
    """The donors grouped by family.

    Each family is drawn alike, since one that is weak alone may add the most to a sum.
    """
    groups: dict[Family, list[Candidate]] = {}
    for donor in donors:
        place = bases.place_of(donor.kernel)
        groups.setdefault(Family() if place is None else family_of(bases.atoms[place]), []).append(donor)
    return list(groups.values())


def _by_rank(rng: np.random.Generator, fittest_first: list[Candidate]) -> Candidate:
    odds = 1 / (_RANK_OFFSET + np.arange(len(fittest_first)))
    return fittest_first[rng.choice(len(odds), p=odds / odds.sum())]


def _narrowed(kernel: Kernel) -> Kernel:
    if isinstance(kernel, Atom) and kernel.parameters.get("gamma"):
        return kernel.with_gamma(_REFINING_STEP_OF_GAMMA * kernel.parameters["gamma"])
    return kernel.with_children(*map(_narrowed, kernel.children))


class _Course:
    """Which step the islands take next: `start`, then `breed` while that is promising, and last `back_champion`."""

    def __init__(self, setting: Setting) -> None:
        self._data = setting.data
        self._patience = 1 if setting.may_stop_early else _MORE_PATIENT
        self._earlier_score = -math.inf
        self._has_ended = False

    def next_step(self, islands: Archipelago, history: list[Candidate]) -> Step | None:
        state = islands.state
        if not state.generation:
            return start
        if self._has_ended:
            return None
        champion = islands.best(islands.latest["champion"], history)
        score = champion.score if champion else -math.inf
        best = max(candidate.score for candidate in history)
        # Forward folds are too noisy to stop the islands by.
        is_in_the_running = score >= best - _IN_THE_RUNNING * loss_of(best) or self._data.splitting.runs_forward
        is_gaining = score > self._earlier_score + _CLEAR_PROGRESS * loss_of(score)
        # With classes, which give less evidence, or with strings, which islands cannot read, the islands go on only
        # if their first champion is close to the best.
        if state.generation == 1 and (self._data.n_classes or self._data.features.blocks.string_names):
            is_gaining = False
        self._earlier_score = score
        is_settled = state.idle_generations >= self._patience or state.generation > self._patience * _ISLAND_GENERATIONS
        if not is_settled and (is_in_the_running or is_gaining):
            return partial(breed, patience=self._patience)
        self._has_ended = True
        return back_champion if is_in_the_running else None
