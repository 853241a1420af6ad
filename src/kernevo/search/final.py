"""Fitting what a search found on all rows."""

import time
from dataclasses import replace

import numpy as np

from kernevo.errors import warn
from kernevo.machine import serial_blas
from kernevo.model.expansion import Expansion
from kernevo.model.heads import ClassHead, ValueHead
from kernevo.search.discovery import Discovery, Plan, draw
from kernevo.svm.averaging import LANDMARKS, PART_ROWS, fit_average
from kernevo.svm.problems import Sample, places_within
from kernevo.svm.solver import Effort
from kernevo.svm.stopping import Stop
from kernevo.svm.training import EXACT_ROWS, fit_exactly, learn_embeddings

_CALIBRATING_SHARE, _CALIBRATING_ROWS = 0.1, 30_000
_SECONDS_WHEN_INTERRUPTED = 1.0
_SECONDS_A_PAIR = 2e-9  # about what an exact fit takes for each pair of rows, kernel and problem


def fit_found(found: Discovery, sample: Sample, plan: Plan) -> tuple[Expansion, ClassHead | ValueHead]:
    """After an interruption it is a quick fit on as many rows as the search saw."""
    rules, deadline = plan.strategy.rules, plan.budget.deadline
    if found.interrupted:
        deadline = time.monotonic() + _SECONDS_WHEN_INTERRUPTED
    elif deadline is not None:
        deadline = max(deadline, time.monotonic() + 0.2)
    if rules.balanced or found.interrupted:
        sample = sample.at_true_rate(draw(sample, rules, rules.rows, plan.rng("sample")))
    formulation = found.trial.formulation
    if rules.balanced and sample.classes:
        formulation = replace(formulation, class_weight=plan.class_weight / (sample.classes * sample.shares))
    kernels = [found.best.kernel, *(member.kernel for member in found.blend)]
    with serial_blas(), Stop(deadline) as stop:
        embeddings = learn_embeddings(sample, kernels, plan.threads)
        tol = 1e-3 if rules.native else found.trial.tol / 3
        effort = Effort(tol, max(10 * found.trial.iterations, 100 * len(sample)), plan.memory, plan.threads, stop)
        work = (
            _SECONDS_A_PAIR
            * len(sample) ** 2
            * len(found.blend)
            * max(1, len(formulation.signs) if sample.classes else 1)
        )
        is_hurried = deadline is not None and len(sample) > 2 * PART_ROWS and time.monotonic() + work > deadline
        if len(sample) <= EXACT_ROWS and not is_hurried:
            return fit_exactly(sample, formulation, found.blend, embeddings, effort), found.head
        rng = plan.rng("parts")
        aside = _set_aside(sample, rng)
        expansion = fit_average(sample[~aside], formulation, found.blend, embeddings, effort, rng)
    calibrating = f" {aside.sum():,} rows were kept apart to calibrate it." if aside.any() else ""
    warn(
        f"With {len(sample):,} rows the model is an average of SVMs on parts of {PART_ROWS:,} rows, "
        f"approximated on {LANDMARKS:,} support vectors.{calibrating}"
    )
    return expansion, plan.scoring.head(
        expansion(sample.rows[aside], plan.threads), sample.at_true_rate(aside)
    ) if aside.any() else found.head


def _set_aside(sample: Sample, rng: np.random.Generator) -> np.ndarray:
    """An average has another scale than the SVMs that were cross-validated, so it needs rows of its own to calibrate on."""
    counts = np.bincount(sample.strata)
    if not sample.classes or counts.min() < 50:
        return np.zeros(len(sample), bool)
    order = rng.permutation(len(sample))
    quotas = np.minimum(_CALIBRATING_SHARE * counts, _CALIBRATING_ROWS / sample.classes)
    aside = np.empty(len(sample), bool)
    aside[order] = places_within(sample.y[order]) < quotas[sample.y[order]]
    return aside
