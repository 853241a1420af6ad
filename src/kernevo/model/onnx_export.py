"""Writing a model as ONNX, once onnxruntime has agreed with it."""

import json
from typing import Any

import numpy as np

from kernevo.errors import InputError, listed, optional
from kernevo.files import PathLike, check_writable, replacing
from kernevo.kernels.spaces import is_sparse
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.tables.table import Columns, Table
from kernevo.tables.text import Text

_PROBES = 48


def export(model: Model, path: PathLike) -> None:
    onnx, runtime = optional("onnx", "onnx"), optional("onnxruntime", "onnx")
    from kernevo.model.onnx_graph import onnx_labels, onnx_model

    check_writable(path)
    if clashes := [c.name for c in model.schema.used if c.name in ("", "prediction", "probabilities")]:
        raise InputError(f"An ONNX input cannot be named {listed(clashes)}. Rename that column and fit again.")
    proto = onnx_model(model)
    notes = {"kernel": str(model.origin.kernel)}
    if isinstance(model.head, ClassHead):
        notes["classes"] = json.dumps(onnx_labels(model.head).tolist())
    onnx.helper.set_model_props(proto, notes)
    if proto.ByteSize() >= 2**31:
        raise InputError("The model is past ONNX's limit of 2 GiB.")
    content, options = proto.SerializeToString(), runtime.SessionOptions()
    options.log_severity_level = 3
    table = _probes(model)
    outputs = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"]).run(None, _feeds(table))
    values = model.expansion(model.encoder(table))
    finite = np.isfinite(values).all(axis=1)
    if isinstance(model.head, ClassHead):
        agrees = np.allclose(outputs[1][finite], model.head.probabilities(values[finite]), rtol=1e-5, atol=1e-9)
    else:
        agrees = np.allclose(
            outputs[0][finite], model.head.predictions(values[finite]), rtol=1e-5, atol=1e-7 * model.head.scale
        )
    if not agrees:
        raise InputError(
            "onnxruntime does not reproduce this model to 1e-5, so nothing was written. Its kernel magnifies rounding."
        )
    with replacing(path) as stream:
        stream.write(content)


def _probes(model: Model) -> Table:
    """Raw rows made from the support vectors, with some values missing and some levels unseen."""
    encoder, schema, rng = model.encoder, model.schema, np.random.default_rng(0)
    support = model.expansion.support_vectors
    count = max(2, min(_PROBES, 2**24 // schema.width))
    rows: Any = (
        support[rng.integers(support.shape[0], size=count)] if support.shape[0] else np.zeros((count, encoder.width))
    )
    rows = rows.toarray() if is_sparse(rows) else rows
    numbers = np.zeros((count, (len(schema.numeric) if schema.columns else schema.width) + len(encoder.waves)))
    numbers[:, encoder.kept] = rows[:, : len(encoder.kept)] * encoder.scale + encoder.centre
    numbers[rng.random(numbers.shape) < 0.1] = np.nan
    if not schema.columns:
        return Table(numbers, schema)
    columns: dict[str, np.ndarray | Text] = dict(zip(schema.numeric, numbers.T, strict=False))
    for levels in encoder.levels:
        choices = [*levels.kept, *levels.pooled[:5], "", "(a level that was never seen)"]
        columns[levels.column] = Text.of([choices[k] for k in rng.integers(len(choices), size=count)])
    return Table(Columns.of(count, columns), schema)


def _feeds(table: Table) -> dict[str, Any]:
    if not table.schema.columns:
        return {"X": table.data}
    texts = {name: np.array(text.values, dtype=object)[text.codes] for name, text in table.data.texts.items()}
    return {name: table.column(name) for name in table.schema.numeric} | texts
