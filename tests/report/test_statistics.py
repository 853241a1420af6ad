"""Against worked values, scikit-learn, SciPy and statsmodels."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from statsmodels.stats import contingency_tables, multitest, oneway

from kernevo.report.generations import MEASURES, GenerationTable
from kernevo.report.lift import decile_lift
from kernevo.report.scores import Outcome
from kernevo.report.significance import corrected_t_test, holm, mcnemar, one_split_test, tukey_pairs


def outcome(hits):
    return Outcome(np.ones(len(hits), int), np.array(hits, int), np.ones(len(hits)), np.full((len(hits), 2), 0.5))


@pytest.mark.parametrize("classes", [2, 4])
def test_class_scores(classes):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=200)
    weight = rng.random(200)
    p = (rng.integers(1, 5, (200, classes)) + np.eye(classes)[y]).astype(float)
    p /= p.sum(axis=1, keepdims=True)
    scores = Outcome(y, p.argmax(axis=1), weight, p).scores
    area = metrics.roc_auc_score(y, p[:, 1] if classes == 2 else p, sample_weight=weight, multi_class="ovr")
    f1 = metrics.f1_score(y, p.argmax(axis=1), sample_weight=weight, average="binary" if classes == 2 else "macro")
    recalls = metrics.recall_score(y, p.argmax(axis=1), sample_weight=weight, average=None)
    expected = [area, f1, stats.gmean(recalls), metrics.log_loss(y, p, sample_weight=weight)]
    assert [scores[name] for name in ("roc_auc", "f1", "g_mean", "log_loss")] == pytest.approx(expected)


def test_value_scores_and_their_bootstrap():
    y, predicted = np.random.default_rng(0).normal(size=(2, 2000))
    own = Outcome(y, predicted, np.ones(2000))
    peers = (metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
    assert [own.score(name) for name in own.metrics] == pytest.approx([peer(y, predicted) for peer in peers])
    half = 1.96 * stats.sem(abs(y - predicted))
    assert own.interval("mae") == pytest.approx(own.score("mae") + np.array([-half, half]), abs=half / 5)
    other = Outcome(y, 0.97 * predicted + np.random.default_rng(1).normal(0, 0.2, 2000), np.ones(2000))
    paired = stats.ttest_rel(abs(y - predicted), abs(y - other.predicted)).pvalue
    assert one_split_test(own, other, "mae").p == pytest.approx(paired, abs=0.04)


def test_the_first_papers_interval():
    assert outcome([1] * 80 + [0] * 20).interval("accuracy") == pytest.approx((0.7216, 0.8784))


def test_mcnemar():
    first = outcome([1] * 59 + [0] * 41)
    second = outcome([1] * 40 + [0] * 19 + [1] * 7 + [0] * 34)
    assert mcnemar(first, second) == pytest.approx(contingency_tables.mcnemar([[40, 19], [7, 34]]).pvalue)
    assert mcnemar(first, first) == 1


def test_corrected_t_test():
    differences = np.array([0.01, 0.03, 0.02, 0.04, 0.0])
    assert corrected_t_test(differences, 0) == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)
    # t = 0.02 / √((1/5 + 1/4) · 0.00025) = 1.8856, with 4 degrees of freedom
    assert corrected_t_test(differences, 0.25) == pytest.approx(0.1324, abs=1e-4)


def test_holm():
    p = [0.01, 0.04, 0.03, 0.005, 0.6, 0.04]
    assert holm(p) == pytest.approx(multitest.multipletests(p, method="holm")[1])


def test_analysis_of_variance_and_tukey():
    rng = np.random.default_rng(0)
    groups = [rng.normal(mean, 1, size) for mean, size in ((0, 12), (0.3, 20), (1.2, 9), (1.5, 15))]
    expected = [tuple(pair) for pair in np.argwhere(np.triu(stats.tukey_hsd(*groups).pvalue < 0.05))]
    assert tukey_pairs(groups) == expected != []
    generations = np.repeat(range(len(groups)), [len(group) for group in groups])
    measures = np.column_stack([np.concatenate(groups)] * len(MEASURES))
    table = GenerationTable("accuracy", generations, measures)
    assert table.analysis("test")["p"] == pytest.approx(oneway.anova_oneway(groups, use_var="equal").pvalue)


def test_lift():
    p = np.linspace(1, 0, 100)
    truth = np.repeat([1, 0], [15, 85])
    deciles = decile_lift(Outcome(truth, np.zeros(100, int), np.ones(100), np.c_[1 - p, p]), code=1)
    assert [decile.rate for decile in deciles[:3]] == pytest.approx([1, 0.5, 0])
    assert deciles[1].lift_so_far == pytest.approx(5)
