"""Whole fits on text, molecules and sequences."""

import pickle
import re
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.svm import SVC

from examples import molecules, reviews, sequences, trail
from kernevo import EvolvedSVC, EvolvedSVR, InputError, KernelSVC, KernevoWarning, compare, load, parse_kernel
from kernevo.report.pushes import pushes_section
from kernevo.strings import feature_map
from kernevo.strings.molecules import _descriptor_functions, canonical_smiles
from kernevo.strings.words import WholeWords

MAKERS = {"text": reviews, "smiles": molecules, "sequence": sequences}
PLANTED = {"text": "lovely", "smiles": "Cl", "sequence": "GATAAG"}


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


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
    feature_map.RECENT.clear()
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
    with pytest.warns(KernevoWarning, match="and this is '2099.03.1'"):
        load(tmp_path / "molecules.kev")
    with pytest.warns(KernevoWarning, match="and this is '2099.03.1'"):
        pickle.loads(pickle.dumps(fitted("smiles")))


def test_a_descriptor_that_changes_within_a_release_is_noticed(tmp_path, monkeypatch):
    cells, y = molecules(40)
    for kernel in ("descriptors", "morgan"):
        EvolvedSVC(kernel=f"{kernel}(cells)", C=1).fit({"cells": cells}, y).save(tmp_path / f"{kernel}.kev")
    first, *others = _descriptor_functions()
    changed = [lambda molecule: first(molecule) + 0.01, *others]
    monkeypatch.setattr("kernevo.strings.molecules._descriptor_functions", lambda: changed)
    load(tmp_path / "morgan.kev")
    with pytest.warns(KernevoWarning, match="gives the same molecules other features"):
        load(tmp_path / "descriptors.kev")


@pytest.mark.parametrize(
    ("registered", "parent"),
    [
        ("CCCCN.Cl", "CCCCN"),
        ("[Cl-].CCCC[NH3+].O", "CCCCN"),
        ("CCN.Cc1ccc(S(=O)(=O)O)cc1", "CCN"),
        ("CC[NH3+].[O-]C(=O)CC(O)(CC(=O)O)C(=O)O", "CCN"),
        ("CCN.O=C(O)/C=C\\C(=O)O", "CCN"),
        ("[Na+].[O-]C(=O)c1ccccc1", "OC(=O)c1ccccc1"),
        ("CCCN.CCCN.OS(=O)(=O)O", "CCCN"),
        ("C[C@H](N)CO |&1:1|", "C[C@H](N)CO"),
    ],
)
def test_a_salt_is_its_parent(registered, parent):
    first, second = fitted("smiles").predict_proba({"cells": [registered, parent]})
    np.testing.assert_allclose(first, second, rtol=1e-12)


def test_every_part_counts_where_the_training_molecules_are_mixtures():
    cells, _ = molecules(60)
    is_wet = np.arange(60) % 2 == 0
    mixtures = [f"{cell}.{'O' if each else 'CCO'}" for cell, each in zip(cells, is_wet, strict=True)]
    model = EvolvedSVC(kernel="morgan(cells)", C=10).fit({"cells": mixtures[:40]}, is_wet[:40])
    assert model.score({"cells": mixtures[40:]}, is_wet[40:]) > 0.9


@pytest.mark.parametrize("kind", MAKERS)
def test_neither_a_file_nor_a_pickle_holds_a_cell(kind, tmp_path):
    cells = fitted(kind).model_.table({"cells": MAKERS[kind](160)[0]}).text("cells").values[1:]
    fitted(kind).save(tmp_path / "model.kev")
    for content in (unzipped(tmp_path / "model.kev"), pickle.dumps(fitted(kind))):
        assert not any(cell.encode() in content for cell in cells)


@pytest.mark.parametrize("name", ["text", "molecules", "sequences"])
def test_an_older_file_loses_its_cells_when_it_is_saved_again(name, tmp_path):
    old = Path(__file__).parents[1] / "model" / "golden" / f"version-2-{name}.kev"
    longest = max(load(old).model_.expansion.support.strings.flat, key=len).encode()
    load(old).save(tmp_path / "new.kev")
    assert longest in unzipped(old)
    assert longest not in unzipped(tmp_path / "new.kev")


@pytest.mark.parametrize("kind", MAKERS)
def test_drift_sees_other_contents_of_the_same_length(kind, tmp_path):
    fitted(kind).save(tmp_path / "model.kev")
    model = load(tmp_path / "model.kev")
    cells, _ = MAKERS[kind](400, seed=1)
    swaps = {"text": ("aeiou", "yzxwq"), "smiles": ("NOF", "SSI"), "sequence": ("G", "A")}[kind]
    changed = [cell.translate(str.maketrans(*swaps)) for cell in cells]
    same, other = (model.drift({"cells": each})["columns"][0] for each in (cells, changed))
    assert (same["drifted"], other["drifted"]) == (False, True)
    assert other["distance"] > 2 * same["distance"]


@pytest.mark.parametrize("padding", ["", " ".join(f"item{k}" for k in range(60))], ids=["short", "long"])
def test_a_reason_names_the_word_that_pushed(padding):
    cells, y = reviews(160)
    model = EvolvedSVR(kernel="words(cells, n=1)").fit({"cells": cells}, y.astype(float))
    (up,), (down,) = model.reasons({"cells": [f"this coat is {padding} {word} !" for word in ("LOVELY", "flimsy")]})
    assert re.search(r'raises .* by "lovely"$', up)
    assert re.search(r'lowers .* by "flimsy"$', down)


def test_a_comment_that_few_rows_have_is_kept_if_it_tells():
    cells, is_liked = reviews(1500)
    is_filled = np.arange(1500) % 25 == 0
    noise = np.random.default_rng(0).normal(size=(2, 1500))
    X = {"comment": np.where(is_filled, cells, None).tolist(), "size": noise[0]}
    with pytest.warns(KernevoWarning, match="'comment' is learned from as text"):
        EvolvedSVR(max_evaluations=2, text_encoder=False).fit(X, is_filled * (is_liked - 0.5) * 2 + noise[1])


def test_notes_among_stock_answers_are_text_and_stay_out_of_the_file(cli):
    cells, y = reviews(800)
    notes = np.where(np.arange(800) < 60, cells, np.where(y, "all fine", "no comment"))
    pl.DataFrame({"comment": notes, "liked": y}).write_csv("survey.csv")
    cli("fit", "survey.csv", "--evaluations", 2)
    assert not any(cell.encode() in unzipped("survey.kev") for cell in cells[:60])


def test_a_label_may_be_the_name_of_its_column(cli):
    cells, y = reviews(60)
    pl.DataFrame({"message": cells, "spam": np.where(y, "spam", "ham")}).write_csv("mail.csv")
    assert cli("inspect", "mail.csv", "--json").json["rows"] == 60


def test_only_whole_words_are_listed():
    (found,) = WholeWords().readable(["Don ' t buy!! It 's 2.5 x worse, I'd say 👎"])
    assert found == ["don", "buy", "it", "2.5", "worse", "i'd", "say", "👎", "i'd say", "say 👎"]
    assert WholeWords().readable(["猫が好き。"]) == [["猫が", "が好", "好き"]]


def test_numbered_atoms_are_another_spelling():
    plain, numbered = fitted("smiles").predict_proba({"cells": ["C[C@H](Cl)CO", "[CH3:1][C@H:12](Cl)C[OH:3]"]})
    np.testing.assert_allclose(numbered, plain, rtol=1e-12)
    assert canonical_smiles(["[CH3:1]O"]) == ["CO"]
