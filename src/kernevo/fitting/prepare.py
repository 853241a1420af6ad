"""prepare: from a user's table and labels to `TrainingData`."""

from dataclasses import replace

import numpy as np

from kernevo.data.splits import joined_units
from kernevo.fitting.series import series_data
from kernevo.model.heads import Head, ValueHead
from kernevo.search.rules import Rules
from kernevo.svm.data import TrainingData
from kernevo.tables.checks.repeats import copy_sets, count_copies, equal_sets, tallied_counts
from kernevo.tables.encoding.encoder import Encoder
from kernevo.tables.labelled import Dataset


def prepare(
    dataset: Dataset, head: Head, rules: Rules, is_open: np.ndarray | None = None
) -> tuple[Encoder, TrainingData]:
    """Learns the encoder, and turns the rows and their labels into numbers.

    Where the rules merge repeats, copies become one weighted row, and a table of counts is spread over many rows.
    Many series that are `Scaled` come with `is_open`, and stay as they are.
    """
    if is_open is not None:
        return series_data(dataset, is_open, head)
    encoder = Encoder.fit(dataset.table, rules.preparation, dataset.weight, dataset.fences, time=dataset.time_name)
    rates = dataset.as_rates()
    targets = head.targets(rates.y)
    data = TrainingData(
        encoder(dataset.table), targets, rates.weight, head.n_classes, dataset.splitting, dataset.row_numbers
    )
    if isinstance(head, ValueHead):
        data = replace(data, loss=head.loss)
    if not rules.sampling.merges_repeats:
        return encoder, data
    counts = tallied_counts(dataset.table, targets, dataset.weight)
    if counts is None:
        return encoder, _with_copies_merged(data, dataset, encoder)
    counted_rows = np.repeat(np.arange(len(counts)), counts)
    return encoder, replace(data, weight=data.weight / counts)[counted_rows]


def _with_copies_merged(data: TrainingData, dataset: Dataset, encoder: Encoder) -> TrainingData:
    """Copies with one target become one weighted row, and those with different targets share a group.

    The rows come in the order of a hash of their raw cells and targets, so one seed gives the same folds in any order
    of the input, and on any processor. The last bit of an encoded value differs between processors.
    """
    raw_targets = dataset.numeric_targets()
    copies = copy_sets(dataset.table, raw_targets, dataset.is_classification)
    sets = equal_sets(dataset.table, encoder, [raw_targets, *data.splitting.keys])
    owners = np.arange(len(data)) if copies is None else copies
    _, first, index = np.unique(sets * (owners.max() + 1) + owners, return_index=True, return_inverse=True)
    merged = replace(data[first], weight=np.bincount(index, data.weight))
    if copies is None or data.splitting.given is not None or not count_copies(copies[first]):
        return merged
    _, leaders, sets = np.unique(copies[first], return_index=True, return_inverse=True)
    groups = joined_units(merged.splitting.groups, leaders[sets])
    return replace(merged, splitting=replace(merged.splitting, groups=groups))
