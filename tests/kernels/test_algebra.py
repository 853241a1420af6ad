"""Arithmetic on kernels is arithmetic on their Gram matrices, whatever they have learned and however many they are."""

import copy
import math
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC, SVR

from examples import customers
from kernevo import EvolvedSVC, EvolvedSVR, InputError, KernelSVC, KernelSVR, cross_val_decision, load, parse_kernel
from kernevo.kernels import expression
from kernevo.kernels.atoms import RBF, Atom

X = np.random.default_rng(0).normal(size=(60, 3))
y = X[:, 0] + X[:, 1] > 0
ARITHMETIC = {
    "sum": lambda a, b: a + b,
    "product": lambda a, b: a * b,
    "powers": lambda a, b: (a**2 + 0.5 * b) ** 2,
    "from a number": lambda a, b: 1 - a + 2 / b,
    "signs": lambda a, b: -a - (-b) * +a,
    "quotients": lambda a, b: a / b * a / 3 / b,
    "built-in sum": lambda a, b: sum([a, b, a]),
    "NumPy's numbers": lambda a, b: np.float64(2) - a / np.float32(2) + np.int64(3) / b,
}


def two_fits():
    recipe = parse_kernel("rbf(gamma=0.3, metric=weights)")
    return recipe.fit(X, X[:, 0] > 0), recipe.fit(X, X[:, 1] > 0)


@pytest.mark.parametrize("name", ARITHMETIC)
def test_fits_of_one_recipe_stay_apart(name):
    a, b = two_fits()
    kernel = ARITHMETIC[name](a, b)
    truth = ARITHMETIC[name](a(X), b(X))
    for twin in (kernel, pickle.loads(pickle.dumps(kernel)), copy.deepcopy(kernel)):
        np.testing.assert_allclose(twin(X, X), truth, rtol=1e-9, atol=1e-12)
    assert parse_kernel(str(kernel)) == kernel


def test_the_engine_keeps_fits_apart():
    a, b = two_fits()
    gram = a(X) + b(X)
    svm = pickle.loads(pickle.dumps(clone(KernelSVC(a + b)).fit(X, y)))
    peer = SVC(kernel="precomputed")
    np.testing.assert_allclose(svm.decision_function(X), peer.fit(gram, y).decision_function(gram), atol=5e-3)
    out_of_fold = cross_val_predict(peer, gram, y, method="decision_function")
    np.testing.assert_allclose(cross_val_decision(a + b, X, y), out_of_fold, atol=5e-3)


def test_a_recipe_does_not_borrow_from_a_fit_beside_it():
    a, _ = two_fits()
    recipe = parse_kernel(str(a))
    with pytest.raises(InputError, match="not fitted"):
        (a + recipe)(X)
    labels = X[:, 2] > 0
    learned = recipe.fit(X, labels)(X)
    np.testing.assert_allclose(KernelSVC(a + recipe).fit(X, labels).kernel_(X), a(X) + learned)
    np.testing.assert_allclose((a + recipe).fit(X, labels)(X), 2 * learned)


def test_a_models_kernel_takes_raw_rows(tmp_path):
    raw = X * [100, 1, 0.01] + [500, 0, 3]
    target = np.sin(X[:, 0]) + X[:, 2]
    model = EvolvedSVR(kernel="rbf(gamma=0.2)", C=1).fit(raw, target)
    model.save(tmp_path / "m.kev")
    truth = rbf_kernel(X / X.std(axis=0), gamma=0.2)
    loaded = load(tmp_path / "m.kev")
    kernels = [model.kernel_, loaded.kernel_, model.ensemble_[0].kernel, loaded.ensemble_[0].kernel]
    for gram in [*kernels, model.gram, pickle.loads(pickle.dumps(model.kernel_))]:
        np.testing.assert_allclose(gram(raw[:7], raw), truth[:7], atol=1e-9)
    mixed = 2 * model.kernel_ + parse_kernel("rbf(gamma=0.2)")
    np.testing.assert_allclose(mixed(raw), 2 * truth + rbf_kernel(raw, gamma=0.2), atol=1e-9)
    peer = SVR(kernel="precomputed").fit(truth, target).predict(truth)
    for kind in (SVR, KernelSVR):
        np.testing.assert_allclose(kind(kernel=model.kernel_).fit(raw, target).predict(raw), peer, atol=5e-3)


def test_kernels_of_two_models_each_read_the_table_their_own_way():
    table, labels = customers(120)
    first = EvolvedSVC(kernel="laplace(view=rank) + 0.1 * linear()", C=1).fit(table, labels)
    second = EvolvedSVC(kernel="laplace(view=rank)", C=1).fit(table[["plan", "age"]][:80], labels[:80])
    kernel = first.kernel_ * second.kernel_
    gram = first.gram(table) * second.gram(table)
    np.testing.assert_allclose(kernel(table, table), gram, atol=1e-9)
    out_of_fold = cross_val_predict(SVC(kernel="precomputed"), gram, labels, method="decision_function")
    np.testing.assert_allclose(cross_val_decision(kernel, table, labels), out_of_fold, atol=5e-3)
    again = EvolvedSVC(kernel=first.kernel_, C=1).fit(table, labels)
    np.testing.assert_allclose(again.gram(table), first.gram(table))


def test_a_pickled_kernel_holds_no_rows():
    rows = np.random.default_rng(0).normal(size=(1000, 10))
    model = EvolvedSVR(kernel="rbf(view=standard)", C=1).fit(rows, rows[:, 0])
    assert len(pickle.dumps(model.kernel_)) < rows.nbytes / 10


@pytest.mark.parametrize("symbols", ["+", "+-", "*", "*/"])
def test_more_operands_than_python_can_recurse_through(symbols):
    gammas = np.arange(1, 1202) / 1e6
    signs = [symbols[0], *(symbols[k % len(symbols)] for k in range(1200))]
    kernel = parse_kernel("".join(f"{sign}rbf(gamma={gamma})" for sign, gamma in zip(signs, gammas, strict=True))[1:])
    directions = np.array([-1 if sign in "-/" else 1 for sign in signs])
    if "+" in symbols:
        truth = sum(way * rbf_kernel(X[:3]) ** (3 * gamma) for way, gamma in zip(directions, gammas, strict=True))
    else:
        truth = rbf_kernel(X[:3], gamma=1) ** (directions @ gammas)
    twin = pickle.loads(pickle.dumps(parse_kernel(str(kernel))))
    np.testing.assert_allclose(twin(X[:3]), truth, rtol=1e-8)
    assert kernel.latex().count("exp") == kernel.size == 1201


@pytest.mark.parametrize("join", [sum, math.prod])
def test_a_long_formula_is_fitted_saved_reported_and_exported(join, tmp_path):
    kernel = join(parse_kernel(f"rbf(gamma={k / 1e5})") for k in range(1, 301))
    model = EvolvedSVC(kernel=kernel, C=1).fit(X, y)
    assert model.score(X, y) > 0.9
    model.save(tmp_path / "m.kev")
    np.testing.assert_array_equal(load(tmp_path / "m.kev").decision_function(X), model.decision_function(X))
    model.to_onnx(tmp_path / "m.onnx")
    model.report(tmp_path / "m.html")
    assert (tmp_path / "m.html").read_text().count("<math") >= 300


def test_a_formula_that_could_not_be_read_back_is_refused():
    with pytest.raises(InputError, match="written out"):
        EvolvedSVC(kernel="+".join(["poly()"] * 4000), C=1).fit(X, y)
    kernel = parse_kernel("rbf()")
    for _ in range(119):
        kernel = 1 + kernel
    np.testing.assert_allclose(pickle.loads(pickle.dumps(parse_kernel(str(kernel))))(X[:1]), 120)
    with pytest.raises(InputError, match="deeper"):
        1 + kernel


@pytest.mark.usefixtures("own_kernel_names")
def test_a_subclass_has_a_name_of_its_own():
    class Doubled(RBF):
        def _expression(self):
            return 2 * super()._expression()

    np.testing.assert_allclose(parse_kernel("rbf(gamma=0.5)")(X), rbf_kernel(X, gamma=0.5))
    np.testing.assert_allclose(parse_kernel(str(Doubled(0.5)))(X), 2 * rbf_kernel(X, gamma=0.5))


def scaled_dot_product(called, scale):
    @dataclass(frozen=True, eq=False, repr=False)
    class Scaled(Atom):
        name = called

        def _expression(self):
            return scale * expression.dot(self.space)


@pytest.mark.usefixtures("own_kernel_names")
def test_a_class_may_be_defined_again():
    for scale in (2, 3):
        scaled_dot_product("scaled", scale)
        np.testing.assert_allclose(parse_kernel("scaled()")(X), scale * X @ X.T)


@pytest.mark.parametrize("name", ["rbf", "linear", "exp", "SP", "x", "precomputed", "two words", "2nd", ""])
def test_names_that_no_class_can_take(name):
    with pytest.raises(InputError, match="name"):
        scaled_dot_product(name, 2)
