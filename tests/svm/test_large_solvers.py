"""The solvers for many rows, against SMO and against their problems written out in NumPy."""

import pickle
import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge

from kernevo import parse_kernel
from kernevo.data.features import Features
from kernevo.data.splits import Folds
from kernevo.model.expansion import Blended
from kernevo.runtime.stopping import Stop
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import gram_on
from kernevo.svm.large import blocks, nystrom, preconditioner, triangle
from kernevo.svm.large.conjugate import ConjugateGradients
from kernevo.svm.large.nystrom import Nystrom
from kernevo.svm.smo import SMO
from kernevo.svm.solver import SolverOptions, Status
from kernevo.svm.training import fit_blend

KERNEL = parse_kernel("laplace(gamma=0.5, p=2) + 0.1 * linear()")
NUMBERS = Formulation(np.empty(0), epsilon=0, huber_width=1.0)


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nystrom, "_FEWEST_BLOCK_ROWS", 100)
        patch.setattr(triangle, "_SIDE", 128)
        patch.setattr(preconditioner, "_LEAST_RANK", 30)
        patch.setattr(preconditioner, "_LEAF_ROWS", 50)
        patch.setattr(blocks, "_TILE_CELLS", 2**13)
        patch.setattr("kernevo.svm.program._WINDOW", 64)
        yield


def problem(seed, n_classes, count=400):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, count) + 3
    if n_classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    data = TrainingData(Features.unnamed(X), y, rng.choice([0, 0.5, 1, 3], count), n_classes)
    return data, gram_on(KERNEL, data.features)


def values_of(solution, gram):
    return gram.matrix @ solution.coefficients + solution.intercepts


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([0, 2, 3]), st.booleans(), st.sampled_from([0.3, 5]))
def test_with_every_row_as_a_centre_it_is_the_svm(seed, n_classes, pairwise, C):
    data, gram = problem(seed, n_classes)
    formulation = Formulation(1.0 + np.arange(n_classes), pairwise, epsilon=0.1, huber_width=1.0)
    exact = SMO(formulation).fit(gram, data, C, SolverOptions(1e-4))
    solution = Nystrom(formulation, len(data)).fit(gram, data, C, SolverOptions())
    assert solution.status == Status.CONVERGED
    assert not solution.is_rough
    assert np.abs(values_of(solution, gram) - values_of(exact, gram)).mean() < 0.03


def test_on_few_centres_it_is_ridge_regression_on_nystrom_features():
    data, _ = problem(0, 0, 900)
    X = data.features.matrix
    gram = gram_on(parse_kernel("laplace(gamma=0.3)"), data.features)
    solution = Nystrom(replace(NUMBERS, huber_width=100), 40).fit(gram, data, 200, SolverOptions())
    centres = np.flatnonzero(solution.coefficients)
    assert len(centres) == 40
    assert data.weight[centres].all()
    features = Nystroem("laplacian", gamma=0.3, n_components=40).fit(X[centres]).transform(X)
    peer = Ridge(alpha=100 / 200).fit(features, data.y, data.weight).predict(features)
    np.testing.assert_allclose(values_of(solution, gram)[:, 0], peer, atol=0.02)


@pytest.mark.parametrize("C", [30, 3000])
def test_conjugate_gradients_solve_the_linear_system(C):
    data, gram = problem(1, 0, 700)
    solution = ConjugateGradients(replace(NUMBERS, huber_width=10)).fit(gram, data, C, SolverOptions(1e-3))
    rows = np.flatnonzero(data.weight)
    system = gram.matrix[np.ix_(rows, rows)] + 1e4 + np.diag(10 / (C * data.weight[rows]))
    truth = (gram.matrix[:, rows] + 1e4) @ np.linalg.solve(system, data.y[rows])
    assert solution.status == Status.CONVERGED
    np.testing.assert_allclose(values_of(solution, gram)[:, 0], truth, atol=0.03)


def test_conjugate_gradients_resist_wild_targets_as_the_huber_loss_does():
    data, gram = problem(2, 0, 700)
    wild = replace(data, y=data.y + 30 * (np.arange(700) % 50 == 0))
    huber, squares, clean = (
        values_of(solver.fit(gram, rows, C, SolverOptions()), gram)
        for solver, rows, C in (
            (ConjugateGradients(NUMBERS), wild, 3),
            (ConjugateGradients(replace(NUMBERS, huber_width=100)), wild, 300),
            (SMO(NUMBERS), data, 3),
        )
    )
    assert np.abs(huber - clean).mean() < 0.25 * np.abs(squares - clean).mean()


SOLVERS = pytest.mark.parametrize("solver", [Nystrom(NUMBERS, 90), ConjugateGradients(NUMBERS)], ids=["centres", "all"])


@pytest.mark.parametrize("solver", [Nystrom(NUMBERS, 90), ConjugateGradients(NUMBERS), SMO(NUMBERS)])
def test_fitted_values_are_the_solutions_own(solver):
    data, gram = problem(5, 0)
    solution = solver.fit(gram, data, 10, SolverOptions())
    trains = data.weight > 0
    np.testing.assert_allclose(solution.fitted_values[trains], values_of(solution, gram)[trains], atol=2e-3)


@pytest.mark.parametrize("C", [3, 300, 30_000])
def test_conjugate_gradients_converge_on_a_smooth_kernel_with_however_little_noise(C):
    data, _ = problem(6, 0, 1500)
    gram = gram_on(parse_kernel("rbf(gamma=0.05)"), data.features)
    solver = ConjugateGradients(replace(NUMBERS, huber_width=3))
    loose, tight = (solver.fit(gram, data, C, SolverOptions(tol)) for tol in (0.03, 0.003))
    assert loose.status == tight.status == Status.CONVERGED
    assert np.std(values_of(loose, gram) - values_of(tight, gram)) < 0.06


@SOLVERS
@pytest.mark.parametrize("tol", [1e-4, 0.03], ids=["float32", "int16"])
def test_threads_and_memory_change_nothing(solver, tol):
    data, gram = problem(3, 0, 900)
    first, *others = (
        solver.fit(gram, data, 10, SolverOptions(tol, threads=threads, memory=memory))
        for threads, memory in ((1, 2**30), (3, 0), (2, 200_000))
    )
    for other in others:
        np.testing.assert_array_equal(other.coefficients, first.coefficients)
        np.testing.assert_array_equal(other.intercepts, first.intercepts)


@SOLVERS
def test_validation_rows_lend_no_label(solver):
    data, gram = problem(4, 0, 600)
    folds = Folds.holding_out(np.arange(600) % 3 == 0)
    changed = replace(data, y=np.where(folds.validation[0], 100, data.y))
    first, second = (solver.cross_validate(gram, rows, folds, 10, SolverOptions()).values for rows in (data, changed))
    np.testing.assert_array_equal(first, second)
    assert np.std(first[:, 0] - data.y[folds.validation_rows]) < 0.5
    twins = [solver.fit(gram, rows, 10, SolverOptions(), folds).held_out_values for rows in (data, changed)]
    assert np.abs(twins[0] - first).mean() < 0.15
    assert np.abs(twins[1] - first).mean() < 0.5


def test_a_twin_that_leaves_out_the_latest_rows_leaves_the_model_centres_among_them():
    data, gram = problem(4, 0, 600)
    latest = np.arange(600) >= 480
    solution = Nystrom(NUMBERS, 90).fit(gram, data, 10, SolverOptions(), Folds.holding_out(latest))
    assert np.count_nonzero(solution.coefficients[latest]) > 8


@SOLVERS
def test_a_stop_ends_the_solve_at_its_next_tile(solver):
    data, gram = problem(5, 0, 900)
    stop = Stop()
    shown = []

    def show(doing):
        shown.append(doing)
        if doing.startswith("pass 1 "):
            stop.request()

    assert solver.fit(gram, data, 10, SolverOptions(stop=stop, show=show)).status == Status.STOPPED
    assert shown[-1].startswith("pass 1 ")


def test_a_late_stop_keeps_the_solution_on_fewer_centres():
    data, gram = problem(5, 0, 900)
    stop = Stop()
    options = SolverOptions(stop=stop, show=lambda doing: doing == "preparing 200 centres" and stop.request())
    solution = Nystrom(NUMBERS, 200).fit(gram, data, 10, options)
    assert (solution.status, solution.is_rough) == (Status.CONVERGED, True)
    assert np.count_nonzero(solution.coefficients) == 50
    assert np.std(values_of(solution, gram)[:, 0] - data.y) < 0.6


@SOLVERS
def test_a_kernel_that_overflows_is_reported(solver):
    data, _ = problem(6, 0)
    gram = gram_on(parse_kernel("poly(gamma=1000, degree=40)"), data.features)
    assert solver.fit(gram, data, 1, SolverOptions()).status == Status.NON_FINITE


def test_centres_take_the_hinge_loss_and_an_indefinite_kernel():
    data, _ = problem(7, 2, 900)
    gram = gram_on(parse_kernel("sigmoid(gamma=0.5, coef0=-1)"), data.features)
    solution = Nystrom(Formulation(np.ones(2)), 100).fit(gram, data, 1, SolverOptions())
    assert np.mean((values_of(solution, gram)[:, 0] > 0) == data.y) > 0.8


def test_each_member_of_a_blend_gets_its_share_of_the_time():
    data, _ = problem(9, 0, 900)
    blend = [Blended(KERNEL, C, 0.5) for C in (3, 10)]

    def dawdle(doing):
        if doing.endswith("on 200 centres"):
            time.sleep(0.5)

    with Stop(time.monotonic() + 2) as stop:
        fitted = fit_blend(data, Nystrom(NUMBERS, 200), blend, {}, SolverOptions(stop=stop, show=dawdle), None)
    assert fitted.statuses == [Status.CONVERGED] * 2
    assert fitted.is_rough


def test_a_pickled_part_has_only_its_own_rows():
    data, gram = problem(8, 0, 5000)
    rows = np.array([4000, 7, 2500])
    sent = pickle.dumps(gram.among(rows))
    assert len(sent) < 5000
    X = data.features.matrix[rows]
    np.testing.assert_allclose(pickle.loads(sent).matrix, KERNEL(X, X))
