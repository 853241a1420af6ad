"""kernevo export"""

from argparse import Namespace

from kernevo.cli.output import check_outputs, show, show_json
from kernevo.errors import listed
from kernevo.model import load


def run(options: Namespace) -> None:
    check_outputs([options.onnx], [options.model])
    model = load(options.model)
    model.to_onnx(options.onnx)
    inputs = {c.name: "string" if c.type == "category" else "double" for c in model.schema.used} or {"X": "double"}
    outputs = ["prediction", "probabilities"] if model.task == "classification" else ["prediction"]
    if options.json:
        show_json({"onnx": options.onnx, "inputs": inputs, "outputs": outputs})
        return
    kinds = {kind: [name for name in inputs if inputs[name] == kind] for kind in ("double", "string")}
    lines = [f"Inputs of type {kind}: {listed(names, 40)}" for kind, names in kinds.items() if names]
    show("\n".join([f"Wrote {options.onnx}, checked with onnxruntime.", *lines, f"Outputs: {', '.join(outputs)}"]))
