import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernevo import parse_kernel
from kernevo.data.series import SeriesRows
from kernevo.data.splits import Splitting
from kernevo.svm import blockwise
from kernevo.svm.data import TrainingData
from kernevo.tables.columns.inference import infer_table
from kernevo.tables.encoding.encoder import Encoder

SHARED = "periodic(t, period=5) + walk(t, reach=30, momentum=4) + 0.5 * rbf(price)"
OWN = "same(shop) * walk(t, reach=50) + 0.2 * same(shop) * linear(price)"


@settings(max_examples=15)
@given(seed=st.integers(0, 999), are_alike=st.booleans())
def test_it_is_the_whole_gaussian_process(seed, are_alike):
    rng = np.random.default_rng(seed)
    codes, times = np.repeat(np.arange(4), 25), np.tile(np.arange(25.0), 4)
    prices = np.resize(rng.normal(size=25 if are_alike else 100), 100)
    table = infer_table(pd.DataFrame({"shop": np.array(list("abcd"))[codes], "t": times, "price": prices}))
    features = Encoder.fit(table, "mixed", np.ones(100))(table)
    y = rng.uniform(-1, 1, 100) + 5 * codes
    weight = np.ones(100) if are_alike else rng.uniform(0.7, 1.3, 100)
    spreads = rng.uniform(0.5, 2, 4)[codes]
    series = SeriesRows(("shop",), codes, spreads)
    train = np.flatnonzero((times < 20) & (are_alike or rng.random(100) < 0.8))
    data = TrainingData(features, y, weight, 0, Splitting(times=times), series=series)[train]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blockwise, "_OUTLYING", np.inf)
        expansion = blockwise.fit_series(parse_kernel(f"{SHARED} + {OWN}"), {}, data, C=3.0).expansion

    shared, own = (expansion.gram(parse_kernel(formula), features, features) for formula in (SHARED, OWN))
    gram = shared + spreads**2 * own + 1e7 * (codes[:, None] == codes)
    covariance = (gram + np.diag(spreads**2 / (3 * weight)))[np.ix_(train, train)]
    assert expansion(features)[:, 0] == pytest.approx(gram[:, train] @ np.linalg.solve(covariance, y[train]), abs=3e-3)


def test_the_base_kernels_are_their_formulas():
    days = pd.to_datetime(["1968-02-29", "2023-01-31", "2023-02-28", "2023-03-28", "2024-02-28", "2024-05-28"])
    X = pd.DataFrame({"day": days, "t": [0.5, 1, 3, 4, 8, 9]})
    t = X.t.to_numpy()
    apart = np.abs(t[:, None] - t)
    walk = (6 * np.exp(-apart / 6) - 2 * np.exp(-apart / 2)) / 4
    assert parse_kernel("walk(t, reach=6, momentum=2)")(X) == pytest.approx(walk)
    kinds = {
        "step(t, at=3.5)": t > 3.5,
        "day_of_month(day)": np.array([31, 31, 31, 28, 30, 28]),
        "day_of_year(day)": np.array(days.strftime("%m%d")),
        "same(t)": t,
    }
    for formula, kind in kinds.items():
        assert np.array_equal(parse_kernel(formula)(X), kind[:, None] == kind), formula
