"""Holding rows out, and fitting on the rest, with groups and time order respected."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from kernevo.errors import InputError, warn
from kernevo.estimators.audit import MANY_COPIES, audit
from kernevo.estimators.evolved import Evolved, EvolvedSVC, EvolvedSVR
from kernevo.estimators.planning import as_strategy
from kernevo.estimators.training import Labelled
from kernevo.search.folds import group_codes
from kernevo.search.repeats import copy_sets, count_copied_from, joined_units, tallied_counts
from kernevo.svm.problems import places_within
from kernevo.tables.dataset import Dataset

_FORWARD_FOLDS = 3
_UNEVEN = 2.0  # times as many, or as few, held-out rows as were asked for


def audited(data: Dataset, test: Dataset | None, settings: dict[str, Any]) -> Dataset:
    """Warns of the faults of the whole table, so that the fits on its parts need not."""
    labelled = labelled_of(data, None)
    is_classes = data.task == "classification"
    has_time_order = data.times is not None or not isinstance(settings.get("cv"), Integral | None)
    warned = audit(labelled, is_classes, settings.get("keep_outliers", False), has_time_order).warned
    if test is not None and (count := count_copied_from(data.table, data.y, test.table, test.y)) > MANY_COPIES * len(
        test
    ):
        warn(f"{count:,} of the {len(test):,} test rows are copies of training rows, so the test score flatters.")
    return replace(data, warned=warned)


def train_and_test(data: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset | None]:
    """The rows to learn from, and those held out, if any can be. A table of counts is split row by counted row."""
    counts = None if data.weight is None else tallied_counts(data.table, data.y, data.weight)
    rows = data
    if counts is not None and data.weight is not None:
        rows = replace(data, weight=data.weight / counts)[np.repeat(np.arange(len(counts)), counts)]
    held = held_out(rows, fraction, seed, copy_sets(rows.table, rows.y, rows.task == "classification"))
    if not held.any():
        return data, None
    is_uneven = not fraction / _UNEVEN <= held.mean() <= fraction * _UNEVEN
    if is_uneven and abs(held.sum() - fraction * len(held)) > len(held) / 10:
        cause = "equal times, groups" if data.times is not None else "groups"
        warn(
            f"{held.sum():,} of the {len(held):,} rows are held out where --holdout asks for {fraction:.0%}, because "
            f"{cause} and copies are never split."
        )
    return rows[~held], rows[held]


def held_out(data: Dataset, fraction: float, seed: int, copies: np.ndarray | None = None) -> np.ndarray:
    """Flags: the latest rows, or a stratified sample of rows, groups or sets of copies. Each class keeps a row."""
    if not 0 <= fraction < 1:
        raise InputError(f"--holdout is a fraction from 0 to below 1, such as 0.2, not {fraction:g}.")
    rng = np.random.default_rng([seed, *b"holdout"])
    strata = group_codes(data.y) if data.task == "classification" else np.zeros(len(data), int)
    if data.times is not None:
        held = data.times > np.quantile(data.times, 1 - fraction, method="inverted_cdf")
        if fraction and not held.any():
            held = (data.times == data.times.max()) & (np.ptp(data.times) > 0)
        if data.groups is not None:
            held &= ~np.isin(data.groups, data.groups[~held])
        if len(np.unique(strata[~held])) <= strata.max():
            raise InputError("A class occurs only in the latest rows, which are held out. Lower --holdout.")
        return held
    groups = None if data.groups is None else group_codes(data.groups)
    units = joined_units(groups, copies)
    unit = np.arange(len(data)) if units is None else group_codes(units)
    # A group counts under its rarest class.
    rarity, kind = np.argsort(np.argsort(np.bincount(strata))), np.full(unit.max() + 1, len(data))
    np.minimum.at(kind, unit, rarity[strata])
    order, counts = rng.permutation(len(kind)), np.bincount(kind)
    quotas = np.minimum(
        np.floor(np.cumsum(counts) * fraction + 0.5) - np.floor((np.cumsum(counts) - counts) * fraction + 0.5),
        counts - 1,
    )
    chosen = np.empty(len(kind), bool)
    chosen[order] = places_within(kind[order]) < quotas[kind[order]]
    for lost in np.setdiff1d(strata, strata[~chosen[unit]]):
        chosen[unit[np.argmax(strata == lost)]] = False
    return chosen[unit]


def time_folds(data: Dataset, count: int | None) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each fold learns from rows strictly earlier than those it scores. With no count, the last third is scored."""
    assert data.times is not None
    if count is not None and count < 2:
        raise InputError(f"--folds must be at least 2, not {count}.")
    shares = np.linspace(1 / 3, 1, count + 1) if count else np.array([2 / 3, 1])
    cuts = np.unique(np.quantile(data.times, shares, method="inverted_cdf"))
    if len(cuts) < 2:
        cuts = np.unique(data.times)[-2:]
    folds = []
    for start, end in zip(cuts[:-1], cuts[1:], strict=True):  # noqa: RUF007
        learning, scored = data.times <= start, (data.times > start) & (data.times <= end)
        if data.groups is not None:
            learning &= ~np.isin(data.groups, data.groups[scored])
        if learning.any():
            folds.append((np.flatnonzero(learning), np.flatnonzero(scored)))
    if not folds:
        raise InputError(
            "--time-column leaves no earlier rows to learn from: the times are all equal, or every group spans them."
        )
    return folds


def labelled_of(data: Dataset, cv: Any) -> Labelled:
    labelled = Labelled.read(data.table, data.y, data.weight, data.groups, cv, None, data.task == "classification")
    labelled = replace(labelled, warned=data.warned)
    if data.row_numbers is None:
        return labelled
    return replace(labelled, row_numbers=data.row_numbers[labelled.row_numbers - 1])


def fitted_on(data: Dataset, settings: dict[str, Any]) -> Evolved:
    """`settings` are an estimator's parameters."""
    settings = dict(settings)
    if data.task == "regression":
        if any(settings.pop(name, None) is not None for name in ("class_weight", "pos_label")):
            raise InputError("--positive and --class-weight are for classes, and the task is regression. See --task.")
        settings.pop("pos_label", None)
    if data.times is not None:
        settings["cv"] = time_folds(data, settings.get("cv") or as_strategy(settings.get("method", "auto")).rules.folds)
    estimator = (EvolvedSVR if data.task == "regression" else EvolvedSVC)(**settings)
    return estimator.fit_audited(labelled_of(data, settings.get("cv")), data.target)


def forward_labelled(data: Dataset) -> Labelled:
    """The rows with the splits that honour their groups and their times, for a fit that has no folds of its own."""
    return labelled_of(data, None if data.times is None else time_folds(data, _FORWARD_FOLDS))
