"""Dates as people write them, and the zones of times."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from babel.dates import format_date
from hypothesis import given
from hypothesis import strategies as st

from kernevo import EvolvedSVR, InputError, KernevoWarning, load, read_table
from kernevo.tables.columns.inference import infer_table
from kernevo.tables.columns.new_rows import new_table

pytestmark = pytest.mark.filterwarnings("error::kernevo.errors.KernevoWarning")

MONTHS = pd.date_range("2010-01-01", periods=40, freq="MS")
HOURS = pd.date_range("2023-03-05", periods=400, freq="h", tz="America/New_York")  # the clocks change on the 12th
WAVE = np.sin(2 * np.pi * HOURS.hour.to_numpy() / 24)


def dates(read, cells, **options):
    return read(pd.DataFrame({"month": cells, "y": 0.5}).to_csv(index=False), **options)[0]["month"].to_list()


def fitted(X, y):
    return EvolvedSVR(kernel="rbf(gamma=0.5)", C=10, time_column=False, random_state=0, n_jobs=1).fit(X, y)


@pytest.mark.parametrize("language", ["en", "en_GB", "de", "de_AT", "fr", "es", "it", "pt", "nl", "pl", "ru", "tr"])
@pytest.mark.parametrize("length", ["medium", "long"])
def test_the_months_of_european_languages(read, language, length):
    days = [date(2024, month, 2 * month) for month in range(1, 13)]
    assert dates(read, [format_date(day, length, language) for day in days]) == list(pd.to_datetime(days))


@pytest.mark.parametrize("form", ["%Y%m", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%Y", "%B %Y"])
def test_months_in_any_form(read, form):
    assert dates(read, MONTHS.strftime(form)) == list(MONTHS)
    assert dates(read, MONTHS.delete([3, 4, 17]).strftime(form)) == list(MONTHS.delete([3, 4, 17]))


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("month", [202401, 202402, 202413], "number"),
        ("month", [202401, 202402] * 9, "number"),
        ("month", [202401, 202402, 202403], "date"),
        ("a", [202401, 202402, 202403], "number"),
        ("a", [202301, 202304, 202401, 202402], "number"),
        ("student_id", [201801, 201810, 201901], "number"),
        ("pincode", [201001, 201012, 201105], "number"),
        ("date_id", [20240131, 20240201, 20240202], "date"),
        ("a", ["2", "4", "two", "four"] * 9, "category"),
        ("a", ["Plan 2024 Q1", "Actual 2024 Q1"], "category"),
        ("a", ["Mar-01", "Mar-02", "Mar-03"], "category"),
        ("a", ["Mo, 01.04.2024", "Di, 02.04.2024"], "date"),
        ("a", ["10/1/2015", "3/1/2019", "7/1/2021", "4/1/2021"], "date"),
    ],
    ids=str,
)
def test_codes_are_told_from_dates(name, cells, kind):
    assert infer_table({name: cells}).schema.columns[0].type == kind


def test_whole_numbers_with_no_telling_name_become_dates_with_a_notice():
    with pytest.warns(KernevoWarning, match="read as dates. --number"):
        assert infer_table({"a": [202311, 202312, 202401]}).schema.dates == ["a"]


def test_a_stray_number_among_dates_is_missing():
    with pytest.warns(KernevoWarning, match="row 41 has '0'"):
        assert np.isnan(infer_table({"a": [*MONTHS.astype(str), "0"]}).column("a")[-1])


def test_the_training_order_holds_against_the_spacing_of_new_rows():
    schema = infer_table({"a": ["01/13/2020", "02/14/2020"]}).schema
    cells = ["01/04/2023", "01/05/2023", "01/06/2023", "01/04/2024"]
    assert new_table({"a": cells}, schema).column("a").tolist() == [pd.Timestamp(cell).timestamp() for cell in cells]


def test_a_column_that_is_not_used_may_be_ambiguous(cli):
    open_days = np.resize(["01/02/2024", "03/04/2024"], 40)
    pd.DataFrame({"made": "01/02/2024", "due": open_days, "a": WAVE[:40], "y": 0.5 + WAVE[5:45]}).to_csv(
        "t", index=False
    )
    assert [column["used"] for column in cli("inspect", "t", "--drop", "due", "--json").json["columns"]] == [0, 0, 1]


def test_a_model_of_whole_number_months_takes_them_in_any_form(read):
    numbers = MONTHS.strftime("%Y%m").astype(int)
    y = np.arange(40.0)
    X, _ = read(pd.DataFrame({"month": numbers, "y": y}).to_csv(index=False))
    model = fitted({"month": numbers.tolist()}, y)
    for rows in (X, X[:40], {"month": numbers.tolist()}):
        np.testing.assert_array_equal(model.predict(rows), fitted(pd.DataFrame({"month": MONTHS}), y).predict(X))
    assert model.predict({"month": 201002}) == pytest.approx(model.predict(X)[1])


def test_a_model_that_has_them_as_numbers_never_gets_seconds(read):
    rows = pd.DataFrame({"month": MONTHS.strftime("%Y%m").astype(int)})
    model = fitted(rows.assign(month=rows.month + np.eye(40)[0] / 2), np.arange(40.0))
    X, _ = read(rows.assign(y=0.5).to_csv(index=False))
    np.testing.assert_array_equal(model.predict(X), model.predict(rows))
    with pytest.raises(InputError, match="is a date, where the model has numbers"):
        model.predict(X[:5])


def test_an_order_that_nothing_settles_is_refused(read):
    year = MONTHS[:12].strftime("%d/%m/%Y")  # or twelve days of January
    with pytest.raises(InputError, match="--date-order"):
        fitted({"month": list(year)}, np.arange(12.0))
    with pytest.warns(KernevoWarning, match="--date-order.*stays text"):
        assert dates(read, year) == list(year)
    assert dates(read, year, date_order="dmy") == list(MONTHS[:12])


@given(st.lists(st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)), min_size=1, max_size=9), st.integers(-12, 14))
def test_times_match_pandas(moments, offset):
    for form in ("%Y-%m-%dT%H:%M:%S.%f", "%d %b %Y %I:%M:%S %p", "%A, %B %d, %Y %H:%M"):
        cells = [f"{moment:{form}}{offset:+03}:00" for moment in moments]
        expected = [pd.Timestamp(datetime.strptime(cell, f"{form}%z")).timestamp() for cell in cells]
        np.testing.assert_allclose(infer_table({"a": [*cells, None]}).column("a")[:-1], expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("library", ["pandas", "polars", "Arrow", "Parquet"])
def test_a_time_with_no_zone_is_in_the_training_zone(library, tmp_path):
    zoned = pd.DataFrame({"at": HOURS})
    zoned.assign(y=WAVE).to_parquet(tmp_path / "t.parquet")
    X = {
        "pandas": zoned,
        "polars": pl.from_pandas(zoned),
        "Arrow": pl.from_pandas(zoned).to_arrow(),
        "Parquet": read_table(tmp_path / "t.parquet")[0][:400],
    }[library]
    fitted(X, WAVE).save(tmp_path / "m.kev")
    model = load(tmp_path / "m.kev")
    local = HOURS.tz_localize(None)
    for cells in (local, local.astype(str), HOURS.tz_convert("Asia/Tokyo"), HOURS.astype(str)):
        np.testing.assert_array_equal(model.predict(pd.DataFrame({"at": cells})), model.predict(zoned))
    for cell in (str(local[300]), str(HOURS[300]), HOURS[300].to_pydatetime()):
        assert model.predict({"at": cell}) == pytest.approx(model.predict(zoned)[300])


def test_offsets_in_text_give_the_zone_unless_they_differ(read):
    winter = pd.DataFrame({"at": HOURS[:150].astype(str)})
    X, _ = read(winter.assign(y=0.5).to_csv(index=False))
    model = fitted(X, WAVE[:150])
    for rows in (X[:150], pd.DataFrame({"at": HOURS[:150].tz_localize(None)})):
        np.testing.assert_array_equal(model.predict(rows), model.predict(winter))
    with pytest.raises(InputError, match="should hold times with an offset"):
        fitted({"at": list(HOURS.astype(str))}, WAVE).predict({"at": "2023-03-10 12:00"})
