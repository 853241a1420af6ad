import os
import platform
import re
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from examples import program_on
from kernevo import parse_kernel
from kernevo.data.features import Features
from kernevo.native import smo
from kernevo.native.buffers import borrowed
from kernevo.native.short_rows import plain_row
from kernevo.native.working_set import frame_at, move_and_find_top
from kernevo.runtime.stopping import Stop
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import gram_on
from kernevo.svm.smo import SMO, Problems, _Batch, solve
from kernevo.svm.solver import SolverOptions, Status


def noisy(count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 4))
    return X, np.sign(X[:, 0] * X[:, 1] + rng.normal(size=count))


@given(st.integers(0, 10**6), st.integers(2, 150), st.sampled_from([0.01, 1, 50]), st.booleans())
def test_a_solution_meets_the_optimality_conditions(seed, count, C, is_regression):
    (X, signs), kernel = noisy(count, seed), parse_kernel("rbf(gamma=0.5) + 0.1 * linear()")
    weight = np.random.default_rng(seed).choice([0, 0.5, 1, 3], (1, count))
    problems = Problems.of_values(X[:, 0] + signs, weight, 0.1) if is_regression else Problems.of_signs(signs, weight)
    solution = solve(program_on(kernel, X), problems, C, SolverOptions())
    beta, lower, upper = solution.coefficients[0], C * problems.lower[0], C * problems.upper[0]
    values = kernel(X, X) @ beta + solution.intercepts[0]
    residual = problems.y[0] - values
    assert solution.status == Status.CONVERGED
    assert abs(beta.sum()) < 1e-8
    assert ((lower - 1e-9 <= beta) & (beta <= upper + 1e-9)).all()
    assert (residual - np.where(beta >= 0, 1, -1) * problems.epsilon)[beta < upper - 1e-9].max(initial=0) < 3e-3
    assert (residual + np.where(beta <= 0, 1, -1) * problems.epsilon)[beta > lower + 1e-9].min(initial=0) > -3e-3
    np.testing.assert_allclose(solution.values[0], values, atol=2e-3)


@given(
    st.integers(0, 10**6), st.integers(4, 150), st.sampled_from([0.05, 1, 50]), st.sampled_from([0.3, 2]), st.booleans()
)
def test_a_solution_minimises_the_huber_loss(seed, count, C, width, is_regression):
    """At the optimum each coefficient is C times its row's weight times the slope of the loss at its violation."""
    (X, signs), kernel = noisy(count, seed), parse_kernel("rbf(gamma=0.5) + 0.1 * linear()")
    weight = np.random.default_rng(seed).choice([0.5, 1, 3], count)
    sample = (
        TrainingData(Features.unnamed(X), X[:, 0] + signs, weight, 0)
        if is_regression
        else TrainingData(Features.unnamed(X), (signs > 0) * 1, weight, 2)
    )
    formulation = Formulation(np.ones(sample.n_classes), epsilon=0.1, huber_width=width)
    solution = SMO(formulation).fit(gram_on(kernel, sample.features), sample, C, SolverOptions(tol=1e-4))
    beta = solution.coefficients[:, 0]
    values = kernel(X, X) @ beta + solution.intercepts[0]
    if is_regression:
        directions = np.sign(sample.y - values)
        violations = np.abs(sample.y - values) - 0.1
    else:
        directions = signs
        violations = 1 - signs * values
    assert solution.status == Status.CONVERGED
    assert abs(beta.sum()) < 1e-8
    np.testing.assert_allclose(beta / (C * weight), directions * np.clip(violations / width, 0, 1), atol=3e-3)


def test_memory_and_threads_change_nothing():
    X, signs = noisy(1200)
    problems = Problems.of_signs(signs, np.arange(1200) % 3 != np.arange(3)[:, None])
    program = program_on(parse_kernel("rbf(gamma=0.5)"), X)
    plain, cramped, threaded = (
        solve(program, problems, 5, e) for e in (SolverOptions(), SolverOptions(memory=2**20), SolverOptions(threads=2))
    )
    np.testing.assert_array_equal(plain.values, cramped.values)
    np.testing.assert_array_equal(plain.values, threaded.values)


def test_a_thread_that_makes_rows_for_another_changes_nothing():
    X, signs = noisy(3100)
    problems = replace(Problems.of_signs(signs, np.ones((1, 3100))), ridge=2.0)
    program = program_on(parse_kernel("rbf(gamma=0.5) + anova()"), X)
    with patch.object(_Batch, "make_rows_ahead", autospec=True, side_effect=_Batch.make_rows_ahead) as helper:
        alone, helped = (solve(program, problems, 1, SolverOptions(tol=0.1, threads=threads)) for threads in (1, 2))
    assert (helper.call_count, helped.status) == (1, Status.CONVERGED)
    np.testing.assert_array_equal(helped.values, alone.values)


def test_memory_that_an_interrupted_thread_may_still_write_is_not_lent_again():
    with pytest.raises(KeyboardInterrupt), borrowed(2**27) as abandoned:
        raise KeyboardInterrupt
    with borrowed(2**27) as block:
        assert block is not abandoned
    with borrowed(2**27) as again:
        assert again is block


def test_only_a_candidate_gives_up_on_a_hopeless_solve():
    X, signs = noisy(2600)
    program, problems = program_on(parse_kernel("poly(degree=5)"), 3 * X), Problems.of_signs(signs, np.ones((1, 2600)))
    final, candidate = (
        solve(program, problems, 100, SolverOptions(iterations=20_000, persist=p)) for p in (True, False)
    )
    assert final.status == candidate.status == Status.ITERATION_CAP
    assert candidate.iterations[0] < 10_000 < final.iterations[0]


def test_a_solve_says_why_it_ended():
    X, signs = noisy(1500)
    program, problems = program_on(parse_kernel("rbf(gamma=0.3)"), X), Problems.of_signs(signs, np.ones((1, 1500)))
    capped = solve(program, problems, 1e4, SolverOptions(iterations=50))
    assert (capped.status, capped.iterations[0]) == (Status.ITERATION_CAP, 50)
    with Stop(time.monotonic() + 0.05) as stop:
        assert solve(program, problems, 1e7, SolverOptions(iterations=10**9, stop=stop)).status == Status.DEADLINE
    stop.request()
    assert solve(program, problems, 1, SolverOptions(stop=stop)).status == Status.STOPPED
    assert (
        solve(program_on(parse_kernel("exp(exp(SP(x, z)))"), X), problems, 1, SolverOptions()).status
        == Status.NON_FINITE
    )


@pytest.mark.parametrize("C", [1, 6, 17.5, 3000])
@pytest.mark.parametrize("huber_width", [0, 2])
def test_a_large_loose_solve_is_near_the_tight_one_whatever_its_memory_and_threads(C, huber_width):
    """With a small C it is solved on Gram rows of 16 bits. With the largest, rounding would outweigh the ridge."""
    X, signs = noisy(2300)
    data = TrainingData(Features.unnamed(X), (signs > 0).astype(int), np.ones(len(X)), 2)
    gram = gram_on(parse_kernel("laplace(gamma=0.3) + 0.1 * linear()"), data.features)
    folds = data.folds(3, np.random.default_rng(0))
    solver = SMO(Formulation(np.ones(2), huber_width=huber_width))
    tight = solver.cross_validate(gram, data, folds, C, SolverOptions(1e-4))
    loose, *others = (
        solver.cross_validate(gram, data, folds, C, SolverOptions(0.01, memory=memory, threads=threads))
        for memory, threads in ((2**30, 1), (2**23, 1), (2**30, 2))
    )
    assert loose.status == Status.CONVERGED
    np.testing.assert_allclose(loose.values, tight.values, atol=0.05)
    for other in others:
        np.testing.assert_array_equal(other.values, loose.values)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86 assembly")
def test_the_inner_loop_is_vectorised():
    @njit
    def step(memory, width):
        row = plain_row(memory)
        return move_and_find_top(frame_at(memory, 32, width, False, 0.0, 1.0), row, row, 0.5, False)

    step.compile("(int64, int64)")
    assert re.search(r"\bv?(fn?m(add|sub)\d+|mul)ps\b", step.inspect_asm(step.signatures[0]))
    assert smo.solve_all.targetoptions["nogil"]


def run_compiled(folder, **environment):
    script = folder / "job.py"
    if not script.exists():
        script.write_text(
            "from kernevo.runtime.compiling import compiled\n@compiled\ndef f(x): return x + 1\n"
            "print(f(1), len(f.stats.cache_hits))"
        )
    done = subprocess.run([sys.executable, script], env=os.environ | environment, capture_output=True, text=True)
    return done.stdout.strip() or done.stderr


def test_compiled_code_is_cached_and_survives_a_damaged_cache(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert [run_compiled(tmp_path, **cache) for _ in range(2)] == ["2 0", "2 1"]
    for index in Path(tmp_path, "cache").rglob("*.nbi"):
        index.write_bytes(b"")
    assert run_compiled(tmp_path, **cache) == "2 0"


def test_the_first_run_says_that_it_is_compiling(tmp_path):
    command = [sys.executable, "-m", "kernevo", "demo"]
    with subprocess.Popen(
        command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, stderr=subprocess.PIPE
    ) as first:
        assert any(b"compiling" in line for line in first.stderr)
        first.kill()


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "__pycache__").write_text("a file, so that no folder can be made")
    nowhere = str(tmp_path / "__pycache__" / "home")
    assert run_compiled(tmp_path, NUMBA_CACHE_DIR=nowhere, HOME=nowhere, XDG_CACHE_HOME=nowhere) == "2 0"
