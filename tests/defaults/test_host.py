"""kernevo changes none of the host process's settings, and relies on none."""

import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import sklearn

from examples import customers, given, reviews
from kernevo import EvolvedSVR


def test_drift_on_two_threads_keeps_their_warnings_apart():
    model = given("regression")
    usual = customers(3000, seed=1)[0]
    batches = [usual, usual.assign(age=usual.age + 500)] * 20
    expected = [model.drift(batch)["warnings"] for batch in batches[:2]] * 20
    before = warnings.showwarning, list(warnings.filters)
    with ThreadPoolExecutor(2) as pool:
        assert [result["warnings"] for result in pool.map(model.drift, batches)] == expected
    assert (warnings.showwarning, warnings.filters) == before


def test_reports_on_two_threads_leave_the_settings_as_they_were():
    model = given("regression")
    model.report()
    with matplotlib.rc_context({"font.size": 17}), ThreadPoolExecutor(2) as pool:
        before = dict(matplotlib.rcParams), list(warnings.filters)
        list(pool.map(lambda _: model.report(), range(4)))
        assert (dict(matplotlib.rcParams), warnings.filters) == before


def test_a_report_on_text_does_not_depend_on_scikit_learns_output():
    texts, is_liked = reviews(120)
    X = {"note": [f"{text} w{k}" for k, text in enumerate(texts)]}
    y = is_liked + np.random.default_rng(0).normal(0, 0.1, 120)
    with sklearn.config_context(transform_output="pandas"):
        assert "lovely" in EvolvedSVR(kernel="words(note)", C=1, random_state=0).fit(X, y).report(None, X, y).html


def test_without_numbas_compiler_a_fit_names_the_variable():
    command = [sys.executable, "-m", "kernevo", "demo"]
    done = subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True)
    assert done.returncode == 2
    assert "NUMBA_DISABLE_JIT" in done.stderr
