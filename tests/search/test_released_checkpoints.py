"""Checkpoints of other releases, which seed a search."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from examples import estimator
from kernevo import EvolvedSVC, InputError, KernevoWarning
from kernevo.strategies import Grid

GOLDEN = Path(__file__).parents[1] / "model" / "golden"
PLACES = np.arange(90)
Y = (PLACES % 9 + PLACES * 7 % 4) > 5
#: What the release was fitted on, and how, when it wrote each `version-1-NAME.checkpoint`.
SEARCHES = {
    "units": (
        pd.DataFrame({"engine": [f"{1000 + 100 * (k % 9)} cc" for k in PLACES], "a": PLACES * 37 % 91 / 8}),
        Grid(Cs=(1, 4), gammas=(0.25, 1)),
    ),
    "repeats": (pd.DataFrame({"size": PLACES % 9}), "auto"),
}


def fitted(name, path, **settings):
    X, method = SEARCHES[name]
    return EvolvedSVC(method, max_evaluations=10, checkpoint=path, **{"random_state": 0, **settings}).fit(X, Y)


@pytest.mark.parametrize("name", SEARCHES)
def test_its_best_kernels_seed_a_search_that_resumes_in_its_turn(name, tmp_path):
    golden = GOLDEN / f"version-1-{name}.checkpoint"
    path = shutil.copy(golden, tmp_path / "run")
    with pytest.raises(InputError, match="different seed"):
        fitted(name, path, random_state=1)
    with pytest.warns(KernevoWarning, match="another release.*best kernels seed"):
        seeded = fitted(name, path)
    with zipfile.ZipFile(golden) as archive:
        verdicts = json.loads(archive.read("kernevo.json"))["verdicts"]
    assert seeded.history_[0]["kernel"] == max(verdicts, key=lambda verdict: verdict[3])[0]
    assert not {row["seconds"] for row in seeded.history_} & {verdict[4] for verdict in verdicts}
    assert (tmp_path / "run.version-1").read_bytes() == golden.read_bytes()
    assert fitted(name, path).history_ == seeded.history_


def test_one_of_format_2_seeds_with_no_kernel_that_saw_the_labels(tmp_path):
    places = np.arange(128)
    X = pd.DataFrame({"age": 18 + places * 37 % 61, "visits": places * 11 % 23, "floor": places * 5 % 7})
    y = np.sin(X["age"] / 8) + (X["visits"] > 11) + places * 13 % 17 / 17 > 1
    golden = GOLDEN / "version-2.checkpoint"
    with zipfile.ZipFile(golden) as archive:
        verdicts = json.loads(archive.read("kernevo.json"))["verdicts"]
    honest = [verdict for verdict in verdicts if not verdict[0].startswith("#")]
    assert len(honest) < len(verdicts)
    with pytest.warns(KernevoWarning, match="best kernels seed"):
        seeded = estimator(max_evaluations=70, checkpoint=shutil.copy(golden, tmp_path / "run")).fit(X, y)
    assert seeded.history_[0]["kernel"] == max(honest, key=lambda verdict: verdict[3])[0]
    assert not any(space.columns for candidate in seeded.run_.history[:6] for space in candidate.kernel.spaces)
    assert (tmp_path / "run.version-2").read_bytes() == golden.read_bytes()


def test_one_of_format_3_seeds_a_later_release(tmp_path, monkeypatch):
    golden = GOLDEN / "version-3.checkpoint"
    monkeypatch.setattr("kernevo.search.checkpoint.__version__", "99")
    with pytest.warns(KernevoWarning, match="best kernels seed"):
        seeded = fitted("units", shutil.copy(golden, tmp_path / "run"))
    with zipfile.ZipFile(golden) as archive:
        verdicts = json.loads(archive.read("kernevo.json"))["verdicts"]
    assert seeded.history_[0]["kernel"] == max(verdicts, key=lambda verdict: verdict[3])[0]
    assert (tmp_path / "run.version-3").read_bytes() == golden.read_bytes()


def test_a_checkpoint_of_another_release_seeds_this_one(tmp_path, monkeypatch):
    first = fitted("units", tmp_path / "run")
    monkeypatch.setattr("kernevo.search.checkpoint.__version__", "99")
    with pytest.warns(KernevoWarning, match="best kernels seed a new search, and it is kept as .*run.version-3"):
        seeded = fitted("units", tmp_path / "run")
    assert seeded.history_[0]["kernel"] == str(first.kernel_)
    assert not {row["seconds"] for row in seeded.history_} & {row["seconds"] for row in first.history_}
    assert fitted("units", tmp_path / "run").history_ == seeded.history_
