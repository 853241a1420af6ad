"""Aligned memory for the compiled loops. Large blocks are reused, because fresh pages cost more than filling them."""

import ctypes
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from kernevo.native.lanes import CACHE_LINE_BYTES, FLOAT_BYTES, WIDTH, Address
from kernevo.runtime.forks import fork_safe_lock

_FEWEST_KEPT_BYTES = 2**17  # the allocator reuses smaller blocks by itself
_MOST_IDLE_BYTES = 256 * 2**20  # what the process may hold on to between solves
_MOST_IDLE_BLOCKS = 32  # every loan looks through them all
_LIKE_SIZES = 8  # times, by which a block may be larger than its loan
_idle: list[np.ndarray] = []  # oldest first
_keepers: list[int] = []  # the bytes of each `keeping_blocks` under way
_lock = fork_safe_lock()


def padded(count: int) -> int:
    """`count`, rounded up to whole vectors."""
    return (count + WIDTH - 1) // WIDTH * WIDTH


def address(array: np.ndarray) -> Address:
    """Where the array's data starts. The caller must keep the array alive."""
    if array.flags.c_contiguous and array.flags.writeable and array.size:  # this way is twice as fast
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    return array.ctypes.data


def record(dtype: np.dtype, **fields: float) -> np.ndarray:
    """One record for the compiled loops. Every field must be given."""
    return np.array(tuple(map(fields.__getitem__, dtype.names or ())), dtype)


def aligned(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """Zeros that start on a cache line. Pages that are never touched take no memory."""
    raw = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, raw, -address(raw) % CACHE_LINE_BYTES)


def unfilled(count: int) -> np.ndarray:
    """Room for so many float32 values, from the start of a cache line."""
    raw = np.empty(count + WIDTH, np.float32)
    return np.ndarray(count, np.float32, raw, -address(raw) % CACHE_LINE_BYTES)


def pad(values: np.ndarray, dtype: type = np.float32, centre: np.ndarray | None = None) -> np.ndarray:
    """An aligned copy of `values`, less any `centre`, with shape (..., padded(n)) for (..., n).

    The last value fills the padding, so that the loops see a real row there.
    """
    count = values.shape[-1]
    filled = aligned(*values.shape[:-1], padded(count), dtype=dtype)
    with np.errstate(over="ignore"):
        if centre is None:
            filled[..., :count] = values
        else:  # subtracted before rounding, and with no copy in between
            np.subtract(values, centre, out=filled[..., :count], casting="same_kind")
    filled[..., count:] = filled[..., count - 1 : count]
    return filled


def with_padding(values: np.ndarray) -> np.ndarray:
    """A float32 copy whose last axis is filled with zeros to whole vectors."""
    filled = np.zeros((*values.shape[:-1], padded(values.shape[-1])), np.float32)
    filled[..., : values.shape[-1]] = values
    return filled


def in_blocks(columns: np.ndarray, size: int, centres: np.ndarray) -> np.ndarray:
    """Regroups (n_columns, n_rows), less the centres, as float32 of shape (n_blocks, n_columns, size).

    The last row fills the padding.
    """
    n_columns, n_rows = columns.shape
    n_full, rest = divmod(n_rows, size)
    blocks = unfilled((n_full + 1) * n_columns * size).reshape(n_full + 1, n_columns, size)
    centred = np.subtract(columns, centres, out=np.empty(columns.shape, np.float32), casting="same_kind")
    blocks[:n_full] = centred[:, : n_full * size].reshape(n_columns, n_full, size).transpose(1, 0, 2)
    blocks[n_full, :, :rest] = centred[:, n_full * size :]
    blocks[n_full, :, rest:] = centred[:, -1:]
    return blocks


@contextmanager
def borrowed(size: int) -> Iterator[np.ndarray]:
    """Lends at least `size` aligned bytes, with arbitrary contents, for the length of the `with` block.

    After an exception, such as a second Ctrl-C, a thread may still be writing to them, so they are not lent again.
    """
    if size < _FEWEST_KEPT_BYTES:
        yield unfilled(size // FLOAT_BYTES + 1)
        return
    block = take_block(size)
    yield block
    with _lock:
        _idle.append(block)
        _drop_excess()


def take_block(size: int) -> np.ndarray:
    """The smallest idle block of a fitting size. A new block takes the place of the idle ones that are a bit small."""
    with _lock:
        fitting = [k for k, block in enumerate(_idle) if size <= block.size <= _LIKE_SIZES * size]
        if fitting:
            return _idle.pop(min(fitting, key=lambda k: _idle[k].size))
        _idle[:] = [block for block in _idle if not size < _LIKE_SIZES * block.size < _LIKE_SIZES * size]
        return aligned(size, dtype=np.uint8)


def offer_block(block: np.ndarray) -> None:
    """Only `keeping_blocks` keeps it. This takes no lock, so the garbage collector may call it at any moment."""
    if _keepers:
        _idle.append(block)


@contextmanager
def keeping_blocks(most_bytes: int) -> Iterator[None]:
    """A context for many solves in a row, in which idle blocks are kept up to this larger total."""
    _keepers.append(most_bytes)
    try:
        yield
    finally:
        with _lock:
            _keepers.remove(most_bytes)
            _drop_excess()


def _drop_excess() -> None:
    most_bytes = max([_MOST_IDLE_BYTES, *_keepers])
    _idle[:] = [block for block in _idle[-_MOST_IDLE_BLOCKS:] if block.size <= most_bytes]
    while sum(block.size for block in _idle) > most_bytes:
        _idle.pop(0)


class Allowance:
    """Bytes that caches may still take. It is first come, first served: what is cached never changes a result."""

    def __init__(self, size: int) -> None:
        self._left = size
        self._lock = threading.Lock()

    def take(self, size: int) -> bool:
        """Reserves `size` bytes for good. Returns False, and reserves nothing, if fewer are left."""
        with self._lock:
            if size > self._left:
                return False
            self._left -= size
            return True
