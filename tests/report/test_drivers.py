"""The section on what drives a target."""

import numpy as np
import pandas as pd

from examples import estimator
from kernevo.analysis.explaining.importance import importances_of
from kernevo.report.drivers import drivers_section


def shop():
    """`large` has four times the effect of `small`."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"large": rng.integers(8, size=200), "small": rng.random(200)})
    X["kind"] = rng.choice(["a", "b"], 200)
    y = (1000 + 40 * X.large + 80 * X.small + 100 * (X.kind == "a")).to_numpy()
    formula = "linear(large) + linear(small) + linear(kind)"
    return estimator("regression", kernel=formula, C=10, target_transform=None).fit(X, y)


def test_the_bars_are_the_models_importances():
    model = shop().model_
    importances = importances_of(model)
    first = drivers_section(model).bars[0]
    assert (first.name, first.share) == ("large", importances.shares[0])
    assert (first.low, first.high) == (importances.low[0], importances.high[0])


def test_it_opens_with_the_terms_and_has_one_chart_for_each():
    page = shop().report().html
    section = page[page.index("<h2>What drives") : page.index("<h2>What to do")]
    assert section.index("large: the target rises") < section.index("<svg") < section.index("Share of the credit")
    assert section.count("<svg") == 3
    assert page.count("large: the target rises") == 1
