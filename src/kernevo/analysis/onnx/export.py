"""Writing a model as ONNX, once onnxruntime has agreed with it."""

import json
from typing import Any

import numpy as np

from kernevo.data.features import dense
from kernevo.errors import InputError, listed, optional, quoted
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.output.file_kinds import ONNX
from kernevo.output.files import PathLike, check_writable, replacing
from kernevo.runtime.onnx_runtime import onnx_runtime
from kernevo.tables.columns.schema import Table
from kernevo.tables.columns.text import Text

_PROBES = 48
_MOST_PROBE_CELLS = 2**24
_MISSING_SHARE = 0.1  # of the probes' cells
_POOLED_PROBES = 50  # levels of each category, among those that share one flag
_TOLERANCE = 1e-5  # relative


def export(model: Model, path: PathLike) -> None:
    if strings := [name for name in model.schema.strings if name not in model.unread]:
        raise InputError(
            f"ONNX has no operators for the text, molecules or sequences in {listed(strings)}, so nothing was written. "
            "Ship the model file, which kernevo.load reads."
        )
    onnx = optional("onnx", "onnx")
    runtime = onnx_runtime("onnx")
    from kernevo.analysis.onnx.graph import onnx_labels, onnx_model

    check_writable(path, ONNX)
    if clashes := [c.name for c in model.schema.used if c.name in ("", "prediction", "probabilities")]:
        raise InputError(f"An ONNX input cannot be named {listed(clashes)}. Rename that column and fit again.")
    try:
        proto = onnx_model(model)
    except UnicodeEncodeError as problem:
        raise InputError(f"ONNX holds only valid Unicode, which {quoted(problem.object)} is not.") from None
    notes = {"kernel": str(model.origin.kernel)}
    if isinstance(model.head, ClassHead):
        notes["classes"] = json.dumps(onnx_labels(model.head).tolist())
    onnx.helper.set_model_props(proto, notes)
    content = proto.SerializeToString()
    options = runtime.SessionOptions()
    options.log_severity_level = 3  # errors only
    table = _probes(model)
    outputs = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"]).run(None, _feeds(table))
    if not _agrees(model, table, outputs):
        raise InputError(
            "onnxruntime does not reproduce this model to 1e-5, so nothing was written. Its kernel magnifies rounding."
        )
    with replacing(path, ONNX, model.access) as stream:
        stream.write(content)


def _agrees(model: Model, table: Table, outputs: list[np.ndarray]) -> bool:
    values = model.expansion(model.encoder(table))
    is_finite = np.isfinite(values).all(axis=1)
    if isinstance(model.head, ClassHead):
        return np.allclose(outputs[1][is_finite], model.head.probabilities(values[is_finite]), _TOLERANCE, atol=1e-9)
    expected = model.predictions(table[is_finite], values[is_finite])
    low, high = model.head.labels(np.array([0.0, 1.0]))  # a standard deviation apart
    return np.allclose(outputs[0][is_finite], expected, _TOLERANCE, atol=1e-7 * (high - low))


def _probes(model: Model) -> Table:
    """Raw rows made from the support vectors, with some values missing and some levels unseen."""
    encoder = model.encoder
    schema = model.schema
    support = model.expansion.support
    rng = np.random.default_rng(0)
    count = max(2, min(_PROBES, _MOST_PROBE_CELLS // schema.width))
    rows = np.zeros((count, encoder.width))
    if len(support):
        rows = dense(support.matrix[rng.integers(len(support), size=count)])
    numbers = np.zeros((count, (len(schema.numeric) if schema.columns else schema.width) + len(encoder.waves)))
    numbers[:, encoder.kept] = rows[:, : len(encoder.kept)] * encoder.scale + encoder.centre
    numbers[rng.random(numbers.shape) < _MISSING_SHARE] = np.nan
    if schema.exposure:
        numbers[:, schema.exposure_place] = rng.uniform(0.5, 2, count)
    if not schema.columns:
        return Table(numbers, schema)
    columns: dict[str, np.ndarray | Text] = dict(zip(schema.numeric, numbers.T, strict=False))
    for levels in encoder.levels:
        choices = [*levels.kept, *levels.pooled[:_POOLED_PROBES], "", "(a level that was never seen)"]
        columns[levels.column] = Text.of([choices[k] for k in rng.integers(len(choices), size=count)])
    columns |= {name: Text.of([""] * count) for name in schema.strings}
    return Table.of(schema, count, columns)


def _feeds(table: Table) -> dict[str, Any]:
    if not table.schema.columns:
        return {"X": table.data}
    texts = {name: np.array(text.values, dtype=object)[text.codes] for name, text in table.texts.items()}
    return {name: table.column(name) for name in table.schema.numeric} | texts
