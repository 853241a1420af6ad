"""The kernel cache: Gram rows are made when the solver first reads them, and kept while there is room."""

import numpy as np

from kernevo.native import lanes
from kernevo.native.lanes import Address, Record, float_at, int_at, ints, offset
from kernevo.native.rows import fill_wanted, machine_at
from kernevo.native.short_rows import Row, plain_row, row_at, shorten
from kernevo.runtime.compiling import inlined, subroutine

NO_ROW = lanes.variable(-1)
_BEING_MADE = -1  # among the slots. Another thread that wants the row waits for it

#: The Gram rows made so far, and what it takes to make more. Fields are counts, or addresses.
#:
#: With room for all rows, threads may share the cache. They fill it from the start, so pages that it does not need are
#: never touched. With less, rows are evicted by the clock algorithm, which approximates LIBSVM's "least recently used".
KERNEL_CACHE = np.dtype(
    [
        ("machine", "i8"),
        ("n_rows", "i8"),
        ("width", "i8"),  # the same, in whole vectors
        ("capacity", "i8"),
        ("rows", "i8"),  # float32 or int16 (capacity, width)
        ("row_bytes", "i8"),
        ("unrounded", "i8"),  # for int16 rows, float32 (TILE, width) in which this thread makes them; or else 0
        ("scales", "i8"),  # float32 (n_rows, 2): those of `short_rows.py`, or zeros
        ("wanted_slots", "i8"),  # int32 (TILE,): those of the rows that this thread is making
        ("slots", "i8"),  # int32 (n_rows,): each row's slot plus one, or 0
        ("owners", "i8"),  # int32 (capacity,): each slot's row plus one, or 0. With room for all, each row's slot
        ("recent", "i8"),  # int32 (capacity,): whether each slot was read since the clock hand passed it
        ("hand", "i8"),
        ("filled", "i8"),  # an int32: how many slots are taken, with room for all
        ("guesses_rows", "i8"),  # whether to make the likely next rows with each, so that they share the reading
        ("stop", "i8"),  # an int32 flag that holds DEADLINE or STOPPED once set
        ("shrunk_gram", "i8"),  # float32 (max_active, max_active): room for the Gram matrix of a shrunk problem
        ("max_active", "i8"),  # the most rows in a shrunk problem
        ("ridge", "i8"),  # float32 (n_rows,): what each row adds to its diagonal entry
    ]
)
cache_at = lanes.record_reader(KERNEL_CACHE)


@inlined
def _claim_slot(cache: Record, i: int, keep: int) -> int:
    """Gives row i the next slot that was not read lately and is not row `keep`'s, and evicts that slot's row."""
    owners = ints(cache.owners)
    recent = ints(cache.recent)
    while True:
        slot = cache.hand
        cache.hand = slot + 1 if slot + 1 < cache.capacity else 0
        if not recent[slot] and (keep < 0 or owners[slot] != keep + 1):
            break
        recent[slot] = 0
    if owners[slot]:
        ints(cache.slots)[owners[slot] - 1] = 0
    owners[slot] = i + 1
    recent[slot] = 1
    return slot


@inlined
def _own_slot(cache: Record, i: int) -> int:
    """The next free slot. A row that was not finite keeps the one that it had, however often it is asked for."""
    owned = ints(cache.owners)
    if not owned[i]:
        owned[i] = lanes.take_number(cache.filled) + 1
    return int_at(cache.owners, i) - 1


@inlined
def _address_of_slot(cache: Record, slot: int) -> Address:
    return cache.rows + cache.row_bytes * slot


@subroutine
def want(cache: Record, i: int, keep: int) -> None:
    """Adds row i to those that `make_wanted` will make, unless a thread has taken it on. Row `keep` is not evicted."""
    if not lanes.claim(cache.slots, i, _BEING_MADE):
        return
    machine = machine_at(cache.machine, 0)
    place = machine.n_wanted
    slot = _own_slot(cache, i) if cache.capacity == cache.n_rows else _claim_slot(cache, i, keep)
    ints(machine.wanted)[place] = i
    ints(cache.wanted_slots)[place] = slot
    target = offset(cache.unrounded, place * cache.width) if cache.unrounded else _address_of_slot(cache, slot)
    lanes.addresses(machine.targets)[place] = target
    machine.n_wanted += 1


@subroutine
def make_wanted(cache: Record) -> bool:
    """Makes those rows, with their ridge. Returns False, and keeps none of them, if one is not finite."""
    machine = machine_at(cache.machine, 0)
    is_finite = not machine.n_wanted or fill_wanted(machine)
    for place in range(machine.n_wanted):
        i = int_at(machine.wanted, place)
        slot = int_at(cache.wanted_slots, place)
        row = lanes.addresses(machine.targets)[place]
        lanes.set_float(row, i, float_at(row, i) + float_at(cache.ridge, i))
        if cache.unrounded:
            shorten(row, cache.width, _address_of_slot(cache, slot), cache.scales, i)
        lanes.publish(cache.slots, i, slot + 1 if is_finite else 0)
    machine.n_wanted = 0
    return is_finite


@subroutine
def gram_row(cache: Record, i: int, keep: int) -> Row:
    """Row i of the Gram matrix with its ridge, at the address 0 if it is not finite. Row `keep` is not evicted."""
    slot = int_at(cache.slots, i) - 1
    while slot < 0:
        want(cache, i, keep)
        if not make_wanted(cache):
            return plain_row(0)
        slot = int_at(cache.slots, i) - 1
    if cache.capacity < cache.n_rows:
        ints(cache.recent)[slot] = 1
    return row_at(_address_of_slot(cache, slot), cache.scales, i)
