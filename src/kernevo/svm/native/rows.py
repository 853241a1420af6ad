"""One row of a Gram matrix, by a small register machine, so that a new formula needs no new machine code.

A register is the address of a float32 row. A program first fills one register for each of its leaves, the sums
over columns, and then runs its instructions, each a single vectorised pass over a row that is still in cache.
"""

from typing import Any, NamedTuple

import numpy as np

from kernevo.compiling import compiled_loop, inlined, subroutine
from kernevo.svm.native import elementary, lanes
from kernevo.svm.native.lanes import WIDTH, absolute, at_least, at_most, index_at, load, real_at, splat, store

#: With u = p·a + q and v = r·b + s, an instruction writes f(u) or f(u, v) to register `out`.
INSTRUCTION = np.dtype([(name, "i4") for name in ("op", "out", "a", "b")] + [(name, "f4") for name in "pqrs"])
COPY, ADD, MULTIPLY, DIVIDE, RATIO, EXP, SQRT, ABS, TANH, LOG, SIN, COS, WHOLE_POWER, POWER, GAUSS = range(15)

#: A leaf's row i is left[i] + right + the sum over its dense, tabled, two-valued and sparse columns. Fields are
#: addresses (0 for a part that is absent) or counts. `memo` keeps whole rows for later kernels, if `memoised`.
LEAF = np.dtype(
    [
        (name, "i8")
        for name in (
            *("kind", "left", "right", "diagonal", "memo", "memoised"),
            *("dense", "dense_inverse", "dense_count", "body_start", "body_end"),
            *("table", "table_places", "table_count"),
            *("flags", "flag_weights", "row_starts", "row_columns"),
            *("row_values", "column_starts", "column_rows", "column_values"),
        )
    ]
)
DOT, SQUARED, MANHATTAN, DECAY, GENERAL = range(5)
BLOCK = 4 * WIDTH  # the first three kinds keep their dense columns in blocks of so many rows

#: Registers with a fixed role: zeros, one column's x and z, and the Gram row. The leaves' registers follow.
ZEROS, X, Z, RESULT, FIRST_LEAF = range(5)


class Machine(NamedTuple):
    leaves: np.ndarray
    code: np.ndarray  # the leaves' bodies, then the main program
    start: int
    registers: np.ndarray
    width: int


@subroutine
def _execute(code: np.ndarray, start: int, end: int, registers: np.ndarray, width: int) -> None:
    for position in range(start, end):
        step = code[position]
        op, out, a, b = step.op, registers[step.out], registers[step.a], registers[step.b]
        p, q, r, s = splat(step.p), splat(step.q), splat(step.r), splat(step.s)
        if op == COPY:
            for t in range(0, width, WIDTH):
                store(out, t, p * load(a, t) + q)
        elif op == ADD:
            for t in range(0, width, WIDTH):
                store(out, t, (p * load(a, t) + q) + (r * load(b, t) + s))
        elif op == MULTIPLY:
            for t in range(0, width, WIDTH):
                store(out, t, (p * load(a, t) + q) * (r * load(b, t) + s))
        elif op == DIVIDE:
            for t in range(0, width, WIDTH):
                store(out, t, (p * load(a, t) + q) / (r * load(b, t) + s))
        elif op == RATIO:
            for t in range(0, width, WIDTH):
                v = r * load(b, t) + s
                store(out, t, lanes.if_greater(absolute(v), splat(0.0), (p * load(a, t) + q) / v, splat(1.0)))
        elif op == EXP:
            for t in range(0, width, WIDTH):
                store(out, t, elementary.exp(p * load(a, t) + q))
        elif op == GAUSS:  # exp(r·u²)
            for t in range(0, width, WIDTH):
                u = p * load(a, t) + q
                store(out, t, elementary.exp(r * u * u))
        elif op == SQRT:
            for t in range(0, width, WIDTH):
                store(out, t, lanes.square_root(at_least(p * load(a, t) + q, splat(0.0))))
        elif op == ABS:
            for t in range(0, width, WIDTH):
                store(out, t, absolute(p * load(a, t) + q))
        elif op == TANH:
            for t in range(0, width, WIDTH):
                store(out, t, elementary.tanh(p * load(a, t) + q))
        elif op == LOG:
            for t in range(0, width, WIDTH):
                store(out, t, elementary.log(p * load(a, t) + q))
        elif op == WHOLE_POWER:
            exponent = int(step.r)
            for t in range(0, width, WIDTH):
                store(out, t, elementary.whole_power(p * load(a, t) + q, exponent))
        elif op == POWER:
            for t in range(0, width, WIDTH):
                store(out, t, elementary.exp(r * elementary.log(p * load(a, t) + q)))
        else:
            for t in range(0, width, WIDTH):
                store(out, t, elementary.sine(p * load(a, t) + q, 0.5 if op == COS else 0.0))


@inlined
def _term(kind: int, x: Any, z: Any) -> Any:
    if kind == DOT:
        return x * z
    return (x - z) * (x - z) if kind == SQUARED else absolute(x - z)


@inlined
def _add_blocks(kind: int, leaf: Any, i: int, out: int, width: int) -> None:
    """Each block of rows has its columns side by side: one stream through memory, with the sums in registers."""
    size, x = BLOCK * leaf.dense_count, leaf.dense + 4 * (i // BLOCK * BLOCK * leaf.dense_count + i % BLOCK)
    whole = width // BLOCK * BLOCK
    for t in range(0, whole, BLOCK):
        z = leaf.dense + 4 * t * leaf.dense_count
        a, b, c, d = load(out, t), load(out, t + WIDTH), load(out, t + 2 * WIDTH), load(out, t + 3 * WIDTH)
        for k in range(0, size, BLOCK):
            own = splat(real_at(x, k))
            a, b = a + _term(kind, own, load(z, k)), b + _term(kind, own, load(z, k + WIDTH))
            c, d = c + _term(kind, own, load(z, k + 2 * WIDTH)), d + _term(kind, own, load(z, k + 3 * WIDTH))
        store(out, t, a)
        store(out, t + WIDTH, b)
        store(out, t + 2 * WIDTH, c)
        store(out, t + 3 * WIDTH, d)
    for t in range(whole, width, WIDTH):
        z, a = leaf.dense + 4 * (whole * leaf.dense_count + t - whole), load(out, t)
        for k in range(0, size, BLOCK):
            a = a + _term(kind, splat(real_at(x, k)), load(z, k))
        store(out, t, a)


@subroutine
def _add_dense(leaf: Any, i: int, out: int, machine: Machine) -> None:
    width, registers = machine.width, machine.registers
    if leaf.kind == GENERAL:
        for k in range(leaf.dense_count):
            registers[Z] = leaf.dense + 4 * width * k
            x = splat(real_at(registers[Z], i))
            for t in range(0, width, WIDTH):
                store(registers[X], t, x)
            _execute(machine.code, leaf.body_start, leaf.body_end, registers, width)
    elif leaf.kind == DECAY:  # exp(−|u − v|) is the lesser of eᵘe⁻ᵛ and e⁻ᵘeᵛ
        for k in range(leaf.dense_count):
            up, down = leaf.dense + 4 * width * k, leaf.dense_inverse + 4 * width * k
            x_up, x_down = splat(real_at(up, i)), splat(real_at(down, i))
            for t in range(0, width, WIDTH):
                store(out, t, load(out, t) + at_most(x_up * load(down, t), x_down * load(up, t)))
    elif leaf.kind == DOT:
        _add_blocks(DOT, leaf, i, out, width)
    elif leaf.kind == SQUARED:
        _add_blocks(SQUARED, leaf, i, out, width)
    else:
        _add_blocks(MANHATTAN, leaf, i, out, width)


@inlined
def _flag_column(leaf: Any, entry: int, end: int, width: int) -> tuple[int, Any]:
    k = index_at(leaf.row_columns, min(entry, end - 1))
    return leaf.flags + k * width, splat(real_at(leaf.flag_weights, k) if entry < end else np.float32(0))


@subroutine
def _add_flags(leaf: Any, i: int, out: int, width: int) -> None:
    """Only the two-valued columns in which row i has the rarer value add anything."""
    end = index_at(leaf.row_starts, i + 1)
    for entry in range(index_at(leaf.row_starts, i), end, 4):
        a, wa = _flag_column(leaf, entry, end, width)
        b, wb = _flag_column(leaf, entry + 1, end, width)
        c, wc = _flag_column(leaf, entry + 2, end, width)
        d, wd = _flag_column(leaf, entry + 3, end, width)
        for t in range(0, width, WIDTH):
            total = load(out, t) + wa * lanes.load_bytes(a, t) + wb * lanes.load_bytes(b, t)
            store(out, t, total + wc * lanes.load_bytes(c, t) + wd * lanes.load_bytes(d, t))


@subroutine
def _add_sparse(leaf: Any, i: int, out: int) -> None:
    """`left` and `right` hold each row's sum against zeros; this corrects it wherever both rows have an entry."""
    for entry in range(index_at(leaf.row_starts, i), index_at(leaf.row_starts, i + 1)):
        k, x = index_at(leaf.row_columns, entry), real_at(leaf.row_values, entry)
        weight = x if leaf.kind == DOT else np.float32(-2) * x
        for partner in range(index_at(leaf.column_starts, k), index_at(leaf.column_starts, k + 1)):
            j, z = index_at(leaf.column_rows, partner), real_at(leaf.column_values, partner)
            extra = abs(x - z) - abs(x) - abs(z) if leaf.kind == MANHATTAN else weight * z
            lanes.set_real(out, j, real_at(out, j) + extra)


@subroutine
def _leaf_row(leaf: Any, i: int, out: int, machine: Machine) -> int:
    """The address of the leaf's row i. Two threads may both memoise a row: they write the same values."""
    width = machine.width
    memo = leaf.memo + 4 * width * i
    if leaf.memo and index_at(leaf.memoised, i):
        return int(memo)
    left = splat(real_at(leaf.left, i))
    for t in range(0, width, WIDTH):
        store(out, t, left + load(leaf.right, t))
    if leaf.flags:
        _add_flags(leaf, i, out, width)
    for k in range(leaf.table_count):
        tabled = leaf.table + 4 * width * index_at(leaf.table_places, k * width + i)
        for t in range(0, width, WIDTH):
            store(out, t, load(out, t) + load(tabled, t))
    if leaf.row_values:
        _add_sparse(leaf, i, out)
    if leaf.dense_count:
        _add_dense(leaf, i, out, machine)
    if leaf.kind == SQUARED or leaf.kind == MANHATTAN:
        lanes.set_real(out, i, 0.0)
    if leaf.memo:
        for t in range(0, width, WIDTH):
            store(memo, t, load(out, t))
        lanes.publish(leaf.memoised, i, 1)
    return out


@subroutine
def fill_row(machine: Machine, scratch: int, i: int, out: int) -> bool:
    """Writes row i of the Gram matrix at `out`, or its diagonal if i is −1. False if a value is not finite."""
    registers, width = machine.registers, machine.width
    for k in range(registers.size):
        registers[k] = scratch + 4 * width * k
    registers[RESULT] = out
    for k in range(machine.leaves.size):
        leaf = machine.leaves[k]
        registers[FIRST_LEAF + k] = leaf.diagonal if i < 0 else _leaf_row(leaf, i, registers[FIRST_LEAF + k], machine)
    _execute(machine.code, machine.start, machine.code.size, registers, width)
    magnitude = lanes.splat_whole(0)
    for t in range(0, width, WIDTH):
        magnitude = lanes.larger_whole(magnitude, lanes.bits_of(absolute(load(out, t))))
    return bool(lanes.largest_whole(magnitude) < 0x7E000000)  # about 4e37, which leaves room for a sum of four


@compiled_loop
def fill_rows(machine: Machine, scratch: int, wanted: np.ndarray, out: int) -> None:
    mode = lanes.float_mode()
    lanes.set_float_mode(mode | lanes.FLUSH_SUBNORMALS)
    for k in range(wanted.size):
        fill_row(machine, scratch, wanted[k], out + 4 * machine.width * k)
    lanes.set_float_mode(mode)
