"""fit: the winners on all rows or, against a deadline, on as many as there is time for."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kernevo.data.distinct import distinct_rows
from kernevo.data.splits import Folds
from kernevo.errors import quoted, warn
from kernevo.fitting.calibrate import BlendValues
from kernevo.fitting.configuration import Configuration, Context
from kernevo.fitting.line import expansion_of
from kernevo.fitting.plan import CONFIRMING_ROWS, method_sample
from kernevo.fitting.search import class_weights_for
from kernevo.fitting.select import Winners
from kernevo.fitting.series import Scales, fitted_series
from kernevo.fitting.solvers import Solvers
from kernevo.model.expansion import Expansion
from kernevo.model.heads import ValueHead
from kernevo.model.kept_features import without_cells
from kernevo.model.losses import Pinball
from kernevo.runtime.stopping import Stop
from kernevo.search.deriving.laws import Law
from kernevo.search.evaluator import MORE_ITERATIONS_FOR_CLOSE_FITS, Objective
from kernevo.search.rules import Rules
from kernevo.svm.data import TrainingData
from kernevo.svm.solver import SolverOptions, Status
from kernevo.svm.training import BlendFit, fit_blend, learn_maps

_RECALIBRATING = 1.25  # decision values change their scale on this many times the rows that were cross-validated
_FEWEST_TO_CALIBRATE = 100  # rows of each class
_CALIBRATING_SHARE = 0.2  # of the rows, which the second model that calibrates leaves out
_CALIBRATING_ROWS = 30_000
_HURRIED_CALIBRATING_ROWS = 4_000

# There is only one final fit, so it can afford more than a candidate could.
_TIGHTER_TOL = 3
_MORE_ITERATIONS = 10
_STEPS_A_ROW = 100
_RETRIES = 3  # how often a member that does not converge is fitted again, each time with a lower C
_STEP_OF_C = 5

_SECONDS_WHEN_INTERRUPTED = 1.0
_SECONDS_AFTER_A_STOP = 1.0  # on Nyström centres, the step under way and the calibration cannot be cut short
_LEAST_SECONDS = 0.2
#: The first model of a fit against a deadline is bounded by its size alone, so that there is always a model.
_FIRST_ROWS = 500
_FIRST_ROWS_A_CLASS = 5
_FIRST_STEPS_A_ROW = 30
_MOST_GROWTH = 5.0  # in rows, from one model to the next: times do not extrapolate further
_LEAST_GROWTH = 1.25
_SHARE_OF_TIME_LEFT = 0.7  # the next model is sized to take this share of the time that is left


@dataclass(frozen=True, eq=False)
class FinalFit:
    """The blend, fitted on `n_rows` rows.

    `statuses` has an entry for each member, and `note` says where an approximation falls short. A fit on far more rows
    than the search cross-validated has its own `out_of_fold` values to calibrate on. If a law won, `law` has its new
    coefficients. A fit of many series has `scales`, and every other fit has its `in_sample` values.
    """

    expansion: Expansion
    out_of_fold: BlendValues | None
    n_rows: int
    statuses: Sequence[Status]
    seconds: float
    note: str = ""
    in_sample: BlendValues | None = None
    law: Law | None = None
    scales: Scales | None = None

    @property
    def was_cut_short(self) -> bool:
        return any(status.was_cut_short for status in self.statuses)


def fit(
    winners: Winners,
    solvers: Solvers,
    data: TrainingData,
    objective: Objective,
    configuration: Configuration,
    context: Context,
    is_interrupted: bool = False,
    may_split: bool = True,
) -> FinalFit:
    """Fits each member of the blend on all rows, with the settings of the search's `objective`.

    After an interruption it uses only the search's sample. Unless it `may_split`, it keeps no rows apart to calibrate.
    """
    head = configuration.scoring.uncalibrated
    if winners.law and isinstance(head, ValueHead):
        law = winners.law.fitted(data.features, head.labels(data.y), data.weight)
        return FinalFit(expansion_of(law, data, head.scale, winners.best.C), None, len(data), [], 0.0, law=law)
    if data.series and isinstance(head, ValueHead):
        expansion, scales = fitted_series(winners.blend[0], data, head, context.threads)
        return FinalFit(expansion, None, len(data), [], 0.0, scales=scales)
    rules = configuration.rules
    deadline = context.deadline
    if is_interrupted:
        deadline = time.monotonic() + _SECONDS_WHEN_INTERRUPTED
    elif deadline is not None:
        deadline = max(deadline, time.monotonic() + _LEAST_SECONDS)
    if rules.sampling.undersamples or is_interrupted:
        data = data.at_true_rate(method_sample(data, rules, context))
        may_split = False
    if rules.sampling.undersamples:
        formulation = replace(solvers.exact.formulation, class_weight=class_weights_for(data, configuration))
        solvers = replace(solvers, exact=rules.svm.solver(formulation))
    options = SolverOptions(
        tol=rules.svm.final_tol or objective.tol / _TIGHTER_TOL,
        iterations=_MORE_ITERATIONS
        * objective.iterations
        * (MORE_ITERATIONS_FOR_CLOSE_FITS if winners.fits_closely else 1),
        memory=context.memory,
        threads=context.threads,
        cluster=context.executor.cluster,
        show=lambda doing: context.progress.detail(f"Fitting the winner: {doing}"),
    )
    may_lower_C = configuration.strategy.finds_structure and configuration.C is None
    fitter = _Fitter(winners, data, solvers, options, rules, context, may_split, may_lower_C)
    fitted = fitter.on(len(data), Stop()) if deadline is None else fitter.before(deadline)
    for member, status in zip(winners.blend, fitted.statuses, strict=True):
        status.check(member.kernel)
    if fitted.note:
        warn(fitted.note)
    if fitted.n_rows < len(data) and not is_interrupted:
        warn(
            f"In the time limit (--time) the model could be fitted on only {fitted.n_rows:,} of the {len(data):,} rows."
        )
    spaces = fitted.expansion.spaces_beside(winners.best.kernel)
    expansion = replace(fitted.expansion, support=without_cells(fitted.expansion.support, spaces))
    return replace(fitted, expansion=expansion)


@dataclass(frozen=True, eq=False)
class _Fitter:
    winners: Winners
    data: TrainingData
    solvers: Solvers
    options: SolverOptions
    rules: Rules
    context: Context
    may_split: bool
    may_lower_C: bool

    def before(self, deadline: float) -> FinalFit:
        """Fits on ever more rows, and gives the last model that was finished."""
        total = len(self.data)
        rows = min(total, max(_FIRST_ROWS, _FIRST_ROWS_A_CLASS * self.data.n_classes))
        best = self.on(rows, Stop(), _FIRST_STEPS_A_ROW * _FIRST_ROWS)
        statuses = [Status.DEADLINE if status == Status.ITERATION_CAP else status for status in best.statuses]
        best = replace(best, statuses=statuses)  # that cap stands in for the time limit
        while best.n_rows < total or best.was_cut_short:
            rows = self._next_rows(best, deadline - time.monotonic())
            if not rows:
                break
            with Stop(deadline if self.solvers.is_exact(rows) else deadline - _SECONDS_AFTER_A_STOP) as stop:
                attempt = self.on(rows, stop)
            if attempt.was_cut_short:
                break
            best = attempt
        return best

    def _next_rows(self, last: FinalFit, seconds_left: float) -> int:
        """The size of the next model, or 0 if there is no time for one.

        An exact fit takes time in the square of its rows. One on centres makes the passes that it has time for.
        """
        total = len(self.data)
        if seconds_left <= 0:
            return 0
        growth = math.sqrt(_SHARE_OF_TIME_LEFT * seconds_left / max(last.seconds, 1e-6))
        rows = int(last.n_rows * min(growth, _MOST_GROWTH))
        is_worth_a_try = total <= 2 * last.n_rows and seconds_left > last.seconds
        if rows >= total or is_worth_a_try or not self.solvers.is_exact(rows):
            return total
        if rows * _LEAST_GROWTH > total:  # leave no small last step
            return total
        return rows if rows >= _LEAST_GROWTH * last.n_rows else 0

    def on(self, rows: int, stop: Stop, iterations: int | None = None) -> FinalFit:
        """The blend on a stratified sample of so many rows."""
        started = time.monotonic()
        data = self.data
        if rows < len(data):
            data = data.sample(rows, self.context.rng("final sample"))
        merges = self.rules.sampling.merges_repeats
        is_exact = self.solvers.is_exact(len(_distinct(data, [])[0]) if merges else rows)
        split = self._calibrating_split(data, is_exact, stop)
        if merges:
            data, split = _with_equal_rows_merged(data, split)
        n_retries = _RETRIES if self.may_lower_C and is_exact and not iterations else 0
        iterations = iterations or max(self.options.iterations or 0, _STEPS_A_ROW * len(data))
        fitted = self._solve(data, split, is_exact, replace(self.options, iterations=iterations, stop=stop), n_retries)
        out_of_fold = None
        if split is not None and fitted.validation_values is not None:
            out_of_fold = self._blended(fitted.validation_values, data.at_true_rate(split.validation[0]))
        note = ""
        if not is_exact:
            self.context.progress.stage(f"Fitted {len(data):,} rows on {len(fitted.expansion.support):,} centres")
            note = _shortfall_of_centres(data, fitted, self.solvers, stop)
        in_sample = self._blended(fitted.fitted_values, data)
        return FinalFit(
            fitted.expansion, out_of_fold, rows, fitted.statuses, time.monotonic() - started, note, in_sample
        )

    def _blended(self, by_member: np.ndarray, data: TrainingData) -> BlendValues:
        weights = [member.weight for member in self.winners.blend]
        return BlendValues(np.tensordot(weights, by_member, 1), by_member[0], data)

    def _solve(
        self, data: TrainingData, split: Folds | None, is_exact: bool, options: SolverOptions, n_retries: int
    ) -> BlendFit:
        """Fits the blend, and lowers the C of a member that fails.

        A C that only just converged in the folds may diverge on more rows, whose Gram matrix is rounded more.
        """
        blend = self.winners.blend
        train = np.arange(len(data)) if split is None else np.flatnonzero(split.train[0])
        kernels = [self.winners.best.kernel, *(member.kernel for member in blend)]
        maps = learn_maps(data, train, kernels, options.threads)
        solver = self.solvers.exact if is_exact else self.solvers.nystrom(is_hurried=self.context.deadline is not None)
        fitted = fit_blend(data, solver, blend, maps, options, split)
        for _ in range(n_retries):
            has_failed = [status in (Status.ITERATION_CAP, Status.IMPRECISE) for status in fitted.statuses]
            if not any(has_failed):
                break
            pairs = zip(blend, has_failed, strict=True)
            blend = [member._replace(C=member.C / _STEP_OF_C) if failed else member for member, failed in pairs]
            fitted = fit_blend(data, solver, blend, maps, options, split)
        return fitted

    def _calibrating_split(self, data: TrainingData, is_exact: bool, stop: Stop) -> Folds | None:
        if not self.may_split or not _needs_calibration(data, is_exact):
            return None
        most = _CALIBRATING_ROWS if stop.deadline is None else _HURRIED_CALIBRATING_ROWS
        share = _CALIBRATING_SHARE if is_exact else min(_CALIBRATING_SHARE, most / len(data))
        return data.splitting.calibrating_split(data.strata, share, self.context.rng("calibration"))


def _needs_calibration(data: TrainingData, is_exact: bool) -> bool:
    """Whether the fit must keep rows apart to calibrate on.

    A quantile on centres must, because they round its loss more than the search's solver did.
    """
    is_large = len(data) > _RECALIBRATING * CONFIRMING_ROWS
    if data.n_classes:
        return bool(is_large and np.bincount(data.y).min() >= _FEWEST_TO_CALIBRATE)
    return isinstance(data.loss, Pinball) and (is_large or not is_exact)


def _with_equal_rows_merged(data: TrainingData, split: Folds | None) -> tuple[TrainingData, Folds | None]:
    """Merges equal rows on the same side of the split into one weighted row."""
    sides = [] if split is None else [*split.train, *split.validation]
    first, index = _distinct(data, sides)
    if len(first) == len(data):
        return data, split
    merged = replace(data[first], weight=np.bincount(index, data.weight))
    return merged, None if split is None else split.among(first)


def _distinct(data: TrainingData, sides: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return distinct_rows(data.features.matrix, [data.y, *sides, *data.features.keys])


def _shortfall_of_centres(data: TrainingData, fitted: BlendFit, solvers: Solvers, stop: Stop) -> str:
    """What the user should know of a fit on centres. It is empty if that is as good as an exact fit."""
    support = fitted.expansion.support
    faults = []
    if solvers.falls_short_by():
        faults.append("An exact fit would probably be better.")
        for name in solvers.matched:
            n_levels = len(np.unique(data.features.coded([name])))
            if n_lacking := n_levels - len(np.unique(support.coded([name]))):
                faults.append(
                    f"{n_lacking:,} of the {n_levels:,} levels of {quoted(name)} have no effect of their own."
                )
    if fitted.is_rough:
        cause = "The time limit (--time)" if stop.deadline else "The cap on passes over the rows"
        faults.append(f"{cause} ended its fit before it had converged.")
    if not faults:
        return ""
    return (
        f"The model learned from all {len(data):,} distinct rows, but is approximated on {len(support):,} "
        f"of them as support vectors (Nyström centres). {' '.join(faults)}"
    )
