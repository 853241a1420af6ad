"""Stores the inputs' learned maps in a model file, in the order in which the formulas first name them."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from kernevo.data.features import Features
from kernevo.kernels import Input, Kernel, Map
from kernevo.kernels.string_inputs import string_features
from kernevo.model.archive import Archive, require


def learned_inputs(kernels: Iterable[Kernel]) -> list[Input]:
    return list(dict.fromkeys(space for kernel in kernels for space in kernel.unlearned))


def map_arrays(spaces: list[Input], maps: Mapping[Input, Map]) -> dict[str, np.ndarray]:
    return {
        f"maps/{k}/{name}": np.asarray(getattr(maps[space], name))
        for k, space in enumerate(spaces)
        for name in _field_names(space)
    }


def read_maps(archive: Archive, spaces: list[Input], support: Features) -> dict[Input, Map]:
    maps = {}
    for k, space in enumerate(spaces):
        assert space.map_type
        arrays = {name: archive.any_array(f"maps/{k}/{name}") for name in _field_names(space)}
        maps[space] = space.map_type(**{name: each if each.ndim else each.item() for name, each in arrays.items()})
        # The features of strings are counted when they are first worked out, so that a model opens without RDKit.
        width = space.select(support[:0]).shape[1] if not string_features([space]) else None
        require(maps[space].is_sound(width), "a learned map is invalid")
    return maps


def _field_names(space: Input) -> list[str]:
    map_type: Any = space.map_type
    return [option.name for option in fields(map_type)]
