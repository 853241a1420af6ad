"""On small, untidy tables the default fit is never much worse than a linear model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error

from kernevo import EvolvedSVC, EvolvedSVR

pytestmark = pytest.mark.filterwarnings("ignore::kernevo.errors.KernevoWarning")  # every fault here has its warning

FEW_FITS = settings(max_examples=settings().max_examples // 4, phases=[Phase.generate])  # shrinking takes minutes
TEST_ROWS = 1500
KINDS = st.lists(st.sampled_from(["number", "skewed", "tied", "flag", "category", "date"]), min_size=1, max_size=5)
FAULTS = st.sets(st.sampled_from(["gaps", "copies", "wild cell", "stand-ins", "wild target"]))


def column(kind, count, rng):
    """The cells, and the features in which the target is linear."""
    if kind == "category":
        codes = rng.integers(4, size=count)
        return np.array(["north", "south", "east", "west"], object)[codes], np.eye(4)[codes]
    if kind == "date":
        days = rng.integers(300, size=count)
        return np.datetime64("2024-01-01") + days, days[:, None] / 100
    values = {
        "number": rng.normal(size=count),
        "skewed": rng.lognormal(0, 0.6, count),
        "tied": rng.integers(4, size=count).astype(float),
        "flag": rng.integers(2, size=count).astype(float),
    }[kind]
    return values, values[:, None]


def untidy_table(seed, count, kinds, faults):
    """The table as it comes, the clean features, a noisy linear target, and the places of the training rows."""
    rng = np.random.default_rng(seed)
    columns = [column(kind, count + TEST_ROWS, rng) for kind in kinds]
    X = pd.DataFrame({f"{kind} {k}": cells for k, (kind, (cells, _)) in enumerate(zip(kinds, columns, strict=True))})
    features = np.hstack([part for _, part in columns])
    signal = features @ rng.normal(size=features.shape[1])
    target = 2 * (signal - signal.mean()) / signal.std() + rng.logistic(size=len(X)) * 0.7
    if "gaps" in faults:
        has_gap = rng.random(len(X)) < 0.1
        X.loc[has_gap, X.columns[-1]] = None
        features[has_gap, -columns[-1][1].shape[1] :] = columns[-1][1].mean(axis=0)
    number = next((name for name in X if name.startswith(("number", "skewed"))), None)
    if number and "stand-ins" in faults:
        X.loc[1:count:15, number] = -999
    if number and "wild cell" in faults:
        X.loc[0, number] = 1e12
    train = np.r_[:count, rng.integers(count, size=count if "copies" in faults else 0)]
    return X, features, target, train


@FEW_FITS
@given(st.integers(0, 10**6), st.integers(80, 250), KINDS, FAULTS)
def test_regression(seed, count, kinds, faults):
    X, features, y, train = untidy_table(seed, count, kinds, faults)
    peer = Ridge().fit(features[train], y[train]).predict(features[count:])
    typed = y.copy()
    typed[2] = 5000 if "wild target" in faults else y[2]
    own = EvolvedSVR(random_state=seed).fit(X.iloc[train], typed[train]).predict(X[count:])
    assert root_mean_squared_error(y[count:], own) < 1.25 * root_mean_squared_error(y[count:], peer)


@FEW_FITS
@given(st.integers(0, 10**6), st.integers(80, 250), KINDS, FAULTS, st.sampled_from([[0], [1.5], [-1, 1]]))
def test_classes(seed, count, kinds, faults, cuts):
    X, features, target, train = untidy_table(seed, count, kinds, faults)
    y = np.digitize(target, cuts)
    peer = LogisticRegression().fit(features[train], y[train]).predict_proba(features[count:])
    own = EvolvedSVC(random_state=seed).fit(X.iloc[train], y[train]).predict_proba(X[count:])
    assert log_loss(y[count:], own) < 1.25 * log_loss(y[count:], peer) + 0.05
