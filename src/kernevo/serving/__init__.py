"""A `Model` as users call it: the methods that estimators and loaded models share, and predictions for a file."""

from kernevo.serving.facade import LoadedModel, load

__all__ = ["LoadedModel", "load"]
