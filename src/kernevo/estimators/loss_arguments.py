"""`loss`, `quantile` and `target_transform`: the parameters, and the targets that a loss cannot take."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from kernevo.errors import InputError, listed, quoted, warn
from kernevo.fitting.loss import LossRequest
from kernevo.fitting.pipeline import Run
from kernevo.model.heads import Head, ValueHead
from kernevo.model.losses import POWERS, SQUARED_ERROR, Deviance, Loss, Pinball, SquaredError
from kernevo.model.transforms import Transform
from kernevo.search.metric_names import known_metric
from kernevo.search.scorers import quantile_of
from kernevo.tables.labelled import Dataset

AUTOMATIC = "auto"
LOSSES = (AUTOMATIC, "squared_error", *POWERS, "quantile")
#: The parameters of the regressor that say what is learned.
PARAMETERS = ("loss", "quantile", "exposure_column", "target_transform", "series_column")

_MEDIAN = 0.5
_TRANSFORM = "target_transform (--target-transform)"


def loss_request(settings: Mapping[str, Any], is_searched: bool = True) -> LossRequest:
    """The loss that an estimator's parameters ask for, and which parts of it the fit may choose.

    If the kernel is not searched for, the fit chooses a loss only where there is an exposure.
    """
    name = settings.get("loss", AUTOMATIC)
    if not isinstance(name, str) or name not in LOSSES:
        raise InputError(f"loss (--loss) is one of {listed(LOSSES, len(LOSSES))}, not {quoted(name)}.")
    asked_transform = settings.get("target_transform", AUTOMATIC)
    transform = _named_transform(asked_transform)
    quantile = _quantile(settings, name)
    if name == AUTOMATIC and asked_transform == AUTOMATIC:
        name = _deviance_scored_by(settings.get("scoring")) or name
    if name in POWERS:
        if transform:
            raise InputError(f"The loss {name} has a log link of its own, and takes no {_TRANSFORM}.")
        return LossRequest(Deviance(power=POWERS[name]))
    is_transform_open = is_searched and asked_transform == AUTOMATIC
    if quantile is not None:
        return LossRequest(Pinball(transform, quantile), is_transform_open=is_transform_open)
    may_choose = is_searched or settings.get("exposure_column") is not None
    is_distance_open = may_choose and name == AUTOMATIC and asked_transform == AUTOMATIC
    return LossRequest(SquaredError(transform), is_distance_open, is_transform_open)


def _named_transform(parameter: Any) -> Transform | None:
    """The transform that the user insists on. None both for "auto" and for no transform."""
    if parameter is None:
        return None
    if not isinstance(parameter, str) or parameter not in (AUTOMATIC, "none", *Transform):
        raise InputError(f"{_TRANSFORM} is 'auto', None, 'log' or 'sqrt', not {quoted(parameter)}.")
    return Transform(parameter) if parameter in list(Transform) else None


def _quantile(settings: Mapping[str, Any], loss: str) -> float | None:
    """The quantile that `quantile`, `loss` or `scoring` asks for, or None if the mean is wanted."""
    quantile = settings.get("quantile", _MEDIAN)
    if not isinstance(quantile, Real) or not 0 < float(quantile) < 1:
        given = quantile if isinstance(quantile, Real) else quoted(quantile)
        raise InputError(f"quantile (--quantile) is a share between 0 and 1, such as 0.9, not {given}.")
    if loss not in (AUTOMATIC, "quantile"):
        if quantile != _MEDIAN:
            raise InputError(f"quantile (--quantile) goes with the loss quantile, and the loss {loss} predicts a mean.")
        return None
    if quantile != _MEDIAN:
        return float(quantile)
    scoring = settings.get("scoring")
    of_scorer = quantile_of(scoring) if callable(scoring) and not known_metric(scoring) else None
    return of_scorer or (_MEDIAN if loss == "quantile" else None)


def _deviance_scored_by(scoring: Any) -> str | None:
    metric = known_metric(scoring) if callable(scoring) else scoring
    return next((name for name, power in POWERS.items() if metric == Deviance(power=power).scorer), None)


def transform_name(head: Head) -> str | None:
    """The name of the target's transform, or None. A log link does not count, since it leaves the target as it is."""
    if isinstance(head, ValueHead) and head.transform is not None and not head.has_log_link:
        return head.transform.value
    return None


def loss_settings(head: Head) -> dict[str, Any]:
    """The head's loss, as a checkpoint and a model file state it. A setting at its default is None."""
    loss = head.loss if isinstance(head, ValueHead) else SQUARED_ERROR
    return {
        "target transform": transform_name(head),
        "loss": None if isinstance(loss, SquaredError) else loss.name,
        "quantile": loss.quantile if isinstance(loss, Pinball) else None,
    }


def check_targets(loss: Loss, given: Dataset, screened: Dataset) -> None:
    """Refuses a loss or an exposure for classes, a bad exposure, and a target that the loss cannot take.

    A deviance takes no negative target, however far out. Under a transform, such an outlier is left out as usual.
    """
    if given.is_classification:
        if loss != SQUARED_ERROR or given.table.schema.exposure:
            raise InputError(
                f"--loss, --quantile, --exposure and {_TRANSFORM} are for a numeric target, and the task is "
                "classification. See --task."
            )
        return
    if fault := _fault(loss, given if isinstance(loss, Deviance) else screened):
        raise InputError(f"{'loss (--loss)' if isinstance(loss, Deviance) else _TRANSFORM}: {fault}.")


def weighted_for(loss: Loss, dataset: Dataset) -> Dataset:
    """The rows weighted for this loss. A mean weighs each rate by its exposure, but a quantile counts rows alike."""
    if not isinstance(loss, Pinball):
        return dataset
    return replace(dataset, weight=dataset.weight / dataset.table.exposures(dataset.row_numbers))


def for_refit(run: Run, dataset: Dataset) -> Run:
    """The run with a head for these targets. A loss that cannot take them gives way to another, with a warning."""
    head = run.head
    if not isinstance(head, ValueHead) or not isinstance(run.formula_head, ValueHead):
        return run
    rates = dataset.as_rates()
    y = rates.numeric_targets()
    fault = _fault(head.loss, dataset)
    if fault is None:
        return _with_heads(run, head.reaching(y), run.formula_head.reaching(y))
    loss = replace(head.loss, transform=None)
    if isinstance(head.loss, Deviance):
        with_zeros = replace(head.loss, power=POWERS["tweedie"])
        loss = SQUARED_ERROR if _fault(with_zeros, dataset) else with_zeros
        warn(f"The search chose its loss, but {fault}. The refit has the loss {loss.name}; a new fit may do better.")
    else:
        warn(f"The search transformed the target, but {fault}. The refit learns it as it is; a new fit may do better.")
    head = ValueHead.of(y, rates.weight, loss)
    return _with_heads(run, head, head)


def _with_heads(run: Run, head: ValueHead, formula_head: ValueHead) -> Run:
    """The run with these heads. Its scoring gets the head too, because a large table is calibrated again from that."""
    uncalibrated = replace(head, smearing_factor=1.0, smearing_offset=0.0, slope=1.0, shift=0.0)
    configuration = replace(run.configuration, scoring=replace(run.configuration.scoring, uncalibrated=uncalibrated))
    return replace(run, head=head, formula_head=formula_head, configuration=configuration)


def _fault(loss: Loss, dataset: Dataset) -> str | None:
    y = dataset.numeric_targets()
    name = loss.name if isinstance(loss, Deviance) else loss.transform
    if not loss.takes(y).all():
        row = int(loss.takes(y).argmin())
        domain = "of 0 or more" if loss.takes(np.zeros(1))[0] else "above 0"
        return f"{name} needs targets {domain}, and row {dataset.row_numbers[row]:,} has {y[row]:g}"
    if isinstance(loss, Deviance) and not y.any():
        return f"{name} needs a target above 0, and every row has 0"
    return None
