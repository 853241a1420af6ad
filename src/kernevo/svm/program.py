"""Translates a kernel's expression into a program for the row machine."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np

from kernevo.data.features import is_sparse
from kernevo.errors import InputError
from kernevo.kernels.expression import LEAVES, Expression, on_circles, squared_distance
from kernevo.kernels.inputs import Input
from kernevo.kernels.pairs import embedded_gram, spaces_of
from kernevo.native import rows as native
from kernevo.native.buffers import address, aligned, padded, record
from kernevo.native.lanes import FLOAT_BYTES
from kernevo.native.tiles import TILE
from kernevo.svm.hashed_leaves import HashedLeaves
from kernevo.svm.leaves import Leaf, Leaves

LeavesIn: TypeAlias = Callable[[Input], Leaves | HashedLeaves]

_FUNCTIONS = {name: getattr(native, name.upper()) for name in ("exp", "sqrt", "abs", "tanh", "log", "sin", "cos")}
_WINDOW = 33 * native.BLOCK  # not a power of two, or the registers would compete for the same lines of the cache
_MATRIX_ROWS = 16_000  # the most for a column sum that needs its whole matrix at once
#: From so many columns, and up to so many rows, one matrix product beats rows on demand.
_PRODUCT_COLUMNS = 192
_PRODUCT_ROWS = 6_000


class Machine(NamedTuple):
    """A `native.MACHINE`, with the memory that is its own."""

    record: np.ndarray
    registers: np.ndarray
    scratch: np.ndarray


@dataclass(frozen=True, eq=False)
class Program:
    """Makes rows of K / `scale`. Dividing a kernel by s and multiplying C by s changes nothing."""

    count: int
    leaves: tuple[Leaf, ...]  # these own the memory that `records` points to
    records: np.ndarray
    code: np.ndarray
    start: int
    registers: int
    scale: float

    def machine(self, columns: range | None = None) -> Machine:
        """One for a single thread. `columns` start at a multiple of `native.BLOCK`."""
        columns = columns or range(self.count)
        width = padded(len(columns))
        has_sparse_leaf = any(leaf.sparse for leaf in self.leaves)  # each window would go through all its entries
        whole = width + -width % native.BLOCK
        window = whole if has_sparse_leaf else min(whole, _WINDOW)
        n_columns = max((leaf.record["dense_count"] for leaf in self.leaves), default=0)
        # In floats: the registers, the leaves' rows, the wanted rows' values, their targets and their numbers.
        sizes = [self.registers * window, len(self.leaves) * TILE * window, (n_columns + 1) * TILE, 2 * TILE, TILE]
        scratch = aligned(sum(sizes))
        starts = accumulate([FLOAT_BYTES * size for size in sizes[:-1]], initial=address(scratch))
        first_register, leaf_rows, own_values, targets, wanted = starts
        registers = np.arange(first_register, leaf_rows, FLOAT_BYTES * window)
        machine = record(
            native.MACHINE,
            leaves=address(self.records),
            n_leaves=len(self.records),
            code=address(self.code),
            start=self.start,
            end=len(self.code),
            registers=address(registers),
            leaf_rows=leaf_rows,
            own_values=own_values,
            first_column=columns.start,
            end_column=columns.start + width,
            window=window,
            stride=padded(self.count),
            wanted=wanted,
            targets=targets,
            n_wanted=0,
            first=0,
            width=0,
        )
        return Machine(machine, registers, scratch)

    def rows(self, wanted: np.ndarray) -> np.ndarray:
        """Rows of K / `scale`, in float32."""
        out = aligned(len(wanted), padded(self.count))
        self.fill(out, wanted, range(self.count))
        return out[:, : self.count]

    def fill(self, out: np.ndarray, rows: np.ndarray | range, columns: range) -> None:
        """Writes a block of K / `scale` at the start of each row of `out`, which must have room for its padding."""
        machine = self.machine(columns)
        wanted = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
        if len(wanted):
            native.fill_rows(address(machine.record), np.array(wanted, np.int64), address(out), out.strides[0])

    def diagonal(self) -> np.ndarray:
        """That of K / `scale`, in float32."""
        machine = self.machine()
        out = aligned(padded(self.count))
        native.fill_rows(address(machine.record), np.empty(0, np.int64), address(out), 0)
        return out[: self.count]

    @property
    def shared_columns(self) -> int:
        """How many columns are read once for all the rows that are made together."""
        return sum(leaf.record["dense_count"] for leaf in self.leaves if leaf.kind < native.DECAY and not leaf.memo)

    @property
    def holds_a_matrix(self) -> bool:
        return any(leaf.memo for leaf in self.leaves)


def program_for(expression: Expression, leaves_in: LeavesIn, count: int, is_read_whole: bool = True) -> Program:
    """The program that makes an expression's Gram rows. `leaves_in` gives the `count` rows in each space.

    Where most of the matrix `is_read_whole`, wide rows may have it made at once.
    """
    nodes = {node.key: node for node in expression.leaves()}
    leaves = {key: _leaf(node, leaves_in, count, is_read_whole) for key, node in nodes.items()}
    return _Translator(leaves).program(expression, count)


def program_for_matrix(matrix: np.ndarray) -> Program:
    node = Expression("sum")
    return _Translator({node.key: Leaf.of_matrix(matrix)}).program(node, len(matrix))


def _leaf(node: Expression, leaves_in: LeavesIn, count: int, is_read_whole: bool) -> Leaf:
    own = leaves_in(node.space)
    if isinstance(own, HashedLeaves):
        return own.leaf(node, is_read_whole)
    if node.op == "cycle":  # float32 could not hold a large value's place within its period
        return Leaves(on_circles(own.rows, node.value)).leaf(squared_distance(node.space))
    needs_matrix = node.is_nested or (is_sparse(own.rows) and node.op in ("sum", "decay"))
    prefers_matrix = node.op in ("dot", "squared") and own.dense_count >= _PRODUCT_COLUMNS and count <= _PRODUCT_ROWS
    if not needs_matrix and not (prefers_matrix and is_read_whole):
        return own.leaf(node)
    if count > _MATRIX_ROWS:
        raise InputError(
            f"On these rows this formula needs a whole Gram matrix, which is limited to {_MATRIX_ROWS:,} rows. "
            "Kernels made of dot products and distances have no such limit."
        )
    rows = {space: leaves_in(space).rows for space in spaces_of(node)}
    return own.whole_leaf(node, lambda: embedded_gram(node, rows, rows, count, count))


class _Value(NamedTuple):
    """scale · register + shift. Weights and offsets ride along until an instruction applies them for free."""

    register: int
    scale: float = 1.0
    shift: float = 0.0


_ONE = _Value(native.ZEROS, 0.0, 1.0)


class _Translator:
    def __init__(self, leaves: dict[str, Leaf]) -> None:
        self.leaves = leaves
        self.values = {key: _Value(native.FIRST_LEAF + k, leaf.scale) for k, (key, leaf) in enumerate(leaves.items())}
        self.first_temporary = native.FIRST_LEAF + len(leaves)
        self.registers = self.first_temporary
        self.free: list[int] = []
        self.code: list[tuple[float, ...]] = []

    def program(self, expression: Expression, count: int) -> Program:
        records = []
        for key, leaf in self.leaves.items():
            start = len(self.code)
            total = _Value(self.values[key].register)
            if leaf.body is not None and leaf.record["dense_count"]:
                self.emit(native.ADD, self.value(leaf.body), total, out=total.register)
            records.append(tuple((leaf.record | {"body_start": start, "body_end": len(self.code)}).values()))
        start = len(self.code)
        result = self.value(expression)
        scale = max(abs(result.scale), abs(result.shift))
        if not 0 < scale < math.inf:
            scale = 1.0
        result = _Value(result.register, result.scale / scale, result.shift / scale)
        last_output = self.code[-1][1] if len(self.code) > start else None
        is_last_output = result.register == last_output and result.register >= self.first_temporary
        if is_last_output and result.scale == 1 and result.shift == 0:
            op, _, *operands = self.code[-1]
            self.code[-1] = (op, native.RESULT, *operands)
        else:
            self.emit(native.COPY, result, out=native.RESULT)
        with np.errstate(over="ignore"):
            code = np.array(self.code, native.INSTRUCTION)
        leaves = tuple(self.leaves.values())
        return Program(count, leaves, np.array(records, native.LEAF), code, start, self.registers, scale)

    def emit(
        self, op: int, a: _Value, b: _Value | None = None, out: int | None = None, kept: _Value | None = None
    ) -> _Value:
        """Adds an instruction. Its operands' registers are then free, unless one is `kept`."""
        b = b or _Value(native.ZEROS)
        spent = dict.fromkeys(value.register for value in (b, a) if value != kept)
        self.free += [register for register in spent if register >= self.first_temporary]
        if out is None:
            out = self.free.pop() if self.free else self.registers
            self.registers = max(self.registers, out + 1)
        self.code.append((op, out, a.register, b.register, a.scale, a.shift, b.scale, b.shift))
        return _Value(out)

    def value(self, node: Expression) -> _Value:
        if node.op in LEAVES:
            return self.values[node.key]
        if node.op == "constant":
            return _Value(native.ZEROS, 0.0, node.value)
        if not node.args:
            return _Value(native.X if node.op == "x" else native.Z)
        if node.op == "exp" and (square := _weighted_square(node.args[0])):
            weight, base = square
            return self.emit(native.GAUSS, self.value(base), _Value(native.ZEROS, weight))
        if node.op == "power" and node.args[0].op == "exp":
            return self.value((node.value * node.args[0].args[0]).apply("exp"))
        if node.op == "multiply" and (merged := _with_one_exponential(node)):
            return self.value(merged)
        total = self.value(node.args[0])
        if node.op in _FUNCTIONS:
            return self.emit(_FUNCTIONS[node.op], total)
        if node.op == "power":
            return self.power(total, node.value)
        for arg in node.args[1:]:
            total = self.combine(node.op, total, self.value(arg))
        return total

    def combine(self, op: str, a: _Value, b: _Value) -> _Value:
        if op in ("divide", "ratio"):
            return self.emit(native.DIVIDE if op == "divide" else native.RATIO, a, b)
        if a.register == native.ZEROS:  # constants are folded, and sort before all but "abs" and "add"
            a, b = b, a
        if b.register != native.ZEROS:
            return self.emit(native.ADD if op == "add" else native.MULTIPLY, a, b)
        if op == "add":
            return a._replace(shift=a.shift + b.shift)
        return _Value(a.register, a.scale * b.shift, a.shift * b.shift)

    def power(self, base: _Value, exponent: float) -> _Value:
        if not exponent.is_integer():
            return self.emit(native.POWER, base, _Value(native.ZEROS, exponent))
        raised = base if exponent else _ONE
        bits = f"{abs(int(exponent)):b}"[1:]
        for place, bit in enumerate(bits, 1):
            kept = base if "1" in bits[place:] else None
            raised = self.emit(native.SQUARE_TIMES, raised, base if bit == "1" else _ONE, kept=kept)
        return raised if exponent >= 0 else self.emit(native.DIVIDE, _ONE, raised)


def _weighted_square(node: Expression) -> tuple[float, Expression] | None:
    """(w, u) if the node is w·u²."""
    if node.op == "multiply" and [arg.op for arg in node.args] == ["constant", "power"] and node.args[1].value == 2:
        return node.args[0].value, node.args[1].args[0]
    return None


def _with_one_exponential(product: Expression) -> Expression | None:
    """The same product, if it has several: exp(u)·exp(v) is exp(u + v), which takes half the time."""
    exponents = [factor.args[0] for factor in product.args if factor.op == "exp"]
    if len(exponents) < 2:
        return None
    others = [factor for factor in product.args if factor.op != "exp"]
    return reduce(operator.mul, others, reduce(operator.add, exponents).apply("exp"))
