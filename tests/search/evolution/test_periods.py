"""Periods from a periodogram."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernevo.search.evolution.periods import calendar_periods, divided_periods, peak_periods


@given(period=st.floats(9, 90), start=st.floats(-1e4, 1e4), seed=st.integers(0, 99))
def test_a_cycle_is_found_in_uneven_times_well_enough_to_keep_its_phase(period, start, seed):
    rng = np.random.default_rng(seed)
    times = start + rng.choice(600, 450, replace=False)
    found = np.array(peak_periods(times, np.sin(2 * np.pi * times / period) + rng.normal(0, 0.3, 450), False))
    assert np.abs(600 / found - 600 / period).min() < 0.25


def test_a_year_in_decimal_years():
    times = 1990 + np.arange(120) / 12
    assert 1 in peak_periods(times.round(2), np.cos(2 * np.pi * times), False)


def test_an_overtone_in_monthly_rows_suggests_the_year():
    months = np.arange(144.0)
    assert 12 in peak_periods(months, np.sin(2 * np.pi * months / 2.4), False)


def test_a_day_in_seconds_is_a_whole_number_of_hours():
    seconds = 1.7e9 + 3600 * np.arange(300)
    noise = np.random.default_rng(0).normal(0, 0.5, 300)
    assert 86_400 in peak_periods(seconds, np.sin(2 * np.pi * seconds / 86_400) + noise, False)


def test_noise_has_only_the_calendars():
    rng = np.random.default_rng(0)
    assert calendar_periods(np.arange(400.0), True) == [7, 365.25 / 12]
    assert sum(not peak_periods(np.arange(400.0), rng.normal(size=400), True) for _ in range(40)) >= 32


@pytest.mark.parametrize(("period", "expected"), [(14, [7]), (7, []), (12, [6, 4]), (60, [30, 20])])
def test_a_short_period_is_divided_into_whole_steps(period, expected):
    assert divided_periods(period, np.arange(200.0)) == expected
