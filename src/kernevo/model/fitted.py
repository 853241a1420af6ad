"""The fitted model: from raw rows to decision values, and from those to predictions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from kernevo.data.features import Features
from kernevo.errors import InputError, counted, quoted
from kernevo.kernels import Input, Kernel
from kernevo.model.conformal import ClassSets, Intervals
from kernevo.model.expansion import Blended, Expansion
from kernevo.model.heads import ClassHead, Head, ValueHead
from kernevo.model.series import Series
from kernevo.model.summaries import Compression, Origin
from kernevo.output.files import OPEN_TO_ALL
from kernevo.runtime.machine import thread_count
from kernevo.runtime.pickling import fields_alone
from kernevo.strings.rdkit_check import warn_of_another_rdkit
from kernevo.tables.columns.new_rows import new_table
from kernevo.tables.columns.schema import Schema, Table
from kernevo.tables.encoding.distributions import Distributions
from kernevo.tables.encoding.encoder import Encoder
from kernevo.tables.encoding.plain_row import PlainRow
from kernevo.tables.encoding.ranges import Ranges, Watch
from kernevo.tables.time_column import TimeColumn

Result = TypeVar("Result")

#: Rows are encoded and scored in chunks, so that memory stays flat.
_CHUNK_CELLS = 2**22
_LEAST_CHUNK_ROWS = 4096
_SPARSE_CHUNK_ROWS = 2**16
_FEWEST_PAIRS_FOR_THREADS = 2**20  # pairs of a row and a support vector
_CHUNK_VALUES = 2**23  # one against one has thousands of values for a row of many classes


@dataclass(frozen=True, eq=False)
class TableReader:
    """Turns a raw table into the features that a model's kernels compare."""

    schema: Schema
    encoder: Encoder
    unread: frozenset[str]

    def __call__(self, X: Any) -> Features:
        return self.encoder(new_table(X, self.schema, self.unread))


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A raw table goes through the model's parts in order: schema, encoder, expansion, head.

    The other fields summarise the fit, for the functions in `kernevo.analysis`. A model of wide sparse rows has no
    `ranges` or `distributions`, and a model from an old file may lack any summary. `access` is the most permissive mode
    for the model's files; it comes from the data, or from the file that was loaded. `formula_head` calibrates a blend's
    formula when that predicts alone. `series` is set for a numeric target in time.
    """

    schema: Schema
    encoder: Encoder
    expansion: Expansion
    head: Head
    origin: Origin
    ranges: Ranges | None = None
    distributions: Distributions | None = None
    conformal: ClassSets | Intervals | None = None
    compression: Compression | None = None
    access: int = OPEN_TO_ALL
    formula_head: Head | None = None
    series: Series | None = None

    @property
    def task(self) -> str:
        return "classification" if self.head.n_classes else "regression"

    @property
    def class_head(self) -> ClassHead:
        if not isinstance(self.head, ClassHead):
            raise AttributeError("A regression model has no classes, probabilities or decision values.")
        return self.head

    @property
    def value_head(self) -> ValueHead:
        if not isinstance(self.head, ValueHead):
            raise AttributeError("A model of classes has no loss to choose.")
        return self.head

    @cached_property
    def kernel(self) -> Kernel:
        """The formula to read, fitted. It takes raw rows."""
        return self.fitted(self.origin.kernel)

    @cached_property
    def formula_alone(self) -> "Model":
        """The model that predicts with its formula and no other kernel."""
        expansion = self.expansion.alone(self.origin.trained_kernel, self.origin.C)
        head = self.formula_head or self.head
        if edges := self.expansion.edges:
            expansion = replace(expansion, edges=edges.times(self.head.slope / (head.slope or 1)))
        return replace(self, expansion=expansion, head=head, formula_head=None, conformal=None)

    @cached_property
    def blend(self) -> list[Blended]:
        """The fitted kernels that predict."""
        if self.expansion.key:
            return [Blended(self.kernel, self.origin.C, 1.0)]
        return [Blended(self.fitted(member.kernel), member.C, member.weight) for member in self.expansion.members]

    def fitted(self, recipe: Kernel) -> Kernel:
        """Joins one of the model's kernels, or a part of one, to what it learned. The result takes raw rows."""
        return self.expansion.fitted(recipe, self._reader)

    @cached_property
    def _reader(self) -> TableReader:
        """All the model's kernels share this reader, so that a sum of them reads a table only once."""
        return TableReader(self.schema, self.encoder, self.unread)

    @property
    def spaces(self) -> list[Input]:
        return self.expansion.spaces_beside(self.origin.kernel)

    @cached_property
    def unread(self) -> frozenset[str]:
        """The columns that neither the blend nor the formula reads, and that new rows may therefore lack.

        The time and the exposure are always needed, as are all the columns of a table without names. A kernel that
        names no column reads every column except those of strings.
        """
        spaces = self.spaces
        if not self.schema.named or not spaces:  # a constant needs its columns to count the rows
            return frozenset()
        blocks = self.expansion.support.blocks
        read = {blocks[name].name for space in spaces for name in space.columns}
        if not all(space.columns for space in spaces):
            read.update(blocks.names)
        used = frozenset(column.name for column in self.schema.used)
        return used.difference(read, [self.origin.time_column, self.schema.exposure])

    def table(self, X: Any) -> Table:
        """Reads new rows as the training rows were read."""
        return new_table(X, self.schema, self.unread)

    def watch(self) -> Watch:
        return Watch(self.schema, self.encoder, self.ranges, self.unread)

    def features(self, table: Table) -> Features:
        """The encoded rows, with the warnings that predicting them gives."""
        watch = self.watch()
        features = self.encoder(table, watch.unseen)
        watch.see(table)
        watch.warn()
        return features

    def values(
        self,
        X: Any,
        n_jobs: int | None = None,
        watch: Watch | None = None,
        finish: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> np.ndarray:
        """The SVMs' blended decision values, of shape (n_rows, n_outputs), or what `finish` makes of them.

        A caller that predicts in chunks passes its own `watch`, and calls `watch.warn()` after the last chunk.
        """
        if self._plain_row and (row := self._plain_row(X)):
            values = self.expansion(row)
            if np.isfinite(values).all():
                return finish(values)
        table = self.table(X)
        own_watch = watch or self.watch()
        step = self._chunk_rows
        is_small = n_jobs is None and len(table) * len(self.expansion.support) < _FEWEST_PAIRS_FOR_THREADS
        threads = 1 if is_small else thread_count(n_jobs)
        chunks = []
        overflows = 0
        for start in range(0, len(table) or 1, step):
            chunk = table[start : start + step]
            values = self.expansion(self.encoder(chunk, own_watch.unseen), threads)
            own_watch.see(chunk)
            overflows += count_overflows(values)
            if not overflows:
                chunks.append(finish(values))
        if watch is None:
            own_watch.warn()
        check_finite(overflows)
        return np.concatenate(chunks)

    @cached_property
    def _plain_row(self) -> PlainRow | None:
        if self.ranges is None or self.encoder.local_time or not PlainRow.suits(self.schema, self.unread):
            return None
        return PlainRow(self.schema, self.encoder, self.ranges, self.unread)

    @property
    def _chunk_rows(self) -> int:
        most = max(1, _CHUNK_VALUES // self.expansion.n_outputs)
        if self.encoder.sparse:
            return min(most, _SPARSE_CHUNK_ROWS)
        return min(most, max(_LEAST_CHUNK_ROWS, _CHUNK_CELLS // max(self.encoder.width, 1)))

    def predict(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """A label or a number for each raw row, in shape (n_rows,)."""
        if self.schema.exposure is None and not self.expansion.key:
            return self.values(X, n_jobs, finish=self.head.predictions)
        table = self.table(X)
        return self.predictions(table, self.values(table, n_jobs))

    def predictions(self, table: Table, values: np.ndarray) -> np.ndarray:
        """The predictions for rows whose decision values are already known."""
        predictions = self.head.predictions(values)
        if self.expansion.key:
            predictions = predictions * self.sizes(table)
        return predictions if self.schema.exposure is None else predictions * table.exposures()

    @property
    def time(self) -> TimeColumn:
        assert self.origin.time_column is not None
        return TimeColumn.of(self.schema, self.origin.time_column)

    @property
    def scaled_series(self) -> Series | None:
        """`series` if there are many and each was learned on its own scale, and otherwise None."""
        return self.series if self.expansion.key else None

    def series_numbers(self, table: Table) -> np.ndarray:
        """Each row's place among the `series`, or −1 for a new one."""
        assert self.series is not None
        return self.series.places_of(self.encoder.key_codes(table))

    def sizes(self, table: Table) -> np.ndarray:
        """The size of each row's series if the head predicts multiples of it, and otherwise ones."""
        if self.scaled_series is None:
            return np.ones(len(table))
        return self.scaled_series.sizes_at(self.series_numbers(table), self.time.times(table))

    def predict_proba(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """Calibrated probabilities, of shape (n_rows, n_classes)."""
        return self.values(X, n_jobs, finish=self.class_head.probabilities)

    def with_threshold(self, threshold: float) -> "Model":
        """A copy that predicts the positive class of two above this probability. Its probabilities are the same."""
        if self.head.n_classes != 2:
            has = counted(self.head.n_classes, "class") if self.head.n_classes else "a numeric target"
            raise InputError(f"A threshold (--threshold) needs two classes, and this model has {has}.")
        if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
            raise InputError(f"A threshold (--threshold) is a probability from 0 to 1, not {quoted(threshold)}.")
        return self.with_offsets(self.class_head.with_threshold(float(threshold)).offsets)

    def with_offsets(self, offsets: np.ndarray) -> "Model":
        """A copy whose heads add these offsets to the logits before they choose a class."""
        head = replace(self.class_head, offsets=offsets)
        if not isinstance(self.formula_head, ClassHead):
            return replace(self, head=head)
        return replace(self, head=head, formula_head=replace(self.formula_head, offsets=offsets))

    @cached_property
    def _results(self) -> dict[Callable[["Model"], Any], Any]:
        """The cached results of the functions that are decorated with `once_a_model`."""
        return {}

    def __repr__(self) -> str:
        rows = counted(len(self.expansion.support), "centre" if self.compression else "support vector")
        target = f" of {quoted(self.origin.target)}" if self.origin.target else ""
        return f"<kernevo {self.task} model{target}: {counted(self.schema.width, 'column')}, {rows}>"

    def check_rdkit(self) -> None:
        """Warns if the installed RDKit may describe molecules differently from the one that trained the model."""
        if self.origin.rdkit:
            warn_of_another_rdkit(self.origin.rdkit, self.origin.rdkit_probes, self.expansion.molecule_maps)

    __getstate__ = fields_alone

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.check_rdkit()


def once_a_model(work: Callable[[Model], Result]) -> Callable[[Model], Result]:
    """Makes a costly function of a model run only at its first call. The result lives as long as the model does."""

    @wraps(work)
    def remembered(model: Model) -> Result:
        if work not in model._results:
            model._results[work] = work(model)
        return model._results[work]

    return remembered


def count_overflows(values: np.ndarray) -> int:
    return int(np.count_nonzero(~np.isfinite(values).all(axis=1)))


def check_finite(overflows: int) -> None:
    if overflows:
        raise InputError(
            f"The kernel overflows or is undefined for {overflows:,} of the rows, whose values lie far from those "
            "of the training rows."
        )
