import numpy as np
import pytest
from sklearn import metrics

from examples import customers, estimator
from kernevo import EvolvedSVC, EvolvedSVR, InputError
from kernevo.strategies import Auto, Grid

ONE_KERNEL = {"kernel": "rbf(gamma=0.1)", "C": 1, "random_state": 0}


def share_right(truth, predicted):
    return (truth == predicted).mean()


def own_scorer(model, X, y=None):
    return (model.predict(X) == y).mean()


def imbalanced(count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, 3))
    return X, 1.5 * X[:, 0] + rng.logistic(size=count) > 2


@pytest.mark.parametrize("scorer", [share_right, own_scorer, metrics.make_scorer(share_right)], ids=range(3))
@pytest.mark.parametrize("case", ["sampled", "weighted", "copied"])
@pytest.mark.filterwarnings("ignore:The search saw a", "ignore:.*rows are copies")
def test_a_callable_scores_as_the_name_does(case, scorer, monkeypatch):
    monkeypatch.setattr("kernevo.fitting.plan.CONFIRMING_ROWS", 600)
    X, y = imbalanced(1500 if case == "sampled" else 300)
    weight = np.where(y, 3.7, 1) if case == "weighted" else None
    if case == "copied":
        X, y = np.r_[X, X[y], X[y]], np.r_[y, y[y], y[y]]
    by_name, by_callable = (
        EvolvedSVC(Auto(rows=300), scoring=scoring, **ONE_KERNEL).fit(X, y, weight).best_score_
        for scoring in ("accuracy", scorer)
    )
    assert by_callable == pytest.approx(by_name, abs=0.003)


@pytest.mark.parametrize(
    ("task", "function", "name"),
    [
        ("binary", metrics.log_loss, "neg_log_loss"),
        ("binary", metrics.roc_auc_score, "roc_auc"),
        ("binary", metrics.brier_score_loss, "neg_brier_score"),
        ("multiclass", metrics.accuracy_score, "accuracy"),
        ("regression", metrics.mean_absolute_error, "mae"),
    ],
)
def test_scikit_learns_functions_mean_their_scorers(task, function, name):
    X, y = customers(task=task)
    by_name, by_function = (estimator(task, scoring=scoring, **ONE_KERNEL).fit(X, y) for scoring in (name, function))
    assert by_function.best_score_ == by_name.best_score_


@pytest.mark.parametrize(("scorer", "message"), [(metrics.hinge_loss, "is a loss"), (lambda y: 1, "takes")])
def test_a_callable_that_cannot_be_a_score_is_refused(scorer, message):
    with pytest.raises(InputError, match=message):
        estimator(scoring=scorer).fit(*customers(60))


def test_a_function_of_labels_keeps_its_own_positive_class():
    X, y = imbalanced(300)
    model = EvolvedSVC(scoring=metrics.recall_score, **ONE_KERNEL).fit(X, 1 - y)
    assert model.best_score_ == pytest.approx(metrics.recall_score(1 - y, model.predict(X)), abs=0.03)


def skewed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3))
    return X, 1000 * np.exp(0.8 * X[:, 0] + 0.3 * rng.normal(size=100))


@pytest.mark.parametrize("scoring", ["neg_mean_gamma_deviance", "neg_mean_poisson_deviance"])
def test_a_candidate_outside_the_metrics_domain_is_rejected(scoring):
    X, y = skewed()
    model = EvolvedSVR(scoring=scoring, max_evaluations=12, target_transform=None, random_state=0).fit(X, y)
    rejected = [row for row in model.history_ if row["status"] == "non_finite"]
    assert 0 < len(rejected) < 12
    assert all("cannot score" in row["reason"] and row["score"] == -np.inf for row in rejected)
    assert model.score(X, y) > 0.6
    with pytest.raises(InputError, match=f"No candidate was usable.*{scoring}"):
        EvolvedSVR(scoring=scoring, max_evaluations=4, loss="squared_error").fit(X, -y)


def cost(price):
    return lambda truth, predicted: -np.mean(price * (truth & ~predicted) + (~truth & predicted))


def test_a_checkpoint_knows_a_scorer_by_its_answers(tmp_path):
    def fitted(price):
        method = Grid(Cs=(1,), gammas=(1, 0.1))
        return EvolvedSVC(method, scoring=cost(price), checkpoint=tmp_path / "run").fit(*imbalanced(200))

    assert fitted(5).history_ == fitted(5).history_  # the seconds too, so they were not judged again
    with pytest.raises(InputError, match="different scores from its scorer"):
        fitted(6)
