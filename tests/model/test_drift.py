import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from examples import customers, documents, estimator, given
from kernevo import InputError, load


def drifted(result):
    return [column["name"] for column in result["columns"] if column["drifted"]]


def test_rows_like_the_training_rows_are_seldom_flagged():
    results = [
        given("binary").drift(customers(size, seed=seed)[0]) for seed, size in enumerate([5, 50, 500, 5000] * 5, 1)
    ]
    assert sum(bool(drifted(result)) for result in results) <= 1


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("age", lambda X: X.age + 0.5 * X.age.std()),
        ("age", lambda X: 49 + (X.age - 49) / 3),
        ("income", lambda X: X.income.mask(X.index % 3 == 0)),
        ("plan", lambda X: X.plan.replace("plus", "basic")),
        ("region", lambda X: X.region.mask(X.index % 5 == 0, "east")),
        ("joined", lambda X: X.joined + pd.Timedelta(days=400)),
    ],
)
def test_a_column_that_moved_is_named(name, change, tmp_path):
    X = customers(500, seed=1)[0]
    given("binary").save(tmp_path / "model.kev")
    result = load(tmp_path / "model.kev").drift(X.assign(**{name: change(X)}))
    assert (result["rows"], drifted(result)) == (500, [name])
    assert repr(name) in result["warnings"][0]


def test_distances_are_kolmogorovs_and_the_total_variation():
    old, new = customers()[0], customers(900, seed=1)[0]
    new = new.assign(age=new.age + 9, plan=new.plan.replace("plus", "basic"))
    distances = {column["name"]: column["distance"] for column in given("binary").drift(new)["columns"]}
    assert distances["age"] == pytest.approx(ks_2samp(old.age, new.age).statistic, abs=0.03)
    shares = [rows.plan.value_counts(normalize=True) for rows in (old, new)]
    assert distances["plan"] == pytest.approx(shares[0].sub(shares[1], fill_value=0).abs().sum() / 2)


def test_later_times_rare_levels_and_single_precision_are_no_drift():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=2000), "dose": rng.choice([0.1, 0.2, 0.7], 2000)})
    X["town"] = [f"town {code}" for code in rng.zipf(2, 2000)]
    model = estimator("regression", kernel="rbf()", C=1, time_column="day").fit(X[:300], rng.normal(X.dose[:300]))
    result = model.drift(X[300:].astype({"dose": np.float32}))
    assert not drifted(result)
    assert result["columns"][0]["distance"] > 0.9


@pytest.mark.parametrize("shift", [-0.2, 0.2])
def test_a_flag_that_is_coded_anew_has_drifted(shift):
    X = (np.random.default_rng(0).random((400, 2)) < 0.3) * 1.0
    model = estimator("regression", kernel="linear()", C=1).fit(X, X.sum(axis=1))
    assert drifted(model.drift(X + np.array([shift, 0]))) == ["x0"]


def test_what_has_no_summary_says_so():
    X, y = documents(40, 1100)
    with pytest.raises(InputError, match="keeps no summary"):
        estimator(kernel="linear()", C=1).fit(X, y).drift(X)
    with pytest.raises(InputError, match="no rows"):
        given("binary").drift(customers()[0][:0])


@pytest.mark.filterwarnings("ignore:.*are pooled as one")
@pytest.mark.parametrize("n_levels", [45, 60, 300, 900])
def test_many_levels_raise_an_alarm_only_when_they_change(n_levels):
    rng = np.random.default_rng(0)

    def rows(first=0):
        return pd.DataFrame(
            {"shop": [f"s{code}" for code in first + rng.integers(n_levels, size=600)], "u": rng.random(600)}
        )

    X = rows()
    model = estimator("regression", kernel="linear()", C=1, column_types={"shop": "category"}).fit(X, rng.random(600))
    assert not any(drifted(model.drift(rows())) for _ in range(10))
    assert drifted(model.drift(rows(first=n_levels * 3 // 4))) == ["shop"]


def test_weights_that_are_counts_stand_for_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"plan": rng.choice(["a", "b", "c"], 2000, p=[0.85, 0.1, 0.05]), "sex": rng.choice(["f", "m"], 2000)}
    )
    counts = X.assign(y=rng.random(2000) < 0.3).value_counts().reset_index()
    model = estimator(kernel="rbf()", C=1).fit(counts[["plan", "sex"]], counts.y, sample_weight=counts["count"])
    assert max(column["distance"] for column in model.drift(X)["columns"]) == 0
