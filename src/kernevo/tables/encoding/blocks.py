"""Which of a model's encoded columns each of the user's columns became."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, cast

import numpy as np

from kernevo.data.features import (
    Block,
    Blocks,
    ColumnError,
    StringKind,
    nearest_hint,
    numbered_hint,
    numbered_name,
    numbered_place,
)
from kernevo.data.times import SECONDS_A_DAY
from kernevo.errors import quoted
from kernevo.strings.encoders import TextEncoder
from kernevo.tables.columns.names import Names
from kernevo.tables.columns.schema import Schema
from kernevo.tables.encoding.levels import Levels

_TYPE_FLAGS = "column_types, --number or --category"


@dataclass(frozen=True, eq=False)
class EncodedBlocks(Blocks):
    """The blocks of a matrix that has the `kept` numbers, then a flag for each of the `flagged`, then the categories.

    `kept` and `flagged` index the schema's numeric columns, and `centre` and `scale` follow `kept`. A date's block is
    the time itself: its waves serve only kernels on all the columns, and a formula says `periodic` for them.
    """

    schema: Schema
    kept: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    flagged: np.ndarray
    levels: tuple[Levels, ...]
    text_encoder: TextEncoder | None = None
    are_as_given: bool = False

    @property
    def names(self) -> Sequence[str]:
        if not self.schema.columns:
            return [numbered_name(place) for place in range(self.schema.width) if place != self.schema.exposure_place]
        return self._used_names(of_strings=False)

    @property
    def string_names(self) -> Sequence[str]:
        return self._used_names(of_strings=True)

    def _used_names(self, of_strings: bool) -> list[str]:
        return [
            column.name if self.schema.named else numbered_name(place)
            for place, column in enumerate(self.schema.columns)
            if column.used and column.holds_strings == of_strings and column.name != self.schema.exposure
        ]

    def find(self, name: str) -> Block | None:
        if name not in self._found and (block := self._block(name)):
            self._found[name] = block
        return self._found.get(name)

    @cached_property
    def _found(self) -> dict[str, Block]:
        return {}

    def _block(self, name: str) -> Block | None:
        place = self._place(name)
        if place is None:
            return None
        if self.schema.exposure and place == self.schema.places[self.schema.exposure]:
            raise ColumnError(f"{quoted(name)} is the exposure, which multiplies the prediction and is in no kernel")
        if not self.schema.columns:
            return self._numeric_block(name, place, "number")
        column = self.schema.columns[place]
        if self.schema.named:
            name = column.name
        if not column.used:
            raise ColumnError(
                f"The column {quoted(name)} is left out as {column.note} ({_TYPE_FLAGS} say how to read it)"
            )
        if column.holds_strings:
            return Block(name, cast(StringKind, column.type), (), string_place=self.schema.strings.index(column.name))
        if not column.is_numeric:
            return replace(self._categories[column.name], name=name)
        return self._numeric_block(
            name, self.schema.numeric_places[column.name], "date" if column.type == "date" else "number"
        )

    def _place(self, name: str) -> int | None:
        """The named column's place among all the schema's columns."""
        if not self.schema.named:
            return numbered_place(name, self.schema.width)
        found = self._names.find(name)
        return None if found is None else self.schema.places[found]

    def _numeric_block(self, name: str, source: int, kind: Literal["number", "date"]) -> Block:
        values = np.flatnonzero(self.kept == source).tolist()
        flags = (len(self.kept) + np.flatnonzero(self.flagged == source)).tolist()
        if not values:
            return Block(name, kind, tuple(flags))
        (place,) = values
        unit = SECONDS_A_DAY if kind == "date" else 1.0
        return Block(name, kind, (place, *flags), place, self.centre[place] / unit, self.scale[place] / unit)

    @cached_property
    def _names(self) -> Names:
        return Names(self.schema.names)

    @cached_property
    def _categories(self) -> dict[str, Block]:
        blocks = {}
        start = len(self.kept) + len(self.flagged)
        for code_place, levels in enumerate(self.levels):
            blocks[levels.column] = Block(
                levels.column,
                "category",
                tuple(range(start, start + levels.width)),
                code_place=code_place,
                pools_levels=bool(levels.pooled),
                counts=levels.counts,
            )
            start += levels.width
        return blocks

    def _hint(self, name: str) -> str:
        return nearest_hint(name, self.schema.names) if self.schema.named else numbered_hint(self.schema.width)


def text_encoder_of(blocks: Blocks) -> TextEncoder | None:
    return blocks.text_encoder if isinstance(blocks, EncodedBlocks) else None


def with_text_encoder(blocks: Blocks, encoder: TextEncoder) -> Blocks:
    assert isinstance(blocks, EncodedBlocks)
    return replace(blocks, text_encoder=encoder)
