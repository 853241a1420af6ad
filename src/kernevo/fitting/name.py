"""name: the search's best kernel, rewritten as a few named terms and one remainder.

That kernel is the teacher. Each fold trains it, and searches for the terms that explain what it learned there. Those
that recur are sought once more on all rows. They join the teacher's own short terms, and its others are the remainder.
Each fold scores the result with the terms that it found itself.

On a large table, new terms beside a remainder would slow every step and gain nothing. There the SVM stays the
teacher's, and they get all of their parts from the wider terms (see `analysis/terms/parts.py`). The same holds if time
runs out before they are scored.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kernevo.data.splits import Splitting, even_draw
from kernevo.errors import warn
from kernevo.fitting.configuration import Configuration, Context
from kernevo.fitting.contenders import contenders
from kernevo.fitting.formula import has_signal, is_as_good
from kernevo.fitting.plan import LARGE_ROWS, NAMING_SHARE
from kernevo.kernels import Kernel
from kernevo.kernels.products import products_of, without_terms
from kernevo.model.summaries import Naming
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Candidate, Proposal, loss_of
from kernevo.search.evaluator import Objective
from kernevo.search.evolution.archipelago import has_columns_to_name
from kernevo.search.loop import Search
from kernevo.search.naming.drafts import Draft, proposal_of
from kernevo.search.naming.findings import Findings, findings_of
from kernevo.search.naming.lessons import group_of

_MOST_ROWS = 2_000  # the most rows that the searches for terms see
_FOLDS_WITHIN_ONE_SPLIT = 5
# The named terms are tried with no remainder if they leave no more than this share of the teacher's variance.
# The share is smaller on a large table, where a small loss shows.
_MOST_UNEXPLAINED = 0.12
_MOST_UNEXPLAINED_IF_LARGE = 0.04
#: The multipliers that are tried on the new terms' weights. Beside a remainder, those seldom gain from a larger one.
_STRENGTHS = (0.25, 0.02, 0.001, 0.00005)
_NEGLIGIBLE_LOSS = 0.005  # a share of the teacher's


@dataclass(frozen=True, eq=False)
class NamedFormula:
    """The `formula` to read, and the `candidate` whose SVM it describes.

    The SVM lacks the `naming`'s untrained terms.
    """

    formula: Kernel
    candidate: Candidate
    naming: Naming


def name(search: Search, table_rows: int, configuration: Configuration, context: Context) -> NamedFormula | None:
    """Names the terms, and puts the result in the teacher's place in the history.

    Returns None if the table has no terms to name, or time runs out.
    """
    objective = _guiding(search.objective, context)
    if objective is None or not search.best:
        return None
    context.progress.stage("Naming the formula's terms")
    with Stop(context.deadline_after(NAMING_SHARE)) as stop:
        named = _named(search, objective, table_rows > LARGE_ROWS, configuration, context, stop)
        if named is None and stop.is_set:
            warn("The time limit (--time) left no room to search for terms on named columns.")
    return named


def _named(
    search: Search, objective: Objective, is_large: bool, configuration: Configuration, context: Context, stop: Stop
) -> NamedFormula | None:
    teacher = contenders(search, stop)[0]
    (values,) = search.values_of([teacher], stop)
    if values is None or not has_signal(values, search.objective):
        return None
    is_one_split = len(search.objective.folds) == 1
    guiding = Proposal(teacher.proposal.kernel_in(0), teacher.C) if is_one_split else teacher.proposal
    findings = findings_of(guiding, objective, configuration.time_column, context.threads, stop)
    if findings is None:
        return None
    drafts = _drafts(teacher, findings, is_one_split)
    trials = _Trials(search, teacher, drafts, configuration.C is None, stop)
    own = drafts[0]
    trial = None
    if findings.unexplained <= (_MOST_UNEXPLAINED_IF_LARGE if is_large else _MOST_UNEXPLAINED):
        trial = trials.alone()
    if trial is None and own.new and not is_large:
        trial = trials.with_remainder()
    if trial:
        return NamedFormula(trial.kernel, search.rewrite(teacher, trial), _naming(trial.kernel, guiding, findings))
    formula = own.kernel(strength=1)
    untrained = range(len(own.kept), len(own.kept) + len(own.new))
    regrouped = replace(teacher, proposal=replace(teacher.proposal, kernel=without_terms(formula, untrained)))
    return NamedFormula(formula, search.rewrite(teacher, regrouped), _naming(formula, guiding, findings, untrained))


def _guiding(objective: Objective, context: Context) -> Objective | None:
    """The rows and folds in which terms are sought. With a single split, new folds are made among its training rows."""
    data = objective.data
    is_one_split = len(objective.folds) == 1
    rows = np.flatnonzero(objective.folds.train[0]) if is_one_split else np.arange(len(data))
    if len(rows) > _MOST_ROWS:
        rows = rows[even_draw(data.strata[rows], _MOST_ROWS, context.rng("naming sample"))]
    if len(rows) < len(data):
        data = data.at_true_rate(rows)
        folds = objective.folds.among(rows)
        if is_one_split:
            folds = Splitting(data.splitting.groups).folds(data.strata, _FOLDS_WITHIN_ONE_SPLIT, context.rng("naming"))
        objective = replace(objective, data=data, folds=folds)
    return objective if objective.folds.is_usable.all() and has_columns_to_name(data, objective.folds) else None


def _drafts(teacher: Candidate, findings: Findings, is_one_split: bool) -> list[Draft]:
    """The formula's draft, and then those of its counterparts.

    With a single split, the counterpart may have the terms of all the searches, since none saw its validation rows.
    """
    own = findings.draft(teacher.kernel)
    if is_one_split:
        return [own, *map(findings.draft, teacher.counterparts)]
    return [own, *(findings.draft_in(fold, teacher.proposal.kernel_in(fold)) for fold in range(len(findings.lessons)))]


def _naming(formula: Kernel, guiding: Proposal, findings: Findings, untrained: Sequence[int] = ()) -> Naming:
    """Counts the folds that found each term. For the remainder it counts the folds that have one."""
    folds = range(len(findings.lessons))
    of_remainder = sum(bool(findings.draft_in(fold, guiding.kernel_in(fold)).remainder) for fold in folds)
    groups = [group_of(term, findings.table) for term in products_of(formula)]
    return Naming([findings.counts[group] if group else of_remainder for group in groups], len(folds), list(untrained))


@dataclass(frozen=True, eq=False)
class _Trials:
    """The formulas that some drafts make, scored as the search's candidates were."""

    search: Search
    teacher: Candidate
    drafts: list[Draft]
    may_change_C: bool
    stop: Stop

    def alone(self) -> Candidate | None:
        """The named terms with no remainder, if they are as good as the teacher."""
        own = self.drafts[0]
        if not own.remainder or not own.has_named_terms:
            return None
        candidate = self._scored([draft.without_remainder() for draft in self.drafts], strength=1)
        return candidate if candidate and is_as_good(candidate, self.teacher, self.search, self.stop) else None

    def with_remainder(self) -> Candidate | None:
        """The formula at the greatest strength that costs no accuracy, or else at the best.

        It is None if none was scored.
        """
        teacher = self.teacher
        tried = []
        for strength in _STRENGTHS:
            if candidate := self._scored(self.drafts, strength):
                tried.append(candidate)
                if candidate.score >= teacher.score - _NEGLIGIBLE_LOSS * loss_of(teacher.score):
                    break
        return max(tried, key=lambda candidate: candidate.score, default=None)

    def _scored(self, drafts: list[Draft], strength: float) -> Candidate | None:
        return self.search.aside(proposal_of(drafts, strength, self.teacher.proposal, self.may_change_C), self.stop)
