"""kernevo drift: which of a data file's columns have moved since a model was fitted."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from kernevo.analysis.drift import drift_of
from kernevo.cli.files import hints_of, layout_of
from kernevo.cli.output import CheckFailed, column_table, show, show_json, tell
from kernevo.errors import counted
from kernevo.model import Model, read_model
from kernevo.tables.new_files import new_tables

_MOST_COLUMNS = 40  # in the terminal; --json lists them all
_LEGEND = "A distance of 0 is no change, and 1 is no overlap. A column has drifted if it changed beyond chance."


def run(options: Namespace) -> None:
    model = read_model(options.model, options.text_encoder)
    chunks = new_tables(options.data, model.schema, layout_of(options), hints_of(options), model.unread)
    drift = drift_of(model, (table for _, table in chunks))
    for warning in drift["warnings"]:
        tell(f"warning: {warning}")
    if options.json:
        show_json(drift)
    else:
        show(_verdict(drift), _table(drift, model), _LEGEND)
    if options.check and any(column["drifted"] for column in drift["columns"]):
        raise CheckFailed


def _verdict(drift: Mapping[str, Any]) -> str:
    n_drifted = sum(column["drifted"] for column in drift["columns"])
    columns = counted(len(drift["columns"]), "column")
    return f"In {counted(drift['rows'], 'row')}, {n_drifted or 'none'} of the model's {columns} drifted."


def _table(drift: Mapping[str, Any], model: Model) -> str:
    """Tabulates the columns, with those that drifted first."""
    columns = sorted(drift["columns"], key=lambda column: (not column["drifted"], -column["distance"]))
    rows = []
    for column in columns:
        verdict = "yes" if column["drifted"] else "no"
        if column["name"] == model.origin.time_column:
            verdict = "no: it tells the time"
        elif column["name"] in model.unread:
            verdict = "no: no kernel reads it"
        rows.append([column["name"], f"{column['distance']:.3f}", verdict])
    return column_table(["column", "distance", "drifted"], rows, _MOST_COLUMNS, left=(0, 2))
