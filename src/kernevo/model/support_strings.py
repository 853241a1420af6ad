"""In a model file: the support vectors' cells, in each column of strings that a kernel looks at."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from kernevo import limits
from kernevo.data.features import Block, Features
from kernevo.kernels import Input
from kernevo.kernels.string_inputs import string_features
from kernevo.model.archive import Archive, require

_ERRORS = "surrogatepass"  # Python's strings may hold half of a pair


def _blocks(support: Features, spaces: Sequence[Input]) -> set[Block]:
    return {support.blocks.of_strings(space.columns[0], space.feature_map.kind) for space in string_features(spaces)}


def string_arrays(support: Features, spaces: Sequence[Input]) -> dict[str, np.ndarray]:
    arrays = {}
    for block in sorted(_blocks(support, spaces), key=lambda block: block.name):
        assert support.strings is not None
        cells = support.strings[:, block.string_place]
        text = "".join(cells).encode(errors=_ERRORS)
        arrays[f"support/strings/{block.string_place}/text"] = np.frombuffer(text, np.uint8)
        arrays[f"support/strings/{block.string_place}/lengths"] = np.array([len(cell) for cell in cells], np.int64)
    return arrays


def with_strings(archive: Archive, support: Features, spaces: Sequence[Input]) -> Features:
    """The cells of any other column of strings are left empty."""
    if not support.blocks.string_names:
        return support
    strings = np.full((len(support), len(support.blocks.string_names)), "", object)
    for block in _blocks(support, spaces):
        folder = f"support/strings/{block.string_place}"
        text = archive.array(f"{folder}/text", np.uint8, None).tobytes().decode(errors=_ERRORS)
        lengths = archive.array(f"{folder}/lengths", int, len(support))
        # A molecule's usual spelling may be longer than the one that was read.
        are_in_range = ((lengths >= 0) & (lengths <= 2 * limits.STRING_LENGTHS[block.type])).all()
        require(are_in_range and lengths.sum() == len(text), "the support vectors' strings are invalid")
        strings[:, block.string_place] = [text[start:end] for start, end in pairwise(np.r_[0, np.cumsum(lengths)])]
    return replace(support, strings=strings)
