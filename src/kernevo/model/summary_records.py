"""Stores in a model file the summaries that reasons, intervals, drift, forecasts and compression need."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from kernevo.data.timetable import Timetable
from kernevo.model.archive import Archive, require
from kernevo.model.conformal import ClassSets, Intervals, Scores, Zeros
from kernevo.model.difficulty import Curve, Difficulty, Effect, Growth, LevelSteps
from kernevo.model.fitted import Model
from kernevo.model.head_records import head_record, value_head
from kernevo.model.series import Series
from kernevo.model.summaries import Compression, Importances, Movement
from kernevo.tables.encoding.contents import Contents
from kernevo.tables.encoding.distributions import Distribution, Distributions, summarised_names

_OF_EACH_SERIES = ("ends", "sizes", "spreads")


def summary_records(model: Model) -> dict[str, Any]:
    expansion = model.expansion
    records: dict[str, Any] = {
        "numbers_support": expansion.row_numbers is not None,
        "background": None if expansion.background is None else expansion.background.tolist(),
        "distributions": None,
        "conformal": None,
        "compression": None,
        "timetable": None if model.series is None else vars(model.series.timetable),
    }
    if model.distributions is not None:
        records["distributions"] = [
            vars(each) | {"contents": each.contents and vars(each.contents)} for each in model.distributions
        ]
    if conformal := model.conformal:
        records["conformal"] = {"rows": conformal.scores.n_rows}
        if isinstance(conformal, ClassSets):
            records["conformal"]["rows_by_class"] = [own.n_rows if own else 0 for own in conformal.by_class]
        else:
            records["conformal"] |= {
                "difficulty": asdict(conformal.difficulty),
                "scale": head_record(conformal.scale),
                "may_be_negative": conformal.may_be_negative,
                "softness": conformal.softness,
                "zeros": conformal.zeros and vars(conformal.zeros),
                "are_whole": conformal.are_whole,
                "sides": conformal.sides,
            }
    if compression := model.compression:
        records["compression"] = {
            "support_vectors": compression.support_vectors,
            "movement": vars(compression.movement),
        }
    return records


def summary_arrays(model: Model) -> dict[str, np.ndarray]:
    arrays = {}
    if model.expansion.row_numbers is not None:
        arrays["support/numbers"] = model.expansion.row_numbers.astype(np.int64)
    if model.conformal:
        arrays["conformal/scores"] = model.conformal.scores.quantiles
    if isinstance(model.conformal, ClassSets):
        by_class = enumerate(model.conformal.by_class)
        arrays |= {f"conformal/classes/{code}": own.quantiles for code, own in by_class if own}
    if model.series is not None:
        arrays |= {f"series/{name}": getattr(model.series, name) for name in ("names", "lives", *_OF_EACH_SERIES)}
    if model.compression:
        arrays["compression/importances"] = np.array(list(vars(model.compression.importances).values()))
    return arrays


def with_stored_summaries(archive: Archive, model: Model) -> Model:
    manifest = archive.manifest
    expansion = model.expansion
    if manifest["numbers_support"]:
        expansion = replace(expansion, row_numbers=archive.array("support/numbers", int, len(expansion.support)))
    if places := manifest["background"]:
        require(all(type(place) is int and 0 <= place < len(expansion.support) for place in places), "a row is absent")
        expansion = replace(expansion, background=np.array(places))
    return replace(
        model,
        expansion=expansion,
        distributions=_distributions(manifest["distributions"], model) if manifest["distributions"] else None,
        conformal=_conformal(archive, model) if manifest["conformal"] else None,
        compression=_compression(archive, model) if manifest["compression"] else None,
        series=_series(archive, model) if manifest["timetable"] else None,
    )


def _numbers(values: Any, count: int | None = None) -> tuple[float, ...]:
    numbers = tuple(map(float, values))
    require(all(map(math.isfinite, numbers)) and count in (None, len(numbers)), "a list of numbers is invalid")
    return numbers


def _is_sorted(values: Any) -> bool:
    return bool((np.diff(values) >= 0).all())


def _distributions(records: list[Mapping[str, Any]], model: Model) -> Distributions:
    levels = model.encoder.levels
    n_measured = len(summarised_names(model.schema)) - len(levels)
    widths = [len(record["cuts"]) + 2 for record in records[:n_measured]] + [len(each.kept) + 1 for each in levels]
    require(len(widths) == n_measured + len(levels), "a distribution is absent")
    distributions = tuple(
        Distribution(_numbers(record["counts"], width), _numbers(record["cuts"]), _contents(record["contents"]))
        for record, width in zip(records, widths, strict=True)
    )
    for each in distributions:
        require(min(each.counts) >= 0 and sum(each.counts) and _is_sorted(each.cuts), "a distribution is invalid")
    names = [name for name, each in zip(summarised_names(model.schema), distributions, strict=True) if each.contents]
    require(set(names) <= set(model.schema.strings), "a distribution is invalid")
    return distributions


def _contents(record: Mapping[str, Any] | None) -> Contents | None:
    if record is None:
        return None
    contents = Contents(tuple(map(int, record["ids"])), tuple(map(int, record["counts"])), int(record["n_cells"]))
    are_counts = all(0 <= count <= contents.n_cells for count in contents.counts)
    require(are_counts and len(contents.counts) == len(contents.ids), "a column's contents are invalid")
    return contents


def _conformal(archive: Archive, model: Model) -> ClassSets | Intervals:
    record = archive.manifest["conformal"]
    scores = _scores(archive, "conformal/scores", record["rows"])
    if model.head.n_classes:
        counts = record["rows_by_class"]
        require(len(counts) in (0, model.head.n_classes), "a class has no scores")
        by_class = (
            _scores(archive, f"conformal/classes/{k}", count) if count else None for k, count in enumerate(counts)
        )
        return ClassSets(scores, tuple(by_class))
    stored = record["difficulty"]
    (typical,) = _numbers([stored["typical"]])
    growth = _numbers(stored["growth"][name] for name in ("longest", "rate", "power"))
    require(typical > 0 and min(growth) >= 0, "the difficulty is invalid")
    difficulty = Difficulty(typical, tuple(_effect(effect, model) for effect in stored["effects"]), Growth(*growth))
    softness = None if record["softness"] is None else _numbers([record["softness"]])[0]
    zeros = None
    if record["zeros"]:
        predictions = _numbers(record["zeros"]["predictions"])
        require(predictions and _is_sorted(predictions), "the shares of zeros are invalid")
        zeros = Zeros(predictions, _numbers(record["zeros"]["shares"], len(predictions)))
    scale = value_head(record["scale"])
    below, above = _numbers(record["sides"], 2)
    require(min(below, above) > 0, "the intervals' sides are invalid")
    return Intervals(
        scores,
        difficulty,
        scale,
        bool(record["may_be_negative"]),
        softness,
        zeros,
        bool(record["are_whole"]),
        (below, above),
    )


def _scores(archive: Archive, name: str, n_rows: int) -> Scores:
    scores = Scores(archive.array(name, float, None), n_rows)
    require(type(n_rows) is int and n_rows > 0 and len(scores.quantiles), "the scores are invalid")
    require(_is_sorted(scores.quantiles), "the scores are out of order")
    return scores


def _effect(record: Mapping[str, Any], model: Model) -> Effect:
    schema = model.schema
    effect: Effect
    if "column" in record:
        require(record["column"] in schema.categories, "a column is unknown")
        effect = LevelSteps(record["column"], tuple(map(str, record["levels"])))
    else:
        effect = Curve(record["place"], _numbers(record["knots"]))
        if effect.place is not None:
            is_known = type(effect.place) is int and 0 <= effect.place < len(schema.numeric + schema.strings)
            require(is_known, "a column is out of range")
        require(effect.knots and _is_sorted(effect.knots), "a curve is invalid")
    return replace(effect, heights=_numbers(record["heights"], effect.width))


def _series(archive: Archive, model: Model) -> Series:
    record = archive.manifest["timetable"]
    timetable = Timetable(_numbers([record["step"]])[0], int(record["months"]), _numbers(record["slots"]))
    require(timetable.step > 0 and timetable.months >= 0 and _is_sorted(timetable.slots), "the timetable is invalid")
    counts = [len(levels.codes) for levels in model.encoder.levels if levels.column in model.schema.series]
    names = archive.array("series/names", int, None, len(counts))
    ends, sizes, spreads = (archive.array(f"series/{name}", float, len(names)) for name in _OF_EACH_SERIES)
    require(len(names) and ((names >= 0) & (names < counts)).all(), "a series' name is unknown")
    require(sizes.min() >= 0 and sizes.any() and spreads.min() > 0, "a series' scale is invalid")
    return Series(names, ends, timetable, sizes, spreads, archive.array("series/lives", float, len(names), 2))


def _compression(archive: Archive, model: Model) -> Compression:
    record = archive.manifest["compression"]
    movement = record["movement"]
    mean, largest = _numbers([movement["mean"], movement["largest"]])
    changed = float(movement["changed"]) if model.head.n_classes else None
    importances = Importances(*archive.array("compression/importances", float, 3, model.schema.width))
    return Compression(int(record["support_vectors"]), Movement(mean, largest, changed), importances)
