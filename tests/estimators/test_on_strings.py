"""Whole fits on text, molecules and sequences."""

import pickle
from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.svm import SVC

from examples import molecules, reviews, sequences, trail
from kernevo import EvolvedSVC, EvolvedSVR, InputError, KernelSVC, KernevoWarning, compare, load, parse_kernel
from kernevo.report.pushes import pushes_section
from kernevo.strings import feature_map
from kernevo.strings.molecules import canonical_smiles

MAKERS = {"text": reviews, "smiles": molecules, "sequence": sequences}
PLANTED = {"text": "lovely", "smiles": "Cl", "sequence": "GATAAG"}


@cache
def fitted(kind):
    cells, y = MAKERS[kind](160)
    return EvolvedSVC(max_evaluations=24, random_state=0).fit({"cells": cells}, y)


@pytest.mark.parametrize("kind", MAKERS)
def test_it_learns_and_a_loaded_model_predicts_the_same(kind, tmp_path):
    model = fitted(kind)
    cells, y = MAKERS[kind](seed=1)
    assert model.score({"cells": cells}, y) > 0.9
    new = {"cells": [*cells, None]}
    expected = model.predict_proba(new)
    model.save(tmp_path / "model.kev")
    feature_map._remembered.clear()
    for copy in (load(tmp_path / "model.kev"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(new), expected)
        assert [term.description for term in copy.terms_] == [term.description for term in model.terms_]


@pytest.mark.parametrize("kind", MAKERS)
def test_the_planted_feature_pushes_most(kind):
    model = fitted(kind).model_
    table = model.table({"cells": MAKERS[kind](160)[0]})
    (column,) = pushes_section(model, table)
    strongest = [each.pushes[0].feature for each in column.lists]
    assert PLANTED[kind] in strongest[0 if model.head.classes[model.head.positive] else 1]


def test_export_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(InputError, match="'cells', so nothing was written"):
        fitted("text").to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_text_is_multiplied_with_a_number_whatever_the_threads():
    cells, is_liked = reviews(200)
    size = np.random.default_rng(1).normal(size=200)
    table = pl.DataFrame({"review": cells, "size": size})
    y = np.where(is_liked, size, -size)
    settings = {"column_types": {"review": "text"}, "random_state": 0}
    one, two = (EvolvedSVR(n_jobs=n_jobs, **settings).fit(table[:150], y[:150]) for n_jobs in (1, 2))
    assert trail(one) == trail(two)
    assert one.score(table[150:], y[150:]) > 0.4  # a sum of their effects explains nothing
    assert set(one.terms_[0].columns) == {"review", "size"}
    assert (one.feature_importances_ > 0.2).all()


@pytest.mark.parametrize(("budget", "time_column"), [(2, None), (40, "day")])
def test_a_short_search_still_learns_from_the_strings(budget, time_column):
    cells, is_liked = reviews(120)
    noise = np.random.default_rng(1).normal(size=(2, 120))
    table = {"day": np.arange(120) / 2, "size": noise[0], "review": cells}
    settings = {"column_types": {"review": "text"}, "max_evaluations": budget, "time_column": time_column}
    model = EvolvedSVR(random_state=0, **settings).fit(table, is_liked + 0.1 * noise[1])
    assert model.feature_importances_.argmax() == 2


def test_the_command_line_and_its_report(cli, tmp_path):
    cells, y = reviews(150)
    cells = [cell.replace("lovely", "<b>lovely") for cell in cells]
    for row in np.flatnonzero(y)[:5]:
        cells[row] += " confidential"
    pl.DataFrame({"review": cells, "liked": y}).write_csv("reviews.csv")
    assert cli("inspect", "reviews.csv", "--json").json["columns"][0]["type"] == "text"
    cli("fit", "reviews.csv", "--evaluations", 12, "--report", "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<code>lovely</code>" in page or "<code>flimsy</code>" in page
    assert "confidential" not in page
    assert "<code>< b" not in page
    assert len(cli("predict", "reviews.kev", "reviews.csv").out.splitlines()) == 151


def test_kernel_svc_matches_scikit_learn():
    cells, y = sequences(80)
    table = pl.DataFrame({"read": cells})
    kernel = parse_kernel("spectrum(read, k=4, gaps=1, strands=2)")
    expected = SVC(kernel="precomputed", tol=1e-6).fit(kernel(table), y).decision_function(kernel(table))
    values = KernelSVC(kernel=kernel, tol=1e-6).fit(table, y).decision_function(table)
    np.testing.assert_allclose(values, expected, atol=1e-4)


def test_baselines_learn_from_the_strings():
    cells, y = reviews(150)
    scores = compare({"review": cells}, y, ["logistic", "majority"]).as_dict()["methods"]
    assert scores["logistic"]["test"]["accuracy"] > 0.9


def test_oversampled_texts_are_copies():
    cells, y = reviews(60)
    with pytest.warns(KernevoWarning, match="60 of the 120 rows are copies"):
        EvolvedSVC(max_evaluations=2).fit(cells * 2, np.tile(y, 2))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "rbf(cells)"}, "'cells' holds text, which needs a base kernel for its kind, such as words"),
        ({"kernel": "rbf()"}, "'cells' holds text"),
        ({"kernel": "morgan(cells)"}, "'cells' is not read as molecules .* [(]--smiles"),
        ({"method": "grid"}, "grid has no kernels for text"),
    ],
)
def test_a_kernel_or_method_of_another_kind_is_refused(settings, message):
    cells, y = reviews(60)
    with pytest.raises(InputError, match=message):
        EvolvedSVC(**settings).fit({"cells": cells}, y)


def test_a_model_of_molecules_warns_under_another_rdkit(tmp_path, monkeypatch):
    fitted("smiles").save(tmp_path / "molecules.kev")
    fitted("text").save(tmp_path / "text.kev")
    monkeypatch.setattr("rdkit.__version__", "2099.03.1")
    load(tmp_path / "text.kev")
    with pytest.warns(KernevoWarning, match="and this is '2099.03'"):
        load(tmp_path / "molecules.kev")


def test_numbered_atoms_are_another_spelling():
    plain, numbered = fitted("smiles").predict_proba({"cells": ["C[C@H](Cl)CO", "[CH3:1][C@H:12](Cl)C[OH:3]"]})
    np.testing.assert_allclose(numbered, plain, rtol=1e-12)
    assert canonical_smiles(["[CH3:1]O"]) == ["CO"]
