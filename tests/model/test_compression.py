import pickle
import zipfile
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from examples import TASKS, customers, documents, estimator, given, onnx_outputs, reviews
from kernevo import InputError, KernevoWarning, load
from kernevo.analysis.compression.distilling import compressed
from kernevo.data.features import dense


def compress(model, centres):
    with pytest.warns(KernevoWarning, match=r"Compressed from \d+ support vectors to \d+ synthetic centre.* moved by"):
        return model.compress(centres)


@cache
def small(task):
    return compress(given(task), 60)


def distance_to_training(model, X):
    """The least, over all centres, in the encoded columns and the levels' codes."""
    sides = [model.model_.expansion.support, model.model_.encoder(model.model_.table(X))]
    return cdist(*(np.c_[dense(side.matrix), *side.keys] for side in sides)).min()


@pytest.mark.parametrize("task", TASKS)
def test_a_compressed_model_keeps_all_but_its_neighbours(task, tmp_path):
    full = given(task)
    small(task).save(tmp_path / "small.kev")
    model = load(tmp_path / "small.kev")
    X, y = customers(1000, task, seed=1)
    output = "predict" if task == "regression" else "predict_proba"
    outputs = getattr(model, output)(X)
    moves = np.abs(outputs - getattr(full, output)(X)).reshape(1000, -1).max(axis=1)
    assert moves.mean() < (0.6 if task == "regression" else 0.025)
    assert moves.mean() == pytest.approx(model.compression.movement.mean, rel=0.6)
    np.testing.assert_allclose(onnx_outputs(model, X, tmp_path)[-1], outputs, rtol=1e-5, atol=1e-9)

    if task == "regression":
        lower, upper = model.predict_interval(X).T
        assert 0.85 < np.mean((lower <= y) & (y <= upper)) < 0.95
    else:
        assert model.predict_set(X)[y[:, None] == model.classes_].mean() > 0.87
    assert np.corrcoef(model.explain(X[:9]).values.ravel(), full.explain(X[:9]).values.ravel())[0, 1] > 0.95
    assert model.drift(X) == full.drift(X)
    np.testing.assert_array_equal(model.feature_importances_, full.feature_importances_)
    assert [term.as_dict() for term in model.terms_] == [term.as_dict() for term in full.terms_]
    with pytest.raises(InputError, match="holds no training rows"):
        model.neighbours(X)


def test_no_centre_is_a_training_row_and_nothing_else_holds_one(tmp_path):
    model, X = small("regression"), customers()[0]
    assert distance_to_training(model, X) > 0.05
    model.save(tmp_path / "small.kev")
    with zipfile.ZipFile(tmp_path / "small.kev") as archive:
        contents = pickle.dumps(model) + b"".join(map(archive.read, archive.namelist()))
    rows = model.model_.encoder(model.model_.table(X)).matrix
    assert not any(row[:2].tobytes() in contents for row in rows[~X.income.isna()])


@pytest.mark.filterwarnings("ignore:.*are copies", "ignore:.*are pooled as one", "ignore:The compressed model follows")
@pytest.mark.parametrize("table", ["grid", "categories", "rare levels", "sparse", "constant"])
def test_no_centre_is_a_training_row_where_rows_repeat_or_lie_on_a_grid(table):
    X, kernel = {
        "grid": (np.array(list(product(range(9), repeat=2)) * 2, float), "rbf()"),
        "categories": (pd.DataFrame(list(product("abc", "de", "fgh")) * 6, columns=list("pqr")), "match() + rbf()"),
        "rare levels": (pd.DataFrame({"town": [f"t{code}" for code in range(90)] * 3}), "match(town)"),
        "constant": (np.random.default_rng(0).random((60, 2)), "1"),
        "sparse": (documents(60, 1100)[0], "rbf(gamma=0.1)"),
    }[table]
    y = np.random.default_rng(0).normal(size=X.shape[0])
    model = compress(estimator("regression", kernel=kernel, C=1).fit(X, y), 256)
    assert distance_to_training(model, X) > 1e-3
    assert 1 <= len(model.model_.expansion.support) <= {"grid": 27, "categories": 6, "rare levels": 30}.get(table, 20)


def test_refusals():
    texts, is_liked = reviews(40)
    with pytest.raises(InputError, match="no string lies between others"):
        estimator(kernel="words(column1)", C=1, column_types={0: "text"}).fit(texts, is_liked).compress()
    for centres in (0, 2.5, 10**6, True):
        with pytest.raises(InputError, match="a whole number from 1 to 2,048"):
            given("binary").compress(centres)
    with pytest.raises(InputError, match="compressed already"):
        small("binary").compress()


def test_a_centres_cells_do_not_tell_which_of_its_rows_had_which_level():
    """With one weight for each row, the flags of all categories would take the same few values."""
    model = small("regression")
    flags = model.model_.expansion.support.matrix[:, len(model.model_.encoder.kept) :]
    lone_shares = [row[(row > 0.249) & (row < 0.42)].round(9) for row in flags]
    assert max(map(len, lone_shares)) > 2
    assert all(len(set(shares)) == len(shares) for shares in lone_shares)


def test_a_model_with_few_support_vectors_gets_further_centres():
    X = np.random.default_rng(1).normal(size=(1200, 3))
    y = X[:, 0] > 0
    X[:, 0] += 4 * y
    full = estimator(kernel="rbf(gamma=0.05)", C=100).fit(X[:200], y[:200])
    model = compress(full, 256)
    assert len(full.model_.expansion.support) < len(model.model_.expansion.support) <= 200 // 3
    assert model.score(X, y) > 0.995
    assert distance_to_training(model, X[:200]) > 0.01


def test_a_poor_compression_is_warned_of():
    with pytest.warns(KernevoWarning, match="follows the full one poorly"):
        compressed(given("regression").model_, 1)
