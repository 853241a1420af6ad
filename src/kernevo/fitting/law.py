"""law: whether a law is enough. If it is, it takes the place of the formula and of the blend."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kernevo.data.splits import Folds
from kernevo.fitting.configuration import Configuration
from kernevo.fitting.cross_selection import CalibrationRows
from kernevo.fitting.line import kernel_of
from kernevo.fitting.select import Winners
from kernevo.kernels.derived import columns_in
from kernevo.model.expansion import Blended
from kernevo.model.heads import ValueHead
from kernevo.model.losses import Deviance
from kernevo.model.summaries import Naming
from kernevo.search.blending import standard_error
from kernevo.search.candidates import Proposal
from kernevo.search.deriving.derivation import Derivation, is_found_exactly
from kernevo.search.deriving.laws import Law
from kernevo.search.scoring import Scoring
from kernevo.svm.data import TrainingData

_STANDARD_ERRORS = 3.0  # by which the losses of a complete law may exceed the blend's
# The share by which a law's errors on its own scale may exceed the blend's. A law that most folds found exactly has the
# benefit of the doubt. A sum with a term in one column must gain, since named terms tell such a sum well enough.
_SHORTFALL = 0.015
_SHORTFALL_IF_EXACT = 0.04
_SHORTFALL_IF_ADDITIVE = -0.05
#: The share of a constant's errors that a law may leave. A weaker relation reads better as named terms.
_MOST_UNEXPLAINED = 0.6
_LEAST_AGREEMENT = 0.5  # the share of the folds whose own law has the same columns
_C_OF_A_LINE = 100.0  # no SVM is solved. With this C, one would find nearly the same line


def law_if_enough(
    derivations: Sequence[Derivation],
    sample: TrainingData,
    folds: Folds,
    validation: TrainingData,
    calibration_rows: CalibrationRows,
    configuration: Configuration,
) -> tuple[Winners, CalibrationRows] | None:
    """The law as the winner, and the calibration rows with its outputs; or None if the blend is better.

    The `derivations` are of these folds of the sample. The `calibration_rows` are the `validation` rows, with the
    blend's unflattered outputs.
    """
    law, *of_folds = (each.law for each in derivations or [Derivation()])
    agreeing = sum(own.columns == law.columns for own in of_folds if law and own)
    if law is None or agreeing < _LEAST_AGREEMENT * len(of_folds):
        return None
    is_exact = is_found_exactly(derivations)
    if (len(law.summands) > 1 and not is_exact) or (configuration.time_column and not law.is_complete):
        return None
    scoring = configuration.scoring
    head = scoring.uncalibrated
    assert isinstance(head, ValueHead)
    predictions = _unseen_predictions(law, of_folds, sample, folds, validation, calibration_rows.outputs)
    is_known = ~np.isnan(predictions)
    rows = validation[is_known]
    rows = replace(rows, y=head.labels(rows.y))
    predictions = predictions[is_known]
    if not _is_as_good(law, is_exact, predictions, calibration_rows.outputs[is_known], rows):
        return None
    C = configuration.C or _C_OF_A_LINE
    kernel = kernel_of(law)
    winners = Winners(
        best=Proposal(kernel, C),
        score=_score_of(predictions, rows, scoring),
        blend=[Blended(kernel, C, 1.0)],
        support_share=1.0,
        naming=Naming([agreeing] * len(law.summands), len(of_folds), []),
        law=law,
    )
    return winners, replace(calibration_rows[is_known], outputs=predictions)


def _unseen_predictions(
    law: Law,
    of_folds: Sequence[Law | None],
    sample: TrainingData,
    folds: Folds,
    rows: TrainingData,
    of_blend: np.ndarray,
) -> np.ndarray:
    """Each row's prediction by a law that was bred without it, or NaN.

    A fold with no law uses the blend's prediction.
    """
    assert sample.row_numbers is not None
    assert rows.row_numbers is not None
    predictions = law.predictions(rows.features, sample.features)
    predictions[np.isin(rows.row_numbers, sample.row_numbers)] = np.nan
    for own, train, validation in zip(of_folds, folds.train, folds.validation, strict=True):
        is_unseen = np.isin(rows.row_numbers, sample.row_numbers[validation])
        predictions[is_unseen] = (
            own.predictions(rows.features[is_unseen], sample.features[train]) if own else of_blend[is_unseen]
        )
    return predictions


def _is_as_good(law: Law, is_exact: bool, own: np.ndarray, others: np.ndarray, rows: TrainingData) -> bool:
    """Whether the law's `own` predictions are as near as the others: on its own scale, and by the squared error.

    The first test is the sharper, since the largest few targets decide a squared error. It passes over the rows where
    the law is undefined, so that a few gaps do not hide one.
    """
    y = rows.y
    shares = rows.weight / rows.weight.sum()
    is_defined = law.is_defined(rows.features)
    errors = law.errors(own, y) * is_defined
    of_others = law.errors(others, y) * is_defined
    shortfall = _SHORTFALL_IF_EXACT if is_exact else _SHORTFALL
    if len(law.summands) > 1 and any(len(columns_in(summand)) == 1 for summand in law.summands):
        shortfall = _SHORTFALL_IF_ADDITIVE
    of_a_constant = law.errors(np.median(y, keepdims=True), y)
    if not shares @ errors <= min((1 + shortfall) * shares @ of_others, _MOST_UNEXPLAINED * shares @ of_a_constant):
        return False
    excesses = (errors - of_others, np.square((own - y) / y.std()) - np.square((others - y) / y.std()))
    leeway = _STANDARD_ERRORS if law.is_complete else 0
    return all(shares @ each <= leeway * standard_error(each, shares) for each in excesses)


def _score_of(predictions: np.ndarray, rows: TrainingData, scoring: Scoring) -> float:
    """The search's score for these predictions, which like the rows' targets are in the user's units."""
    loss = rows.loss
    if isinstance(loss, Deviance) and scoring.metric == loss.scorer:
        return -float(np.average(loss.errors(rows.y, predictions), weights=rows.weight))
    return replace(scoring, uncalibrated=ValueHead(0.0, 1.0)).score(predictions[:, None], rows)


def in_plain_units(data: TrainingData, configuration: Configuration) -> tuple[TrainingData, Configuration]:
    """The rows with their targets only scaled, as a law has them, and the configuration with that head."""
    earlier = configuration.scoring.uncalibrated
    assert isinstance(earlier, ValueHead)
    y = earlier.labels(data.y)
    head = replace(ValueHead.of(y, data.weight), centre=0.0, stops_at_zero=earlier.stops_at_zero)
    scoring = replace(configuration.scoring, uncalibrated=head)
    return replace(data, y=head.targets(y), loss=head.loss), replace(configuration, scoring=scoring)
