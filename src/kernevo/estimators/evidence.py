"""What a fitted search shows on unseen rows. All of it is worked out after the search, and steers nothing."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from kernevo.errors import InputError, KernevoWarning
from kernevo.estimators.baselines import baseline_outcome
from kernevo.estimators.labels import labels_of
from kernevo.estimators.training import Labelled
from kernevo.files import PathLike, check_writable
from kernevo.kernels.spaces import is_sparse
from kernevo.machine import in_threads, serial_blas
from kernevo.report.generations import GenerationTable
from kernevo.report.scores import Outcome
from kernevo.search.candidates import Proposal
from kernevo.search.folds import Folds, Splitting
from kernevo.svm.problems import Sample, even_draw
from kernevo.svm.solver import Effort
from kernevo.tables.schema import Table
from kernevo.tables.targets import is_missing

if TYPE_CHECKING:
    from kernevo.estimators.evolved import Evolved

_TEST_ROWS = 6_000


def write_report(
    estimator: "Evolved",
    path: PathLike,
    X_test: Any,
    y_test: Any,
    *,
    weight: np.ndarray | None = None,
    generations: GenerationTable | None = None,
    notes: tuple[str, ...] = (),
) -> None:
    from kernevo.report.page import OWN, Evidence, write_model_page

    check_writable(path)
    if (X_test is None) != (y_test is None):
        raise InputError("Give both X_test and y_test, or neither.")
    model, training, outcomes = estimator.model_, estimator.run_.training, {}
    table = training.table if training else None
    if X_test is not None:
        table, y = model.schema.table(X_test), labels_of(y_test)
        outcomes[OWN] = Outcome.of(model, table, y, weight, estimator.n_jobs)
        table = table[~is_missing(y)]
        if training:
            outcomes |= _baselines(estimator, training, table, y[~is_missing(y)], outcomes[OWN])
        else:
            notes += ("There are no baselines: they need the training rows, which a pickled estimator does not keep.",)
    history = estimator.run_.found.history
    evidence = Evidence(model, history, estimator.feature_importances_, table, outcomes, generations, notes)
    write_model_page(path, evidence)


def _baselines(
    estimator: "Evolved", training: Labelled, test: Table, y: np.ndarray, own: Outcome
) -> dict[str, Outcome]:
    plan = estimator.run_.plan
    shared = training, plan.scoring.blank, plan.scoring.name, test, own
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", KernevoWarning)  # the model's own fit has said all this
        outcomes = {
            "Mean" if own.probabilities is None else "Majority class": baseline_outcome("majority", *shared),
            "Linear model": baseline_outcome("logistic", *shared),
        }
        kept = ("scoring", "class_weight", "pos_label", "n_jobs", "memory_limit", "time_limit", "keep_outliers")
        settings = {name: value for name, value in estimator.get_params(deep=False).items() if name in kept}
        tuned = type(estimator)("grid", random_state=plan.seed, **settings)
        tuned.fit_audited(replace(training, splitting=replace(training.splitting, count=None)), None)
        if tuned.interrupted_:
            raise KeyboardInterrupt
        return outcomes | {"Tuned RBF": Outcome.of(tuned.model_, test, y, own.weight, estimator.n_jobs)}


def generation_table(estimator: "Evolved", X_test: Any, y_test: Any) -> GenerationTable:
    """Each candidate is fitted again on the first fold's learning rows, with the test rows held out beside them."""
    run, y = estimator.run_, labels_of(y_test)
    trial, scoring = run.found.trial, run.plan.scoring
    table = estimator.model_.schema.table(X_test)
    if len(table) != len(y):
        raise InputError(f"There are {len(table):,} test rows but {len(y):,} true values.")
    if not len(trial.sample):
        raise InputError("The table by generation needs the search's rows, which a pickled estimator does not keep.")
    rows = np.flatnonzero(~is_missing(y))
    test = Labelled(table[rows], y[rows], np.ones(len(rows)), Splitting(), rows + 1)
    targets = test.targets(scoring.blank)
    known = np.flatnonzero(targets >= 0 if trial.sample.classes else np.ones(len(targets)))
    if not known.size:
        raise InputError("No test row has a class that training saw.")
    whole = Sample(known[:, None], targets[known], np.ones(len(known)), trial.sample.classes)
    drawn = whole.at_true_rate(even_draw(whole.strata, _TEST_ROWS, np.random.default_rng(0)))
    unseen = replace(drawn, rows=run.search_encoder(test.table[drawn.rows[:, 0]]))
    learning, held, count = trial.folds.learning[0], trial.folds.held[0], len(trial.sample)
    folds = Folds(np.r_[learning, np.zeros(len(unseen), bool)][None], np.ones((1, count + len(unseen)), bool))
    evaluator = replace(trial, sample=_joined(trial.sample, unseen), folds=folds).evaluator
    effort = Effort(trial.tol, trial.iterations, trial.memory // (2 * run.plan.threads))
    parts = trial.sample[held], trial.sample[learning]

    def scores(proposal: Proposal) -> tuple[float, float]:
        values = np.nan_to_num(evaluator.held_out_values(proposal, effort, persist=True)[0])
        head = scoring.head(values[:count][held], parts[0])
        return scoring.score(values[:count][learning], parts[1], head), scoring.score(values[count:], unseen, head)

    records = [record for record in run.found.history if record.is_usable]
    firsts = {record.proposal.key: record for record in reversed(records)}
    with serial_blas():
        again = in_threads(
            scores, [record.proposal for record in firsts.values()], run.plan.threads, effort.stop.request
        )
    by_key = {
        key: (r.seconds, learned, r.score, tested)
        for (key, r), (learned, tested) in zip(firsts.items(), again, strict=True)
    }
    measures = np.array([by_key[record.proposal.key] for record in records]).reshape(-1, 4)
    return GenerationTable(scoring.name, np.array([record.generation for record in records]), measures)


def _joined(sample: Sample, unseen: Sample) -> Sample:
    from scipy import sparse

    rows = (
        sparse.vstack([sample.rows, unseen.rows], "csr")
        if is_sparse(sample.rows)
        else np.vstack([sample.rows, unseen.rows])
    )
    return Sample(rows, np.r_[sample.y, unseen.y], np.r_[sample.weight, np.zeros(len(unseen))], sample.classes)
