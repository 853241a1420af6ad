"""The figures of "What to do", against scikit-learn and sums written out."""

import numpy as np
import pytest
from sklearn import metrics

from kernevo.report import cutoffs
from kernevo.report.coverage import interval_coverage, set_coverage
from kernevo.report.scores import Outcome, percent_text


def calibrated(probabilities, positive=1):
    """An outcome whose classes are drawn by these probabilities, with uneven weights."""
    rng = np.random.default_rng(0)
    truth = (rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    return Outcome(truth, probabilities.argmax(axis=1), rng.uniform(0.5, 2, len(truth)), probabilities, positive)


def dirichlet(n_rows, n_classes):
    return np.random.default_rng(1).dirichlet(np.ones(n_classes), n_rows)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("threshold", [0.05, 0.5, 0.7])
def test_a_cutoff_is_a_confusion_matrix_per_thousand_rows(positive, threshold):
    own = calibrated(dirichlet(300, 2), positive)
    labels = own.truth == positive, own.probabilities[:, positive] > threshold
    matrix = 1000 * metrics.confusion_matrix(*labels, sample_weight=own.weight, normalize="all")
    (_, false_alarms), (missed, caught) = matrix
    cutoff = cutoffs.cutoff_at(own, threshold)
    assert (cutoff.caught, cutoff.missed, cutoff.false_alarms) == pytest.approx((caught, missed, false_alarms))
    assert cutoff.precision == pytest.approx(metrics.precision_score(*labels, sample_weight=own.weight))
    assert cutoff.recall == pytest.approx(metrics.recall_score(*labels, sample_weight=own.weight))
    assert cutoff.flagged == pytest.approx(np.average(labels[1], weights=own.weight))
    assert cutoff.cost(4) == pytest.approx((matrix * [[0, 1], [4, 0]]).sum())


def test_on_true_probabilities_a_cutoff_is_the_cheapest_at_its_cost_ratio():
    own = calibrated(dirichlet(50_000, 2))
    table = [cutoffs.cutoff_at(own, threshold) for threshold in cutoffs.listed_thresholds(0.3, own=0.5)]
    for cutoff in table:
        assert np.argmin([other.cost(cutoff.cost_ratio) for other in table]) == table.index(cutoff)


@pytest.mark.parametrize(("rate", "priced"), [(0.9, [0.2, 0.1]), (0.06, [0.1, 0.05]), (0.003, [0.005, 0.002])])
def test_the_cutoffs_suit_the_rate_and_include_the_models_own(rate, priced):
    assert cutoffs.priced_thresholds(rate) == [0.5, *priced]
    listed = cutoffs.listed_thresholds(rate, own=0.137)
    assert {0.137, 0.5, *priced} <= set(listed)
    assert min(listed) < rate / 2


def test_automation():
    own = calibrated(dirichlet(300, 3))
    is_sure = own.probabilities.max(axis=1) >= 0.7
    level = cutoffs.automation_at(own, 0.7)
    for rows, accuracy in ((is_sure, level.accuracy), (~is_sure, level.accuracy_of_rest)):
        expected = metrics.accuracy_score(own.truth[rows], own.predicted[rows], sample_weight=own.weight[rows])
        assert accuracy == pytest.approx(expected)
    assert level.decided == pytest.approx(own.weight[is_sure].sum() / own.weight.sum())
    assert level.mistakes == pytest.approx(1000 * level.decided * (1 - level.accuracy))


@pytest.mark.parametrize(("n_held", "falls_short"), [(88, False), (75, True)])
def test_the_coverage_of_intervals(n_held, falls_short, monkeypatch):
    monkeypatch.setattr("kernevo.report.coverage.predict_interval", lambda *_: np.tile([1, n_held], (100, 1)))
    coverage = interval_coverage(None, None, Outcome(np.arange(1, 101), np.zeros(100), np.ones(100)), 0.9)
    assert (coverage.held, coverage.size, coverage.falls_short) == (n_held / 100, n_held - 1, falls_short)


def test_no_set_holds_a_class_that_training_never_saw(monkeypatch):
    sets = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 1], [1, 1, 1]], bool)
    monkeypatch.setattr("kernevo.report.coverage.predict_set", lambda *_: sets)
    coverage = set_coverage(None, None, Outcome(np.array([1, 1, 2, 3]), np.zeros(4), np.ones(4)), 0.9)
    assert (coverage.held, coverage.size) == (0.5, 1.75)


def test_only_none_and_all_are_printed_as_such():
    shares = (0, 0.004, 0.5, 0.996, 1, np.nan)
    assert [percent_text(share) for share in shares] == ["0%", "<1%", "50%", ">99%", "100%", "–"]
