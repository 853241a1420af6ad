"""The words, fragments and motifs that push a model's predictions most.

A kernel has no weight for each of them. So what a column adds to the decision values of training rows is fitted by a
ridge regression on the counts of readable features, and the largest coefficients are shown.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import Ridge

from kernevo.data.features import Features
from kernevo.kernels.descriptions import rounded_text
from kernevo.kernels.string_inputs import string_features
from kernevo.model.fitted import Model
from kernevo.report.ranking import largest
from kernevo.report.responses import Response, linear_response
from kernevo.strings.feature_map import FeatureMap
from kernevo.strings.molecules import MorganCounts
from kernevo.strings.sequences import BlosumResidues, Kmers, Residues
from kernevo.strings.words import WholeWords
from kernevo.tables.columns.column import Column
from kernevo.tables.columns.schema import Table

# Anything rarer could give a row away, and its push would be mostly noise.
_FEWEST_ROWS = 10
_LEAST_SHARE = 0.005
_FEWEST_DISTINCT_CELLS = 3

_MOST_ROWS = 2_000
_MOST_CHARACTERS = 2_000_000  # in the rows that are taken
_MOST_COLUMNS = 6
_MOST_CLASSES = 6
_SHOWN = 8  # in each list
_RIDGES = (5.0, 30.0, 200.0)
_TRIAL_SHARE = 0.8  # of the rows, on which a summary is fitted to be judged on the rest
_CLEARLY_MORE = 0.1  # a less readable kind of feature must explain this much more of the variance

_NOUNS = {"text": "Words", "smiles": "Fragments", "sequence": "Motifs"}


@dataclass(frozen=True)
class Push:
    """What a feature adds each time that it occurs. `length` is relative to the longest bar."""

    feature: str
    amount: str
    length: float
    share_of_rows: float


@dataclass(frozen=True)
class PushList:
    title: str
    pushes: Sequence[Push]


@dataclass(frozen=True)
class ColumnPushes:
    """`explained` is the share of the variance of the column's effect that all the shared features account for."""

    title: str
    meaning: str
    explained: float
    lists: Sequence[PushList]


def pushes_section(model: Model, table: Table | None) -> list[ColumnPushes]:
    """The pushes in each column of strings that the model reads, if its training rows share enough features."""
    if table is None or not model.origin.has_signal:
        return []
    columns = [column for column in model.schema.used if column.holds_strings]
    found = [_pushes(model, table, columns[place], place) for place in model.expansion.string_places()[:_MOST_COLUMNS]]
    return [pushes for pushes in found if pushes is not None]


def _pushes(model: Model, table: Table, column: Column, place: int) -> ColumnPushes | None:
    text = table.text(column.name)
    rows = text.filled_sample(_MOST_ROWS, _MOST_CHARACTERS)
    if len(rows) < 2 * _FEWEST_ROWS:
        return None
    cells = [text.values[code] for code in text.codes[rows]]
    response = linear_response(model, _added(model, model.encoder(table[rows]), place))
    best = None
    for feature_map in _readable_maps(model, column):
        summary = _Summary.of(feature_map.readable(cells), cells, response.values)
        if summary and (best is None or summary.explained > best.explained + _CLEARLY_MORE):
            best = summary
    if best is None or best.explained <= 0:
        return None
    return ColumnPushes(
        f"{_NOUNS[column.type]} in {column.name}", response.title, best.explained, _lists(best, response)
    )


def _added(model: Model, rows: Features, place: int) -> np.ndarray:
    """The decision values, less those with the column left empty."""
    assert rows.strings is not None
    emptied = rows.strings.copy()
    emptied[:, place] = ""
    return model.expansion(rows) - model.expansion(replace(rows, strings=emptied))


def _readable_maps(model: Model, column: Column) -> list[FeatureMap]:
    """The kinds of feature that might summarise a column, the most readable first."""
    if column.type == "text":
        return [WholeWords()]
    if column.type == "smiles":
        return [MorganCounts(2)]
    maps = [space.feature_map for space in string_features(model.expansion.spaces)]
    both_strands = any(isinstance(each, Kmers) and each.both_strands for each in maps)
    lengths = (3, 2, 1) if column.spelling == "protein" else (6, 4)
    motifs: list[FeatureMap] = [Kmers(k, both_strands=both_strands and column.spelling != "protein") for k in lengths]
    return [Residues(), *motifs] if any(isinstance(each, Residues | BlosumResidues) for each in maps) else motifs


@dataclass(frozen=True, eq=False)
class _Summary:
    """`pushes` has shape (n_features, n_outputs)."""

    features: list[str]
    shares_of_rows: np.ndarray
    pushes: np.ndarray
    explained: float

    @classmethod
    def of(cls, by_row: list[list[str]], cells: list[str], values: np.ndarray) -> "_Summary | None":
        """Fits the ridge regression, or returns None if the rows share no feature."""
        shared = _shared(by_row, cells)
        if not shared:
            return None
        vectoriser = DictVectorizer().set_output(transform="default")
        counts: Any = vectoriser.fit_transform([Counter(each for each in row if each in shared) for row in by_row])
        explained, ridge = max((_explained(counts, values, ridge), ridge) for ridge in _RIDGES)
        pushes = Ridge(ridge).fit(counts, values).coef_.reshape(values.shape[1], -1).T
        features = vectoriser.feature_names_
        return cls(features, np.array([shared[each] for each in features]) / len(cells), pushes, explained)


def _explained(counts: Any, values: np.ndarray, ridge: float) -> float:
    """The share of the values' variance that a ridge regression accounts for, on rows that it has not seen."""
    n_trial = int(_TRIAL_SHARE * len(values))
    trial = Ridge(ridge).fit(counts[:n_trial], values[:n_trial])
    misses = values[n_trial:] - trial.predict(counts[n_trial:]).reshape(-1, values.shape[1])
    variance = values[n_trial:].var(axis=0).sum()
    return float(1 - misses.var(axis=0).sum() / variance) if variance else 0.0


def _shared(by_row: list[list[str]], cells: list[str]) -> dict[str, int]:
    """The features that many rows have, each with the number of those."""
    in_rows = Counter(feature for row in by_row for feature in set(row))
    in_distinct = Counter(feature for row in dict(zip(cells, by_row, strict=True)).values() for feature in set(row))
    fewest = max(_FEWEST_ROWS, _LEAST_SHARE * len(cells))
    return {
        feature: count
        for feature, count in in_rows.items()
        if count >= fewest and in_distinct[feature] >= _FEWEST_DISTINCT_CELLS
    }


def _lists(summary: _Summary, response: Response) -> list[PushList]:
    """The features that push up and those that push down; or with several classes, those that push towards each."""
    if len(response.labels) == 1:
        ways = [("Up", 0, 1), ("Down", 0, -1)]
    else:
        codes = sorted(largest(response.values.std(axis=0), _MOST_CLASSES))
        ways = [(f"Towards {response.labels[code]}", code, 1) for code in codes]
    longest = np.abs(summary.pushes).max()
    lists = []
    for title, output, sign in ways:
        amounts = summary.pushes[:, output]
        pushes = []
        for k in largest(sign * amounts, _SHOWN):
            if sign * amounts[k] > 0:
                amount = _amount_text(amounts[k], response.is_logarithmic)
                pushes.append(Push(summary.features[k], amount, abs(amounts[k]) / longest, summary.shares_of_rows[k]))
        lists.append(PushList(title, pushes))
    return [each for each in lists if each.pushes]


def _amount_text(amount: float, is_logarithmic: bool) -> str:
    if is_logarithmic:
        return f"×{np.exp(amount):.3g}"
    return ("+" if amount > 0 else "−") + rounded_text(abs(amount), 2)
