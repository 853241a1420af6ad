"""The held-out scores of a blend's formula by itself."""

from dataclasses import replace
from typing import Any

from kernevo.errors import recorded_warnings
from kernevo.model.fitted import Model
from kernevo.report.scores import Outcome
from kernevo.tables.labelled import Dataset

_FREE_OF_CALIBRATION = ("rows", "roc_auc")  # with two classes


def formula_scores(model: Model, test: Dataset, n_jobs: int | None) -> dict[str, Any] | None:
    """As `Outcome.scores`, for the one SVM with the model's formula. None if that is the whole model, or has no score.

    Only the blend was calibrated. So two classes get only ROC AUC, which no calibration changes, and more get nothing.
    """
    kernels = [member.kernel for member in model.expansion.members]
    n_classes = model.head.n_classes
    if len(kernels) == 1 or model.origin.kernel not in kernels or n_classes > 2:
        return None
    with recorded_warnings():  # scoring the blend on these rows has said all this
        scores = Outcome.of(formula_alone(model), test.table, test.y, test.weight, n_jobs).scores
    if not n_classes:
        return scores
    if scores["roc_auc"] is None:
        return None
    return {metric: score if metric in _FREE_OF_CALIBRATION else None for metric, score in scores.items()}


def formula_alone(model: Model) -> Model:
    """The model that predicts with its formula and no other. It keeps the blend's calibration, or its smearing."""
    return replace(model, expansion=model.expansion.alone(model.origin.kernel, model.origin.C), conformal=None)
