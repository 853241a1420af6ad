import datetime
import io
import json
import os
import re
import tempfile
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from examples import QUICK, TASKS, customers, documents, estimator, onnx_outputs, standardised
from kernevo import InputError, KernevoWarning, limits, load
from kernevo.kernels.atoms import ATOMS, RBF

pytestmark = pytest.mark.filterwarnings("ignore:Categories not seen in training")  # the new rows have one
GOLDEN = Path(__file__).parent / "golden"


@cache
def fitted(task, method):
    return estimator(task, method).fit(*customers(150, task))


def new_rows():
    X = customers(40, seed=1)[0]
    X.loc[0, ["age", "plan", "joined"]] = None
    X.loc[1, "region"] = "unheard of"
    return X


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("method", QUICK)
def test_a_model_predicts_the_same_loaded_alone_and_from_onnx(method, task, tmp_path):
    model, X = fitted(task, method), new_rows()
    model.save(tmp_path / "model.kev")
    loaded = load(tmp_path / "model.kev")
    output = "predict" if task == "regression" else "predict_proba"
    expected = getattr(model, output)(X)
    np.testing.assert_array_equal(getattr(loaded, output)(X), expected)
    assert (loaded.kernel_, loaded.ensemble_) == (model.kernel_, model.ensemble_)
    np.testing.assert_allclose(
        np.concatenate([getattr(loaded, output)(X[k : k + 1]) for k in range(6)]), expected[:6], atol=1e-9
    )
    outputs = onnx_outputs(loaded, X, tmp_path)
    np.testing.assert_allclose(outputs[-1], expected, rtol=1e-5, atol=1e-12)
    assert task == "regression" or outputs[0].tolist() == model.predict(X).tolist() == loaded.predict(X).tolist()


@pytest.mark.parametrize("rows", ["dense", "sparse"])
@pytest.mark.parametrize(
    "formula",
    [
        "tanimoto() + laplace(gamma=0.1, p=2)",
        "anova(gamma=0.1) + 0.1 * laplace()",
        "cos(0.1 * EN(x, z)) + SP(x * GN(x, z), z)",
    ],
)
def test_matrices_and_every_operation(formula, rows, tmp_path):
    X, y = documents(40, 1100) if rows == "sparse" else standardised("iris")
    model = estimator(kernel=formula, C=1, scoring="g_mean").fit(X, y == 1)
    model.save(tmp_path / "model.kev")
    np.testing.assert_array_equal(load(tmp_path / "model.kev").decision_function(X), model.decision_function(X))
    labels, probabilities = onnx_outputs(model, X.toarray() if rows == "sparse" else X, tmp_path)
    np.testing.assert_allclose(probabilities, model.predict_proba(X), rtol=1e-5)
    assert (labels.dtype, labels.tolist()) == (bool, model.predict(X).tolist())


@pytest.mark.parametrize("task", TASKS)
def test_files_of_format_version_1_still_predict(task):
    golden = json.loads((GOLDEN / "version-1.json").read_text())
    model, X = load(GOLDEN / f"version-1-{task}.kev"), pd.DataFrame(golden["rows"])
    np.testing.assert_allclose(
        model.predict(X) if task == "regression" else model.predict_proba(X), golden[task], rtol=1e-9
    )
    assert task == "regression" or model.predict(X).tolist() == golden[f"{task} labels"]


def test_a_version_1_model_of_a_workbooks_times_still_knows_them():
    """The release fitted it on a workbook of times of day, with the hour as the target."""
    times = pd.DataFrame({"at": [datetime.time(6), datetime.time(17, 30)]})
    np.testing.assert_allclose(load(GOLDEN / "version-1-times.kev").predict(times), [6, 17.5], atol=0.2)


def test_a_checkpoint_of_format_version_1_seeds_the_search(tmp_path):
    rows = pd.DataFrame(json.loads((GOLDEN / "version-1.json").read_text())["rows"])
    (tmp_path / "run").write_bytes((GOLDEN / "version-1.checkpoint").read_bytes())
    with pytest.warns(KernevoWarning, match="best kernels seed a new search"):
        seeded = estimator(method="grid", checkpoint=tmp_path / "run").fit(rows, rows.age > 50)
    stored = json.loads(parts(GOLDEN / "version-1.checkpoint")["kernevo.json"])["verdicts"]
    assert seeded.history_[0]["kernel"] == max(stored, key=lambda verdict: verdict[3])[0]


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    fitted("regression", "grid").save(tmp_path / "model.kev")
    old = (tmp_path / "model.kev").read_bytes()
    monkeypatch.setattr(os, "fsync", lambda _: open(tmp_path))  # noqa: SIM115
    with pytest.raises(IsADirectoryError):
        fitted("binary", "grid").save(tmp_path / "model.kev")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model.kev": old}


def parts(file=GOLDEN / "version-1-multiclass.kev"):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def pickled_array():
    stream = io.BytesIO()
    np.save(stream, np.array([{}], dtype=object))
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: packed(parts())[:900], "damaged or cut short"),
        (lambda: b"age,plan\n", "not a kernevo model"),
        (lambda: packed({"other.txt": ""}), "not a kernevo model"),
        (lambda: packed({"kernevo.json": '{"format": "kernevo model", "format_version": 99}'}), "newer kernevo"),
        (lambda: packed(parts() | {"support/rows.npy": pickled_array()}), "holds object"),
        (lambda: packed(parts() | {"padding": bytes(2**21)}), "more than the limit"),
    ],
)
def test_refusals(content, message, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MODEL_BYTES", 2**20)
    (tmp_path / "model.kev").write_bytes(content())
    with pytest.raises(InputError, match=message):
        load(tmp_path / "model.kev")


#: What a damaged file may be refused with: on loading, or when its columns or numbers turn out not to suit the rows.
ON_LOADING = (
    r"model\.kev (is damaged or cut short \(.+\)|is not a kernevo|has format version \d|unpacks|is compressed"
    r"|has the base kernel)"
)
ON_PREDICTING = r"The model needs '|The kernel overflows|Column '\w+' should hold|X has 5 features"


def loaded_or_none(content, folder):
    (folder / "model.kev").write_bytes(content)
    try:
        return load(folder / "model.kev")
    except InputError as problem:
        refusal = str(problem)
    assert re.search(ON_LOADING, refusal, re.DOTALL)
    return None


def predicts_or_is_refused(content, folder):
    model = loaded_or_none(content, folder)
    if model is None:
        return
    try:
        probabilities = model.predict_proba(new_rows())
    except InputError as problem:
        refusal = str(problem)
    else:
        np.testing.assert_allclose(probabilities.sum(axis=1), np.ones(40))
        assert set(model.predict(new_rows()).tolist()) <= set(model.classes_.tolist())
        return
    assert re.match(ON_PREDICTING, refusal)


@cache
def todays_file():
    """With all that format version 1 lacks."""
    X, y = customers(150, "multiclass")
    X.loc[3, "age"] = 1e9
    with pytest.warns(KernevoWarning, match="outlier"):
        model = estimator(max_evaluations=30).fit(X, y.astype("M8[D]"))
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model.kev")
        return (Path(folder) / "model.kev").read_bytes()


def parts_of_any_version(data):
    return parts(io.BytesIO(todays_file())) if data.draw(st.booleans()) else parts()


def damaged(content, data):
    start = data.draw(st.integers(0, len(content) - 1))
    return content[:start] + data.draw(st.binary(max_size=4)) + content[start + data.draw(st.integers(0, 4)) :]


@given(st.data())
def test_a_damaged_file_is_refused_or_predicts_as_before(tmp_path, data):
    content = packed(parts_of_any_version(data))
    expected = loaded_or_none(content, tmp_path).predict_proba(new_rows())
    if model := loaded_or_none(damaged(content, data), tmp_path):
        np.testing.assert_array_equal(model.predict_proba(new_rows()), expected)


@pytest.mark.filterwarnings("ignore::kernevo.errors.KernevoWarning")  # changed ranges and levels are warned of
@given(st.data())
def test_damaged_members(tmp_path, data):
    members = parts_of_any_version(data)
    name = data.draw(st.sampled_from(list(members)))
    predicts_or_is_refused(packed(members | {name: damaged(members[name], data)}), tmp_path)


@pytest.mark.filterwarnings("ignore::kernevo.errors.KernevoWarning")
@given(st.data())
def test_damaged_manifest(tmp_path, data):
    members = parts_of_any_version(data)
    node = manifest = json.loads(members["kernevo.json"])
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (node[key] and isinstance(node[key], dict | list) and data.draw(st.integers(0, 5))):
            break
        node = node[key]
    node[key] = data.draw(st.sampled_from([None, -1, 0, 10**30, 1e308, "", "age", "date", True, False, [], {}, [[]]]))
    predicts_or_is_refused(packed(members | {"kernevo.json": json.dumps(manifest)}), tmp_path)


def test_a_model_with_a_base_kernel_that_this_version_lacks_says_so(tmp_path, monkeypatch):
    estimator("binary").set_params(kernel="imq(age) + linear()", C=1).fit(*customers()).save(tmp_path / "model.kev")
    monkeypatch.delitem(ATOMS, "imq")
    with pytest.raises(InputError, match="has the base kernel 'imq', which this kernevo lacks"):
        load(tmp_path / "model.kev")


def with_manifest(file, change):
    members = parts(file)
    manifest = json.loads(members["kernevo.json"])
    change(manifest)
    return packed(members | {"kernevo.json": json.dumps(manifest)})


@pytest.mark.usefixtures("own_kernel_names")
def test_a_file_lists_the_users_own_kernels(tmp_path):
    @dataclass(frozen=True, eq=False, repr=False)
    class Mine(RBF):
        name = "mine"

    X, y = customers(60, "regression")
    model = estimator("regression", kernel="mine() + linear()", C=1).fit(X, y)
    path = tmp_path / "model.kev"
    model.save(path)
    assert json.loads(parts(path)["kernevo.json"])["own_kernels"] == ["mine"]
    np.testing.assert_array_equal(load(path).predict(X), model.predict(X))
    path.write_bytes(with_manifest(path, lambda manifest: manifest.update(own_kernels=[])))
    with pytest.raises(InputError, match="'mine', which this kernevo lacks"):  # as if a later kernevo had it built in
        load(path)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("version-1-regression", lambda manifest: manifest["members"][0].update(kernel="periodic(width=2)")),
        ("version-2-series", lambda manifest: manifest.update(own_periodic=True)),
    ],
)
def test_an_old_file_with_a_users_class_under_a_built_in_name_is_refused(name, change, tmp_path):
    (tmp_path / "model.kev").write_bytes(with_manifest(GOLDEN / f"{name}.kev", change))
    with pytest.raises(InputError, match=r"'periodic', which was a class of yours.*Rename your class"):
        load(tmp_path / "model.kev")


def test_onnx_refuses_a_model_past_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr("kernevo.analysis.onnx.nodes._MOST_BYTES", 1000)
    with pytest.raises(InputError, match="past ONNX's limit"):
        fitted("regression", "grid").to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_onnx_gives_labels_of_bytes_as_their_text(tmp_path):
    X, y = customers(60)
    model = estimator("binary", "grid").fit(X, np.array(y, "S"))
    assert onnx_outputs(model, X, tmp_path)[0].tolist() == [label.decode() for label in model.predict(X)]


def test_onnx_refuses_a_level_that_is_not_unicode(tmp_path):
    levels = np.array(["a", "b\udc80"] * 20, object)
    model = estimator("binary", "grid").fit({"kind": levels}, np.arange(40) % 3 == 0)
    with pytest.raises(InputError, match="only valid Unicode"):
        model.to_onnx(tmp_path / "model.onnx")
