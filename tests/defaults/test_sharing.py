"""What is meant to be shared names no person, and a model is as private as its data."""

import os
import re
import stat
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kernevo import EvolvedSVR, load, read_table

pytestmark = pytest.mark.filterwarnings("ignore::kernevo.errors.KernevoWarning")


def visits(n_rare, seed=0):
    """Ten people have 30 rows each, and the rest 4. The agent has no effect."""
    rng = np.random.default_rng(seed)
    who = np.r_[np.repeat(np.arange(10), 30), np.repeat(10 + np.arange(n_rare), 4)]
    X = pd.DataFrame({"guest": [f"{'Common' if k < 10 else 'Rare'}{k}" for k in who], "age": rng.normal(size=len(who))})
    X["agent"] = [f"Agent{k}" for k in rng.integers(6, size=len(who))]
    return X, X.age + 3 * np.sin(who) + rng.normal(0, 0.2, len(who))


def names_in(content):
    return set(re.findall(r"(Common|Rare|Agent)\d", content.decode(errors="replace")))


def unpacked(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


@pytest.mark.parametrize("n_rare", [20, 80])
@pytest.mark.parametrize("on_guests", ["rbf(guest)", "match(guest)", "match(guest) + rbf(guest, view=frequency)"])
def test_a_compressed_model_names_only_common_levels_that_it_reads(n_rare, on_guests, tmp_path):
    X, y = visits(n_rare)
    full = EvolvedSVR(kernel=f"linear(age) + {on_guests}", C=10, random_state=0).fit(X, y)
    full.save(tmp_path / "full.kev")
    load(tmp_path / "full.kev").compress().save(tmp_path / "small.kev")
    assert names_in(unpacked(tmp_path / "small.kev")) == {"Common"}
    small = load(tmp_path / "small.kev")
    assert small.score(X[:300], y[:300]) > 0.97
    assert small.predict(X[300:]) == pytest.approx(small.predict(X[300:].assign(guest="nobody")))
    lower, upper = small.predict_interval(X).T
    assert np.mean((lower <= y) & (y <= upper)) > 0.82
    assert not any(column["drifted"] for column in small.drift(X)["columns"])


def test_a_report_names_only_common_levels():
    X, y = visits(80)
    model = EvolvedSVR(kernel="linear(age) + match(guest)", C=10, random_state=0).fit(X[270:], y[270:])
    assert "Rare" not in names_in(model.report().html.encode())


def test_an_onnx_graph_lists_only_the_levels_that_it_tells_apart(tmp_path):
    pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")
    model = EvolvedSVR(kernel="linear(age) + rbf(guest)", C=10, random_state=0).fit(*visits(200))
    model.to_onnx(tmp_path / "model.onnx")
    content = (tmp_path / "model.onnx").read_bytes()
    assert "Agent" not in names_in(content)
    assert len(set(re.findall(rb"(?:Common|Rare)\d+(?=[ J])", content))) == 49


def test_addresses_with_no_effect_are_in_no_model(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"contact": [f"p{k}@example.org" for k in rng.integers(150, size=400)], "age": rng.normal(size=400)}
    )
    EvolvedSVR(kernel="rbf()", C=1, random_state=0).fit(X, rng.normal(X.age)).save(tmp_path / "model.kev")
    assert b"@example" not in unpacked(tmp_path / "model.kev")


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.usefixtures("usual_umask")
def test_what_is_made_from_a_private_file_is_private(cli):
    X, y = visits(0)
    X.assign(y=y).to_csv("rows.csv", index=False)
    fit = "fit", "rows.csv", "--kernel", "rbf()", "--C", 1, "--out", "model.kev"
    cli(*fit)
    assert mode_of("model.kev") == 0o644
    os.chmod("rows.csv", 0o600)
    cli(*fit, "--report", "report.html")
    cli("compress", "model.kev", "--out", "small.kev", "--centres", 20)
    cli("predict", "model.kev", "rows.csv", "--out", "scores.csv")
    EvolvedSVR(kernel="rbf()", C=1, random_state=0).fit(*read_table("rows.csv")).save("python.kev")
    assert {mode_of(path) for path in Path().iterdir()} == {0o600}


@pytest.mark.usefixtures("usual_umask")
def test_rows_from_memory_give_a_file_like_any_other(tmp_path):
    EvolvedSVR(kernel="rbf()", C=1, random_state=0).fit(*visits(0)).save(tmp_path / "model.kev")
    assert mode_of(tmp_path / "model.kev") == 0o644
