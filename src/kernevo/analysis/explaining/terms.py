"""The terms of a model's formula: what each one sees, how much it does, and what that is in words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from kernevo.analysis.explaining.shares import are_shares_of, steps_a_row, support_shares
from kernevo.analysis.explaining.shuffling import shuffled_shares
from kernevo.data.features import Block, Features, dense, numbered_name
from kernevo.data.times import DAYS_A_YEAR
from kernevo.errors import quoted
from kernevo.kernels import Kernel, descriptions
from kernevo.kernels.atoms import Atom
from kernevo.kernels.descriptions import MOST_NAMED, Kind, rounded_text
from kernevo.kernels.inputs import embed
from kernevo.kernels.pairs import embedded_gram
from kernevo.kernels.products import terms_of
from kernevo.model.expansion import Expansion
from kernevo.model.fitted import Model, once_a_model
from kernevo.model.heads import ClassHead
from kernevo.model.transforms import Transform
from kernevo.tables.columns.column import Column

# Ranking a term's columns costs a prediction of the probe rows for each column.
_PROBE_ROWS = 32
_FEWEST_PROBE_ROWS = 6
_AFFORDABLE_STEPS = 2e9

_LASTING_CORRELATION = 0.5
_FEWEST_TO_TELL_A_FLAG = 10  # support vectors, since fewer may have two values by chance
_MOST_UNITS_IN_SPAN = 1000  # over a longer span, or one below 1, a slope is told for a power of ten
_HOURS_A_DAY = 24


@dataclass(frozen=True)
class TermSummary:
    """One term of a fitted formula.

    Attributes
    ----------
    kernel : Kernel
        The term with its weight. It is fitted, and takes raw rows.
    columns : tuple of str
        The columns that it sees.
    share : float
        Its part of the fitted function's variance. The terms' shares sum to 1.
    description : str
        What it does, in a sentence.
    outline : str
        Its formula without the numbers.
    """

    kernel: Kernel
    columns: tuple[str, ...]
    share: float
    description: str
    outline: str = field(repr=False)

    def as_dict(self) -> dict[str, Any]:
        return {
            "kernel": str(self.kernel),
            "columns": list(self.columns),
            "share": self.share,
            "description": self.description,
        }


def column_places(model: Model) -> dict[str, int]:
    """Each used column's place in the schema, by the name that a formula has for it."""
    schema = model.schema
    if schema.named:
        return {column.name: place for place, column in enumerate(schema.columns) if column.used}
    if schema.columns:
        return {numbered_name(place): place for place, column in enumerate(schema.columns) if column.used}
    places = model.encoder.kept.tolist() if model.encoder.sparse else range(schema.width)
    return {numbered_name(place): place for place in places}


def shares_of(model: Model) -> Sequence[float]:
    """Those of the formula's terms, in its order."""
    origin = model.origin
    if origin.shares is None or not are_shares_of(origin.shares, origin.kernel):
        return support_shares(model.expansion, origin.kernel, origin.C)
    return origin.shares


@once_a_model
def term_summaries(model: Model) -> list[TermSummary]:
    """The terms of the model's formula in words, the largest first. A compressed model has the full one's words."""
    terms = [term.summary() for term in fitted_terms(model)]
    if model.compression is None:
        return terms
    pairs = zip(terms, model.compression.descriptions, strict=False)
    return [replace(term, description=description) for term, description in pairs]


def fitted_terms(model: Model) -> list["FittedTerm"]:
    """The terms of the model's formula, the largest first. A formula with no signal has none."""
    origin = model.origin
    if not origin.has_signal:
        return []
    shares = shares_of(model)
    svm = model.expansion.alone(origin.kernel, origin.C)
    recipes = terms_of(origin.kernel)
    terms = [FittedTerm(model, recipe, svm.part(recipe), share) for recipe, share in zip(recipes, shares, strict=True)]
    return sorted(terms, key=lambda term: -term.share)


@dataclass(frozen=True, eq=False)
class FittedTerm:
    """A term's `function` on encoded rows, and the `TermFacts` that its description asks for.

    It knows the rows only by the support vectors, so that a loaded model says just what the fitted one did.
    """

    model: Model
    recipe: Kernel
    function: Expansion
    share: float

    def summary(self) -> TermSummary:
        return TermSummary(
            kernel=self.model.fitted(self.recipe),
            columns=self.columns,
            share=float(self.share),
            description=descriptions.describe(self.recipe, self),
            outline=descriptions.outline(self.recipe, self),
        )

    # Its columns.

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """In the formula's order, or else the table's."""
        return self._seen_by(self.recipe)

    def _seen_by(self, part: Kernel) -> tuple[str, ...]:
        names = [name for node in part.nodes() if isinstance(node, Atom) for name in node.columns]
        if not all(space.columns for space in part.spaces):
            strings = self.function.support.blocks.string_names
            named = {self._block(name).name for name in names}
            return tuple(name for name in self.places if name in named or name not in strings)
        return tuple(dict.fromkeys(self._block(name).name for name in names))

    @cached_property
    def places(self) -> dict[str, int]:
        return column_places(self.model)

    @property
    def is_additive(self) -> bool:
        return descriptions.is_additive(self.recipe)

    def columns_of(self, part: Kernel) -> Sequence[str]:
        columns = self._seen_by(part)
        if len(columns) <= MOST_NAMED:
            return columns
        return sorted(columns, key=lambda name: -self._importances.get(name, 0))

    @cached_property
    def _importances(self) -> dict[str, float]:
        affordable = int(_AFFORDABLE_STEPS / (len(self.columns) * steps_a_row(self.function)))
        n_probes = min(_PROBE_ROWS, affordable) if affordable >= _FEWEST_PROBE_ROWS else 0
        importances = shuffled_shares(replace(self.model, expansion=self.function), n_probes=n_probes)
        return {name: importances[place] for name, place in self.places.items()}

    def kind(self, column: str) -> Kind:
        block = self._block(column)
        if block.type != "number":
            return block.type
        if column == self.model.origin.time_column:
            return "time"
        values = self._values(block)
        if len(values) >= _FEWEST_TO_TELL_A_FLAG and len(np.unique(values)) == 2:
            return "flag"
        return "number"

    def unit(self, column: str) -> str:
        columns: Sequence[Column] = self.model.schema.columns
        return columns[self.places[column]].unit if columns else ""

    def span(self, column: str) -> float:
        values = self._values(self._block(column))
        return float(np.ptp(values)) if len(values) else 0.0

    def _block(self, column: str) -> Block:
        return self.function.support.blocks[column]

    def _values(self, block: Block) -> np.ndarray:
        """Of the support vectors, in the column's own units. There are none if it never varied."""
        if block.value_place is None:
            return np.empty(0)
        return block.centre + block.scale * dense(self.model.expansion.support_vectors[:, [block.value_place]]).ravel()

    # Its course along one column.

    def lasts(self, atom: Atom, column: str, distance: float) -> bool:
        pair = self._two_rows(column, distance)
        if pair is None:
            return True
        embedded = embed(pair, atom.spaces, self.function.maps)
        gram = embedded_gram(atom.expression, embedded, embedded, 2, 2)
        return bool(gram[0, 1] > _LASTING_CORRELATION * gram[0, 0])

    def _two_rows(self, column: str, distance: float) -> Features | None:
        """Encoded rows that differ only in this column, by `distance` about its median. None if it has no values."""
        block = self._block(column)
        values = self._values(block)
        if not len(values):
            return None
        ends = np.median(values) + np.array([-distance, distance]) / 2
        pair = self.model.expansion.support[np.zeros(2, int)]
        matrix = np.array(dense(pair.matrix))
        matrix[:, block.value_place] = (ends - block.centre) / block.scale
        return replace(pair, matrix=matrix)

    def slope(self, column: str) -> str:
        if self.function.n_outputs > 1 or not self.span(column) or self._is_shared(column):
            return ""
        step, step_text = self._step(column)
        pair = self._two_rows(column, step)
        assert pair is not None
        before, after = self.function(pair)[:, 0]
        rise = after - before
        if not rise or not math.isfinite(rise):
            return ""
        head = self.model.head
        if isinstance(head, ClassHead):
            is_likelier = (rise > 0) == (head.positive == 1)
            return f"{quoted(head.classes[head.positive])} grows {'more' if is_likelier else 'less'} likely along it"
        target = self.model.origin.target or "the target"
        direction = "rises" if rise > 0 else "falls"
        amount = rounded_text(abs(head.scale * rise), 2)
        if head.transform is Transform.LOG:
            amount = f"{rounded_text(100 * abs(np.expm1(head.scale * rise)), 2)}%"
        elif head.transform is Transform.SQRT:
            target = f"the square root of {target}"
        return f"{target} {direction} by about {amount} {step_text}"

    def _is_shared(self, column: str) -> bool:
        """Whether another term may carry a part of the slope in this column. A cycle comes back to where it was."""
        terms = terms_of(self.model.origin.kernel)
        return sum(column in self._seen_by(term) for term in terms if not descriptions.is_cycle(term)) > 1

    def _step(self, column: str) -> tuple[float, str]:
        """A round step in the column's own units, and its words."""
        span = self.span(column)
        if self.kind(column) == "date":
            if span > 2 * DAYS_A_YEAR:
                return DAYS_A_YEAR, "a year"
            if span > 2:
                return 1, "a day"
            return 1 / _HOURS_A_DAY, "an hour"
        unit = self.unit(column)
        if 1 <= span <= _MOST_UNITS_IN_SPAN or math.isclose(span, 1):
            return 1, f"for each {unit or descriptions.span_named(column) or 'unit'}"
        step = 10.0 ** (math.floor(math.log10(span)) - 1)
        return step, f"for each {rounded_text(step, 1)} {unit}".rstrip()
