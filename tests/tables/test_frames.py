"""Frames of any library, and new files, are read as the training rows were."""

import multiprocessing
import os
import threading
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.svm import SVC

from kernevo import EvolvedSVR, InputError, KernevoWarning, load, read_table

pytestmark = pytest.mark.filterwarnings("error::kernevo.errors.KernevoWarning")

RNG = np.random.default_rng(0)
NUMBERS = RNG.normal(size=(60, 3)).round(3)
Y = NUMBERS @ [1, 2, 3]
DAYS = pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(0, 365, 60), unit="D")
COLUMNS = {
    "size": NUMBERS[:, 0].tolist(),
    "price": [f"{1500 + 100 * value:,.2f} €" for value in NUMBERS[:, 1]],
    "day": DAYS.strftime("%d/%m/%Y").tolist(),
    "plan": ["basic", "plus", "max"] * 20,
}


def fitted(X, y=Y, **settings):
    return EvolvedSVR(kernel="rbf(gamma=0.1)", C=10, random_state=0, n_jobs=1, **settings).fit(X, y)


def containers():
    frame = pd.DataFrame(COLUMNS)
    return {
        "pandas": frame,
        "pandas on Arrow": frame.convert_dtypes(dtype_backend="pyarrow"),
        "polars": pl.DataFrame(COLUMNS),
        "Arrow table": pa.table(COLUMNS),
        "record batch": pa.record_batch(COLUMNS),
        "records": frame.to_records(index=False),
        "objects": frame.to_numpy(object),
        "dictionary": COLUMNS,
        "dictionaries": frame.to_dict("records"),
    }


def test_every_container_gives_the_same_model():
    frame = pd.DataFrame(COLUMNS)
    expected = fitted(frame).predict(frame)
    dask = pytest.importorskip("dask.dataframe", reason="the dask extra is not installed")
    for name, X in (containers() | {"lazy": pl.LazyFrame(COLUMNS), "dask": dask.from_pandas(frame, 2)}).items():
        np.testing.assert_array_equal(fitted(X).predict(X), expected, err_msg=name)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.Series(Y), "to_frame"),
        ({"a": [1, 2], "b": [3]}, "'b' is not"),
        (pl.DataFrame({"a": [[1, 2]] * 60}), "'a' holds List"),
        (np.zeros(60, dtype=[("a", float, 2)]), "'a' must have one value in each row"),
    ],
)
def test_other_things_are_clearly_refused(X, message):
    with pytest.raises(InputError, match=message):
        fitted(X)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_prediction_works_in_a_forked_child(tmp_path):
    rows = containers()
    rows["pandas"].assign(y=Y).to_csv(tmp_path / "rows.csv", index=False)
    rows["from a file"] = read_table(tmp_path / "rows.csv")[0]
    rows["polars"].select(pl.all().n_unique())  # starts polars' threads, which a child does not inherit
    model = fitted(rows["polars"])
    expected = model.predict(rows["polars"])

    def predict():
        os._exit(not all(np.array_equal(model.predict(X), expected) for X in rows.values()))

    child = multiprocessing.get_context("fork").Process(target=predict)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


SECONDS = RNG.integers(0, 10**6, 60)
WAITS = pd.Series(pd.to_timedelta(SECONDS, unit="s"))
STORED = {
    "decimals": ([Decimal(f"{value:.3f}") for value in 50 + NUMBERS[:, 0]], (50 + NUMBERS[:, 0]).round(3)),
    "Arrow durations": (WAITS.astype(pd.ArrowDtype(pa.duration("s"))), SECONDS),
    "timedelta objects": (pd.Series([timedelta(seconds=int(value)) for value in SECONDS], dtype=object), SECONDS),
    "durations as text": (WAITS.astype(str), SECONDS),
    "periods": (DAYS.to_period("Q"), DAYS.to_period("Q").start_time),
    "intervals": (pd.arrays.IntervalArray.from_arrays(SECONDS - 1, SECONDS + 1), SECONDS),
    "zoned times": (DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"), DAYS),
    "nullable": (pd.array([None, *SECONDS[1:]], dtype="Int64"), [np.nan, *SECONDS[1:]]),
    "numbers among text": (pd.Series([1.234, "2,5", "n/a"] * 20, dtype=object), [1.234, 2.5, np.nan] * 20),
}


@pytest.mark.parametrize("kind", STORED)
def test_the_stored_type_decides(kind):
    stored, plain = (pd.DataFrame({"a": cells, "b": ["1,5", "2,25"] * 30}) for cells in STORED[kind])
    np.testing.assert_allclose(fitted(stored).predict(stored), fitted(plain).predict(plain), atol=1e-9)


def test_a_name_like_a_pattern_and_a_duration_are_kept(cli):
    X = pl.DataFrame({"^GSPC close $": NUMBERS[:, 0], "wait": pl.Series([1500, 2500] * 30).cast(pl.Duration("ms"))})
    fitted(X, column_types={"wait": "category"}).save("m.kev")
    X.write_parquet("new.parquet")
    cli("predict", "m.kev", "new.parquet", "--keep", "^GSPC close $,wait", "--out", "p.csv")
    kept, predictions = read_table("p.csv")
    assert kept.rows() == list(zip(NUMBERS[:, 0], [1.5, 2.5] * 30, strict=True))
    np.testing.assert_allclose(predictions, load("m.kev").predict(X))


@pytest.mark.parametrize("names", [[10, 20, 30], [2, 0, 1], [0, 1, 2], [("a", 1), ("a", 2), ("b", 1)]], ids=str)
def test_columns_go_by_name_whatever_its_type(names):
    frame = pd.DataFrame(NUMBERS, columns=pd.Index(names))
    model = fitted(frame)
    expected = fitted(NUMBERS).predict(NUMBERS)
    for X in (frame, frame.iloc[:, ::-1], frame.sort_index(axis=1), NUMBERS):
        np.testing.assert_allclose(model.predict(X), expected, atol=1e-9)


def test_numbers_for_names_go_by_position_in_a_model_of_words():
    model = fitted(pd.DataFrame(NUMBERS, columns=["a", "b", "c"]))
    with pytest.warns(KernevoWarning, match="taken in order"):
        np.testing.assert_array_equal(model.predict(pd.DataFrame(NUMBERS, columns=[1, 2, 3])), model.predict(NUMBERS))


def test_default_names_do_not_shift_a_model_whose_last_column_is_unused():
    values = np.c_[NUMBERS, np.ones(60)]
    with pytest.warns(KernevoWarning, match="constant"):
        model = fitted(pd.DataFrame(values, columns=[1, 2, 3, 4]))
    np.testing.assert_array_equal(model.predict(pd.DataFrame(values)), model.predict(values))


@pytest.mark.parametrize("names", [[0, 1], [5, 9]], ids=str)
def test_numbered_columns_keep_their_types(names):
    plain = pd.DataFrame({"a": NUMBERS[:, 0], "b": [7, 8, 11] * 20})
    expected = fitted(plain, column_types={"b": "category"}).predict(plain)
    frame = plain.set_axis(names, axis=1)
    np.testing.assert_array_equal(fitted(frame, column_types={names[1]: "category"}).predict(frame), expected)
    np.testing.assert_array_equal(fitted(frame.astype({names[1]: "category"})).predict(frame), expected)


def test_default_names_and_arrays_go_together():
    expected = fitted(NUMBERS).predict(NUMBERS)
    np.testing.assert_array_equal(fitted(NUMBERS).predict(pd.DataFrame(NUMBERS)), expected)
    masked = np.ma.array(NUMBERS, mask=np.eye(60, 3))
    np.testing.assert_array_equal(fitted(NUMBERS).predict(masked), fitted(NUMBERS).predict(masked.filled(np.nan)))


def long_file(header, early, last):
    """More rows than one chunk holds, of which only the last shows how the others are to be read."""
    padding = "," * 500
    names = "".join(f",p{k}" for k in range(500))
    return f"{header}{names}\n" + f"{early}{padding}\n" * 2500 + f"{last}{padding}\n"


@pytest.mark.filterwarnings("ignore:.*(range|training):kernevo.errors.KernevoWarning")
@pytest.mark.parametrize("through", ["file", "pipe"])
def test_the_last_row_settles_a_whole_file(cli, through):
    X = pd.DataFrame({"day": DAYS.strftime("%m/%d/%Y"), "size": [f"{value:.2f}" for value in 2 + NUMBERS[:, 0]]})
    model = fitted(X, DAYS.day_of_year + 50 * NUMBERS[:, 0])
    model.save("m.kev")
    content = long_file("day,size", '01/12/2023,"1,250"', '30/11/2023,"2,5"')

    def write():
        with open("new.csv", "w") as file:
            file.write(content)

    if through == "pipe":
        os.mkfifo("new.csv")
        threading.Thread(target=write, daemon=True).start()
    else:
        write()
    cli("predict", "m.kev", "new.csv", "--out", "p.csv")
    expected = model.predict(pd.DataFrame({"day": pd.to_datetime(["2023-12-01", "2023-11-30"]), "size": [1.25, 2.5]}))
    np.testing.assert_allclose(pd.read_csv("p.csv").prediction, np.repeat(expected, [2500, 1]))


def test_the_model_settles_what_a_file_leaves_open(cli):
    pd.DataFrame({"day": COLUMNS["day"], "y": Y}).to_csv("train.csv", index=False)
    model = fitted(*read_table("train.csv"))
    model.save("m.kev")
    expected = model.predict(pd.DataFrame({"day": pd.to_datetime(["2023-12-01", "2023-03-04"])}))
    pd.DataFrame({"day": ["01/12/2023", "04/03/2023"], "y": expected}).to_csv("new.csv", index=False)
    assert cli("evaluate", "m.kev", "new.csv", "--target", "y", "--json").json["rmse"] < 1e-9
    with pytest.warns(KernevoWarning, match="--date-order"):
        X, _ = read_table("new.csv")
    np.testing.assert_array_equal(model.predict(X), expected)


def test_a_reading_that_nothing_settles_is_said():
    model = fitted(pd.DataFrame({"day": DAYS.strftime("%Y-%m-%d"), "count": RNG.integers(1000, 1020, 60)}))
    with pytest.raises(InputError, match=r"'01/02/2023' may have the day or the month first.*--date-order"):
        model.predict(pd.DataFrame({"day": ["01/02/2023"], "count": [1010]}))
    with pytest.warns(KernevoWarning, match="'1,010' is read with a thousands mark. --decimal"):
        model.predict(pd.DataFrame({"day": ["2023-01-02"], "count": ["1,010"]}))


@pytest.mark.parametrize("first_index", [0, 1])
def test_scikit_learn_fits_a_libsvm_file_as_it_is_read(tmp_path, first_index):
    (tmp_path / "t.svm").write_text(f"1 {first_index}:2\n-1 {first_index + 1}:3\n")
    X, y = read_table(tmp_path / "t.svm")
    assert SVC().fit(X, y).predict(X).tolist() == [1, -1]


def test_a_second_libsvm_file_gets_the_base_and_width_of_the_first(tmp_path):
    def read(rows):
        lines = (" ".join(f"{k}:{value}" for k, value in enumerate(row) if value) for row in rows)
        (tmp_path / "t.svm").write_text("".join(f"1 {line}\n" for line in lines))
        return read_table(tmp_path / "t.svm")[0]

    model = fitted(read(NUMBERS))
    for kept in ([0, 1, 1], [0, 1, 0], [1, 1, 0]):
        rows = NUMBERS[:5] * kept
        assert isinstance(read(rows), sparse.csr_matrix)
        np.testing.assert_allclose(model.predict(read(rows)), model.predict(rows))
    with pytest.warns(KernevoWarning, match="Ignored 5 values"):
        np.testing.assert_allclose(model.predict(read(np.c_[NUMBERS[:5], np.ones(5)])), model.predict(NUMBERS[:5]))
