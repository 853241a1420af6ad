"""A file as people really save it reads as the clean one does."""

import bz2
import csv
import gzip
import io
import lzma
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.datasets import dump_svmlight_file

from examples import customers, documents
from kernevo import InputError, KernevoWarning, limits, read_table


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
    "zoned times": lambda: text(date_format="%Y-%m-%dT02:00:00+02:00"),
    "gzip": lambda: gzip.compress(text().encode()),
    "bzip2": lambda: bz2.compress(text().encode()),
    "xz": lambda: lzma.compress(text().encode()),
    "zip": lambda: zipped(text()),
    "parquet": parquet,
    "workbook": workbook,
    "workbook with a title": lambda: workbook(title="Customers", startrow=3, startcol=1),
    "workbook of text": lambda: workbook(pd.read_csv(io.StringIO(text(decimal=",")), dtype=str, keep_default_na=False)),
}


@pytest.fixture
def read(tmp_path):
    def read(content, *arguments, **options):
        (tmp_path / "data").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / "data", *arguments, **options)

    return read


def test_the_clean_file(read):
    X, y = read(text())
    assert X["zip"][0] == "01200"
    assert "NA" in X["region"]
    np.testing.assert_array_equal(X["income"], table().income)
    np.testing.assert_array_equal(X["joined"], table().joined)
    np.testing.assert_array_equal(y, table().y)


@pytest.mark.parametrize("target", [None, "y"])
@pytest.mark.parametrize("saving", SAVINGS)
def test_a_saving_reads_as_the_clean_file(read, saving, target):
    (X, y), (clean, clean_y) = read(SAVINGS[saving](), target), read(text())
    assert_frame_equal(X, clean, check_exact=True)
    np.testing.assert_array_equal(y, clean_y)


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
    with pytest.warns(KernevoWarning, match="row 30,001 has 'twelve'"):
        X, _ = read(save(pd.DataFrame({"a": [*range(30_000), "twelve"], "y": 1})))
    assert X["a"][-1] == "twelve"


@pytest.mark.parametrize(
    ("content", "flag", "options", "value"),
    [
        ('a,y\n"1,234",0\n"5,678",1\n', "--decimal", {"decimal": ","}, "1.234"),
        ("a,y\n01/02/2020,0\n03/04/2020,1\n", "--date-order", {"date_order": "dmy"}, "2020-02-01"),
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
        ("", "empty"),
        ("a,b\n", "no rows"),
        (bytes(range(256)) * 4, "not text"),
        (gzip.compress(b"a,b\n1,2\n" * 999)[:40], "cut short"),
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
    monkeypatch.setattr(limits, "DATA_BYTES", 2**20)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read(gzip.compress(b"1,2\n" * 2**19))


def test_a_stray_far_cell_is_refused(read):
    import openpyxl

    book, packed = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(packed)
    with pytest.raises(InputError, match="column XFD"):
        read(packed.getvalue())


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_matches_scikit_learns_writer(read, zero_based):
    (X, y), packed = documents(50, 80), io.BytesIO()
    dump_svmlight_file(X.toarray(), y, packed, zero_based=zero_based, comment="a remark", query_id=y)
    found, labels = read(packed.getvalue())
    np.testing.assert_allclose(found.toarray(), X.toarray()[:, : found.shape[1]])
    assert (found.nnz, labels.tolist()) == (X.nnz, y.tolist())


ARFF = """% a remark
@RELATION r
@attribute 'the size' REAL
@attribute note string
@attribute y {no, 'yes, sir'}
@data
1.5, 'it\\'s, here', no % a remark
?,plain,'yes, sir'
{0 3, 1 "sparse"}
"""


def test_arff(read):
    X, y = read(ARFF)
    assert X.to_dict(as_series=False) == {"the size": [1.5, None, 3], "note": ["it's, here", "plain", "sparse"]}
    assert y.tolist() == ["no", "yes, sir", "no"]


@pytest.mark.parametrize(
    "content",
    [ARFF, "# c\n+1 qid:2 1:0.5 3:1e-3\n-1\n2 7:1 2:4 # d\n", 'a;b;y\n1,5;"x";0\n2;z;1\n'],
    ids=["arff", "libsvm", "csv"],
)
@given(
    st.lists(
        st.tuples(st.integers(0, 200), st.integers(0, 8), st.text("@{}:,;'\"%?#\\ \t\n\r-.e019\0é٣", max_size=4)),
        max_size=3,
    )
)
def test_damage_gives_rows_or_a_clear_refusal(read, content, damage):
    for start, length, patch in damage:
        content = content[: start % len(content)] + patch + content[start % len(content) + length :]
    try:
        X, y = read(content)
    except InputError as problem:
        assert str(problem).endswith(".")  # noqa: PT017
    else:
        assert X.shape[0] == len(y)


def test_the_public_files_have_the_manifests_rows(shared):
    manifest = pd.read_csv(shared / "MANIFEST.tsv", sep="\t", quoting=csv.QUOTE_NONE)
    files = manifest[manifest.path.str.startswith("formats/")]
    assert len(files) > 20
    for file in files.itertuples():
        if "multilabel" in file.path:
            with pytest.raises(InputError, match=r"line 2: .*Multilabel"):
                read_table(shared / file.path)
        else:
            assert read_table(shared / file.path)[0].shape[0] == int(file.rows), file.path
