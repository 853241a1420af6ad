"""The kernel cache: Gram rows are made when the solver first reads them, and kept while there is room."""

from typing import NamedTuple

import numpy as np

from kernevo.compiling import inlined, subroutine
from kernevo.native import lanes
from kernevo.native.lanes import FLOAT_BYTES, Address, address_of, float_at, int_at
from kernevo.native.rows import Machine, fill_row

# Row numbers are all int64, and no literals: numba would compile every callee again for each other type.
NO_ROW = np.int64(-1)


class KernelCache(NamedTuple):
    """The Gram rows made so far, and what it takes to make more.

    With room for all n rows, row i has slot i and threads may share the cache. With less, rows are evicted by the clock
    algorithm, which approximates LIBSVM's "least recently used".
    """

    machine: Machine
    scratch: Address  # the machine's registers
    rows: Address  # float32 (capacity, width)
    slots: np.ndarray  # (n,): each row's slot plus one, or 0
    owners: np.ndarray  # (capacity,): each slot's row, or −1
    recent: np.ndarray  # (capacity + 1,): whether each slot was read since the clock hand passed it; then the hand
    stop: Address  # an int32 flag that holds DEADLINE or STOPPED once set
    shrunk_gram: Address  # float32 (max_active, max_active): room for the Gram matrix of a shrunk problem
    max_active: int  # the most rows in a shrunk problem
    ridge: Address  # float32 (n,): what each row adds to its diagonal entry


@inlined
def _claim_slot(cache: KernelCache, i: int, keep: int) -> int:
    """Gives row i the next slot that was not read lately and is not row `keep`'s, and evicts that slot's row."""
    capacity = cache.owners.size
    slot = cache.recent[capacity]
    while cache.recent[slot] or (keep >= 0 and cache.owners[slot] == keep):
        cache.recent[slot] = 0
        slot = (slot + 1) % capacity
    cache.recent[capacity] = (slot + 1) % capacity
    if cache.owners[slot] >= 0:
        cache.slots[cache.owners[slot]] = 0
    cache.owners[slot] = i
    return slot


@subroutine
def gram_row(cache: KernelCache, i: int, keep: int) -> Address:
    """Row i of the Gram matrix with its ridge, or 0 if it is not finite. Row `keep` is not evicted to make room."""
    slots = address_of(cache.slots)
    row_bytes = FLOAT_BYTES * cache.machine.width
    slot = int_at(slots, i) - 1
    if slot < 0:
        has_room_for_all = cache.owners.size >= cache.slots.size
        slot = i if has_room_for_all else _claim_slot(cache, i, keep)
        row = cache.rows + row_bytes * slot
        if not fill_row(cache.machine, cache.scratch, i, row):
            return 0
        lanes.set_float(row, i, float_at(row, i) + float_at(cache.ridge, i))
        lanes.publish(slots, i, slot + 1)
    cache.recent[slot] = 1
    return int(cache.rows + row_bytes * slot)
