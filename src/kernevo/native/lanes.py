"""Explicit SIMD for numba: sixteen float32 or int32 lanes as one value.

LLVM splits a value over as many registers as the processor needs. Written this way a loop is vectorised by
construction, with no `fastmath`, so NaN keeps its meaning. Rows are padded to a multiple of `WIDTH`.

The primitives here exist only inside compiled code, which calls them without their first argument, `builder`.
An `index` counts items from an `address`, not bytes.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any, Protocol, Self, TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.datamodel import DataModelManager
from numba.core.registry import cpu_target
from numba.core.typing.templates import ConcreteTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

WIDTH = 16
FLOAT_BYTES = 4
CACHE_LINE_BYTES = 64
#: Whether a vector does. It changes the order of some work, and no result.
FITS_ONE_REGISTER = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[-1]

#: The place of an array's data in memory. 0 stands for no array.
Address: TypeAlias = int
#: It is indexed as an array is, but has no size. Pointers and records compile several times as fast as arrays do.
Pointer: TypeAlias = Any
#: An item of a structured array, with its fields as attributes.
Record: TypeAlias = Any


class Floats(Protocol):
    """`WIDTH` float32 values, as compiled code sees them. A product and a sum may be fused into one FMA."""

    def __add__(self, other: Self) -> Self: ...
    def __sub__(self, other: Self) -> Self: ...
    def __mul__(self, other: Self) -> Self: ...
    def __truediv__(self, other: Self) -> Self: ...


_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_SHORT = ir.IntType(16)
_BYTE = ir.IntType(8)
_ADDRESS = ir.IntType(64)
_FLOAT_VECTOR = ir.VectorType(_FLOAT, WIDTH)
_INT_VECTOR = ir.VectorType(_INT, WIDTH)
_SHORT_VECTOR = ir.VectorType(_SHORT, WIDTH)

#: Takes an `ir.IRBuilder` and the operands, adds LLVM instructions, and returns their result.
_Emitter: TypeAlias = Callable[..., ir.Value]


class _Lanes(types.Type):
    """The numba type of a vector."""


_floats = _Lanes("float32_lanes")
_ints = _Lanes("int32_lanes")
_address = types.int64
_index = types.int64


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _FLOAT_VECTOR if lanes == _floats else _INT_VECTOR)


def _define(function: object, result: types.Type, arguments: tuple[types.Type, ...], emit: _Emitter) -> None:
    """Tells numba the signature of `function`, and that `emit` generates its code."""
    template = type("Template", (ConcreteTemplate,), {"key": function, "cases": [signature(result, *arguments)]})
    infer_global(function, types.Function(template))
    lower_builtin(function, *arguments)(lambda context, builder, _, values: emit(builder, *values))


def _primitive(result: types.Type, *arguments: types.Type) -> Callable[[_Emitter], Callable[..., Any]]:
    """Turns a function that emits LLVM instructions into one that compiled code can call."""

    def register(emit: _Emitter) -> _Emitter:
        _define(emit, result, arguments, emit)
        return emit

    return register


def _define_operator(function: object, lanes: _Lanes, instruction: str, **options: list[str]) -> None:
    """Makes a Python operator on two vectors one LLVM instruction."""

    def emit(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        return getattr(builder, instruction)(a, b, **options)

    _define(function, lanes, (lanes, lanes), emit)


_define_operator(operator.add, _floats, "fadd", flags=["contract"])
_define_operator(operator.sub, _floats, "fsub", flags=["contract"])
_define_operator(operator.mul, _floats, "fmul", flags=["contract"])
_define_operator(operator.truediv, _floats, "fdiv", flags=["contract"])
_define_operator(operator.add, _ints, "add")
_define_operator(operator.sub, _ints, "sub")
_define_operator(operator.and_, _ints, "and_")
_define_operator(operator.or_, _ints, "or_")
_define_operator(operator.lshift, _ints, "shl")


def _call_intrinsic(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    function_type = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def _pointer(builder: ir.IRBuilder, address: ir.Value, index: ir.Value, item: ir.Type, target: ir.Type) -> ir.Value:
    """A pointer to a `target` that starts `index` items after `address`."""
    first_item = builder.inttoptr(address, item.as_pointer())
    return builder.bitcast(builder.gep(first_item, [index]), target.as_pointer())


def _broadcast(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    empty = ir.Constant(ir.VectorType(value.type, WIDTH), ir.Undefined)
    in_first_lane = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(in_first_lane, empty, ir.Constant(_INT_VECTOR, None))


def _slice(builder: ir.IRBuilder, vector: ir.Value, start: int, count: int) -> ir.Value:
    wanted = ir.Constant(ir.VectorType(_INT, count), list(range(start, start + count)))
    return builder.shuffle_vector(vector, vector, wanted)


def _address_of(typing_context: object, data: types.Array | types.CPointer) -> tuple[Any, _Emitter]:
    """Where an array of any type starts, or where a pointer points."""

    def emit(context: Any, builder: ir.IRBuilder, _: object, values: list[ir.Value]) -> ir.Value:
        (pointer,) = values
        if isinstance(data, types.Array):
            pointer = context.make_array(data)(context, builder, pointer).data
        return builder.ptrtoint(pointer, _ADDRESS)

    return _address(data), emit


address_of: Callable[[Any], Address] = intrinsic(_address_of)  # type: ignore[assignment]


def variable(value: int) -> int:
    """A constant that numba takes for any other int64. For each literal it would compile a callee again."""
    return cast(int, np.int64(value))


def _pointer_to(item: types.Type, llvm_item: ir.Type) -> Callable[[Address], Pointer]:
    return _primitive(types.CPointer(item), _address)(
        lambda builder, address: builder.inttoptr(address, llvm_item.as_pointer())
    )


floats = _pointer_to(types.float32, _FLOAT)
doubles = _pointer_to(types.float64, ir.DoubleType())
ints = _pointer_to(types.int32, _INT)
shorts = _pointer_to(types.int16, _SHORT)
addresses = _pointer_to(_address, _ADDRESS)


def record_reader(dtype: np.dtype) -> Callable[[Address, int], Record]:
    """A primitive that gives the record at an index of a structured array. It is no copy, and may be written to."""

    def record_at(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
        whole = ir.ArrayType(_BYTE, dtype.itemsize)
        return _pointer(builder, address, index, whole, whole)

    return _primitive(from_dtype(dtype), _address, _index)(record_at)


@_primitive(_address, _address, _index)
def offset(builder: ir.IRBuilder, address: ir.Value, count: ir.Value) -> ir.Value:
    """The address that is so many floats further on."""
    return builder.add(address, builder.mul(count, _ADDRESS(FLOAT_BYTES)))


@_primitive(_floats, _address, _index)
def load(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    return builder.load(_pointer(builder, address, index, _FLOAT, _FLOAT_VECTOR), align=4)


@_primitive(_address, _address, _index)
def prefetch(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    """Has a float's cache line fetched. The address need not be valid."""
    line = _pointer(builder, address, index, _FLOAT, _BYTE)
    _call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), line, _INT(0), _INT(3), _INT(1))
    return address


def _gathered(builder: ir.IRBuilder, address: ir.Value, places: ir.Value, item: ir.Type) -> ir.Value:
    vector = ir.Constant(ir.VectorType(item, WIDTH), ir.Undefined)
    for lane in range(WIDTH):
        place = builder.load(_pointer(builder, places, _INT(lane), _INT, _INT))
        vector = builder.insert_element(vector, builder.load(_pointer(builder, address, place, item, item)), _INT(lane))
    return vector


@_primitive(_floats, _address, _address)
def gather(builder: ir.IRBuilder, address: ir.Value, places: ir.Value) -> ir.Value:
    """The floats at `WIDTH` int32 places."""
    return _gathered(builder, address, places, _FLOAT)


@_primitive(_floats, _address, _address)
def gather_shorts(builder: ir.IRBuilder, address: ir.Value, places: ir.Value) -> ir.Value:
    """The same of int16 values, converted to floats."""
    return builder.sitofp(builder.sext(_gathered(builder, address, places, _SHORT), _INT_VECTOR), _FLOAT_VECTOR)


@_primitive(_floats, _address, _index)
def load_column(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    """A column of a square block of floats, whose rows are vectors."""
    first = _pointer(builder, address, index, _FLOAT, _FLOAT)
    column = ir.Constant(_FLOAT_VECTOR, ir.Undefined)
    for lane in range(WIDTH):
        column = builder.insert_element(column, builder.load(builder.gep(first, [_INT(lane * WIDTH)])), _INT(lane))
    return column


@_primitive(_floats, _address, _index)
def load_bytes(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    """`WIDTH` unsigned bytes, converted to floats."""
    packed = builder.load(_pointer(builder, address, index, _BYTE, ir.VectorType(_BYTE, WIDTH)), align=1)
    return builder.sitofp(builder.zext(packed, _INT_VECTOR), _FLOAT_VECTOR)


@_primitive(_floats, _address, _index)
def load_shorts(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    """`WIDTH` int16 values, converted to floats."""
    packed = builder.load(_pointer(builder, address, index, _SHORT, _SHORT_VECTOR), align=2)
    return builder.sitofp(builder.sext(packed, _INT_VECTOR), _FLOAT_VECTOR)


@_primitive(_address, _address, _index, _ints)
def store_shorts(builder: ir.IRBuilder, address: ir.Value, index: ir.Value, value: ir.Value) -> ir.Value:
    """Writes the low 16 bits of each lane."""
    builder.store(
        builder.trunc(value, _SHORT_VECTOR), _pointer(builder, address, index, _SHORT, _SHORT_VECTOR), align=2
    )
    return address


@_primitive(_address, _address, _index, _floats)
def store(builder: ir.IRBuilder, address: ir.Value, index: ir.Value, value: ir.Value) -> ir.Value:
    builder.store(value, _pointer(builder, address, index, _FLOAT, _FLOAT_VECTOR), align=4)
    return address


@_primitive(types.float32, _address, _index)
def float_at(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    return builder.load(_pointer(builder, address, index, _FLOAT, _FLOAT))


@_primitive(_address, _address, _index, types.float32)
def set_float(builder: ir.IRBuilder, address: ir.Value, index: ir.Value, value: ir.Value) -> ir.Value:
    builder.store(value, _pointer(builder, address, index, _FLOAT, _FLOAT))
    return address


@_primitive(_index, _address, _index)
def int_at(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    """An int32, read so that what another thread wrote before `publish` is seen too."""
    value = builder.load_atomic(_pointer(builder, address, index, _INT, _INT), "acquire", align=4)
    return builder.sext(value, index.type)


@_primitive(_address, _address, _index, types.int32)
def publish(builder: ir.IRBuilder, address: ir.Value, index: ir.Value, value: ir.Value) -> ir.Value:
    """Writes an int32, so that a thread that reads it with `int_at` also sees this thread's earlier writes."""
    builder.store_atomic(value, _pointer(builder, address, index, _INT, _INT), "release", align=4)
    return address


@_primitive(types.boolean, _address, _index, types.int32)
def claim(builder: ir.IRBuilder, address: ir.Value, index: ir.Value, value: ir.Value) -> ir.Value:
    """Writes an int32 if it is 0, and says whether it did. Of several threads, only one succeeds."""
    exchange = builder.cmpxchg(_pointer(builder, address, index, _INT, _INT), _INT(0), value, "acquire", "acquire")
    return builder.extract_value(exchange, 1)


@_primitive(types.int32, _address)
def take_number(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Counts an int32 up, and gives what it was. No two threads get the same."""
    return builder.atomic_rmw("add", builder.inttoptr(address, _INT.as_pointer()), _INT(1), "monotonic")


@_primitive(_floats, types.float32)
def splat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """The same float in every lane."""
    return _broadcast(builder, value)


@_primitive(_floats, _address, _index)
def splat_at(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    """One float from memory, in every lane."""
    return _broadcast(builder, builder.load(_pointer(builder, address, index, _FLOAT, _FLOAT)))


@_primitive(_ints, types.int32)
def splat_int(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return _broadcast(builder, value)


@_primitive(types.float32, _floats, _index)
def lane_at(builder: ir.IRBuilder, value: ir.Value, lane: ir.Value) -> ir.Value:
    return builder.extract_element(value, lane)


@_primitive(_ints)
def lane_numbers(builder: ir.IRBuilder) -> ir.Value:
    """0, 1, …, `WIDTH` − 1."""
    return ir.Constant(_INT_VECTOR, list(range(WIDTH)))


@_primitive(_floats, _floats, _floats)
def at_least(builder: ir.IRBuilder, value: ir.Value, floor: ir.Value) -> ir.Value:
    """The larger of the two in each lane. NaN in `value` passes through."""
    return builder.select(builder.fcmp_ordered(">", floor, value), floor, value)


@_primitive(_floats, _floats, _floats)
def at_most(builder: ir.IRBuilder, value: ir.Value, ceiling: ir.Value) -> ir.Value:
    """The smaller of the two in each lane. NaN in `value` passes through."""
    return builder.select(builder.fcmp_ordered("<", ceiling, value), ceiling, value)


@_primitive(_floats, _floats, _floats, _floats, _floats)
def if_greater(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, then: ir.Value, otherwise: ir.Value) -> ir.Value:
    """In each lane, `then` where a > b, and `otherwise` elsewhere, as where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@_primitive(_floats, _floats, _floats, _floats, _floats)
def if_unequal(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, then: ir.Value, otherwise: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_unordered("!=", a, b), then, otherwise)


@_primitive(_ints, _ints, _ints)
def max_int(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


@_primitive(_floats, _floats)
def absolute(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return _call_intrinsic(builder, f"llvm.fabs.v{WIDTH}f32", _FLOAT_VECTOR, value)


@_primitive(_floats, _floats)
def square_root(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return _call_intrinsic(builder, f"llvm.sqrt.v{WIDTH}f32", _FLOAT_VECTOR, value)


@_primitive(_ints, _floats)
def bits_of(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """The same bits, read as integers. Floats that are not negative keep their order."""
    return builder.bitcast(value, _INT_VECTOR)


@_primitive(_floats, _ints)
def from_bits(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """The same bits, read as floats."""
    return builder.bitcast(value, _FLOAT_VECTOR)


@_primitive(_floats, _ints)
def to_float(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """The same numbers, converted to floats."""
    return builder.sitofp(value, _FLOAT_VECTOR)


@_primitive(types.float32, _floats)
def reduce_max(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """The largest lane, given that none is NaN. LLVM's own reduction spends most of its time on NaN."""
    while value.type.count > 1:
        half = value.type.count // 2
        low = _slice(builder, value, 0, half)
        high = _slice(builder, value, half, half)
        value = builder.select(builder.fcmp_ordered(">", low, high), low, high)
    return builder.extract_element(value, _INT(0))


@_primitive(types.float32, _floats)
def reduce_sum(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    while value.type.count > 1:
        half = value.type.count // 2
        value = builder.fadd(_slice(builder, value, 0, half), _slice(builder, value, half, half))
    return builder.extract_element(value, _INT(0))


@_primitive(types.float32, types.int32)
def float_of_bits(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """`from_bits` for one value."""
    return builder.bitcast(value, _FLOAT)


@_primitive(types.int32, _ints)
def reduce_max_int(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return _call_intrinsic(builder, f"llvm.vector.reduce.smax.v{WIDTH}i32", _INT, value)


# Subnormal numbers cost x86 processors over a hundred cycles each, and products of narrow kernels are full of them.
_FLUSH_SUBNORMALS = 0x8040  # the flush-to-zero and denormals-are-zero bits


def _control_word(builder: ir.IRBuilder, instruction: str, value: ir.Value) -> ir.Value:
    """Runs an instruction on x86's MXCSR register, through memory that holds `value`. Elsewhere it does nothing."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return value
    slot = cgutils.alloca_once_value(builder, value)
    _call_intrinsic(builder, f"llvm.x86.sse.{instruction}", ir.VoidType(), builder.bitcast(slot, _BYTE.as_pointer()))
    return builder.load(slot)


@_primitive(types.int32)
def flush_subnormals(builder: ir.IRBuilder) -> ir.Value:
    """Has this thread take them as 0. Returns its floating-point control bits as they were, for `set_float_mode`."""
    mode = _control_word(builder, "stmxcsr", _INT(0))
    _control_word(builder, "ldmxcsr", builder.or_(mode, _INT(_FLUSH_SUBNORMALS)))
    return mode


@_primitive(types.int32, types.int32)
def set_float_mode(builder: ir.IRBuilder, mode: ir.Value) -> ir.Value:
    return _control_word(builder, "ldmxcsr", mode)
