"""The islands of one search, which let a kernel that was made from labels be scored honestly.

One island learns from all rows, and its kernels are the ones proposed. Each fold has an island of its own, which sees
only the fold's training rows, and whose kernels are the proposals' counterparts. So screening, breeding and tuning
are scored on rows that they never saw.
"""

from collections.abc import Generator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from kernevo.data.features import is_sparse
from kernevo.data.splits import FEWEST_ROWS_FOR_STRUCTURE, Folds
from kernevo.kernels.derived import Derived
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.printing import rounded
from kernevo.search.candidates import Candidate, Proposal, ranked
from kernevo.search.evolution.island import Island, IslandState, proposal_of
from kernevo.search.evolution.sample import Sample
from kernevo.search.evolution.steps import Step
from kernevo.search.loop import Work
from kernevo.search.setting import Setting
from kernevo.svm.data import TrainingData

_MOST_FOLDS = 20  # each fold needs an island, so with more folds there are none
_STEP_OF_C = 4.0
_MOST_STEPS_OF_C = 3  # the most steps away from the C that the evidence suggests


class Archipelago:
    """Takes steps on all the islands together, and turns the kernels that they offer into proposals.

    An island offers each kernel in a role, such as "champion". `latest` has each role's last proposal, at the C that
    its evidence suggests.
    """

    def __init__(self, setting: Setting, derived: Sequence[tuple[Derived, ...]] = ()) -> None:
        data = setting.data
        self.table = ColumnViews.of(data.learner(), setting.time_column, chain(*derived)).of_series(data.series)
        self.latest: dict[str, Proposal] = {}
        self._setting = setting
        seed = int(setting.rng.integers(2**32))
        order = setting.rng.permutation(len(data))
        row_sets = [order, *(order[is_training[order]] for is_training in setting.folds.train)]
        tables = [self.table.only_with(own) for own in derived] or [self.table] * len(row_sets)
        self._islands = [
            Island(Sample.of(table, data, rows), seed) for table, rows in zip(tables, row_sets, strict=True)
        ]

    @classmethod
    def all_for(cls, setting: Setting) -> "list[Archipelago]":
        """The archipelagos for a search: one on the plain columns, and one that has any derived columns too.

        Derived columns may mislead as well as help, so both are tried. If there is a law, only the second is.
        """
        if not cls.suits(setting):
            return []
        if not any(setting.derived[:1]):
            return [cls(setting)]
        return [cls(setting, setting.derived)] if setting.has_law else [cls(setting), cls(setting, setting.derived)]

    @staticmethod
    def suits(setting: Setting) -> bool:
        return not setting.is_preliminary and has_columns_to_name(setting.data, setting.folds)

    @property
    def state(self) -> IslandState:
        """The state of the island of all rows."""
        return self._islands[0].state

    def advance(
        self, step: Step, history: list[Candidate], may_offer_nothing: bool = False
    ) -> Generator[Work, list[IslandState], list[Proposal]]:
        """Takes the step on the islands, and gives what they offer. A role goes on from its best C so far.

        If a fold's island offers nothing in a role, its champion is the counterpart.

        If the step `may_offer_nothing`, the folds' islands take it only if the island of all rows offers. Spare threads
        start on them meanwhile, which changes no result.
        """
        n_first = self._setting.threads if may_offer_nothing else len(self._islands)
        states = yield Work(step, self._islands[:n_first])
        if may_offer_nothing and not states[0].offered:
            states = states[:1]
        elif self._islands[n_first:]:
            states += yield Work(step, self._islands[n_first:])
        for place, state in enumerate(states):
            self._islands[place] = replace(self._islands[place], state=state)
        proposals = []
        for role in self.state.offered:
            kernels = [island.state.offered.get(role, island.champion) for island in self._islands]
            earlier = self.latest.get(role) or self.latest.get("champion")
            parent = self.best(earlier, history) if earlier else None
            proposal = proposal_of(kernels, self.table, self._setting.C_at_unit_noise)
            proposal = replace(proposal, parents=(parent.index,) if parent else (), tier=self._tier(role))
            self.latest[role] = proposal
            proposals.append(self._stepped(proposal, _steps(parent, earlier) if parent and earlier else 0))
        return proposals

    def _tier(self, role: str) -> int:
        """The tier of the proposal in this role.

        In a forecast in which time matters, the latest champion has the highest.

        Forward folds are noisy, and a kernel can do well just past its training rows and still lose the trend, whereas
        the evidence learns from every row. The backed champion shares the champion's tier, so the folds choose between
        them.
        """
        if role == "backed":
            return self.latest["champion"].tier
        champion = self.state.champion
        if not self._setting.data.is_forecast or champion is None or role != "champion":
            return 0
        does_time_matter = any(self.table.time in space.columns for space in champion.kernel.spaces)
        return self.state.generation if does_time_matter or self.table.series else 0

    @staticmethod
    def best(proposal: Proposal, history: list[Candidate]) -> Candidate | None:
        """The proposal at its best C."""
        return next(iter(ranked([each for each in history if each.proposal.differs_only_in_C(proposal)])), None)

    def best_score(self, history: list[Candidate]) -> float:
        """The best score of the latest proposals."""
        best = (self.best(proposal, history) for proposal in self.latest.values())
        return max((candidate.score for candidate in best if candidate), default=-np.inf)

    def other_Cs(self, history: list[Candidate]) -> list[Proposal]:
        """For each role, a proposal with an untried C next to its best, the higher first.

        A role whose best C has two worse neighbours gets none.
        """
        proposals = []
        for proposal in [] if self._setting.is_C_given else self.latest.values():
            tried = {_steps(each, proposal) for each in history if each.proposal.differs_only_in_C(proposal)}
            best = self.best(proposal, history)
            centre = _steps(best, proposal) if best else 0
            untried = [each for each in (centre + 1, centre - 1) if each not in tried and abs(each) <= _MOST_STEPS_OF_C]
            if tried and untried:
                proposals.append(replace(self._stepped(proposal, untried[0]), parents=(best.index,) if best else ()))
        return proposals

    @staticmethod
    def _stepped(proposal: Proposal, steps: int) -> Proposal:
        return replace(proposal, C=rounded(proposal.C * _STEP_OF_C**steps))


def has_columns_to_name(data: TrainingData, folds: Folds) -> bool:
    """Whether the rows are dense and vary, and the folds are few and large enough to search for terms in each."""
    matrix = data.features.matrix
    if is_sparse(matrix) or len(folds) > _MOST_FOLDS or folds.train.sum(axis=1).min() < FEWEST_ROWS_FOR_STRUCTURE:
        return False
    return bool(np.ptp(matrix, axis=0).any())


def _steps(candidate: Candidate, proposal: Proposal) -> int:
    return round(float(np.log(candidate.C / proposal.C) / np.log(_STEP_OF_C)))
