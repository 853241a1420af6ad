"""`target_transform`: the parameter, and the targets that a transform cannot take."""

from dataclasses import replace
from typing import Any

from kernevo.errors import InputError, quoted, warn
from kernevo.fitting.pipeline import Run
from kernevo.model.heads import Head, ValueHead
from kernevo.model.transforms import Transform
from kernevo.tables.labelled import Dataset

AUTOMATIC = "auto"
_PARAMETER = "target_transform (--target-transform)"


def named_transform(parameter: Any) -> Transform | None:
    """The transform that the user insists on. None both for "auto" and for no transform."""
    if parameter is None:
        return None
    if not isinstance(parameter, str) or parameter not in (AUTOMATIC, "none", *Transform):
        raise InputError(f"{_PARAMETER} is 'auto', None, 'log' or 'sqrt', not {quoted(parameter)}.")
    return Transform(parameter) if parameter in list(Transform) else None


def transform_name(head: Head) -> str | None:
    if isinstance(head, ValueHead) and head.transform is not None:
        return head.transform.value
    return None


def check_targets(transform: Transform | None, dataset: Dataset) -> None:
    """Refuses a transform for classes, or for a target outside its domain."""
    if transform is None:
        return
    if dataset.is_classification:
        raise InputError(f"{_PARAMETER} is for a numeric target, and the task is classification. See --task.")
    if fault := _fault(transform, dataset):
        raise InputError(f"{_PARAMETER}: {fault}.")


def for_refit(run: Run, dataset: Dataset) -> Run:
    """The run with a head for these targets. A transform that cannot take them is given up, with a warning."""
    head = run.head
    if not isinstance(head, ValueHead) or head.transform is None:
        return run
    y = dataset.numeric_targets()
    fault = _fault(head.transform, dataset)
    if fault is None:
        return _with_head(run, head.reaching(y))
    warn(f"The search transformed the target, but {fault}. The refit learns it as it is; a new fit may do better.")
    return _with_head(run, ValueHead.of(y, dataset.weight))


def _with_head(run: Run, head: ValueHead) -> Run:
    """In its scoring too, from which a large table is calibrated anew."""
    uncalibrated = replace(head, smearing_factor=1.0, smearing_offset=0.0, slope=1.0)
    scoring = replace(run.configuration.scoring, uncalibrated=uncalibrated)
    return replace(run, head=head, formula_head=head, configuration=replace(run.configuration, scoring=scoring))


def _fault(transform: Transform, dataset: Dataset) -> str | None:
    y = dataset.numeric_targets()
    is_taken = transform.takes(y)
    if is_taken.all():
        return None
    row = int(is_taken.argmin())
    return f"{transform} needs targets {transform.domain}, and row {dataset.row_numbers[row]:,} has {y[row]:g}"
