"""prepare: from a user's table and labels to `TrainingData`."""

from dataclasses import replace

import numpy as np

from kernevo.model.heads import Head
from kernevo.search.repeats import copy_sets, tallied_counts, with_copies_merged
from kernevo.search.rules import Rules
from kernevo.svm.data import TrainingData
from kernevo.tables.encoding import Encoder
from kernevo.tables.labelled import Dataset


def prepare(dataset: Dataset, head: Head, rules: Rules) -> tuple[Encoder, TrainingData]:
    """Learns the encoder, and turns the rows and their labels into numbers.

    Where the rules merge repeats, copies become one weighted row, and a table of counts is spread over many rows.
    """
    encoder = Encoder.fit(dataset.table, rules.preparation, dataset.weight, dataset.fences)
    targets = head.targets(dataset.y)
    data = TrainingData(
        encoder(dataset.table), targets, dataset.weight, head.n_classes, dataset.splitting, dataset.row_numbers
    )
    if not rules.sampling.merges_repeats:
        return encoder, data
    counts = tallied_counts(dataset.table, targets, dataset.weight)
    if counts is None:
        return encoder, with_copies_merged(data, copy_sets(dataset.table, targets, dataset.is_classification))
    counted_rows = np.repeat(np.arange(len(counts)), counts)
    return encoder, replace(data, weight=dataset.weight / counts)[counted_rows]
