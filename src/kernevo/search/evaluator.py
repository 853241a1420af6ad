"""Evaluating one candidate. Its score depends on it and the objective alone, never on a cache or on timing."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from kernevo.data.splits import Folds
from kernevo.kernels import Kernel
from kernevo.kernels.mercer import Fault, is_psd_by_construction, mercer_fault
from kernevo.kernels.pairs import embedded_gram
from kernevo.native.buffers import Allowance
from kernevo.runtime.machine import serial_blas
from kernevo.runtime.pickling import fields_alone
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Evaluation, Proposal, Verdict
from kernevo.search.scorers import UnscorableError
from kernevo.search.scoring import Scoring
from kernevo.svm.data import TrainingData
from kernevo.svm.gram import Gram, Workspace
from kernevo.svm.hashed_leaves import SumResources
from kernevo.svm.solver import CrossValidation, Solver, SolverOptions, Status

_FAULTS = {
    "non_finite": "the Gram matrix has values that are not finite",
    "asymmetric": "the Gram matrix is not symmetric",
    "indefinite": "the Gram matrix is not positive semi-definite",
}
#: Any other failed solve is "not_converged".
_REJECTIONS: dict[Status, Verdict] = {Status.NON_FINITE: "non_finite", Status.INDEFINITE: "indefinite"}
#: A kernel from the evidence gets this many times the solver's steps. It cost much to find, and may fit closely.
MORE_ITERATIONS_FOR_CLOSE_FITS = 10
_MERCER_STAGES = (12, 96)  # the Mercer test first tries so many rows, among which most faults show


@dataclass(frozen=True, eq=False)
class Objective:
    """What a search maximises: the score of a kernel's out-of-fold values. It is all that a worker needs."""

    data: TrainingData
    folds: Folds
    solver: Solver
    scoring: Scoring
    tol: float
    iterations: int
    mercer: bool = False
    memory: int = 2**30
    keeps_distances: bool = True  # which pays where many candidates share them

    @cached_property
    def validation(self) -> TrainingData:
        """The rows that out-of-fold values belong to, in their order."""
        return self.data[self.folds.validation_rows]

    @cached_property
    def evaluator(self) -> "Evaluator":
        return Evaluator(self)

    def without_caches(self) -> "Objective":
        """A copy with no evaluator, and so with none of the distances that the evaluator kept."""
        return replace(self)

    def without_rows(self) -> "Objective":
        """A copy with only the settings, which a later fit of the same blend needs."""
        no_rows = np.empty(0, int)
        return replace(self, data=self.data[no_rows], folds=self.folds.among(no_rows))

    __getstate__ = fields_alone


class Evaluator:
    """Cross-validates proposals.

    All folds share one Gram matrix, unless labels have a part in the kernel: then each fold has its own.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective = objective.without_caches()  # so that no cycle keeps the caches alive
        data = objective.data
        memos = Allowance(objective.memory // 2 if objective.keeps_distances else 0)
        self._learner = data.learner()
        self.learners = [data[train].learner(self._learner) for train in objective.folds.train]
        resources = SumResources(Allowance(objective.memory // 2))
        self._shared = Workspace(data.features, self._learner.map_of, memos, resources=resources)
        self._by_fold = [Workspace(data.features, learner.map_of, memos, self._shared) for learner in self.learners]

    def preparations(self, kernels: list[Kernel]) -> list[Callable[[], object]]:
        """The metric learning that these kernels will wait for, in pieces that threads can share."""
        spaces = dict.fromkeys(space for kernel in kernels for space in kernel.spaces if space.sees_labels)
        return [
            partial(learner.map_of, space)
            for space in spaces
            for learner in self.learners
            if not learner.has_learned(space)
        ]

    def evaluate(self, proposal: Proposal, stop: Stop, threads: int = 1, concurrent: int = 1) -> Evaluation | None:
        """The proposal's evaluation, or None if it was stopped. So many `concurrent` candidates share the memory."""
        if stop.is_set:
            return None
        objective = self.objective
        memory = objective.memory // (2 * concurrent)
        iterations = objective.iterations * (MORE_ITERATIONS_FOR_CLOSE_FITS if proposal.counterparts else 1)
        options = SolverOptions(objective.tol, iterations, memory, threads, stop, persist=False)
        start = time.perf_counter()
        with serial_blas():
            evaluation = self._evaluation(proposal, options)
        return evaluation and replace(evaluation, seconds=time.perf_counter() - start)

    def _evaluation(self, proposal: Proposal, options: SolverOptions) -> Evaluation | None:
        scoring = self.objective.scoring
        if self.objective.mercer and (fault := self._mercer_fault(proposal.kernel)):
            return Evaluation(fault, scoring.worst, reason=_FAULTS[fault])
        result = self.cross_validate(proposal, options)
        if result.status.was_cut_short:
            return None
        if result.status != Status.CONVERGED:
            rejection = _REJECTIONS.get(result.status, "not_converged")
            return Evaluation(rejection, scoring.worst, reason=result.status.reason)
        try:
            score = scoring.score(result.values, self.objective.validation)
        except UnscorableError as problem:
            return Evaluation("non_finite", scoring.worst, reason=str(problem))
        if not np.isfinite(score):
            return Evaluation("non_finite", scoring.worst, reason="its score is not a number")
        return Evaluation("ok", score, values=result.values)

    def cross_validate(self, proposal: Proposal, options: SolverOptions) -> CrossValidation:
        """The proposal's out-of-fold values. Unless told to persist, the first failed solve ends the work."""
        data = self.objective.data
        folds = self.objective.folds
        solver = self.objective.solver
        if not proposal.kernel.sees_labels and not proposal.counterparts:
            return solver.cross_validate(self._shared.gram(proposal.kernel), data, folds, proposal.C, options)
        results = []
        for fold in range(len(folds)):
            gram = self.gram_in(fold, proposal.kernel_in(fold))
            result = solver.cross_validate(gram, data, folds[fold : fold + 1], proposal.C, options)
            if result.status != Status.CONVERGED and not options.persist:
                return result
            results.append(result)
        return CrossValidation(
            np.concatenate([result.values for result in results]),
            np.concatenate([result.intercepts for result in results]),
            max(result.status for result in results),
        )

    def gram_in(self, fold: int, kernel: Kernel) -> Gram:
        """The Gram matrix of all rows, in which whatever sees labels is learned from the fold's training rows."""
        return self._by_fold[fold].gram(kernel)

    def _mercer_fault(self, kernel: Kernel) -> Fault | None:
        """Tests the Gram matrix of the training rows. A fault among a few of them is a proof, and costs very little."""
        if is_psd_by_construction(kernel.expression):
            return None
        workspace = self._by_fold[0]
        train = self._shuffled_training_rows
        for count in _MERCER_STAGES:
            rows = train[:count]
            few = {space: workspace.leaves(space).rows[rows] for space in kernel.spaces}
            fault = mercer_fault(embedded_gram(kernel.expression, few, few, len(rows), len(rows)))
            if fault or len(rows) == len(train):
                return fault
        train = np.sort(train)
        return mercer_fault(workspace.gram(kernel).program.rows(train).take(train, axis=1))

    @cached_property
    def _shuffled_training_rows(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(np.flatnonzero(self.objective.folds.train.any(axis=0)))
