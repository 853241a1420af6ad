"""The second paper's table of every candidate's training, validation and test scores. It never affects a fit."""

from dataclasses import replace

import numpy as np

from kernevo.data.features import Features
from kernevo.data.splits import Folds
from kernevo.errors import InputError
from kernevo.fitting.pipeline import Run
from kernevo.model.heads import Head, ValueHead
from kernevo.report.generations import GenerationTable
from kernevo.runtime.machine import in_threads, serial_blas
from kernevo.search.candidates import Candidate
from kernevo.svm.data import TrainingData
from kernevo.svm.solver import SolverOptions
from kernevo.tables.columns.targets import is_missing
from kernevo.tables.encoding.encoder import Encoder
from kernevo.tables.labelled import Dataset

_TEST_ROWS = 6_000  # they join each candidate's Gram matrix


def generation_table(run: Run, encoder: Encoder, test: Dataset, threads: int) -> GenerationTable:
    """Fits each candidate again on the first fold's training rows, with the test rows held out beside them.

    `encoder` is the one that the search's rows went through.
    """
    objective = run.objective
    scoring = objective.scoring
    searched = objective.data
    if not len(searched):
        raise InputError("The table by generation needs the search's rows, which a pickled estimator does not keep.")
    unseen = _test_sample(test, scoring.uncalibrated, encoder)
    train = np.flatnonzero(objective.folds.train[0])
    validation = np.flatnonzero(objective.folds.validation[0])
    data = _joined(searched, unseen)
    is_train = np.isin(np.arange(len(data)), train)
    every_row_scored = Folds(is_train[None], np.ones((1, len(data)), bool))
    evaluator = replace(objective, data=data, folds=every_row_scored).evaluator
    options = SolverOptions(objective.tol, objective.iterations, objective.memory // (2 * threads))
    training_data = searched[train]
    validation_data = searched[validation]

    def measures_of(candidate: Candidate) -> tuple[float, float, float, float]:
        """A candidate's measures, in the order of `MEASURES`."""
        values = np.nan_to_num(evaluator.cross_validate(candidate.proposal, options).values)
        head = scoring.calibrated(values[validation], validation_data)
        training_score = scoring.score(values[train], training_data, head)
        test_score = scoring.score(values[len(searched) :], unseen, head)
        return candidate.seconds, training_score, candidate.score, test_score

    usable = [candidate for candidate in run.history if candidate.is_usable]
    originals = [candidate for candidate in usable if candidate.original is None]
    with serial_blas():
        measures = dict(zip(originals, in_threads(measures_of, originals, threads, options.stop.request), strict=True))
    rows = np.array([measures[candidate.original or candidate] for candidate in usable]).reshape(-1, 4)
    return GenerationTable(scoring.name, np.array([candidate.generation for candidate in usable]), rows)


def _test_sample(test: Dataset, head: Head, encoder: Encoder) -> TrainingData:
    """Rows with a known target, weighted back to the classes' shares. Only those that are drawn are encoded."""
    test = test[~is_missing(test.y)].as_rates()
    targets = head.targets(test.y)
    known = np.flatnonzero(targets >= 0) if head.n_classes else np.arange(len(test))
    if not known.size:
        raise InputError("No test row has a class that training saw.")
    row_numbers = TrainingData(Features.unnamed(known[:, None]), targets[known], test.weight[known], head.n_classes)
    if isinstance(head, ValueHead):
        row_numbers = replace(row_numbers, loss=head.loss)
    drawn = row_numbers.sample(_TEST_ROWS, np.random.default_rng(0))
    return replace(drawn, features=encoder(test.table[drawn.features.matrix[:, 0]]))


def _joined(searched: TrainingData, unseen: TrainingData) -> TrainingData:
    """The search's rows, followed by the unseen ones. Those get no weight, so that no view learns from them."""
    features = searched.features.followed_by(unseen.features)
    weight = np.r_[searched.weight, np.zeros(len(unseen))]
    return TrainingData(features, np.r_[searched.y, unseen.y], weight, searched.n_classes, loss=searched.loss)
