"""Which columns are spread otherwise in new rows than in a model's training rows."""

from collections.abc import Iterable
from typing import Any

from kernevo import limits
from kernevo.errors import InputError, recorded_warnings
from kernevo.model.fitted import Model
from kernevo.tables.distributions import Drift
from kernevo.tables.schema import Table


def drift_of(model: Model, tables: Iterable[Table]) -> dict[str, Any]:
    """What reading the `tables` warns of is among the result's warnings."""
    if model.encoder.sparse:
        raise InputError(f"A model of sparse rows with over {limits.WIDE:,} columns keeps no summary of them.")
    if model.distributions is None:
        raise InputError("A model file of version 1 has no summary of its training columns. Fit it again.")
    time_place = None if model.ranges is None else model.ranges.time_place
    drift = Drift(model.schema, model.encoder.levels, model.distributions, time_place, model.unread)
    watch = model.watch()
    with recorded_warnings() as warnings:
        for table in tables:
            drift.see(table)
            watch.see(table)
            model.encoder.codes(table, watch.unseen)
        watch.warn()
    if not drift.n_rows:
        raise InputError("There are no rows to compare with the training rows.")
    columns = drift.columns()
    return {"rows": drift.n_rows, "columns": columns, "warnings": [*drift.remarks(columns), *warnings]}
