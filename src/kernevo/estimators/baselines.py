"""What people would use instead: a linear model and scikit-learn's gradient boosting."""

import warnings
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_limits

from kernevo.errors import InputError
from kernevo.estimators.training import Labelled
from kernevo.kernels.spaces import is_sparse
from kernevo.machine import serial_blas
from kernevo.model.heads import ClassHead, ValueHead
from kernevo.report.scores import Outcome
from kernevo.search.methods.base import Rules
from kernevo.search.scoring import THRESHOLDED
from kernevo.svm.calibration import confusion_merit, tuned_offsets
from kernevo.svm.problems import Sample
from kernevo.tables.schema import Table


def baseline_outcome(
    name: str, training: Labelled, head: ClassHead | ValueHead, metric: Any, test: Table, truth: Outcome
) -> Outcome:
    """A baseline on the test rows. A metric that gives kernevo a tuned threshold gives the baseline one too."""
    if name == "majority":
        y = training.targets(head) if isinstance(head, ClassHead) else training.y.astype(float)
        return truth.of_constant(y, training.weight)
    encoder, sample, splitting = training.encoded(head, Rules())
    if name == "boosting" and is_sparse(sample.rows):
        raise InputError("boosting needs dense rows, and these are wide and sparse. Leave it out of the methods.")
    # One thread, because OpenMP slows a hundredfold on a busy machine.
    with serial_blas(), threadpool_limits(1, user_api="openmp"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        outputs = _outputs(name, sample, encoder(test))
        if isinstance(head, ValueHead):
            return Outcome(truth.truth, head.predictions(outputs), truth.weight)
        offsets = head.offsets
        if metric in THRESHOLDED:
            folds = splitting.folds(sample.y, 3, np.random.default_rng(0))
            pairs = zip(folds.learning, folds.held, strict=True)
            logits = np.log(np.concatenate([_outputs(name, sample[a], sample.rows[b]) for a, b in pairs]))
            held = sample[folds.scored]
            offsets = tuned_offsets(logits, held.y, held.weight, lambda m: confusion_merit(metric, m, head.positive))
    return Outcome(truth.truth, (np.log(outputs) + offsets).argmax(axis=1), truth.weight, outputs, head.positive)


def _outputs(name: str, sample: Sample, rows: Any) -> np.ndarray:
    if not sample.classes:
        model = HistGradientBoostingRegressor(random_state=0) if name == "boosting" else Ridge()
        return np.asarray(model.fit(sample.rows, sample.y, sample.weight).predict(rows))[:, None]
    probabilities, counts = np.full((rows.shape[0], sample.classes), 1e-15), np.bincount(sample.y)
    if np.count_nonzero(counts) == 1:
        probabilities[:, sample.y[0]] = 1
        return probabilities
    booster = HistGradientBoostingClassifier(random_state=0, early_stopping="auto" if counts.min() > 10 else False)
    model = (booster if name == "boosting" else LogisticRegression(max_iter=500)).fit(
        sample.rows, sample.y, sample.weight
    )
    probabilities[:, model.classes_] = model.predict_proba(rows).clip(min=1e-15)
    return probabilities
