"""The input of a base kernel that has a derived column among its columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernevo.data.features import Features, Rows
from kernevo.errors import InputError
from kernevo.kernels.derived import Derived, columns_in, values_of
from kernevo.kernels.inputs import Columns, Input, Learner, OwnUnits
from kernevo.kernels.views import ColumnMap
from kernevo.tables.encoding.summaries import summaries


@dataclass(frozen=True)
class DerivedColumns(Input):
    """Derived columns, and any plain ones beside them.

    It selects a derived column's raw values, with NaN for missing, and a flag for those if any of its operands has
    one. Its map then fills and scales the values, as the encoder has done to the plain columns.
    """

    names: tuple[str, ...]
    in_own_units: bool = False

    @cached_property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(sorted(columns_in(*self.names)))

    @property
    def compared(self) -> tuple[str, ...]:
        return self.names

    @property
    def map_type(self) -> type[ColumnMap]:
        return ColumnMap

    def plain(self, name: str) -> Columns:
        """The input for one of its columns that is not derived."""
        return OwnUnits((name,)) if self.in_own_units else Columns((name,))

    def has_flag(self, derived: Derived, features: Features) -> bool:
        blocks = [features.blocks.operand(name) for name in columns_in(derived)]
        return not self.in_own_units and any(len(block.places) > 1 for block in blocks)

    def widths(self, features: Features) -> list[int]:
        return [self._selector(name, features)(features[:0]).shape[1] for name in self.names]

    def select(self, features: Features) -> Rows:
        return self.selector(features)(features)

    def selector(self, like: Features) -> Callable[[Features], Rows]:
        selectors = [self._selector(name, like) for name in self.names]
        return lambda features: np.hstack([select(features) for select in selectors])

    def _selector(self, name: str, like: Features) -> Callable[[Features], Rows]:
        if not isinstance(name, Derived):
            return self.plain(name).selector(like)
        has_flag = self.has_flag(name, like)

        def select(features: Features) -> np.ndarray:
            values = values_of(name, features.numbers)
            return np.column_stack([values, np.isnan(values)]) if has_flag else values[:, None]

        return select

    def fit(self, learner: Learner) -> ColumnMap:
        features = learner.features
        rows = self.select(features)
        fill, centre, deviation, *_, is_binary = summaries(rows, learner.weight)
        is_derived = np.repeat([isinstance(name, Derived) for name in self.names], self.widths(features))
        is_scaled = is_derived & (deviation > 0) & (is_binary == 0)
        if self.in_own_units or features.blocks.are_as_given:
            is_scaled[:] = False
        return ColumnMap(np.where(is_scaled, centre, 0), 1 / np.where(is_scaled, deviation, 1), fill=fill)


def as_given(rows: Rows) -> Rows:
    """Stands in for the map of derived columns in a kernel that is not fitted, and refuses undefined values."""
    if np.isnan(rows).any():
        raise InputError(
            f"A derived column is undefined in row {np.isnan(rows).any(axis=1).argmax() + 1:,}. A kernel fills such "
            "gaps once it is fitted: use kernel.fit(X)."
        )
    return rows
