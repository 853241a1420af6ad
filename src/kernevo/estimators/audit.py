"""Warnings about training rows that would flatter a score or spoil a fit. Nothing here changes a result."""

import numpy as np

from kernevo.errors import counted, quoted, warn
from kernevo.estimators.screening import screened
from kernevo.estimators.training import Labelled
from kernevo.search.repeats import copy_sets, count_copies
from kernevo.tables.levels import levels_of
from kernevo.tables.time_order import followed_column

MANY_COPIES = 0.2  # of the rows


def audit(labelled: Labelled, is_classes: bool, keep_outliers: bool, has_time_order: bool) -> Labelled:
    """Warns of outliers, copied rows, pooled levels and, unless the splits have a time order, of rows in time.

    Returns the rows as they are to be fitted.
    """
    if not keep_outliers:
        labelled = screened(labelled, is_classes)
    _warn_of_copies(labelled, is_classes)
    _warn_of_pooled_levels(labelled)
    if not has_time_order and (name := followed_column(labelled.table, labelled.ranked_targets(is_classes))):
        warn(
            f"The target follows the order of {quoted(name)}, so scores on shuffled rows will be better than on later "
            f"ones. To predict later rows, use --time-column {quoted(name)}, or a whole date if that is part of one "
            "(in Python, a cv such as TimeSeriesSplit)."
        )
    return labelled


def _warn_of_copies(labelled: Labelled, is_classes: bool) -> None:
    targets = labelled.strata(is_classes) if is_classes else labelled.numeric_targets()
    sets = copy_sets(labelled.table, targets, is_classes)
    if sets is None or count_copies(sets) <= MANY_COPIES * len(sets):
        return
    _, leaders, sets = np.unique(sets, return_index=True, return_inverse=True)
    copy = int(np.argmax(leaders[sets] != np.arange(len(sets))))
    numbers = labelled.row_numbers
    warn(
        f"{count_copies(sets):,} of the {len(sets):,} rows are copies, far more repeats than chance gives: row "
        f"{numbers[copy]:,} duplicates row {numbers[leaders[sets[copy]]]:,}. kernevo's hold-out and auto's folds keep "
        "copies on one side, and each still counts in the fit. Remove them if they are a mistake."
    )


def _warn_of_pooled_levels(labelled: Labelled) -> None:
    for column in labelled.table.schema.used:
        if column.type != "category":
            continue
        levels = levels_of(labelled.table, column.name, labelled.weight)
        if levels.pooled:
            warn(
                f"Column {quoted(column.name)}: beyond its {len(levels.kept)} commonest, "
                f"{counted(len(levels.pooled), 'level')} such as {quoted(levels.pooled[-1])} are pooled as one, so the "
                "model cannot tell them apart. If they matter, add a column of broader groups."
            )
