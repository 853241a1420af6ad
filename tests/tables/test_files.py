"""A file as people really save it reads as the clean one does."""

import bz2
import csv
import gzip
import io
import lzma
import unicodedata
import warnings
import zipfile
from contextlib import nullcontext
from datetime import datetime
from decimal import Decimal
from itertools import cycle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from examples import customers
from kernevo import InputError, KernevoWarning, limits, read_table
from kernevo.tables.files import source

pytestmark = pytest.mark.filterwarnings("error::kernevo.errors.KernevoWarning")


def table():
    X, y = customers(60)
    return X.assign(zip=[f"0{1200 + k % 7}" for k in range(60)], share=np.arange(60) / 800, y=y)


def text(frame=None, **options):
    return (table() if frame is None else frame).to_csv(index=False, **options)


def spelled(column, spell, **options):
    return text(table().assign(**{column: table()[column].map(spell, na_action="ignore")}), **options)


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data.csv", content)
    return packed.getvalue()


def workbook(frame=None, title=None, **options):
    packed = io.BytesIO()
    with pd.ExcelWriter(packed, engine="openpyxl") as writer:
        (table() if frame is None else frame).to_excel(writer, sheet_name="Data", index=False, **options)
        if title:
            writer.sheets["Data"]["A1"] = title
    return packed.getvalue()


def parquet():
    packed, frame = io.BytesIO(), table()
    pl.DataFrame({c: frame[c].astype(object).where(frame[c].notna(), None).tolist() for c in frame}).write_parquet(
        packed
    )
    return packed.getvalue()


SAVINGS = {
    "semicolons and decimal commas": lambda: text(sep=";", decimal=","),
    "quoted decimal commas": lambda: text(decimal=","),
    "tabs": lambda: text(sep="\t"),
    "bars": lambda: text(sep="|"),
    "sep line": lambda: "sep=;\n" + text(sep=";"),
    "all quoted": lambda: text(quoting=csv.QUOTE_ALL),
    "cp1252": lambda: text().encode("cp1252"),
    "utf-16": lambda: text(sep="\t").encode("utf-16"),
    "utf-16 without a mark": lambda: text().encode("utf-16-le"),
    "byte order mark": lambda: text().encode("utf-8-sig"),
    "CR": lambda: text(lineterminator="\r"),
    "CRLF and empty lines": lambda: text(lineterminator="\r\n\r\n"),
    "title rows": lambda: "Customers, all regions\nExported,2024-01-05\n\n" + text(),
    "padded title": lambda: "Customers;;;;;;;\n;;;;;;;\n" + text(sep=";", decimal=",") + ";;;;;;;\n",
    "remark below": lambda: text() + "\nSource: the billing system\n",
    "header again": lambda: text(table()[:30]) + "Second half\n" + text(table()[30:]),
    "trailing columns": lambda: text(lineterminator=",,\n"),
    "padded cells": lambda: text().replace(",", " , "),
    "N/A": lambda: text(table().assign(income=table().income.astype(object).fillna("N/A"))),
    "thousands": lambda: spelled("income", "{:,.2f}".format),
    "currency": lambda: spelled("income", "${:,.2f}".format),
    "dotted thousands": lambda: spelled(
        "income", lambda v: f"{v:,.2f} €".translate(str.maketrans(",.", ".,")), sep=";", decimal=","
    ),
    "spaced thousands": lambda: spelled("income", lambda v: f"{v:,.2f}".replace(",", "\u00a0")),
    "decomposed accents": lambda: unicodedata.normalize("NFD", text()),
    "full-width digits": lambda: spelled("age", lambda v: str(v).translate(str.maketrans("0123.", "０１２３．"))),
    "percentages": lambda: spelled("share", "{:.3%}".format),
    "day first": lambda: text(date_format="%d/%m/%Y"),
    "month first": lambda: text(date_format="%m/%d/%y"),
    "month names": lambda: text(date_format="%d-%b-%Y"),
    "long dates": lambda: text(date_format="%B %d, %Y 12:00 AM"),
    "gzip": lambda: gzip.compress(text().encode()),
    "bzip2": lambda: bz2.compress(text().encode()),
    "xz": lambda: lzma.compress(text().encode()),
    "zip": lambda: zipped(text()),
    "parquet": parquet,
    "workbook": workbook,
    "workbook with a title": lambda: workbook(title="Customers", startrow=3, startcol=1),
    "workbook of text": lambda: workbook(pd.read_csv(io.StringIO(text(decimal=",")), dtype=str, keep_default_na=False)),
}
WARNINGS = {
    "title rows": "skipped 2 title rows",
    "padded title": "skipped 1 title row",
    "workbook with a title": "skipped 1 title row",
    "remark below": "line 63: skipped",
    "header again": "line 32, 33: skipped",
}


def test_the_clean_file(read):
    X, y = read(text())
    assert X["zip"][0] == "01200"
    assert "NA" in X["region"]
    np.testing.assert_array_equal(X["income"], table().income)
    np.testing.assert_array_equal(X["joined"], table().joined)
    np.testing.assert_array_equal(y, table().y)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "data"
    path.write_bytes(text().encode())
    return read_table(path)


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_saving_reads_as_the_clean_file(read, clean, saving):
    content = SAVINGS[saving]()
    for target in (None, "y"):
        with pytest.warns(KernevoWarning, match=WARNINGS[saving]) if saving in WARNINGS else nullcontext():
            X, y = read(content, target)
        assert_frame_equal(X, clean[0], check_exact=True)
        np.testing.assert_array_equal(y, clean[1])


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *((name, "é Köln 20°C €x “a” São Ærø naïve") for name in ("utf-8", "cp1252")),
        *((name, "plain é Москва 東京 Łódź שלום 🙂") for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        *((name, "plain é Москва 東京") for name in ("utf-16-le", "utf-16-be")),
    ],
)
def test_a_small_file_in_any_encoding(read, encoding, words):
    """Some first names are also the signatures of binary formats."""
    for word, first in zip(words.split(), cycle(["BMI", "ID3", "MZ", "name"])):
        for rows, end in ((1, ""), (40, "\r\n")):
            content = f"{first},y\n" + "123.456,x\n" * rows + f"7,{word}{end}"
            X, y = read(content.encode(encoding))
            assert (X.columns, y[-1]) == ([first], word)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("place", [2**16 - 2, 2**16 - 1, 2**16, 2**18 - 1, 300_001])
def test_one_late_accent(read, encoding, place):
    start = "a,y\n" + f"1,{'x' * 97}\n" * (place // 100 - 1) + "2,"
    word = "y" * (place - len(start)) + "€"
    assert read(f"{start}{word}\n".encode(encoding))[1][-1] == word


@pytest.mark.parametrize(
    ("saved", "given"),
    [("utf-8-sig", "utf-8"), ("utf-8-sig", "cp1252"), ("utf-16", "utf-16-le"), ("cp1251", "cp1251")],
)
def test_a_given_encoding_holds_unless_the_file_has_a_mark(read, saved, given):
    X, _ = read("город,y\nМосква,1\nКиев,2\n".encode(saved), encoding=given)
    assert X.to_dict(as_series=False) == {"город": ["Москва", "Киев"]}


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(
    "cell", ["Acme Ltd\n12 High St, Soho, London\nUK", "a, b\nc, d, e\nf, g", 'say "hi"\r\n\r\nbye', "x;y\n" * 9 + "z"]
)
def test_a_quoted_cell_may_hold_line_breaks(read, cell, separator):
    frame = pd.DataFrame({"n": [1, 2, 3], "note": ["u", "v", "w"], "y": [cell, "b", cell]})
    assert read(text(frame, sep=separator))[1].tolist() == [cell, "b", cell]
    assert read(text(frame[["n", "y", "note"]], sep=separator), "y")[1].tolist() == [cell, "b", cell]


@pytest.mark.parametrize("separator", [";", "\t", "|"])
def test_commas_in_footnotes_do_not_make_a_decimal_comma_the_separator(read, separator):
    rows = "".join(f"{k},5;{k % 3};{k}\n" for k in range(20))
    content = f"a;b;y\n{rows}Source: survey, first wave\nPreliminary, not audited\n"
    with pytest.warns(KernevoWarning, match="line 22"):
        X, y = read(content.replace(";", separator))
    assert (X["a"].to_list(), y.tolist()) == ([k + 0.5 for k in range(20)], list(range(20)))


def test_two_stray_quotes_that_pair_up_are_named(read):
    with pytest.warns(KernevoWarning, match="line 2: a quoted cell holds lines that look like rows"):
        read('a,b,y\n1,"two,3\n4,five,6\n7,eight",9\n1,x,2\n')


@pytest.mark.parametrize("kind", ["csv", "excel", "parquet", "arff"])
def test_a_name_is_never_a_pattern(read, kind, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_CELLS", 1)
    frame = pd.DataFrame(np.arange(400).reshape(100, 4) % 7 + 0.5, columns=["^GSPC close $", "*", "^.*$", "y"])
    declared = "".join(f"@attribute '{name}' real\n" for name in frame)
    savings = {"csv": text, "excel": workbook, "parquet": pd.DataFrame.to_parquet}
    savings["arff"] = lambda frame: f"{declared}@data\n{text(frame, header=False)}"
    X, _ = read(savings[kind](frame))
    assert X.to_dict(as_series=False) == frame.iloc[:, :3].to_dict("list")


def test_parquet_keeps_its_stored_types(read):
    frame = pd.DataFrame({"price": [Decimal("1.234"), Decimal("2.345")], "text": ["1,5", "2,25"]}, index=[7, 3])
    X, y = read(frame.assign(day=pd.to_datetime(["2020-02-01", "2020-03-04"]), y=[True, False]).to_parquet())
    assert X.row(0) == (1.234, 1.5, datetime(2020, 2, 1))
    assert y.tolist() == [True, False]


def test_no_header(read):
    with pytest.warns(KernevoWarning, match="no header"):
        X, _ = read(text(header=False))
    assert X.rows() == read(text())[0].rows()


def test_a_workbook_keeps_every_digit_and_sheets_are_chosen(read):
    values = np.random.default_rng(0).normal(size=20) * 10.0 ** np.arange(-14, 6)
    content = workbook(pd.DataFrame({"a": values, "y": [1.234, 2.345, 3.456, 4.567] * 5}))
    X, y = read(content, sheet="data")
    np.testing.assert_allclose(X["a"], values, rtol=1e-14)
    assert y[0] == 1.234
    with pytest.raises(InputError, match=r"no sheet 'Other'.*'Data'"):
        read(content, sheet="Other")


@pytest.mark.parametrize("save", [text, workbook])
def test_late_text_is_seen(read, save):
    """The libraries guess a column's type from its first 100 or 1,000 rows."""
    with pytest.warns(KernevoWarning, match="row 3,001 has 'twelve'"):
        X, _ = read(save(pd.DataFrame({"a": [*range(3000), "twelve"], "y": 1})))
    assert X["a"][-1] == "twelve"


@pytest.mark.parametrize(
    ("content", "flag", "options", "value"),
    [
        ('a,y\n"1,234",0\n"5,678",1\n', "--decimal", {"decimal": ","}, "1.234"),
        ("a,y\n01/02/2020,0\n03/04/2020,1\n", "--date-order", {"date_order": "dmy"}, "2020-02-01"),
        ("a;y\n1.234;0\n5.678;1\n", "--decimal", {"decimal": ","}, "1234"),
        ("a\ty\n1,234\t0\n5,678\t1\n", "--decimal", {"decimal": "."}, "1234"),
    ],
)
def test_an_ambiguous_spelling_names_its_flag(read, content, flag, options, value):
    with pytest.warns(KernevoWarning, match=flag):
        assert not str(read(content)[0]["a"][0]).startswith(value)
    assert str(read(content, **options)[0]["a"][0]).startswith(value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,y\n1,2,3\n1,2,5,3\n4,5,6\n", "line 3: it has 4 fields"),
        ("a,b,y\n1,2,5,3\n1,2,3\n4,5,6\n", "line 2: it has 4 fields"),
        ("a,b,y\n1,2,3\n1,2,5,\n4,5,6\n", "line 3: it has 4 fields"),
        ('a,b,y\n1,"two,3\n4,5,6\n', "line 2: a quote"),
        ('a,b,y\n1,"two,3\n4,5,6\n7,"eight",9\n', "line 2: a quote"),
        ('a,b,y\n1,2,3\na remark\n1,"two,3\n7,"eight",9\n', "line 4: a quote"),
        ('a,b,y\n1,2,3\n4,5,6,,\n1,"two,3\n7,"eight",9\n', "line 4: a quote"),
        ('a,y\n"one,2\n"three",4\n5,6\n', "line 2: a quote"),
        (np.random.default_rng(0).bytes(5000), "not text"),
        (b"a,y\n\x81,1\n", "--encoding"),
        ('@relation r\n@attribute d date "yyyy-MM"\n@data\n2020-01\n2020-13\n', "line 5: 'd' holds dates.*'2020-13'"),
        ("", "empty"),
        ("a,b\n", "no rows"),
        (bytes(range(256)) * 4, "not text"),
        (gzip.compress(b"a,b\n1,2\n" * 999, mtime=0)[:40], "cut short"),
        ("<!DOCTYPE html><p>Not found", "HTML"),
        (b"PAR1\x15\x00\x15", "Parquet file is damaged"),
        ("1 1:2\n1,0 2:3\n", "line 2: .*Multilabel"),
        ("1 1:2\n0 2:x\n", "line 2: expected index:value"),
        ("1 1:2\n0 99999999999:1\n", "line 2: .*past the limit"),
        ("@relation r\n@attribute a numeric\n@attribute y {a,b}\n@data\nmany,a\n", "line 5: 'a' is numeric"),
        (",".join(f"c{k}" for k in range(limits.TABLE_COLUMNS + 1)), "the limit is"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_the_unpacked_size_is_limited(read, monkeypatch):
    monkeypatch.setattr(limits, "DATA_BYTES", 2**24)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read(gzip.compress(b"1,2\n" * 2**23))


def test_a_stray_far_cell_is_refused(read):
    import openpyxl

    book, packed = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(packed)
    with pytest.raises(InputError, match="past the limit of 100,000,000 cells"):
        read(packed.getvalue())


def test_the_public_files_have_the_manifests_rows(shared):
    manifest = pd.read_csv(shared / "MANIFEST.tsv", sep="\t", quoting=csv.QUOTE_NONE)
    files = manifest[manifest.path.str.startswith("formats/")]
    assert len(files) > 20
    for file in files.itertuples():
        if "multilabel" in file.path:
            with pytest.raises(InputError, match=r"line 2: .*Multilabel"):
                read_table(shared / file.path)
        else:
            with warnings.catch_warnings():
                warnings.filterwarnings(
                    "ignore",
                    ".*(title row|a repeated header|too few fields|row 166 has|index is repeated)",
                    KernevoWarning,
                )
                assert read_table(shared / file.path)[0].shape[0] == int(file.rows), file.path
