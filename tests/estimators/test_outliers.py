"""A few wild values do little harm and are named. Honest heavy tails are left alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import r2_score

from examples import customers, documents, estimator
from kernevo import EvolvedSVR, KernevoWarning, load
from kernevo.errors import recorded_warnings

ONE_KERNEL = {"kernel": "matern(view=standard)", "C": 10, "random_state": 0}


def smooth(count, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(count, 3)), columns=list("abc"))
    return X, (20 + 4 * X.a + 2 * X.b**2 + X.c + rng.normal(0, 0.5, count)).to_numpy(copy=True)


@pytest.mark.parametrize("method", ["auto", "grid"])
@pytest.mark.parametrize(
    ("rows", "value"),
    [([7], 21_500), ([7], 215), ([7], -4000), ([7, 90, 200], 3e12), (range(7, 300, 6), -999), ([7], 1e300)],
    ids=str,
)
def test_wild_targets(rows, value, method):
    X, y = smooth(300, 0)
    y[list(rows)] = value
    with pytest.warns(KernevoWarning, match="The target has the outlier .* in row 8,") as said:
        model = estimator("regression", method).fit(X, y)
    assert f"outlier {value:.10g} " in str(said[0].message)
    assert model.score(*smooth(500, 1)) > 0.9


def prices(count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 3))
    return X, np.exp(10 + 0.8 * X[:, 0] + 0.5 * X[:, 1] + rng.normal(0, 0.2, count))


def test_a_price_in_cents_does_not_hide_in_a_skewed_target():
    X, y = prices(300, 0)
    y[7] *= 100
    with pytest.warns(KernevoWarning, match="in row 8,.* 1 such row left out"):
        assert estimator("regression").fit(X, y).score(*prices(500, 1)) > 0.8


def test_a_batch_in_another_unit_is_named():
    X, y = smooth(300, 0)
    y[100:140] *= 1000
    with pytest.warns(KernevoWarning, match="in row 101,.* 40 such rows .* another unit"):
        EvolvedSVR(**ONE_KERNEL).fit(X, y)


def test_outliers_can_be_kept():
    X, y = smooth(300, 0)
    y[7] = 21_500
    assert EvolvedSVR(keep_outliers=True, **ONE_KERNEL).fit(X, y).model_.origin.rows == 300


@pytest.mark.parametrize("seed", range(3))
def test_the_command_names_the_files_row_once_wherever_it_falls(seed, cli):
    X, y = smooth(100, 0)
    y[[3, 41]] = np.nan, 21_500
    X.assign(y=y).to_csv("wild.csv", index=False)
    flags = "--holdout", 0.5, "--seed", seed, "--evaluations", 8, "--out", "m.kev", "--json"
    said = [message for message in cli("fit", "wild.csv", *flags).json["warnings"] if "outlier" in message]
    assert [message.partition(", far")[0] for message in said] == ["The target has the outlier 21500 in row 42"]
    X_new, y_new = smooth(300, 1)
    assert r2_score(y_new, load("m.kev").predict(X_new)) > 0.8


@pytest.mark.parametrize(
    ("rows", "value"),
    [([7], 1e12), ([7, 8], -1e300), (range(7, 300, 10), -999), (range(7, 300, 3), 2**31 - 1)],
    ids=str,
)
def test_wild_cells_are_missing_in_every_back_end(rows, value, tmp_path):
    import onnxruntime

    X, y = smooth(300, 0)
    gaps = X.assign(a=X.a.mask(X.index.isin(rows)))
    wild = gaps.fillna(value)
    with pytest.warns(KernevoWarning, match="Column 'a' has the outlier .* in row 8,"):
        model = EvolvedSVR(**ONE_KERNEL).fit(wild, y)
    expected = EvolvedSVR(**ONE_KERNEL).fit(gaps, y).predict(gaps)
    model.save(tmp_path / "m.kev")
    model.to_onnx(tmp_path / "m.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
        None, {name: wild[name].to_numpy() for name in wild}
    )
    with recorded_warnings():  # a slip is warned of at prediction too
        predictions = [model.predict(wild), load(tmp_path / "m.kev").predict(wild), exported[0]]
    for predicted in predictions:
        np.testing.assert_allclose(predicted, expected, rtol=1e-6)


def test_an_open_ended_date_does_not_erase_its_column():
    rng = np.random.default_rng(0)
    days = rng.integers(0, 300, 200)
    is_open = rng.random(200) < 0.3
    X = pd.DataFrame({"ends": np.where(is_open, "9999-12-31", (np.datetime64("2024-01-01") + days).astype(str))})
    y = np.where(is_open, 500, days) + rng.normal(0, 5, 200)
    with pytest.warns(KernevoWarning, match="'ends' has the outlier 9999-12-31"):
        assert estimator("regression").fit(X, y).score(X, y) > 0.99


def test_a_wild_cell_in_a_wide_sparse_matrix():
    X, y = documents(200, 1100)
    X = sparse.hstack([sparse.csr_array(1.0 + 2 * y[:, None] + np.linspace(0, 1, 200)[:, None]), X[:, 60:]]).tolil()
    X[7, 0] = 1e12
    with pytest.warns(KernevoWarning, match=r"'x0' has the outlier 1e\+12 in row 8"):
        model = estimator(max_evaluations=8).fit(X.tocsr()[:150], y[:150])
    assert model.score(X.tocsr()[150:], y[150:]) > 0.9


def test_a_kept_wild_cell_leaves_its_column_its_ranks():
    X, y = smooth(300, 0)
    X.loc[7, "a"] = 1e12
    assert EvolvedSVR(kernel="matern(view=rank)", C=30, keep_outliers=True).fit(X, y).score(*smooth(300, 1)) > 0.85


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_wild_weight_is_lowered(task):
    X, y = customers(task=task)
    weight = np.random.default_rng(0).choice([1.0, 2.0], len(y))
    weight[3] = 2
    expected = estimator(task, **ONE_KERNEL).fit(X, y, weight).predict(X)
    weight[3] = 1e6
    with pytest.warns(KernevoWarning, match="weights have the outlier 1000000 in row 4,"):
        np.testing.assert_array_equal(estimator(task, **ONE_KERNEL).fit(X, y, weight).predict(X), expected)


def test_weights_that_even_out_a_rare_class_are_meant():
    X = smooth(400, 0)[0]
    y = X.a.rank() > 396
    assert estimator(**ONE_KERNEL).fit(X, y, np.where(y, 99, 1)).predict(X[y]).all()


TAILS = {
    "lognormal": lambda rng, count: rng.lognormal(0, 2, count),
    "Pareto": lambda rng, count: rng.pareto(1.2, count),
    "Student": lambda rng, count: rng.standard_t(2, count),
    "mostly zero": lambda rng, count: rng.gamma(1, 500, count) * (rng.random(count) < 0.15),
    "counts": lambda rng, count: rng.negative_binomial(0.3, 0.02, count).astype(float),
}


@pytest.mark.parametrize("tail", TAILS)
def test_heavy_tails_are_seldom_taken_for_slips(tail):
    rng = np.random.default_rng(0)
    with recorded_warnings() as said:
        for _ in range(25):
            X = np.c_[TAILS[tail](rng, 200), rng.normal(size=200)]
            y = TAILS[tail](rng, 200)
            EvolvedSVR("grid", kernel="rbf()", C=0.1, cv=2).fit(X, y, 1 + np.abs(TAILS[tail](rng, 200)))
    assert len(said) <= 1


def test_far_targets_that_a_column_explains_stay():
    X, y = smooth(300, 0)
    X["plan"] = np.where(X.index % 40 == 0, "enterprise", "basic")
    y *= np.where(X.plan == "enterprise", 100, 1)
    assert estimator("regression").fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("tiers", [(9, 29, 99), (9.99, 19.99, 99.99), (0, 0.01, 50), (9, 19, 29, 49, 999)], ids=str)
def test_tiers_are_no_stand_ins(tiers):
    X, y = smooth(300, 0)
    tier = np.arange(300) % len(tiers)
    X["price"] = np.array(tiers)[tier]
    assert (
        EvolvedSVR("grid", **ONE_KERNEL).fit(X, y + 30 * (tier == tier.max())).score(X, y + 30 * (tier == tier.max()))
        > 0.95
    )


def test_a_slip_in_training_does_not_silence_new_ones_but_a_stand_in_is_known():
    X, y = smooth(300, 0)
    X.loc[7, "a"] = 1e4
    X.loc[::10, "b"] = -999
    with pytest.warns(KernevoWarning, match="has the outlier"):
        model = EvolvedSVR(**ONE_KERNEL).fit(X, y)
    (message,) = warnings_for(model, X[100:].assign(a=X.a.mask(X.index % 50 == 0, 1e5)))
    assert message.startswith("Column 'a' lies outside")


SHARED = {
    "a site": lambda X: X.assign(site=np.where(X.index % 10 == 0, "C", "A")),
    "a day": lambda X: X.assign(day=X.index // 21),
    "a gap": lambda X: X.assign(c=X.c.mask(X.index.isin([0, 10, 20]))),
}


@pytest.mark.parametrize("shared", SHARED)
def test_slips_that_share_something_with_sound_rows_are_slips(shared):
    X, y = smooth(300, 0)
    y[[0, 10, 20]] *= 100
    with pytest.warns(KernevoWarning, match="3 such rows left out"):
        EvolvedSVR(**ONE_KERNEL).fit(SHARED[shared](X), y)


def test_a_fraction_for_a_percentage_is_warned_of():
    X, y = smooth(300, 0)
    X["rate"] = np.random.default_rng(0).integers(0, 100, 300)
    (message,) = warnings_for(EvolvedSVR(**ONE_KERNEL).fit(X, y), X.assign(rate=X.rate / 100))
    assert message.startswith("Column 'rate' is at most 0.99")


def warnings_for(model, X):
    with recorded_warnings() as said:
        model.predict(X)
    return said


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    path = tmp_path_factory.mktemp("ranges") / "m.kev"
    estimator(**ONE_KERNEL).fit(*customers()).save(path)
    return load(path)


CHANGES = {
    "blank": ("age", lambda X: np.nan, "is missing in 100%"),
    "half blank": ("age", lambda X: X.age.mask(X.index % 2 == 0), "is missing in 50%"),
    "a blank category": ("plan", lambda X: None, "is missing in 100%"),
    "too large": ("age", lambda X: 100 * X.age, "lies outside"),
    "too small": ("income", lambda X: X.income / 100, "lies outside"),
    "a new stand-in": ("age", lambda X: X.age.mask(X.index % 10 == 0, -999), "as far as -999"),
    "one stand-in": ("age", lambda X: X.age.mask(X.index == 5, -999), "as far as -999"),
    "one wild cell": ("age", lambda X: X.age.mask(X.index == 5, 1e9), "in 1 row,"),
    "another epoch": ("joined", lambda X: X.joined - pd.DateOffset(years=70), "as far as 1950-"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_column_unlike_trainings_gets_one_warning(loaded, change):
    name, values, words = CHANGES[change]
    X = customers(100, seed=1)[0]
    (message,) = warnings_for(loaded, X.assign(**{name: values(X)}))
    assert message.startswith(f"Column '{name}'")
    assert words in message


@settings(max_examples=30)
@given(st.integers(1, 1000), st.sampled_from([1, 3, 30, 300]))
def test_new_rows_like_trainings_get_no_warning(loaded, seed, count):
    assert not warnings_for(loaded, customers(count, seed=seed)[0])


def test_a_file_of_many_chunks_gets_one_warning(loaded, cli):
    loaded.save("m.kev")
    X = customers(500, seed=1)[0]
    pd.concat([X.assign(age=100 * X.age)] * 300).to_csv("new.csv", index=False)
    result = cli("predict", "m.kev", "new.csv", "--out", "scores.csv", "--quiet")
    assert result.err.count("warning") == 1
    assert "in 150,000 rows" in result.err
