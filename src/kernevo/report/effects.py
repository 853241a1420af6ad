"""What a model does with one column, and how well its ranking concentrates a class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kernevo.data.features import is_sparse, numbered_name
from kernevo.data.times import SECONDS_A_DAY
from kernevo.kernels.atoms import Periodic
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.report.scores import Outcome
from kernevo.tables.columns.schema import Table
from kernevo.tables.columns.text import Text
from kernevo.tables.encoding.levels import FEWEST_ROWS_TO_SHOW

# Each point of an effect costs a prediction for each background row.
_MOST_BACKGROUND_ROWS = 150
_MOST_BACKGROUND_CELLS = 2**22  # sparse rows are made dense
_FEWEST_BACKGROUND_ROWS = 2
_MOST_POINTS = 12
_MOST_CYCLES = 4  # each gets `_MOST_POINTS`
_MOST_LEVELS = 8

_GRID_PERCENTILES = (3, 97)  # so that outliers do not stretch the axis
_DECILES = 10


@dataclass(frozen=True, eq=False)
class Effect:
    """Partial dependence: the model's mean output with one column set to each of some points.

    `points` are a category's levels, or rising numbers; dates are in seconds. `responses` has shape
    (n_points, n_classes) for probabilities, and (n_points, 1) for a regression.
    """

    name: str
    type: str
    points: Sequence[float | str]
    responses: np.ndarray


def column_effect(model: Model, table: Table, place: int) -> Effect | None:
    """The partial dependence on the schema's column at `place`, or None if it has fewer than two values to show."""
    schema = model.schema
    name = schema.names[place]
    if name in schema.strings:
        return None
    background = _background(table, schema.width)
    period = _shortest_period(model, place)
    points: Sequence[float | str]
    if not schema.columns:
        column_type = "number"
        background = replace(background, data=background.numbers())
        points = _grid(numbers_at(table, place), period)
    elif schema.columns[place].type == "category":
        column_type = "category"
        points = commonest_levels(table.text(name), _MOST_LEVELS)
    else:
        column_type = schema.columns[place].type
        points = _grid(table.column(name), period)
    if len(points) < 2:
        return None
    responses = [_mean_output(model, with_values(background, place, [point] * len(background))) for point in points]
    return Effect(name, column_type, points, np.array(responses))


def _background(table: Table, width: int) -> Table:
    """The random rows over which an effect is averaged."""
    affordable = min(_MOST_BACKGROUND_ROWS, _MOST_BACKGROUND_CELLS // width)
    n_rows = max(_FEWEST_BACKGROUND_ROWS, affordable)
    shuffled = np.random.default_rng(0).permutation(len(table))
    return table[shuffled[:n_rows]]


def _mean_output(model: Model, table: Table) -> np.ndarray:
    """The mean probabilities, of shape (n_classes,), or the mean prediction, of shape (1,)."""
    values = model.expansion(model.encoder(table))
    if isinstance(model.head, ClassHead):
        return model.head.probabilities(values).mean(axis=0)
    return model.head.predictions(values).mean(keepdims=True)


def with_values(table: Table, place: int, values: Sequence[float | str] | np.ndarray) -> Table:
    """The rows with other values, one for each, in the schema's column at `place`."""
    data = table.data
    if is_sparse(data):
        cells = data.astype(float).tolil()
        cells[:, [place]] = np.reshape(values, (-1, 1))
        return replace(table, data=cells.tocsr())
    if table.schema.columns:
        name = table.schema.names[place]
        if name in table.texts:
            return replace(table, texts={**table.texts, name: Text.of([str(value) for value in values])})
        place = table.schema.numeric_places[name]
    matrix = data.astype(float)
    matrix[:, place] = values
    return replace(table, data=matrix)


def numbers_at(table: Table, place: int) -> np.ndarray:
    """The schema's column at `place`, which holds numbers, or dates in seconds. A gap is NaN."""
    if table.schema.columns:
        return table.column(table.schema.names[place])
    return replace(table, data=table.data[:, [place]]).numbers().ravel()


def commonest_levels(text: Text, most: int) -> list[str]:
    counts = text.counts()
    commonest = np.argsort(-counts, kind="stable")[:most]
    return [text.values[code] for code in commonest if counts[code] >= FEWEST_ROWS_TO_SHOW]


def _shortest_period(model: Model, place: int) -> float | None:
    """Of the model's cycles in the schema's column at `place`. For a date it is in seconds."""
    schema = model.schema
    name = schema.names[place] if schema.named else numbered_name(place)
    nodes = [node for member in model.expansion.members for node in member.kernel.nodes()]
    periods = [node.period for node in nodes if isinstance(node, Periodic) and name in (node.columns or [name])]
    if not periods:
        return None
    is_date = bool(schema.columns) and schema.columns[place].type == "date"
    return min(periods) * (SECONDS_A_DAY if is_date else 1)


def _grid(values: np.ndarray, period: float | None) -> list[float]:
    """A column's distinct values if they are few, and otherwise even steps across most of its range.

    Steps across many cycles would draw a false one, so a column with a `period` shows only its last few.
    """
    known = values[~np.isnan(values)]
    distinct, counts = np.unique(known, return_counts=True)
    if len(distinct) <= _MOST_POINTS:
        return distinct[counts >= FEWEST_ROWS_TO_SHOW].tolist()
    low, high = np.percentile(known, _GRID_PERCENTILES)
    if low == high:
        low = distinct[0]
        high = distinct[-1]
    if period is None:
        return np.linspace(low, high, _MOST_POINTS).tolist()
    return np.linspace(max(low, high - _MOST_CYCLES * period), high, _MOST_CYCLES * _MOST_POINTS + 1).tolist()


def gains_curve(outcome: Outcome, code: int) -> tuple[np.ndarray, np.ndarray]:
    """The share of rows taken, most probable first, and the share of the class that they reach.

    Tied rows are taken together, so both have shape (n_distinct_probabilities + 1,), and rise from 0 to 1.
    """
    assert outcome.probabilities is not None
    _, ranks = np.unique(-outcome.probabilities[:, code], return_inverse=True)
    class_weight = np.where(outcome.truth == code, outcome.weight, 0)
    return _cumulative_share(ranks, outcome.weight), _cumulative_share(ranks, class_weight)


def _cumulative_share(ranks: np.ndarray, weight: np.ndarray) -> np.ndarray:
    totals = np.r_[0, np.cumsum(np.bincount(ranks, weight))]
    return totals / totals[-1]


@dataclass(frozen=True)
class Decile:
    """A tenth of the rows. Number 1 has the highest probabilities of a class."""

    number: int
    rate: float  # the share of these rows that are in the class
    lift: float  # that rate over the rate in all rows
    reached: float  # the share of the class that is in this decile or an earlier one
    lift_so_far: float


def decile_lift(outcome: Outcome, code: int) -> list[Decile]:
    """The lift table of the class with this code."""
    edges = np.linspace(0, 1, _DECILES + 1)
    reached = np.interp(edges, *gains_curve(outcome, code))
    base_rate = outcome.base_rate(code)
    deciles = []
    for number, gain in enumerate(np.diff(reached), start=1):
        lift = _DECILES * gain
        lift_so_far = _DECILES * reached[number] / number
        deciles.append(Decile(number, lift * base_rate, lift, reached[number], lift_so_far))
    return deciles
