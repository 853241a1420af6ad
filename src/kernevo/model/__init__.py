"""The fitted `Model`, which only predicts, and its file. Nothing here needs scikit-learn."""

from kernevo.model.file import read_model, write_model
from kernevo.model.fitted import Model

__all__ = ["Model", "read_model", "write_model"]
