"""Fitting what a search found on all rows or, against a deadline, on as many as there is time for."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from kernevo.errors import warn
from kernevo.machine import serial_blas
from kernevo.model.expansion import Expansion
from kernevo.model.heads import ClassHead, ValueHead
from kernevo.search.discovery import CONFIRMING_ROWS, Discovery, Plan, draw
from kernevo.search.folds import Folds, Splitting
from kernevo.svm import averaging
from kernevo.svm.problems import Formulation, Sample, distinct_rows, even_draw
from kernevo.svm.solver import Effort, Ending
from kernevo.svm.stopping import Stop
from kernevo.svm.training import EXACT_PAIRS, check_ending, fit_exactly, learn_embeddings

_RECALIBRATING = 1.25  # times as many rows as were cross-validated give decision values another scale
_FEWEST_TO_CALIBRATE = 100  # rows of each class
_TWIN_SHARE = 0.2  # of the rows, which the twin of an exact fit leaves out
_CALIBRATING_SHARE = 0.1  # of the rows, which an average never learns from
_CALIBRATING_ROWS = 30_000
_HURRIED_CALIBRATING_ROWS = 4_000

_SECONDS_WHEN_INTERRUPTED = 1.0
_SECONDS_TO_AVERAGE = 1.0  # what follows the last part cannot be cut short
_LEAST_SECONDS = 0.2
#: The first model of a fit against a deadline is bounded by its size alone, so that it always comes to be.
_FIRST_ROWS = 500
_FIRST_ROWS_A_CLASS = 5
_FIRST_STEPS_A_ROW = 30
_MOST_GROWTH = 5.0  # in rows, from one model to the next: times do not extrapolate further
_LEAST_GROWTH = 1.25
_SHARE_OF_TIME_LEFT = 0.7  # that the next model is expected to take


@dataclass(frozen=True, eq=False)
class FinalFit:
    """The blend on `rows` rows. `endings` follow its members, and `note` says what was approximated."""

    expansion: Expansion
    head: ClassHead | ValueHead
    rows: int
    endings: list[Ending]
    seconds: float
    note: str = ""

    @property
    def was_cut_short(self) -> bool:
        return Ending.DEADLINE in self.endings or Ending.STOPPED in self.endings


def fit_found(found: Discovery, sample: Sample, splitting: Splitting | None, plan: Plan) -> FinalFit:
    """Fits each member of the blend on all rows, and calibrates the blend.

    With no `splitting`, the calibration in `found` stays. After an interruption it uses only the search's sample.
    """
    rules = plan.strategy.rules
    deadline = plan.deadline
    formulation = found.trial.formulation
    if found.interrupted:
        deadline = time.monotonic() + _SECONDS_WHEN_INTERRUPTED
    elif deadline is not None:
        deadline = max(deadline, time.monotonic() + _LEAST_SECONDS)
    if rules.balanced or found.interrupted:
        sample = sample.at_true_rate(draw(sample, rules, rules.rows, plan.rng("sample")))
        splitting = None
    if rules.balanced and sample.classes:
        formulation = replace(formulation, class_weight=plan.class_weight * sample.evening)
    fit = _Fit(found, plan, formulation, sample, splitting)
    with serial_blas():
        fitted = fit.on(len(sample), Stop()) if deadline is None else fit.before(deadline)
    for member, ending in zip(found.blend, fitted.endings, strict=True):
        check_ending(ending, member.kernel)
    if fitted.note:
        warn(fitted.note)
    if fitted.rows < len(sample) and not found.interrupted:
        warn(
            f"In the time limit (--time) the model could be fitted on only {fitted.rows:,} of the {len(sample):,} rows."
        )
    return fitted


@dataclass(frozen=True, eq=False)
class _Fit:
    found: Discovery
    plan: Plan
    formulation: Formulation
    sample: Sample
    splitting: Splitting | None

    def before(self, deadline: float) -> FinalFit:
        """Fits on ever more rows, and gives the last model that was finished."""
        total = len(self.sample)
        rows = min(total, max(_FIRST_ROWS, _FIRST_ROWS_A_CLASS * self.sample.classes))
        best = self.on(rows, Stop(), _FIRST_STEPS_A_ROW * _FIRST_ROWS)
        if Ending.ITERATION_CAP in best.endings:
            best = replace(best, endings=[Ending.DEADLINE if e == Ending.ITERATION_CAP else e for e in best.endings])
        while best.rows < total or best.was_cut_short:
            rows = self._next_rows(best, deadline - time.monotonic())
            if not rows:
                break
            with Stop(deadline if self._is_exact(rows) else deadline - _SECONDS_TO_AVERAGE) as stop:
                attempt = self.on(rows, stop)
            if attempt.was_cut_short:
                break
            best = attempt
        return best

    def _next_rows(self, last: FinalFit, seconds_left: float) -> int:
        """The size of the next model, or 0 if there is no time for one.

        An exact fit takes time in the square of its rows. An average takes as many parts as it has time for.
        """
        total = len(self.sample)
        if seconds_left <= 0:
            return 0
        growth = math.sqrt(_SHARE_OF_TIME_LEFT * seconds_left / max(last.seconds, 1e-6))
        rows = int(last.rows * min(growth, _MOST_GROWTH))
        is_worth_a_try = total <= 2 * last.rows and seconds_left > last.seconds
        if rows >= total or is_worth_a_try or not self._is_exact(rows):
            return total
        if rows * _LEAST_GROWTH > total:  # leave no small last step
            return total
        return rows if rows >= _LEAST_GROWTH * last.rows else 0

    def _is_exact(self, rows: int) -> bool:
        return max(self.found.support_share, 0.05) * rows**2 <= EXACT_PAIRS

    def on(self, rows: int, stop: Stop, iterations: int | None = None) -> FinalFit:
        """The blend on a stratified sample of so many rows."""
        started = time.monotonic()
        sample = self.sample
        splitting = self.splitting
        if rows < len(sample):
            chosen = even_draw(sample.strata, rows, self.plan.rng("final sample"))
            sample = sample.at_true_rate(chosen)
            splitting = splitting[chosen] if splitting and _needs_calibration(sample) else None
        is_native = self.plan.strategy.rules.native
        is_exact = self._is_exact(rows if is_native else len(distinct_rows(sample.rows, [sample.y])[0]))
        split = self._calibrating_split(sample, splitting, is_exact, stop)
        if not is_native:
            sample, split = _with_equal_rows_merged(sample, split)
        effort = Effort(
            tol=1e-3 if is_native else self.found.trial.tol / 3,
            iterations=iterations or max(10 * self.found.trial.iterations, 100 * len(sample)),
            memory=self.plan.memory,
            threads=self.plan.threads,
            stop=stop,
        )
        blend = self.found.blend
        learning = sample[split.learning[0]] if split else sample
        kernels = [self.found.best.kernel, *(member.kernel for member in blend)]
        embeddings = learn_embeddings(learning, kernels, self.plan.threads)
        note = ""
        if is_exact:
            twin = (split.learning[0], split.held[0]) if split else None
            expansion, values, endings = fit_exactly(sample, self.formulation, blend, embeddings, effort, twin)
        else:
            parts = self.plan.rng("parts")
            expansion, endings, share = averaging.fit_average(
                learning, self.formulation, blend, embeddings, effort, parts
            )
            values = expansion(sample.rows[split.held[0]], self.plan.threads) if split else None
            note = _note_on_average(len(sample), expansion, split, share)
        head = self.found.head
        if split and values is not None:
            head = self.plan.scoring.head(values, sample.at_true_rate(split.held[0]))
        return FinalFit(expansion, head, rows, endings, time.monotonic() - started, note)

    def _calibrating_split(
        self, sample: Sample, splitting: Splitting | None, is_exact: bool, stop: Stop
    ) -> Folds | None:
        if splitting is None or not _needs_calibration(sample):
            return None
        if splitting.given and not is_exact:  # the average would lose a whole fold: in time order, the latest rows
            return None
        most = _CALIBRATING_ROWS if stop.deadline is None else _HURRIED_CALIBRATING_ROWS
        share = _TWIN_SHARE if is_exact else min(_CALIBRATING_SHARE, most / len(sample))
        return splitting.calibrating_split(sample.strata, share, self.plan.rng("calibration"))


def _needs_calibration(sample: Sample) -> bool:
    is_large = len(sample) > _RECALIBRATING * CONFIRMING_ROWS
    return bool(sample.classes and is_large and np.bincount(sample.y).min() >= _FEWEST_TO_CALIBRATE)


def _with_equal_rows_merged(sample: Sample, split: Folds | None) -> tuple[Sample, Folds | None]:
    """Once the split is made, equal rows on one side of it are one weighted row to the solver."""
    sides = [*split.learning, *split.held] if split else []
    first, index = distinct_rows(sample.rows, [sample.y, *sides])
    if len(first) == len(sample):
        return sample, split
    return replace(sample[first], weight=np.bincount(index, sample.weight)), split and split.among(first)


def _note_on_average(rows: int, expansion: Expansion, split: Folds | None, share_done: float) -> str:
    note = (
        f"With {rows:,} rows the model is an average of SVMs on parts of {averaging.PART_ROWS:,}, "
        f"approximated on {expansion.support_vectors.shape[0]:,} support vectors."
    )
    if split:
        note += f" {split.held.sum():,} rows were kept apart to calibrate it."
    if share_done < 1:
        note += f" The time limit (--time) left time for {share_done:.0%} of the parts."
    return note
