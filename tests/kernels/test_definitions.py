"""Each kernel against its formula, written out for one pair of rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.svm import SVC

from examples import program_on, standardised
from kernevo import InputError, parse_kernel
from kernevo.kernels import Constant, Operation
from kernevo.kernels.atoms import ATOMS
from kernevo.kernels.column_loops import exponentials
from kernevo.kernels.interpolation import interpolated
from kernevo.kernels.mercer import is_psd_by_construction, mercer_fault
from kernevo.kernels.series_atoms import Fixed
from kernevo.kernels.string_atoms import StringAtom
from kernevo.kernels.trees import Function, Row
from kernevo.strategies import GeneticKernel, TreeGP

norm = np.linalg.norm
FORMULAS = {
    "linear()": lambda x, z: x @ z,
    "poly(gamma=0.3, coef0=1, degree=3)": lambda x, z: (0.3 * x @ z + 1) ** 3,
    "rbf(gamma=0.2)": lambda x, z: np.exp(-0.2 * norm(x - z) ** 2),
    "laplace(gamma=0.2)": lambda x, z: np.exp(-0.2 * norm(x - z, 1)),
    "laplace(gamma=0.2, p=2)": lambda x, z: np.exp(-0.2 * norm(x - z)),
    "matern(gamma=0.7)": lambda x, z: (1 + 0.7 * norm(x - z)) * np.exp(-0.7 * norm(x - z)),
    "sigmoid(gamma=0.1, coef0=-0.5)": lambda x, z: np.tanh(0.1 * x @ z - 0.5),
    "imq(b=1.5)": lambda x, z: 1 / np.sqrt(norm(x - z) ** 2 + 2.25),
    "anova(gamma=0.5, degree=2)": lambda x, z: np.exp(-0.5 * (x - z) ** 2).sum() ** 2,
    "additive(gamma=0.5)": lambda x, z: np.exp(-0.5 * abs(x - z)).sum(),
    "periodic(column1, column3, period=1.7, gamma=0.5)": lambda x, z: np.exp(
        -0.5 * (np.sin(np.pi * (x - z)[[0, 2]] / 1.7) ** 2).sum()
    ),
    "rbf(column2, column7) * linear(column10)": lambda x, z: np.exp(-(norm((x - z)[[1, 6]]) ** 2)) * x[9] * z[9],
    "match(column7, column1, column10, gamma=0.4, scales=(1, 3, 0.5))": lambda x, z: np.exp(
        -0.4 * (x != z)[[6, 0, 9]] @ [1, 3, 0.5]
    ),
    "tanimoto()": lambda x, z: x @ z / (x @ x + z @ z - x @ z) if x.any() or z.any() else 1,
    "0.7 * rbf(gamma=0.1) ** 2 + 2 * linear() * imq()": lambda x, z: (
        0.7 * np.exp(-0.2 * norm(x - z) ** 2) + 2 * (x @ z) / np.sqrt(norm(x - z) ** 2 + 1)
    ),
    "GN(z, x - z) * GN(x, z - x)": lambda x, z: np.exp(-0.01 * (norm(2 * z - x) ** 2 + norm(2 * x - z) ** 2)),
    "SP(z, x * (z + x))": lambda x, z: z @ (x * (z + x)),
    "SP(x * GN(x, z), z)": lambda x, z: np.exp(-0.01 * norm(x - z) ** 2) * (x @ z),
}


def rows(kind):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(37, 5)), rng.random((37, 4)) < 0.3, np.where(rng.random(37) < 0.8, 2.5, -1)]
    if kind == "binary":
        X = (X > 0.5).astype(float)
    if kind == "sparse":
        X = np.c_[X * (rng.random(X.shape) < 0.5), np.zeros((37, 1100))]
    X[0], X[1] = 0, X[2]
    return X


def compiled_gram(kernel, X):
    program = program_on(kernel, X)
    return program.scale * program.rows(np.arange(X.shape[0])).astype(float)


def test_every_base_kernel_has_an_oracle():
    """Those on strings have theirs in test_string_kernels.py, and those for series in test_blockwise.py."""
    on_numbers = {name for name, kind in ATOMS.items() if not issubclass(kind, StringAtom | Fixed)}
    assert on_numbers <= {formula.partition("(")[0] for formula in FORMULAS}


@pytest.mark.parametrize("kind", ["mixed", "binary", "sparse"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_both_paths_match_the_formula(formula, kind):
    X, kernel = rows(kind), parse_kernel(formula)
    truth = np.array([[FORMULAS[formula](x, z) for z in X] for x in X])
    X = sparse.csr_array(X) if kind == "sparse" else X
    np.testing.assert_allclose(kernel(X, X), truth, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(kernel(X[2:3], X), truth[2:3], rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(compiled_gram(kernel, X), truth, atol=3e-4 * abs(truth).max())


def by_hand(node, x, z):
    if isinstance(node, Row | Constant):
        return node.value if isinstance(node, Constant) else {"x": x, "z": z}[node.name]
    u, *rest = [by_hand(child, x, z) for child in node.children]
    if isinstance(node, Operation):
        for symbol, v in zip(node.symbols, rest, strict=True):
            u = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}[symbol](u, v)
        return u
    if isinstance(node, Function):
        return getattr(np, node.name)(u)
    total = (u * rest[0] if node.name == "SP" else (u - rest[0]) ** 2) + 0 * x * z
    return np.exp(-node.gamma * total.sum(-1, keepdims=True)) if node.name == "GN" else total.sum(-1, keepdims=True)


@pytest.mark.parametrize("kind", ["mixed", "binary"])
@pytest.mark.parametrize("method", [TreeGP(), GeneticKernel()], ids=["gp", "gk"])
def test_random_trees_match_their_definition(method, kind):
    X, rng, compared = rows(kind) / 2, np.random.default_rng(0), 0
    for _ in range(150):
        tree = method.express(method.grow(rng, 5))
        assert parse_kernel(str(tree)) == tree
        with np.errstate(all="ignore"):
            pairs = [X[:, None] + noise * rng.normal(size=(37, 37, 10)) for noise in (0, 1e-6)]
            truth, nearby = (np.broadcast_to(by_hand(tree, x, X[None]), (37, 37, 1))[..., 0] for x in pairs)
            # Where a nudge the size of float32's rounding moves the value, no float32 can match it.
            is_stable = abs(nearby - truth).max() < 1e-4 * abs(truth).max() < 1e20
        if is_stable:
            compared += 1
            np.testing.assert_allclose(tree(X, X), truth, atol=1e-9 * abs(truth).max(), err_msg=str(tree))
            np.testing.assert_allclose(compiled_gram(tree, X), truth, atol=1e-3 * abs(truth).max(), err_msg=str(tree))
    assert compared > 50


@given(st.floats(1e3, 1e9))
def test_distances_keep_their_digits_far_from_the_origin(offset):
    X, kernel = rows("mixed")[:, :5], parse_kernel("rbf(gamma=0.3) + laplace(gamma=0.3) + anova()")
    np.testing.assert_allclose(kernel(X + offset, X + offset), kernel(X, X), atol=1e-5)
    np.testing.assert_allclose(compiled_gram(kernel, X + offset), kernel(X, X), atol=1e-4)


def test_few_valued_columns_come_from_a_table():
    X = np.random.default_rng(0).normal(size=(2100, 3)).round(2) * [1, 100, 1] // [0.5, 1, 0.2] / 20
    kernel = parse_kernel("anova(gamma=0.5) + SP(x * x, z - x)")
    program = program_on(kernel, X)
    assert [leaf.record["table_count"] for leaf in program.leaves] == [2, 2]
    np.testing.assert_allclose(program.scale * program.rows(np.arange(50)), kernel(X[:50], X), rtol=1e-4, atol=1e-3)


def test_large_jobs_agree_with_small_ones():
    X, kernel = (
        np.random.default_rng(0).normal(size=(700, 7)),
        parse_kernel("laplace(gamma=0.2) + additive() * matern()"),
    )
    np.testing.assert_allclose(kernel(X, X)[:3], kernel(X[:3], X), rtol=1e-12)


def test_the_compiled_exponential():
    values = np.r_[np.linspace(-590, 700, 9999), np.nan, np.inf, -np.inf, 800, 0]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(exponentials(values, 1.0, False), np.exp(values), rtol=1e-13)
        np.testing.assert_allclose(exponentials(values, -2.0, True), np.exp(-2 * np.sqrt(values)), rtol=1e-13)


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=70), st.lists(st.floats() | st.integers(-10, 10), min_size=1))
def test_the_compiled_interpolation(knots, values):
    """A rank view repeats its last knot."""
    knots = np.unique(knots).take(np.arange(len(knots)), mode="clip")
    expected = np.where(np.isnan(values), np.nan, np.interp(values, knots, np.sin(knots)))
    np.testing.assert_allclose(interpolated(np.array(values), knots, np.sin(knots)), expected, atol=1e-14)


@pytest.mark.parametrize("exponent", [*range(14), -1, -5, 27])
@pytest.mark.parametrize("base", ["(0.2 * linear() + 1.5 + rbf())", "rbf(gamma=0.1)", "(rbf() * laplace(gamma=0.1))"])
def test_whole_powers(base, exponent):
    X = np.random.default_rng(0).uniform(size=(20, 2))
    power = parse_kernel(base)(X, X) ** exponent
    for other in ("matern()", "rbf(gamma=2)"):
        values = parse_kernel(other)(X, X)
        for sign, expected in {"+": values + power, "*": values * power}.items():
            kernel = parse_kernel(f"{other} {sign} {base} ** {exponent}")
            np.testing.assert_allclose(compiled_gram(kernel, X), expected, rtol=1e-4)


@pytest.mark.parametrize("formula", FORMULAS)
def test_long_rows_are_made_a_window_at_a_time(formula, monkeypatch):
    X = np.tile(rows("mixed"), (6, 1)) * np.repeat([1, 1, -1, 1, 1, 1], 37)[:, None]
    whole = compiled_gram(parse_kernel(formula), X)
    monkeypatch.setattr("kernevo.svm.program._WINDOW", 64)
    np.testing.assert_array_equal(compiled_gram(parse_kernel(formula), X), whole)


def test_scikit_learn_takes_a_kernel():
    X, y = standardised("wine")
    own, peer = SVC(kernel=parse_kernel("rbf(gamma=0.1)")).fit(X, y), SVC(gamma=0.1).fit(X, y)
    np.testing.assert_allclose(own.decision_function(X), peer.decision_function(X), atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "fault"),
    [
        ("GN(z, x - z) * GN(x, z - x)", None),
        ("GN(x, z) + SP(z, x)", None),
        ("SP(z, x * (z + x))", "indefinite"),
        ("EN(x, z)", "indefinite"),
        ("SP(x, x)", "asymmetric"),
        ("log(EN(x, z))", "non_finite"),
    ],
)
def test_mercer(formula, fault):
    kernel, X = parse_kernel(formula), rows("mixed")
    assert mercer_fault(kernel(X, X)) == fault
    assert not (fault and is_psd_by_construction(kernel.expression))


@pytest.mark.parametrize("metric", ["weights", "warps", "linear"])
def test_a_learned_metric_finds_the_column_that_matters(metric):
    X = np.random.default_rng(0).normal(size=(300, 8))
    recipe = parse_kernel(f"rbf(view=rank, metric={metric})")
    with pytest.raises(InputError, match="not fitted"):
        recipe(X, X)
    similarity = recipe.fit(X, abs(X[:, 3]) > 0.7)(np.zeros((1, 8)), np.eye(8))[0]
    assert similarity[3] < 0.8 * np.delete(similarity, 3).min()


def test_a_warp_keeps_the_order_and_stretches_where_the_target_changes():
    X = np.random.default_rng(0).uniform(size=(400, 2))
    warped = parse_kernel("laplace(p=1, view=rank, metric=warps)").fit(X, X[:, 0] > 0.8)
    along = np.c_[np.linspace(0, 1, 11), np.full(11, 0.5)]
    steps = np.diff(-np.log(warped(along[:1], along)[0]))
    assert (steps > 0).all()
    assert steps[7:9].mean() > 3 * steps[:5].mean()


def test_warps_need_ranks():
    with pytest.raises(InputError, match="view=rank"):
        parse_kernel("rbf(view=standard, metric=warps)")


def test_ranks_ignore_skew():
    X, recipe = np.random.default_rng(0).normal(size=(50, 3)), parse_kernel("laplace(view=rank)")
    np.testing.assert_allclose(recipe.fit(X)(X), recipe.fit(np.exp(3 * X))(np.exp(3 * X)), atol=1e-9)


@pytest.mark.parametrize("kind", ["mixed", "sparse"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_a_window_of_columns_is_that_part_of_the_whole_rows(formula, kind):
    X = np.tile(rows(kind), (6, 1)) * np.repeat([1, 1, -1, 1, 1, 1], 37)[:, None]
    program = program_on(parse_kernel(formula), sparse.csr_array(X) if kind == "sparse" else X)
    whole = program.rows(np.arange(len(X)))
    for columns in (range(64), range(64, 160), range(128, len(X))):
        block = np.full((100, 112), np.nan, np.float32)
        program.fill(block, range(100, 200), columns)
        np.testing.assert_allclose(block[:, : len(columns)], whole[100:200, columns], rtol=1e-5)
