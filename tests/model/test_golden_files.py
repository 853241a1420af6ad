"""Files of formats 2 and 3, as they were first written. Every later release must give the same answers from them.

`version-N.json` has, for each model, some rows and what `answers` gave for them then.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kernevo import load

pytestmark = pytest.mark.filterwarnings("ignore::kernevo.errors.KernevoWarning")  # the rows drift on purpose
GOLDEN = Path(__file__).parent / "golden"
RECORDS = {
    f"version-{version}-{name}": record
    for version in (2, 3)
    for name, record in json.loads((GOLDEN / f"version-{version}.json").read_text()).items()
}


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
    if is_regression:
        found["equation"] = model.equation_
    else:
        found["probabilities"] = model.predict_proba(X)
    if model.model_.origin.descriptions:
        found["sentences"] = [term.description for term in model.terms_]
        found["shares"] = [term.share for term in model.terms_]
    if model.model_.expansion.key:
        found["forecast"] = model.forecast(2)["prediction"]
    if model.compression:
        found["importances"] = model.feature_importances_
    else:
        found["neighbours"] = model.neighbours(X, 1).rows
    return {key: np.asarray(value).tolist() for key, value in found.items()}


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", RECORDS)
def test_a_model_gives_the_answers_that_it_gave(name, is_saved_again, tmp_path, request):
    is_embedded = name.endswith("meaning")  # its encoder's 8-bit sums may differ between processors
    if is_embedded:
        request.getfixturevalue("encoder_folder")
    if name.endswith("molecules"):
        pytest.importorskip("rdkit", reason="the chem extra is not installed")
    model = load(GOLDEN / f"{name}.kev")
    if is_saved_again:
        model.save(tmp_path / "again.kev")
        model = load(tmp_path / "again.kev")
    found = answers(model, pd.DataFrame(RECORDS[name]["rows"]))
    for key, expected in RECORDS[name]["answers"].items():
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found[key], expected, rtol=1e-7, atol=0.05 if is_embedded else 1e-9, err_msg=key)
        else:
            assert found[key] == expected, key
