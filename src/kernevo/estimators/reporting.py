"""A fitted estimator's report. All that it shows is worked out after the search, and steers nothing."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

from kernevo.errors import KernevoWarning
from kernevo.estimators.baselines import baseline_outcome, can_forecast, seasonal_naive_outcome
from kernevo.fitting.pipeline import Run
from kernevo.model.fitted import Model
from kernevo.model.heads import ValueHead
from kernevo.report.generations import GenerationTable
from kernevo.report.page import OWN, Evidence, Report, model_page
from kernevo.report.scores import Outcome
from kernevo.tables.labelled import Dataset
from kernevo.tables.targets import is_missing

_NO_BASELINES = "There are no baselines: they need the training rows, which a pickled estimator does not keep."


@dataclass(frozen=True, eq=False)
class Fitted:
    """What a report needs of an estimator."""

    model: Model
    run: Run
    training: Dataset | None
    n_jobs: int | None


def report_on(
    fitted: Fitted,
    test: Dataset | None,
    fit_tuned_rbf: Callable[[Dataset], Model],
    generations: GenerationTable | None,
    notes: tuple[str, ...],
) -> Report:
    """The page. With `test` rows it scores the model and its baselines on them."""
    outcomes = {}
    if test is not None:
        outcomes[OWN] = Outcome.of(fitted.model, test.table, test.y, test.weight, fitted.n_jobs)
        test = test[~is_missing(test.y)]
        if fitted.training is None:
            notes += (_NO_BASELINES,)
        else:
            outcomes |= _baselines(fitted, fitted.training, test, outcomes[OWN], fit_tuned_rbf)
    evidence = Evidence(
        fitted.model,
        fitted.run.history,
        fitted.model.importances.shares,
        fitted.training,
        test,
        outcomes,
        generations,
        notes,
        fitted.n_jobs,
    )
    return model_page(evidence)


def _baselines(
    fitted: Fitted, training: Dataset, test: Dataset, own: Outcome, fit_tuned_rbf: Callable[[Dataset], Model]
) -> dict[str, Outcome]:
    scoring = fitted.run.configuration.scoring
    forecasts = {}
    if can_forecast(training, test):
        forecasts["Seasonal naive"] = seasonal_naive_outcome(training, test, own)
    training = training.without_time_counter()
    test = test.without_time_counter()
    head = scoring.uncalibrated
    if isinstance(head, ValueHead):  # the baselines learn the target as it is
        head = ValueHead.of(training.numeric_targets(), training.weight)

    def outcome_of(learner: str) -> Outcome:
        return baseline_outcome(learner, training, head, scoring.name, test.table, own)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", KernevoWarning)  # the model's own fit has said all this
        outcomes = {
            "Majority class" if training.is_classification else "Mean": outcome_of("majority"),
            "Linear model": outcome_of("logistic"),
        }
        if fitted.model.encoder.width or not fitted.model.schema.strings:
            name = "Tuned RBF (no strings)" if fitted.model.schema.strings else "Tuned RBF"
            outcomes[name] = Outcome.of(fit_tuned_rbf(training), test.table, test.y, own.weight, fitted.n_jobs)
    return outcomes | forecasts
