"""Files of format version 2, as they were first written. Every later release must give the same answers from them.

`version-2.json` has, for each model, some rows and what `answers` gave for them then.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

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
