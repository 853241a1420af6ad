"""A user's table with its target: the one form that labelled rows have until they are encoded."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from kernevo import limits
from kernevo.data.features import is_sparse
from kernevo.data.series import rows_by_code
from kernevo.data.splits import Splitting, even_draw
from kernevo.errors import InputError, listed
from kernevo.tables.columns.column import Column
from kernevo.tables.columns.schema import Table
from kernevo.tables.columns.targets import is_missing
from kernevo.tables.encoding.outliers import Fence
from kernevo.tables.time_column import TimeColumn, filled

_FLAGGED_CLASSES = 10  # enough to show whether the target follows a column's order


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows with their targets, as the user wrote them.

    Attributes
    ----------
    table : Table
    y : array of shape (n_rows,)
    task : {"classification", "regression"}
    target : str or None
        The target's name.
    weight : array of shape (n_rows,)
    splitting : Splitting
        The groups, times and folds that every split of these rows must honour.
    row_numbers : array of shape (n_rows,)
        The rows' places among all that were given, from 1.
    fences : mapping
        Beyond these a cell counts as missing. They are keyed by place among the numeric columns.
    warned : set of str
        The repairs that the user has been told of.
    time_column : TimeColumn or None
        The column that the splitting's times came from, if it is one that is learned from.
    plain_sample : Table or None
        Where these rows are a sample that favours rare classes, one that does not.
    are_inputs_chosen : bool
        Whether `with_inputs_chosen` has already chosen the columns to learn from.
    """

    table: Table
    y: np.ndarray
    task: str
    target: str | None
    weight: np.ndarray
    splitting: Splitting
    row_numbers: np.ndarray
    fences: Mapping[int, Fence] = field(default_factory=dict)
    warned: frozenset[str] = frozenset()
    time_column: TimeColumn | None = None
    plain_sample: Table | None = None
    are_inputs_chosen: bool = False

    @classmethod
    def of(
        cls,
        table: Table,
        y: np.ndarray,
        task: str,
        target: str | None = None,
        *,
        weight: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        times: np.ndarray | None = None,
        row_numbers: np.ndarray | None = None,
    ) -> "Dataset":
        if weight is None:
            weight = np.ones(len(y))
        if row_numbers is None:
            row_numbers = 1 + np.arange(len(y))
        return cls(table, y, task, target, weight, Splitting(groups, times), row_numbers)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray) -> "Dataset":
        return replace(
            self,
            table=self.table[rows],
            y=self.y[rows],
            weight=self.weight[rows],
            splitting=self.splitting[rows],
            row_numbers=self.row_numbers[rows],
        )

    @property
    def is_classification(self) -> bool:
        return self.task == "classification"

    @property
    def time_name(self) -> str | None:
        """What a formula calls the time column."""
        return None if self.time_column is None else self.time_column.name

    def in_time(self, label: str | int | None, is_recognised: bool = False) -> "Dataset":
        """Takes the rows' times from the column of this name or position, if one is given.

        Where the user named the column, a row with a target needs a time. A recognised one may have gaps, or be empty.
        """
        if label is None:
            return self
        column = TimeColumn.of(self.table.schema, label)
        times = column.full_times(self.table, is_needed=~is_missing(self.y) & (not is_recognised))
        if is_recognised:
            times = filled(times)
            if np.isnan(times).all():
                return self
        return replace(self, splitting=replace(self.splitting, times=times), time_column=column)

    def with_columns(self, changed: Iterable[Column]) -> "Dataset":
        """Replaces the table's columns of the same names. A time column that is left out still orders the splits."""
        table = self.table.with_columns(changed)
        if table is self.table:
            return self
        numeric = table.schema.numeric
        by_name = {self.table.schema.numeric[place]: fence for place, fence in self.fences.items()}
        fences = {place: by_name[name] for place, name in enumerate(numeric) if name in by_name}
        time_column = self.time_column
        if time_column is not None:
            name = self.table.schema.numeric[time_column.place]
            time_column = replace(time_column, place=numeric.index(name)) if name in numeric else None
        plain_sample = self.plain_sample and self.plain_sample.with_columns(table.schema.columns)
        return replace(self, table=table, fences=fences, time_column=time_column, plain_sample=plain_sample)

    def as_rates(self) -> "Dataset":
        """Divides each target by its row's exposure, and multiplies each weight by it. Every loss learns from these."""
        if self.table.schema.exposure is None:
            return self
        exposures = self.table.exposures(self.row_numbers)
        return replace(self, y=self.numeric_targets() / exposures, weight=self.weight * exposures)

    def without_time_counter(self) -> "Dataset":
        """Leaves out the time column if it only counts the rows."""
        counter = self.table.schema.time_counter
        return self if counter is None else self.with_columns([counter.as_identifier()])

    def sampled(self, most: int) -> "Dataset":
        """Draws `most` rows, with rare classes kept whole and all classes weighted back to their shares."""
        strata = self.strata()
        rows = even_draw(strata, most, np.random.default_rng(0))
        factors = np.bincount(strata, self.weight) / np.bincount(strata[rows], self.weight[rows])
        plain_sample = self.table[np.sort(np.random.default_rng(0).choice(len(self), most, replace=False))]
        weight = self.weight[rows] * factors[strata[rows]] / factors.min()
        return replace(self[rows], weight=weight, plain_sample=plain_sample)

    def latest(self, most: int) -> "Dataset":
        """Keeps the latest rows of each series, about `most` in all."""
        assert self.splitting.times is not None
        order = np.argsort(-self.splitting.times, kind="stable")
        each = rows_by_code(self.table.series_codes()[order]).values()
        return self[np.sort(np.concatenate([order[rows[: max(most // len(each), 2)]] for rows in each]))]

    def strata(self) -> np.ndarray:
        """Each row's class as a code, or 0 for regression."""
        if not self.is_classification:
            return np.zeros(len(self), int)
        if self.y.dtype.kind == "f" and (self.y % 1).any():
            raise InputError("Unknown label type: continuous. For a numeric target use EvolvedSVR (--task regression).")
        if mixes_text_and_numbers(self.y):
            raise InputError("Unknown label type: the labels mix text and numbers. Make them all one or the other.")
        classes, codes = np.unique(self.y, return_inverse=True)
        check_classes(classes)
        return codes

    def numeric_targets(self) -> np.ndarray:
        """Each row's class as a code, or its value."""
        if self.is_classification:
            return self.strata()
        return numeric_targets(self.y)

    def ranked_targets(self) -> np.ndarray:
        """A flag for each of the commonest classes, or a numeric target's ranks, in shape (n_rows, n_outputs)."""
        targets = self.numeric_targets()
        if not self.is_classification:
            ordered = np.sort(targets)  # as `rankdata`, whose import would slow `inspect`
            return (np.searchsorted(ordered, targets) + np.searchsorted(ordered, targets, "right") + 1)[:, None] / 2
        commonest = np.argsort(-np.bincount(targets), kind="stable")[:_FLAGGED_CLASSES]
        return (targets[:, None] == commonest).astype(float)

    def digest(self) -> str:
        """A hash of the rows, which tells whether a checkpoint was made from the same ones."""
        digest = hashlib.sha256()
        for part in (*self._cells(), self.y, self.weight, *self.splitting.keys):
            if part.dtype.kind in "OU":
                digest.update(repr(part.tolist()).encode())
            else:
                digest.update(np.ascontiguousarray(part).tobytes())
        return digest.hexdigest()

    def _cells(self) -> list[np.ndarray]:
        data = self.table.data
        if self.table.schema.columns:
            columns = [self.table.column(column.name) for column in self.table.schema.used]
            return [np.where(own == own, own, np.nan) for own in columns]  # NaN has many bit patterns
        if is_sparse(data):
            return [data.data, data.indices.astype(int), data.indptr.astype(int)]
        return [data]


def numeric_targets(y: np.ndarray) -> np.ndarray:
    try:
        return y.astype(float)
    except (TypeError, ValueError) as problem:
        raise InputError(f"Regression needs a numeric target ({problem}). For classes use EvolvedSVC.") from None


def mixes_text_and_numbers(labels: np.ndarray) -> bool:
    return labels.dtype.kind == "O" and len({isinstance(label, str) for label in labels}) > 1


def check_classes(classes: np.ndarray) -> None:
    if len(classes) < 2:
        raise InputError(f"The target has only one class, {listed(classes)}. At least two are needed.")
    if len(classes) > limits.CLASSES:
        raise InputError(
            f"The target has {len(classes):,} classes; the limit is {limits.CLASSES:,}. "
            "Check that it is the right column, and whether the task is regression."
        )
