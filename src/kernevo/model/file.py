"""The model file. docs/models.md describes the format."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from kernevo import limits
from kernevo.data.features import Features, Rows
from kernevo.errors import InputError
from kernevo.kernels import Input
from kernevo.kernels.column_parser import ColumnParser
from kernevo.kernels.derived import operand_text
from kernevo.kernels.inputs import Codes
from kernevo.kernels.products import derived_in, terms_of
from kernevo.kernels.string_inputs import embedded_columns
from kernevo.kernels.tokens import Tokens
from kernevo.model.archive import Archive, check_types, reading_archive, require, write_archive
from kernevo.model.edges import Edges
from kernevo.model.expansion import Expansion, Member
from kernevo.model.fitted import Model
from kernevo.model.formula_records import AbsentKernelError, own_kernel_names, read_formula
from kernevo.model.head_records import head_record, read_head
from kernevo.model.kept_features import feature_arrays, with_stored_features
from kernevo.model.map_records import learned_inputs, map_arrays, read_maps
from kernevo.model.migrations import migrate_model, with_stored_cells
from kernevo.model.summaries import Equation, Exponent, Naming, Origin
from kernevo.model.summary_records import summary_arrays, summary_records, with_stored_summaries
from kernevo.output.files import PathLike, access_to
from kernevo.strings.encoders import EncoderChoice, TextEncoder
from kernevo.tables.columns.column import TYPES, Column, column_of
from kernevo.tables.columns.schema import Schema
from kernevo.tables.encoding.encoder import Encoder, Wave
from kernevo.tables.encoding.levels import Levels
from kernevo.tables.encoding.outliers import Fence
from kernevo.tables.encoding.ranges import Ranges

_ENCODER_ARRAYS = ("kept", "fill", "centre", "scale", "flagged")
_FIRST_WITH_FEATURES = 3  # the first format that holds the features of strings, and not their cells


def write_model(model: Model, path: PathLike) -> None:
    encoder = model.encoder
    expansion = model.expansion
    arrays = {f"encoder/{name}": getattr(encoder, name) for name in _ENCODER_ARRAYS}
    support = expansion.support_vectors
    if encoder.sparse:
        arrays |= {f"support/{name}": getattr(support, name) for name in ("data", "indices", "indptr")}
    else:
        arrays["support/rows"] = support
    if expansion.support.codes is not None and _needs_codes(model.spaces):
        arrays["support/codes"] = expansion.support.codes.astype(np.int64)
    arrays |= feature_arrays(expansion.support, model.spaces)
    kernels = [model.origin.kernel, *(member.kernel for member in expansion.members)]
    arrays |= map_arrays(learned_inputs(kernels), expansion.maps)
    for k, member in enumerate(expansion.members):
        arrays |= {f"members/{k}/coefficients": member.coefficients, f"members/{k}/intercepts": member.intercepts}
    manifest = {
        "task": model.task,
        "origin": _origin_record(model.origin),
        "schema": asdict(model.schema),
        "encoder": {
            "waves": [vars(wave) for wave in encoder.waves],
            "levels": [asdict(each) for each in encoder.levels],
            "sparse": encoder.sparse,
            "local_time": encoder.local_time,
            "text_encoder": encoder.text_encoder and encoder.text_encoder.record(),
            "takes_slips_as_missing": encoder.spans is not None,
            "fences": [_fence_record(place, fence) for place, fence in encoder.fences.items()],
        },
        "members": [{"kernel": str(m.kernel), "C": m.C, "weight": m.weight} for m in expansion.members],
        "own_kernels": own_kernel_names(kernels),
        "head": head_record(model.head),
        "formula_head": model.formula_head and head_record(model.formula_head),
        "is_blockwise": bool(expansion.key),
        "has_edges": expansion.edges is not None,
        "has_gaps": expansion.support.gaps is not None and bool(derived_in(*kernels)),
        "ranges": None if model.ranges is None else _ranges_record(model.ranges),
    }
    if manifest["has_gaps"]:
        arrays["support/gaps"] = np.flatnonzero(expansion.support.all_gaps)
    if expansion.edges is not None:
        arrays |= {f"edges/{name}": values for name, values in vars(expansion.edges).items()}
    if model.ranges is not None:
        arrays |= {f"ranges/{name}": getattr(model.ranges, name) for name in ("low", "high", "blank")}
    write_archive(path, "model", manifest | summary_records(model), arrays | summary_arrays(model), model.access)


def _origin_record(origin: Origin) -> dict[str, Any]:
    law = origin.law and {"right": operand_text(origin.law.right), "exponents": origin.law.exponents}
    return vars(origin) | {"kernel": str(origin.kernel), "naming": origin.naming and vars(origin.naming), "law": law}


def _needs_codes(spaces: Sequence[Input]) -> bool:
    return any(isinstance(space.origin, Codes) for space in spaces)


def _ranges_record(ranges: Ranges) -> dict[str, Any]:
    return {"trending": ranges.trending, "time_place": ranges.time_place}


def _fence_record(place: int, fence: Fence) -> dict[str, Any]:
    """JSON has no infinity, so an open side is left out."""
    sides = {side: getattr(fence, side) for side in ("low", "high")}
    return {"place": place, "stand_ins": fence.stand_ins} | {
        side: value for side, value in sides.items() if math.isfinite(value)
    }


def read_model(path: PathLike, text_encoder: EncoderChoice = None) -> Model:
    """Reads a model file. If it needs a base kernel that is not installed, the error says so, not "damaged"."""
    with reading_archive(path, "model") as archive:
        try:
            migrate_model(archive)
            model = replace(_model(archive), access=access_to(path))
        except AbsentKernelError as absent:
            problem = str(absent)
        else:
            problem = ""
    if problem:
        raise InputError(f"The model {os.fspath(path)} {problem}")
    model.check_rdkit()
    return _with_encoder_from(text_encoder, model)


def _with_encoder_from(choice: EncoderChoice, model: Model) -> Model:
    if model.encoder.text_encoder is None:
        return model
    encoder = replace(model.encoder, text_encoder=model.encoder.text_encoder.taken_from(choice))
    support = replace(model.expansion.support, blocks=encoder.blocks(model.schema))
    return replace(model, encoder=encoder, expansion=replace(model.expansion, support=support))


def _origin(archive: Archive) -> Origin:
    record = archive.manifest["origin"]
    kernel = read_formula(archive, record["kernel"])
    naming = record["naming"] and Naming(**record["naming"])
    origin = Origin(**record | {"kernel": kernel, "naming": naming, "law": record["law"] and _law(record["law"])})
    check_types(origin, method=str, scoring=str, version=str, rows=int, evaluations=int, seed=int, settings=dict)
    check_types(origin, C=int | float, search_score=int | float | None, target=str | None)
    check_types(origin, time_column=str | None, blend_score=int | float | None, has_signal=bool, shares=list | None)
    check_types(origin, distinct_rows=int | None, rdkit=str | None, trust=float, descriptions=list | None)
    n_terms = len(terms_of(kernel))
    if origin.descriptions is not None:
        are_sentences = all(isinstance(description, str | None) for description in origin.descriptions)
        require(are_sentences and len(origin.descriptions) == n_terms, "the terms' sentences are invalid")
    if origin.naming is not None:
        check_types(naming, counts=list, n_folds=int, untrained=list)
        require(set(naming.untrained) < set(range(n_terms)), "no term is trained")
        are_counts = all(type(count) is int and 0 <= count <= naming.n_folds for count in naming.counts)
        require(are_counts and naming.n_folds and len(naming.counts) == n_terms, "the folds' counts are invalid")
    return origin


def _law(record: Mapping[str, Any]) -> Equation:
    exponents = [
        Exponent(str(factor), float(estimate), float(error)) for factor, estimate, error in record["exponents"]
    ]
    return Equation(ColumnParser(Tokens(record["right"]), "a law", None).column(), exponents)


def _model(archive: Archive) -> Model:
    manifest = archive.manifest
    origin = _origin(archive)
    schema = _schema(manifest["schema"])
    encoder = _encoder(archive, schema)
    head = read_head(manifest["task"], manifest["head"])
    support = Features(_support_vectors(archive, encoder), encoder.blocks(schema))
    members = _members(archive, len(support), head.n_outputs)
    spaces = Expansion(support, {}, members).spaces_beside(origin.kernel)
    if encoder.levels and _needs_codes(spaces):
        codes = archive.array("support/codes", int, len(support), len(encoder.levels))
        support = replace(support, codes=codes.astype(np.int32))
    if manifest["has_gaps"]:
        is_gap = np.isin(np.arange(len(support) * encoder.width), archive.array("support/gaps", int, None))
        support = replace(support, gaps=is_gap.reshape(support.matrix.shape))
    kernels = [origin.kernel, *(member.kernel for member in members)]
    if manifest["format_version"] < _FIRST_WITH_FEATURES:
        support = with_stored_cells(archive, support, spaces)
    else:
        support = with_stored_features(archive, support, spaces)
    require(encoder.text_encoder or not embedded_columns(spaces), "the text encoder is absent")
    expansion = Expansion(support, read_maps(archive, learned_inputs(kernels), support), members)
    if manifest["is_blockwise"]:
        require(schema.series and manifest["timetable"], "the series are absent")
        expansion = replace(expansion, key=schema.series)
    if manifest["has_edges"]:
        expansion = replace(expansion, edges=_edges(archive, encoder, head.n_outputs))
    for space in spaces:
        space.selector(support)
    ranges = _ranges(archive, schema)
    if ranges is not None:
        encoder = ranges.applied_to(encoder, manifest["encoder"]["takes_slips_as_missing"])
    if probes := origin.rdkit_probes:
        are_numbers = all(isinstance(probe, float) for probe in probes)
        require(are_numbers and len(probes) == len(expansion.molecule_maps), "the probes of RDKit are invalid")
    model = Model(schema, encoder, expansion, head, origin, ranges)
    if manifest["formula_head"] is not None:
        model = replace(model, formula_head=read_head(manifest["task"], manifest["formula_head"]))
    return with_stored_summaries(archive, model)


def _edges(archive: Archive, encoder: Encoder, n_outputs: int) -> Edges:
    places = archive.array("edges/places", int, None)
    require(not encoder.sparse and ((places >= 0) & (places < encoder.width)).all(), "an edge is out of range")
    ends = archive.array("edges/ends", float, 2, len(places))
    return Edges(places, ends, archive.array("edges/slopes", float, 2, len(places), n_outputs))


def _schema(record: Mapping[str, Any]) -> Schema:
    schema = Schema(**{**record, "columns": tuple(map(_column, record["columns"])), "series": tuple(record["series"])})
    require(set(schema.series) <= set(schema.categories), "a column that names the series is unknown")
    check_types(schema, width=int, named=bool, numbered=bool, index_base=int | None)
    require(0 < schema.width <= limits.SPARSE_COLUMNS and schema.index_base in (None, 0, 1), "the width is invalid")
    require(schema.exposure is None or schema.exposure in schema.numeric, "the exposure is unknown")
    if schema.columns or schema.named:
        require(
            schema.used and len({c.name for c in schema.columns}) == schema.width == len(schema.columns),
            "columns are absent",
        )
    return schema


def _column(record: Mapping[str, Any]) -> Column:
    require(record["type"] in TYPES, "a column's type is unknown")
    column = column_of(record)
    check_types(column, name=str, missing=int, used=bool, note=str, strays=int, is_given=bool, unit=str, zone=str)
    check_types(column, variants=list | tuple)
    require(all(isinstance(text, str) for text in column.variants), "a column's spellings are invalid")
    require(column.is_time_counter in (False, column.used), "a counter of time is invalid")
    require(not column.used or column.spelling in ("", *column.spellings), "a column's spelling is unknown")
    require(column.type != "identifier" or not column.used, "an identifier is used")
    return replace(column, variants=tuple(column.variants))


def _encoder(archive: Archive, schema: Schema) -> Encoder:
    record = archive.manifest["encoder"]
    types = {column.name: column.type for column in schema.used}
    waves = tuple(Wave(**wave) for wave in record["waves"])
    for wave in waves:
        check_types(wave, period=float, phase=float)
        require(types.get(wave.column) == "date" and wave.period >= 1, "a date's encoding is invalid")
    levels = tuple(map(_levels, record["levels"]))
    for part in levels:
        is_text = all(isinstance(level, str) for level in part.kept + part.pooled)
        require(types.get(part.column) == "category" and part.kept and is_text, "a category's levels are invalid")
    kept, flagged = (archive.array(f"encoder/{name}", int, None) for name in ("kept", "flagged"))
    count = (len(schema.numeric) if schema.columns else schema.width) + len(waves)
    require(all(((index >= 0) & (index < count)).all() for index in (kept, flagged)), "a column is out of range")
    fill, centre, scale = (archive.array(f"encoder/{name}", float, len(kept)) for name in ("fill", "centre", "scale"))
    fences = {}
    for part in record["fences"]:
        require(type(part["place"]) is int and 0 <= part["place"] < count - len(waves), "a fence is out of range")
        fences[part["place"]] = Fence(
            float(part.get("low", -math.inf)), float(part.get("high", math.inf)), tuple(map(float, part["stand_ins"]))
        )
    encoder = Encoder(kept, fill, centre, scale, flagged, waves, levels, record["sparse"], fences)
    encoder = replace(encoder, local_time=record["local_time"])
    if stated := record["text_encoder"]:
        encoder = replace(encoder, text_encoder=TextEncoder(str(stated["name"]), str(stated["checksum"])))
    require(encoder.local_time in (None, *schema.dates), "the local time is unknown")
    check_types(encoder, sparse=bool)
    require((encoder.width or schema.strings) and (scale > 0).all(), "the scales are invalid")
    if encoder.sparse:
        require(not schema.columns and not flagged.size, "the encoding is invalid")
    else:
        require(encoder.width <= limits.TABLE_COLUMNS, "the encoding is invalid")
    return encoder


def _levels(record: Mapping[str, Any]) -> Levels:
    counts = tuple(map(int, record["counts"]))
    levels = Levels(
        record["column"], tuple(record["kept"]), tuple(record["pooled"]), counts, int(record["hidden_rows"])
    )
    require(len(counts) in (0, len(levels.kept + levels.pooled)), "a category's counts are invalid")
    return levels


def _ranges(archive: Archive, schema: Schema) -> Ranges | None:
    record = archive.manifest["ranges"]
    if record is None:
        return None
    low, high = (archive.array(f"ranges/{name}", float, len(schema.numeric)) for name in ("low", "high"))
    blank = archive.array("ranges/blank", float, len(schema.used) or schema.width)
    require(set(record["trending"]) <= set(schema.numeric), "a column with a trend is unknown")
    time_place = record["time_place"]
    require(time_place is None or (type(time_place) is int and 0 <= time_place < len(low)), "the time is out of range")
    return Ranges(low, high, blank, tuple(record["trending"]), time_place)


def _members(archive: Archive, n_support: int, n_outputs: int) -> tuple[Member, ...]:
    members = []
    for k, record in enumerate(archive.manifest["members"]):
        coefficients = archive.array(f"members/{k}/coefficients", float, n_support, n_outputs)
        intercepts = archive.array(f"members/{k}/intercepts", float, n_outputs)
        member = Member(
            read_formula(archive, record["kernel"]), record["C"], record["weight"], coefficients, intercepts
        )
        check_types(member, C=int | float, weight=int | float)
        members.append(member)
    require(members, "it has no kernel")
    return tuple(members)


def _support_vectors(archive: Archive, encoder: Encoder) -> Rows:
    if not encoder.sparse:
        return archive.array("support/rows", float, None, encoder.width)
    from scipy import sparse

    data = archive.array("support/data", float, None)
    indices = archive.array("support/indices", int, len(data))
    starts = archive.array("support/indptr", int, None)
    rows = sparse.csr_array((data, indices, starts), shape=(len(starts) - 1, encoder.width))
    rows.check_format(full_check=True)
    return rows
