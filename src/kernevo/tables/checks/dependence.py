"""Quick measures of how the targets depend on a column.

`targets` are those of `Dataset.ranked_targets`, or what a model leaves of them.
"""

from collections.abc import Collection

import numpy as np

from kernevo.data.series import centred_by_code
from kernevo.tables.columns.schema import Table
from kernevo.tables.columns.text import Text

#: A dependence is beyond chance at so many standard errors. That allows for the dozen tests that a table may get.
STANDARD_ERRORS = 3.5

_MOST_COLUMNS = 100
_MOST_LEVELS = 12
_ROWS_A_TERM = 8
_FITTED_ROWS = 5_000
_CURVE_DEGREE = 5
_TREES = 50  # enough for every row to be out of bag for some tree
_SORTED_SHARE = 0.9  # of the steps that change the target
_RUNS_A_CLASS = 3  # a file may be a few parts, each sorted by class


def codes_of(values: np.ndarray | Text) -> np.ndarray:
    """Numbers a column's distinct cells from 0, in sorted order. A gap is −1."""
    if isinstance(values, Text):
        return values.codes - 1
    return np.where(np.isnan(values), -1, np.unique(values, return_inverse=True)[1])


def n_levels(codes: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(codes[codes >= 0])))


def centred(values: np.ndarray) -> np.ndarray:
    return np.asarray(values - values.mean(axis=0))


def within(targets: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The targets less the mean of each row's level."""
    places = np.unique(codes, return_inverse=True)[1]
    return np.column_stack([centred_by_code(output, places) for output in targets.T])


def likeness(targets: np.ndarray, codes: np.ndarray) -> float:
    """The share of the variance that rows of one level have in common; or 0 if chance could give as much."""
    sizes = np.bincount(codes + 1)
    has_siblings = (codes >= 0) & (sizes[codes + 1] > 1)
    targets = targets[has_siblings]
    count = n_levels(codes[has_siblings])
    if count < 2 or not np.ptp(targets, axis=0).any():
        return 0.0
    freedom = len(targets) - count
    variance_within = np.square(within(targets, codes[has_siblings])).sum() / freedom
    share = 1 - variance_within / targets.var(axis=0, ddof=1).sum()
    standard_error = np.sqrt(2 / freedom - 2 / len(targets))
    return float(share) if share > STANDARD_ERRORS * standard_error else 0.0


def unexplained(targets: np.ndarray, table: Table, without: Collection[str]) -> np.ndarray:
    """The targets' residuals from an additive model of the table's columns, except those in `without`."""
    return _residuals(targets, additive_terms(table, without))


def do_others_tell(targets: np.ndarray, table: Table, without: Collection[str]) -> bool:
    """Whether the other columns explain more of the targets than chance would."""
    return _tells(targets, additive_terms(table, without))


def beyond_a_forest(targets: np.ndarray, table: Table, without: Collection[str]) -> np.ndarray:
    """The targets' out-of-bag residuals from a forest on the other columns, which sees interactions too."""
    from sklearn.ensemble import ExtraTreesRegressor

    names = [name for name in table.schema.numeric + table.schema.categories if name not in without][:_MOST_COLUMNS]
    if not names:
        return targets
    cells = np.column_stack([codes_of(table.values(name)) for name in names])
    forest = ExtraTreesRegressor(_TREES, min_samples_leaf=2, bootstrap=True, oob_score=True, random_state=0)
    forest.fit(cells, targets.squeeze())
    return centred(targets - forest.oob_prediction_.reshape(targets.shape))


def beyond_a_curve(targets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The targets' residuals from a smooth curve in these values."""
    return _residuals(targets, _curve(values))


def does_a_curve_tell(targets: np.ndarray, values: np.ndarray) -> bool:
    return _tells(targets, _curve(values))


def is_sorted(targets: np.ndarray, is_classes: bool) -> bool:
    """Whether these rows have been put in the order of their target."""
    steps = np.diff(targets, axis=0)
    if is_classes:
        return bool(np.count_nonzero(steps.any(axis=1)) < _RUNS_A_CLASS * targets.shape[1])
    return bool(max((steps > 0).sum(), (steps < 0).sum()) >= _SORTED_SHARE * np.count_nonzero(steps))


def _positions(values: np.ndarray) -> np.ndarray:
    """The values' ranks, scaled to run from −1 to 1. A gap gets 0."""
    ordered = np.sort(values[~np.isnan(values)])
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    return np.where(np.isnan(values), 0, ranks / max(len(ordered), 1) - 1)


def _curve(values: np.ndarray) -> np.ndarray:
    degree = int(np.clip(len(values) // _ROWS_A_TERM, 1, _CURVE_DEGREE))
    return np.polynomial.legendre.legvander(_positions(values), degree)[:, 1:]


def additive_terms(table: Table, without: Collection[str] = ()) -> np.ndarray:
    """A design matrix with a cubic in each number's rank, and a flag for each common level.

    A table with few rows gets only the first terms, which are the linear ones.
    """
    lines = []
    bends = []
    for name in table.schema.numeric[:_MOST_COLUMNS]:
        if name not in without:
            positions = _positions(table.column(name)).astype(np.float32)
            lines.append(positions)
            bends += [positions**2, positions**3]
    for name in table.schema.categories[:_MOST_COLUMNS]:
        if name not in without:
            text = table.text(name)
            lines += [text.codes == code for code in np.argsort(-text.counts(), kind="stable")[:_MOST_LEVELS]]
    terms = (lines + bends)[: min(len(table) // _ROWS_A_TERM, 3 * _MOST_COLUMNS)]
    return np.array(terms, np.float32).reshape(len(terms), len(table)).T


def _residuals(targets: np.ndarray, design: np.ndarray) -> np.ndarray:
    design = centred(design)
    targets = centred(targets)
    some = np.random.default_rng(0).permutation(len(targets))[:_FITTED_ROWS]
    coefficients = np.linalg.lstsq(design[some], targets[some], rcond=1e-5)[0]
    return np.asarray(targets - design @ coefficients)


def _tells(targets: np.ndarray, design: np.ndarray) -> bool:
    """Whether a linear regression passes an F-test, at the level that `STANDARD_ERRORS` has in a normal."""
    from scipy import special

    some = np.random.default_rng(0).permutation(len(targets))[:_FITTED_ROWS]
    total = np.square(centred(targets[some])).sum()
    left = np.square(_residuals(targets[some], design[some])).sum()
    n_terms = design.shape[1]
    if not n_terms or left >= total:
        return False
    chance = special.betainc((len(some) - 1 - n_terms) / 2, n_terms / 2, left / total)
    return bool(chance < special.ndtr(-STANDARD_ERRORS))
