"""What a fitted model is made of: what its file holds, and what ONNX is built from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kernevo.kernels import Kernel
from kernevo.model.expansion import Expansion
from kernevo.model.heads import Head
from kernevo.tables.encoding import Encoder
from kernevo.tables.ranges import Ranges
from kernevo.tables.schema import Schema


@dataclass(frozen=True)
class Origin:
    """How a model came about. `kernel`, `C` and `search_score` are those of the formula to read.

    `blend_score` is the search's score for the whole blend. `shares` are those of the formula's terms, in its order.
    Without `has_signal`, the formula did no better than a constant. Files of version 1 have none of these.
    """

    kernel: Kernel
    C: float
    method: str
    scoring: str
    search_score: float | None
    rows: int
    evaluations: int
    seed: int
    version: str
    target: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    time_column: str | None = None
    blend_score: float | None = None
    shares: Sequence[float] | None = None
    has_signal: bool = True


@dataclass(frozen=True, eq=False)
class ModelParts:
    """A raw table goes through them in order: schema, encoder, expansion, head."""

    schema: Schema
    encoder: Encoder
    expansion: Expansion
    head: Head
    origin: Origin
    ranges: Ranges | None = None  # none for wide sparse rows, or from a file of format version 1

    @property
    def task(self) -> str:
        return "classification" if self.head.n_classes else "regression"
