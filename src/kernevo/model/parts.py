"""What a fitted model is made of: what its file holds, and what ONNX is built from."""

from collections.abc import Mapping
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
    """How a model came about. `kernel` and `C` are the best single candidate, which need not be in the blend."""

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
