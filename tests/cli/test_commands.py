import io
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from examples import customers
from kernevo import load
from kernevo.cli.rows import _for_terminal
from kernevo.tables.files import source

FAST = ("--evaluations", 12)


@pytest.fixture
def data(cli):
    X, y = customers()
    frame = X.assign(id=[f"C{k}" for k in range(len(y))], bought=y)
    frame.to_csv("shop.csv", index=False)
    return frame


def test_fit_predict_evaluate_inspect_export(cli, data):
    fit = cli("fit", "shop.csv", *FAST, "--json", "--history", "history.csv")
    assert "'bought' (the last column" in fit.err
    assert {"method": "auto", "task": "classification", "rows": 240, "evaluations": 12}.items() <= fit.json.items()
    assert fit.json["test"]["rows"] == 48
    assert fit.json["test"]["accuracy"] > fit.json["baseline"]["accuracy"] + 0.1
    assert "'id'" in fit.json["warnings"][0]
    assert pd.read_csv("history.csv").score.max() == pytest.approx(fit.json["search_score"])
    model = load("shop.kev")
    assert model.model_.origin.rows == 240
    output = pd.read_csv(io.StringIO(cli("predict", "shop.kev", "shop.csv", "--keep", "id").out))
    assert list(output) == ["id", "prediction", "probability_no", "probability_yes"]
    np.testing.assert_allclose(output.iloc[:, 2:], model.predict_proba(data))
    assert (
        cli("evaluate", "shop.kev", "shop.csv", "--json").json["accuracy"] == (output.prediction == data.bought).mean()
    )
    assert fit.json["kernel"] in cli("inspect", "shop.kev").out
    assert "'plan'" in cli("export", "shop.kev", "--onnx", "shop.onnx").out


def test_nothing_is_replaced_and_held_out_labels_steer_nothing(cli, data):
    data.assign(bought=np.roll(data.bought, 1)).to_csv("wrong.csv", index=False)
    right, wrong = (cli("fit", "shop.csv", *FAST, "--test", name, "--json").json for name in ("shop.csv", "wrong.csv"))
    assert right["test"]["accuracy"] > wrong["test"]["accuracy"] + 0.2
    assert Path("shop.kev").read_bytes() == Path("shop-2.kev").read_bytes()
    assert cli("fit", "shop.csv", *FAST, "--holdout", 0, "--json").json["test"] is None


def test_regression_is_inferred_and_the_roles_are_kept_out(cli, data):
    data.assign(bought=customers(task="regression")[1], weight=2, shop=np.arange(240) // 4).to_csv(
        "spend.csv", index=False
    )
    flags = "--weight", "weight", "--group", "shop", "--time-column", "joined", "--drop", "id,region"
    result = cli("fit", "spend.csv", *FAST, *flags[:4], *flags[6:])
    assert "'bought' (the last column; --target picks another): regression" in result.err
    assert "RMSE" in result.out
    assert load("spend.kev").model_.schema.names == ["age", "income", "plan", "joined"]
    assert cli("fit", "spend.csv", "--target", "bought", *FAST, *flags[4:], "--json").json["test"]["r2"] > 0.3


def test_a_papers_method_with_its_analyses(cli, data):
    flags = "--method", "ga", "--population", 8, "--generations", 2, "--set", "max_exponent=1"
    result = cli("fit", "shop.csv", *flags, "--generation-table", "--report", "report.html")
    assert all(words in result.out for words in ("majority class", "threshold", "Analysis of variance"))
    assert "24 candidates" in cli("inspect", "shop.kev").out
    assert "**" not in result.out
    assert "g_mean by generation" in Path("report.html").read_text()


def test_top_is_the_head_of_the_sorted_whole_across_chunks(cli, data, monkeypatch):
    cli("fit", "shop.csv", *FAST)
    whole = pd.read_csv(io.StringIO(cli("predict", "shop.kev", "shop.csv").out))
    monkeypatch.setattr(source, "CHUNK_CELLS", 1)
    cli("predict", "shop.kev", "shop.csv", "--top", 10, "--positive", "yes", "--out", "top.csv")
    assert pd.read_csv("top.csv").row.tolist() == (whole.probability_yes.nlargest(10).index + 1).tolist()


def test_text_cannot_become_a_formula_or_an_escape(cli):
    notes = ["=1+1", "@SUM(A1)", "-2+3", "+1", "-1", "-1.5e3", " =A1", "plain"]
    frame = pd.DataFrame({"=note": notes * 5, "x\x1b[2J": np.arange(40) % 2, "y": ["-1", "=A1\x1b[31m"] * 20})
    frame.to_csv("odd.csv", index=False)
    shown = [cli("fit", "odd.csv", *FAST), cli("inspect", "odd.csv"), cli("inspect", "odd.kev")]
    assert not any("\x1b" in result.out + result.err for result in shown)
    output = pd.read_csv(io.StringIO(cli("predict", "odd.kev", "odd.csv", "--keep", "=note").out), dtype=str)
    assert output["'=note"][:8].tolist() == ["'=1+1", "'@SUM(A1)", "'-2+3", "+1", "-1", "-1.5e3", "'=A1", "plain"]
    assert output.prediction[:2].tolist() == ["-1", "'=A1\x1b[31m"]


def test_libsvm_keeps_its_base_and_width(cli):
    Path("train").write_text("".join(f"{k % 2} 0:{k} {1 + k % 2}:1 4:{k % 3}\n" for k in range(40)))
    Path("narrow").write_text("0 1:1\n1 2:1\n")
    Path("wide").write_text("0 1:1 9:5\n1 2:1\n")
    cli("fit", "train", *FAST)
    narrow, wide = (cli("evaluate", "train.kev", name, "--json").json for name in ("narrow", "wide"))
    assert narrow["accuracy"] == wide["accuracy"] == 1
    assert narrow["warnings"] == []
    assert "ignored 1 value" in wide["warnings"][0].lower()


def test_files_without_a_header(cli, data):
    data.drop(columns="id").to_csv("bare.csv", index=False, header=False)
    data.drop(columns=["id", "bought"])[:1].to_csv("one.csv", index=False, header=False)
    assert cli("fit", "bare.csv", *FAST, "--json").json["rows"] == 240
    assert len(cli("predict", "bare.kev", "one.csv").out.splitlines()) == 2


def test_rows_without_a_target(cli, data):
    data.assign(bought=data.bought.where(data.index >= 7)).to_csv("gaps.csv", index=False)
    fit = cli("fit", "gaps.csv", *FAST, "--json").json
    assert (fit["rows"], "7 rows" in fit["warnings"][0]) == (233, True)
    assert cli("evaluate", "gaps.kev", "gaps.csv", "--json").json["rows"] == 233
    assert len(cli("predict", "gaps.kev", "gaps.csv").out.splitlines()) == 241


@pytest.mark.parametrize("target", ["bought", "id", "empty"])
def test_inspect_with_or_without_a_usable_target(cli, data, target):
    data.assign(empty=None).to_csv("shop.csv", index=False)
    facts = cli("inspect", "shop.csv", "--target", target, "--drop", "region", "--category", "income", "--json").json
    columns = {c["name"]: (c["type"], c["used"]) for c in facts["columns"]}
    assert (facts["rows"], facts["target"], facts["task"] is None) == (240, target, target != "bought")
    expected = {
        "age": ("number", True),
        "income": ("category", True),
        "region": ("category", False),
        "joined": ("date", True),
    }
    assert expected.items() <= columns.items()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv", "absent.csv: no such file"),
        ("fit .", "it is a folder"),
        ("fit shop.csv --target bougth", "Did you mean 'bought'"),
        ("fit shop.csv --drop height", "no column 'height'"),
        ("fit single.csv", "only one class"),
        ("fit shop.csv --target id", "240 classes; the limit is"),
        ("fit shop.csv --kernel rbf(gamma=)", "character 11"),
        ("fit shop.csv --task regression", "target 'bought' has '"),
        ("fit shop.csv --holdout 20", "--holdout is a fraction"),
        ("fit shop.csv --weight plan", "--weight needs a number"),
        ("fit shop.csv --method gp --set depth=3", "no setting 'depth'"),
        ("fit shop.csv --method forest", "Unknown method"),
        ("fit shop.csv --evaluations many", "invalid int"),
        ("fit shop.csv --out shop.csv", "already uses that file"),
        ("fit shop.csv --out nowhere/model.kev", "does not exist"),
        ("fit shop.csv --checkpoint single.csv", "not a kernevo checkpoint"),
        ("predict shop.csv shop.csv", "not a kernevo model"),
        ("compare shop.csv --methods auto,forest", "Unknown method 'forest'"),
        ("train", "invalid choice"),
    ],
)
def test_bad_input_gets_one_message(cli, data, command, message):
    data.assign(bought="yes").to_csv("single.csv", index=False)
    result = cli(*command.split(), status=2)
    assert (result.out, result.err.count("error:")) == ("", 1)
    assert message in result.err
    assert not list(Path().glob("*.kev"))


def imported_by(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "kernevo", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_and_predict_import_little(cli, data):
    cli("fit", "shop.csv", *FAST)
    assert not {"numpy", "polars"} & imported_by("--help")
    modules = imported_by("predict", "shop.kev", "shop.csv")
    assert "polars" in modules
    assert not {"sklearn", "numba", "kernevo.search", "kernevo.svm"} & modules


def test_the_demo_shows_live_progress_on_a_terminal(tmp_path):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "kernevo", "demo", "--time", "2"]
    process = subprocess.Popen(
        command, cwd=tmp_path, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while block := os.read(screen, 4096):
            shown += block
    assert process.wait() == 0
    assert all(words in shown for words in (b"generation", b"a second", b"s left", b"best RMSE", b"unseen rows"))
    assert not list(tmp_path.iterdir())


def test_a_terminal_gets_each_text_column_under_its_own_name():
    chunk = pl.DataFrame({"id": ["a"], "prediction": ["yes"], "probability": [0.5]})
    assert _for_terminal(chunk).equals(chunk)
