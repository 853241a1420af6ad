"""law: whether a law is enough. If it is, it takes the place of the formula and of the blend."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kernevo.data.splits import Folds
from kernevo.fitting.calibrate import OutOfFold
from kernevo.fitting.configuration import Configuration
from kernevo.fitting.cross_selection import CalibrationRows
from kernevo.fitting.derive import Derivation
from kernevo.fitting.line import Line
from kernevo.fitting.select import Winners
from kernevo.model.expansion import Blended
from kernevo.model.heads import ValueHead
from kernevo.model.summaries import Naming
from kernevo.search.candidates import Proposal
from kernevo.search.deriving.laws import Law
from kernevo.search.deriving.sum_law import SumLaw
from kernevo.search.scoring import Scoring
from kernevo.svm.data import TrainingData

# The shares by which a law's three losses may exceed the blend's, within so many standard errors. A complete law
# whose form most folds found has the benefit of the doubt, most of all in the squared error, which the largest few
# targets decide. A sum of several must gain, since named terms tell one well enough.
_STANDARD_ERRORS = 3.0
_OF_A_STEADY_LAW = (0.04, 0.04, 0.5)
_OF_ANOTHER_LAW = (0.0, 0.0, 0.0)
_OF_A_SUM = (-0.05, -0.05, 0.0)
_LEAST_AGREEMENT = 0.5  # the share of the folds whose own law has the same columns
_C_OF_A_LINE = 100.0  # no SVM is solved. With this C, one would find nearly the same line


def law_if_enough(
    derivations: Sequence[Derivation],
    sample: TrainingData,
    folds: Folds,
    blend: OutOfFold,
    calibration_rows: CalibrationRows,
    configuration: Configuration,
) -> tuple[Winners, CalibrationRows] | None:
    """The law as the winner, and the rows with its outputs. The `derivations` are of these folds of the sample."""
    law, *of_folds = (each.law for each in derivations or [Derivation()])
    agreeing = sum(own.columns == law.columns for own in of_folds if law and own)
    if law is None or agreeing < _LEAST_AGREEMENT * len(of_folds):
        return None
    if configuration.is_transform_given and isinstance(law, SumLaw):  # it is no line under one
        return None
    scoring = configuration.scoring
    head = scoring.calibrated(blend.values, blend.data)
    assert isinstance(head, ValueHead)
    predictions = _unseen_predictions(law, of_folds, sample, folds, blend.data)
    is_known = ~np.isnan(predictions)
    rows = blend.data[is_known]
    y = head.labels(rows.y)
    predictions = predictions[is_known]
    is_steady = law.is_complete and sum(own.form == law.form for own in of_folds if own) > len(of_folds) / 2
    shortfalls = _OF_A_STEADY_LAW if is_steady else _OF_ANOTHER_LAW
    if len(law.summands) > 1:
        shortfalls = _OF_A_SUM
    if not _is_as_good(law, shortfalls, predictions, head.predictions(blend.values[is_known]), y, rows.weight):
        return None
    line = Line.of(law, y, rows.weight, head.transform if configuration.is_transform_given else None)
    C = configuration.C or _C_OF_A_LINE
    winners = Winners(
        best=Proposal(line.kernel, C),
        score=_score_of(predictions, replace(rows, y=y), scoring),
        blend=[Blended(line.kernel, C, 1.0)],
        support_share=1.0,
        naming=Naming([agreeing] * len(law.summands), len(of_folds), []),
        line=line,
    )
    return winners, replace(calibration_rows[is_known], outputs=predictions)


def _unseen_predictions(
    law: Law, of_folds: Sequence[Law | None], sample: TrainingData, folds: Folds, rows: TrainingData
) -> np.ndarray:
    """For each of the `rows`, that of a law which was not made from it; or NaN. A fold with no law predicts a mean."""
    assert sample.row_numbers is not None
    assert rows.row_numbers is not None
    predictions = law.predictions(rows.features, sample.features)
    mean = predictions.mean()
    predictions[np.isin(rows.row_numbers, sample.row_numbers)] = np.nan
    for own, train, validation in zip(of_folds, folds.train, folds.validation, strict=True):
        is_unseen = np.isin(rows.row_numbers, sample.row_numbers[validation])
        predictions[is_unseen] = own.predictions(rows.features[is_unseen], sample.features[train]) if own else mean
    return predictions


def _is_as_good(
    law: Law, shortfalls: tuple[float, ...], own: np.ndarray, others: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> bool:
    """Whether the law's `own` predictions are as near as the others: on its own scale, in size, and squared."""
    shares = weight / weight.sum()
    losses = [(law.errors(each, y), np.abs(each - y), np.square((each - y) / y.std())) for each in (own, others)]
    for of_law, of_others, most_shortfall in zip(*losses, shortfalls, strict=True):
        excess = of_law - of_others
        standard_error = np.linalg.norm(shares * (excess - shares @ excess))
        allowed = min(_STANDARD_ERRORS * standard_error, most_shortfall * shares @ of_others)
        if not shares @ excess <= allowed:
            return False
    return True


def _score_of(predictions: np.ndarray, rows: TrainingData, scoring: Scoring) -> float:
    """Where both they and the rows' targets are in the user's units."""
    return replace(scoring, uncalibrated=ValueHead(0.0, 1.0)).score(predictions[:, None], rows)
