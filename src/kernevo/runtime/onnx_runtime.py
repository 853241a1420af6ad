"""Importing onnxruntime, whose official builds send reports of their use to Microsoft unless they are told not to."""

import os
from types import ModuleType

from kernevo.errors import optional


def onnx_runtime(extra: str) -> ModuleType:
    """It comes with this extra. A user who wants the reports sets the variable to 0."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return optional("onnxruntime", extra)
