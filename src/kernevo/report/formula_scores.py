"""The held-out scores of a blend's formula by itself."""

from typing import Any

from kernevo.errors import recorded_warnings
from kernevo.model.fitted import Model
from kernevo.report.scores import Outcome
from kernevo.tables.labelled import Dataset


def formula_scores(model: Model, test: Dataset, n_jobs: int | None) -> dict[str, Any] | None:
    """As `Outcome.scores`, for the one SVM with the model's formula. None if that is the whole model."""
    if model.expansion.n_formulas == 1:
        return None
    with recorded_warnings():  # scoring the blend on these rows has said all this
        return Outcome.of(model.formula_alone, test.table, test.y, test.weight, n_jobs).scores
