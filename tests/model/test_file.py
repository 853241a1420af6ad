import io
import json
import os
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from examples import QUICK, TASKS, customers, documents, estimator, standardised, trail
from kernevo import InputError, limits, load

GOLDEN = Path(__file__).parent / "golden"


@cache
def fitted(task, method):
    return estimator(task, method).fit(*customers(150, task))


def new_rows():
    X = customers(40, seed=1)[0]
    X.loc[0, ["age", "plan", "joined"]] = None
    X.loc[1, "region"] = "unheard of"
    return X


def onnx_outputs(model, X, folder):
    runtime = pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")
    model.to_onnx(folder / "model.onnx")
    if isinstance(X, pd.DataFrame):
        feeds = {name: X[name].fillna("").to_numpy(object) for name in ("plan", "region")}
        feeds |= {"age": X.age.to_numpy(), "income": X.income.to_numpy()}
        feeds["joined"] = (X.joined - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    else:
        feeds = {"X": X}
    return runtime.InferenceSession(folder / "model.onnx").run(None, feeds)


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


def test_a_checkpoint_of_format_version_1_still_resumes(tmp_path):
    rows = pd.DataFrame(json.loads((GOLDEN / "version-1.json").read_text())["rows"])
    (tmp_path / "run").write_bytes((GOLDEN / "version-1.checkpoint").read_bytes())
    resumed, fresh = (
        estimator(method="grid", checkpoint=path).fit(rows, rows.age > 50) for path in (tmp_path / "run", None)
    )
    stored = json.loads(zipfile.ZipFile(GOLDEN / "version-1.checkpoint").read("kernevo.json"))["verdicts"]
    assert sorted(row["seconds"] for row in resumed.history_) == sorted(verdict[4] for verdict in stored)
    assert trail(resumed) == trail(fresh)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    (tmp_path / "model.kev").write_text("old")
    monkeypatch.setattr(os, "fsync", lambda _: open(tmp_path))  # noqa: SIM115
    with pytest.raises(IsADirectoryError):
        fitted("binary", "grid").save(tmp_path / "model.kev")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model.kev": "old"}


def parts():
    with zipfile.ZipFile(GOLDEN / "version-1-multiclass.kev") as archive:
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


def predicts_or_is_refused(content, folder):
    (folder / "model.kev").write_bytes(content)
    try:
        assert len(load(folder / "model.kev").predict(new_rows())) == 40
    except InputError as problem:
        assert str(problem).endswith(".")  # noqa: PT017


@given(st.data())
def test_damaged_bytes(tmp_path, data):
    members = parts()
    name = data.draw(st.sampled_from([None, *members]))
    content = bytearray(members[name] if name else packed(members))
    start = data.draw(st.integers(0, len(content) - 1))
    content[start : start + data.draw(st.integers(0, 4))] = data.draw(st.binary(max_size=4))
    predicts_or_is_refused(packed(members | {name: bytes(content)}) if name else content, tmp_path)


@given(st.data())
def test_damaged_manifest(tmp_path, data):
    node = manifest = json.loads(parts()["kernevo.json"])
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (node[key] and isinstance(node[key], dict | list) and data.draw(st.integers(0, 5))):
            break
        node = node[key]
    node[key] = data.draw(st.sampled_from([None, -1, 0, 10**30, 1e308, "", "age", "date", True, False, [], {}, [[]]]))
    predicts_or_is_refused(packed(parts() | {"kernevo.json": json.dumps(manifest)}), tmp_path)
