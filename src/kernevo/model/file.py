"""The model file. docs/models.md describes the format."""

import math
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from kernevo import limits
from kernevo.files import PathLike
from kernevo.kernels import Embedding, Rows, Space, parse_kernel
from kernevo.model.archive import Archive, reading_archive, require, write_archive
from kernevo.model.expansion import Expansion, Member
from kernevo.model.fitted import Model, Origin
from kernevo.model.heads import ClassHead, ValueHead
from kernevo.model.labels import restored_labels, stored_labels
from kernevo.tables.encoding import DAY, Encoder, Wave
from kernevo.tables.levels import Levels
from kernevo.tables.outliers import Fence
from kernevo.tables.ranges import Ranges
from kernevo.tables.schema import TYPES, Column, Schema

_WORKBOOK_MIDNIGHT = -25_568 * DAY
_ENCODER_ARRAYS = ("kept", "fill", "centre", "scale", "flagged")


def save(model: Model, path: PathLike) -> None:
    encoder, expansion, head = model.encoder, model.expansion, model.head
    arrays = {f"encoder/{name}": getattr(encoder, name) for name in _ENCODER_ARRAYS}
    support = expansion.support_vectors
    if encoder.sparse:
        arrays |= {f"support/{name}": getattr(support, name) for name in ("data", "indices", "indptr")}
    else:
        arrays["support/rows"] = support
    for k, embedding in enumerate(expansion.embeddings.values()):
        arrays |= {f"embeddings/{k}/{field.name}": getattr(embedding, field.name) for field in fields(embedding)}
    for k, member in enumerate(expansion.members):
        arrays |= {f"members/{k}/coefficients": member.coefficients, f"members/{k}/intercepts": member.intercepts}
    manifest = {
        "task": model.task,
        "origin": {**vars(model.origin), "kernel": str(model.origin.kernel)},
        "schema": asdict(model.schema),
        "encoder": {
            "waves": [vars(wave) for wave in encoder.waves],
            "levels": [vars(levels) for levels in encoder.levels],
            "sparse": encoder.sparse,
            "fences": [_fence_record(place, fence) for place, fence in encoder.fences.items()],
        },
        "embeddings": [
            {"view": space.view, "metric": space.metric, "unit": space.unit, "dimensions": embedding.projection.ndim}
            for space, embedding in expansion.embeddings.items()
        ],
        "members": [{"kernel": str(m.kernel), "C": m.C, "weight": m.weight} for m in expansion.members],
        "head": _head_record(head),
        "ranges": None if model.ranges is None else {"trending": model.ranges.trending},
    }
    if model.ranges is not None:
        arrays |= {f"ranges/{name}": getattr(model.ranges, name) for name in ("low", "high", "blank")}
    write_archive(path, "model", manifest, arrays)


def _head_record(head: ClassHead | ValueHead) -> dict[str, Any]:
    record = {name: np.asarray(value).tolist() for name, value in vars(head).items() if name != "classes"}
    if isinstance(head, ClassHead):
        record["classes"], record["class_type"] = stored_labels(head.classes)
    return record


def _fence_record(place: int, fence: Fence) -> dict[str, Any]:
    """JSON has no infinity, so an open side is left out."""
    sides = {side: getattr(fence, side) for side in ("low", "high")}
    return {"place": place, "stand_ins": fence.stand_ins} | {
        side: value for side, value in sides.items() if math.isfinite(value)
    }


def load(path: PathLike) -> Model:
    """A saved model. It has `predict` and, for classes, `predict_proba`, `decision_function` and `classes_`."""
    with reading_archive(path, "model") as archive:
        manifest = archive.manifest
        schema = _schema(manifest["schema"])
        encoder = _encoder(archive, schema)
        if manifest["format_version"] == 1:
            encoder = _with_times_from_midnight(encoder, schema)
        head = _head(manifest["task"], manifest["head"])
        expansion = _expansion(archive, encoder, _outputs(head))
        origin = Origin(**manifest["origin"] | {"kernel": parse_kernel(manifest["origin"]["kernel"])})
        _check_types(origin, method=str, scoring=str, version=str, rows=int, evaluations=int, seed=int, settings=dict)
        _check_types(origin, C=int | float, search_score=int | float | None, target=str | None)
        spaces = [*expansion.spaces, *origin.kernel.spaces]
        require(all(space.is_given or space in expansion.embeddings for space in spaces), "a learned part is absent")
        return Model(schema, encoder, expansion, head, origin, _ranges(archive, schema))


def _check_types(record: Any, **kinds: Any) -> None:
    for name, kind in kinds.items():
        value = getattr(record, name)
        require(
            isinstance(value, kind) and (not isinstance(value, float) or math.isfinite(value)), f"{name} is invalid"
        )


def _schema(record: Mapping[str, Any]) -> Schema:
    schema = Schema(**{**record, "columns": tuple(Column(**column) for column in record["columns"])})
    _check_types(schema, width=int, named=bool, numbered=bool, index_base=int | None)
    require(0 < schema.width <= limits.SPARSE_COLUMNS and schema.index_base in (None, 0, 1), "the width is invalid")
    for column in schema.columns:
        _check_types(column, name=str, missing=int, used=bool, note=str, strays=int, counts_rows=bool)
        spellings = ("", "dmy", "mdy") if column.type == "date" else ("", ".", ",")
        require(column.type in TYPES and column.spelling in spellings, "a column's type is unknown")
        require(column.type != "identifier" or not column.used, "an identifier is used")
    if schema.columns or schema.named:
        require(
            schema.used and len({c.name for c in schema.columns}) == schema.width == len(schema.columns),
            "columns are absent",
        )
    return schema


def _encoder(archive: Archive, schema: Schema) -> Encoder:
    record = archive.manifest["encoder"]
    types = {column.name: column.type for column in schema.used}
    waves = tuple(Wave(**wave) for wave in record["waves"])
    for wave in waves:
        _check_types(wave, period=float, phase=float)
        require(types.get(wave.column) == "date" and wave.period >= 1, "a date's encoding is invalid")
    levels = tuple(Levels(part["column"], tuple(part["kept"]), tuple(part["pooled"])) for part in record["levels"])
    for part in levels:
        is_text = all(isinstance(level, str) for level in part.kept + part.pooled)
        require(types.get(part.column) == "category" and part.kept and is_text, "a category's levels are invalid")
    kept, flagged = (archive.array(f"encoder/{name}", int, None) for name in ("kept", "flagged"))
    count = (len(schema.numeric) if schema.columns else schema.width) + len(waves)
    require(all(((index >= 0) & (index < count)).all() for index in (kept, flagged)), "a column is out of range")
    fill, centre, scale = (archive.array(f"encoder/{name}", float, len(kept)) for name in ("fill", "centre", "scale"))
    fences = {}
    for part in record.get("fences", ()):  # version 1 has none
        require(type(part["place"]) is int and 0 <= part["place"] < count - len(waves), "a fence is out of range")
        fences[part["place"]] = Fence(
            float(part.get("low", -math.inf)), float(part.get("high", math.inf)), tuple(map(float, part["stand_ins"]))
        )
    encoder = Encoder(kept, fill, centre, scale, flagged, waves, levels, record["sparse"], fences)
    _check_types(encoder, sparse=bool)
    require(encoder.width and (scale > 0).all(), "the scales are invalid")
    require(
        not (schema.columns or flagged.size) if encoder.sparse else encoder.width <= limits.TABLE_COLUMNS,
        "the encoding is invalid",
    )
    return encoder


def _with_times_from_midnight(encoder: Encoder, schema: Schema) -> Encoder:
    """Version 1 read a workbook's times of day as moments of 1899-12-31. They now count from midnight."""
    dates = {column.name for column in schema.used if column.type == "date"}
    places = [place for place, name in enumerate(schema.numeric) if name in dates] if dates else []
    is_on_that_day = (encoder.centre >= _WORKBOOK_MIDNIGHT) & (encoder.centre < _WORKBOOK_MIDNIGHT + DAY)
    shift = np.where(np.isin(encoder.kept, places) & is_on_that_day & (encoder.scale < DAY), _WORKBOOK_MIDNIGHT, 0)
    return replace(encoder, fill=encoder.fill - shift, centre=encoder.centre - shift)


def _ranges(archive: Archive, schema: Schema) -> Ranges | None:
    record = archive.manifest.get("ranges")
    if record is None:
        return None
    low, high = (archive.array(f"ranges/{name}", float, len(schema.numeric)) for name in ("low", "high"))
    blank = archive.array("ranges/blank", float, len(schema.used) or schema.width)
    require(set(record["trending"]) <= set(schema.numeric), "a column with a trend is unknown")
    return Ranges(low, high, blank, tuple(record["trending"]))


def _head(task: str, record: Mapping[str, Any]) -> ClassHead | ValueHead:
    if task == "regression":
        values = ValueHead(**record)
        _check_types(values, centre=float, scale=float)
        return values
    labels = record["classes"]
    require(task == "classification" and isinstance(labels, list), "the task is unknown")
    require(2 <= len(set(map(str, labels))) == len(labels) <= limits.CLASSES, "the classes are invalid")
    classes = restored_labels(labels, record.get("class_type"))
    biases, offsets = (np.array(record[name], float).reshape(len(labels)) for name in ("biases", "offsets"))
    head = ClassHead(classes, record["positive"], record["pairwise"], record["slope"], biases, offsets)
    _check_types(head, positive=int, pairwise=bool, slope=float)
    require(0 <= head.positive < len(labels) and np.isfinite([biases, offsets]).all(), "the calibration is invalid")
    return head


def _outputs(head: ClassHead | ValueHead) -> int:
    classes = len(head.classes) if isinstance(head, ClassHead) else 2
    is_pairs = not isinstance(head, ClassHead) or head.pairwise or classes == 2
    return classes * (classes - 1) // 2 if is_pairs else classes


def _expansion(archive: Archive, encoder: Encoder, outputs: int) -> Expansion:
    support, width = _support_vectors(archive, encoder), encoder.width
    embeddings = {}
    for k, record in enumerate(archive.manifest["embeddings"]):
        centre = archive.array(f"embeddings/{k}/centre", float, width)
        shape = (width,) if record["dimensions"] == 1 else (width, None)
        projection = archive.array(f"embeddings/{k}/projection", float, *shape)
        bent = archive.array(f"embeddings/{k}/bent", int, None)
        knots = archive.array(f"embeddings/{k}/knots", float, len(bent), None)
        heights = archive.array(f"embeddings/{k}/heights", float, *knots.shape)
        require(((bent >= 0) & (bent < width)).all() and knots.shape[1], "a view is invalid")
        require(0 < projection.size <= width * width, "a metric is invalid")
        space = Space(record["view"], record["metric"], record["unit"])
        embeddings[space] = Embedding(centre, projection, bent, knots, heights)
    members = []
    for k, record in enumerate(archive.manifest["members"]):
        coefficients = archive.array(f"members/{k}/coefficients", float, support.shape[0], outputs)
        intercepts = archive.array(f"members/{k}/intercepts", float, outputs)
        members.append(Member(parse_kernel(record["kernel"]), record["C"], record["weight"], coefficients, intercepts))
        _check_types(members[-1], C=int | float, weight=int | float)
    require(members, "it has no kernel")
    return Expansion(support, embeddings, tuple(members))


def _support_vectors(archive: Archive, encoder: Encoder) -> Rows:
    if not encoder.sparse:
        return archive.array("support/rows", float, None, encoder.width)
    from scipy import sparse

    data, starts = archive.array("support/data", float, None), archive.array("support/indptr", int, None)
    rows = sparse.csr_array(
        (data, archive.array("support/indices", int, len(data)), starts), shape=(len(starts) - 1, encoder.width)
    )
    rows.check_format(full_check=True)
    return rows
