"""The search flags, as an estimator's parameters."""

from argparse import Namespace
from dataclasses import fields, replace
from typing import Any

from kernevo.cli.options import METHOD_SETTINGS
from kernevo.errors import InputError, listed, quoted, warn
from kernevo.estimators.checks import check_positive
from kernevo.estimators.loss_arguments import loss_request
from kernevo.estimators.parameters import as_strategy
from kernevo.kernels import parse_kernel
from kernevo.search.methods.base import METHODS
from kernevo.strategies import Strategy


def estimator_settings(options: Namespace) -> dict[str, Any]:
    """Turns the flags into an estimator's parameters, and refuses bad values before any file is read."""
    check_positive("--seed", options.seed, whole=True, zero=True)
    check_positive("--time", options.time, optional=True)
    if options.kernel is not None:
        parse_kernel(options.kernel)
    elif options.tune:
        raise InputError("--tune tunes the numbers of a formula. Give one with --kernel.")
    for formula in options.seed_kernel:
        parse_kernel(formula)
    loss = {"loss": options.loss, "target_transform": options.target_transform}
    if options.quantile is not None:
        loss |= {"loss": "quantile" if options.loss == "auto" else options.loss, "quantile": options.quantile}
    loss_request(loss)
    return loss | {
        "exposure_column": getattr(options, "exposure", None),
        "scoring": options.metric,
        "kernel": options.kernel,
        "tune_kernel": options.tune,
        "C": options.C,
        "seed_kernels": options.seed_kernel,
        "max_evaluations": options.evaluations,
        "time_limit": options.time,
        "cv": options.folds,
        "ensemble_size": options.ensemble_size,
        "class_weight": _class_weight(options.class_weight),
        "pos_label": options.positive,
        "n_jobs": options.jobs,
        "memory_limit": options.memory,
        "client": options.scheduler,
        "keep_outliers": options.keep_outliers,
        "text_encoder": options.text_encoder,
        "verbose": int(not options.quiet),
    }


def _class_weight(text: str | None) -> str | dict[str, float] | None:
    if text is None or text == "none":
        return None
    if text == "balanced":
        return text
    try:
        pairs = (part.rpartition("=" if "=" in part else ":") for part in text.split(","))
        return {label.strip(): float(weight) for label, _, weight in pairs}
    except ValueError:
        raise InputError(f"--class-weight takes balanced, or weights such as yes=5,no=1, not {quoted(text)}.") from None


def configured(names: list[str], options: Namespace) -> list[str | Strategy]:
    """Gives each named method the settings from the flags that apply to it. A method with none stays a name."""
    given = {name: getattr(options, name) for name in METHOD_SETTINGS if getattr(options, name) is not None}
    given |= dict(map(_name_and_value, options.set))
    methods: list[str | Strategy] = []
    known: list[str] = []
    for name in names:
        own = [option.name for option in fields(METHODS[name])] if name in METHODS else []
        chosen = {key: value for key, value in given.items() if key in own}
        methods.append(replace(as_strategy(name), **chosen) if chosen else name)
        known += own
    if unknown := [name for name in given if name not in known and name not in METHOD_SETTINGS]:
        raise InputError(
            f"{', '.join(names)} has no setting {listed(unknown)}. "
            f"There are {listed(dict.fromkeys(known), 20) or 'none'}."
        )
    if idle := [f"--{name.replace('_', '-')}" for name in given if name not in known]:
        warn(f"{' and '.join(idle)} has no effect on {', '.join(names)}.")
    return methods


def _name_and_value(setting: str) -> tuple[str, float | tuple[float, ...]]:
    """Parses the NAME=VALUE that follows --set."""
    name, _, text = setting.partition("=")
    try:
        numbers = [int(part) if part.strip().isdecimal() else float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--set takes a name and numbers, such as gamma=0.1, not {quoted(setting)}.") from None
    return name.strip().replace("-", "_"), numbers[0] if len(numbers) == 1 else tuple(numbers)
