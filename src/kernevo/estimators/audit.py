"""Training rows that would flatter a score or spoil a fit: outliers are repaired, and the rest are warned of."""

import numpy as np

from kernevo.errors import quoted, warn
from kernevo.estimators.screening import screened
from kernevo.search.repeats import copy_sets, count_copies
from kernevo.tables.labelled import Dataset
from kernevo.tables.time_order import followed_column

MANY_COPIES = 0.2  # of the rows


def audit(dataset: Dataset, keep_outliers: bool, has_time_order: bool) -> Dataset:
    """Warns of outliers, copied rows and, unless the splits have a time order, of rows in time.

    Returns the rows as they are to be fitted.
    """
    if not keep_outliers:
        dataset = screened(dataset)
    _warn_of_copies(dataset)
    if not has_time_order and (name := followed_column(dataset.table, dataset.ranked_targets())):
        warn(
            f"The target follows the order of {quoted(name)}, so scores on shuffled rows will be better than on later "
            f"ones. To predict later rows, use --time-column {quoted(name)}, or a whole date if that is part of one "
            "(in Python, time_column)."
        )
    return dataset


def _warn_of_copies(dataset: Dataset) -> None:
    targets = dataset.numeric_targets()
    sets = copy_sets(dataset.table, targets, dataset.is_classification)
    if sets is None or count_copies(sets) <= MANY_COPIES * len(sets):
        return
    _, leaders, sets = np.unique(sets, return_index=True, return_inverse=True)
    copy = int(np.argmax(leaders[sets] != np.arange(len(sets))))
    numbers = dataset.row_numbers
    warn(
        f"{count_copies(sets):,} of the {len(sets):,} rows are copies, far more repeats than chance gives: row "
        f"{numbers[copy]:,} duplicates row {numbers[leaders[sets[copy]]]:,}. kernevo's hold-out and auto's folds keep "
        "copies on one side, and each still counts in the fit. Remove them if they are a mistake."
    )
