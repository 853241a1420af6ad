"""What people would use instead: a constant, a linear model or GLM, gradient boosting and a seasonal-naive forecast."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge, TweedieRegressor
from threadpoolctl import threadpool_limits

from kernevo.data.features import Features, is_sparse
from kernevo.data.series import rows_by_code
from kernevo.errors import InputError
from kernevo.estimators.seasonal_naive import SeasonalNaive
from kernevo.estimators.string_baselines import COMPONENTS, with_strings_as_numbers
from kernevo.fitting.prepare import prepare
from kernevo.model.heads import ClassHead, Head, ValueHead
from kernevo.model.losses import Deviance, Loss, Pinball, SquaredError
from kernevo.report.scores import Outcome
from kernevo.runtime.machine import serial_blas
from kernevo.runtime.warning_filters import ignoring_warning
from kernevo.search.metric_names import THRESHOLDED
from kernevo.search.rules import TEXTBOOK
from kernevo.svm.calibration import tuned_offsets
from kernevo.svm.confusion import confusion_merit
from kernevo.svm.data import TrainingData
from kernevo.tables.columns.schema import Table
from kernevo.tables.encoding.encoder import Encoder, is_wide
from kernevo.tables.encoding.levels import series_places
from kernevo.tables.labelled import Dataset

SEASONAL_NAIVE = "seasonal-naive"

_THRESHOLD_FOLDS = 3
_LEAST_PROBABILITY = 1e-15  # whose logarithm is finite
_FEWEST_TO_STOP_EARLY = 11  # rows of each class: boosting then holds out a tenth of them
_LINEAR_ITERATIONS = 500
_MOST_ROWS_OF_A_LINEAR_PROGRAM = 3_000  # a linear quantile regression takes time that grows with their square
_FEWEST_TO_BOOST = 40  # rows: a leaf holds at least 20, so on fewer boosting is a constant
_ROWS_OF_OVERHEAD = 2_000  # searching a column's histograms costs as much as filling them from so many rows
_MOST_BOOSTING_WORK = 1e8  # in rows × columns × trees a round: a minute or two


def baseline_outcome(name: str, training: Dataset, head: Head, metric: Any, test: Table, truth: Outcome) -> Outcome:
    """A baseline on the test rows. A metric that gives kernevo a tuned threshold gives the baseline one too."""
    rates = training.as_rates()
    if name == "majority":
        return truth.of_constant(head.targets(rates.y) if head.n_classes else rates.numeric_targets(), rates.weight)
    if isinstance(head, ValueHead):  # a baseline learns the target as it is
        head = ValueHead.of(rates.numeric_targets(), rates.weight)
    encoder, data = prepare(training, head, TEXTBOOK)
    if name == "boosting" and is_sparse(data.features.matrix):
        raise InputError("boosting needs dense rows, and these are wide and sparse. Leave it out of the methods.")
    # One thread, because OpenMP slows a hundredfold on a busy machine.
    with serial_blas(), threadpool_limits(1, user_api="openmp"), ignoring_warning("lbfgs failed to converge"):
        if isinstance(head, ValueHead):
            if isinstance(truth.loss, Deviance):  # its learners take multiples of the mean
                multiples = replace(data, y=rates.numeric_targets() / head.centre)
                predicted = head.centre * _values(name, truth.loss, multiples, encoder(test))
            else:
                predicted = head.labels(_values(name, truth.loss, data, encoder(test)))
            return replace(truth, predicted=predicted * truth.exposures)
        probabilities = _probabilities(name, data, encoder(test))
        offsets = _tuned_offsets(name, data, head, metric) if metric in THRESHOLDED else head.offsets
    predicted = (np.log(probabilities) + offsets).argmax(axis=1)
    return Outcome(truth.truth, predicted, truth.weight, probabilities, head.positive)


def obstacle_to_boosting(training: Dataset, head: Head) -> str | None:
    """Why a report is better without gradient boosting, if it is."""
    if len(training) < _FEWEST_TO_BOOST:
        return f"it needs at least {_FEWEST_TO_BOOST} training rows"
    if is_wide(training.table):
        return "it needs dense rows, and these are wide and sparse"
    encoder = Encoder.fit(training.table, TEXTBOOK.preparation, training.weight, training.fences)
    n_columns = encoder.width + COMPONENTS * len(training.table.schema.strings)
    n_trees = head.n_classes if head.n_classes > 2 else 1
    if (len(training) + _ROWS_OF_OVERHEAD) * n_columns * n_trees > _MOST_BOOSTING_WORK:
        return "it would take minutes on a table of this size. To have it, run kernevo compare"
    return None


def can_forecast(training: Dataset, test: Dataset | None) -> bool:
    """Whether the target is numeric and both sides have times. With no `test`, it will be held out of `training`."""
    if training.is_classification or training.splitting.times is None:
        return False
    return test is None or not np.isnan(_test_times(training, test)).all()


def seasonal_naive_outcome(training: Dataset, test: Dataset, truth: Outcome) -> Outcome:
    """The seasonal-naive forecast. Each series repeats its own season, and a new one gets the median last value."""
    assert training.splitting.times is not None
    is_date = training.time_column is not None and training.time_column.is_date
    rates = training.as_rates()
    codes = training.table.series_codes()
    each = SeasonalNaive.for_each(codes, training.splitting.times, rates.numeric_targets(), rates.weight, is_date)
    times = _test_times(training, test)
    predicted = np.full(len(test), np.median([model.values[-1] for model in each.values()]))
    for code, rows in rows_by_code(series_places(training.table, test.table)).items():
        if code in each:
            predicted[rows] = each[code].predict(times[rows])
    return replace(truth, predicted=predicted * truth.exposures)


def _test_times(training: Dataset, test: Dataset) -> np.ndarray:
    """The times of the test rows, with NaN where they are unknown."""
    if test.splitting.times is not None:
        return test.splitting.times
    if training.time_column is not None:
        return training.time_column.times(test.table)
    return np.full(len(test), np.nan)


def _tuned_offsets(name: str, data: TrainingData, head: ClassHead, metric: str) -> np.ndarray:
    folds = data.folds(_THRESHOLD_FOLDS, np.random.default_rng(0))
    out_of_fold = [
        _probabilities(name, data[train], data.features[validation])
        for train, validation in zip(folds.train, folds.validation, strict=True)
    ]
    scored = data[folds.validation_rows]
    merit = partial(confusion_merit, metric, positive=head.positive)
    return tuned_offsets(np.log(np.concatenate(out_of_fold)), scored.y, scored.weight, merit)


def _values(name: str, loss: Loss, data: TrainingData, test: Features) -> np.ndarray:
    if name != "boosting" and isinstance(loss, Pinball):
        data = data[np.random.default_rng(0).permutation(len(data))[:_MOST_ROWS_OF_A_LINEAR_PROGRAM]]
    model = _boosting_for(loss) if name == "boosting" else _linear_model_for(loss, len(data))
    known, new = with_strings_as_numbers(data.features, test, is_dense=name == "boosting")
    weight = data.weight if isinstance(loss, SquaredError) else data.weight / data.weight.mean()
    return np.asarray(model.fit(known, data.y, weight).predict(new))


def _boosting_for(loss: Loss) -> HistGradientBoostingRegressor:
    """Gradient boosting with this loss. scikit-learn's has no Tweedie deviance, so Poisson's stands in for it."""
    if isinstance(loss, Pinball):
        return HistGradientBoostingRegressor(loss="quantile", quantile=loss.quantile, random_state=0)
    return HistGradientBoostingRegressor(loss=loss.name.replace("tweedie", "poisson"), random_state=0)


def _linear_model_for(loss: Loss, n_rows: int) -> Any:
    """A linear model with this loss.

    `Ridge` penalises a sum of errors, and the others a mean, so they get alpha = 1 / n_rows to match its strength. The
    penalty of `QuantileRegressor` is L1.
    """
    if isinstance(loss, Deviance):
        return TweedieRegressor(power=loss.power, link="log", alpha=1 / n_rows, max_iter=_LINEAR_ITERATIONS)
    return QuantileRegressor(quantile=loss.quantile, alpha=1 / n_rows) if isinstance(loss, Pinball) else Ridge()


def _probabilities(name: str, data: TrainingData, test: Features) -> np.ndarray:
    """A baseline's probabilities, of shape (n_test_rows, n_classes) even if the training rows lack a class."""
    probabilities = np.full((len(test), data.n_classes), _LEAST_PROBABILITY)
    counts = np.bincount(data.y)
    if np.count_nonzero(counts) == 1:
        probabilities[:, data.y[0]] = 1
        return probabilities
    if name == "boosting":
        early_stopping = "auto" if counts.min() >= _FEWEST_TO_STOP_EARLY else False
        model = HistGradientBoostingClassifier(random_state=0, early_stopping=early_stopping)
    else:
        model = LogisticRegression(max_iter=_LINEAR_ITERATIONS)
    known, new = with_strings_as_numbers(data.features, test, is_dense=name == "boosting")
    model.fit(known, data.y, data.weight)
    probabilities[:, model.classes_] = model.predict_proba(new).clip(min=_LEAST_PROBABILITY)
    return probabilities
