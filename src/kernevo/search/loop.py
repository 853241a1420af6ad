"""The one search loop. It owns the budget, the history, repeats, progress, interruption and checkpoints."""

import heapq
import threading
import time
from collections.abc import Generator, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Candidate, Evaluation, Proposal, ranked
from kernevo.search.checkpoint import Checkpoint
from kernevo.search.evaluator import Objective
from kernevo.search.executors import Executor, Task
from kernevo.search.progress import Progress, Standing


class Work(NamedTuple):
    """A strategy's own work on some items, which is done where candidates are evaluated."""

    function: Task
    items: Sequence[Any]


#: A strategy yields a batch of proposals, and is sent them back as candidates. For `Work` it gets the results.
Proposals: TypeAlias = Generator[list[Proposal] | Work, Any, None]

#: The out-of-fold values of the best candidates are kept for the blend: twice its pool, in a quarter of the memory.
_KEPT_VALUES = 300
_LEAST_KEPT_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Budget:
    """A count of candidates, and a deadline on `time.monotonic`'s clock."""

    count: int | None = None
    deadline: float | None = None


class Search:
    """Evaluates what a strategy proposes, and remembers it. A given `C` takes the place of each proposal's.

    Attributes
    ----------
    history : list of Candidate
    first : Proposal or None
        The first that was proposed, whether or not it was evaluated.
    best : Candidate or None
    interrupted : bool
    checkpoint : Checkpoint or None
    """

    def __init__(
        self,
        objective: Objective,
        executor: Executor,
        progress: Progress | None = None,
        checkpoint: Checkpoint | None = None,
        C: float | None = None,
    ) -> None:
        self.C = C
        self.objective = objective
        self.executor = executor
        self.history: list[Candidate] = []
        self.first: Proposal | None = None
        self.best: Candidate | None = None
        self.interrupted = False
        self._progress = progress or Progress()
        self.checkpoint = checkpoint
        self._originals: dict[Hashable, Candidate] = {}
        self._values: dict[int, np.ndarray] = {}
        self._worst_kept: list[tuple[float, int]] = []
        self._n_aside = 0

    def run(self, proposals: Proposals, budget: Budget) -> None:
        """Ends when the strategy, the budget or the user says so."""
        standing = Standing(0, 0, budget.count, budget.deadline, time.monotonic(), self.objective.scoring.name, None)
        answer: Any = None
        with Stop(budget.deadline) as stop:
            try:
                while budget.count is None or len(self.history) < budget.count:
                    request = proposals.send(answer)
                    if isinstance(request, Work):
                        answer = self._perform(request, stop)
                    else:
                        room = None if budget.count is None else budget.count - len(self.history)
                        batch = [replace(proposal, C=float(self.C or proposal.C)) for proposal in request[:room]]
                        self.first = self.first or batch[0]
                        answer = self._evaluate(batch, stop, standing)
                    if stop.is_set:
                        break
            except StopIteration:
                pass
            except KeyboardInterrupt:
                self.interrupted = True
            finally:
                if self.checkpoint:
                    self.checkpoint.save()

    def _perform(self, work: Work, stop: Stop) -> list[Any]:
        results: list[Any] = [None] * len(work.items)
        self.executor.perform(self.objective, work.function, work.items, stop, results.__setitem__)
        return results

    def values_of(self, candidates: Sequence[Candidate], stop: Stop) -> list[np.ndarray | None]:
        """Out-of-fold values. Those that were not kept are worked out again, unless `stop` is set."""
        absent = {candidate.proposal.key: candidate for candidate in candidates if candidate.index not in self._values}

        def keep(proposal: Proposal, evaluation: Evaluation) -> None:
            if evaluation.values is not None:
                self._values[absent[proposal.key].index] = evaluation.values

        if absent:
            self.executor.evaluate(self.objective, [candidate.proposal for candidate in absent.values()], stop, keep)
        return [self._values.get(candidate.index) for candidate in candidates]

    def aside(self, proposal: Proposal, stop: Stop) -> Candidate | None:
        """Evaluates a proposal on trial, outside the history. None if it is of no use, or `stop` came first."""
        evaluations: list[Evaluation] = []
        self.executor.evaluate(self.objective, [proposal], stop, lambda _, evaluation: evaluations.append(evaluation))
        if not evaluations or evaluations[0].values is None:
            return None
        self._n_aside += 1
        self._values[-self._n_aside] = evaluations[0].values
        return Candidate(-self._n_aside, proposal, "ok", evaluations[0].score, evaluations[0].seconds)

    def rewrite(self, candidate: Candidate, trial: Candidate) -> Candidate:
        """Gives a candidate of a finished search the proposal, score and values of a trial that was made from it."""
        rewritten = replace(candidate, proposal=trial.proposal, score=trial.score)
        self.history[candidate.index] = rewritten
        self._values[candidate.index] = self._values[trial.index]
        self.best = ranked(self.history)[0]
        return rewritten

    def has_values(self, candidate: Candidate) -> bool:
        """Whether the candidate's out-of-fold values were kept."""
        return candidate.index in self._values

    def _evaluate(self, batch: list[Proposal], stop: Stop, standing: Standing) -> list[Candidate]:
        """The batch as candidates, in its order, without those that `stop` cut short."""
        checkpoint = self.checkpoint
        fresh: dict[Hashable, Proposal] = {}
        evaluations: dict[Hashable, Evaluation] = {}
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
        verdict = evaluation.status, evaluation.score, evaluation.seconds, evaluation.reason
        candidate = Candidate(len(self.history), proposal, *verdict, original)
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
