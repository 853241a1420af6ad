"""In a model file: the views, metrics and vocabularies that its kernels have learned."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kernevo.features import Features
from kernevo.kernels import Embedding, Learned, Space
from kernevo.model.archive import Archive, require
from kernevo.strings.vocabulary import Vocabulary

#: Each array of an embedding by its name in the file.
_EMBEDDING_ARRAYS = {
    "centre": "centre",
    "projection": "projection",
    "bent": "warped",
    "knots": "knots",
    "heights": "heights",
}


def learned_record(space: Space, learned: Learned) -> dict[str, Any]:
    record: dict[str, Any] = {name: getattr(space, name) for name in ("view", "metric", "unit", "columns", "scales")}
    if space.feature_map:
        record["features"] = space.feature_map.key
    if isinstance(learned, Vocabulary):
        return record | {"rows": learned.n_rows}
    return record | {"dimensions": learned.projection.ndim}


def learned_arrays(k: int, learned: Learned) -> dict[str, np.ndarray]:
    if isinstance(learned, Vocabulary):
        return {f"embeddings/{k}/ids": learned.ids, f"embeddings/{k}/counts": learned.counts}
    return {f"embeddings/{k}/{stored}": getattr(learned, name) for stored, name in _EMBEDDING_ARRAYS.items()}


def read_learned(archive: Archive, support: Features, spaces: Sequence[Space]) -> dict[Space, Learned]:
    """`spaces` are those of the model's kernels."""
    feature_maps = {space.feature_map.key: space.feature_map for space in spaces if space.feature_map}
    learned: dict[Space, Learned] = {}
    for k, record in enumerate(archive.manifest["embeddings"]):
        space = Space(
            record["view"],
            record["metric"],
            record["unit"],
            columns=tuple(record.get("columns", ())),  # version 1 has none
            scales=tuple(map(float, record.get("scales", ()))),
            as_codes=record["view"] == "frequency",
            feature_map=feature_maps[record["features"]] if "features" in record else None,
        )
        if space.view == "idf":
            learned[space] = _vocabulary(archive, k, record)
        else:
            # Descriptors are counted when they are first worked out, so that a model opens without RDKit.
            width = None if space.feature_map else space.select(support[:0]).shape[1]
            learned[space] = _embedding(archive, k, record, width)
    return learned


def _vocabulary(archive: Archive, k: int, record: Mapping[str, Any]) -> Vocabulary:
    ids = archive.array(f"embeddings/{k}/ids", int, None)
    counts = archive.array(f"embeddings/{k}/counts", int, len(ids))
    n_rows = record["rows"]
    require(type(n_rows) is int and 0 < n_rows < np.iinfo(np.int64).max, "a vocabulary is invalid")
    require(((counts > 0) & (counts <= n_rows)).all() and (np.diff(ids) > 0).all(), "a vocabulary is invalid")
    return Vocabulary(ids, counts, n_rows)


def _embedding(archive: Archive, k: int, record: Mapping[str, Any], n_columns: int | None) -> Embedding:
    centre = archive.array(f"embeddings/{k}/centre", float, n_columns)
    width = len(centre)
    shape = (width,) if record["dimensions"] == 1 else (width, None)
    projection = archive.array(f"embeddings/{k}/projection", float, *shape)
    warped = archive.array(f"embeddings/{k}/bent", int, None)
    knots = archive.array(f"embeddings/{k}/knots", float, len(warped), None)
    heights = archive.array(f"embeddings/{k}/heights", float, *knots.shape)
    require(((warped >= 0) & (warped < width)).all() and knots.shape[1], "a view is invalid")
    require(0 < projection.size <= width * width, "a metric is invalid")
    return Embedding(centre, projection, warped, knots, heights, fills_gaps="features" in record)
