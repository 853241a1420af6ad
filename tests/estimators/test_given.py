"""KernelSVC, KernelSVR and cross_val_decision against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.svm import SVC, SVR

from examples import documents, standardised
from kernevo import InputError, KernelSVC, KernelSVR, KernevoWarning, cross_val_decision, parse_kernel, read_table

SETTINGS = [{}, {"C": 30, "gamma": 0.01}, {"kernel": "linear", "C": 0.1}, {"kernel": "poly", "coef0": 1, "degree": 2}]


@pytest.mark.parametrize(
    "settings", [*SETTINGS, {"class_weight": "balanced"}, {"decision_function_shape": "ovo"}], ids=str
)
@pytest.mark.parametrize("name", ["breast_cancer", "wine"])
def test_classification(name, settings):
    X, y = standardised(name)
    weight = np.random.default_rng(0).uniform(0.2, 3, len(y[::2]))
    settings = {"gamma": 0.05, "tol": 1e-5, **settings}
    own, peer = (kind(**settings).fit(X[::2], y[::2], weight) for kind in (KernelSVC, SVC))
    if "class_weight" in settings:
        peer = SVC(**settings | {"class_weight": dict(enumerate(own.class_weight_))}).fit(X[::2], y[::2], weight)
    np.testing.assert_allclose(own.decision_function(X), peer.decision_function(X), atol=2e-3)
    np.testing.assert_array_equal(own.predict(X), peer.predict(X))
    for attribute in ("support_", "n_support_", "support_vectors_", "dual_coef_", "intercept_"):
        np.testing.assert_allclose(getattr(own, attribute), getattr(peer, attribute), atol=5e-3, err_msg=attribute)
    if settings.get("kernel") == "linear":
        np.testing.assert_allclose(own.coef_, peer.coef_, atol=2e-3)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_regression(settings):
    X, y = standardised("diabetes")
    own, peer = (kind(**settings).fit(X[::2], y[::2] / 50 + 1000) for kind in (KernelSVR, SVR))
    np.testing.assert_allclose(own.predict(X), peer.predict(X), atol=1e-2, rtol=0)


@pytest.mark.parametrize("name", ["breast_cancer", "wine"])
def test_out_of_fold_values(name):
    X, y = standardised(name)
    peer = cross_val_predict(SVC(C=3, gamma=0.05), X, y, method="decision_function")
    np.testing.assert_allclose(cross_val_decision("rbf(gamma=0.05)", X, y, C=3), peer, atol=5e-3)
    gram = parse_kernel("rbf(gamma=0.05)")(X, X)
    np.testing.assert_allclose(cross_val_decision("precomputed", gram, y, C=3), peer, atol=5e-3)


@given(st.lists(st.integers(0, 3), min_size=8, max_size=60), st.integers(2, 5))
def test_a_fold_count_means_scikit_learns_folds(labels, count):
    y = np.r_[labels, np.repeat(range(4), count)]
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    own, given_folds = (cross_val_decision("rbf()", X, y, cv=cv) for cv in (count, StratifiedKFold(count)))
    np.testing.assert_array_equal(own, given_folds)


def test_public_data(shared):
    X, y = read_table(shared / "paper" / "a1a.gz")
    peer = SVC().fit(X.toarray(), y).decision_function(X.toarray())
    np.testing.assert_allclose(KernelSVC().fit(X, y).decision_function(X), peer, atol=5e-3)


def test_precomputed():
    X, y = standardised("wine")
    gram = parse_kernel("laplace(gamma=0.1)")(X, X[::2])
    own, peer = (kind(kernel="precomputed").fit(gram[::2], y[::2]) for kind in (KernelSVC, SVC))
    np.testing.assert_allclose(own.decision_function(gram), peer.decision_function(gram), atol=3e-3)


def test_wide_sparse_rows_with_64_bit_indices():
    X, y = documents()
    long = sparse.csr_array((X.data, X.indices.astype("i8"), X.indptr.astype("i8")), X.shape)
    peer = SVC().fit(X.toarray(), y).decision_function(X.toarray())
    np.testing.assert_allclose(KernelSVC().fit(long, y).decision_function(long), peer, atol=3e-3)


def test_zero_weights_leave_rows_out():
    X, y = standardised("breast_cancer")
    kept = np.arange(len(y)) % 3 > 0
    weighted, cut = KernelSVC().fit(X, y, kept), KernelSVC().fit(X[kept], y[kept])
    np.testing.assert_allclose(weighted.decision_function(X), cut.decision_function(X), atol=1e-9)
    np.testing.assert_array_equal(weighted.support_, np.flatnonzero(kept)[cut.support_])


def test_hopeless_scale_ends_with_a_warning():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        KernelSVC("poly(gamma=1, degree=2)").fit([[1e5, 0.1], [1e5 + 1, 0.4]], [0, 1])


@pytest.mark.parametrize("formula", ["poly(gamma=4000, degree=7)", "exp(exp(SP(x, z)))"])
def test_overflow_is_a_clear_error(formula):
    with pytest.raises(InputError, match="overflow"):
        KernelSVC(formula).fit(*load_iris(return_X_y=True))


def test_a_steep_sigmoid_ends():
    X, y = load_iris(return_X_y=True)
    assert np.isfinite(KernelSVC("sigmoid(gamma=50, coef0=-1500)", C=100).fit(X, y).decision_function(X)).all()


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(
    "kind", [sparse.csr_matrix, sparse.csc_matrix, sparse.coo_matrix, sparse.lil_matrix, sparse.dok_array]
)
def test_wide_sparse_rows_of_any_format(kind, kernel):
    X, y = documents(60, 1100)
    dense = X.toarray()
    own = KernelSVC(kernel).fit(kind(X), y)
    truth = SVC(kernel=kernel).fit(dense, y).decision_function(dense)
    np.testing.assert_allclose(own.decision_function(kind(X)), truth, atol=3e-3)
    np.testing.assert_allclose(own.decision_function(dense), truth, atol=3e-3)
    values = KernelSVR(kernel).fit(kind(X), y).predict(kind(X))
    np.testing.assert_allclose(values, SVR(kernel=kernel).fit(dense, y).predict(dense), atol=3e-3)
    out_of_fold = cross_val_predict(SVC(kernel=kernel), dense, y, method="decision_function")
    np.testing.assert_allclose(cross_val_decision(kernel, kind(X), y), out_of_fold, atol=5e-3)


@pytest.mark.parametrize("formula", ["laplace(view=standard)", "tanimoto() + additive(gamma=0.1)"])
def test_a_csr_matrix_with_repeated_and_unsorted_entries(formula):
    X, y = documents(60, 1100)
    order = np.lexsort([-X.indices, np.repeat(np.arange(60), np.diff(X.indptr))]).repeat(2)
    halves = sparse.csr_matrix((X.data[order] / 2, X.indices[order], 2 * X.indptr), X.shape)
    own, tidy = (KernelSVC(formula).fit(rows, y).decision_function(rows) for rows in (halves, X))
    np.testing.assert_allclose(own, tidy, atol=1e-9)
    assert halves.nnz == 2 * X.nnz


@pytest.mark.parametrize(("kind", "peer"), [(KernelSVC, SVC), (KernelSVR, SVR)])
def test_a_sparse_fit_has_sparse_slopes_and_dual_coefficients(kind, peer):
    X, y = standardised("wine")
    X = sparse.csr_matrix(X)
    own, peer = (make(kernel="linear", C=0.05, tol=1e-5).fit(X, y) for make in (kind, peer))
    np.testing.assert_allclose(own.coef_.toarray(), peer.coef_.toarray(), atol=2e-3)
    np.testing.assert_allclose(own.dual_coef_.toarray(), peer.dual_coef_.toarray(), atol=2e-3)


@pytest.mark.parametrize(("kind", "peer"), [(KernelSVC, SVC), (KernelSVR, SVR)])
def test_all_of_scikit_learns_parameters(kind, peer):
    X, y = standardised("wine")
    peer = peer(shrinking=False, cache_size=0.01).fit(X, y)
    np.testing.assert_allclose(kind(**peer.get_params()).fit(X, y).predict(X), peer.predict(X), atol=3e-3)


def test_probabilities_are_refused_with_a_way_that_works():
    X, y = standardised("wine")
    with pytest.raises(InputError, match="CalibratedClassifierCV"):
        KernelSVC(probability=True).fit(X, y)
    own, peer = (CalibratedClassifierCV(kind(), ensemble=False).fit(X, y) for kind in (KernelSVC, SVC))
    np.testing.assert_allclose(own.predict_proba(X), peer.predict_proba(X), atol=5e-3)


def test_a_hard_margin():
    X, y = standardised("wine")
    X, y = np.r_[X, X[:30]], np.r_[y, y[:30]]
    hard = SVC(C=np.inf, gamma=0.1)
    own = KernelSVC(C=np.inf, gamma=0.1).fit(X, y)
    np.testing.assert_allclose(own.decision_function(X), hard.fit(X, y).decision_function(X), atol=3e-3)
    out_of_fold = cross_val_predict(hard, X, y, method="decision_function")
    np.testing.assert_allclose(cross_val_decision("rbf(gamma=0.1)", X, y, C=np.inf), out_of_fold, atol=5e-3)
    np.testing.assert_allclose(KernelSVR(C=np.inf).fit(X, y).predict(X), y, atol=0.102)


def shared_letters(words, others):
    return np.array([[len(set(word) & set(other)) for other in others] for word in words])


def test_a_function_gets_the_rows_as_they_are():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefgh"), 4)) for _ in range(60)]
    y = np.array(["a" in word or "b" in word for word in words], int)
    gram = shared_letters(words, words)
    peer = SVC(kernel="precomputed")
    own = KernelSVC(shared_letters).fit(words, y).decision_function(words[:9])
    np.testing.assert_allclose(own, peer.fit(gram, y).decision_function(gram[:9]), atol=3e-3)
    values = KernelSVR(shared_letters).fit(words, y).predict(words)
    np.testing.assert_allclose(values, SVR(kernel="precomputed").fit(gram, y).predict(gram), atol=5e-3)
    out_of_fold = cross_val_predict(peer, gram, y, method="decision_function")
    np.testing.assert_allclose(cross_val_decision(shared_letters, words, y), out_of_fold, atol=5e-3)
    with pytest.raises(InputError, match="each pair of rows"):
        KernelSVC(lambda a, b: 1.0).fit(words, y)


def test_a_class_without_weight_is_named():
    X, y = standardised("wine")
    with pytest.warns(KernevoWarning, match="class '1' has a sample_weight of 0"):
        model = KernelSVC().fit(X, y, y != 1)
    assert model.classes_.tolist() == [0, 2]
