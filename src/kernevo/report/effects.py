"""What a model does with one column, and how well its ranking concentrates a class."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.report.scores import Outcome
from kernevo.tables.schema import Table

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
        cells = table.data[name]
    else:
        few = replace(few, data=few.data.toarray() if hasattr(few.data, "toarray") else few.data)
        column = table.data[:, [place]]
        cells = pl.Series((column.toarray() if hasattr(column, "toarray") else column).ravel(), nan_to_null=True)
    points = _points(cells, kind)
    if len(points) < 2:
        return None
    responses = []
    for point in points:
        if schema.columns:
            data = few.data.with_columns(pl.Series(name, [point] * len(few)))
        else:
            data = few.data.copy()
            data[:, place] = point
        values = model.expansion(model.encoder(Table(data, schema)))
        outputs = (
            model.head.probabilities(values) if isinstance(model.head, ClassHead) else model.head.predictions(values)
        )
        responses.append(np.atleast_1d(outputs.mean(axis=0)))
    return Effect(name, kind, points, np.array(responses))


def _points(cells: pl.Series, kind: str) -> list[Any]:
    if kind == "category":
        levels, counts = np.unique(cells.fill_null("").to_numpy(), return_counts=True)
        return [levels[k] for k in np.argsort(-counts, kind="stable")[:_LEVELS] if counts[k] >= _FEWEST_FOR_LEVEL]
    known = cells.drop_nulls().to_numpy()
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
