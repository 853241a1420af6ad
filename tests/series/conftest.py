import numpy as np
import pandas as pd
import pytest

from kernevo import EvolvedSVR

SIZES = {"Ashby": 3.0, "Brill": 40.0, "Crewe": 900.0, "Derby": 2e4, "Eccles": 5e5}
HORIZON = 12


def simulated(sizes=SIZES, n_months=72, lift=0.0, seed=0):
    """Monthly sales with a common season, a level of each store's own, and 3% of noise."""
    rng = np.random.default_rng(seed)
    shape = (len(sizes), n_months)
    promotion = rng.random(shape) < 0.2
    logs = 0.3 * np.sin(np.arange(n_months) * np.pi / 6) + rng.normal(0, 0.01, shape).cumsum(axis=1)
    logs += lift * promotion + rng.normal(0, 0.03, shape)
    table = pd.DataFrame(
        {
            "store": np.repeat(list(sizes), n_months),
            "month": np.tile(pd.date_range("2018-01-01", periods=n_months, freq="MS"), len(sizes)),
            "sales": (np.array(list(sizes.values()))[:, None] * np.exp(logs)).ravel(),
        }
    )
    return table.assign(promotion=promotion.ravel().astype(int)) if lift else table


class Panel:
    """A table that is cut before its last `HORIZON` months, and a default fit on its past."""

    def __init__(self, table, **settings):
        is_late = table.month >= np.sort(table.month.unique())[-HORIZON]
        self.past, self.future = table[~is_late], table[is_late]
        self.X = self.future.drop(columns="sales")
        self.model = EvolvedSVR(n_jobs=1, random_state=0, **settings)
        self.model.fit(self.past.drop(columns="sales"), self.past.sales)

    def errors(self):
        """Each store's mean absolute error, as a share of its sales."""
        return (self.model.predict(self.X) / self.future.sales - 1).abs().groupby(self.future.store).mean()


@pytest.fixture(scope="session")
def simulate():
    return simulated


@pytest.fixture(scope="session")
def fit_panel():
    return Panel


@pytest.fixture(scope="session")
def stores():
    return Panel(simulated())


@pytest.fixture(scope="session")
def promoted():
    return Panel(simulated(lift=0.4))
