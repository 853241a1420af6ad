"""The searches for terms: one in each fold, and a last one on all rows, which may name only what recurs."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from kernevo.data.geography import is_place
from kernevo.kernels import Kernel
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.products import derived_in
from kernevo.runtime.machine import in_threads
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Proposal
from kernevo.search.evaluator import Objective
from kernevo.search.evolution.sample import Sample
from kernevo.search.naming.bases import Bases, Group
from kernevo.search.naming.drafts import Draft
from kernevo.search.naming.growth import Found, Guide, TermSearch
from kernevo.search.naming.lessons import Lesson, has_a_basis, lesson_of, noise_about, short_terms
from kernevo.svm.solver import SolverOptions

_LEAST_STABILITY = 0.5


@dataclass(frozen=True, eq=False)
class Findings:
    """What the searches found in a teacher's outputs.

    Attributes
    ----------
    table : ColumnViews
    lessons, by_fold : list
        For each fold, what the teacher learned there, and the terms that explain it.
    counts : Counter
        How many folds have a term on each group, of the teacher's or of their own.
    overall : dict
        The terms that were found on all rows.
    unexplained : float
        The share of the outputs' variance that those leave.
    unit : float
        The weight, in the teacher's kernel, of a term whose variance as a Gaussian process is 1.
    """

    table: ColumnViews
    lessons: list[Lesson]
    by_fold: list[dict[Group, Found]]
    counts: Counter[Group]
    overall: dict[Group, Found]
    unexplained: float
    unit: float

    def draft(self, teacher: Kernel) -> Draft:
        """The teacher's draft with the terms that recur in the folds.

        Its own terms that do not recur go to the remainder.
        """
        groups = [group for group in short_terms(teacher, self.table) if _recurs(self.counts[group], self.lessons)]
        own = {group: float(np.mean([lesson.shares.get(group, 0) for lesson in self.lessons])) for group in groups}
        return self._draft(teacher, own, self.overall)

    def draft_in(self, fold: int, teacher: Kernel) -> Draft:
        """The teacher's draft with the terms that one fold found by itself."""
        return self._draft(teacher, self.lessons[fold].shares, self.by_fold[fold])

    def _draft(self, teacher: Kernel, own: Mapping[Group, float], found: Mapping[Group, Found]) -> Draft:
        """A draft with the largest shares first.

        A place counts as one thing, so its longitude and latitude get no new terms of their own.
        """
        placing = {(name,) for group in (*own, *found) if is_place(group) for name in group}
        shares = {group: each.share for group, each in found.items() if group not in placing} | dict(own)
        terms = {group: [term.times(self.unit) for term in each.terms] for group, each in found.items()}
        return Draft.of(teacher, sorted(shares, key=lambda group: -shares[group]), terms, self.table)


def findings_of(
    teacher: Proposal, objective: Objective, time_column: str | None, threads: int, stop: Stop
) -> Findings | None:
    """Searches for terms in each fold and on all rows.

    Returns None if `stop` comes first, or the teacher fails in a fold.
    """
    data = objective.data
    folds = range(len(objective.folds))
    table = ColumnViews.of(data.learner(), time_column, derived_in(teacher.kernel, *teacher.counterparts))
    bases = Bases(table)
    options = SolverOptions(memory=objective.memory // (2 * threads), stop=stop)
    lessons = in_threads(partial(lesson_of, teacher, objective, bases, options), folds, threads, stop.request)
    if stop.is_set or not all(np.isfinite(lesson.values).all() for lesson in lessons):
        return None
    noise = noise_about(lessons, objective)
    derived = [derived_in(teacher.kernel_in(fold)) for fold in folds]

    def growth_on(rows: np.ndarray, outputs: np.ndarray, own: Collection[str] = ()) -> tuple[TermSearch, Sample]:
        sample = Sample.of(table.only_with(own), data, rows, most=len(rows))
        return TermSearch(bases, Guide(rows, sample.weight, outputs[rows], noise)), sample

    def found_in(fold: int) -> dict[Group, Found]:
        if stop.is_set:
            return {}
        # A derived column that does not recur could not be named, and would hide the terms that do.
        own = [name for name in derived[fold] if _recurs(sum(name in each for each in derived), lessons)]
        growth, sample = growth_on(np.flatnonzero(objective.folds.train[fold]), lessons[fold].outputs, own)
        return growth.on([*sample.usable_columns(), *filter(None, [table.time])])

    by_fold = in_threads(found_in, folds, threads, stop.request)
    if stop.is_set:
        return None
    counts = Counter(
        group for lesson, found in zip(lessons, by_fold, strict=True) for group in {*found, *lesson.shares}
    )
    growth, _ = growth_on(np.arange(len(data)), np.mean([lesson.outputs for lesson in lessons], axis=0))
    recurring = [group for group in sorted(counts) if _recurs(counts[group], lessons) and has_a_basis(group, table)]
    overall = growth.among(recurring)
    C_at_unit_noise = objective.solver.formulation.C_at_unit_noise(data)
    return Findings(table, lessons, by_fold, counts, overall, growth.unexplained, C_at_unit_noise / noise / teacher.C)


def _recurs(count: int, lessons: list[Lesson]) -> bool:
    return count >= _LEAST_STABILITY * len(lessons)
