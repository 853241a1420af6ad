"""The one search loop. It owns the budget, the history, repeats, progress, interruption and checkpoints."""

import heapq
import threading
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from kernevo.kernels import Kernel
from kernevo.search.candidates import Candidate, Evaluation, Proposal, ranked
from kernevo.search.checkpoint import Checkpoint
from kernevo.search.evaluator import Objective
from kernevo.search.executors import Executor, Item, Result, Work
from kernevo.search.progress import Progress, Standing
from kernevo.svm.stopping import Stop

#: A strategy yields a batch of proposals, and is sent them back as evaluated candidates.
Proposals: TypeAlias = Generator[list[Proposal], list[Candidate], None]

#: The out-of-fold values of the best candidates are kept for the blend: twice its pool, in a quarter of the memory.
_KEPT_VALUES = 96
_LEAST_KEPT_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Budget:
    """A count of candidates, and a deadline on `time.monotonic`'s clock."""

    count: int | None = None
    deadline: float | None = None


class Search:
    """Evaluates what a strategy proposes, and remembers it.

    Attributes
    ----------
    history : list of Candidate
    first : Proposal or None
        The first that was proposed, whether or not it was evaluated.
    best : Candidate or None
    shortlist : set of Kernel
        A strategy that has reason to distrust the scores may name the only kernels that can win.
    interrupted : bool
    checkpoint : Checkpoint or None
    """

    def __init__(
        self,
        objective: Objective,
        executor: Executor,
        progress: Progress | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.objective = objective
        self.executor = executor
        self.history: list[Candidate] = []
        self.first: Proposal | None = None
        self.best: Candidate | None = None
        self.shortlist: set[Kernel] = set()
        self.interrupted = False
        self._progress = progress or Progress()
        self.checkpoint = checkpoint
        self._originals: dict[tuple[str, float], Candidate] = {}
        self._values: dict[int, np.ndarray] = {}
        self._worst_kept: list[tuple[float, int]] = []
        self._stop = Stop()

    def run(self, proposals: Proposals, budget: Budget) -> None:
        """Ends when the strategy, the budget or the user says so."""
        standing = Standing(0, 0, budget.count, budget.deadline, time.monotonic(), self.objective.scoring.name, None)
        candidates = None
        self._stop = Stop(budget.deadline)
        with self._stop as stop:
            try:
                while budget.count is None or len(self.history) < budget.count:
                    batch = next(proposals) if candidates is None else proposals.send(candidates)
                    self.first = self.first or batch[0]
                    if budget.count is not None:
                        batch = batch[: budget.count - len(self.history)]
                    candidates = self._evaluate(batch, stop, standing)
                    if stop.is_set:
                        break
            except StopIteration:
                pass
            except KeyboardInterrupt:
                self.interrupted = True
            finally:
                if self.checkpoint:
                    self.checkpoint.save()

    def contenders(self) -> list[Candidate]:
        """The candidates that can win, the best first."""
        scored = ranked(self.history)
        return [candidate for candidate in scored if candidate.kernel in self.shortlist] or scored

    def perform(self, work: Work[Item, Result], items: Sequence[Item]) -> list[Result] | None:
        """Does a strategy's own work on each item, where candidates are evaluated. None if the search has to end."""
        results: dict[int, Result] = {}
        self.executor.perform(self.objective, work, items, self._stop, results.__setitem__)
        if self._stop.is_set or len(results) < len(items):
            return None
        return [results[place] for place in range(len(items))]

    def values_of(self, candidates: Sequence[Candidate], stop: Stop | None = None) -> list[np.ndarray | None]:
        """Out-of-fold values. Those that were not kept are worked out again, unless `stop`, or the run's, is set."""
        stop = stop or self._stop
        absent = {candidate.proposal.key: candidate for candidate in candidates if candidate.index not in self._values}

        def keep(proposal: Proposal, evaluation: Evaluation) -> None:
            if evaluation.values is not None:
                self._values[absent[proposal.key].index] = evaluation.values

        if absent:
            self.executor.evaluate(self.objective, [candidate.proposal for candidate in absent.values()], stop, keep)
        return [self._values.get(candidate.index) for candidate in candidates]

    def has_values(self, candidate: Candidate) -> bool:
        """Whether its out-of-fold values were kept."""
        return candidate.index in self._values

    def _evaluate(self, batch: list[Proposal], stop: Stop, standing: Standing) -> list[Candidate]:
        """The batch as candidates, in its order, without those that `stop` cut short."""
        checkpoint = self.checkpoint
        fresh: dict[tuple[str, float], Proposal] = {}
        evaluations: dict[tuple[str, float], Evaluation] = {}
        for proposal in batch:
            if proposal.key not in self._originals:
                fresh.setdefault(proposal.key, proposal)
        for key, proposal in fresh.items():
            if checkpoint and (recalled := checkpoint.recall(proposal)):
                evaluations[key] = recalled
        lock = threading.Lock()

        def show(pending: int) -> None:
            evaluated = len(self.history) + pending
            generation = batch[-1].generation
            self._progress.update(replace(standing, generation=generation, evaluated=evaluated, best=self.best))

        def report(proposal: Proposal, evaluation: Evaluation) -> None:
            with lock:
                evaluations[proposal.key] = evaluation
                show(len(evaluations))
                if checkpoint:
                    checkpoint.note(proposal, evaluation)
                    if self.history:
                        checkpoint.save_if_due()

        candidates = []
        try:
            if waiting := [proposal for key, proposal in fresh.items() if key not in evaluations]:
                self.executor.evaluate(self.objective, waiting, stop, report)
        finally:
            for proposal in batch:
                if proposal.key in self._originals:
                    candidates.append(self._record_repeat(proposal))
                elif proposal.key in evaluations:
                    candidates.append(self._record(proposal, evaluations[proposal.key]))
        show(0)
        if checkpoint:
            checkpoint.save_if_due()
        return candidates

    def _record_repeat(self, proposal: Proposal) -> Candidate:
        original = self._originals[proposal.key]
        reason = f"the same as candidate {original.index}, which was {original.status}"
        return self._record(proposal, Evaluation("repeat", original.score, reason=reason), original)

    def _record(self, proposal: Proposal, evaluation: Evaluation, original: Candidate | None = None) -> Candidate:
        candidate = Candidate(
            index=len(self.history),
            generation=proposal.generation,
            kernel=proposal.kernel,
            C=proposal.C,
            parents=proposal.parents,
            status=evaluation.status,
            score=evaluation.score,
            seconds=evaluation.seconds,
            reason=evaluation.reason,
            original=original,
            twins=proposal.twins,
        )
        self.history.append(candidate)
        self._originals.setdefault(proposal.key, candidate)
        if candidate.status == "ok" and (not self.best or candidate.rank < self.best.rank):
            self.best = candidate
        if evaluation.values is not None:
            self._keep(candidate, evaluation.values)
        return candidate

    def _keep(self, candidate: Candidate, values: np.ndarray) -> None:
        self._values[candidate.index] = values
        heapq.heappush(self._worst_kept, (candidate.score, -candidate.index))
        kept_bytes = len(self._worst_kept) * values.nbytes
        is_too_large = len(self._worst_kept) > 1 and kept_bytes > max(self.objective.memory // 4, _LEAST_KEPT_BYTES)
        if len(self._worst_kept) > _KEPT_VALUES or is_too_large:
            _, negated_index = heapq.heappop(self._worst_kept)
            del self._values[-negated_index]
