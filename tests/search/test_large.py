"""The paths for large tables, with their thresholds lowered."""

import numpy as np
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from kernevo import EvolvedSVC, EvolvedSVR, KernevoWarning
from kernevo.fitting import confirm, fit, pipeline
from kernevo.strategies import Auto
from kernevo.svm import averaging


def responders(count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 5))
    logit = 1.2 * X[:, 0] + X[:, 1] * X[:, 2]
    return X, logit + rng.logistic(size=count) > 4.5, logit


@pytest.fixture(params=["exact", "averaged"])
def regime(request, monkeypatch):
    for module in (confirm, fit, pipeline):
        monkeypatch.setattr(module, "CONFIRMING_ROWS", 2500)
    if request.param == "averaged":
        monkeypatch.setattr(fit, "EXACT_PAIRS", 10**6)
        monkeypatch.setattr(averaging, "PART_ROWS", 1500)
        monkeypatch.setattr(averaging, "CENTRES", 400)
    return request.param


def test_a_rare_class_is_ranked_and_calibrated(regime):
    with pytest.warns(KernevoWarning) as said:
        model = EvolvedSVC(Auto(rows=600), max_evaluations=50, random_state=0).fit(
            *responders(20_000 if regime == "averaged" else 8000, 0)[:2]
        )
    said = " ".join(str(warning.message) for warning in said)
    assert "stratified sample of 600" in said
    assert ("average of SVMs" in said) == (regime == "averaged")
    X, y, logit = responders(30_000, 1)
    probability = model.predict_proba(X)[:, 1]
    assert roc_auc_score(y, probability) > roc_auc_score(y, logit) - 0.03
    assert probability.mean() == pytest.approx(y.mean(), rel=0.2)
    assert len(model.history_) == 50


@pytest.mark.filterwarnings(
    "ignore:The search saw a stratified sample", "ignore:With 5,000 rows the model is an average"
)
def test_regression_gains_from_all_rows(regime):
    (X, _, y), (X_new, _, y_new) = responders(5000, 0), responders(2000, 1)
    noisy = y + np.random.default_rng(0).normal(0, 2, len(y))
    whole, part = (
        EvolvedSVR(Auto(rows=300), max_evaluations=50, random_state=0).fit(X[:n], noisy[:n]) for n in (5000, 300)
    )
    assert r2_score(y_new, whole.predict(X_new)) > max(0.9, r2_score(y_new, part.predict(X_new)))
