"""Whether a column is the exposure: its name says so, and a count or an amount is proportional to it."""

import re
from dataclasses import replace

import numpy as np

from kernevo.errors import notify, quoted
from kernevo.tables.columns.names import spaced_words
from kernevo.tables.labelled import Dataset

_NAME = re.compile(r"(.* )?exposures?( .*)?|(policy|person|patient|insured|vehicle) (years|months|days)")
_ELASTICITIES = (0.65, 1.35)  # of the target by the column, where 1 is exact proportion


def with_exposure(dataset: Dataset) -> Dataset:
    """Marks the exposure of a regression, unless the user has named one, or given that column's type."""
    table = dataset.table
    schema = table.schema
    if dataset.is_classification or schema.exposure or len(schema.used) < 2:
        return dataset
    numbers = [column.name for column in schema.used if column.type == "number" and not column.is_given]
    named = [name for name in numbers if _NAME.fullmatch(spaced_words(name))]
    found = [name for name in named if _is_proportional(dataset.numeric_targets(), table.column(name))]
    if len(found) != 1:
        return dataset
    notify(
        f"The target is taken to be proportional to {quoted(found[0])}. --number (column_types) makes that an input."
    )
    return replace(dataset, table=replace(table, schema=replace(schema, exposure=found[0])))


def _is_proportional(y: np.ndarray, exposures: np.ndarray) -> bool:
    """Compares the rows of low and of high exposure. The targets must be counts, or amounts that are sometimes 0."""
    if not (exposures > 0).all():
        return False
    is_known = ~np.isnan(y)
    y, exposures = y[is_known], exposures[is_known]
    if not y.size or y.min() < 0 or (y.min() > 0 and (y % 1).any()):
        return False
    is_high = exposures > exposures.mean()
    if not y[is_high].any() or not y[~is_high].any():
        return False
    rise, run = (np.log(values[is_high].mean() / values[~is_high].mean()) for values in (y, exposures))
    return bool(_ELASTICITIES[0] < rise / run < _ELASTICITIES[1])
