"""Why each row gets its output: Shapley values of its columns, against a background of typical rows.

A walk turns a background row into the row, one column at a time, and credits each column with the step that it makes
(Štrumbelj and Kononenko, 2014). Each order of the columns is also walked backwards, which makes the result exact where
no more than two columns act together. The walks are fixed, so a row's reasons do not depend on its batch.
"""

from dataclasses import dataclass, replace
from datetime import datetime, time
from typing import TYPE_CHECKING, Any

import numpy as np

from kernevo import limits
from kernevo.analysis.background import representatives
from kernevo.analysis.columns import SeenColumns
from kernevo.analysis.costs import steps_a_row
from kernevo.analysis.explaining.sketch import sketch_of
from kernevo.data.features import Features, is_sparse
from kernevo.errors import InputError, counted
from kernevo.kernels.descriptions import rounded_text
from kernevo.model.expansion import Expansion
from kernevo.model.fitted import Model, check_finite, count_overflows, once_a_model
from kernevo.model.heads import ClassHead, Head
from kernevo.runtime.machine import in_threads, serial_blas, thread_count
from kernevo.tables.columns.schema import Table

if TYPE_CHECKING:
    from kernevo.analysis.explaining.stepper import Stepper

_AFFORDABLE_STEPS = 1e9  # for a row, as `steps_a_row` counts them
_STEPS_WORTH_COMPILING = 3e7  # for each background row
_TRIAL_ROWS = 64
_MOST_ROUNDING = 0.01  # of the outputs' deviation
_FEWEST_BACKGROUND_ROWS = 4
_USUAL_BACKGROUND_ROWS = 16
_BACKGROUND_CELLS = 320  # a table with few columns can afford more background rows
_LONGEST_CELL = 60  # characters, where it is shown
_DIGITS = 7
_CELLS_AT_A_TIME = 2**20  # of the walks' rows


@dataclass(frozen=True, eq=False)
class Explanation:
    """Each row's reasons, laid out as in `shap.Explanation`.

    A row's `values` and its base value add up to its prediction. For two classes they add up to the log-odds of
    `classes_[1]`. For more they add up to the logits, and `values` and `base_values` have a last axis for the classes.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns)
    base_values : ndarray of shape (n_rows,)
        The mean output for some typical training rows, with an exposure of 1. Under a log link it is geometric.
    feature_names : list of str
    data : ndarray of shape (n_rows, n_columns)
        The cells as they were read. A column that the model leaves out is empty.
    factors : ndarray of shape (n_rows, n_columns), or None
        Under a log link, the same reasons as factors. A row's prediction is its base value times all of them.
    """

    values: np.ndarray
    base_values: np.ndarray
    feature_names: list[str]
    data: np.ndarray
    factors: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Explanation":
        factors = None if self.factors is None else self.factors[rows]
        return Explanation(self.values[rows], self.base_values[rows], self.feature_names, self.data[rows], factors)

    def to_shap(self) -> Any:
        """Converts the reasons to a `shap.Explanation`, which `shap.plots` draws."""
        try:
            import shap
        except ImportError:
            raise InputError("This needs the shap package: pip install shap") from None
        if self.data.dtype != object:
            return shap.Explanation(self.values, self.base_values, self.data, feature_names=self.feature_names)
        numbers = np.column_stack([_as_numbers(cells) for cells in np.atleast_2d(self.data).T]).reshape(self.data.shape)
        return shap.Explanation(
            self.values, self.base_values, numbers, _as_shown(self.data), feature_names=self.feature_names
        )


def explain(model: Model, X: Any) -> Explanation:
    """The reasons for raw rows."""
    table = model.table(X)
    n_outputs = model.head.n_classes if model.head.n_classes > 2 else 1
    if len(table) * model.schema.width * n_outputs > limits.EXPLAINED_VALUES:
        most = limits.EXPLAINED_VALUES // (model.schema.width * n_outputs)
        raise InputError(f"Reasons can be held for {counted(most, 'row')} of this width at a time, not {len(table):,}.")
    features = model.features(table)
    values = model.expansion(features)
    check_finite(count_overflows(values))
    return explanation_of(model, table, features, values)


def explanation_of(
    model: Model, table: Table, features: Features, values: np.ndarray, n_jobs: int | None = None
) -> Explanation:
    """The reasons for rows that have been encoded, and have these decision values."""
    explainer = _explainer_of(model)
    reasons = explainer(features, values, thread_count(n_jobs))
    base_values = np.tile(explainer.base, (len(table), 1))
    if model.head.n_classes <= 2:
        reasons = reasons[:, :, 0]
        base_values = base_values[:, 0]
    explanation = Explanation(reasons, base_values, list(model.schema.names), cells_of(table))
    has_log_link = not model.head.n_classes and model.value_head.has_log_link
    if model.schema.exposure:
        exposures = table.exposures()
        of_exposure = np.log(exposures) if has_log_link else model.head.predictions(values) * (exposures - 1)
        reasons[:, model.schema.places[model.schema.exposure]] = of_exposure
    if series := model.scaled_series:
        return _in_own_sizes(explanation, model.sizes(table), series.usual_size, model)
    return _from_logs(explanation) if has_log_link else explanation


def _in_own_sizes(multiples: Explanation, sizes: np.ndarray, usual_size: float, model: Model) -> Explanation:
    """Turns reasons for multiples of a series' size into the target's units.

    The base value is that of a series of the usual size. The key columns share the credit for any other size.
    """
    places = [model.schema.places[name] for name in model.expansion.key]
    values = multiples.values * sizes[:, None]
    values[:, places] += (multiples.base_values * (sizes - usual_size) / len(places))[:, None]
    return replace(multiples, values=values, base_values=multiples.base_values * usual_size)


def _from_logs(logs: Explanation) -> Explanation:
    """Turns reasons on a log scale into amounts that add up, each in proportion to its log (Ang, 2005)."""
    bases = np.exp(logs.base_values)
    totals = logs.values.sum(axis=1)
    growth = np.divide(np.expm1(totals), totals, out=np.ones(len(totals)), where=totals != 0)
    return replace(logs, values=(bases * growth)[:, None] * logs.values, base_values=bases, factors=np.exp(logs.values))


@once_a_model
def _explainer_of(model: Model) -> "Explainer":
    return Explainer(model)


def _as_numbers(cells: np.ndarray) -> np.ndarray:
    """A column as the numbers that shap needs. Text and dates are replaced by their ranks."""
    if all(isinstance(cell, float) for cell in cells):
        return cells.astype(float)
    return np.unique(cells.astype(str), return_inverse=True)[1].astype(float)


def _as_shown(cells: np.ndarray) -> np.ndarray:
    shown = [cell if isinstance(cell, float) else cell_text(cell) for cell in cells.flat]
    return np.array(shown, object).reshape(cells.shape)


def cell_text(cell: object) -> str:
    if cell is None or cell != cell:
        return "missing"
    if isinstance(cell, datetime):
        return str(cell.date() if cell.time() == time() else cell)
    if isinstance(cell, float):
        return rounded_text(cell, _DIGITS).replace(",", "")
    text = " ".join(str(cell).split())
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 1]}…"


def cells_of(table: Table) -> np.ndarray:
    """The table's cells: an array of floats if all columns are numbers, and of objects otherwise."""
    schema = table.schema
    if not schema.columns:
        return table.numbers()
    is_numeric = all(column.type == "number" for column in schema.used)
    cells = np.full((len(table), schema.width), np.nan if is_numeric else None)
    for place, column in enumerate(schema.columns):
        if column.used:
            values = table.column(column.name)
            cells[:, place] = (1e3 * values).round().astype("M8[ms]") if column.type == "date" else values
    return cells


def outputs_of(head: Head, values: np.ndarray) -> np.ndarray:
    """What the credits add up to, in shape (n_rows, n_outputs)."""
    if not isinstance(head, ClassHead):
        predictions = head.predictions(values)[:, None]
        return np.log(predictions.clip(np.finfo(float).tiny)) if head.has_log_link else predictions
    logits = head.logits(values)
    return logits[:, 1:] - logits[:, :1] if head.n_classes == 2 else logits


class Explainer:
    """Works out reasons. It holds the background rows and the orders of the columns, which all rows share."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._columns = SeenColumns.of(model)
        expansion = model.expansion
        if not is_sparse(expansion.support_vectors):
            _check_columns(len(self._columns), "this model looks at")
        background = _background(expansion)
        self._walker = sketch_of(expansion, self._columns, background)
        cost = 2 * len(self._columns) * (steps_a_row(self._walker) + expansion.support.width)
        usual = max(_USUAL_BACKGROUND_ROWS, _BACKGROUND_CELLS // max(len(self._columns), 1))
        background = background[: min(usual, max(_FEWEST_BACKGROUND_ROWS, int(_AFFORDABLE_STEPS / max(cost, 1))))]
        self.base = self._outputs(expansion(background)).mean(axis=0)

        self._starts = background[np.repeat(np.arange(len(background)), 2)]
        self._start_outputs = self._outputs(self._walker(self._starts))
        rng = np.random.default_rng(0)
        forwards = [rng.permutation(len(self._columns)) for _ in range(len(background))]
        self._orders = np.array([order for forward in forwards for order in (forward, forward[::-1])])
        self._turns = np.argsort(self._orders, axis=1)  # at which each column changes
        self._stepper = _stepper_for(self._walker) if cost > _STEPS_WORTH_COMPILING else None

    def _outputs(self, values: np.ndarray) -> np.ndarray:
        return outputs_of(self._model.head, values)

    def __call__(self, rows: Features, values: np.ndarray, threads: int) -> np.ndarray:
        """The reasons for rows with these decision values, in shape (n_rows, n_columns, n_outputs)."""
        outputs = self._outputs(values)
        reasons = np.zeros((len(rows), self._model.schema.width, outputs.shape[1]))
        if not len(self._columns):
            return reasons
        is_wide = is_sparse(rows.matrix)
        step = 1 if is_wide else max(1, _CELLS_AT_A_TIME // (self._orders.size * max(rows.width, 1)))

        def fill(start: int) -> None:
            block = slice(start, start + step)
            credits = self._sparse_credits(rows[block]) if is_wide else self._credits(rows[block])
            reasons[block, self._columns.places] = _adding_up(credits, outputs[block] - self.base)

        with serial_blas():
            in_threads(fill, range(0, len(rows), step), threads)
        return reasons

    def _credits(self, rows: Features) -> np.ndarray:
        """Each column's mean step over the walks.

        A walk skips the columns in which its start already equals the row.
        """
        n_walks = len(self._orders)
        row_of, walk_of = np.divmod(np.arange(len(rows) * n_walks), n_walks)
        differs = self._columns.differences(rows[row_of], self._starts[walk_of])
        pairs, turns = np.nonzero(np.take_along_axis(differs, self._orders[walk_of], axis=1))
        row_of = row_of[pairs]
        walk_of = walk_of[pairs]
        is_first = np.diff(pairs, prepend=-1) > 0
        is_last = np.diff(pairs, append=len(differs)) > 0

        after = self._outputs(self._walker(rows))[row_of]
        between = np.flatnonzero(~is_last)
        for part in np.array_split(between, 1 + len(between) * rows.width // _CELLS_AT_A_TIME):
            has_turned = self._turns[walk_of[part]] <= turns[part, None]
            mixed = self._columns.mixed(self._starts[walk_of[part]], rows[row_of[part]], has_turned)
            is_start = np.diff(row_of[part], prepend=-1) > 0
            after[part] = self._outputs(self._stepper(mixed, is_start) if self._stepper else self._walker(mixed))
        before = np.where(is_first[:, None], self._start_outputs[walk_of], np.roll(after, 1, axis=0))
        credits = np.zeros((len(rows), len(self._columns), after.shape[1]))
        np.add.at(credits, (row_of, self._orders[walk_of, turns]), (after - before) / n_walks)
        return credits

    def _sparse_credits(self, row: Features) -> np.ndarray:
        """As `_credits`, for one sparse row. Each walk starts from zeros and visits the row's nonzero cells."""
        from scipy import sparse

        assert is_sparse(row.matrix)
        owners = self._columns.of_matrix[row.matrix.indices]
        entries = np.flatnonzero(owners >= 0)
        _check_columns(len(entries), "a row fills")
        credits = np.zeros((1, len(self._columns), len(self.base)))
        for turns, start in zip(self._turns, self._start_outputs, strict=True):
            order = entries[np.argsort(turns[owners[entries]])]
            steps = sparse.csr_array(
                (row.matrix.data[order], row.matrix.indices[order], np.arange(len(order) + 1)), (len(order), row.width)
            )
            walked = sparse.csr_array(np.tri(len(order))) @ steps
            after = self._outputs(self._walker(Features(walked, row.blocks)))
            credits[0, owners[order]] += np.diff(after, axis=0, prepend=start[None]) / len(self._turns)
        return credits


def _stepper_for(expansion: Expansion) -> "Stepper | None":
    """A `Stepper`, if the rows are dense numbers and float32 is accurate on a trial of the support vectors."""
    support = expansion.support
    if is_sparse(support.matrix) or expansion.string_places() or expansion.key:
        return None
    from kernevo.analysis.explaining.stepper import Stepper  # only now, since it imports numba

    stepper = Stepper(expansion)
    rows = support[np.random.default_rng(0).permutation(len(support))[:_TRIAL_ROWS]]
    expected = expansion(rows)
    errors = stepper(rows, np.arange(len(rows)) == 0) - expected
    return stepper if errors.std() <= _MOST_ROUNDING * expected.std(axis=0).mean() else None


def _check_columns(count: int, whose: str) -> None:
    if count > limits.EXPLAINED_COLUMNS:
        raise InputError(f"Reasons can be given for {limits.EXPLAINED_COLUMNS:,} columns, and {whose} {count:,}.")


def _background(expansion: Expansion) -> Features:
    """The rows that walks start from. They are zeros for sparse rows, and for a model with no support vectors."""
    support = expansion.support
    if is_sparse(support.matrix):
        return Features(type(support.matrix)((_FEWEST_BACKGROUND_ROWS, support.width)), support.blocks)
    if not len(support):
        return _zeros_like(support)
    return support[representatives(support, support) if expansion.background is None else expansion.background]


def _zeros_like(rows: Features) -> Features:
    codes = None if rows.codes is None else np.zeros((1, rows.codes.shape[1]), rows.codes.dtype)
    strings = None if rows.strings is None else np.full((1, rows.strings.shape[1]), "", object)
    return Features(np.zeros((1, rows.width)), rows.blocks, codes, strings)


def _adding_up(credits: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Makes the credits add up to the `totals`, by sharing out a sketch's error in proportion to their sizes."""
    credits = np.nan_to_num(credits, posinf=0, neginf=0)
    sizes = np.abs(credits) + ~credits.any(axis=1, keepdims=True)
    return credits + (totals - credits.sum(axis=1))[:, None] * (sizes / sizes.sum(axis=1, keepdims=True))
