"""Which rows teach and which rows score."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from kernevo.errors import InputError
from kernevo.svm.problems import places_within

#: A rare class gives more than its share of a calibrating split: a tenth of its rows, up to so many.
_RARE_CLASS_SHARE = 0.1
_RARE_CLASS_ROWS = 500
_FEWEST_ON_A_SIDE = 8


@dataclass(frozen=True, eq=False)
class Folds:
    """For each fold, a flag for each row."""

    learning: np.ndarray
    held: np.ndarray

    def __len__(self) -> int:
        return len(self.held)

    @cached_property
    def scored(self) -> np.ndarray:
        """The held-out rows of each fold in turn: the order of all held-out values."""
        return np.nonzero(self.held)[1]

    @classmethod
    def of_pairs(cls, pairs: Any, count: int) -> "Folds":
        try:
            pairs = [(np.asarray(learning), np.asarray(held)) for learning, held in pairs]
            flags = np.zeros((2, len(pairs), count), bool)
            for k, pair in enumerate(pairs):
                flags[0, k, pair[0]] = flags[1, k, pair[1]] = True
        except (TypeError, ValueError, IndexError) as problem:
            raise InputError(f"cv must be a fold count, a splitter, or pairs of row indices ({problem}).") from None
        if (flags[0] & flags[1]).any():
            raise InputError("cv has a split whose training and test rows overlap.")
        return cls(flags[0], flags[1])

    def among(self, rows: np.ndarray) -> "Folds":
        learning, held = self.learning[:, rows], self.held[:, rows]
        usable = learning.any(axis=1) & held.any(axis=1)
        if not usable.any():
            raise InputError(
                "cv has no split with both training and test rows. "
                "Its rows may all have been left out, or it is a used-up generator."
            )
        return Folds(learning[usable], held[usable])


@dataclass(frozen=True, eq=False)
class Splitting:
    """What the user asked of the folds: their own splits, or a count, and groups of rows that stay together."""

    count: int | None = None
    given: Folds | None = None
    groups: np.ndarray | None = None

    @classmethod
    def of(cls, cv: Any, X: Any, y: np.ndarray, groups: Any) -> "Splitting":
        if groups is not None and np.shape(groups) != (len(y),):
            raise InputError(f"groups must have one value for each of the {len(y):,} rows.")
        if cv is None or isinstance(cv, Integral):
            if cv is not None and int(cv) < 2:
                raise InputError(f"cv (--folds) must be at least 2, not {cv}.")
            return cls(None if cv is None else int(cv), None, None if groups is None else group_codes(groups))
        is_splitter = hasattr(cv, "split") and not isinstance(cv, str)
        return cls(given=Folds.of_pairs(cv.split(X, y, groups) if is_splitter else cv, len(y)))

    def __getitem__(self, rows: np.ndarray) -> "Splitting":
        return Splitting(
            self.count, self.given and self.given.among(rows), None if self.groups is None else self.groups[rows]
        )

    @property
    def ties_rows_together(self) -> bool:
        return self.given is not None or self.groups is not None

    @property
    def keys(self) -> list[np.ndarray]:
        """Columns in which two rows must agree before they may be merged."""
        if self.given:
            return [*self.given.learning, *self.given.held]
        return [] if self.groups is None else [self.groups]

    def folds(self, strata: np.ndarray, default: int | None, rng: np.random.Generator) -> Folds:
        """Shuffled and stratified. With no count and no `default`, one split: two thirds teach and a third scores."""
        if self.given:
            return self.given
        count = self.count or default
        fold = fold_numbers(strata, self.groups, count or 3, rng)
        if count:
            held = fold == np.unique(fold)[:, None]
        else:
            held = last_third(strata, rng)[None] if self.groups is None else (fold == fold.max())[None]
        return Folds(~held, held)

    def calibrating_split(self, strata: np.ndarray, share: float, rng: np.random.Generator) -> Folds | None:
        """One split that holds out about `share` of the rows; or None if a class would be scarce on either side.

        Of a user's splits it is the last, which in time order is the latest.
        """
        counts = np.bincount(strata)
        if self.given:
            split = Folds(self.given.learning[-1:], self.given.held[-1:])
        else:
            quotas = np.maximum(share * counts, np.minimum(_RARE_CLASS_SHARE * counts, _RARE_CLASS_ROWS))
            held = _drawn_by_unit(strata, self.groups, quotas, rng)
            split = Folds(~held[None], held[None])
        fewest = min(np.bincount(strata, side[0], len(counts)).min() for side in (split.learning, split.held))
        return split if fewest >= _FEWEST_ON_A_SIDE else None


def _drawn_by_unit(
    strata: np.ndarray, groups: np.ndarray | None, quotas: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Flags about each stratum's quota of rows. Whole groups are drawn at one rate, since they may mix the strata."""
    if groups is not None:
        units = np.unique(groups, return_inverse=True)[1]
        count = math.ceil((units.max() + 1) * (quotas / np.bincount(strata)).max())
        return np.asarray(rng.permutation(units.max() + 1)[units] < count)
    order = rng.permutation(len(strata))
    held = np.empty(len(strata), bool)
    held[order] = places_within(strata[order]) < quotas[strata[order]]
    return held


def group_codes(groups: Any) -> np.ndarray:
    groups = np.asarray(groups)
    return np.unique(groups.astype(str) if groups.dtype.kind == "O" else groups, return_inverse=True)[1]


def fold_numbers(strata: np.ndarray, groups: np.ndarray | None, count: int, rng: np.random.Generator) -> np.ndarray:
    """Deals rows, or whole groups, to the folds in turn: those with the rarest class first, and larger ones first."""
    unit = np.arange(len(strata)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(unit)
    if len(sizes) < 2:
        raise InputError("Cross-validation needs at least two groups or distinct rows, and there is only one.")
    rarity = np.full(len(sizes), np.inf)
    np.minimum.at(rarity, unit, np.bincount(strata)[strata] + strata / (1 + strata.max()))
    fold = np.empty(len(sizes), int)
    fold[np.lexsort((rng.random(len(sizes)), -sizes, rarity))] = np.arange(len(sizes)) % count
    return fold[unit]


def last_third(strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    order = rng.permutation(len(strata))
    held = np.empty(len(strata), bool)
    held[order] = (
        places_within(strata[order]) < np.maximum(np.bincount(strata) // 3, np.bincount(strata) == 2)[strata[order]]
    )
    held[order[0]] |= not held.any()
    return held
