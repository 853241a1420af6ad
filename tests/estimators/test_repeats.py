"""Rows that repeat by nature are split like any others, and copies never score themselves."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from examples import estimator
from kernevo import KernevoWarning, compare


def plans(count, seed, levels=2):
    rng = np.random.default_rng(seed)
    level = rng.integers(levels, size=count)
    return pd.DataFrame({"plan": [f"plan {chr(65 + k)}" for k in level]}), rng.random(count) < 0.1 + 0.8 * (level % 2)


SPELLINGS = {
    "text": lambda X: X,
    "one-hot": lambda X: pd.get_dummies(X).to_numpy(float),
    "with columns that follow from it": lambda X: X.assign(
        price=X.plan.map(lambda plan: ord(plan[-1]) ** 2 % 17 + 0.5), tier=X.plan.str[-1]
    ),
}


@pytest.mark.parametrize("levels", [2, 12])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_one_category_gives_its_rates(spelling, levels):
    (X, y), (X_new, y_new) = plans(700, 0, levels), plans(3000, 1, levels)
    model = estimator(max_evaluations=20).fit(SPELLINGS[spelling](X), y)
    assert model.score(SPELLINGS[spelling](X_new), y_new) > 0.88
    assert log_loss(y_new, model.predict_proba(SPELLINGS[spelling](X_new))) < 0.35  # the rates themselves give 0.325


@pytest.mark.parametrize("scale", [1, 1000, 1 / 2000])
def test_a_table_of_counts_gives_its_rates(scale):
    X = pd.DataFrame({"plan": ["basic", "basic", "plus", "plus"]})
    model = estimator(max_evaluations=12).fit(X, [0, 1, 0, 1], scale * np.array([900, 100, 100, 900]))
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], [0.1, 0.1, 0.9, 0.9], atol=0.02)


def test_a_table_of_counts_is_held_out_by_counted_row(cli):
    counts = pd.DataFrame({"plan": ["basic", "basic", "plus", "plus"], "n": [450, 50, 50, 450], "y": ["no", "yes"] * 2})
    counts.to_csv("counts.csv", index=False)
    result = cli("fit", "counts.csv", "--weight", "n", "--evaluations", 8, "--json").json
    assert result["test"]["accuracy"] == pytest.approx(0.9, abs=0.05)


def test_a_few_categories_fit_as_well_as_logistic_regression():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=(4000, 4))
    X = pd.DataFrame(np.array(["low", "middle", "high"])[codes], columns=list("abcd"))
    y = rng.normal(size=(4, 3))[np.arange(4), codes].sum(axis=1) + rng.logistic(size=4000) > 0
    peer = LogisticRegression().fit(pd.get_dummies(X)[:600], y[:600]).predict_proba(pd.get_dummies(X)[600:])
    own = estimator().fit(X[:600], y[:600]).predict_proba(X[600:])
    assert log_loss(y[600:], own) < 1.03 * log_loss(y[600:], peer)


@pytest.mark.parametrize("noise", [0, 1])
def test_a_few_values_for_each_level(noise):
    rng = np.random.default_rng(0)
    level = rng.integers(6, size=600)
    means = np.array([3, 9, 1, 7, 2, 8])[level]
    y = means + noise * rng.integers(-1, 2, size=600)
    X = pd.DataFrame({"shop": np.array(list("abcdef"))[level]})
    np.testing.assert_allclose(estimator("regression", max_evaluations=20).fit(X, y).predict(X), means, atol=0.35)


def test_a_column_that_follows_from_another_makes_no_copies():
    rng = np.random.default_rng(0)
    shop, is_weekend = rng.integers(40, size=3800), rng.integers(2, size=3800)
    X = pd.DataFrame({"shop": pd.Categorical(shop), "region": pd.Categorical(shop // 5), "weekend": is_weekend})
    y = rng.random(3800) < rng.choice([0.02, 0.98], (40, 2))[shop, is_weekend]
    assert estimator(max_evaluations=15).fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.93


def test_one_very_common_row_is_no_copy():
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=(250, 3)), np.zeros((250, 3))]
    y = np.r_[X[:250, 0] > -0.8, np.zeros(250, bool)]
    assert estimator().fit(X, y).score(X, y) > 0.95


def noise(count=300):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(count, 5)).round(3), columns=list("abcde"))
    return table.assign(kind=rng.choice(["p", "q", None], count), y=np.where(rng.random(count) < 0.3, "yes", "no"))


COPYINGS = {
    "twice": lambda table: pd.concat([table, table]),
    "an oversampled class": lambda table: pd.concat([table, *[table[table.y == "yes"]] * 2]),
    "a bootstrap sample": lambda table: table.sample(700, replace=True, random_state=0),
    "through single precision": lambda table: pd.concat([table, table.astype({"a": "f4"}).astype({"a": "f8"})]),
    "a few rows, often": lambda table: pd.concat([table[:50]] * 6),
    "with new keys": lambda table: pd.concat([table] * 3).assign(key=[f"K{k}" for k in range(900)]),
}


@pytest.mark.parametrize("copying", COPYINGS)
def test_copied_noise_scores_as_noise(copying, cli):
    table = COPYINGS[copying](noise())
    table.to_csv("copied.csv", index=False)
    result = cli("fit", "copied.csv", "--target", "y", "--evaluations", 24, "--json").json
    copies = table.duplicated(list("bcde")).sum()
    assert result["test"]["roc_auc"] < (0.68 if len(table) > 300 else 0.95)  # ten distinct test rows are few
    assert result["search_score"] < -0.4
    assert [message.partition(" rows are copies")[0] for message in result["warnings"] if "copies" in message] == [
        f"{copies} of the {len(table)}"
    ]


LONE_COLUMNS = {
    "measured": lambda count, rng: rng.normal(size=count).round(4),
    "rounded": lambda count, rng: rng.normal(20, 3, count).round(1),
    "prices": lambda count, rng: rng.lognormal(3.5, 0.7, count).round() - 0.01,
    "mostly zero": lambda count, rng: rng.integers(300, size=count) * (rng.random(count) < 0.4),
}


@pytest.mark.parametrize("count", [200, 1000])
@pytest.mark.parametrize("column", LONE_COLUMNS)
def test_a_lone_column_that_repeats_by_nature_has_no_copies(column, count, recwarn):
    x = LONE_COLUMNS[column](count, np.random.default_rng(0))
    estimator(max_evaluations=8).fit(x[:, None], x > np.quantile(x, 0.7))
    assert not [each for each in recwarn if "copies" in str(each.message)]


@pytest.mark.parametrize("names", [["a"], ["a", "kind"]], ids=", ".join)
def test_copies_in_a_narrow_table_score_as_noise(names):
    table = COPYINGS["a bootstrap sample"](noise())
    with pytest.warns(KernevoWarning, match="are copies"):
        model = estimator(max_evaluations=24).fit(table[names], table.y)
    assert model.best_score_ < -0.5  # the base rate gives -0.61


@pytest.mark.parametrize("groups", [None, np.arange(600) // 3, np.arange(600) * 7 % 101], ids=range(3))
def test_compare_keeps_copies_on_one_side_beside_any_groups(groups):
    table = COPYINGS["twice"](noise())
    with pytest.warns(KernevoWarning, match="300 of the 600 rows are copies.*row 301 duplicates row 1"):
        result = compare(table.drop(columns="y"), table.y, ["boosting"], groups=groups, repeats=3)
    assert result.methods["boosting"]["test"]["roc_auc"] < 0.65


@pytest.mark.parametrize("votes", [1, 10])
def test_soft_labels_are_no_table_of_counts(votes):
    X = noise(150)[list("abcde")]
    shares = np.random.default_rng(1).choice([0.1, 0.9], 150)
    weight = votes * np.r_[shares, 1 - shares].round(1)
    result = compare(pd.concat([X, X]), np.repeat([1, 0], 150), ["boosting"], sample_weight=weight)
    assert result.methods["boosting"]["test"]["rows"] == 60
    assert result.methods["boosting"]["test"]["roc_auc"] < 0.65


def test_copied_numbers_score_as_noise():
    table = COPYINGS["twice"](noise())
    with pytest.warns(KernevoWarning, match="are copies"):
        result = compare(table[list("abcd")], table.e, ["boosting"])
    assert result.methods["boosting"]["test"]["r2"] < 0.1


def test_a_test_file_of_copies_is_scored_without_them(cli):
    table = noise()
    table.to_csv("train.csv", index=False)
    pd.concat([table[:60], table[:40].assign(a=9)]).to_csv("test.csv", index=False)
    result = cli("compare", "train.csv", "--test", "test.csv", "--methods", "majority", "--json").json
    assert "60 of the 100 test rows are copies" in result["notices"][0]
    assert result["methods"]["majority"]["test"]["rows"] == 40
