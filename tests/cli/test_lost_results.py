"""A result survives a broken stream or a failed write, and the exit status says what happened."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from examples import customers
from kernevo import EvolvedSVC, load

FIT = ("fit", "shop.csv", "--evaluations", 4)
needs_full_device = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")


@pytest.fixture
def table(cli):
    X, y = customers(80)
    X.assign(bought=y).to_csv("shop.csv", index=False)
    return X


@pytest.fixture
def predictions(cli, table):
    """What `predict` prints for the model in m.kev."""
    cli(*FIT, "--out", "m.kev")
    return cli("predict", "m.kev", "shop.csv").out


def shell(arguments, before="", **streams):
    """Runs kernevo as its own process. `arguments` may hold redirections."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    command = f'{before} exec "$0" -m kernevo {arguments}'
    return subprocess.run(["sh", "-c", command, sys.executable], text=True, timeout=120, **streams)


@pytest.fixture
def pipe_without_reader():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("closing", ["", ">&- 2>&-"])
def test_closed_streams_do_not_cost_the_model(predictions, closing, pipe_without_reader):
    command = f"fit shop.csv --evaluations 4 --out again.kev {closing}"
    assert shell(command, stdout=pipe_without_reader, stderr=pipe_without_reader).returncode == 0
    assert Path("again.kev").read_bytes() == Path("m.kev").read_bytes()


def test_progress_on_a_closed_stream_does_not_cost_a_fit(monkeypatch):
    X, y = customers(80)
    with open(os.devnull, "w") as closed:
        monkeypatch.setattr(sys, "stderr", closed)
    assert EvolvedSVC(max_evaluations=4, verbose=1, random_state=0).fit(X, y).score(X, y) > 0.7


@pytest.mark.usefixtures("predictions")
def test_the_status_is_true(pipe_without_reader):
    assert shell("predict m.kev absent.csv", stderr=pipe_without_reader).returncode == 2
    assert shell("predict m.kev shop.csv >&-").returncode == 2
    left_early = shell("predict m.kev shop.csv", stdout=pipe_without_reader)
    assert (left_early.returncode, left_early.stderr) == (0, "")
    cut_short = shell("predict m.kev shop.csv > cut.csv", before="ulimit -f 1; export PYTHONUNBUFFERED=1;")
    assert (cut_short.returncode, cut_short.stderr) == (2, "error: standard output: File too large.\n")


@pytest.mark.usefixtures("predictions")
def test_a_failed_write_keeps_the_old_file():
    Path("scores.csv").write_text("prediction\n1\n")
    done = shell("predict m.kev shop.csv --out scores.csv", before="ulimit -f 1;")
    assert (done.returncode, done.stderr) == (2, "error: scores.csv: File too large.\n")
    assert Path("scores.csv").read_text() == "prediction\n1\n"
    assert sorted(os.listdir()) == ["m.kev", "scores.csv", "shop.csv"]


@needs_full_device
@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("failing", ["--out", "--history", "--report"])
def test_one_failed_file_costs_nothing_else(cli, failing):
    files = {"--out": "m.kev", "--history": "h.csv", "--report": "r.html", failing: "/dev/full"}
    done = cli(*FIT, "--json", *(word for pair in files.items() for word in pair), status=2)
    assert done.json["test"]["rows"] == 16
    assert done.json["model"] == (None if failing == "--out" else "m.kev")
    assert done.err.endswith("was not written to /dev/full. No space left on device.\n")
    assert set(os.listdir()) == {"shop.csv", *files.values()} - {"/dev/full"}


@needs_full_device
@pytest.mark.usefixtures("predictions")
def test_other_commands_name_the_file_that_failed(cli):
    done = cli("compare", "shop.csv", "--methods", "majority", "--csv", "/dev/full", "--report", "r.html", status=2)
    assert done.out.endswith("\n\nWrote r.html.\n")
    assert "majority has" in done.out
    assert "/dev/full" in done.err
    assert "/dev/full: No space" in cli("export", "m.kev", "--onnx", "/dev/full", status=2).err
    assert "/dev/full: No space" in cli("predict", "m.kev", "shop.csv", "--out", "/dev/full", status=2).err
    full = shell("inspect m.kev > /dev/full")
    assert (full.returncode, full.stderr) == (2, "error: standard output: No space left on device.\n")


@pytest.mark.usefixtures("table")
def test_ctrl_c_during_the_report_still_prints_the_result(cli, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", interrupt)
    done = cli(*FIT, "--report", "r.html", status=130)
    assert "majority class" in done.out
    assert "Saved shop.kev" in done.out
    assert "r.html" not in done.out


def test_an_open_file_is_appended_to(cli, predictions):
    Path("all.csv").write_text("earlier\n")
    assert shell("predict m.kev shop.csv --out /dev/stdout >> all.csv").returncode == 0
    with open("all.csv", "a") as opened:
        os.symlink(f"/dev/fd/{opened.fileno()}", "link")
        paths = [f"/dev/fd/{opened.fileno()}", "link", f"/proc/self/fd/{opened.fileno()}"]
        paths = [path for path in paths if os.path.exists(path)]
        for path in paths:
            cli("predict", "m.kev", "shop.csv", "--out", path)
    assert Path("all.csv").read_text() == "earlier\n" + predictions * (1 + len(paths))


def test_a_model_written_to_an_appending_descriptor_loads(cli, predictions):
    with open("piped.kev", "ab") as opened:
        load("m.kev").save(f"/dev/fd/{opened.fileno()}")
    assert cli("predict", "piped.kev", "shop.csv").out == predictions
    with open("piped.kev", "rb") as opened:
        assert "not open for writing" in cli(*FIT, "--out", f"/dev/fd/{opened.fileno()}", status=2).err


@pytest.mark.usefixtures("table")
def test_names_at_the_limit_and_folders(cli):
    longest = "é" * 125 + "m.kev"
    cli(*FIT, "--out", longest)
    for name, cause in ((longest + "x", "too long"), ("models/", "folder"), ("models/.", "folder")):
        refusal = cli(*FIT, "--out", name, status=2)
        assert cause in refusal.err
        assert not refusal.out
    assert sorted(os.listdir()) == ["shop.csv", longest]


@pytest.mark.parametrize("separator", ["\n", "\u2028"])
def test_a_label_cannot_start_a_line(cli, separator):
    X, y = customers(80)
    labels = [f"{label}{separator}FORGED" for label in y]
    X.assign(**{f"bought{separator}FORGED": labels}).to_parquet("shop.parquet")
    shown = [cli("fit", "shop.parquet", "--evaluations", 4), cli("inspect", "shop.parquet"), cli("inspect", "shop.kev")]
    assert not any(line.startswith("FORGED") for done in shown for line in (done.out + done.err).splitlines())
    assert all("FORGED" in label for label in json.loads(cli("inspect", "shop.kev", "--json").out)["classes"])
