"""Stores a head in a model file: the classes and their calibration, or the target's scale."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kernevo import limits
from kernevo.model.archive import check_types, require
from kernevo.model.heads import ClassHead, Head, ValueHead
from kernevo.model.labels import restored_labels, stored_labels
from kernevo.model.losses import POWERS, Deviance, Loss, Pinball, SquaredError
from kernevo.model.transforms import Transform


def head_record(head: Head) -> dict[str, Any]:
    record = {name: np.asarray(value).tolist() for name, value in vars(head).items() if name not in ("classes", "loss")}
    if isinstance(head, ClassHead):
        record["classes"], record["class_type"] = stored_labels(head.classes)
    else:
        record["loss"] = vars(head.loss) | {"name": head.loss.name}
    return record


def read_head(task: str, record: Mapping[str, Any]) -> Head:
    if task == "regression":
        return value_head(record)
    labels = record["classes"]
    require(task == "classification" and isinstance(labels, list), "the task is unknown")
    require(2 <= len(set(map(str, labels))) == len(labels) <= limits.CLASSES, "the classes are invalid")
    classes = restored_labels(labels, record["class_type"])
    biases, offsets = (np.array(record[name], float).reshape(len(labels)) for name in ("biases", "offsets"))
    head = ClassHead(classes, record["positive"], record["pairwise"], record["slope"], biases, offsets)
    check_types(head, positive=int, pairwise=bool, slope=float)
    require(0 <= head.positive < len(labels) and np.isfinite([biases, offsets]).all(), "the calibration is invalid")
    return head


def value_head(record: Mapping[str, Any]) -> ValueHead:
    head = ValueHead(**{**record, "loss": _loss(record["loss"])})
    check_types(head, centre=float, scale=float, largest=float, smearing_factor=float, smearing_offset=float)
    check_types(head, slope=float, shift=float, stops_at_zero=bool)
    require(head.largest > 0, "the target's transform is invalid")
    return head


def _loss(record: Mapping[str, Any]) -> Loss:
    name = record["name"]
    require(record["transform"] in (None, *Transform), "the target's transform is invalid")
    transform = record["transform"] and Transform(record["transform"])
    if name in POWERS:
        return Deviance(power=POWERS[name], dispersion=float(record["dispersion"]))
    if name == "quantile":
        require(0 < record["quantile"] < 1, "the quantile is invalid")
        return Pinball(transform, record["quantile"])
    require(name == "squared_error", "the loss is unknown")
    return SquaredError(transform)
