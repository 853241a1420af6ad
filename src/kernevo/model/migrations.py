"""Files of earlier formats, brought up to the current one. Readers know only that."""

from typing import Any

import numpy as np

from kernevo.kernels import Input, parse_kernel
from kernevo.kernels.inputs import Metric, View
from kernevo.kernels.string_inputs import string_features
from kernevo.kernels.views import Scaled
from kernevo.model.archive import Archive
from kernevo.model.map_records import learned_inputs


def migrate_model(archive: Archive) -> None:
    if archive.manifest["format_version"] < 3:
        _number_the_maps(archive)


def _number_the_maps(archive: Archive) -> None:
    """Up to format 2 the maps were "embeddings", each with a record of its input."""
    manifest = archive.manifest
    formulas = [manifest["origin"]["kernel"], *(member["kernel"] for member in manifest["members"])]
    records = manifest["embeddings"]
    places = {_described_by_record(record): place for place, record in enumerate(records)}
    for k, space in enumerate(learned_inputs(map(parse_kernel, formulas))):
        place = places[_described(space)]
        for name in ("centre", "projection", "warped", "knots", "heights", "ids", "counts"):
            archive.renamed[f"maps/{k}/{name}"] = f"embeddings/{place}/{'bent' if name == 'warped' else name}"
        archive.added[f"maps/{k}/fills_gaps"] = np.array("features" in records[place])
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


def migrated_checkpoint(manifest: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint of format 1 or 2 names no search, and so can only seed one."""
    if manifest["format_version"] >= 3:
        return manifest
    return {"rows": None, "probe": None, "inherited": []} | manifest | {"search": None}
