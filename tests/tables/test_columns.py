import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from examples import customers, estimator
from kernevo import InputError, KernevoWarning
from kernevo.errors import recorded_warnings
from kernevo.tables.columns.categories import MOST_LEVELS
from kernevo.tables.columns.column import Hints
from kernevo.tables.columns.inference import infer_table
from kernevo.tables.columns.new_rows import new_table
from kernevo.tables.encoding.encoder import Encoder

RNG = np.random.default_rng(0)
COLUMNS = {
    "amount": (["1.5", "?", "N/A", "", "2"] * 20, "number"),
    "zip": (["01234", "10115"] * 50, "category"),
    "country": (["NA", "None", "DE", "FR"] * 25, "category"),
    "when": (["2020-01-31", "2021-06-01 10:30"] * 50, "date"),
    "clock": (["18.00.00", "09.30.00"] * 50, "date"),
    "email": ([f"user{k}@example.org" for k in range(100)], "identifier"),
    "line": (RNG.permutation(100), "identifier"),
    "CustomerID": (RNG.choice(10**6, 100, replace=False), "identifier"),
    "salary": (RNG.choice(10**6, 100, replace=False), "number"),
}


def test_types():
    frame = pd.DataFrame({name: cells for name, (cells, _) in COLUMNS.items()}).assign(same=1)
    with recorded_warnings() as said:
        columns = infer_table(frame).schema.columns
    assert [column.type for column in columns[:-1]] == [kind for _, kind in COLUMNS.values()]
    assert [column.name for column in columns if not column.used] == ["email", "line", "CustomerID", "same"]
    assert [column.missing for column in columns[:3]] == [60, 0, 0]
    assert list(said) == ["Left out 'same': constant."]
    given = {"line": "number", "zip": "number", "salary": "identifier", "amount": "category"}
    with pytest.warns(KernevoWarning, match="Left out"):
        columns = infer_table(frame, Hints(given)).schema.columns
    assert given.items() <= {column.name: column.type for column in columns}.items()


def encoded(X, preparation):
    table = infer_table(X)
    return Encoder.fit(table, preparation, np.ones(len(X)))(table).matrix


def test_encoding_matches_scikit_learn():
    X = customers()[0][["age", "income", "plan"]]
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    peer = make_column_transformer((numbers, ["age", "income"]), (OneHotEncoder(), ["plan"]))
    np.testing.assert_allclose(encoded(X, "standard"), peer.fit_transform(X), atol=1e-12)


def test_a_wide_table_is_encoded_as_its_narrow_parts_are():
    X = np.random.default_rng(0).integers(0, [2, 3, 50] * 400, (30, 1200)).astype(float)
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    parts = [encoded(part, "standard") for part in np.hsplit(X, 2)]
    np.testing.assert_allclose(encoded(X, "standard"), np.hstack(parts), atol=1e-12)


def test_rare_levels_are_pooled():
    assert encoded(pd.DataFrame({"postcode": [f"P{k % 900}" for k in range(3000)]}), "mixed").shape == (
        3000,
        MOST_LEVELS,
    )


def test_a_date_gives_its_season():
    days = pd.Timestamp("2015-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(0, 3000, 400), unit="D")
    X, y = pd.DataFrame({"day": days}), days.month.isin([6, 7, 8])
    assert estimator().fit(X, y).predict(pd.DataFrame({"day": ["2019-07-15", "15 Jan 2020"]})).tolist() == [True, False]


def test_new_rows_are_matched_by_name():
    X, y = customers()
    model = estimator().fit(X, y)
    shuffled = X[X.columns[::-1]].assign(extra="new").rename(columns={"age": " AGE"}).assign(plan=X.plan.str.upper())
    np.testing.assert_array_equal(model.predict_proba(shuffled), model.predict_proba(X))
    with pytest.raises(InputError, match="needs 'plan'"):
        model.predict(X.drop(columns="plan"))
    with pytest.raises(InputError, match="'age' should hold numbers, but row 1 has 'old'"):
        model.predict(X.assign(age="old"))
    with pytest.warns(KernevoWarning, match="3 in 'plan', 3 in 'region'") as said:
        assert len(model.predict(X[:3].assign(plan="gold", region="east"))) == 3
    assert len(said) == 1


def test_the_stored_type_and_spelling_hold_for_a_single_row():
    frame = pd.DataFrame(
        {"price": ["1.234,5", "2,5"] * 5, "code": ["007", "12"] * 5, "day": ["13/01/2020", "02/03/2020"] * 5}
    )
    row = new_table(
        pd.DataFrame({"price": ["1.234"], "code": [12.0], "day": ["02/01/1970"]}), infer_table(frame).schema
    )
    assert [row.column(name).item() for name in frame] == [1234, "12", 86_400]


@pytest.mark.parametrize("cell", [43861, "43861", "31 janv. 2020", 20200131, "20200131", 1580428800.0, "31.01.2020"])
def test_a_date_column_may_hold_numbers(cell):
    schema = infer_table(pd.DataFrame({"day": ["2019-01-01", "2021-01-01"]})).schema
    assert (
        new_table(pd.DataFrame({"day": [cell]}), schema).column("day").item() == pd.Timestamp("2020-01-31").timestamp()
    )


def test_accountants_negatives():
    assert infer_table(pd.DataFrame({"sum": ["(1,200.50)", "3.5-", "−2", "4"]})).column("sum").tolist() == [
        -1200.5,
        -3.5,
        -2,
        4,
    ]


def test_words_that_differ_only_in_case_are_not_passed_over(cli):
    with pytest.warns(KernevoWarning, match="both 'basic' and 'Basic'"):
        infer_table(pd.DataFrame({"plan": ["basic", "Basic", "basic", "plus"]}))
    pd.DataFrame({"a": [0.5, 1.5, 2.5, 3.5], "y": ["yes", "no", "YES", "yes"]}).to_csv("t.csv", index=False)
    facts = cli("inspect", "t.csv", "--json").json
    assert facts["classes"] == {"no": 1, "yes": 3}
    assert "'YES' counts as 'yes'" in facts["warnings"][0]
