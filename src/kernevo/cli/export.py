"""kernevo export: a saved model as an ONNX file."""

from argparse import Namespace

from kernevo.analysis.onnx.export import export
from kernevo.cli.output import check_outputs, show, show_json
from kernevo.errors import listed
from kernevo.model import read_model
from kernevo.output.file_kinds import ONNX
from kernevo.tables.columns.schema import Schema

_MOST_LISTED_INPUTS = 40  # of each type; --json lists them all


def run(options: Namespace) -> None:
    check_outputs([(options.onnx, ONNX)], [options.model])
    model = read_model(options.model)
    export(model, options.onnx)
    inputs = _input_types(model.schema)
    optional = [name for name in inputs if name in model.unread]
    outputs = ["prediction"]
    if model.task == "classification":
        outputs.append("probabilities")
    if options.json:
        show_json({"onnx": options.onnx, "inputs": inputs, "optional": optional, "outputs": outputs})
        return
    lines = [f"Wrote {options.onnx}, checked with onnxruntime."]
    for onnx_type in ("double", "string"):
        names = [name for name in inputs if inputs[name] == onnx_type]
        if names:
            lines.append(f"Inputs of type {onnx_type}: {listed(names, _MOST_LISTED_INPUTS)}")
    if optional:
        lines.append(f"Optional, since no kernel reads them: {listed(optional, _MOST_LISTED_INPUTS)}")
    lines.append(f"Outputs: {', '.join(outputs)}")
    show("\n".join(lines))


def _input_types(schema: Schema) -> dict[str, str]:
    """The ONNX type of each input, by name. A model of a plain matrix has the one input X."""
    if not schema.used:
        return {"X": "double"}
    return {column.name: "double" if column.is_numeric else "string" for column in schema.used}
