"""The fitted artefact: prediction, its file and ONNX. Nothing here needs scikit-learn."""

from kernevo.model.file import load
from kernevo.model.fitted import Model

__all__ = ["Model", "load"]
