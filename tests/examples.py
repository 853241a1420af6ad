"""Small tables that the tests share."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.preprocessing import scale

from kernevo import EvolvedSVC, EvolvedSVR, parse_kernel
from kernevo.kernels.reading import read_matrix
from kernevo.strategies import CombinedGA, GeneticKernel, Grid, TreeGP
from kernevo.svm.gram import gram_on

QUICK = {
    "auto": {"max_evaluations": 42},
    "random": {"method": "random", "max_evaluations": 12},
    "grid": {"method": Grid(Cs=(1, 4), gammas=(0.25, 1))},
    "gp": {"method": TreeGP(population=60, generations=1, max_depth=4)},
    "gk": {"method": GeneticKernel(population=12, generations=1, max_depth=4)},
    "ga": {"method": CombinedGA(population=10, generations=2)},
}
TASKS = ("binary", "multiclass", "regression")


def standardised(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return scale(X), y


def customers(count=240, task="binary", seed=0):
    """Numbers of several scales, missing values, text and dates. `age` and `plan` drive the target."""
    rng = np.random.default_rng(seed)
    age, plan = rng.uniform(18, 80, count).round(1), rng.choice(["basic", "plus", "premium"], count)
    X = pd.DataFrame(
        {
            "age": age,
            "income": np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(10, 1, count).round(2)),
            "plan": plan,
            "region": rng.choice(np.array(["north", "südwest", "NA", None], dtype=object), count),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, count), unit="D"),
        }
    )
    signal = 2 * np.sin(age / 12) + 1.5 * (plan == "plus") + rng.normal(0, 0.4, count)
    targets = {
        "binary": np.where(signal > 0.8, "yes", "no"),
        "multiclass": np.array([3, 7, 9])[np.digitize(signal, [-1, 1])],
        "regression": (100 + 10 * signal).round(2),
    }
    return X, targets[task]


def documents(count=200, width=3000):
    """Wide sparse rows. Each class favours its own thirty columns."""
    rng = np.random.default_rng(0)
    y = np.arange(count) % 2
    X = sparse.random_array((count, width), density=0.003, random_state=rng).tolil()
    for row, label in enumerate(y):
        X[row, 30 * label + rng.choice(30, 5, replace=False)] = 1
    return X.tocsr(), y


def estimator(task="binary", method="auto", **settings):
    return (EvolvedSVR if task == "regression" else EvolvedSVC)(**{"random_state": 0, **QUICK[method], **settings})


@cache
def given(task, **settings):
    """A quick model of `customers`, with no search. Tests share it, so none may change it."""
    kernel = "matern(age, plan, gamma=1.5) + 0.01 * additive(view=rank)"
    return estimator(task, kernel=kernel, C=4, **settings).fit(*customers(240, task))


def onnx_outputs(model, X, folder):
    runtime = pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")
    model.to_onnx(folder / "model.onnx")
    if isinstance(X, pd.DataFrame):
        feeds = {name: X[name].fillna("").to_numpy(object) for name in X.select_dtypes(exclude=["number", "datetime"])}
        feeds |= {name: X[name].to_numpy(float) for name in X.select_dtypes("number")}
        feeds |= {
            name: (X[name] - pd.Timestamp(0)).dt.total_seconds().to_numpy() for name in X.select_dtypes("datetime")
        }
    else:
        feeds = {"X": X}
    return runtime.InferenceSession(folder / "model.onnx").run(None, feeds)


def blended(model):
    """The model of one formula, made a blend with a second member that knows nothing of the target."""
    (own,) = model.expansion.members
    noise = np.random.default_rng(0).normal(size=own.coefficients.shape)
    other = replace(own, kernel=parse_kernel("rbf(gamma=0.1)"), weight=0.5, coefficients=noise)
    return replace(model, expansion=replace(model.expansion, members=(replace(own, weight=0.5), other)))


def trail(model):
    """A search's history, without its timings."""
    return [{key: value for key, value in row.items() if key != "seconds"} for row in model.history_]


def program_on(kernel, X):
    """The engine's program for a kernel with nothing to learn, on a matrix."""
    return gram_on(kernel, read_matrix(X)).program


def reviews(count=120, seed=0):
    """Texts, and whether each has the word "lovely" where others have "flimsy"."""
    rng = np.random.default_rng(seed)
    fillers = ["this", "dress", "coat", "is", "very", "blue", "long", "and", "quite", "warm", "for", "me"]
    is_liked = rng.random(count) < 0.5
    texts = [" ".join(rng.permutation([*rng.choice(fillers, 6), "lovely" if each else "flimsy"])) for each in is_liked]
    return texts, is_liked


def molecules(count=120, seed=0):
    """SMILES, and whether each has a chlorine atom."""
    rng = np.random.default_rng(seed)
    links = ["C", "CC", "C(C)", "C(=O)C", "CN", "COC", "c1ccc(cc1)", "C(F)"]
    has_chlorine = rng.random(count) < 0.5
    return ["".join(rng.choice(links, 5)) + ("CCl" if each else "CO") for each in has_chlorine], has_chlorine


def sequences(count=120, seed=0):
    """DNA, and whether each has the motif GATAAG on either strand."""
    rng = np.random.default_rng(seed)
    sites = rng.choice(["GATAAG", "CTTATC", "", ""], count)
    flanks = [["".join(rng.choice(list("ACGT"), length)) for length in rng.integers(6, 12, 2)] for _ in sites]
    return [site.join(pair) for site, pair in zip(sites, flanks, strict=True)], sites != ""
