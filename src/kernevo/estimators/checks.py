"""Checks of the parameters and weights that estimators share."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from kernevo.errors import InputError, listed, quoted
from kernevo.tables.columns.targets import class_codes

_HARD_MARGIN = 1e100  # its sums and its products with weights still fit in float64


def check_positive(name: str, value: Any, *, whole: bool = False, zero: bool = False, optional: bool = False) -> None:
    if value is None and optional:
        return
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and (value >= 0 if zero else value > 0) and value < math.inf):
        kind = "whole number" if whole else "number"
        least = "of 0 or more" if zero else "above 0"
        raise InputError(f"{name} must be a {kind} {least}, not {value!r}.")


def finite_C(C: Any) -> float:
    """C, checked. A hard margin, C = inf, becomes a bound that no coefficient reaches."""
    if isinstance(C, Real) and math.isinf(C) and float(C) > 0:
        return _HARD_MARGIN
    check_positive("C", C)
    return float(C)


def class_weights(class_weight: Any, classes: np.ndarray, codes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return np.asarray(weight.sum() / (len(classes) * np.bincount(codes, weight, len(classes))))
    if not isinstance(class_weight, dict):
        raise InputError(f"class_weight must be 'balanced' or a weight for each class, not {quoted(class_weight)}.")
    weights = np.ones(len(classes))
    places = class_codes(np.array(list(class_weight), dtype=object), classes)
    for place, (label, value) in zip(places, class_weight.items(), strict=True):
        check_positive(f"The weight of class {quoted(label)}", value)
        if place >= 0:
            weights[place] = value
        elif len(set(places) - {-1}) < len(classes):  # a fold may lack a class that has a weight
            raise InputError(f"class_weight names {quoted(label)}, but the classes are {listed(classes)}.")
    return weights
