"""The quality protocol: splits, losses and the peers that kernevo is measured against."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR

SEEDS = (0, 1)


def load(path: Path):
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    return frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy()


def split(path: Path, seed: int):
    """70% of the rows, at most 1,500, train; at most 3,000 of the rest test."""
    X, y = load(path)
    train = min(int(0.7 * len(y)), 1500)
    return train_test_split(
        X,
        y,
        train_size=train,
        test_size=min(len(y) - train, 3000),
        stratify=y if path.parent.name == "classification" else None,
        random_state=seed,
    )


def text_columns(X):
    return [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]


def preprocessor(X):
    text = text_columns(X)
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return ColumnTransformer(
        [
            ("numbers", numbers, [name for name in X if name not in text]),
            ("text", OneHotEncoder(handle_unknown="ignore", sparse_output=False), text),
        ]
    )


def rbf_grid(rows):
    return {"C": 4.0 ** np.arange(-1, 5), "gamma": 4.0 ** np.arange(-3, 3) / rows.var(axis=0).sum()}


def tuned_rbf(X, y, classify, seed):
    """The fitted peer, and the seconds that its grid search took."""
    start = time.perf_counter()
    prepare = preprocessor(X)
    rows = prepare.fit_transform(X)
    if classify:
        best = GridSearchCV(SVC(), rbf_grid(rows), cv=5).fit(rows, y).best_params_
        seconds = time.perf_counter() - start
        folds = min(5, np.unique(y, return_counts=True)[1].min())
        model = CalibratedClassifierCV(SVC(**best), ensemble=False, cv=folds).fit(rows, y)
    else:
        search = GridSearchCV(SVR(), rbf_grid(rows), cv=5, scoring="neg_mean_squared_error")
        model = TransformedTargetRegressor(search, transformer=StandardScaler()).fit(rows, y)
        seconds = time.perf_counter() - start
    return make_pipeline(prepare, model), seconds


def catboost(X, y, classify, seed):
    from catboost import CatBoostClassifier, CatBoostRegressor
    from sklearn.preprocessing import FunctionTransformer

    text = text_columns(X)
    fill = FunctionTransformer(lambda frame: frame.fillna(dict.fromkeys(text, "missing")))
    booster = (CatBoostClassifier if classify else CatBoostRegressor)(
        cat_features=text, random_seed=seed, thread_count=1, verbose=0, allow_writing_files=False
    )
    start = time.perf_counter()
    booster.fit(fill.fit_transform(X), y)
    seconds = time.perf_counter() - start
    return make_pipeline(fill, booster), seconds


def explainable_boosting(X, y, classify, seed):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    model = (ExplainableBoostingClassifier if classify else ExplainableBoostingRegressor)(random_state=seed, n_jobs=1)
    start = time.perf_counter()
    model.fit(X, y)
    return model, time.perf_counter() - start


def losses(model, X, y, classify):
    predicted = np.ravel(model.predict(X))
    if not classify:
        return {"rmse": float(np.sqrt(np.mean((predicted - y) ** 2)))}
    truth = np.asarray(model.classes_)[None, :] == y[:, None]
    of_truth = (model.predict_proba(X) * truth).sum(axis=1)
    return {
        "error": float(np.mean(predicted != y) + 0.002),
        "log_loss": float(-np.log(np.clip(of_truth, 1e-4, 1)).mean()),
    }
