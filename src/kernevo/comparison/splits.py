"""Holding rows out, and fitting on the rest, with groups and time order respected."""

from dataclasses import replace
from typing import Any

import numpy as np

from kernevo.errors import InputError
from kernevo.estimators.evolved import Evolved, EvolvedSVC, EvolvedSVR
from kernevo.estimators.planning import as_strategy
from kernevo.search.folds import group_codes
from kernevo.svm.problems import places_within
from kernevo.tables.dataset import Dataset


def held_out(data: Dataset, fraction: float, seed: int) -> np.ndarray:
    """Flags: the latest rows, whole groups, or a stratified sample. Every class keeps a training row."""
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
    unit = np.arange(len(data)) if data.groups is None else group_codes(data.groups)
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
    estimator.fit(data.table, data.y, data.weight, data.groups)
    estimator.model_ = replace(estimator.model_, origin=replace(estimator.model_.origin, target=data.target))
    return estimator
