"""The section of a model's page on many series: each against its own seasonal-naive forecast, and a few drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from kernevo.data.series import means_by_code, rows_by_code
from kernevo.errors import in_prose, quoted
from kernevo.model.fitted import Model
from kernevo.report.labels import shortened
from kernevo.report.scores import Outcome
from kernevo.report.series_scores import SeriesScores
from kernevo.report.time_section import course_chart
from kernevo.tables.encoding.levels import FEWEST_ROWS_TO_SHOW, series_places
from kernevo.tables.labelled import Dataset

_TYPICAL = (0.25, 0.5, 0.75)  # quantiles
_MOST_LISTED = 200
_FORECASTS_OF_HISTORY = 3  # a chart shows this many times as much history as forecast
_FEWEST_ROWS_OF_HISTORY = 100


@dataclass(frozen=True)
class SeriesRow:
    name: str
    error: float
    naive_error: float
    ratio: float


@dataclass(frozen=True)
class SeriesSection:
    """`rows` lists the worst series first, and `left_out` counts those not listed. `charts` are keyed by title."""

    key: str
    n_series: int
    summary: str
    rows: Sequence[SeriesRow]
    left_out: int
    charts: Mapping[str, Markup]


def series_section(
    model: Model, training: Dataset | None, test: Dataset | None, own: Outcome | None, naive: Outcome | None
) -> SeriesSection | None:
    """The section, or None without many series. With no held-out rows it draws a small, a middling and a large one."""
    if not model.schema.series or training is None:
        return None
    past = rows_by_code(training.table.series_codes())
    shown = np.array([code for code, rows in past.items() if len(rows) >= FEWEST_ROWS_TO_SHOW], int)
    key = in_prose(model.schema.series)

    def name_of(code: int) -> str:
        row = training.table[past[code][:1]]
        return ", ".join(shortened(row.column(name)[0] or "missing") for name in model.schema.series)

    if test is None or own is None or naive is None:
        sizes = means_by_code(np.abs(training.numeric_targets()), training.table.series_codes())
        chosen = _at_quantiles(shown[np.argsort(sizes[shown])])
        charts = {quoted(name_of(code)): _chart(model, training[past[code]], None) for code in chosen}
        return SeriesSection(key, len(past), "", [], 0, charts)

    places = series_places(training.table, test.table)
    scores = SeriesScores.of(places, own, naive)
    order = np.argsort(-scores.ratios, kind="stable")
    ranked = order[np.isin(scores.codes[order], shown)].tolist()
    rows = [
        SeriesRow(name_of(scores.codes[k]), scores.errors[k], scores.naive_errors[k], scores.ratios[k])
        for k in ranked[:_MOST_LISTED]
    ]
    titles = dict.fromkeys(_at_quantiles(np.array(ranked[::-1], int)), "Typical")
    titles |= dict.fromkeys(ranked[:1], "The worst")
    charts = {}
    for place, title in titles.items():
        code = scores.codes[place]
        caption = f"{title}: {quoted(name_of(code))}, with {scores.ratios[place]:.2g} times the seasonal-naive error"
        charts[caption] = _chart(model, training[past[code]], test[np.flatnonzero(places == code)])
    return SeriesSection(key, len(past), scores.summary, rows, len(ranked) - len(rows), charts)


def _at_quantiles(ordered: np.ndarray) -> list[int]:
    return list(dict.fromkeys(int(ordered[int(share * len(ordered))]) for share in _TYPICAL)) if len(ordered) else []


def _chart(model: Model, training: Dataset, test: Dataset | None) -> Markup:
    assert training.splitting.times is not None
    count = max(_FORECASTS_OF_HISTORY * len(test or ()), _FEWEST_ROWS_OF_HISTORY)
    return course_chart(model, training[np.argsort(training.splitting.times)[-count:]], test)
