"""The search flags, as an estimator's parameters."""

from argparse import Namespace
from dataclasses import fields, replace
from typing import Any

import numpy as np

from kernevo.cli.options import METHOD_SETTINGS
from kernevo.cli.output import tell
from kernevo.errors import InputError, counted, listed, quoted, warn
from kernevo.estimators.checks import check_positive
from kernevo.estimators.planning import as_strategy
from kernevo.kernels import parse_kernel
from kernevo.search.methods.base import METHODS
from kernevo.strategies import Strategy
from kernevo.tables.dataset import Dataset


def estimator_settings(options: Namespace) -> dict[str, Any]:
    check_positive("--seed", options.seed, whole=True, zero=True)
    check_positive("--time", options.time, optional=True)
    return {
        "scoring": options.metric,
        "kernel": None if options.kernel is None else parse_kernel(options.kernel),
        "C": options.C,
        "seed_kernels": [parse_kernel(formula) for formula in options.seed_kernel],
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
        "verbose": int(not options.quiet),
    }


def _class_weight(text: str | None) -> str | dict[str, float] | None:
    if text in (None, "balanced", "none"):
        return "balanced" if text == "balanced" else None
    try:
        pairs = (part.rpartition("=" if "=" in part else ":") for part in str(text).split(","))
        return {label.strip(): float(weight) for label, _, weight in pairs}
    except ValueError:
        raise InputError(f"--class-weight takes balanced, or weights such as yes=5,no=1, not {quoted(text)}.") from None


def configured(names: list[str], options: Namespace) -> list[str | Strategy]:
    """Each method with those of the given settings that it has. One without any stays a name."""
    given = {name: getattr(options, name) for name in METHOD_SETTINGS if getattr(options, name) is not None}
    for setting in options.set:
        name, _, text = setting.partition("=")
        try:
            numbers = [int(part) if part.strip().isdecimal() else float(part) for part in text.split(",")]
        except ValueError:
            raise InputError(f"--set takes a name and numbers, such as gamma=0.1, not {quoted(setting)}.") from None
        given[name.strip().replace("-", "_")] = numbers[0] if len(numbers) == 1 else tuple(numbers)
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


def announce(data: Dataset, options: Namespace) -> None:
    """Says what was taken as the target and the task. A guess is said even with --quiet."""
    is_guess = not getattr(options, "target", True) and data.table.schema.named
    task = data.task
    if task == "classification":
        task += f" with {counted(len(np.unique(data.y)), 'class')}"
    if is_guess or not options.quiet:
        where = " (the last column; --target picks another)" if is_guess else ""
        how = " (--task overrides)" if data.y.dtype.kind in "fi" and not getattr(options, "task", True) else ""
        columns = counted(len(data.table.schema.used) or data.table.schema.width, "column")
        tell(f"Target {quoted(data.target)}{where}: {task}{how}. {counted(len(data), 'row')}, {columns}.")
