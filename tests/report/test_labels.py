"""Ticks lie where their labels say."""

import numpy as np
import pytest

from kernevo.report.labels import label_calendar, label_factors
from kernevo.report.plotting import Figure


def ticks(axis):
    return axis.get_ticklocs(), [label.get_text() for label in axis.get_ticklabels()]


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("2011-01-01", "2012-08-07", ["2011-01", "2011-07", "2012-01", "2012-07"]),
        ("1958-03-15", "2001-01-01", ["1960", "1970", "1980", "1990", "2000"]),
        ("2024-05-06", "2024-05-16", ["2024-05-06", "2024-05-11", "2024-05-16"]),
    ],
)
def test_dates(first, last, expected):
    axis = Figure().subplots().xaxis
    label_calendar(axis, *np.array([first, last], "M8[s]").astype(float))
    places, labels = ticks(axis)
    assert labels == expected
    np.testing.assert_array_equal(places, np.array(expected, "M8[s]").astype(float))


@pytest.mark.parametrize("reach", [1e-7, 1e-3, 0.2, 0.7, 3, 40])
def test_factors(reach):
    axes = Figure().subplots()
    axes.set_ylim(-reach, reach)
    label_factors(axes.yaxis)
    places, labels = ticks(axes.yaxis)
    assert 3 <= len(set(labels)) == len(labels) <= 8
    np.testing.assert_allclose([float(label.removeprefix("×")) for label in labels], np.exp(places), rtol=1e-3)
    assert axes.get_ylim() == (-reach, reach)
