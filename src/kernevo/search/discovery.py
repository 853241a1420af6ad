"""From labelled rows to the kernels worth fitting: search on a sample, confirm on more rows, blend, calibrate."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from kernevo.errors import warn
from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Matern
from kernevo.kernels.spaces import is_sparse
from kernevo.model.fitted import Blended
from kernevo.model.heads import ClassHead, ValueHead
from kernevo.search.candidates import Candidate, Proposal, ranked
from kernevo.search.checkpoint import Checkpoint
from kernevo.search.evaluator import Trial
from kernevo.search.executors import Executor
from kernevo.search.folds import Splitting
from kernevo.search.loop import Budget, Proposals, Search
from kernevo.search.methods.base import Rules, Setting, Strategy
from kernevo.search.methods.grid import Given
from kernevo.search.pacing import affords_ranks, rows_to_search
from kernevo.search.progress import Progress
from kernevo.search.scoring import Scoring
from kernevo.search.selection import blend_pool, blended, distinct, weighted
from kernevo.svm.problems import Formulation, Sample, even_draw
from kernevo.svm.solver import Effort
from kernevo.svm.stopping import Stop

CONFIRMING_ROWS, _CONFIRMING_FOLDS, _FINALISTS, _REFINING_ROUNDS = 12_000, 3, 6, 3
_CONFIRMING_SHARE = 0.4  # of the time that the search leaves
_BALANCE = 0.5  # how far rare classes are evened out
_SMOOTHING = 2.0  # in margins, or for regression in a first model's errors
_EPSILON = 0.15  # in a first model's errors


@dataclass(frozen=True, eq=False)
class Plan:
    """What to search for, and with what. `deadline` is that of the whole fit."""

    strategy: Strategy
    scoring: Scoring
    class_weight: np.ndarray
    seed: int
    ensemble_size: int
    max_evaluations: int | None
    time_limit: float | None
    deadline: float | None
    threads: int
    memory: int
    C: float | None = None
    seeds: tuple[Kernel, ...] = ()
    #: Whether rare classes weigh more, as they do in `auto` unless the user gave class weights.
    rebalances: bool = False

    @property
    def budget(self) -> Budget:
        return Budget(self.strategy.budget(self.max_evaluations, self.time_limit, len(self.seeds)), self.deadline)

    @property
    def may_stop_early(self) -> bool:
        return self.max_evaluations is None and self.time_limit is None and not self.strategy.has_set_length

    @property
    def is_pairwise(self) -> bool:
        return isinstance(self.scoring.blank, ClassHead) and self.scoring.blank.pairwise

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose.encode()])


@dataclass(frozen=True, eq=False)
class Discovery:
    """`trial` is the search's own; `support_share` is about how many of all rows will be support vectors."""

    best: Proposal
    score: float
    blend: list[Blended]
    head: ClassHead | ValueHead
    trial: Trial
    support_share: float
    history: list[Candidate] = field(default_factory=list)
    interrupted: bool = False


def draw(sample: Sample, rules: Rules, most: int, rng: np.random.Generator) -> np.ndarray:
    """The rows that a search or a balanced fit sees."""
    if rules.balanced and sample.classes:
        counts = np.bincount(sample.y)
        most = min(most // sample.classes, max(counts.min(), 3)) * sample.classes
    elif not rules.balanced and len(sample) <= 1.5 * most:  # too few more to be worth a second stage
        most = len(sample)
    return even_draw(sample.strata, most, rng) if most < len(sample) else np.arange(len(sample))


def discover(
    sample: Sample,
    splitting: Splitting,
    plan: Plan,
    executor: Executor,
    progress: Progress,
    checkpoint: Checkpoint | None,
) -> Discovery:
    rules, deadline = plan.strategy.rules, plan.deadline
    rows = _searched_rows(sample, plan, checkpoint)
    is_sampled = len(rows) < len(sample) and not rules.balanced
    search = Search(_first_trial(sample, splitting, rows, plan), executor, progress, checkpoint)
    if checkpoint:
        checkpoint.match(search.trial)
        plan = replace(plan, seeds=(*plan.seeds, *checkpoint.inherited))
    has_ranks = affords_ranks(plan.time_limit, sample)
    setting = Setting(search.trial.sample, plan.rng("strategy"), plan.seeds, plan.may_stop_early, has_ranks)
    share = 0.85 if not is_sampled else max(0.25, 0.7 * (len(rows) / len(sample)) ** 0.5)
    search.run(_with_C(plan.strategy.propose(setting), plan.C), Budget(plan.budget.count, _share_of(deadline, share)))
    final, interrupted, is_given = search, search.interrupted, isinstance(plan.strategy, Given)
    try:
        if is_sampled and search.best and not interrupted:
            progress.stage("Confirming the finalists on more rows")
            if confirmation := _confirmation(sample, splitting, plan, search):
                final = confirmation if confirmation.best else search
                interrupted = confirmation.interrupted
        if not interrupted:
            most = min(plan.ensemble_size, 3) if len(sample) > CONFIRMING_ROWS else plan.ensemble_size
            with Stop(_share_of(deadline, 0.3)) as stop:
                best, score, blend, values = blended(final, most, stop, is_given)
    except KeyboardInterrupt:
        interrupted = True
    if interrupted:
        with Stop(time.monotonic() + 0.3) as stop:
            best, score, blend, values = blended(final, 1, stop, is_given)
    if is_sampled:
        confirmed = f", and its finalists {len(final.trial.sample):,}" if final is not search else ""
        warn(f"The search saw a stratified sample of {len(rows):,} of the {len(sample):,} rows{confirmed}.")
    elif len(rows) < len(sample):
        kind = "balanced sample" if sample.classes else "sample"
        warn(f"As in its paper, this method learns from a {kind} of {len(rows):,} of the {len(sample):,} rows.")
    head = plan.scoring.head(values, final.trial.held)
    support_share = final.trial.formulation.support_share(values, final.trial.held)
    return Discovery(best, score, blend, head, replace(search.trial), support_share, search.history, interrupted)


def _searched_rows(sample: Sample, plan: Plan, checkpoint: Checkpoint | None) -> np.ndarray:
    """The method's own sample, or a smaller one if time is short. A search that resumes keeps the size that it had."""
    rules = plan.strategy.rules
    rows = draw(sample, rules, rules.rows, plan.rng("sample"))
    most = None
    if checkpoint and checkpoint.is_resumed:
        most = checkpoint.rows
    elif plan.time_limit:
        svms = Formulation(plan.class_weight, plan.is_pairwise).outputs * (rules.folds or 1)
        most = rows_to_search(plan.time_limit, sample, svms)
    if most is None or most >= len(rows):
        return rows
    if checkpoint:
        checkpoint.rows = most
    return rows[even_draw(sample.strata[rows], most, plan.rng("hurried sample"))]


def _share_of(deadline: float | None, share: float) -> float | None:
    return None if deadline is None else time.monotonic() + share * (deadline - time.monotonic())


def _with_C(proposals: Proposals, C: float | None) -> Proposals:
    records = None
    while True:
        try:
            batch = proposals.send(records)  # type: ignore[arg-type]
        except StopIteration:
            return
        records = yield [replace(proposal, C=float(C or proposal.C)) for proposal in batch]


def _first_trial(sample: Sample, splitting: Splitting, rows: np.ndarray, plan: Plan) -> Trial:
    rules, part = plan.strategy.rules, sample.at_true_rate(rows)
    class_weight = plan.class_weight
    if sample.classes:
        # The hinge loss gives up on a rare class, and then ranks it poorly. Calibration undoes the tilt.
        tilt = sample.evening ** (_BALANCE if plan.rebalances else 0.0)
        class_weight = class_weight * (sample.evening if rules.balanced else tilt / (tilt @ sample.shares))
    folds = splitting[rows].folds(part.strata, rules.folds, plan.rng("folds"))
    formulation = Formulation(class_weight, plan.is_pairwise, smoothing=0 if rules.native else _SMOOTHING)
    iterations = max(rules.steps * max(len(part), 500), 15_000)
    trial = Trial(part, folds, formulation, plan.scoring, rules.tol, iterations, rules.mercer, plan.memory)
    return trial if sample.classes or rules.native else _with_fitting_epsilon(trial, plan)


def _with_fitting_epsilon(trial: Trial, plan: Plan) -> Trial:
    """ε and the tolerance follow the noise, as a first model's held-out error shows it."""
    pilot = replace(trial, formulation=replace(trial.formulation, epsilon=0.03, smoothing=0))
    metric = None if is_sparse(trial.sample.rows) else "weights"
    proposal = Proposal(Matern(2.0, view="standard", metric=metric), 4 / trial.sample.weight.mean())
    with Stop(_share_of(plan.deadline, 0.2)) as stop:
        values, _ = pilot.evaluator.held_out_values(
            proposal, Effort(0.01, trial.iterations, plan.memory, stop=stop), True
        )
    error = float(np.sqrt(np.average(np.square(values[:, 0] - pilot.held.y), weights=pilot.held.weight)))
    error = float(f"{np.clip(np.nan_to_num(error, nan=1), 0.003, 1):.2g}")
    return replace(
        trial,
        formulation=replace(trial.formulation, epsilon=_EPSILON * error, smoothing=_SMOOTHING * error),
        tol=0.15 * error,
    )


def _confirmation(sample: Sample, splitting: Splitting, plan: Plan, search: Search) -> Search | None:
    """The search's best few, and then the neighbours of the best of those, on as many rows as is affordable.

    None if the time that is left affords too few more rows than the search saw.
    """
    rules = plan.strategy.rules
    most = min(CONFIRMING_ROWS, len(sample))
    if plan.deadline is not None:
        seconds_each = float(np.mean([record.seconds for record in ranked(search.history)[:_FINALISTS]]))
        seconds = _CONFIRMING_SHARE * max(plan.deadline - time.monotonic(), 0) * plan.threads / _FINALISTS
        affordable = int(len(search.trial.sample) * np.sqrt(seconds / max(seconds_each, 1e-6)))
        if affordable < min(most, 1.5 * len(search.trial.sample)):
            return None
        most = min(most, affordable)
    rows = even_draw(sample.strata, most, plan.rng("confirmation"))
    part = sample.at_true_rate(rows)
    folds = replace(splitting[rows], count=None).folds(part.strata, _CONFIRMING_FOLDS, plan.rng("confirming folds"))
    trial = replace(search.trial, sample=part, folds=folds, iterations=rules.steps * len(part), mercer=False)
    confirmation = Search(trial, search.executor)
    pool = blend_pool(search) if plan.ensemble_size > 1 else []
    with Stop(_share_of(plan.deadline, 0.2)) as stop:
        helpful = [part for part, _ in weighted(search, pool, _FINALISTS - 2, stop)] if pool else []
    search.trial = replace(search.trial)  # a copy has no evaluator, which frees the distances that it kept
    finalists = list(dict.fromkeys([*helpful, *pool]))[:_FINALISTS] or ranked(search.history)[:3]
    # A small sample favours learned metrics, so the best kernels without one get their chance on more rows too.
    plain = [record for record in distinct(search) if not any(space.metric for space in record.kernel.spaces)]

    def proposals() -> Proposals:
        yield [record.proposal for record in dict.fromkeys([*finalists, *plain[:2]])]
        for _ in range(_REFINING_ROUNDS):
            leader = confirmation.best
            if not leader or not (neighbours := plan.strategy.refinements(leader.proposal)):
                return
            yield neighbours
            if confirmation.best is leader:
                return

    confirmation.run(_with_C(proposals(), plan.C), Budget(None, _share_of(plan.deadline, _CONFIRMING_SHARE)))
    return confirmation
