"""Rows of a Gram matrix, by a small register machine, so that a new formula needs no new machine code.

A register is the address of a float32 row. A program first fills one register for each of its leaves, the sums
over columns, and then runs its instructions, each a single vectorised pass. A long row is made a window at a time, so
that the registers stay in the processor's first cache. Up to `TILE` rows are made together, since reading the columns
takes longer than the arithmetic on them.

Throughout, `i` is the Gram row being made, x is a value of data row i, z one of another data row, and `t` runs along
the Gram row.
"""

import numpy as np

from kernevo.native import elementary, lanes, tiles
from kernevo.native.lanes import (
    WIDTH,
    Address,
    Record,
    absolute,
    addresses,
    at_least,
    at_most,
    float_at,
    int_at,
    load,
    offset,
    splat,
    splat_at,
    store,
)
from kernevo.native.tiles import TILE
from kernevo.runtime.compiling import compiled_loop, inlined, subroutine

#: With u = p·a + q and v = r·b + s, an instruction writes f(u) or f(u, v) to register `out`.
INSTRUCTION = np.dtype(
    [("op", "i4"), ("out", "i4"), ("a", "i4"), ("b", "i4"), ("p", "f4"), ("q", "f4"), ("r", "f4"), ("s", "f4")]
)

# The operations.
COPY = 0  # u
ADD = 1
MULTIPLY = 2
DIVIDE = 3
RATIO = 4  # u / v, or 1 where v is 0
EXP = 5
SQRT = 6  # √max(u, 0)
ABS = 7
TANH = 8
LOG = 9
SIN = 10
COS = 11
SQUARE_TIMES = 12  # u²·v, of which whole powers are made
POWER = 13  # uʳ
GAUSS = 14  # exp(r·u²)

#: A leaf's row i is left[i] + right + the sum over its dense, tabled, two-valued and sparse columns. Fields are counts,
#: or addresses of the arrays that `svm/leaf.py` describes, with 0 for one that is absent.
LEAF = np.dtype(
    [
        ("kind", "i8"),
        ("left", "i8"),
        ("right", "i8"),
        ("diagonal", "i8"),
        # Whole rows, kept for later kernels.
        ("memo", "i8"),
        ("memoised", "i8"),
        # Dense columns, and the instructions of a GENERAL summand.
        ("dense", "i8"),
        ("dense_inverse", "i8"),
        ("dense_weights", "i8"),
        ("dense_count", "i8"),
        ("body_start", "i8"),
        ("body_end", "i8"),
        # Few-valued columns.
        ("table", "i8"),
        ("table_places", "i8"),
        ("table_count", "i8"),
        # Two-valued columns.
        ("flags", "i8"),
        ("flag_weights", "i8"),
        # Each row's flags or sparse entries, as in a CSR matrix.
        ("row_starts", "i8"),
        ("row_columns", "i8"),
        ("row_values", "i8"),
        # Each column's sparse entries, as in a CSC matrix.
        ("column_starts", "i8"),
        ("column_rows", "i8"),
        ("column_values", "i8"),
    ]
)

# The kinds of leaf, by their summand: four that tiles have too, and two more.
DOT = tiles.DOT
SQUARED = tiles.SQUARED
MANHATTAN = tiles.MANHATTAN
MISMATCH = tiles.MISMATCH
DECAY = 10  # exp(−γ·|x − z|)
GENERAL = 11  # any, given as instructions

#: All but DECAY and GENERAL leaves keep their dense columns in blocks of so many rows: one for each of two tiles.
BLOCK = 2 * WIDTH

# Registers with a fixed role.
ZEROS = 0
X = 1  # one column's x, in every place
Z = 2  # that column
RESULT = 3  # the Gram row
FIRST_LEAF = 4  # the other leaves follow, and then the temporaries

_OVERFLOW_BITS = 0x7E000000  # the float32 of about 4e37, which leaves room for a sum of four


#: A program, with registers for one thread. It makes the values of a Gram row from `first_column` to `end_column`.
MACHINE = np.dtype(
    [
        ("leaves", "i8"),  # the address of LEAF records
        ("n_leaves", "i8"),
        ("code", "i8"),  # the address of INSTRUCTION records: the leaves' bodies, then the main program
        ("start", "i8"),  # where the main program starts and ends in the code
        ("end", "i8"),
        ("registers", "i8"),  # the address of each register's address
        ("leaf_rows", "i8"),  # the address of float32 of shape (n_leaves, TILE, window)
        ("own_values", "i8"),  # room for the wanted rows' values in one leaf: float32 of shape (n_columns + 1, TILE)
        ("first_column", "i8"),  # a multiple of BLOCK, as is the window
        ("end_column", "i8"),  # in whole vectors
        ("window", "i8"),
        ("stride", "i8"),  # the length of a whole Gram row, with its padding
        # The rows and the window that are being made.
        ("wanted", "i8"),  # the address of `TILE` int32 row numbers
        ("targets", "i8"),  # and that of the addresses at which to write them
        ("n_wanted", "i8"),
        ("first", "i8"),
        ("width", "i8"),
    ]
)

_instruction_at = lanes.record_reader(INSTRUCTION)
_leaf_at = lanes.record_reader(LEAF)
machine_at = lanes.record_reader(MACHINE)


@subroutine
def _execute(machine: Record, start: int, end: int) -> None:
    """Runs a stretch of the code. Each operation has its own loop, so that no pass has a branch in it."""
    registers = addresses(machine.registers)
    row = range(0, machine.width, WIDTH)
    for position in range(start, end):
        instruction = _instruction_at(machine.code, position)
        op = instruction.op
        out = registers[instruction.out]
        a = registers[instruction.a]
        b = registers[instruction.b]
        p = splat(instruction.p)
        q = splat(instruction.q)
        r = splat(instruction.r)
        s = splat(instruction.s)
        if op == COPY:
            for t in row:
                store(out, t, p * load(a, t) + q)
        elif op == ADD:
            for t in row:
                store(out, t, (p * load(a, t) + q) + (r * load(b, t) + s))
        elif op == MULTIPLY:
            for t in row:
                store(out, t, (p * load(a, t) + q) * (r * load(b, t) + s))
        elif op == DIVIDE:
            for t in row:
                store(out, t, (p * load(a, t) + q) / (r * load(b, t) + s))
        elif op == RATIO:
            for t in row:
                v = r * load(b, t) + s
                store(out, t, lanes.if_greater(absolute(v), splat(0.0), (p * load(a, t) + q) / v, splat(1.0)))
        elif op == EXP:
            for t in row:
                store(out, t, elementary.exp(p * load(a, t) + q))
        elif op == GAUSS:
            for t in row:
                u = p * load(a, t) + q
                store(out, t, elementary.exp(r * u * u))
        elif op == SQRT:
            for t in row:
                store(out, t, lanes.square_root(at_least(p * load(a, t) + q, splat(0.0))))
        elif op == ABS:
            for t in row:
                store(out, t, absolute(p * load(a, t) + q))
        elif op == TANH:
            for t in row:
                store(out, t, elementary.tanh(p * load(a, t) + q))
        elif op == LOG:
            for t in row:
                store(out, t, elementary.log(p * load(a, t) + q))
        elif op == SQUARE_TIMES:
            for t in row:
                u = p * load(a, t) + q
                store(out, t, u * u * (r * load(b, t) + s))
        elif op == POWER:
            for t in row:
                store(out, t, elementary.exp(r * elementary.log(p * load(a, t) + q)))
        else:
            half_turns = 0.5 if op == COS else 0.0
            for t in row:
                store(out, t, elementary.sine(p * load(a, t) + q, half_turns))


@inlined
def _start_blocks(kind: int, is_alone: np.bool_, leaf: Record, count: int, out: Address, machine: Record) -> None:
    """Two tiles at a time, whose sums stay in registers while the block's columns stream past."""
    own = machine.own_values
    lefts = offset(own, count * TILE)
    for t in range(0, machine.width, BLOCK):
        z = offset(leaf.dense, (machine.first + t) * count)
        low = _both_sides(lefts, load(leaf.right, machine.first + t))
        high = _both_sides(lefts, load(leaf.right, min(machine.first + t + WIDTH, machine.stride - WIDTH)))
        for k in range(count):
            weight = splat_at(leaf.dense_weights, k) if kind == MISMATCH else splat(1.0)
            low = tiles.with_column(kind, low, offset(own, k * TILE), load(z, k * BLOCK), weight)
            high = tiles.with_column(kind, high, offset(own, k * TILE), load(z, k * BLOCK + WIDTH), weight)
        if is_alone:  # the compiler then drops all work on the other rows
            store(out, t, low[0])
            store(out, t + WIDTH, high[0])
        else:
            tiles.store_tile(offset(out, t), machine.window, low)
            tiles.store_tile(offset(out, t + WIDTH), machine.window, high)


@inlined
def _both_sides(lefts: Address, right: lanes.Floats) -> tiles.Tile:
    return (
        splat_at(lefts, 0) + right,
        splat_at(lefts, 1) + right,
        splat_at(lefts, 2) + right,
        splat_at(lefts, 3) + right,
    )


@subroutine
def _start_rows(leaf: Record, out: Address, machine: Record) -> None:
    """Starts the leaf's row for each of the machine's `wanted`, a window apart, unless they are all in its memo.

    They get `left`, `right` and any dense columns that are kept in blocks. Each of those is read once for all rows.
    """
    count = 0 if leaf.kind >= DECAY else leaf.dense_count
    is_needed = False
    for place in range(TILE):
        i = int_at(machine.wanted, min(place, machine.n_wanted - 1))
        is_needed |= not (leaf.memo and int_at(leaf.memoised, i))
    if not is_needed:
        return
    own = lanes.floats(machine.own_values)
    for place in range(TILE):
        i = int_at(machine.wanted, min(place, machine.n_wanted - 1))
        row_i = offset(leaf.dense, (i & -BLOCK) * count + (i & (BLOCK - 1)))
        for k in range(count):
            own[k * TILE + place] = float_at(row_i, k * BLOCK)
        own[count * TILE + place] = float_at(leaf.left, i)
    if machine.n_wanted == 1:  # with this and the kind constants, each call becomes a loop with no branch in it
        _start_by_kind(np.bool_(True), leaf, count, out, machine)
    else:
        _start_by_kind(np.bool_(False), leaf, count, out, machine)


@inlined
def _start_by_kind(is_alone: np.bool_, leaf: Record, count: int, out: Address, machine: Record) -> None:
    if leaf.kind == DOT:
        _start_blocks(DOT, is_alone, leaf, count, out, machine)
    elif leaf.kind == SQUARED:
        _start_blocks(SQUARED, is_alone, leaf, count, out, machine)
    elif leaf.kind == MISMATCH:
        _start_blocks(MISMATCH, is_alone, leaf, count, out, machine)
    else:
        _start_blocks(MANHATTAN, is_alone, leaf, count, out, machine)


@inlined
def _window(rows: Address, k: int, machine: Record) -> Address:
    """Where the machine's part of row k starts, in float32 of shape (n, stride)."""
    return offset(rows, machine.stride * k + machine.first)


@subroutine
def _add_dense(leaf: Record, i: int, out: Address, machine: Record) -> None:
    """Adds the dense columns that are not kept in blocks."""
    width = machine.width
    first = machine.first
    registers = addresses(machine.registers)
    if leaf.kind == GENERAL:
        for k in range(leaf.dense_count):
            registers[Z] = _window(leaf.dense, k, machine)
            x = splat_at(registers[Z], i - first)
            for t in range(0, width, WIDTH):
                store(registers[X], t, x)
            _execute(machine, leaf.body_start, leaf.body_end)  # its last step adds to `out`
    elif leaf.kind == DECAY:  # exp(−|u − v|) is the lesser of eᵘe⁻ᵛ and e⁻ᵘeᵛ
        for k in range(leaf.dense_count):
            exp_z = _window(leaf.dense, k, machine)
            exp_minus_z = _window(leaf.dense_inverse, k, machine)
            exp_x = splat_at(exp_z, i - first)
            exp_minus_x = splat_at(exp_minus_z, i - first)
            for t in range(0, width, WIDTH):
                store(out, t, load(out, t) + at_most(exp_x * load(exp_minus_z, t), exp_minus_x * load(exp_z, t)))


@inlined
def _flag_column(leaf: Record, entry: int, end: int, machine: Record) -> tuple[Address, lanes.Floats]:
    """The flags of an entry's column, and its weight. From `end` on, the last column stands in with a weight of 0."""
    column = int_at(leaf.row_columns, entry if entry < end else end - 1)
    flags = leaf.flags + column * machine.stride + machine.first
    weight = float_at(leaf.flag_weights, column) if entry < end else np.float32(0)
    return flags, splat(weight)


@subroutine
def _add_flags(leaf: Record, i: int, out: Address, machine: Record) -> None:
    """Adds the two-valued columns, four in a pass. Only those in which row i has the rarer value add anything."""
    end = int_at(leaf.row_starts, i + 1)
    for entry in range(int_at(leaf.row_starts, i), end, 4):
        flags_0, weight_0 = _flag_column(leaf, entry, end, machine)
        flags_1, weight_1 = _flag_column(leaf, entry + 1, end, machine)
        flags_2, weight_2 = _flag_column(leaf, entry + 2, end, machine)
        flags_3, weight_3 = _flag_column(leaf, entry + 3, end, machine)
        for t in range(0, machine.width, WIDTH):
            total = load(out, t)
            total = total + weight_0 * lanes.load_bytes(flags_0, t)
            total = total + weight_1 * lanes.load_bytes(flags_1, t)
            total = total + weight_2 * lanes.load_bytes(flags_2, t)
            total = total + weight_3 * lanes.load_bytes(flags_3, t)
            store(out, t, total)


@subroutine
def _add_sparse(leaf: Record, i: int, out: Address, machine: Record) -> None:
    """Corrects the sum wherever both rows have an entry. `left` and `right` gave each row's sum against zeros."""
    for entry in range(int_at(leaf.row_starts, i), int_at(leaf.row_starts, i + 1)):
        column = int_at(leaf.row_columns, entry)
        x = float_at(leaf.row_values, entry)
        weight = x if leaf.kind == DOT else np.float32(-2) * x
        for other_entry in range(int_at(leaf.column_starts, column), int_at(leaf.column_starts, column + 1)):
            j = int_at(leaf.column_rows, other_entry) - machine.first
            if not 0 <= j < machine.width:
                continue
            z = float_at(leaf.column_values, other_entry)
            correction = abs(x - z) - abs(x) - abs(z) if leaf.kind == MANHATTAN else weight * z
            lanes.set_float(out, j, float_at(out, j) + correction)


@subroutine
def _leaf_row(leaf: Record, i: int, out: Address, machine: Record) -> Address:
    """Finds the leaf's row i in its memo, or finishes the one that was started at `out`. Returns where it is.

    Two threads may both memoise a row: they write the same values.
    """
    width = machine.width
    memo = _window(leaf.memo, i, machine)
    if leaf.memo and int_at(leaf.memoised, i):
        return memo
    if leaf.flags:
        _add_flags(leaf, i, out, machine)
    for k in range(leaf.table_count):
        tabled = _window(leaf.table, int_at(leaf.table_places, k * machine.stride + i), machine)
        for t in range(0, width, WIDTH):
            store(out, t, load(out, t) + load(tabled, t))
    if leaf.row_values:
        _add_sparse(leaf, i, out, machine)
    if leaf.dense_count:
        _add_dense(leaf, i, out, machine)
    if (leaf.kind == SQUARED or leaf.kind == MANHATTAN) and 0 <= i - machine.first < width:
        lanes.set_float(out, i - machine.first, 0.0)  # a row's distance from itself, free of rounding
    if leaf.memo and machine.end_column - machine.first_column == machine.stride:
        for t in range(0, width, WIDTH):
            store(memo, t, load(out, t))
        if machine.first + width == machine.stride:
            lanes.publish(leaf.memoised, i, 1)
    return out


@subroutine
def _finish_window(machine: Record, out: Address) -> bool:
    """Runs the main program on the leaves' registers. Returns whether all the values are finite."""
    addresses(machine.registers)[RESULT] = offset(out, machine.first - machine.first_column)
    _execute(machine, machine.start, machine.end)
    largest_bits = lanes.splat_int(0)  # as integers, infinity and NaN are larger than every finite value
    for t in range(machine.first - machine.first_column, machine.first - machine.first_column + machine.width, WIDTH):
        largest_bits = lanes.max_int(largest_bits, lanes.bits_of(absolute(load(out, t))))
    return lanes.reduce_max_int(largest_bits) < _OVERFLOW_BITS


@inlined
def _move_to(machine: Record, first: int) -> None:
    machine.first = first
    machine.width = min(machine.window, machine.end_column - first)


@subroutine
def fill_wanted(machine: Record) -> bool:
    """Writes the machine's `wanted` rows of the Gram matrix. Returns whether all their values are finite."""
    registers = addresses(machine.registers)
    is_finite = True
    for first in range(machine.first_column, machine.end_column, machine.window):
        _move_to(machine, first)
        for k in range(machine.n_leaves):
            _start_rows(_leaf_at(machine.leaves, k), offset(machine.leaf_rows, k * TILE * machine.window), machine)
        for place in range(machine.n_wanted):
            i = int_at(machine.wanted, place)
            for k in range(machine.n_leaves):
                own = offset(machine.leaf_rows, (k * TILE + place) * machine.window)
                registers[FIRST_LEAF + k] = own  # where the body of a GENERAL leaf writes
                registers[FIRST_LEAF + k] = _leaf_row(_leaf_at(machine.leaves, k), i, own, machine)
            is_finite &= _finish_window(machine, addresses(machine.targets)[place])
    return is_finite


@subroutine
def fill_diagonal(machine: Record, out: Address) -> bool:
    """Writes the Gram matrix's diagonal at `out`. Returns whether all its values are finite."""
    is_finite = True
    for first in range(machine.first_column, machine.end_column, machine.window):
        _move_to(machine, first)
        for k in range(machine.n_leaves):
            addresses(machine.registers)[FIRST_LEAF + k] = offset(_leaf_at(machine.leaves, k).diagonal, first)
        is_finite &= _finish_window(machine, out)
    return is_finite


@compiled_loop
def fill_rows(machine_address: Address, wanted: np.ndarray, out: Address, row_bytes: int) -> None:
    """Writes the machine's part of each of the `wanted` Gram rows, from `out` on and `row_bytes` apart.

    If none is wanted, it writes the diagonal.
    """
    mode = lanes.flush_subnormals()
    machine = machine_at(machine_address, 0)
    if not wanted.size:
        fill_diagonal(machine, out)
    for start in range(0, wanted.size, TILE):
        machine.n_wanted = min(TILE, wanted.size - start)
        for place in range(machine.n_wanted):
            lanes.ints(machine.wanted)[place] = wanted[start + place]
            addresses(machine.targets)[place] = out + row_bytes * (start + place)
        fill_wanted(machine)
    lanes.set_float_mode(mode)
