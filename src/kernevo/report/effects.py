"""What a model does with one column, and how well its ranking concentrates a class."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.report.scores import Outcome
from kernevo.tables.table import Columns, Table
from kernevo.tables.text import Text

_ROWS, _POINTS, _LEVELS = 150, 12, 8
_FEWEST_FOR_LEVEL = 3


@dataclass(frozen=True, eq=False)
class Effect:
    """Partial dependence: the mean prediction, or probability of each class, with the column set to each point."""

    name: str
    type: str
    points: list[Any]
    responses: np.ndarray


def column_effect(model: Model, table: Table, place: int) -> Effect | None:
    schema = model.schema
    name, kind = schema.names[place], schema.columns[place].type if schema.columns else "number"
    few = table[np.random.default_rng(0).permutation(len(table))[: max(2, min(_ROWS, 2**22 // schema.width))]]
    if schema.columns:
        points = _levels(table.text(name)) if kind == "category" else _points(table.column(name))
    else:
        few = replace(few, data=few.numbers())
        points = _points(replace(table, data=table.data[:, [place]]).numbers().ravel())
    if len(points) < 2:
        return None
    responses = []
    for point in points:
        values = model.expansion(model.encoder(_with_value(few, place, point)))
        outputs = (
            model.head.probabilities(values) if isinstance(model.head, ClassHead) else model.head.predictions(values)
        )
        responses.append(np.atleast_1d(outputs.mean(axis=0)))
    return Effect(name, kind, points, np.array(responses))


def _with_value(table: Table, place: int, value: Any) -> Table:
    """The rows with one value throughout a column."""
    data = table.data
    if not isinstance(data, Columns):
        data = data.copy()
        data[:, place] = value
        return replace(table, data=data)
    name = table.schema.names[place]
    if name in data.texts:
        return replace(table, data=replace(data, texts={**data.texts, name: Text.of([value] * len(table))}))
    numbers = data.numbers.copy()
    numbers[:, data.places[name]] = value
    return replace(table, data=replace(data, numbers=numbers))


def _levels(text: Text) -> list[Any]:
    counts = text.counts()
    return [text.values[k] for k in np.argsort(-counts, kind="stable")[:_LEVELS] if counts[k] >= _FEWEST_FOR_LEVEL]


def _points(values: np.ndarray) -> list[Any]:
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if len(distinct) <= _POINTS:
        return distinct.tolist()
    low, high = np.percentile(known, [3, 97])
    low, high = (low, high) if low < high else distinct[[0, -1]]
    return np.linspace(low, high, _POINTS).tolist()


def gains_curve(outcome: Outcome, code: int) -> tuple[np.ndarray, np.ndarray]:
    """The share of rows taken, most probable first, and the share of the class reached. Tied rows go together."""
    assert outcome.probabilities is not None
    places = np.unique(-outcome.probabilities[:, code], return_inverse=True)[1]
    taken, reached = (
        np.r_[0, np.cumsum(np.bincount(places, outcome.weight * side))] for side in (1, outcome.truth == code)
    )
    return taken / taken[-1], reached / reached[-1]


def decile_lift(outcome: Outcome, code: int) -> list[dict[str, float]]:
    reached = np.interp(np.linspace(0, 1, 11), *gains_curve(outcome, code))
    rate = float(np.average(outcome.truth == code, weights=outcome.weight))
    return [
        {
            "decile": k,
            "rate": 10 * gain * rate,
            "lift": 10 * gain,
            "reached": reached[k],
            "lift_so_far": 10 * reached[k] / k,
        }
        for k, gain in enumerate(np.diff(reached), start=1)
    ]
