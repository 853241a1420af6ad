"""Files of format version 2, as they were first written. Every later release must give the same answers from them.

`version-2.json` has, for each model, some rows and what `answers` gave for them then.
"""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from examples import estimator
from kernevo import load

pytestmark = pytest.mark.filterwarnings("ignore::kernevo.errors.KernevoWarning")  # the rows drift on purpose
GOLDEN = Path(__file__).parent / "golden"
RECORDS = json.loads((GOLDEN / "version-2.json").read_text())


def answers(model, X):
    """Between them they read every part of the file."""
    is_regression = not hasattr(model, "classes_")
    found = {
        "formula": str(model.kernel_),
        "predictions": model.predict(X),
        "doubt": model.predict_interval(X, 0.8) if is_regression else model.predict_set(X, 0.8),
        "distances": [column["distance"] for column in model.drift(X)["columns"]],
        "base values": model.explain(X).base_values,
    }
    if not is_regression:
        found["probabilities"] = model.predict_proba(X)
    if model.compression:
        found["importances"] = model.feature_importances_
    else:
        found["neighbours"] = model.neighbours(X, 1).rows
    return {key: np.asarray(value).tolist() for key, value in found.items()}


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", RECORDS)
def test_a_model_gives_the_answers_that_it_gave(name, is_saved_again, tmp_path):
    if name == "molecules":
        pytest.importorskip("rdkit", reason="the chem extra is not installed")
    model = load(GOLDEN / f"version-2-{name}.kev")
    if is_saved_again:
        model.save(tmp_path / "again.kev")
        model = load(tmp_path / "again.kev")
    found = answers(model, pd.DataFrame(RECORDS[name]["rows"]))
    for key, expected in RECORDS[name]["answers"].items():
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found[key], expected, rtol=1e-7, atol=1e-9, err_msg=key)
        else:
            assert found[key] == expected, key


def exact_table():
    """Its means and variances are exact in any order of summing, so every processor splits it into the same folds."""
    places = np.arange(128)
    X = pd.DataFrame({"age": 18 + places * 37 % 61, "visits": places * 11 % 23, "floor": places * 5 % 7})
    return X, np.sin(X["age"] / 8) + (X["visits"] > 11) + places * 13 % 17 / 17 > 1


def test_a_checkpoint_resumes_without_evaluating_its_candidates_again(tmp_path):
    """Its search had begun the search for structure, so it holds islands and twins."""
    golden = GOLDEN / "version-2.checkpoint"
    with zipfile.ZipFile(golden) as archive:
        stored = json.loads(archive.read("kernevo.json"))
    path = shutil.copy(golden, tmp_path / "run")
    resumed = estimator(max_evaluations=70, checkpoint=path).fit(*exact_table())
    assert stored["states"]
    assert {verdict[4] for verdict in stored["verdicts"]} <= {row["seconds"] for row in resumed.history_}
    assert len(resumed.history_) > len(stored["verdicts"])
