"""Every row is written whole, or the write fails with a message."""

from datetime import date, datetime
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
import xlsxwriter

from kernevo import EvolvedSVR


@pytest.fixture
def kept(cli):
    a = np.random.default_rng(0).normal(size=40)
    EvolvedSVR(kernel="linear()", C=1, n_jobs=1).fit({"a": a}, a).save("m.kev")

    def predict(cells, out="o.xlsx", status=0):
        pl.DataFrame({"a": [0.1] * len(cells), "kept": cells}).write_parquet("new.parquet")
        return cli("predict", "m.kev", "new.parquet", "--keep", "kept", "--out", out, status=status)

    return predict


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["<r>a</r>", "x" * 32_767], ["<r>a</r>", "x" * 32_767]),
        ([datetime.max, datetime(2020, 1, 2), None], ["9999-12-31 23:59:59.999999", datetime(2020, 1, 2), None]),
        (pl.Series([3_000_000], dtype=pl.Int32).cast(pl.Date), ["+10183-09-21"]),
        ([date(1850, 1, 1)], ["1850-01-01"]),
    ],
    ids=["markup", "the last moment", "a far year", "an early year"],
)
def test_a_cell_is_written_as_it_is(kept, cells, expected):
    kept(cells)
    _, *rows = openpyxl.load_workbook("o.xlsx").active.values
    assert [cell for cell, _ in rows] == expected
    assert all(isinstance(prediction, float) for _, prediction in rows)


def test_a_cell_that_is_too_long_in_utf_16_is_refused(kept):
    assert "32,767 characters" in kept(["x" * 32_000 + "\U0001f600" * 500], status=2).err
    assert not Path("o.xlsx").exists()


def test_a_full_temporary_folder_gives_a_message(kept, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(xlsxwriter.Workbook, "_store_workbook", fail)
    assert "No space left" in kept(["a"], status=2).err


def test_a_null_list_is_an_empty_cell(kept):
    kept([[1, 2], None], "o.csv")
    assert pl.read_csv("o.csv")["kept"].to_list() == ["[1, 2]", None]
