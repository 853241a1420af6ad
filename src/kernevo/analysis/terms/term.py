"""One term of a model's formula, as the model alone knows it: its columns, their kinds, and the terms that it holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernevo.analysis.costs import steps_a_row
from kernevo.analysis.explaining.shuffling import shuffled_shares
from kernevo.data.features import STRING_KINDS, Block, dense, numbered_name
from kernevo.kernels import Kernel, descriptions
from kernevo.kernels.atoms import Atom
from kernevo.kernels.derived import Derived, columns_in, renamed
from kernevo.kernels.descriptions import MOST_NAMED, Kind
from kernevo.kernels.products import terms_of
from kernevo.kernels.remainder import MOST_COLUMNS, is_remainder
from kernevo.model.expansion import Expansion
from kernevo.model.fitted import Model, once_a_model

# Ranking a term's columns costs a prediction of the probe rows for each column.
_PROBE_ROWS = 32
_FEWEST_PROBE_ROWS = 6
_AFFORDABLE_STEPS = 2e9

_LASTING_CORRELATION = 0.5
_FEWEST_TO_TELL_A_FLAG = 10  # support vectors, since fewer may have two values by chance


def column_places(model: Model) -> dict[str, int]:
    """The place in the schema of each column that a kernel may read, by the name that a formula has for it."""
    schema = model.schema
    if schema.columns:
        places = [
            place for place, column in enumerate(schema.columns) if column.used and column.name != schema.exposure
        ]
    elif model.encoder.sparse:
        places = model.encoder.kept.tolist()
    else:
        places = [place for place in range(schema.width) if place != schema.exposure_place]
    return {schema.names[place] if schema.named else numbered_name(place): place for place in places}


@once_a_model
def terms_in(model: Model) -> list["Term"]:
    """The formula's terms, in its order. If several are marked as the rest, the last is the remainder."""
    recipes = terms_of(model.origin.kernel)
    marked = [place for place, recipe in enumerate(recipes) if is_remainder(recipe)]
    return [
        Term(model, recipe, place in marked[-1:], place not in model.origin.untrained)
        for place, recipe in enumerate(recipes)
    ]


@dataclass(frozen=True, eq=False)
class Term:
    """One term of a formula. It offers the `TermFacts` that a description needs, judged from the support vectors."""

    model: Model
    recipe: Kernel
    is_remainder: bool
    is_trained: bool

    @cached_property
    def own_part(self) -> Expansion:
        """What the term adds in the SVM itself, before any wider term hands something over."""
        part = self.model.formula_alone.expansion.part(self.recipe)
        if self.is_trained:
            return part
        nothing = replace(part.members[0], coefficients=np.zeros((1, part.n_outputs)))
        return Expansion(self.model.expansion.support[:1], part.maps, (nothing,))

    # Its columns.

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The plain or derived columns that the term compares, in the formula's order or else the table's."""
        return self._seen_by(self.recipe)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The user's own columns that it reads."""
        return columns_in(*self.inputs)

    def _seen_by(self, part: Kernel) -> tuple[str, ...]:
        written = [name for node in part.nodes() if isinstance(node, Atom) for name in node.columns]
        names = tuple(dict.fromkeys(renamed(name, lambda column: self.block(column).name) for name in written))
        if all(space.columns for space in part.spaces):
            return names
        strings = self.model.expansion.support.blocks.string_names
        plain = [name for name in self.places if name in names or name not in strings]
        return (*plain, *(name for name in names if isinstance(name, Derived)))

    @cached_property
    def places(self) -> dict[str, int]:
        return column_places(self.model)

    def columns_of(self, part: Kernel) -> Sequence[str]:
        columns = self._seen_by(part)
        if len(columns) <= MOST_NAMED:
            return columns
        return sorted(columns, key=lambda name: -max(self._importances.get(each, 0) for each in columns_in(name)))

    @cached_property
    def _importances(self) -> dict[str, float]:
        function = self.own_part
        affordable = int(_AFFORDABLE_STEPS / (len(self.columns) * steps_a_row(function)))
        n_probes = min(_PROBE_ROWS, affordable) if affordable >= _FEWEST_PROBE_ROWS else 0
        importances = shuffled_shares(replace(self.model, expansion=function), n_probes=n_probes)
        return {name: importances[place] for name, place in self.places.items()}

    def block(self, column: str) -> Block:
        return self.model.expansion.support.blocks[column]

    def kind(self, column: str) -> Kind:
        if isinstance(column, Derived):
            return "number"
        block = self.block(column)
        if block.type != "number":
            return block.type
        if column == self.model.origin.time_column:
            return "time"
        values = self._values(block)
        if len(values) >= _FEWEST_TO_TELL_A_FLAG and len(np.unique(values)) == 2:
            return "flag"
        return "number"

    def unit(self, column: str) -> str:
        if isinstance(column, Derived):
            is_a_duration = column.operator == "-" and all(each in self._dates for each in column.operands)
            return "days" if is_a_duration else ""
        columns = self.model.schema.columns
        return columns[self.places[column]].unit if columns else ""

    @property
    def _dates(self) -> list[str]:
        return [name for name in self.columns if self.block(name).type == "date"]

    def zone(self, column: str) -> str:
        """The column's time zone, or "" if it has none or its values are already in local time."""
        if column == self.model.encoder.local_time:
            return ""
        columns = self.model.schema.columns
        return columns[self.places[column]].zone if columns and column in self.places else ""

    def _values(self, block: Block) -> np.ndarray:
        """The support vectors' values in a column, in its own units. There are none if the column never varied."""
        if block.value_place is None:
            return np.empty(0)
        return block.centre + block.scale * dense(self.model.expansion.support_vectors[:, [block.value_place]]).ravel()

    def span(self, column: str) -> float:
        values = self._values(self.block(column))
        return float(np.ptp(values)) if len(values) else 0.0

    def lasts(self, atom: Atom, column: str, distance: float) -> bool:
        if isinstance(column, Derived):
            return True
        block = self.block(column)
        values = self._values(block)
        if not len(values):
            return True
        pair = self.model.expansion.support[np.zeros(2, int)]
        matrix = np.array(dense(pair.matrix))
        ends = np.median(values) + np.array([-distance, distance]) / 2
        matrix[:, block.value_place] = (ends - block.centre) / block.scale
        pair = replace(pair, matrix=matrix)
        gram = self.model.expansion.gram(atom, pair, pair)
        return bool(gram[0, 1] > _LASTING_CORRELATION * gram[0, 0])

    # Its form.

    @property
    def is_additive(self) -> bool:
        return descriptions.is_additive(self.recipe)

    @cached_property
    def is_short(self) -> bool:
        """Whether the term is not the remainder, and compares only a few numbers, dates or categories."""
        if self.is_remainder or not 0 < len(self.inputs) <= MOST_COLUMNS:
            return False
        return not any(self.block(name).type in STRING_KINDS for name in self.columns)

    @property
    def breadth(self) -> float:
        """The number of inputs, less a half for a straight line. A term `gives_to` only terms of less breadth."""
        if self.is_remainder:
            return math.inf
        return len(self.inputs) - 0.5 if descriptions.is_line(self.recipe) else len(self.inputs)

    def gives_to(self, other: "Term") -> bool:
        """Whether this term hands over to the `other` whatever that one can explain of its part.

        A cycle in one column hands over nothing, because any slope that it has between the first and last rows is
        chance.
        """
        if not other.is_short or other.breadth >= self.breadth:
            return False
        if self.is_remainder:
            return True
        if len(self.inputs) == 1 and descriptions.has_cycle(self.recipe):
            return False
        return len(self.inputs) <= MOST_COLUMNS and set(other.inputs) <= set(self.inputs)
