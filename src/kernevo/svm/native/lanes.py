"""Explicit SIMD for numba: sixteen float32 or int32 lanes as one value.

LLVM splits a value over as many registers as the processor needs. Written this way a loop is vectorised by
construction, with no `fastmath`, so NaN keeps its meaning. Rows are padded to a multiple of `WIDTH`.

The functions here exist only inside compiled code.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import ConcreteTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

WIDTH = 16

_FLOAT, _INT, _BYTE = ir.FloatType(), ir.IntType(32), ir.IntType(8)
_FLOATS, _INTS = ir.VectorType(_FLOAT, WIDTH), ir.VectorType(_INT, WIDTH)


class _Lanes(types.Type):
    pass


reals, wholes = _Lanes("float32_lanes"), _Lanes("int32_lanes")
_address = _index = types.int64


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _FLOATS if lanes == reals else _INTS)


def _define(function: Any, result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    template = type("Template", (ConcreteTemplate,), {"key": function, "cases": [signature(result, *arguments)]})
    infer_global(function, types.Function(template))
    lower_builtin(function, *arguments)(lambda context, builder, _, values: emit(builder, *values))


def _primitive(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turns a function that emits LLVM instructions into one that compiled code can call."""

    def register(emit: Callable[..., Any]) -> Any:
        _define(emit, result, arguments, emit)
        return emit

    return register


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _pointer(builder: Any, address: Any, index: Any, item: Any, target: Any) -> Any:
    return builder.bitcast(builder.gep(builder.inttoptr(address, item.as_pointer()), [index]), target.as_pointer())


def _broadcast(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, WIDTH), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, value, _INT(0)), empty, ir.Constant(_INTS, None))


def _arithmetic(name: str, **options: Any) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, **options)


for _operator, _name in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _operator), reals, (reals, reals), _arithmetic(_name, flags=["contract"]))
for _operator, _name in {"add": "add", "sub": "sub", "and_": "and_", "or_": "or_", "lshift": "shl"}.items():
    _define(getattr(operator, _operator), wholes, (wholes, wholes), _arithmetic(_name))


@_primitive(reals, _address, _index)
def load(builder: Any, address: Any, index: Any) -> Any:
    return builder.load(_pointer(builder, address, index, _FLOAT, _FLOATS), align=4)


@_primitive(reals, _address, _index)
def load_bytes(builder: Any, address: Any, index: Any) -> Any:
    packed = builder.load(_pointer(builder, address, index, _BYTE, ir.VectorType(_BYTE, WIDTH)), align=1)
    return builder.sitofp(builder.zext(packed, _INTS), _FLOATS)


@_primitive(_address, _address, _index, reals)
def store(builder: Any, address: Any, index: Any, value: Any) -> Any:
    builder.store(value, _pointer(builder, address, index, _FLOAT, _FLOATS), align=4)
    return address


@_primitive(types.float32, _address, _index)
def real_at(builder: Any, address: Any, index: Any) -> Any:
    return builder.load(_pointer(builder, address, index, _FLOAT, _FLOAT))


@_primitive(_address, _address, _index, types.float32)
def set_real(builder: Any, address: Any, index: Any, value: Any) -> Any:
    builder.store(value, _pointer(builder, address, index, _FLOAT, _FLOAT))
    return address


@_primitive(_index, _address, _index)
def index_at(builder: Any, address: Any, index: Any) -> Any:
    """An int32, read so that what another thread wrote before `publish` is seen too."""
    return builder.sext(builder.load_atomic(_pointer(builder, address, index, _INT, _INT), "acquire", 4), index.type)


@_primitive(_address, _address, _index, types.int32)
def publish(builder: Any, address: Any, index: Any, value: Any) -> Any:
    builder.store_atomic(value, _pointer(builder, address, index, _INT, _INT), "release", 4)
    return address


@_primitive(reals, types.float32)
def splat(builder: Any, value: Any) -> Any:
    return _broadcast(builder, value)


@_primitive(wholes, types.int32)
def splat_whole(builder: Any, value: Any) -> Any:
    return _broadcast(builder, value)


@_primitive(wholes)
def lane_numbers(builder: Any) -> Any:
    return ir.Constant(_INTS, list(range(WIDTH)))


@_primitive(reals, reals, reals)
def at_least(builder: Any, value: Any, floor: Any) -> Any:
    """NaN in `value` passes through, here and in `at_most`."""
    return builder.select(builder.fcmp_ordered(">", floor, value), floor, value)


@_primitive(reals, reals, reals)
def at_most(builder: Any, value: Any, ceiling: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", ceiling, value), ceiling, value)


@_primitive(reals, reals, reals, reals, reals)
def if_greater(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@_primitive(wholes, wholes, wholes)
def larger_whole(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


@_primitive(reals, reals)
def absolute(builder: Any, value: Any) -> Any:
    return _call(builder, f"llvm.fabs.v{WIDTH}f32", _FLOATS, value)


@_primitive(reals, reals)
def square_root(builder: Any, value: Any) -> Any:
    return _call(builder, f"llvm.sqrt.v{WIDTH}f32", _FLOATS, value)


@_primitive(wholes, reals)
def bits_of(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, _INTS)


@_primitive(reals, wholes)
def from_bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, _FLOATS)


@_primitive(reals, wholes)
def to_real(builder: Any, value: Any) -> Any:
    return builder.sitofp(value, _FLOATS)


@_primitive(types.float32, reals)
def largest(builder: Any, value: Any) -> Any:
    """Of lanes that are not NaN. LLVM's own reduction spends most of its time on those."""
    while (half := value.type.count // 2) >= 1:
        masks = (ir.Constant(ir.VectorType(_INT, half), list(range(start, start + half))) for start in (0, half))
        low, high = [builder.shuffle_vector(value, value, mask) for mask in masks]
        value = builder.select(builder.fcmp_ordered(">", low, high), low, high)
    return builder.extract_element(value, _INT(0))


@_primitive(types.float32, types.int32)
def real_of_bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, _FLOAT)


@_primitive(types.int32, wholes)
def largest_whole(builder: Any, value: Any) -> Any:
    return _call(builder, f"llvm.vector.reduce.smax.v{WIDTH}i32", _INT, value)


# Subnormal numbers cost x86 processors over a hundred cycles each, and products of narrow kernels are full of them.
FLUSH_SUBNORMALS = 0x8040


def _control_word(builder: Any, instruction: str, value: Any) -> Any:
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return value
    slot = cgutils.alloca_once_value(builder, value)
    _call(builder, f"llvm.x86.sse.{instruction}", ir.VoidType(), builder.bitcast(slot, _BYTE.as_pointer()))
    return builder.load(slot)


@_primitive(types.int32)
def float_mode(builder: Any) -> Any:
    return _control_word(builder, "stmxcsr", _INT(0))


@_primitive(types.int32, types.int32)
def set_float_mode(builder: Any, mode: Any) -> Any:
    return _control_word(builder, "ldmxcsr", mode)
