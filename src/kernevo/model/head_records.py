"""In a model file: the classes and their calibration, or the target's scale."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kernevo import limits
from kernevo.model.archive import check_types, require
from kernevo.model.heads import ClassHead, Head, ValueHead
from kernevo.model.labels import restored_labels, stored_labels
from kernevo.model.transforms import Transform


def head_record(head: Head) -> dict[str, Any]:
    record = {name: np.asarray(value).tolist() for name, value in vars(head).items() if name != "classes"}
    if isinstance(head, ClassHead):
        record["classes"], record["class_type"] = stored_labels(head.classes)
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
    head = ValueHead(**record)
    check_types(head, centre=float, scale=float, largest=float, smearing_factor=float, smearing_offset=float)
    check_types(head, slope=float, stops_at_zero=bool)
    if head.transform is None:
        return head
    require(head.transform in list(Transform) and head.largest > 0, "the target's transform is invalid")
    return replace(head, transform=Transform(head.transform))
