"""A target's gaps, stored types and task."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from kernevo import EvolvedSVC, EvolvedSVR, KernevoWarning, compare, load

pytestmark = pytest.mark.filterwarnings("error::kernevo.errors.KernevoWarning")

X = np.random.default_rng(0).normal(size=(60, 2)).round(2)
QUICK = {"kernel": "linear()", "C": 1, "random_state": 0, "n_jobs": 1}


@pytest.fixture
def inspected(cli):
    def inspect(y, *flags, name="y"):
        noise = np.random.default_rng(1).normal(size=len(y)).round(2)
        pd.DataFrame({"a": noise, name: y}).to_csv("t.csv", index=False)
        return cli("inspect", "t.csv", "--json", *flags).json

    return inspect


@pytest.mark.parametrize("gap", ["NA", "NULL", "None", "NaT", r"\N", "#N/A", ".", "<NA>", "-"])
@pytest.mark.parametrize("classes", [["FALSE", "TRUE"], ["no", "yes"], ["0", "1"]], ids=str)
def test_a_word_for_no_value_is_missing_beside_two_answers(inspected, classes, gap):
    assert inspected([*classes, gap] * 20)["classes"] == dict.fromkeys(classes, 20)


@pytest.mark.parametrize(
    "labels", [["DE", "FR", "NA"], ["mild", "none", "severe"], ["Mild", "None", "Severe"], ["+", "-"]]
)
def test_such_a_word_stays_a_class_among_its_like(inspected, labels):
    facts = inspected(labels * 20)
    assert list(facts["classes"]) == labels
    assert not facts["warnings"]


@pytest.mark.parametrize(("word", "is_class"), [("NA", False), ("None", True), ("missing", True)])
def test_a_doubtful_word_is_named(inspected, word, is_class):
    facts = inspected(["cat", "dog", word] * 20)
    assert (word in facts["classes"]) == is_class
    assert repr(word) in facts["warnings"][0]


def test_gaps_in_labels_from_python():
    labels = np.where(X[:, 0] > 0, "yes", "no")
    expected = EvolvedSVC(**QUICK).fit(X[5:], labels[5:]).predict_proba(X)
    masked = np.ma.array(labels, mask=np.arange(60) < 5)
    for y in (["NA"] * 5 + labels[5:].tolist(), pd.Series(["NULL"] * 5 + labels[5:].tolist()), masked):
        with pytest.warns(KernevoWarning, match="Left out 5 rows"):
            np.testing.assert_array_equal(EvolvedSVC(**QUICK).fit(X, y).predict_proba(X), expected)


def test_gaps_in_values_from_python():
    values = (1000 * (5 + X[:, 0])).round()
    expected = EvolvedSVR(**QUICK).fit(X[1:], values[1:]).predict(X)
    rest = values[1:].astype(int).tolist()
    durations = np.array(["NaT", *rest], dtype="m8[us]")
    for y in (
        durations,
        pd.Series(durations),
        pl.Series([None, *rest]).cast(pl.Duration("us")),
        np.ma.array([-999, *rest], mask=np.arange(60) == 0),
        [Decimal("NaN"), *map(Decimal, rest)],
        ["NA", *rest],
        [np.inf, *rest],
    ):
        with pytest.warns(KernevoWarning, match="Left out 1 row|1 infinite value"):
            np.testing.assert_allclose(EvolvedSVR(**QUICK).fit(X, y).predict(X), expected)


def test_decimals_are_compared_as_numbers():
    y = pl.Series(X[:, 0]).cast(pl.Decimal(10, 2))
    assert compare(X, y, methods=["logistic"]).metric == "rmse"


def test_declared_classes_are_exact(cli):
    labels = ["AA", "Aa", "NA", "aa", "null"]
    pl.DataFrame({"a": X[:, 0], "y": pl.Series(labels * 12, dtype=pl.Enum(labels))}).write_parquet("t.parquet")
    assert not cli("fit", "t.parquet", "--evaluations", 1, "--holdout", 0, "--out", "m.kev", "--json").json["warnings"]
    assert load("m.kev").classes_.tolist() == labels
    numbered = pl.Series([str(k % 30) for k in range(60)], dtype=pl.Categorical)
    pl.DataFrame({"a": X[:, 0], "y": numbered}).write_parquet("t.parquet")
    facts = cli("inspect", "t.parquet", "--json").json
    assert (facts["task"], len(facts["classes"]), facts["warnings"]) == ("classification", 30, [])


def test_a_target_with_a_unit_or_of_durations_is_a_quantity(cli, inspected):
    assert inspected([f"{value} kg" for value in X[:, 0]])["task"] == "regression"
    assert list(inspected(["36 months", "60 months"] * 30)["classes"]) == ["36 months", "60 months"]
    waits = pl.Series([None, *range(59)]).cast(pl.Duration("ms"))
    pl.DataFrame({"a": X[:, 0], "y": waits}).write_parquet("t.parquet")
    assert cli("inspect", "t.parquet", "--json").json["task"] == "regression"


RNG = np.random.default_rng(0)
CLOSE_CALLS = {
    "26 classes": RNG.integers(1, 27, 300),
    "40 classes from 101": RNG.integers(101, 141, 400),
    "counts": RNG.poisson(3, 300),
    "ratings": RNG.choice([1, 2, 3, 4, 5], 300, p=[0.05, 0.1, 0.2, 0.4, 0.25]),
}
PLAIN_CASES = {
    "two classes": RNG.integers(0, 2, 300),
    "three codes": RNG.choice([1, 2, 3], 300, p=[0.7, 0.2, 0.1]),
    "digits": RNG.integers(0, 10, 300),
    "prices": RNG.lognormal(5, 1, 300).round(),
    "ages": RNG.integers(18, 70, 600),
    "many counts": RNG.negative_binomial(3, 0.25, 1000),
}


@pytest.mark.parametrize("case", [*CLOSE_CALLS, *PLAIN_CASES])
def test_only_a_close_call_names_the_task_flag(inspected, case):
    y = (CLOSE_CALLS | PLAIN_CASES)[case]
    assert any("--task" in warning for warning in inspected(y)["warnings"]) == (case in CLOSE_CALLS)
    assert not inspected(y, "--task", "regression")["warnings"]


def test_compare_names_its_own_argument():
    rows = RNG.normal(size=(300, 2))
    with pytest.warns(KernevoWarning, match="task='classification'"):
        compare(rows, CLOSE_CALLS["ratings"], methods=["majority"])
    assert compare(rows, CLOSE_CALLS["ratings"], methods=["majority"], task="classification").metric == "accuracy"


@pytest.mark.parametrize("labels", [["hId", "hid", "hod"], ["AA", "Aa", "aa"]], ids=str)
def test_codes_that_differ_in_case_are_different_classes(inspected, labels):
    assert inspected(labels * 20)["classes"] == dict.fromkeys(labels, 20)


def test_a_row_with_no_input_is_no_training_row(cli):
    rows = "".join(f"{a},{b},{'yes' if a > 0 else 'no'}\n" for a, b in X)
    Path("t.csv").write_text(f"a,b,y\n,,class\n{rows}")
    assert list(cli("inspect", "t.csv", "--json").json["classes"]) == ["no", "yes"]
    labels = np.where(X[:, 0] > 0, "yes", "no")
    with pytest.warns(KernevoWarning, match="1 row with no input"):
        model = EvolvedSVC(**QUICK).fit(np.r_[[[np.nan, np.nan]], X], ["class", *labels])
    np.testing.assert_array_equal(model.predict_proba(X), EvolvedSVC(**QUICK).fit(X, labels).predict_proba(X))
