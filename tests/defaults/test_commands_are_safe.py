"""A command replaces only an earlier result of its own kind, and what it says is true."""

import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from examples import customers, given
from kernevo import EvolvedSVC, InputError, load

FIT = "fit", "shop.csv", "--kernel", "rbf()", "--C", 1


@pytest.fixture(autouse=True)
def table(cli):
    X, y = customers(120, "regression")
    frame = X.assign(spend=y)
    frame.to_csv("shop.csv", index=False)
    given("regression").save("given.kev")
    return frame


WRITERS = {
    "model": (*FIT, "--out"),
    "report": (*FIT, "--report"),
    "history": (*FIT, "--history"),
    "predictions": ("predict", "given.kev", "shop.csv", "--keep", "age", "--out"),
    "compressed": ("compress", "given.kev", "--centres", 10, "--out"),
    "comparison": ("compare", "shop.csv", "--methods", "majority", "--csv"),
    "onnx": ("export", "given.kev", "--onnx"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_only_a_file_of_the_same_kind_is_replaced(writer, cli, table):
    if writer == "onnx":
        pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")
    table.to_csv("other.csv")
    before = Path("other.csv").read_bytes()
    assert "would be lost" in cli(*WRITERS[writer], "other.csv", status=2).err
    assert Path("other.csv").read_bytes() == before
    Path("result").touch()
    for _ in range(2):
        cli(*WRITERS[writer], "result")


def test_workbooks_parquet_files_and_checkpoints_are_kept_too(cli, table):
    for name in ("out.xlsx", "out.parquet") * 2:
        cli(*WRITERS["predictions"], name)
    book = openpyxl.load_workbook("out.xlsx")
    book.create_sheet("budget")
    book.save("out.xlsx")
    table.to_parquet("out.parquet")
    for name in ("out.xlsx", "out.parquet"):
        assert "would be lost" in cli(*WRITERS["predictions"], name, status=2).err
    cli(*FIT, "--checkpoint", "run")
    with pytest.raises(InputError, match="not a model"):
        given("regression").save("run")


def test_an_interrupted_fit_replaces_no_finished_model(cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = Path("given.kev").read_bytes()
    monkeypatch.setattr("kernevo.cli.fit.trainable", interrupt)
    assert "Saved given-interrupted.kev." in cli(*FIT, "--out", "given.kev", status=130).out
    assert Path("given.kev").read_bytes() == before
    assert load("given-interrupted.kev").model_.origin.rows == 96


@pytest.mark.parametrize(
    "flags",
    [
        ("--target", "age", "--target", "spend"),
        ("--group", "plan", "--group", "region"),
        ("--number", "age", "--category", "age"),
    ],
)
def test_flags_that_contradict_are_refused(flags, cli):
    assert flags[2] in cli(*FIT, *flags, status=2).err


def test_a_name_that_promises_another_format_is_refused(cli):
    assert ".json" in cli(*WRITERS["predictions"], "scores.json", status=2).err


def test_a_refit_on_fewer_rows_says_so(cli, monkeypatch):
    assert "refitted on all rows" in cli(*FIT).out
    monkeypatch.setattr("kernevo.estimators.base.rows_to_keep", lambda *_: 100)
    assert "refitted on 100 of the 120 rows" in cli(*FIT, "--time", 60).out


def test_the_result_is_the_terms_the_scores_and_the_file(cli):
    done = cli("fit", "shop.csv", "--evaluations", 12)
    formula, scores, file = done.out.strip().split("\n\n")
    assert formula.startswith("Formula")
    assert re.search(r"RMSE.*\nkernevo.*\nmean", scores, re.DOTALL)
    assert file == "Saved shop.kev, refitted on all rows."
    assert not re.search("neg_|gamma=|warning", done.out + done.err)


def test_help_starts_with_the_everyday_flags(cli, capsys):
    with pytest.raises(SystemExit):
        cli("fit", "--help")
    assert re.findall(r"^  (--[\w-]+)", capsys.readouterr().out, re.MULTILINE)[:4] == [
        "--target",
        "--drop",
        "--out",
        "--report",
    ]


def test_drift_fails_a_check(cli, table):
    cli("drift", "given.kev", "shop.csv", "--check")
    table.assign(age=table.age + 25).to_csv("older.csv", index=False)
    cli("drift", "given.kev", "older.csv")
    assert cli("drift", "given.kev", "older.csv", "--check", "--json", status=1).json["columns"][0]["drifted"]


@pytest.mark.parametrize("method", ["auto", "grid"])
def test_with_a_rare_class_the_verdict_is_on_ranking(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = X[:, 0] + rng.normal(size=400) > 0.9
    model = EvolvedSVC(method, kernel="linear()", C=1, random_state=0).fit(X[:200], y[:200])
    page = model.report(None, X[200:], y[200:]).html
    assert "ranks a" in re.search(r'<p class="finding">(.*?)</p>', page, re.DOTALL)[1]
