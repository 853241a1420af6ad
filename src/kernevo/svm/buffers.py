"""Aligned memory for the compiled loops. Large blocks are reused, because fresh pages cost more than filling them."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from kernevo.forks import fork_safe_lock
from kernevo.svm.native.lanes import WIDTH

_KEPT_BYTES = 256 * 2**20
_idle: list[np.ndarray] = []
_lock = fork_safe_lock()


def padded(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


def address(array: np.ndarray) -> int:
    return int(array.__array_interface__["data"][0])


def aligned(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """Zeros that start on a cache line. Pages that are never touched take no memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-address(raw) % 64 :][:size].view(dtype).reshape(shape)


def pad(values: np.ndarray, dtype: type = np.float32, less: np.ndarray | None = None) -> np.ndarray:
    """An aligned copy whose last axis is filled to whole lanes with its last value, so that padding is a real row."""
    count = values.shape[-1]
    filled = aligned(*values.shape[:-1], padded(count), dtype=dtype)
    with np.errstate(over="ignore"):
        if less is None:
            filled[..., :count] = values
        else:  # subtracted before rounding, and with no copy in between
            np.subtract(values, less, out=filled[..., :count], casting="same_kind")
    filled[..., count:] = filled[..., count - 1 : count]
    return filled


def in_blocks(columns: np.ndarray, size: int) -> np.ndarray:
    """Indexed by block of rows, column, and row within the block."""
    whole, rest = divmod(columns.shape[1], size)
    blocks = aligned(whole + 1, len(columns), size)
    blocks[:whole] = columns[:, : whole * size].reshape(len(columns), whole, size).transpose(1, 0, 2)
    blocks[whole, :, :rest] = columns[:, whole * size :]
    return blocks


@contextmanager
def borrowed(size: int) -> Iterator[int]:
    """The address of `size` bytes with arbitrary contents."""
    with _lock:
        fitting = [k for k, block in enumerate(_idle) if block.size >= size]
        block = _idle.pop(min(fitting, key=lambda k: _idle[k].size)) if fitting else aligned(size, dtype=np.uint8)
    try:
        yield address(block)
    finally:
        with _lock:
            if block.size <= _KEPT_BYTES:
                _idle.append(block)
            while len(_idle) > 64 or sum(kept.size for kept in _idle) > _KEPT_BYTES:
                _idle.pop(0)


class Allowance:
    """Bytes that caches may still take. It is first come, first served: what is cached never changes a result."""

    def __init__(self, size: int) -> None:
        self._left = size
        self._lock = threading.Lock()

    def take(self, size: int) -> bool:
        with self._lock:
            granted = size <= self._left
            self._left -= size * granted
        return granted
