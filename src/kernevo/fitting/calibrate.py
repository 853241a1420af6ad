"""calibrate: the head that turns the blend's decision values into probabilities and decisions."""

from dataclasses import dataclass, replace

import numpy as np

from kernevo.model.heads import Head
from kernevo.search.scoring import ClassScoring, Scoring
from kernevo.svm.data import TrainingData


@dataclass(frozen=True, eq=False)
class BlendValues:
    """Decision values of shape (n_rows, n_outputs) for the rows of `data`.

    `values` are the blend's, and `formula_values` those of its first member.
    """

    values: np.ndarray
    formula_values: np.ndarray
    data: TrainingData


def for_one_split(scoring: Scoring) -> Scoring:
    """The scoring with shrunken biases, since one split has too few rows of each of many classes to estimate them."""
    if not isinstance(scoring, ClassScoring):
        return scoring
    return replace(scoring, calibration=replace(scoring.calibration, shrinks_biases=True))


def calibrate(scoring: Scoring, out_of_fold: BlendValues) -> tuple[Head, Head]:
    """The blend's head, and the one with which its formula would predict alone."""
    head = scoring.calibrated(out_of_fold.values, out_of_fold.data)
    return head, scoring.calibrated(out_of_fold.formula_values, out_of_fold.data)
