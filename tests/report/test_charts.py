"""Reports on awkward values, and in awkward surroundings."""

import os
import re
import subprocess
import sys
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from kernevo import EvolvedSVR
from kernevo.report import charts

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def chart_labels(model, path, X=None, y=None):
    model.report(path, X, y)
    page = path.read_text()
    assert not re.search(r'[ "]nan[ "]', "".join(re.findall(r"<svg.*?</svg>", page, re.DOTALL)))
    return re.findall(r"<text[^>]*>([^<]*)</text>", page)


@pytest.mark.filterwarnings("ignore::kernevo.errors.KernevoWarning")  # what is said of such dates is not tested here
def test_dates_at_the_ends_of_the_calendar(tmp_path):
    rng = np.random.default_rng(0)
    ends, starts, hours = rng.integers(3, size=(3, 60))
    X = pl.DataFrame(
        {
            "valid_to": [datetime((2020, 6000, 9999)[k], 12, 31) for k in ends],
            "valid_from": [datetime((1, 1000, 2020)[k], 1, 1) for k in starts],
            "seen": [datetime(2024, 5, 6, 8 + k) for k in hours],
        }
    )
    model = EvolvedSVR(kernel="rbf(gamma=0.1)", C=10).fit(X, ends + starts + hours + 0.5)
    assert {"9999-12-31", "0001-01-01", "2024-05-06", "09:00:00"} <= set(chart_labels(model, tmp_path / "r.html"))


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e140), (0, 1e-140), (1e15, 20)])
def test_huge_tiny_and_constant_values(tmp_path, offset, scale):
    values = offset + scale * np.random.default_rng(0).uniform(size=40)
    model = EvolvedSVR(kernel="linear()", C=1, random_state=0).fit(values[:, None], values)
    same = np.full(5, values[0])
    labels = chart_labels(model, tmp_path / "r.html", same[:, None], same)
    assert "actual − predicted target" in labels
    assert "Gradient boosting" in labels


@pytest.mark.parametrize(
    ("metric", "score", "title", "shown", "least_span"),
    [
        ("neg_log_loss", -0.4, "log loss", 0.4, 0.05),
        ("neg_mean_squared_error", -400, "root mean squared error", 20, 3),
        ("roc_auc", 0.999, "ROC AUC", 0.999, 0.05),
    ],
)
def test_a_search_axis_names_its_metric_and_does_not_magnify_noise(metric, score, title, shown, least_span):
    chart = charts.sizes({1: score, 2: 1.0001 * score}, metric)
    assert f">{title}<" in chart
    ticks = [float(tick) for tick in re.findall(r"text-anchor: end[^>]*>([\d.]+)</text>", chart)]
    assert np.ptp(ticks) > least_span
    assert min(ticks) < shown < max(ticks)


@pytest.mark.parametrize(
    ("backend", "is_installed"), [("module://matplotlib_inline.backend_inline", False), ("pdf", True)]
)
def test_any_backend_in_the_environment(backend, is_installed):
    script = (
        "import os; from kernevo.report import charts; import matplotlib\n"
        "assert '<svg' in charts.sizes({1: 0.5, 2: 0.7}, 'accuracy')\n"
        f"assert os.environ['MPLBACKEND'] == {backend!r}\n"
    )
    if is_installed:
        script += f"assert matplotlib.get_backend() == {backend!r}"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"MPLBACKEND": backend}, check=True)
