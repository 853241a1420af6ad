"""What a base kernel compares: an `Input` takes a table's rows to coordinates.

It first selects numbers from the table. An input that learns then sends those through a `Map`, which a model keeps.
Since `input` is a Python built-in, a variable that holds one is called `space`.
"""

import threading
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np

from kernevo.data.features import Features, Rows, Selection
from kernevo.errors import InputError, quoted

#: Turns what a user passes into features.
Reader: TypeAlias = Callable[[Any], Features]
Result = TypeVar("Result")

#: What `view=` and `metric=` may name in a formula.
VIEWS: dict[str, type["View"]] = {}
METRICS: dict[str, type["Metric"]] = {}

_MOST_CLASSES = 20  # more whole numbers than this are a numeric target


class Map:
    """What an input has learned. A subclass is a dataclass of arrays and numbers, which a model file can hold."""

    def __call__(self, rows: Rows) -> Rows:
        """The coordinates of rows that the input has selected."""
        raise NotImplementedError

    def is_sound(self, width: int | None) -> bool:
        """Whether what a file gave can map rows of this width, where that is known."""
        return True


class Input:
    """An immutable recipe for coordinates. Equal inputs share their map and their distances.

    Attributes
    ----------
    columns : tuple of str
        The user's columns that it reads, sorted. An empty tuple means all but those of strings.
    map_type : type or None
        What `fit` gives, if it learns anything.
    sees_labels : bool
        Whether `fit` reads the targets. Each fold then learns a map of its own.
    has_feature_ids : bool
        Whether its rows are sparse, with a column for every id that a feature may have.
    """

    columns: tuple[str, ...]

    @property
    def compared(self) -> tuple[str, ...]:
        """Its `columns`, but with any derived column in place of those that it reads."""
        return self.columns

    @property
    def map_type(self) -> type[Map] | None:
        return None

    @property
    def sees_labels(self) -> bool:
        return False

    @property
    def has_feature_ids(self) -> bool:
        return False

    @property
    def needs_names(self) -> bool:
        """Whether it must know which of the user's columns each number came from."""
        return True

    @property
    def has_scales(self) -> bool:
        """Whether each column has a scale of its own. Few kernels share such an input."""
        return False

    @property
    def origin(self) -> "Input":
        """The input that selects its numbers, before anything is learned."""
        return self

    @property
    def without_labels(self) -> "Input":
        """The nearest input that no label has a part in."""
        return self

    def select(self, features: Features) -> Rows:
        """Its numbers before any map, with a row for each of the table's."""
        raise NotImplementedError

    def selector(self, like: Features) -> Callable[[Features], Rows]:
        """`select`, for many tables with the columns of this one. It refuses columns that do not suit the input."""
        self.select(like[:0])
        return self.select

    def widths(self, features: Features) -> list[int]:
        """How many of the selected numbers belong to each of the `compared` columns."""
        return [len(features.blocks[name].places) for name in self.columns]

    def fit(self, learner: "Learner") -> Map:
        """Learns the map from the learner's rows."""
        raise NotImplementedError


@dataclass(frozen=True)
class FromMatrix:
    """Selects numbers from the matrix of encoded rows. With no `selection` it takes them all."""

    selection: Selection | None

    def __call__(self, features: Features) -> Rows:
        return features.matrix if self.selection is None else self.selection(features.matrix)


@dataclass(frozen=True)
class Columns(Input):
    """The numbers that encode some columns."""

    columns: tuple[str, ...] = ()

    @property
    def needs_names(self) -> bool:
        return bool(self.columns)

    def selection(self, features: Features) -> Selection | None:
        """The places of its columns in the matrix, or None if it takes the whole matrix."""
        return features.selection(self.columns, in_own_units=False)

    def select(self, features: Features) -> Rows:
        return self.selector(features)(features)

    def selector(self, like: Features) -> Callable[[Features], Rows]:
        return FromMatrix(self.selection(like))


@dataclass(frozen=True)
class OwnUnits(Columns):
    """Numbers and dates in their own units, which for a date are days."""

    @property
    def needs_names(self) -> bool:
        return True

    def selection(self, features: Features) -> Selection | None:
        return features.selection(self.columns, in_own_units=True)


@dataclass(frozen=True)
class Codes(Input):
    """One number for each column, which stands for its level. A difference in a column counts for its scale."""

    columns: tuple[str, ...] = ()
    scales: tuple[float, ...] = ()

    @property
    def has_scales(self) -> bool:
        return bool(self.scales)

    def select(self, features: Features) -> Rows:
        return features.coded(self.columns)

    def widths(self, features: Features) -> list[int]:
        return [1] * len(self.columns)

    def selector(self, like: Features) -> Callable[[Features], Rows]:
        like.selection(self.columns, in_own_units=False)
        return self.select


#: The rows as they are given.
GIVEN = Columns()


@dataclass(frozen=True)
class Wrapper(Input):
    """An input that is made from another. It is like its `source` in all that it does not override."""

    source: Input

    @property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.source.columns

    @property
    def compared(self) -> tuple[str, ...]:
        return self.source.compared

    @property
    def map_type(self) -> type[Map] | None:
        return self.source.map_type

    @property
    def sees_labels(self) -> bool:
        return self.source.sees_labels

    @property
    def has_feature_ids(self) -> bool:
        return self.source.has_feature_ids

    @property
    def needs_names(self) -> bool:
        return self.source.needs_names

    @property
    def origin(self) -> Input:
        return self.source.origin

    def select(self, features: Features) -> Rows:
        return self.source.select(features)

    def selector(self, like: Features) -> Callable[[Features], Rows]:
        return self.source.selector(like)


def is_built_in(kind: type) -> bool:
    """Whether the class of a base kernel or an input is kernevo's own."""
    return kind.__module__.startswith(f"{__package__}.")


def _register(kind: Any, by_name: dict[str, Any]) -> None:
    """A class that is defined again, as in a notebook, replaces itself."""
    if "name" not in vars(kind):
        return
    if kind.name in by_name and is_built_in(by_name[kind.name]) and not is_built_in(kind):
        raise InputError(f"The name {quoted(kind.name)} is taken in formulas. Give {kind.__name__} another `name`.")
    by_name[kind.name] = kind


class View(Wrapper):
    """A way to look at some columns. A subclass with a `name` is what `view=name` means in any base kernel.

    One that needs the targets sets `sees_labels = True`.
    """

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        _register(cls, VIEWS)

    @classmethod
    def on(cls, source: Input) -> Self:
        return cls(source)


class Metric(Wrapper):
    """A view's columns, weighed or mixed by what the labels say. A subclass with a `name` is `metric=name`.

    Its `fit` gives a changed copy of its view's `ColumnMap`, which is `learner.map_of(self.source)`.
    """

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        _register(cls, METRICS)

    @property
    def sees_labels(self) -> bool:
        return True

    @property
    def without_labels(self) -> Input:
        return self.source


@dataclass(frozen=True)
class OfFit(Wrapper):
    """An input of a fitted kernel. The `fingerprint` keeps two fits of one recipe apart in a sum or product."""

    fingerprint: str


class Learner:
    """Rows that inputs learn from. It learns each map once, and threads may share it.

    `targets` has shape (n_rows, n_classes), one-hot, or (n_rows, 1). Only an input that `sees_labels` is shown them.
    The others' maps come from `shared`, which for a fold is the learner of all rows.
    """

    def __init__(
        self, features: Features, targets: np.ndarray | None, weight: np.ndarray, shared: "Learner | None" = None
    ) -> None:
        self.features = features
        self.targets = targets
        self.weight = weight
        self._shared = shared or (None if targets is None else Learner(features, None, weight))
        self._results: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    @classmethod
    def from_labels(cls, features: Features, y: Any, weight: Any = None) -> "Learner":
        """Labels are classes if they are not numbers, or are a few whole numbers."""
        weight = np.ones(len(features)) if weight is None else np.asarray(weight, dtype=float)
        if y is None:
            return cls(features, None, weight)
        y = np.ravel(y)
        if len(y) != len(features):
            raise InputError(f"There are {len(features):,} rows but {len(y):,} labels.")
        labels, codes = np.unique(y, return_inverse=True)
        if y.dtype.kind not in "fiu" or (len(labels) <= _MOST_CLASSES and not (labels % 1).any()):
            return cls(features, np.eye(len(labels))[codes], weight)
        return cls(features, y[:, None].astype(float), weight)

    def map_of(self, space: Input) -> Map:
        if self._shared and not space.sees_labels:
            return self._shared.map_of(space)
        return self.once(space, lambda: space.fit(self))

    def has_learned(self, space: Input) -> bool:
        return space in self._results

    def once(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """The result of some work on these rows that several inputs need."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._results:
                self._results[key] = work()
        return self._results[key]

    def coordinates(self, space: Input, features: Features | None = None) -> Rows:
        """The coordinates under an input of the learner's own rows, or of other `features`."""
        rows = space.select(self.features if features is None else features)
        return self.map_of(space)(rows) if space.map_type else rows


def embed(
    features: Features, spaces: Iterable[Input], maps: Mapping[Input, Callable[[Rows], Rows]]
) -> dict[Input, Rows]:
    """The rows' coordinates under each input."""
    embedded = {}
    for space in spaces:
        rows = space.select(features)
        embedded[space] = maps[space](rows) if space.map_type else rows
    return embedded
