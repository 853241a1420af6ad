"""Judging one candidate. A verdict depends on the candidate and the trial alone, never on a cache or on timing."""

import time
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from kernevo.kernels import Kernel, Space
from kernevo.kernels.learning import Learner
from kernevo.kernels.mercer import Fault, is_psd_by_construction, mercer_fault
from kernevo.kernels.pairs import embedded_gram
from kernevo.machine import serial_blas
from kernevo.search.candidates import Evaluation, Proposal
from kernevo.search.folds import Folds
from kernevo.search.scoring import Scoring, UnscorableError
from kernevo.svm.buffers import Allowance
from kernevo.svm.problems import Formulation, Sample
from kernevo.svm.solver import Effort, Ending, solve
from kernevo.svm.stopping import Stop
from kernevo.svm.workspace import Workspace

_FAULTS = {
    "non_finite": "the Gram matrix has values that are not finite",
    "asymmetric": "the Gram matrix is not symmetric",
    "indefinite": "the Gram matrix is not positive semi-definite",
}
_MERCER_STAGES = (12, 96)


@dataclass(frozen=True, eq=False)
class Trial:
    """The rows and rules by which candidates are judged. It is all that a worker on another machine needs."""

    sample: Sample
    folds: Folds
    formulation: Formulation
    scoring: Scoring
    tol: float
    iterations: int
    mercer: bool = False
    memory: int = 2**30

    @cached_property
    def held(self) -> Sample:
        return self.sample[self.folds.scored]

    @cached_property
    def evaluator(self) -> "Evaluator":
        return Evaluator(self)

    def without_rows(self) -> "Trial":
        """Only its rules, which a later fit of the same blend needs."""
        none = np.empty(0, int)
        return replace(
            self, sample=self.sample[none], folds=Folds(self.folds.learning[:, none], self.folds.held[:, none])
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


class Evaluator:
    """All folds share one Gram matrix, unless the kernel has a metric: it sees labels, so each fold learns one."""

    def __init__(self, trial: Trial) -> None:
        self.trial = replace(trial)  # a copy, so that no cycle keeps the caches alive
        sample, memos = trial.sample, Allowance(trial.memory // 2)
        views = sample.learner()
        self.learners = [sample[learning].learner(views) for learning in trial.folds.learning]
        self._shared = shared = Workspace(sample.rows, views.embedding, memos)
        self._by_fold = [Workspace(sample.rows, learner.embedding, memos, shared) for learner in self.learners]

    def preparations(self, kernels: list[Kernel]) -> list[partial[Any]]:
        """The metric learning that these kernels will wait for, in pieces that threads can share."""
        parts = dict.fromkeys((s.view, s.metric) for kernel in kernels for s in kernel.spaces if s.metric)
        return [partial(Learner.learn, one, *part) for part in parts for one in self.learners if not one.has(*part)]

    def judge(self, proposal: Proposal, stop: Stop, threads: int = 1, abreast: int = 1) -> Evaluation | None:
        """None if it was stopped. `abreast` candidates share the memory."""
        trial, start = self.trial, time.perf_counter()
        if stop.is_set:
            return None
        with serial_blas():
            fault = self._mercer_fault(proposal.kernel) if trial.mercer else None
            if fault:
                return Evaluation(fault, trial.scoring.worst, time.perf_counter() - start, _FAULTS[fault])
            effort = Effort(trial.tol, trial.iterations, trial.memory // (2 * abreast), threads, stop)
            values, ending = self.held_out_values(proposal, effort)
            if ending in (Ending.DEADLINE, Ending.STOPPED):
                return None
            try:
                score = trial.scoring.score(values, trial.held) if ending == Ending.CONVERGED else np.nan
            except UnscorableError as problem:
                return Evaluation("non_finite", trial.scoring.worst, time.perf_counter() - start, str(problem))
        seconds = time.perf_counter() - start
        if np.isfinite(score):
            return Evaluation("ok", score, seconds, values=values)
        if ending == Ending.CONVERGED:
            return Evaluation("non_finite", trial.scoring.worst, seconds, "its score is not a number")
        return Evaluation(
            "non_finite" if ending == Ending.NON_FINITE else "not_converged",
            trial.scoring.worst,
            seconds,
            ending.reason,
        )

    def held_out_values(self, proposal: Proposal, effort: Effort, persist: bool = False) -> tuple[np.ndarray, Ending]:
        """A row for each of `folds.scored`. Unless told to `persist`, the first failed solve ends the work."""
        trial = self.trial
        folds = trial.folds
        jobs = [(self._shared, slice(None))]
        if any(space.metric for space in proposal.kernel.spaces):
            jobs = [(workspace, slice(fold, fold + 1)) for fold, workspace in enumerate(self._by_fold)]
        values = np.empty((len(folds.scored), trial.formulation.outputs))
        ending = Ending.CONVERGED
        start = 0
        for workspace, chosen in jobs:
            program = workspace.program(proposal.kernel)
            learning = folds.learning[chosen]
            held = folds.held[chosen]
            rows = slice(start, start := start + held.sum())
            for outputs in trial.formulation.batches(len(trial.sample), len(learning), effort.memory // 2):
                problems = trial.formulation.problems(trial.sample, learning, outputs)
                solution = solve(program, problems, proposal.C, replace(effort, persist=persist))
                ending = max(ending, solution.ending)
                if ending != Ending.CONVERGED and not persist:
                    return np.empty(0), ending
                by_fold = solution.values.reshape(len(learning), -1, len(trial.sample))
                values[rows, outputs] = by_fold.transpose(0, 2, 1)[held]
        return values, ending

    def _mercer_fault(self, kernel: Kernel) -> Fault | None:
        """On the learning rows. A fault among a few of them is a proof, and costs almost nothing."""
        if is_psd_by_construction(kernel.expression):
            return None
        workspace = self._by_fold[0]
        learning = self._learning_rows
        for count in _MERCER_STAGES:
            few: dict[Space, Any] = {space: workspace.columns(space).rows[learning[:count]] for space in kernel.spaces}
            size = len(learning[:count])
            if fault := mercer_fault(embedded_gram(kernel.expression, few, few, size, size)):
                return fault
            if size == len(learning):
                return None
        learning = np.sort(learning)
        return mercer_fault(workspace.program(kernel).rows(learning).take(learning, axis=1))

    @cached_property
    def _learning_rows(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(np.flatnonzero(self.trial.folds.learning.any(axis=0)))
