import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, f1_score, r2_score, recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.svm import SVC

from examples import QUICK, TASKS, customers, documents, estimator, standardised
from kernevo import EvolvedSVC, EvolvedSVR, KernevoWarning, cross_val_decision, parse_kernel


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("method", QUICK)
def test_every_method_learns_every_task(method, task):
    (X, y), (X_new, y_new) = customers(task=task), customers(400, task, seed=1)
    X, X_new = (part[["age", "plan", "income"]] for part in (X, X_new))
    model = estimator(task, method).fit(X, y)
    majority = 0 if task == "regression" else pd.Series(y_new).value_counts(normalize=True).max()
    assert model.score(X_new, y_new) > majority + 0.05
    history = pd.DataFrame(model.history_)
    assert pl.DataFrame(model.history_).shape == history.shape
    scored = history[history.status == "ok"]
    assert model.best_score_ in set(scored.score[(scored.kernel == str(model.kernel_)) & (scored.C == model.C_)])
    shortfall = 0.04 if method in ("auto", "random") else 0
    assert model.best_score_ >= scored.score.max() * (1 + shortfall)
    assert not history.score.isna().any()
    assert parse_kernel(str(model.kernel_)) == model.kernel_
    if task != "regression":
        decisions = model.decision_function(X_new)
        codes = (decisions > 0).astype(int) if task == "binary" else decisions.argmax(axis=1)
        np.testing.assert_array_equal(model.classes_[codes], model.predict(X_new))
        assert method == "ga" or (model.predict_proba(X_new).argmax(axis=1) == codes).all()


def test_the_default_beats_the_tuned_rbf_among_irrelevant_columns():
    X = np.random.default_rng(0).normal(size=(1000, 15))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    auto, grid = (EvolvedSVR(method, random_state=0).fit(X[:400], y[:400]) for method in ("auto", "grid"))
    assert r2_score(y[400:], auto.predict(X[400:])) > max(0.9, grid.score(X[400:], y[400:]) + 0.1)
    assert set(np.argsort(auto.feature_importances_)[-3:]) == {0, 1, 2}
    assert auto.feature_importances_.sum() == pytest.approx(1)


def test_pure_noise_scores_near_chance():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2300, 120)), rng.integers(2, size=2300)
    model = EvolvedSVC(random_state=0).fit(X[:300], y[:300])
    assert model.best_score_ < -np.log(2) + 0.035
    assert abs(model.score(X[300:], y[300:]) - 0.5) < 0.04
    assert abs(cross_val_decision("rbf(metric=linear)", X[:300], y[:300]) @ (2 * y[:300] - 1)) < 20


def test_grid_is_grid_search():
    X, y = standardised("breast_cancer")
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    grid = {"C": 4.0 ** np.arange(-1, 5), "gamma": 4.0 ** np.arange(-3, 3) / 30}
    own, peer = EvolvedSVC("grid", cv=cv).fit(X, y), GridSearchCV(SVC(), grid, cv=cv).fit(X, y)
    np.testing.assert_allclose([row["score"] for row in own.history_], peer.cv_results_["mean_test_score"], atol=0.004)


@pytest.mark.parametrize("method", ["auto", "gp", "ga"])
def test_the_winner_scores_the_same_again(method):
    """Unless it was made from the labels, as those of `auto` may be once it has room for ten candidates."""
    X, y = customers()
    found = estimator(method=method, cv=4, max_evaluations=9 if method == "auto" else 24).fit(X, y)
    again = estimator(method=method, cv=4, kernel=str(found.kernel_), C=found.C_).fit(X, y)
    assert len(again.history_) == 1
    assert again.best_score_ == pytest.approx(found.best_score_, abs=1e-9)


def test_ga_says_that_it_keeps_to_a_balanced_sample():
    with pytest.warns(KernevoWarning, match="balanced sample of 164 of the 240 rows"):
        estimator(method="ga").fit(*customers())


def test_a_given_kernel_has_its_C_tuned():
    model = EvolvedSVC(kernel="rbf(gamma=0.0002)", scoring="accuracy", random_state=0).fit(
        *standardised("breast_cancer")
    )
    assert {row["kernel"] for row in model.history_} == {"rbf(gamma=0.0002)"}
    assert model.C_ > 4


@pytest.mark.parametrize("method", QUICK)
def test_seed_kernels_are_judged_first(method):
    assert estimator(method=method, seed_kernels=["imq(b=2.5)"]).fit(*customers()).history_[0]["kernel"] == "imq(b=2.5)"


def test_blend_sizes_and_gram():
    X, y = customers()
    blend, single = (estimator(max_evaluations=70, ensemble_size=size).fit(X, y) for size in (3, 1))
    assert len({part.kernel for part in blend.ensemble_}) == len(blend.ensemble_) <= 3
    assert sum(part.weight for part in blend.ensemble_) == pytest.approx(1)
    assert single.ensemble_ == [(single.kernel_, single.C_, 1.0)]
    assert max(best.score for best in single.best_by_size_) == single.best_score_
    assert len({best.size for best in single.best_by_size_}) > 1
    assert np.linalg.eigvalsh(single.gram(X)).min() > -1e-8
    np.testing.assert_allclose(single.gram(X[:5], X), single.gram(X)[:5], atol=1e-9)


def rare(count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 4))
    return X, np.where(1.5 * X[:, 0] + rng.logistic(size=count) > 3.6, "buys", "passes")


@pytest.mark.parametrize("scoring", ["g_mean", "f1", "balanced_accuracy"])
def test_a_threshold_is_tuned_and_probabilities_stay_true(scoring):
    model, (X, y) = estimator(scoring=scoring).fit(*rare(1200, 0)), rare(5000, 1)
    probability = model.predict_proba(X)[:, 0]
    assert model.threshold_ < 0.4
    np.testing.assert_array_equal(model.predict(X) == "buys", probability > model.threshold_)
    assert probability.mean() == pytest.approx((y == "buys").mean(), rel=0.25)
    assert ((probability > model.threshold_) & (y == "buys")).sum() > 1.5 * ((probability > 0.5) & (y == "buys")).sum()


def test_class_weights_move_the_decision():
    X, y = rare(800, 0)
    plain, tilted = (estimator(class_weight=weight).fit(X, y).predict(X) for weight in (None, "balanced"))
    assert recall_score(y, tilted, pos_label="buys") > recall_score(y, plain, pos_label="buys") + 0.3


def own_scorer(model, X, y):
    return accuracy_score(y, model.predict(X))


def scikit_learns_scores(y, predicted, decisions):
    """The positive class of two is the rarer one, which in the breast cancer table is 0."""
    is_binary = decisions.ndim == 1
    options = {"pos_label": 0} if is_binary else {"average": "macro"}
    recalls = recall_score(y, predicted, average=None)
    scores = {
        "f1": f1_score(y, predicted, **options),
        "f1_macro": f1_score(y, predicted, average="macro"),
        "recall": recall_score(y, predicted, **options),
        "g_mean": recalls.prod() ** (1 / len(recalls)),
        own_scorer: accuracy_score(y, predicted),
        accuracy_score: accuracy_score(y, predicted),
    }
    return scores | ({"roc_auc": roc_auc_score(y, decisions)} if is_binary else {})


@pytest.mark.parametrize("name", ["breast_cancer", "wine"])
def test_each_metric_is_scikit_learns_on_the_same_folds(name):
    X, y = standardised(name)
    X = X[:, :2]  # so that the classes overlap, and the metrics differ
    cv = StratifiedKFold(3, shuffle=True, random_state=0)
    predicted, decisions = (
        cross_val_predict(SVC(gamma=0.5, break_ties=True), X, y, cv=cv, method=method)
        for method in ("predict", "decision_function")
    )
    for scoring, expected in scikit_learns_scores(y, predicted, decisions).items():
        model = EvolvedSVC("grid", kernel="rbf(gamma=0.5)", C=1, cv=cv, scoring=scoring).fit(X, y)
        assert model.best_score_ == pytest.approx(expected, abs=1.2 / len(y)), scoring  # a row may lie on the margin


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("scoring", ["roc_auc", "f1_macro", "neg_log_loss", "g_mean", own_scorer])
def test_any_metric_with_a_papers_method_tells_signal_from_noise(scoring, task):
    X, y = customers(task=task)
    signal, noise = (estimator(task, "ga", scoring=scoring).fit(X[["age", "plan"]], labels) for labels in (y, y[::-1]))
    assert signal.best_score_ > noise.best_score_ + 0.15


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [1, 2], [3, 7, 9], [-1.0, 1.0]], ids=str)
def test_labels_come_back_as_they_came(labels):
    codes = np.arange(90) % len(labels)
    X, y = codes[:, None] + np.random.default_rng(0).normal(0, 0.1, (90, 2)), np.array(labels)[::-1][codes]
    model = estimator().fit(X, y)
    assert model.classes_.tolist() == labels
    assert model.predict(X).dtype == y.dtype
    np.testing.assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], y)


@pytest.mark.parametrize("method", ["auto", "gp", "ga"])
def test_a_class_of_one_row_stays(method):
    X, y = standardised("iris")
    with pytest.warns(KernevoWarning, match="Too few rows.*'2'"):
        model = estimator(method=method).fit(X[:101], y[:101])
    assert model.classes_.tolist() == [0, 1, 2]
    np.testing.assert_allclose(model.predict_proba(X) @ np.ones(3), 1)


@pytest.mark.filterwarnings("ignore:Column .* lies outside its training range")
def test_few_imbalanced_rows_predict_the_largest_probability():
    X, y = np.random.default_rng(0).normal(size=(30, 3)), np.repeat([0, 1, 2], [22, 5, 3])
    model = estimator().fit(X, y)
    np.testing.assert_array_equal(model.predict(3 * X), model.predict_proba(3 * X).argmax(axis=1))


@pytest.mark.parametrize("method", ["auto", "grid"])
def test_every_row_twice_with_opposite_labels(method):
    X = np.tile(np.random.default_rng(0).normal(size=(60, 3)), (2, 1))
    np.testing.assert_allclose(estimator(method=method).fit(X, np.repeat([0, 1], 60)).predict_proba(X), 0.5, atol=0.05)


def test_rounding_is_constant_and_a_tiny_signal_is_not():
    y = np.arange(22) % 2
    model = estimator().fit(np.c_[np.full(22, np.log(1e-5)), 1e-12 * (y + np.linspace(0, 0.3, 22))], y)
    assert model.feature_importances_.tolist() == [0, 1]
    assert model.predict([[5, 0], [5, 1.2e-12]]).tolist() == [0, 1]


@pytest.mark.parametrize("method", ["auto", "grid"])
def test_zero_weights_and_missing_targets_leave_rows_out(method):
    X, y = customers()
    kept = np.arange(len(y)) % 4 > 0
    expected = estimator(method=method).fit(X[kept], y[kept]).predict_proba(X)
    np.testing.assert_array_equal(estimator(method=method).fit(X, y, sample_weight=kept).predict_proba(X), expected)
    with pytest.warns(KernevoWarning, match="60 rows with no target"):
        np.testing.assert_array_equal(
            estimator(method=method).fit(X, np.where(kept, y, None)).predict_proba(X), expected
        )


@pytest.mark.parametrize("method", ["auto", "grid", "ga"])
def test_wide_sparse_rows_stay_sparse(method):
    X, y = documents()
    model = estimator(method=method).fit(X[:140], y[:140])
    assert roc_auc_score(y[140:], model.decision_function(X[140:])) > 0.95
    assert model.model_.expansion.support_vectors.format == "csr"
    assert model.feature_importances_[:60].sum() > 0.5
