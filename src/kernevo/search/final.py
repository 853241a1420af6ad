"""Fitting what a search found on all rows."""

import time
from dataclasses import replace

import numpy as np

from kernevo.errors import warn
from kernevo.machine import serial_blas
from kernevo.model.expansion import Expansion
from kernevo.model.heads import ClassHead, ValueHead
from kernevo.search.discovery import CONFIRMING_ROWS, Discovery, Plan, draw
from kernevo.svm import averaging
from kernevo.svm.problems import Sample, places_within
from kernevo.svm.solver import Effort
from kernevo.svm.stopping import Stop
from kernevo.svm.training import EXACT_PAIRS, fit_exactly, learn_embeddings

_CALIBRATING_ROWS, _FEWEST_TO_CALIBRATE = 30_000, 100
_SECONDS_WHEN_INTERRUPTED = _SECONDS_TO_AVERAGE = 1.0
_SECONDS_A_PAIR = 6e-9  # about the most that an exact fit takes for each pair of rows, kernel and problem


def fit_found(found: Discovery, sample: Sample, plan: Plan) -> tuple[Expansion, ClassHead | ValueHead]:
    """After an interruption it is a quick fit on as many rows as the search saw."""
    rules, deadline, formulation = plan.strategy.rules, plan.budget.deadline, found.trial.formulation
    if found.interrupted:
        deadline = time.monotonic() + _SECONDS_WHEN_INTERRUPTED
    elif deadline is not None:
        deadline = max(deadline, time.monotonic() + 0.2)
    if rules.balanced or found.interrupted:
        sample = sample.at_true_rate(draw(sample, rules, rules.rows, plan.rng("sample")))
    if rules.balanced and sample.classes:
        formulation = replace(formulation, class_weight=plan.class_weight * sample.evening)
    work = _SECONDS_A_PAIR * len(sample) ** 2 * len(found.blend) * (len(formulation.signs) if sample.classes else 1)
    is_hurried = deadline is not None and len(sample) > 2 * averaging.PART_ROWS and time.monotonic() + work > deadline
    is_exact = max(found.support_share, 0.05) * len(sample) ** 2 <= EXACT_PAIRS and not is_hurried
    if deadline is not None and not is_exact:
        deadline -= _SECONDS_TO_AVERAGE
    share = 0.2 if is_exact else min(0.1, (4_000 if is_hurried else _CALIBRATING_ROWS) / len(sample))
    aside = _set_aside(sample, share, plan.rng("calibration"))
    rest = sample[~aside] if aside.any() else sample
    with serial_blas(), Stop(deadline) as stop:
        embeddings = learn_embeddings(rest, [found.best.kernel, *(part.kernel for part in found.blend)], plan.threads)
        tol, iterations = (
            1e-3 if rules.native else found.trial.tol / 3,
            max(10 * found.trial.iterations, 100 * len(sample)),
        )
        effort = Effort(tol, iterations, plan.memory, plan.threads, stop)
        if is_exact:
            expansion, values = fit_exactly(sample, formulation, found.blend, embeddings, effort, aside)
        else:
            expansion = averaging.fit_average(rest, formulation, found.blend, embeddings, effort, plan.rng("parts"))
            values = expansion(sample.rows[aside], plan.threads) if aside.any() else None
            warn(
                f"With {plan.counted(sample)} the model is an average of SVMs on parts of {averaging.PART_ROWS:,}, "
                f"approximated on {expansion.support_vectors.shape[0]:,} support vectors."
                + f" {aside.sum():,} rows were kept apart to calibrate it."
                * bool(aside.any())
            )
    return expansion, found.head if values is None else plan.scoring.head(values, sample.at_true_rate(aside))


def _set_aside(sample: Sample, share: float, rng: np.random.Generator) -> np.ndarray:
    """Rows to calibrate on. With many more rows than were cross-validated, decision values have another scale."""
    aside, counts = np.zeros(len(sample), bool), np.bincount(sample.strata)
    if sample.classes and len(sample) > 1.25 * CONFIRMING_ROWS and counts.min() >= _FEWEST_TO_CALIBRATE:
        order, quotas = rng.permutation(len(sample)), np.maximum(share * counts, np.minimum(0.1 * counts, 500))
        aside[order] = places_within(sample.y[order]) < quotas[sample.y[order]]
    return aside
