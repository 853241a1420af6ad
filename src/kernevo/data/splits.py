"""Every split of rows: the hold-out, the folds, the rows that calibrate, and stratified samples.

A `Splitting` goes wherever its rows go, so that no split can forget their groups or their times.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from kernevo.data.series import places_within
from kernevo.errors import InputError

#: A rare class gives more than its share of a calibrating split: a tenth of its rows, up to so many.
_RARE_CLASS_SHARE = 0.1
_RARE_CLASS_ROWS = 500
_FEWEST_ON_A_SIDE = 8  # rows of each class, for a split to calibrate on
_SINGLE_SPLIT_PARTS = 3  # the papers train on two thirds and validate on one

#: A search for structure needs so many rows in each fold's training part.
FEWEST_ROWS_FOR_STRUCTURE = 12


@dataclass(frozen=True, eq=False)
class Folds:
    """Flags of shape (n_folds, n_rows): the rows that each fold trains on, and those that it validates on."""

    train: np.ndarray
    validation: np.ndarray

    def __len__(self) -> int:
        return len(self.validation)

    def __getitem__(self, folds: slice | np.ndarray) -> "Folds":
        return Folds(self.train[folds], self.validation[folds])

    @cached_property
    def validation_rows(self) -> np.ndarray:
        """The validation rows of each fold in turn: the order of all out-of-fold values."""
        return np.nonzero(self.validation)[1]

    @classmethod
    def holding_out(cls, validation: np.ndarray) -> "Folds":
        """Each fold trains on all the rows that it does not validate on."""
        validation = np.atleast_2d(validation)
        return cls(~validation, validation)

    @classmethod
    def of_pairs(cls, pairs: Any, n_rows: int) -> "Folds":
        """Builds folds from the pairs of row indices that a scikit-learn splitter yields."""
        try:
            pairs = [(np.asarray(train), np.asarray(validation)) for train, validation in pairs]
            folds = cls(np.zeros((len(pairs), n_rows), bool), np.zeros((len(pairs), n_rows), bool))
            for fold, (train, validation) in enumerate(pairs):
                folds.train[fold, train] = True
                folds.validation[fold, validation] = True
        except (TypeError, ValueError, IndexError) as problem:
            raise InputError(f"cv must be a fold count, a splitter, or pairs of row indices ({problem}).") from None
        if (folds.train & folds.validation).any():
            raise InputError("cv has a split whose training and test rows overlap.")
        return folds

    def among(self, rows: np.ndarray) -> "Folds":
        return Folds(self.train[:, rows], self.validation[:, rows])

    def share_of_new(self, codes: np.ndarray) -> float:
        """The share of the validation rows whose code is in no training row of their fold."""
        pairs = zip(self.train, self.validation, strict=True)
        return float(np.concatenate([~np.isin(codes[validation], codes[train]) for train, validation in pairs]).mean())

    @property
    def is_usable(self) -> np.ndarray:
        """Flags the folds that have rows on both sides."""
        return np.asarray(self.train.any(axis=1) & self.validation.any(axis=1))

    def usable(self) -> "Folds":
        if not self.is_usable.any():
            raise InputError(
                "cv has no split with both training and test rows. "
                "Its rows may all have been left out, or it is a used-up generator."
            )
        return self[self.is_usable]


@dataclass(frozen=True, eq=False)
class Splitting:
    """What every split of some rows must honour.

    Attributes
    ----------
    groups : array of shape (n_rows,), optional
        Rows of one group stay on one side.
    times : array of shape (n_rows,), optional
        Rows that validate or test are later than those that train.
    count : int, optional
        How many folds the user asked for.
    given : Folds, optional
        Folds that are settled already: the user's own, or those that run forward in time.
    """

    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    count: int | None = None
    given: Folds | None = None

    def __getitem__(self, rows: np.ndarray) -> "Splitting":
        return Splitting(
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
            count=self.count,
            given=None if self.given is None else self.given.among(rows),
        )

    def with_cv(
        self, cv: Any, X: Any, y: np.ndarray, usual_count: int | None, starts_late: bool = False
    ) -> "Splitting":
        """Applies an estimator's `cv`. Rows with times get `cv`, or else `usual_count`, folds forward in time.

        With `starts_late` the folds validate only on the last third of the time. A table of many series has enough rows
        there.
        """
        groups = None if self.groups is None else group_codes(self.groups)
        if cv is not None and not isinstance(cv, Integral):
            is_splitter = hasattr(cv, "split") and not isinstance(cv, str)
            pairs = cv.split(X, y, self.groups) if is_splitter else cv
            return Splitting(groups, self.times, given=Folds.of_pairs(pairs, len(y)))
        count = None if cv is None else int(cv)
        if count is not None and count < 2:
            raise InputError(f"cv (--folds) must be at least 2, not {cv}.")
        if self.times is not None:
            folds = _forward_folds(self.times, groups, count or usual_count, starts_late)
            return Splitting(groups, self.times, given=folds)
        return Splitting(groups, count=count)

    def without_count(self) -> "Splitting":
        return replace(self, count=None)

    @property
    def ties_rows_together(self) -> bool:
        return self.given is not None or self.groups is not None

    @property
    def runs_forward(self) -> bool:
        """Whether the folds forecast: the rows have times, or no fold trains on rows that a later one validates on."""
        if self.given is None:
            return False
        if self.times is not None:
            return True
        is_validated_later = np.logical_or.accumulate(self.given.validation[::-1])[::-1]
        return not (self.given.train & is_validated_later).any()

    @property
    def keys(self) -> list[np.ndarray]:
        """Columns in which two rows must agree before they may be merged."""
        if self.given is not None:
            folds = self.given.usable()
            return [*folds.train, *folds.validation]
        return [] if self.groups is None else [self.groups]

    def folds(self, strata: np.ndarray, usual_count: int | None, rng: np.random.Generator) -> Folds:
        """The given folds, or else shuffled and stratified ones. With no count, one split validates on a third."""
        if self.given is not None:
            return self.given.usable()
        count = self.count or usual_count
        fold = _fold_numbers(strata, self.groups, count or _SINGLE_SPLIT_PARTS, rng)
        if count:
            return Folds.holding_out(fold == np.unique(fold)[:, None])
        if self.groups is not None:
            return Folds.holding_out(fold == fold.max())
        return Folds.holding_out(_a_third(strata, rng))

    def extended(self, folds: Folds, rows: np.ndarray, strata: np.ndarray, rng: np.random.Generator) -> Folds:
        """Extends the `folds` of some `rows` to all rows. Those rows, and the rest of their groups, keep their fold."""
        if self.given is not None:
            return self.given[self.given.among(rows).is_usable]
        unit = _unit_codes(self.groups, len(strata))
        fold_of_unit = np.empty(unit.max() + 1, int)
        fold_of_unit[unit] = _fold_numbers(strata, self.groups, len(folds), rng)
        fold_of_unit[unit[rows]] = folds.validation.argmax(axis=0)
        return Folds.holding_out(fold_of_unit[unit] == np.arange(len(folds))[:, None])

    def calibrating_split(self, strata: np.ndarray, share: float, rng: np.random.Generator) -> Folds | None:
        """One split that holds out about `share` of the rows; or None if a class would be scarce on either side.

        If the folds are given, the split is the last of them, which in time order is the latest.
        """
        counts = np.bincount(strata)
        if self.given is not None:
            split = self.given.usable()[-1:]
        else:
            quotas = np.maximum(share * counts, np.minimum(_RARE_CLASS_SHARE * counts, _RARE_CLASS_ROWS))
            split = Folds.holding_out(_drawn_by_unit(strata, self.groups, quotas, rng))
        fewest = min(np.bincount(strata, side[0], len(counts)).min() for side in (split.train, split.validation))
        return split if fewest >= _FEWEST_ON_A_SIDE else None

    def test_rows(
        self, strata: np.ndarray, fraction: float, rng: np.random.Generator, copies: np.ndarray | None = None
    ) -> np.ndarray:
        """Flags the hold-out: the latest rows, or a stratified sample of rows, groups or sets of copies.

        Each class keeps a row to train on.
        """
        if not 0 <= fraction < 1:
            raise InputError(f"--holdout is a fraction from 0 to below 1, such as 0.2, not {fraction:g}.")
        groups = None if self.groups is None else group_codes(self.groups)
        if self.times is not None:
            return _latest_rows(self.times, groups, strata, fraction)
        unit = _unit_codes(joined_units(groups, copies), len(strata))
        return _stratified_units(unit, strata, fraction, rng)


def group_codes(groups: Any) -> np.ndarray:
    groups = np.asarray(groups)
    if groups.dtype.kind == "O":
        groups = groups.astype(str)
    return np.unique(groups, return_inverse=True)[1]


def _unit_codes(groups: np.ndarray | None, n_rows: int) -> np.ndarray:
    """Numbers the units that a split keeps whole: the groups, or else the rows themselves."""
    return np.arange(n_rows) if groups is None else group_codes(groups)


def do_groups_span(groups: np.ndarray, times: np.ndarray) -> bool:
    """Whether most of the latest rows belong to groups that also have early rows, as series do."""
    codes = group_codes(groups)
    is_late = times > np.quantile(times, 1 - 1 / _SINGLE_SPLIT_PARTS, method="inverted_cdf")
    is_early = times <= np.quantile(times, 1 / _SINGLE_SPLIT_PARTS, method="inverted_cdf")
    return bool(is_late.any() and np.isin(codes[is_late], codes[is_early]).mean() > 1 / 2)


def joined_units(groups: np.ndarray | None, copies: np.ndarray | None) -> np.ndarray | None:
    """Numbers for the sets of rows that no split may part: groups, joined wherever a row has a copy in another.

    Where that would join most of the table, each copy goes with the group of its first occurrence instead.
    """
    if groups is None:
        return copies
    if copies is None:
        return groups
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    count = groups.max() + copies.max() + 2
    links = sparse.coo_array((np.ones(len(groups)), (groups, groups.max() + 1 + copies)), shape=(count, count))
    units = connected_components(links, directed=False)[1][groups]
    if np.bincount(units).max() <= len(units) / 2:
        return units
    _, firsts, sets = np.unique(copies, return_index=True, return_inverse=True)
    return groups[firsts[sets]]


def even_draw(strata: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most `most` rows, with the strata as equal as their sizes allow, so that a rare class is kept whole."""
    return np.sort(even_order(strata, rng)[:most])


def even_order(strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """All rows in a random order in which the strata take turns, for as long as each has rows."""
    order = rng.permutation(len(strata))
    return order[np.argsort(places_within(strata[order]), kind="stable")]


def stratified_in_order(strata: np.ndarray, count: int) -> Folds:
    """The folds of scikit-learn's `StratifiedKFold`, for strata numbered in order of first appearance."""
    order = np.argsort(strata, kind="stable")
    dealt = np.arange(len(strata)) % count
    fold = np.empty(len(strata), int)
    fold[order] = np.sort(strata[order] * count + dealt) % count
    return Folds.holding_out(fold == np.arange(count)[:, None])


def _drawn_by_quota(strata: np.ndarray, quotas: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Flags each stratum's quota of its members, at random."""
    order = rng.permutation(len(strata))
    is_drawn = np.empty(len(strata), bool)
    is_drawn[order] = places_within(strata[order]) < quotas[strata[order]]
    return is_drawn


def _drawn_by_unit(
    strata: np.ndarray, groups: np.ndarray | None, quotas: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Flags about each stratum's quota of rows. Whole groups are drawn at one rate, since they may mix the strata."""
    if groups is None:
        return _drawn_by_quota(strata, quotas, rng)
    units = group_codes(groups)
    count = math.ceil((units.max() + 1) * (quotas / np.bincount(strata)).max())
    return np.asarray(rng.permutation(units.max() + 1)[units] < count)


def _fold_numbers(strata: np.ndarray, groups: np.ndarray | None, count: int, rng: np.random.Generator) -> np.ndarray:
    """Deals rows, or whole groups, to the folds in turn: those with the rarest class first, and larger ones first."""
    unit = _unit_codes(groups, len(strata))
    sizes = np.bincount(unit)
    if len(sizes) < 2:
        raise InputError("Cross-validation needs at least two groups or distinct rows, and there is only one.")
    rarity = np.full(len(sizes), np.inf)
    np.minimum.at(rarity, unit, np.bincount(strata)[strata] + strata / (1 + strata.max()))
    fold = np.empty(len(sizes), int)
    fold[np.lexsort((rng.random(len(sizes)), -sizes, rarity))] = np.arange(len(sizes)) % count
    return fold[unit]


def _a_third(strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Flags a third of each stratum, one row of a stratum of two, and at least one row in all."""
    counts = np.bincount(strata)
    quotas = np.where(counts == 2, 1, counts // _SINGLE_SPLIT_PARTS)
    if quotas.any():
        return _drawn_by_quota(strata, quotas, rng)
    return np.arange(len(strata)) == rng.permutation(len(strata))[0]


def _forward_folds(times: np.ndarray, groups: np.ndarray | None, count: int | None, starts_late: bool) -> Folds:
    """Makes folds that each train on rows strictly earlier than those that they validate on.

    With no count, one fold validates on the last third. Otherwise the first third is only trained on, or up to two
    thirds of a short series, so that its trend and cycles can be sought.
    """
    first_share = 1 / _SINGLE_SPLIT_PARTS
    enough_to_learn = np.clip((FEWEST_ROWS_FOR_STRUCTURE - 0.5) / len(times), first_share, 2 * first_share)
    if starts_late:
        enough_to_learn = 2 * first_share
    shares = np.linspace(enough_to_learn, 1, count + 1) if count else np.array([2 * first_share, 1])
    cuts = np.unique(np.quantile(times, shares, method="inverted_cdf"))
    if len(cuts) < 2:
        cuts = np.unique(times)[-2:]
    train = times <= cuts[:-1, None]
    validation = ~train & (times <= cuts[1:, None])
    if groups is not None:
        for fold in range(len(train)):
            train[fold] &= ~np.isin(groups, groups[validation[fold]])
    if not train.any():
        raise InputError(
            "--time-column leaves no earlier rows to learn from: the times are all equal, or every group spans them."
        )
    return Folds(train, validation).usable()


def _latest_rows(times: np.ndarray, groups: np.ndarray | None, strata: np.ndarray, fraction: float) -> np.ndarray:
    is_test = times > np.quantile(times, 1 - fraction, method="inverted_cdf")
    if fraction and not is_test.any():
        is_test = (times == times.max()) & (np.ptp(times) > 0)
    if groups is not None:
        is_test &= ~np.isin(groups, groups[~is_test])
    return np.asarray(is_test & np.isin(strata, strata[~is_test]))


def _stratified_units(unit: np.ndarray, strata: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Flags the rows of a fraction of the units. A unit counts under its rarest class."""
    rarity = np.argsort(np.argsort(np.bincount(strata)))
    kind = np.full(unit.max() + 1, len(strata))
    np.minimum.at(kind, unit, rarity[strata])
    counts = np.bincount(kind)
    rounded_totals = np.floor(np.cumsum(counts) * fraction + 0.5)  # so that the roundings do not add up
    quotas = np.minimum(np.diff(rounded_totals, prepend=0), counts - 1)
    is_chosen = _drawn_by_quota(kind, quotas, rng)
    for lost in np.setdiff1d(strata, strata[~is_chosen[unit]]):
        is_chosen[unit[np.argmax(strata == lost)]] = False
    return is_chosen[unit]
