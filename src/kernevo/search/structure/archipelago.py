"""The search for structure as the search loop sees it: proposals that can be scored honestly.

One island learns from all rows, and its formulas are the ones proposed. Each fold has an island of its own, which sees
only the fold's training rows. Their formulas are the proposals' twins. So a score is that of the whole procedure,
with its screening, evolution and tuning, on rows that it never saw.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from kernevo.data.features import is_sparse
from kernevo.data.splits import FEWEST_ROWS_FOR_STRUCTURE
from kernevo.kernels import Constant, Kernel
from kernevo.search.candidates import Candidate, Proposal, loss_of, rounded
from kernevo.search.loop import Proposals, Search
from kernevo.search.structure.blind import drawn
from kernevo.search.structure.columns import Translator
from kernevo.search.structure.island import Island, backed, evolved, founded
from kernevo.search.structure.population import Population
from kernevo.search.structure.sample import Sample

Step: TypeAlias = Callable[..., Population]

_MOST_FOLDS = 20  # each has an island
_BLIND_GENERATIONS = 3  # about as many as evolution takes
_EVOLVED = ("champion", "backed")  # the roles that can win in a series
_STEP_OF_C = 4.0
_MOST_RUNGS = 3  # from the C that the evidence suggests

# Breeding goes on while the champion's loss is within this share of the best candidate's, or fell by that much.
_IN_THE_RUNNING = 0.08
_CLEAR_PROGRESS = 0.03

_WORTH_A_TREND = 0.5  # of the best loss: what a formula that knows the time column may be behind, and still win
_AUTOCORRELATION_OF_A_SERIES = 0.5  # between each error and the next


class Archipelago:
    """The islands of one search. An island is settled after `patience` generations without progress."""

    def __init__(self, search: Search, time_column: str | None, seed: int, patience: int, is_C_given: bool) -> None:
        self._is_C_given = is_C_given
        self._search = search
        self._patience = patience
        data = search.objective.data
        self._translator = Translator(data, time_column)
        order = np.random.default_rng(seed).permutation(len(data))
        row_sets = [order, *(order[is_training[order]] for is_training in search.objective.folds.train)]
        self._islands = [Island(Sample.of(self._translator.columns, data, rows), seed) for rows in row_sets]
        self._median_weight = float(np.median(data.weight))
        self._scores: dict[str, dict[int, float]] = {}  # of each role's latest formula, by the rung of its C
        self._latest: dict[str, Candidate] = {}

    @staticmethod
    def suits(search: Search) -> bool:
        """Whether the rows have columns to name, and the folds are few and large enough."""
        matrix = search.objective.data.features.matrix
        folds = search.objective.folds
        if is_sparse(matrix) or len(folds) > _MOST_FOLDS or folds.train.sum(axis=1).min() < FEWEST_ROWS_FOR_STRUCTURE:
            return False
        return bool(np.ptp(matrix, axis=0).any())

    def evolution(self, most_generations: int) -> Proposals:
        """The first formulas; then the champion of each generation; and last the champion with the broad terms."""
        if not self._advance(founded):
            return
        yield from self._put_forward(list(self._islands[0].population.formulas))
        for _ in range(most_generations if self._is_worth_breeding() else 0):
            earlier_score = self._score("champion")
            if not self._advance(evolved, only_unsettled=True):
                return
            yield from self._put_forward(["champion"])
            if self._is_settled(self._islands[0]) or not self._is_promising(earlier_score):
                break
        if (self._search.shortlist or self._is_in_the_running()) and self._advance(backed):
            yield from self._put_forward(["backed"])
        while self._untried_rungs():
            yield from self._put_forward([])

    def blind_search(self) -> Proposals:
        for _ in range(_BLIND_GENERATIONS):
            if not self._advance(drawn):
                return
            yield from self._put_forward(["champion"])
        while self._untried_rungs():
            yield from self._put_forward([])

    def _advance(self, step: Step, only_unsettled: bool = False) -> bool:
        """Takes the step on the islands, unless a checkpoint has its result. False if the search has to end."""
        checkpoint = self._search.checkpoint
        waiting = {}
        for place, island in enumerate(self._islands):
            if only_unsettled and self._is_settled(island):
                continue
            key = f"{step.__name__} {place} {island.population.generation}"
            if checkpoint and key in checkpoint.states:
                self._islands[place] = replace(island, population=Population.from_record(checkpoint.states[key]))
            else:
                waiting[key] = place
        populations = self._search.perform(step, [self._islands[place] for place in waiting.values()])
        if populations is None:
            return False
        for (key, place), population in zip(waiting.items(), populations, strict=True):
            self._islands[place] = replace(self._islands[place], population=population)
            if checkpoint:
                checkpoint.note_state(key, population.as_record())
        return True

    def _is_settled(self, island: Island) -> bool:
        return island.population.idle_generations >= self._patience

    def _score(self, role: str) -> float:
        return max(self._scores.get(role, {}).values(), default=-math.inf)

    def _is_in_the_running(self) -> bool:
        best = self._search.best
        return not best or self._score("champion") >= best.score - _IN_THE_RUNNING * loss_of(best.score)

    def _is_worth_breeding(self) -> bool:
        """For classes the first champion must be in the running, since labels say less than numbers do and cost more.

        So it must beside strings, which no generation here can take up.
        """
        data = self._search.objective.data
        is_promising = not data.n_classes and data.features.strings is None
        return is_promising or data.splitting.runs_forward or self._is_in_the_running()

    def _is_promising(self, earlier_score: float) -> bool:
        if self._search.objective.data.splitting.runs_forward:  # a few forecasts are too few to give up on
            return True
        score = self._score("champion")
        return self._is_in_the_running() or score > earlier_score + _CLEAR_PROGRESS * loss_of(score)

    def _put_forward(self, roles: list[str]) -> Generator[list[Proposal], list[Candidate], None]:
        """One batch: these roles' new formulas, each at the best C so far; and the next Cs for the other formulas."""
        trials = []
        for role in roles:
            if all(role in island.population.formulas for island in self._islands):
                earlier = self._scores.get(role) or self._scores.get("broad") or {0: 0.0}
                trials.append((role, max(earlier, key=earlier.__getitem__)))
        trials += [(role, rung) for role, rung in self._untried_rungs() if role not in roles]
        if not trials:
            return
        proposals = [self._proposal(role, rung) for role, rung in trials]
        if self._search.shortlist:  # the search may end before it answers
            self._search.shortlist |= {
                proposal.kernel for (role, _), proposal in zip(trials, proposals, strict=True) if role in _EVOLVED
            }
        candidates = yield proposals
        for (role, rung), candidate in zip(trials, candidates, strict=False):
            if role in roles:
                self._scores[role] = {}
                self._latest[role] = candidate
            self._scores[role][rung] = candidate.score if candidate.is_usable else -math.inf
        self._search.shortlist = {self._latest[role].kernel for role in self._trusted_roles() if role in self._latest}

    def _trusted_roles(self) -> tuple[str, ...]:
        """The roles that alone can win a forecast of numbers; or none, if every kernel can.

        Where time matters, a kernel on all columns can do well just past its training rows, and still lose the trend.
        """
        best = self._search.best
        splitting = self._search.objective.data.splitting
        if not best or self._search.objective.data.n_classes or splitting.times is None or not splitting.runs_forward:
            return ()
        if self._errs_in_runs(best):
            return _EVOLVED
        does_time_matter = self._translator.columns.time in self._islands[0].population.champion.columns
        is_close = max(map(self._score, self._scores)) >= best.score - _WORTH_A_TREND * loss_of(best.score)
        is_time_alone = len(self._translator.columns) == 1
        return tuple(self._latest) if does_time_matter and (is_close or is_time_alone) else ()

    def _errs_in_runs(self, best: Candidate) -> bool:
        """Whether even the best forecasts do, as in a wandering series.

        A fold is then worth little more than one row, and among many kernels some win by luck. The evidence still
        learns from every row, so its choice stands.
        """
        validation = self._search.objective.validation
        (values,) = self._search.values_of([best])
        if values is None or validation.splitting.times is None:
            return bool(self._search.shortlist)
        errors = (values[:, 0] - validation.y)[np.argsort(validation.splitting.times, kind="stable")]
        return bool(errors[1:] @ errors[:-1] > _AUTOCORRELATION_OF_A_SERIES * (errors @ errors))

    def _untried_rungs(self) -> list[tuple[str, int]]:
        """For each formula a rung beside its best, the higher first, until its best has two worse neighbours."""
        if self._is_C_given:
            return []
        trials = []
        for role, scores in self._scores.items():
            best = max(scores, key=scores.__getitem__)
            rungs = [rung for rung in (best + 1, best - 1) if rung not in scores and abs(rung) <= _MOST_RUNGS]
            if rungs:
                trials.append((role, rungs[0]))
        return trials

    def _proposal(self, role: str, rung: int) -> Proposal:
        """Within the Huber width, an SVM whose C is that width over the noise is the least-squares SVM."""
        formulas = [island.population.formulas[role] for island in self._islands]
        (kernel, noise), *others = map(self._translator.kernel, formulas)
        if self._is_C_given:
            return Proposal(kernel, 1.0, parents=self._parents(role), twins=tuple(twin for twin, _ in others))
        # One C serves all the twins, so each is scaled as if it had the C of its own noise.
        twins: list[Kernel] = [Constant(rounded(noise / own_noise)) * twin for twin, own_noise in others]
        C = self._search.objective.solver.formulation.huber_width / (noise * self._median_weight)
        return Proposal(kernel, rounded(C * _STEP_OF_C**rung), parents=self._parents(role), twins=tuple(twins))

    def _parents(self, role: str) -> tuple[int, ...]:
        roles = ("champion", "broad") if role == "backed" else (role,)
        return tuple(self._latest[each].index for each in roles if each in self._latest)
