"""Importing onnxruntime, whose official builds send reports of their use to Microsoft unless they are told not to."""

import os
from types import ModuleType

from kernevo.errors import optional


def onnx_runtime(extra: str) -> ModuleType:
    """Imports onnxruntime, which comes with this extra. Its reports are off unless the user has set the variable."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return optional("onnxruntime", extra)
