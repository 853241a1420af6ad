"""Checkpoints that cannot be replayed, since their tables are now read, split or searched differently."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kernevo import EvolvedSVC, InputError, KernevoWarning
from kernevo.strategies import Grid
from kernevo.tables import summaries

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
    with pytest.warns(KernevoWarning, match="earlier release.*best kernels seed"):
        seeded = fitted(name, path)
    with zipfile.ZipFile(golden) as archive:
        verdicts = json.loads(archive.read("kernevo.json"))["verdicts"]
    assert seeded.history_[0]["kernel"] == max(verdicts, key=lambda verdict: verdict[3])[0]
    assert not {row["seconds"] for row in seeded.history_} & {verdict[4] for verdict in verdicts}
    assert (tmp_path / "run.version-1").read_bytes() == golden.read_bytes()
    assert fitted(name, path).history_ == seeded.history_


def test_a_checkpoint_of_another_revision_of_the_search_seeds_this_one(tmp_path, monkeypatch):
    first = fitted("units", tmp_path / "run")
    monkeypatch.setattr(Grid, "revision", 2)
    with pytest.warns(KernevoWarning, match="best kernels seed a new search, and it is kept as .*run.version-3"):
        seeded = fitted("units", tmp_path / "run")
    assert seeded.history_[0]["kernel"] == str(first.kernel_)
    assert fitted("units", tmp_path / "run").history_ == seeded.history_


def test_scores_from_the_folds_of_another_processor_are_not_reused(tmp_path, monkeypatch):
    first = fitted("repeats", tmp_path / "run")
    of_column = summaries._of_column

    def rounded_otherwise(column, weight):
        fill, mean, deviation, *rest = of_column(column, weight)
        return fill, mean, np.nextafter(deviation, np.inf), *rest

    monkeypatch.setattr(summaries, "_of_column", rounded_otherwise)
    with pytest.warns(KernevoWarning, match="other folds.*best kernels seed a new search"):
        seeded = fitted("repeats", tmp_path / "run")
    assert seeded.history_[0]["kernel"] == max(first.history_, key=lambda row: row["score"])["kernel"]
    assert not {row["seconds"] for row in seeded.history_} & {row["seconds"] for row in first.history_}
    assert fitted("repeats", tmp_path / "run").history_ == seeded.history_
