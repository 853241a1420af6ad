"""Brings files of earlier formats up to the current one, which is the only format that the readers know."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from kernevo import limits
from kernevo.data.features import Features
from kernevo.data.times import SECONDS_A_DAY
from kernevo.kernels import Input
from kernevo.kernels.inputs import Metric, View
from kernevo.kernels.string_inputs import string_features
from kernevo.kernels.views import Scaled
from kernevo.model.archive import Archive, require
from kernevo.model.formula_records import read_formula
from kernevo.model.map_records import learned_inputs

_BASE_KERNELS_1 = ("rbf", "matern", "laplace", "additive", "linear", "poly", "sigmoid", "imq", "anova", "tanimoto")
_FUNCTIONS = ("EN", "SP", "GN", "sin", "cos", "exp", "log")
#: Captures the name of each call in a formula, and skips column names in quotes.
_CALL = re.compile(r'"(?:[^"\\]|\\.)*"|(\w+)\(')
_WORKBOOK_MIDNIGHT = -25_568 * SECONDS_A_DAY  # 1899-12-31


def migrate_model(archive: Archive) -> None:
    """Changes the open file's manifest and arrays, in memory, one format at a time."""
    for migrate in (_from_format_1, _from_format_2)[archive.manifest["format_version"] - 1 :]:
        migrate(archive)


def _from_format_1(archive: Archive) -> None:
    manifest = archive.manifest
    manifest |= {"ranges": None, "numbers_support": False, "background": None}
    manifest["encoder"]["fences"] = []
    if manifest["task"] == "classification":
        manifest["head"]["class_type"] = None
    _count_times_from_midnight(archive)


def _from_format_2(archive: Archive) -> None:
    manifest = archive.manifest
    for column in manifest["schema"]["columns"]:
        column.pop("counts_rows", None)
        column.pop("looks_like", None)
    manifest["encoder"] |= {"takes_slips_as_missing": False, "local_time": None, "text_encoder": None}
    for levels in manifest["encoder"]["levels"]:
        levels |= {"counts": [], "hidden_rows": 0}
    for name in ("distributions", "conformal", "compression"):
        manifest.setdefault(name, None)
    for distribution in manifest["distributions"] or ():
        distribution["contents"] = None
    if manifest["conformal"]:
        manifest["conformal"] |= {"rows_by_class": [], "softness": None}
        manifest["conformal"] |= {"zeros": None, "are_whole": False, "sides": [1, 1]}
    if manifest["task"] == "regression":
        _name_the_loss(manifest["head"])
        if manifest["conformal"]:
            _name_the_loss(manifest["conformal"]["scale"])
    manifest |= {"formula_head": None, "has_edges": False, "has_gaps": False}
    manifest |= {"is_blockwise": False, "timetable": None}
    manifest["schema"]["series"] = []
    manifest["origin"] |= {"naming": None, "law": None}
    _list_own_kernels(manifest)
    _number_the_maps(archive)
    _move_descriptions(manifest)


def _name_the_loss(head: dict[str, Any]) -> None:
    head["loss"] = {"name": "squared_error", "transform": head.pop("transform", None)}


def _count_times_from_midnight(archive: Archive) -> None:
    """Format 1 read a workbook's times of day as moments of 1899-12-31."""
    columns = archive.manifest["schema"]["columns"]
    types = [column["type"] for column in columns if column["used"] and column["type"] in ("number", "date")]
    kept = archive.array("encoder/kept", int, None)
    fill, centre, scale = (archive.array(f"encoder/{name}", float, len(kept)) for name in ("fill", "centre", "scale"))
    is_date = np.isin(kept, [place for place, kind in enumerate(types) if kind == "date"])
    is_on_that_day = (centre >= _WORKBOOK_MIDNIGHT) & (centre < _WORKBOOK_MIDNIGHT + SECONDS_A_DAY)
    shift = np.where(is_date & is_on_that_day & (scale < SECONDS_A_DAY), _WORKBOOK_MIDNIGHT, 0)
    archive.added |= {"encoder/fill": fill - shift, "encoder/centre": centre - shift}


def _move_descriptions(manifest: dict[str, Any]) -> None:
    """A compressed model of format 2 stored its terms' sentences with its compression, the largest term first."""
    if manifest["compression"] and (largest_first := manifest["compression"]["descriptions"]):
        ranks = np.argsort(np.argsort(np.negative(manifest["origin"]["shares"]), kind="stable"))
        manifest["origin"]["descriptions"] = [largest_first[rank] for rank in ranks]


def _formulas(manifest: dict[str, Any]) -> list[str]:
    return [manifest["origin"]["kernel"], *(member["kernel"] for member in manifest["members"])]


def _list_own_kernels(manifest: dict[str, Any]) -> None:
    """A base kernel that format 1 lacked is the user's, unless a key such as `own_periodic` says that it is not.

    The formulas are not parsed, because a user's class may have had other parameters than kernevo's of that name.
    """
    called = {name for formula in _formulas(manifest) for name in _CALL.findall(formula) if name}
    others = called.difference(_BASE_KERNELS_1, _FUNCTIONS)
    manifest["own_kernels"] = sorted(name for name in others if manifest.get(f"own_{name}", True))


def _number_the_maps(archive: Archive) -> None:
    """Up to format 2 the maps were "embeddings", each with a record of its input."""
    manifest = archive.manifest
    kernels = [read_formula(archive, formula) for formula in _formulas(manifest)]
    records = manifest["embeddings"]
    places = {_described_by_record(record): place for place, record in enumerate(records)}
    for k, space in enumerate(learned_inputs(kernels)):
        place = places[_described(space)]
        for name in ("centre", "projection", "warped", "knots", "heights", "ids", "counts"):
            archive.renamed[f"maps/{k}/{name}"] = f"embeddings/{place}/{'bent' if name == 'warped' else name}"
        archive.added[f"maps/{k}/fills_gaps"] = np.array("features" in records[place])
        archive.added[f"maps/{k}/fill"] = np.empty(0)
        archive.added[f"maps/{k}/n_rows"] = np.array(records[place].get("rows", 0), np.int64)


def _described_by_record(record: dict[str, Any]) -> tuple[Any, ...]:
    columns, scales = (tuple(record.get(name, ())) for name in ("columns", "scales"))
    return record["view"], record["metric"], record["unit"], columns, scales, record.get("features")


def _described(space: Input) -> tuple[Any, ...]:
    scaled = space if isinstance(space, Scaled) else Scaled(space)
    metric = scaled.source.name if isinstance(scaled.source, Metric) else None
    view = scaled.source.without_labels
    assert isinstance(view, View)
    features = next((each.feature_map.key for each in string_features([space])), None)
    return view.name, metric, scaled.unit, space.columns, scaled.scales, features


def with_stored_cells(archive: Archive, support: Features, spaces: Sequence[Input]) -> Features:
    """Format 2 holds the cells of strings. They stay until the model is saved again, so that it opens without RDKit."""
    if not support.blocks.string_names:
        return support
    strings = np.full((len(support), len(support.blocks.string_names)), "", object)
    for block in {
        support.blocks.of_strings(each.columns[0], each.feature_map.kind) for each in string_features(spaces)
    }:
        folder = f"support/strings/{block.string_place}"
        text = archive.array(f"{folder}/text", np.uint8, None).tobytes().decode(errors="surrogatepass")
        lengths = archive.array(f"{folder}/lengths", int, len(support))
        # A molecule's usual spelling may be longer than the one that was read.
        are_in_range = ((lengths >= 0) & (lengths <= 2 * limits.STRING_LENGTHS[block.type])).all()
        require(are_in_range and lengths.sum() == len(text), "the support vectors' strings are invalid")
        strings[:, block.string_place] = [text[start:end] for start, end in pairwise(np.r_[0, np.cumsum(lengths)])]
    return replace(support, strings=strings)


def migrated_checkpoint(manifest: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint of format 1 or 2 can seed a search but not resume one. Its setting `parents` is dropped."""
    if manifest["format_version"] >= 3:
        return manifest
    settings = {name: value for name, value in manifest["settings"].items() if name != "parents"}
    return {"rows": None, "probe": None, "inherited": []} | manifest | {"search": None, "settings": settings}
