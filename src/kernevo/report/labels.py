"""The text on a chart: legends, tick labels and dates."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from kernevo.analysis.terms.scales import weekday
from kernevo.data.times import SECONDS_A_DAY
from kernevo.report.plotting import Axes, Axis, MaxNLocator, PercentFormatter

# In characters. Longer text would crowd out the plot.
_LONGEST_TICK_LABEL = 24
_LONGEST_LEGEND_LABEL = 18
LONGEST_AXIS_LABEL = 40
LONGEST_CLASS_LABEL = 14  # with the rest of an axis's label, more would not fit

_TICK_ROUNDING = 1e-9  # the tick at 100% may be computed as slightly more
_GROUPED_AMOUNTS = (3e3, 1e10)  # years are below, and above there is no room for all the digits
_LEAST_GROUPED_SPAN = 100  # ticks are then whole numbers

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = np.timedelta64(1, "M")
_DATE_TICKS = 3
_MOST_FACTOR_TICKS = 6
_WIDEST_EVEN_FACTORS = 4  # the greatest over the least; beyond it, even steps would crowd at the top of a log scale
_MONTHS_A_TICK = (1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200)


def legend(axes: Axes, labels: Iterable[object], **options: Any) -> None:
    """Names the first lines drawn, if there are several to tell apart."""
    texts = [shortened(label, _LONGEST_LEGEND_LABEL) for label in labels]
    if len(texts) > 1:
        # The lines are passed, because matplotlib hides labels that start with an underscore.
        axes.legend(axes.get_lines()[: len(texts)], texts, **options)


def shortened(label: object, longest: int = _LONGEST_TICK_LABEL) -> str:
    text = "".join(character if character.isprintable() else " " for character in str(label))
    if len(text) <= longest:
        return text
    return text[: longest - 1] + "…"


def target_name(name: str | None) -> str:
    """What an axis calls the target."""
    return name or "target"


def label_percentages(axis: Axis) -> None:
    """Labels an axis of shares in percent, with no tick below 0% or above 100%."""
    low, high = axis.get_view_interval()
    ticks = MaxNLocator(nbins=6, steps=[1, 2, 5, 10]).tick_values(low, high)
    axis.set_ticks([tick for tick in ticks if max(low, 0) <= tick <= min(high, 1) + _TICK_ROUNDING])
    axis.set_major_formatter(PercentFormatter(1, decimals=_decimals(100 * (ticks[1] - ticks[0]))))


def label_both_in_percent(axes: Axes) -> None:
    label_percentages(axes.xaxis)
    label_percentages(axes.yaxis)


def _decimals(step: float) -> int:
    """How many decimals it takes to print the multiples of a round step."""
    return max(0, -math.floor(math.log10(step) + _TICK_ROUNDING))


def label_amounts(axis: Axis) -> None:
    """Groups the thousands of large numbers."""
    low, high = sorted(axis.get_view_interval())
    least, greatest = _GROUPED_AMOUNTS
    if least <= max(abs(low), abs(high)) < greatest and high - low >= _LEAST_GROUPED_SPAN:
        axis.set_major_formatter(lambda value, _: f"{value:,.0f}".replace("-", "−"))


def label_factors(axis: Axis) -> None:
    """Labels an axis that is in natural logs with round factors, such as ×0.5 and ×2."""
    low, high = sorted(axis.get_view_interval())
    if high - low <= math.log(_WIDEST_EVEN_FACTORS):
        locator = MaxNLocator(nbins=_MOST_FACTOR_TICKS - 1, steps=[1, 2, 5, 10], min_n_ticks=3)
        factors = np.asarray(locator.tick_values(math.exp(low), math.exp(high)))
    else:
        step = math.ceil((high - low) / math.log(2) / _MOST_FACTOR_TICKS)
        factors = 2.0 ** (step * np.arange(-_MOST_FACTOR_TICKS, _MOST_FACTOR_TICKS + 1))
    with np.errstate(divide="ignore", invalid="ignore"):  # a locator's first tick lies outside the range
        factors = factors[(np.log(factors) >= low) & (np.log(factors) <= high)]
    axis.set_ticks(np.log(factors), [f"×{factor:.9g}" for factor in factors])


def _label_dates(axis: Axis, first: float, last: float) -> None:
    """Labels an axis that is in seconds, at even steps from end to end.

    matplotlib's own dates fail as soon as a margin reaches past the years 1 to 9999.
    """
    ticks = np.linspace(first, last, _DATE_TICKS)
    dates_and_times = [text.partition("T") for text in np.datetime_as_string(ticks.astype("M8[s]"))]
    if last - first > (_DATE_TICKS - 1) * SECONDS_A_DAY:
        axis.set_ticks(ticks, [date for date, _, _ in dates_and_times])
    elif first >= 0 and last < SECONDS_A_DAY:  # times of day, with no date
        axis.set_ticks(ticks, [time for _, _, time in dates_and_times])
    else:
        axis.set_ticks(ticks, [f"{date}\n{time}" for date, _, time in dates_and_times])


def label_calendar(axis: Axis, first: float, last: float, most_ticks: int = 5) -> None:
    """Labels an axis that is in seconds at round months or years, or else as `_label_dates` does."""
    start, end = np.array([first, last]).astype("M8[s]").astype("M8[M]")
    months = np.arange(start, end + _MONTH, _MONTH)
    months = months[months.astype("M8[s]").astype(float) >= first]
    since_year_0 = months.astype(int) + 1970 * len(_MONTHS)
    for step in _MONTHS_A_TICK:
        ticks = months[since_year_0 % step == 0]
        if 2 <= len(ticks) <= most_ticks:
            texts = np.datetime_as_string(ticks, unit="M" if step < len(_MONTHS) else "Y")
            axis.set_ticks(ticks.astype("M8[s]").astype(float), texts)
            return
    _label_dates(axis, first, last)


def label_weekdays(axis: Axis, first: float, last: float) -> None:
    days = np.arange(first // SECONDS_A_DAY, last // SECONDS_A_DAY + 1)
    axis.set_ticks(days * SECONDS_A_DAY, [_WEEKDAYS[day] for day in weekday(days)])


def label_months(axis: Axis, first: float, last: float) -> None:
    """Labels every other month."""
    start, end = np.array([first, last]).astype("M8[s]").astype("M8[M]")
    months = np.arange(start, end + _MONTH, 2 * _MONTH)[: len(_MONTHS) // 2]
    names = [_MONTHS[month % len(_MONTHS)] for month in months.astype(int)]
    axis.set_ticks(months.astype("M8[s]").astype(float), names)


def label_hours(axis: Axis, first: float, last: float) -> None:
    """Labels every sixth hour."""
    ticks = first // SECONDS_A_DAY * SECONDS_A_DAY + np.linspace(0, SECONDS_A_DAY, 4, endpoint=False)
    axis.set_ticks(ticks, [text[-5:] for text in np.datetime_as_string(ticks.astype("M8[s]"), unit="m")])
