"""The fitted artefact: prediction, its file and ONNX. Nothing here needs scikit-learn."""

from kernevo.model.fitted import Model, load

__all__ = ["Model", "load"]
