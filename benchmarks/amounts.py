"""Counts and amounts beside a Poisson GLM, and the 0.9 quantile beside boosting's.

python benchmarks/amounts.py DATA
"""

import resource
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from kernevo import EvolvedSVR
from protocol import SEEDS, load, preprocessor, split
from timing import geometric_mean, verdict

EXPOSURE = "exposure"
QUANTILE = 0.9


def exposures_of(X):
    return X[EXPOSURE].to_numpy() if EXPOSURE in X else np.ones(len(X))


def glm_predictions(X, y, X_test):
    inputs = X.drop(columns=EXPOSURE, errors="ignore")
    prepare = preprocessor(inputs)
    glm = PoissonRegressor(alpha=1e-4, max_iter=1000)
    glm.fit(prepare.fit_transform(inputs), y / exposures_of(X), exposures_of(X))
    return glm.predict(prepare.transform(X_test)) * exposures_of(X_test)


def of_amounts(path):
    """The mean deviance over three seeds, as a share of the GLM's."""
    name = path.name.split(".")[0]
    X, X_test, y, y_test = train_test_split(*load(path), test_size=1 / 3, random_state=0)

    def deviance(predictions):
        return mean_poisson_deviance(y_test, np.maximum(predictions, y.mean() / 100))

    peer = deviance(glm_predictions(X, y, X_test))
    ratios = []
    for seed in range(3):
        start = time.perf_counter()
        model = EvolvedSVR(exposure_column=EXPOSURE if EXPOSURE in X else None, n_jobs=1, random_state=seed).fit(X, y)
        verdict(f"{name}, seconds", time.perf_counter() - start, most=60)
        fitted = model.predict(X)
        verdict(f"{name}, miss of the training total", abs(fitted.sum() / y.sum() - 1), most=0.03)
        verdict(f"{name}, least prediction", fitted.min(), least=0)
        lower, upper = model.predict_interval(X_test).T
        coverage = np.mean((lower <= y_test) & (y_test <= upper))
        ratios.append(deviance(model.predict(X_test)) / peer)
        print(f"{name}: {model.loss_}, {ratios[-1]:.4f} of the GLM's {peer:.4g}; 90% intervals cover {coverage:.1%}")
    verdict(f"{name}, deviance over the GLM's", np.mean(ratios), most=1.01)
    return np.mean(ratios)


def of_quantile(path):
    """The pinball loss as a share of boosting's, and the share of the test targets at or below the predictions."""
    results = []
    for seed in SEEDS:
        X, X_test, y, y_test = split(path, seed)
        booster = HistGradientBoostingRegressor(loss="quantile", quantile=QUANTILE, random_state=seed)
        peer = make_pipeline(preprocessor(X), booster).fit(X, y).predict(X_test)
        own = EvolvedSVR(loss="quantile", quantile=QUANTILE, n_jobs=1, random_state=seed).fit(X, y).predict(X_test)
        losses = [mean_pinball_loss(y_test, predictions, alpha=QUANTILE) for predictions in (own, peer)]
        results.append([*losses, np.mean(y_test <= own)])
    own, peer, below = np.mean(results, axis=0)
    print(f"{path.name.split('.')[0]}: {own / peer:.3f} of boosting's pinball loss, {below:.1%} below", flush=True)
    return own / peer, below


def main(data):
    ratios = [of_amounts(path) for path in sorted((data / "targets").glob("*.gz"))]
    verdict("deviance over the GLM's", geometric_mean(ratios), most=0.87)
    verdict("peak memory in GiB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, most=4)
    ratios, shares = np.transpose([of_quantile(path) for path in sorted((data / "regression").glob("*.gz"))])
    verdict("pinball loss over boosting's", geometric_mean(ratios), most=0.85)
    verdict("share of the targets below, off 0.9 by", abs(shares.mean() - QUANTILE), most=0.02)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main(Path(sys.argv[1]))
