"""A workbook's stored types and merged cells decide how it is read."""

import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from kernevo import InputError, KernevoWarning, read_table

pytestmark = pytest.mark.filterwarnings("error::kernevo.errors.KernevoWarning")


@pytest.fixture
def read(tmp_path):
    def read(rows, merged=(), epoch=None, **options):
        book = openpyxl.Workbook()
        book.epoch = epoch or book.epoch
        book.active.title = "Notes"
        sheet = book.create_sheet("Data & more")
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
        book.save(tmp_path / "table.xlsx")
        X, y = read_table(tmp_path / "table.xlsx", **options)
        return X.to_dict(as_series=False) | {"y": y.tolist()}

    return read


def beside_commas(cells):
    return [["a", "text", "y"], *([cell, f"{k},5", "pq"[k % 2]] for k, cell in enumerate(cells))]


def clock(hour, minute=0, second=0):
    return datetime(1970, 1, 1, hour, minute, second)


@pytest.mark.parametrize("epoch", [None, CALENDAR_MAC_1904])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1.234, "n/a", 2.345], [1.234, None, 2.345]),
        ([1.234, "#DIV/0!", 1e-12], [1.234, None, 1e-12]),
        ([1.234, "2,5", -0.05, 7], [1.234, 2.5, -0.05, 7]),
        ([6e23, "-", 3e20], [6e23, None, 3e20]),
        ([True, "n/a", False], [1, None, 0]),
        ([time(10, 30), "n/a", time(0), time(23, 59, 59)], [clock(10, 30), None, clock(0), clock(23, 59, 59)]),
        ([time(10, 30), "11:15", time(9)], [clock(10, 30), clock(11, 15), clock(9)]),
        ([timedelta(hours=30), None, timedelta(days=70, seconds=1.5)], [108_000, None, 6_048_001.5]),
        ([date(2020, 2, 1), "#N/A", datetime(1905, 1, 2, 3)], [datetime(2020, 2, 1), None, datetime(1905, 1, 2, 3)]),
    ],
    ids=str,
)
def test_a_stored_value_is_not_read_again(read, cells, expected, epoch):
    found = read(beside_commas(cells), epoch=epoch)
    assert found["a"] == expected
    assert found["text"][:2] == [0.5, 1.5]


def test_stored_numbers_ignore_the_decimal_flag_and_a_stray_word(read):
    numbers = [1.001 + k for k in range(40)]
    with pytest.warns(KernevoWarning, match="'broken'"):
        found = read(beside_commas([*numbers, "broken"]), decimal=",", column_types={"a": "number"})
    assert found["a"][:-1] == pytest.approx(numbers, rel=1e-14)


def test_levels_keep_their_spelling(read):
    assert read(beside_commas([1.5, "small", "large", "huge"]))["a"] == ["1.5", "small", "large", "huge"]


def test_a_stored_target_keeps_its_type(read):
    assert read([["a", "y"], [1, True], [2, False]])["y"] == [True, False]
    assert read([["a", "y"], ["1,5", 1.234], ["2,5", 2.345]])["y"] == [1.234, 2.345]


def test_merged_cells_are_filled(read):
    rows = [[], [None, "site", "from", "to", "y"], [None, "A", 1.5, None, 1], [None, None, 2, 3, 2]]
    rows += [[None, "B", 4, None, 3], [None, None, None, None, 4], [None, None, 5, 6, 5]]
    assert read(rows, ["B3:B4", "C3:D3", "B5:B6", "C5:D6"]) == {
        "site": ["A", "A", "B", "B", None],
        "from": [1.5, 2, 4, 4, 5],
        "to": [1.5, 3, 4, 4, 6],
        "y": [1, 2, 3, 4, 5],
    }


@pytest.mark.parametrize("target", [None, "y"])
def test_merged_titles_and_headers(read, target):
    rows = [["Plots"], ["site", "Size", None, "y"], [None, "width", "height"]]
    rows += [["A", 1, 2, 3], ["B", 4, 5, 6], ["Second season"], ["A", 7, 8, 1], ["B", 3, 3, 2], ["Source: the farm"]]
    with pytest.warns(KernevoWarning, match="2 title rows|line 6, 9: skipped"):
        found = read(rows, ["A1:D1", "A2:A3", "B2:C2", "D2:D3", "A6:D6", "A9:D9"], target=target)
    assert found == {"site": list("ABAB"), "width": [1, 4, 7, 3], "height": [2, 5, 8, 3], "y": [3, 6, 1, 2]}


def test_a_merge_that_only_widens_a_column_adds_none(read):
    rows = [["site", None, "y"], ["A", None, 1], ["B", None, 2]]
    assert read(rows, ["A1:B1", "A2:B2", "A3:B3"]) == {"site": ["A", "B"], "y": [1, 2]}


@pytest.mark.parametrize("has_far_cell", [False, True])
def test_open_document_merges_times_and_far_cells(tmp_path, has_far_cell):
    def word(text, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'

    def at(hour):
        return f'<table:table-cell office:value-type="time" office:time-value="PT{hour:02}H30M00S"/>'

    rows = [
        word("site") + word("at") + word("for") + word("y"),
        word("A", 'table:number-rows-spanned="2"') + at(9) + at(2) + word("p"),
        "<table:covered-table-cell/>" + at(17) + at(30) + word("q"),
    ]
    urn = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{name}="{urn}:{name}:1.0"' for name in ("office", "table", "text"))
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    if has_far_cell:
        body += '<table:table-row table:number-rows-repeated="999999"><table:table-cell/></table:table-row>'
        body += f'<table:table-row><table:table-cell table:number-columns-repeated="999"/>{word("x")}</table:table-row>'
    with zipfile.ZipFile(tmp_path / "table.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="Data">'
            f"{body}</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    if has_far_cell:
        with pytest.raises(InputError, match="past the limit of 100,000,000 cells"):
            read_table(tmp_path / "table.ods")
    else:
        X, _ = read_table(tmp_path / "table.ods")
        assert X.rows() == [("A", clock(9, 30), 9000), ("A", clock(17, 30), 109_800)]
