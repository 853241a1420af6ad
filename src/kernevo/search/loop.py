"""The one search loop. It owns the budget, the history, repeats, progress, interruption and checkpoints."""

import heapq
import threading
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from kernevo.search.candidates import Candidate, Evaluation, Proposal
from kernevo.search.checkpoint import Checkpoint
from kernevo.search.evaluator import Trial
from kernevo.search.executors import Executor
from kernevo.search.progress import Progress, Standing
from kernevo.svm.stopping import Stop

#: A strategy yields a batch of proposals, and is sent their records.
Proposals: TypeAlias = Generator[list[Proposal], list[Candidate], None]

_KEPT_VALUES = 96
_LEAST_KEPT_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Budget:
    """`deadline` is on `time.monotonic`'s clock."""

    count: int | None = None
    deadline: float | None = None


@dataclass
class Search:
    trial: Trial
    executor: Executor
    progress: Progress = field(default_factory=Progress)
    checkpoint: Checkpoint | None = None

    def __post_init__(self) -> None:
        self.history: list[Candidate] = []
        self.first: Proposal | None = None
        self.best: Candidate | None = None
        self.interrupted = False
        self._judged: dict[tuple[str, float], Candidate] = {}
        self._values: dict[int, np.ndarray] = {}
        self._worst_kept: list[tuple[float, int]] = []

    def run(self, proposals: Proposals, budget: Budget) -> None:
        """Ends when the strategy, the budget or the user says so."""
        started, records = time.monotonic(), None
        standing = Standing(0, 0, budget.count, budget.deadline, started, self.trial.scoring.name, None)
        with Stop(budget.deadline) as stop:
            try:
                while budget.count is None or len(self.history) < budget.count:
                    batch = proposals.send(records)  # type: ignore[arg-type]
                    self.first = self.first or batch[0]
                    batch = batch[: budget.count and budget.count - len(self.history)]
                    records = self._judge(batch, stop, standing)
                    if stop.is_set:
                        break
            except StopIteration:
                pass
            except KeyboardInterrupt:
                self.interrupted = True
            finally:
                if self.checkpoint:
                    self.checkpoint.save()

    def values_of(self, records: Sequence[Candidate], stop: Stop) -> list[np.ndarray | None]:
        """Held-out values. Those that were not kept are worked out again, unless `stop` comes first."""
        absent = {record.proposal.key: record for record in records if record.index not in self._values}

        def keep(proposal: Proposal, verdict: Evaluation) -> None:
            if verdict.values is not None:
                self._values[absent[proposal.key].index] = verdict.values

        if absent:
            self.executor.judge(self.trial, [record.proposal for record in absent.values()], stop, keep)
        return [self._values.get(record.index) for record in records]

    def _judge(self, batch: list[Proposal], stop: Stop, standing: Standing) -> list[Candidate]:
        fresh = {p.key: p for p in reversed(batch) if p.key not in self._judged}
        recalled = {key: self.checkpoint and self.checkpoint.recall(p) for key, p in fresh.items()}
        verdicts = {key: verdict for key, verdict in recalled.items() if verdict}
        lock = threading.Lock()

        def show(pending: int) -> None:
            judged = len(self.history) + pending
            self.progress.update(replace(standing, generation=batch[-1].generation, judged=judged, best=self.best))

        def report(proposal: Proposal, verdict: Evaluation) -> None:
            with lock:
                verdicts[proposal.key] = verdict
                show(len(verdicts))
                if self.checkpoint:
                    self.checkpoint.note(proposal, verdict)
                    if self.history:
                        self.checkpoint.save_if_due()

        try:
            if waiting := [proposal for key, proposal in reversed(fresh.items()) if key not in verdicts]:
                self.executor.judge(self.trial, waiting, stop, report)
        finally:
            records = [
                self._record(p, verdicts.get(p.key)) for p in batch if p.key in verdicts or p.key in self._judged
            ]
        show(0)
        if self.checkpoint:
            self.checkpoint.save_if_due()
        return records

    def _record(self, proposal: Proposal, verdict: Evaluation | None) -> Candidate:
        if first := self._judged.get(proposal.key):
            verdict = Evaluation(
                "repeat", first.score, reason=f"the same as candidate {first.index}, which was {first.status}"
            )
        assert verdict
        record = Candidate(
            *(len(self.history), proposal.generation, proposal.kernel, proposal.C, proposal.parents),
            *(verdict.status, verdict.score, verdict.seconds, verdict.reason, first),
        )
        self.history.append(record)
        self._judged.setdefault(proposal.key, record)
        if record.status == "ok" and (not self.best or record.rank < self.best.rank):
            self.best = record
        if verdict.values is not None:
            self._values[record.index] = verdict.values
            heapq.heappush(self._worst_kept, (record.score, -record.index))
            kept_bytes = len(self._worst_kept) * verdict.values.nbytes
            is_too_large = len(self._worst_kept) > 1 and kept_bytes > max(self.trial.memory // 4, _LEAST_KEPT_BYTES)
            if len(self._worst_kept) > _KEPT_VALUES or is_too_large:
                del self._values[-heapq.heappop(self._worst_kept)[1]]
        return record
