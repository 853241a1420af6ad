"""The formula, its terms and its own scores, as `fit`, `inspect` and `compare` show them."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import root_mean_squared_error

from examples import blended, customers, estimator
from kernevo import load
from kernevo.analysis.captions import NOTHING_FOUND, share_text
from kernevo.model import write_model

FORMULA = "rbf(plan) + matern(age)"


def write(name, seed=0, ripple=0):
    """With a `ripple`, no one formula is as good as a blend."""
    X, y = customers(task="regression", seed=seed)
    y = y + ripple * np.sin(X.age / 6 + X.income.fillna(0) / X.income.std())
    X.assign(spend=y).to_csv(name, index=False)
    return X, y


def test_fit_and_inspect_show_the_same_terms(cli):
    write("a.csv")
    out = cli("fit", "a.csv", "--kernel", FORMULA, "--target-transform", "log").out
    age, plan = load("a.kev").terms_
    expected = (
        f"Formula matern(age) + rbf(plan) {age.share:.0%} {age.description} {plan.share:.0%} {plan.description} "
        "The terms add up to the log of spend, so their effects multiply."
    )
    formula = out[: out.index("\n\n")]
    assert formula.split() == expected.split()
    assert formula in cli("inspect", "a.kev").out
    assert "alone" not in out


def test_a_search_shows_how_often_each_term_recurs(cli):
    write("a.csv")
    out = cli("fit", "a.csv", "--evaluations", 20).out
    assert re.search(r"^ +\d+%  age: spend falls .* 5 of 5 folds$", out, re.MULTILINE)
    assert max(map(len, out.splitlines())) <= 120
    first = cli("inspect", "a.kev", "--json").json["terms"][0]
    assert (first["inputs"], first["stability"], first["is_remainder"]) == (["age"], 1.0, False)


def test_a_blends_formula_has_a_test_score_of_its_own(cli):
    write("a.csv", ripple=8)
    X, y = write("test.csv", seed=1, ripple=8)
    fit = ("fit", "a.csv", "--test", "test.csv", "--target-transform", "none", "--evaluations", 30, "--out", "a.kev")
    result = cli(*fit, "--json").json
    assert len(result["ensemble"]) > 1
    expected = root_mean_squared_error(y, load("a.kev").model_.formula_alone.predict(X))
    assert result["formula_test"]["rmse"] == pytest.approx(expected)
    assert result["formula_test"] != result["test"]

    out = cli(*fit, "--report", "a.html").out
    assert "\nthe formula alone " in out
    assert f"RMSE {(-result['search_score']) ** 0.5:.4g} for the formula alone" in cli("inspect", "a.kev").out
    assert "Its formula alone" in Path("a.html").read_text()


def test_inspect_shows_both_search_scores_and_no_term_without_signal(cli):
    model = blended(estimator("regression", kernel=FORMULA).fit(*customers(task="regression")).model_)
    origin = replace(model.origin, search_score=-20.0, blend_score=-19.0, has_signal=False, trust=0.1)
    write_model(replace(model, origin=origin), "b.kev")
    out = cli("inspect", "b.kev").out
    assert "RMSE 4.472 for the formula alone, 4.359 for the blend (not test scores)" in out
    assert NOTHING_FOUND in out
    assert not re.search(r"^ *\S+%  ", out, re.MULTILINE)
    assert cli("inspect", "b.kev", "--json").json["terms"] == []


def test_a_comparisons_page_tells_the_formula_from_the_blend(cli):
    write("a.csv", ripple=8)
    cli("compare", "a.csv", "--methods", "auto,majority", "--evaluations", 30, "--report", "a.html")
    assert re.search(r"a blend of \d+ formulas\. In the search: .* for the formula alone", Path("a.html").read_text())


def test_a_columns_name_cannot_drive_the_terminal(cli):
    X, y = customers(task="regression")
    X[["age"]].rename(columns={"age": "a\x1b[2J\nge"}).assign(spend=y).to_csv("a.csv", index=False)
    out = cli("fit", "a.csv", "--kernel", "rbf()").out
    assert "\x1b" not in out
    assert re.search(r"100%  a.*ge: spend falls", out)


def test_a_share_is_never_rounded_to_all_or_nothing():
    shares = np.array([0, 0.004, 0.25, 0.996, 1])
    assert [share_text(share) for share in shares] == ["0%", "<1%", "25%", ">99%", "100%"]
