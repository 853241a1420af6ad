"""With no flag, a column that is the outcome is left out, and every other is used as what it is."""

import numpy as np
import pandas as pd
import pytest

from examples import molecules, reviews, sequences
from kernevo import EvolvedSVC, EvolvedSVR, KernevoNotice, KernevoWarning, load

rng = np.random.default_rng(0)
USAGE, LUCK, COIN = rng.normal(size=400), rng.normal(size=400), rng.random(400)
LEFT = USAGE + LUCK > 0.5
PRICE = (200 + 30 * USAGE + 20 * LUCK).round(2)
CLAIM = np.where(LEFT, PRICE, 0)
STATUS = np.array(["active", "paused", "closed"])[np.digitize(USAGE + LUCK, [-1, 1])]
REASONS = rng.choice(["price", "service", "moved"], 400)


@pytest.fixture
def inspected(cli):
    def inspect(y, *flags, **columns):
        pd.DataFrame({"usage": USAGE, **columns, "y": y}).to_csv("rows.csv", index=False)
        result = cli("inspect", "rows.csv", "--json", *flags).json
        return result | {"used": [column["name"] for column in result["columns"] if column["used"]]}

    return inspect


LEAKS = {
    "filled after it": (LEFT, np.where(LEFT, REASONS, None)),
    "often filled after it": (LEFT, np.where(LEFT & (COIN < 0.7), COIN, np.nan)),
    "with a few slips": (LEFT, np.where(LEFT ^ (COIN < 0.02), REASONS, None)),
    "emptied after it": (LEFT, np.where(LEFT, np.nan, COIN)),
    "none before it": (LEFT, np.where(LEFT, REASONS, "none")),
    "filled for one class of three": (STATUS, np.where(STATUS == "closed", COIN, np.nan)),
    "filled for an amount": (CLAIM, np.where(LEFT, REASONS, None)),
    "other words": (LEFT, np.where(LEFT, "gone", "here")),
    "numbered classes": (STATUS, np.unique(STATUS, return_inverse=True)[1]),
    "another unit": (PRICE, (1.19 * PRICE).round(2)),
}


@pytest.mark.parametrize("case", LEAKS)
def test_the_outcome_is_left_out(case, inspected):
    y, column = LEAKS[case]
    result = inspected(y, after=column)
    assert result["used"] == ["usage"]
    assert "'after' (column_types)" in result["notices"][0]


PREDICTORS = {
    "a good flag": (LEFT, LEFT ^ (COIN < 0.04)),
    "telling gaps": (LEFT, np.where(LEFT ^ (COIN < 0.15), LUCK, np.nan)),
    "a perfect threshold": (LEFT, USAGE + LUCK),
    "a close estimate": (PRICE, PRICE + 2 * COIN),
    "a count that is mostly zero": (LEFT, rng.poisson(np.where(LEFT, 2, 0.02))),
    "a factor that is often zero": (CLAIM, LEFT * (1 + COIN)),
    "a precise sensor": (PRICE, (PRICE + (COIN - 0.5) / 2).round(2)),
    "an exact law": (3 * COIN, COIN),
}


@pytest.mark.parametrize("case", PREDICTORS)
def test_what_merely_predicts_well_stays(case, inspected):
    y, column = PREDICTORS[case]
    assert inspected(y, good=column)["used"] == ["usage", "good"]


def test_a_given_type_or_a_formula_keeps_a_column(inspected):
    y, column = LEAKS["filled after it"]
    assert inspected(y, "--category", "after", after=column)["used"] == ["usage", "after"]
    X = pd.DataFrame({"usage": USAGE, "after": column})
    assert EvolvedSVC(kernel="rbf(after)", C=1, random_state=0).fit(X, y).score(X, y) == 1
    with pytest.warns(KernevoNotice, match="Left out 'after'"):
        assert EvolvedSVC(kernel="rbf()", C=1, random_state=0).fit(X, y).score(X[["usage"]], y) < 0.85


def test_a_column_that_only_the_user_can_judge_is_warned_of():
    with pytest.warns(KernevoWarning, match="Possible leak: 'score'"):
        EvolvedSVC(kernel="rbf()", C=1, random_state=0).fit({"usage": USAGE, "score": USAGE + LUCK}, LEFT)


@pytest.mark.parametrize("example", [reviews, molecules, sequences])
def test_strings_beside_a_number_are_learned_from(example, cli):
    if example is molecules:
        pytest.importorskip("rdkit", reason="the chem extra is not installed")
    cells, truth = example(300)
    pd.DataFrame({"cells": cells, "size": USAGE[:300], "y": 2 * truth + LUCK[:300] / 4}).to_csv("rows.csv", index=False)
    assert cli("fit", "rows.csv", "--evaluations", 24, "--json").json["test"]["r2"] > 0.6


@pytest.mark.filterwarnings("ignore::kernevo.errors.KernevoNotice")
def test_text_that_is_idle_or_unread_is_left_out(inspected):
    notes, is_liked = reviews(400)
    assert inspected(PRICE, note=notes)["used"] == ["usage"]
    model = EvolvedSVC("grid", kernel="rbf()", C=1, random_state=0).fit({"usage": USAGE, "note": notes}, is_liked)
    assert model.predict({"usage": USAGE}).shape == (400,)


DOSE = rng.permutation(400) + 1


@pytest.mark.parametrize("effect", [DOSE / 100, np.abs(DOSE - 200) / 50, 2 * np.sin(DOSE / 8)])
def test_whole_numbers_that_drive_the_target_are_a_quantity(effect, inspected):
    assert inspected(USAGE + effect + LUCK / 3, dose=DOSE)["used"] == ["usage", "dose"]


def test_a_quantity_reaches_the_saved_model_and_a_test_file(cli):
    table = pd.DataFrame({"dose": DOSE, "usage": USAGE, "y": DOSE / 10 + USAGE})
    table.to_csv("rows.csv", index=False)
    table[:50].assign(usage=LUCK[:50], y=DOSE[:50] / 10 + LUCK[:50]).to_csv("test.csv", index=False)
    for flags in ([], ["--test", "test.csv"]):
        assert cli("fit", "rows.csv", "--evaluations", 12, "--out", "m.kev", "--json", *flags).json["test"]["r2"] > 0.95
        assert load("m.kev").score(table, table.y) > 0.95


def test_a_number_of_the_row_is_no_quantity(inspected):
    assert inspected(PRICE, ticket=DOSE)["used"] == ["usage"]
    assert inspected(PRICE, position=PRICE.argsort().argsort())["used"] == ["usage"]


def test_held_out_targets_choose_no_column(cli):
    """The dose has an effect only in the latest rows."""
    y = np.arange(400) / 40 + np.where(np.arange(400) >= 320, DOSE, 0) + LUCK
    pd.DataFrame({"day": np.arange(400), "dose": DOSE, "usage": USAGE, "y": y}).to_csv("rows.csv", index=False)
    notices = cli("fit", "rows.csv", "--evaluations", 4, "--keep-outliers", "--json").json["notices"]
    assert any(notice.startswith("Left out 'dose'") for notice in notices)


CODES = rng.integers(26, size=400)
EVEN = rng.integers(30, size=400)
FEW = rng.choice(6, 400, p=[0.05, 0.1, 0.2, 0.35, 0.2, 0.1])
TASKS = {
    "counts": (np.minimum(rng.poisson(np.exp(1.5 + USAGE / 2)), 17), USAGE, "regression"),
    "ratings": (np.clip(np.round(3.7 + USAGE), 1, 5).astype(int), LUCK, "regression"),
    "an even quantity": (EVEN, EVEN + 3 * LUCK, "regression"),
    "26 classes": (CODES, rng.normal(size=26)[CODES] + LUCK / 4, "classification"),
    "classes spread as ratings are": (FEW, np.array([3, -3, 2, -2, 4, -1])[FEW] + LUCK, "classification"),
    "three codes": (np.digitize(USAGE, [-1, 1]), LUCK, "classification"),
}


@pytest.mark.parametrize("case", TASKS)
def test_whole_numbers_count_or_name(case, inspected):
    y, column, task = TASKS[case]
    assert inspected(y, x=column)["task"] == task


def test_a_short_search_tells_many_levels_apart():
    town = np.random.default_rng(0).integers(120, size=1600)
    X = pd.DataFrame({"town": [f"T{code}" for code in town], "usage": np.resize(USAGE, 1600)})
    y = 2 * LUCK[town] + X.usage + np.resize(COIN, 1600)
    assert EvolvedSVR(max_evaluations=12, random_state=0).fit(X[:1200], y[:1200]).score(X[1200:], y[1200:]) > 0.85


def test_a_rare_flag_has_its_share():
    b = rng.uniform(0, 10, 4000)
    flag = np.isin(np.arange(4000), rng.choice(4000, 8, replace=False))
    y = np.sin(b) + 15 * flag + rng.normal(0, 0.1, 4000)
    model = EvolvedSVR(kernel="linear(flag) + rbf(b, gamma=2)", C=100, random_state=0).fit({"flag": flag, "b": b}, y)
    share = next(term.share for term in model.terms_ if term.columns == ("flag",))
    assert share == pytest.approx(np.var(15 * flag) / (np.var(15 * flag) + np.var(np.sin(b))), abs=0.05)
