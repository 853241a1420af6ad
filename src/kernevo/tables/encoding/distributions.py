"""How each column's values were spread in training."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kernevo.tables.columns.schema import Schema, Table
from kernevo.tables.encoding.contents import Contents
from kernevo.tables.encoding.levels import Levels, level_codes

_CUT_QUANTILES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_ROUNDING = 2e-7  # of a value, by which single precision may have moved it
_WIDEST_MARGIN = 1e-3  # of a column's range
_MOST_ROWS = 50_000
_MOST_CELLS = 2**23


def measures(table: Table) -> np.ndarray:
    """The numeric columns, and then the lengths in each column of strings, with NaN for a gap."""
    texts = map(table.text, table.schema.strings)
    lengths = [np.where(text.codes > 0, text.lengths(), np.nan) for text in texts]
    return np.column_stack([table.numbers(), *lengths]) if lengths else table.numbers()


@dataclass(frozen=True)
class Distribution:
    """A column's training rows, counted in bins.

    A number's bins end at its `cuts`, with one more above them and a last one for gaps. A category has one for each of
    the encoder's kept levels, and last the count of unseen ones that so many rows would bring. A column of strings
    has the bins of its cells' lengths, and its `contents` unless the model is from an older file.
    """

    counts: Sequence[float]
    cuts: Sequence[float] = ()
    contents: Contents | None = None


#: One distribution for each of the `measures`, and then for each category.
Distributions: TypeAlias = tuple[Distribution, ...]


def summarised_names(schema: Schema) -> list[str]:
    return schema.numeric + schema.strings + schema.categories


def distributions_of(table: Table, levels: Sequence[Levels]) -> Distributions:
    most = min(_MOST_ROWS, _MOST_CELLS // table.schema.width)
    if len(table) > most:
        table = table[np.sort(np.random.default_rng(0).choice(len(table), most, replace=False))]
    distributions = []
    contents = {name: Contents.of(table, name) for name in table.schema.strings}
    for name, values in zip(summarised_names(table.schema), np.sort(measures(table).T, axis=1), strict=False):
        cuts = _cuts(values[~np.isnan(values)])
        distributions.append(Distribution(number_counts(values, cuts).tolist(), cuts.tolist(), contents.get(name)))
    return (*distributions, *(Distribution(_training_level_counts(table, each).tolist()) for each in levels))


def _cuts(ordered: np.ndarray) -> np.ndarray:
    """Places cuts just above each quantile, and just below one that repeats, so that a move either way shows."""
    if not len(ordered):
        return ordered
    quantiles = np.unique(ordered[(np.array(_CUT_QUANTILES) * len(ordered)).astype(int)])
    is_repeated = np.searchsorted(ordered, quantiles, "right") - np.searchsorted(ordered, quantiles) > 1
    margins = np.minimum(_ROUNDING * np.abs(quantiles), _WIDEST_MARGIN * np.ptp(quantiles) or np.inf)
    return np.unique(np.r_[quantiles + margins, np.nextafter(quantiles - margins, -np.inf)[is_repeated]])


def number_counts(values: np.ndarray, cuts: Sequence[float] | np.ndarray) -> np.ndarray:
    bins = np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values))
    return np.bincount(bins, minlength=len(cuts) + 2)


def level_counts(table: Table, levels: Levels) -> np.ndarray:
    """Counts the rows in each of a category's bins, and last the rows with unseen levels.

    If levels are pooled, a hash of the text picks the bin, since which levels were commonest in training is partly
    chance.
    """
    codes, _ = level_codes(table, levels)
    bins = codes[codes >= 0]
    if levels.pooled:
        text = table.text(levels.column)
        known = levels.kept + levels.pooled
        _, firsts, counts = np.unique(text.codes, return_index=True, return_counts=True)
        names = [known[codes[row]] if codes[row] >= 0 else text.values[text.codes[row]] for row in firsts.tolist()]
        bins = np.repeat([zlib.crc32(ascii(name).encode()) % len(levels.kept) for name in names], counts).astype(int)
    return np.r_[np.bincount(bins, minlength=len(levels.kept)), np.count_nonzero(codes < 0)]


def _training_level_counts(table: Table, levels: Levels) -> np.ndarray:
    """New rows bring about as many unseen levels as training had levels with one row (Good, 1953)."""
    return np.r_[level_counts(table, levels)[:-1], np.count_nonzero(table.text(levels.column).counts() == 1)]
