"""A value is the same however another program has written it."""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kernevo import EvolvedSVC, EvolvedSVR, InputError, KernevoWarning, load, read_table

pytestmark = pytest.mark.filterwarnings("error::kernevo.errors.KernevoWarning")

RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=60).round(2)
SIZES = RNG.uniform(10, 90, 60).round(1)


def fitted(X, y, **settings):
    return EvolvedSVR(kernel="rbf(gamma=0.1)", C=10, random_state=0, n_jobs=1, **settings).fit(X, y)


def with_levels(levels):
    return pd.DataFrame({"level": np.resize(np.array(levels, dtype=object), 60), "noise": NOISE})


def level_model(levels):
    effects = np.resize(np.arange(len(levels)), 60)
    return fitted(with_levels(levels), effects + NOISE, column_types={"level": "category"})


RESAVED = {
    "as floats": (["3", "4", "100000"], ["3.0", "4,0", "1e+05"]),
    "as whole numbers": (["3.0", "4.50", "5.0"], [3, 4.5, 5]),
    "spaces": (["New York", "San José", "Le Mans"], ["New\u00a0York", "  San  José ", "\u200bLe Mans\ufeff"]),
    "accents": (["Zürich", "Köln"], [unicodedata.normalize("NFD", city) for city in ("Zürich", "Köln")]),
    "apostrophes": (["L'Aquila", "Côte d’Or"], ["L’Aquila", "Côte d'Or"]),
    "truth": (["TRUE", "FALSE", "maybe"], [True, False, "maybe"]),
    "leading zeros": (["01234", "00501", "10115"], [1234, 501, 10115]),
    "days": (["2024-01-31", "2024-02-01"], ["31/01/2024", "01/02/2024"]),
    "typed days": (["2024-01-31", "2024-02-01"], list(pd.to_datetime(["2024-01-31", "2024-02-01"]))),
    "times": (["09:00", "18:30"], ["9:00:00 AM", "18:30:00"]),
}


@pytest.mark.parametrize("saving", RESAVED)
def test_a_resaved_level_is_the_same_level(saving):
    levels, resaved = RESAVED[saving]
    model = level_model(levels)
    np.testing.assert_array_equal(model.predict(with_levels(resaved)), model.predict(with_levels(levels)))


def test_two_spellings_in_training_are_one_level():
    clean = level_model(["3", "a b", "TRUE"])
    effects = np.resize(np.arange(3), 60)
    mixed = fitted(with_levels(["3", "a b", "TRUE", "3.0", "a\u00a0b", "True"]), effects + NOISE)
    rows = with_levels(["3", "a b", "TRUE"])
    np.testing.assert_allclose(mixed.predict(rows), clean.predict(rows), atol=1e-6)


def test_lost_zeros_are_not_guessed_where_two_levels_fit():
    model = level_model(["01", "001", "2"])
    with pytest.warns(KernevoWarning, match="not seen in training"):
        model.predict(with_levels(["1"]))


def test_a_released_model_knows_other_spellings():
    model = load(Path(__file__).parents[1] / "model" / "golden" / "version-1-regression.kev")
    row = pd.DataFrame({"age": [40], "income": 2e4, "plan": "plus", "region": "südwest", "joined": "2021-05-05"})
    resaved = row.assign(plan="\u200bplus\u00a0", region="su\u0308dwest\ufeff")
    assert model.predict(resaved) == model.predict(row)


def test_labels_and_groups_have_one_spelling(cli):
    labels = np.resize(["in stock", "sold out", "in\u00a0stock", "sold  out", "in stock", "sold out"], 60)
    model = EvolvedSVC(kernel="linear()", C=1).fit(NOISE[:, None], labels)
    assert model.classes_.tolist() == ["in stock", "sold out"]
    pd.DataFrame({"a": NOISE, "shop": np.resize(["7", "7.0", " 7", "7,0"], 60), "y": labels}).to_csv(
        "t.csv", index=False
    )
    assert cli("inspect", "t.csv", "--json").json["classes"] == {"in stock": 30, "sold out": 30}
    assert "only one" in cli("fit", "t.csv", "--group", "shop", "--evaluations", 1, status=2).err


def test_onnx_knows_other_spellings_infinities_and_an_empty_batch(tmp_path):
    runtime = pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")
    level_model(["Rome" + " " * 70, "New York", "3", "O'Hare"]).save(tmp_path / "m.kev")
    model = load(tmp_path / "m.kev")
    model.to_onnx(tmp_path / "m.onnx")
    session = runtime.InferenceSession(tmp_path / "m.onnx")

    def predicted(rows):
        return session.run(None, {"level": rows.level.to_numpy(object), "noise": rows.noise.to_numpy()})[0]

    rows = with_levels(["Rome" + " " * 70, "    Rome", "New\u00a0York", "NEW YORK", "3.0", "003", "O’Hare", "   "])
    np.testing.assert_allclose(predicted(rows), model.predict(rows), rtol=1e-9)
    np.testing.assert_array_equal(predicted(rows.assign(noise=np.inf)), predicted(rows.assign(noise=np.nan)))
    assert predicted(rows[:0]).shape == (0,)


@pytest.fixture
def column(tmp_path):
    """Some cells, as `read_table` reads them from a file."""

    def read(cells, **options):
        pd.DataFrame({"a": cells, "b": 0.5, "y": 1}).to_csv(tmp_path / "t.csv", index=False)
        return read_table(tmp_path / "t.csv", **options)[0]["a"].to_list()

    return read


@pytest.mark.parametrize(
    "form",
    ["{} cc", "{}kg", "USD {}", "{} °C", "{} km/l", "{} m²", "{}\u202f€", "Rs.{}", "{} widgets", "{}V", "{} µg/m3"],
)
def test_numbers_with_one_unit_are_numbers(column, form):
    assert column([form.format(size) for size in SIZES]) == SIZES.tolist()


@pytest.mark.parametrize(
    "codes",
    [
        ["A12", "A13", "B7"],
        ["3B", "4B", "5B"],
        ["12A", "12B", "14C"],
        ["Q1", "Q2", "Q3"],
        ["site 4", "site 5"],
        ["1st", "2nd", "3rd", "4th"],
        ["3G", "4G", "5G"],
        ["<18", "18-24", "25-34", "65+"],
        ["<=50K", ">50K"],
        ["4 Elm", "12 Oak"],
        ["10.5N", "20.5S", "30.2N"],
        ["1", "1+", "2-", "2", "2+", "3-", "3"],
        pytest.param([f"rs{977 * k}" for k in range(1, 20)], id="variants"),
        pytest.param([f"ca{k}" for k in range(40)], id="ca"),
    ],
    ids=str,
)
def test_codes_and_bands_stay_text(column, codes):
    assert column(codes * 20) == codes * 20


@pytest.mark.parametrize(
    ("cell", "value"),
    [("<5", 5), (">100", 100), ("5+", 5), ("12.5*", 12.5), ("12¹", 12), ("12 [a]", 12), ("10-20", 15), ("7 ± 2", 7)],
)
def test_a_bound_or_a_note_is_a_number_with_a_warning(column, cell, value):
    cells = [cell] * 20 + [str(size) for size in SIZES]
    with pytest.warns(KernevoWarning, match="row 1 is read as .*--category"):
        assert column(cells) == [value] * 20 + SIZES.tolist()
    assert column(cells, column_types={"a": "category"}) == cells


def test_multipliers_and_mixed_units_are_converted(column):
    assert column(["1.2k", "350", "2M", "3.5 million"]) == [1200, 350, 2e6, 3.5e6]
    with pytest.warns(KernevoWarning, match="'500 g' in row 3 is read as 0.5"):
        assert column(["1.2 kg", "3 Kgs", "500 g"]) == [1.2, 3, 0.5]
    with pytest.warns(KernevoWarning, match="converted to 'mW'"):
        assert column(["5 mW", "7 mW", "2 MW"]) == [5, 7, 2e9]
    with pytest.warns(KernevoWarning, match="row 61 has '€5'"):
        column([f"${size}" for size in SIZES] + ["€5"])


def test_another_unit_at_prediction_is_converted_or_refused(tmp_path):
    def rows(form, factor=1):
        return pd.DataFrame({"mass": [form.format(size * factor) for size in SIZES], "noise": NOISE})

    def from_file(frame):
        frame.assign(y=0).to_csv(tmp_path / "t.csv", index=False)
        return read_table(tmp_path / "t.csv")[0]

    for read in (lambda frame: frame, from_file):
        fitted(read(rows("{} kg")), SIZES + 20 * NOISE).save(tmp_path / "m.kev")
        model = load(tmp_path / "m.kev")
        expected = model.predict(pd.DataFrame({"mass": SIZES, "noise": NOISE}))
        np.testing.assert_array_equal(model.predict(read(rows("{}KG"))), expected)
        with pytest.warns(KernevoWarning, match="converted to 'kg'"):
            np.testing.assert_allclose(model.predict(read(rows("{:.0f} g", 1000))), expected)
        with pytest.raises(InputError, match=r"'mass'.* numbers in 'kg'"):
            model.predict(read(rows("{} cm")))


@pytest.mark.parametrize("form", ["text", "frame", "matrix", "sparse", "wide sparse"])
def test_an_infinity_is_missing(form):
    from scipy import sparse

    def rows(gap):
        values = np.c_[NOISE, SIZES]
        values[[3, 9], 1] = [gap, -gap]
        frame = pd.DataFrame(values, columns=["x0", "x1"])
        if form == "wide sparse":
            return sparse.csr_matrix(np.c_[values, np.zeros((60, 1100))])
        return {"text": frame.map(str), "frame": frame, "matrix": values, "sparse": sparse.csr_matrix(values)}[form]

    expected = fitted(rows(np.nan), NOISE + SIZES / 20).predict(rows(np.nan))
    with pytest.warns(KernevoWarning, match="2 infinite values .* in 'x1'"):
        model = fitted(rows(np.inf), NOISE + SIZES / 20)
    with pytest.warns(KernevoWarning, match="2 infinite values .* in 'x1'"):
        np.testing.assert_array_equal(model.predict(rows(np.inf)), expected)


def test_cells_that_are_left_as_categories_name_a_flag_that_works(column):
    ranges = [f"{low}-{low + 10}" for low in range(40)]
    assert column(ranges) == ranges
    with pytest.warns(KernevoWarning, match="'0-10' in row 1 is read as 5"):
        assert column(ranges, column_types={"a": "number"}) == list(range(5, 45))
    prices = ["$5", "€6", "£7", "$8", "¥9", "₹3"]
    with pytest.warns(KernevoWarning, match="'€6', '£7'.*--number"):
        assert column(prices) == prices


def test_a_formatted_gap_is_missing(column):
    assert column(["12 kg", "nan kg", "15 kg"]) == [12, None, 15]


def test_levels_that_read_table_takes_for_numbers_are_still_known(tmp_path):
    rows = with_levels(["36 months", "60 months", "12 months"])
    model = level_model(rows.level[:3].tolist())
    rows.assign(y=0).to_csv(tmp_path / "t.csv", index=False)
    X, _ = read_table(tmp_path / "t.csv")
    np.testing.assert_array_equal(model.predict(X), model.predict(rows))
    np.testing.assert_array_equal(model.predict(X[:9]), model.predict(rows[:9]))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["34,-", "41,58", "1.052,–", "7,--"], [34, 41.58, 1052, 7]),
        (["CHF 34.-", "CHF 41.58", "CHF 1'052.—"], [34, 41.58, 1052]),
        (["34,- €", "5,- €"], [34, 5]),
        (["3.5-", "34-", "2.25"], [-3.5, -34, 2.25]),
        (["293.1 K", "300.2 K", "310 K"], [293.1, 300.2, 310]),
        (["1.5 K", "2.5 M", "310"], [1500, 2.5e6, 310]),
        (['="34.27"', "'-5.5", "2"], [34.27, -5.5, 2]),
        (['="007"', '="12"'], ['="007"', '="12"']),
        (["500k", "1.2m"], [5e5, 1.2e6]),
        ([" $ -   ", " $ 1,200.50 "], [0, 1200.5]),
        (["WAHR", "FALSCH"], [1, 0]),
        (["41.2%", "0.385", "0"], [0.412, 0.385, 0]),
    ],
    ids=str,
)
def test_marks_of_prices_temperatures_and_spreadsheets(column, cells, values):
    assert column(cells) == values


def test_a_column_written_in_two_ways_is_named(column):
    with pytest.raises(InputError, match=r"'38.5' in row 2 shows that only some cells have %.*--number"):
        column(["41.2%", "38.5", "12%"])
    assert column(["41.2%", "38.5", "12%"], column_types={"a": "number"}) == [0.412, 38.5, 0.12]
    with pytest.warns(KernevoWarning, match="'4,5' in row 5 is read as 4.5. Both"):
        found = column(["1.5", "2.5", "3.5", "3.75", "4,5", "5,5", "-6,5", "7,125", "8.125"])
    assert found == [1.5, 2.5, 3.5, 3.75, 4.5, 5.5, -6.5, 7.125, 8.125]


def test_number_is_not_advised_for_an_identifier_of_words():
    with pytest.warns(KernevoWarning, match=r"an identifier\. --category"):
        fitted(with_levels([f"user {k}" for k in range(60)]), NOISE)


@pytest.mark.parametrize("others", [["V58.6"], ["250.1", "250.10"]], ids=str)
def test_zeros_count_among_codes(others):
    levels = ["250", "250.0", "250.00", *others]
    predicted = level_model(levels).predict(with_levels(levels))
    np.testing.assert_allclose((predicted - NOISE)[:3], [0, 1, 2], atol=0.3)


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["1950Q1", "1950-Q2", "Q4 1950"], ["1950-01-01", "1950-04-01", "1950-10-01"]),
        (["2010-W01", "2009W53"], ["2010-01-04", "2009-12-28"]),
        (["1995M01", "1995m2"], ["1995-01-01", "1995-02-01"]),
    ],
    ids=str,
)
def test_a_period_is_its_first_day(column, cells, days):
    assert column(cells) == column(days)


def test_numbered_columns_go_by_name_once_their_names_are_text():
    X = pd.DataFrame(np.c_[NOISE, SIZES])
    model = fitted(X, NOISE + SIZES / 20)
    np.testing.assert_array_equal(model.predict(X.rename(columns=str)[["1", "0"]]), model.predict(X))


def test_digits_in_a_unit_count(column):
    cells = ["5 mg/100ml", "5 mg/500ml", "10 mg/250ml"]
    with pytest.warns(KernevoWarning, match="read as categories"):
        assert column(cells) == cells
