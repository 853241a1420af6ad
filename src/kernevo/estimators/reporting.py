"""A fitted estimator's report. Everything in it is worked out after the search, and never affects the model."""

from collections.abc import Callable
from dataclasses import replace

from kernevo.errors import recorded_warnings
from kernevo.estimators.baselines import baseline_outcome, can_forecast, obstacle_to_boosting, seasonal_naive_outcome
from kernevo.model.fitted import Model
from kernevo.model.losses import Deviance, SquaredError
from kernevo.report.page import NAIVE_NAME, PageSources, Report, model_page
from kernevo.report.scores import Outcome
from kernevo.report.verdict import Baseline
from kernevo.search.scoring import Scoring
from kernevo.tables.columns.targets import is_missing
from kernevo.tables.labelled import Dataset

_NO_BASELINES = "There are no baselines: they need the training rows, which a pickled estimator does not keep."
_BOOSTING = "Gradient boosting is scikit-learn's, with its default settings."
_BOOSTING_ON_STRINGS = "It sees strings only through their principal components."
_PLAIN_WORDS = {"majority class": "commonest class", "mean": "average", "mean rate": "average rate"}
_SAME_LOSS = "It has the same loss as this model."
_BOOSTING_ON_TWEEDIE = "It has Poisson's deviance, which is the nearest that it offers."
_BOOSTING_ON_SERIES = "It cannot carry a trend past the training rows."


def report_on(sources: PageSources, scoring: Scoring, fit_tuned_rbf: Callable[[Dataset], Model]) -> Report:
    """Makes the page. If there are test rows, it first scores the model and its baselines on them."""
    if (test := sources.test) is not None:
        own = Outcome.of(sources.model, test.table, test.y, test.weight, sources.n_jobs)
        test = test[~is_missing(test.y)]
        own = replace(own, groups=test.splitting.groups)
        baselines: list[Baseline] = []
        notes: tuple[str, ...] = (_NO_BASELINES,)
        if sources.training is not None:
            baselines, notes = _baselines(sources, scoring, sources.training, test, own, fit_tuned_rbf)
            baselines = [replace(each, outcome=replace(each.outcome, groups=own.groups)) for each in baselines]
        sources = replace(sources, test=test, own=own, baselines=baselines, notes=sources.notes + notes)
    with recorded_warnings():  # scoring the test rows has already warned of what is unfamiliar in them
        return model_page(sources)


def _baselines(
    sources: PageSources,
    scoring: Scoring,
    training: Dataset,
    test: Dataset,
    own: Outcome,
    fit_tuned_rbf: Callable[[Dataset], Model],
) -> tuple[list[Baseline], tuple[str, ...]]:
    """The baselines, the strongest kinds first, and what a reader should know of gradient boosting."""
    has_strings = bool(sources.model.schema.strings)
    forecasts = []
    if can_forecast(training, test):
        naive = seasonal_naive_outcome(training, test, own)
        forecasts.append(Baseline(NAIVE_NAME, "a seasonal-naive forecast", naive))
    training = training.without_time_counter()
    test = test.without_time_counter()
    head = scoring.uncalibrated
    is_plain = isinstance(own.loss, SquaredError)

    def outcome_of(learner: str) -> Outcome:
        return baseline_outcome(learner, training, head, scoring.name, test.table, own)

    baselines = []
    notes: tuple[str, ...] = ()
    with recorded_warnings():  # the model's own fit has said all this
        if obstacle := obstacle_to_boosting(training, head):
            notes = (f"Gradient boosting is left out: {obstacle}.",)
        else:
            baselines.append(Baseline("Gradient boosting", "gradient boosting", outcome_of("boosting")))
            notes = (_BOOSTING,)
            if not is_plain:
                notes += (_BOOSTING_ON_TWEEDIE if own.loss.name == "tweedie" else _SAME_LOSS,)
            if has_strings:
                notes += (_BOOSTING_ON_STRINGS,)
            if forecasts:
                notes += (_BOOSTING_ON_SERIES,)
        if is_plain and (sources.model.encoder.width or not has_strings):
            tuned = Outcome.of(fit_tuned_rbf(training), test.table, test.y, own.weight, sources.n_jobs)
            if has_strings:
                baselines.append(Baseline("Tuned RBF (no strings)", "a tuned RBF SVM on the other columns", tuned))
            else:
                baselines.append(Baseline("Tuned RBF", "a tuned RBF SVM", tuned))
        linear = ("GLM", "a GLM") if isinstance(own.loss, Deviance) else ("Linear model", "a linear model")
        baselines.append(Baseline(*linear, outcome_of("logistic")))
        answer = _PLAIN_WORDS.get(own.constant_name, own.constant_name)
        constant = Baseline(
            own.constant_name.capitalize(), f"always guessing the {answer}", outcome_of("majority"), is_constant=True
        )
    return [*baselines, *forecasts, constant], notes
