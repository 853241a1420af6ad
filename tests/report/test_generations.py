"""A search, generation by generation."""

from dataclasses import asdict

import numpy as np
import pytest

from examples import customers, estimator, trail
from kernevo.kernels import parse_kernel
from kernevo.report.generations import by_generation
from kernevo.report.usage import parts_of
from kernevo.search.candidates import Candidate, Proposal


def candidate(formula, status, score, generation=0, original=None):
    return Candidate(0, Proposal(parse_kernel(formula), 1.0, generation), status, score, original=original)


def test_fitness_leaves_out_rejected_candidates_and_usage_does_not():
    history = [
        candidate("0.5 * rbf(gamma=1e-05) + imq(b=1) ** 2", "ok", 0.6),
        candidate("SP(x, x - z)", "asymmetric", 0),
        candidate("rbf(gamma=2)", "ok", 0.8),
    ]
    (only,) = by_generation(history)
    assert asdict(only) == {
        "generation": 0,
        "candidates": 3,
        "rejected": 1,
        "best": 0.8,
        "mean": 0.7,
        "best_so_far": 0.8,
        "usage": {"rbf": 2, "imq": 1, "SP": 1, "+": 1, "-": 1, "**": 1},
    }


def test_a_repeat_counts_as_its_original_does():
    scored = candidate("rbf()", "ok", 0.8)
    rejected = candidate("SP(x, x - z)", "asymmetric", 0)
    history = [
        scored,
        rejected,
        candidate("SP(x, x - z)", "repeat", 0, generation=1, original=rejected),
        candidate("rbf()", "repeat", 0.8, generation=2, original=scored),
    ]
    generations = by_generation(history)
    assert [row.rejected for row in generations] == [1, 1, 0]
    assert [row.best for row in generations] == [0.8, None, 0.8]
    assert [row.best_so_far for row in generations] == [0.8, 0.8, 0.8]


@pytest.mark.parametrize(
    ("formula", "parts"),
    [
        ("0.5 * rbf() + 2 * imq() ** 2", {"rbf", "imq", "+", "**"}),
        ("0.5 * rbf() * linear()", {"rbf", "linear", "*"}),
        ("rbf() * 0.5", {"rbf", "*"}),
        ("0.5 * (rbf() + linear())", {"rbf", "linear", "+", "*"}),
        ("0.5 * SP(x, z)", {"SP", "*"}),
        ("exp(EN(x, z) / -2)", {"exp", "EN", "/"}),
        ("1e-05", set()),
    ],
)
def test_the_parts_of_a_formula(formula, parts):
    assert parts_of(parse_kernel(formula)) == parts


def test_a_fitted_kernel_has_the_parts_of_its_formula():
    X = np.random.default_rng(0).normal(size=(10, 2))
    fitted = parse_kernel("rbf(view=rank)").fit(X)
    assert parts_of(0.5 * fitted) == {"rbf"}


@pytest.mark.parametrize(("task", "method"), [("binary", "ga"), ("multiclass", "auto"), ("regression", "gk")])
@pytest.mark.filterwarnings("ignore:As in its paper, this method learns from a balanced sample")
def test_the_generation_table_scores_test_rows_and_steers_nothing(task, method):
    model = estimator(task, method).fit(*customers(task=task))
    X, y = customers(task=task, seed=1)
    before = trail(model)
    true = model.generation_table(X, y).measures
    shuffled = model.generation_table(X, np.roll(y, 7)).measures
    np.testing.assert_array_equal(true[:, :3], shuffled[:, :3])
    assert true[:, 3].max() > shuffled[:, 3].max() + 0.05
    assert true[:, 2].max() == max(row["score"] for row in model.history_)
    assert trail(model) == before
