"""numba types of LANE_COUNT lanes, of 32 or 16 bits, which LLVM maps to the processor's vector registers.

LLVM's auto-vectorizer does not keep a block of accumulators in registers, which a fast matrix product needs.
Addresses are integers, and nothing here checks bounds.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

type Vector = Any  # It exists only in compiled code.

LANE_COUNT = 16
LANE_BYTES = 4
VECTOR_BYTES = LANE_COUNT * LANE_BYTES
SHORT_VECTOR_BYTES = VECTOR_BYTES // 2
PREFETCH_BYTES = 4096  # The hardware prefetcher stops at the end of a page.
HALF_FLOAT_EXPONENT_OFFSET = 112  # The exponent bias of float32, minus that of float16.

# Without numba's runtime, passing an array does not update its reference count.
compile_inline = njit(forceinline=True, _nrt=False)  # type: ignore[call-overload]

_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANE_COUNT), ir.VectorType(ir.IntType(32), LANE_COUNT)
_BYTES, _SHORT_LANES = (ir.VectorType(ir.IntType(bit_count), LANE_COUNT) for bit_count in (8, 16))
_SHORTS, _PRODUCTS = (ir.VectorType(ir.IntType(bit_count), 2 * LANE_COUNT) for bit_count in (16, 32))
_HALF_FLOAT_SHIFT, _HALF_FLOAT_MASK = 13, ~0x70001FFF  # The mask clears the sign's copies in the exponent.
_PREFETCH_FLAGS = (0, 3, 1)  # For reading, with maximum locality, into the data cache.


class _VectorType(types.Type):
    """Each lane is a float32, unless a function says that it reads the bits as an int32 or as two int16 values."""


class _ShortVectorType(types.Type):
    """Each lane is an int16."""


_VECTOR, _SHORT_VECTOR = _VectorType("simd_vector"), _ShortVectorType("simd_short_vector")
register_model(_ShortVectorType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _SHORT_LANES))
register_model(_VectorType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _FLOATS))


def _define_intrinsic(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator for a function that takes an IR builder and the one to three arguments of `signature`."""

    def decorate(build: Callable[..., Any]) -> Any:
        result = signature, lambda context, builder, _, arguments: build(builder, *arguments)
        definitions = (lambda _, a: result, lambda _, a, b: result, lambda _, a, b, c: result)
        return intrinsic(definitions[len(signature.args) - 1])

    return decorate


@_define_intrinsic(_VECTOR(types.intp))
def load_vector(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _FLOATS.as_pointer()), align=LANE_BYTES, typ=_FLOATS)


@_define_intrinsic(types.void(types.intp, _VECTOR))
def store_vector(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.inttoptr(address, _FLOATS.as_pointer()), align=LANE_BYTES)


@_define_intrinsic(_VECTOR(types.intp))
def broadcast_lane(builder: Any, address: Any) -> Any:
    """Return the lane at `address` in every lane."""
    lane = builder.load(builder.inttoptr(address, _INTEGERS.element.as_pointer()), typ=_INTEGERS.element)
    return builder.bitcast(_repeat_scalar(builder, lane), _FLOATS)


@_define_intrinsic(_VECTOR(_VECTOR, _VECTOR, _VECTOR))
def add_product(builder: Any, total: Any, first: Any, second: Any) -> Any:
    return builder.fadd(total, builder.fmul(first, second, flags=["contract"]), flags=["contract"])


@_define_intrinsic(_VECTOR(_VECTOR, _VECTOR, _VECTOR))
def add_int16_products(builder: Any, total: Any, first: Any, second: Any) -> Any:
    """Add the dot product of each lane's two int16 values to its int32 `total`. LLVM emits pmaddwd for this pattern."""
    products = builder.mul(*(builder.sext(builder.bitcast(each, _SHORTS), _PRODUCTS) for each in (first, second)))
    even, odd = (
        builder.shuffle_vector(products, products, _INTEGERS(list(range(start, 2 * LANE_COUNT, 2)))) for start in (0, 1)
    )
    return builder.bitcast(builder.add(builder.bitcast(total, _INTEGERS), builder.add(even, odd)), _FLOATS)


@_define_intrinsic(_VECTOR(_VECTOR, _VECTOR))
def scale_integers(builder: Any, integers: Any, scales: Any) -> Any:
    """Return the int32 lanes of `integers` times `scales`."""
    return builder.fmul(builder.sitofp(builder.bitcast(integers, _INTEGERS), _FLOATS), scales)


@_define_intrinsic(_VECTOR(_VECTOR, _VECTOR))
def apply_prelu(builder: Any, values: Any, slopes: Any) -> Any:
    is_negative = builder.icmp_signed("<", builder.bitcast(values, _INTEGERS), _INTEGERS(None))
    return builder.select(is_negative, builder.fmul(values, slopes), values)


@_define_intrinsic(_VECTOR(_VECTOR, _VECTOR))
def select_minima(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", second, first), second, first)


@_define_intrinsic(_SHORT_VECTOR(types.intp))
def load_shorts(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _SHORT_LANES.as_pointer()), align=2, typ=_SHORT_LANES)


@_define_intrinsic(types.void(types.intp, _SHORT_VECTOR))
def store_shorts(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.inttoptr(address, _SHORT_LANES.as_pointer()), align=2)


@_define_intrinsic(_SHORT_VECTOR(types.int16))
def broadcast_short(builder: Any, value: Any) -> Any:
    return _repeat_scalar(builder, value)


@_define_intrinsic(_SHORT_VECTOR(_VECTOR, types.int32))
def narrow_integers(builder: Any, integers: Any, shift: Any) -> Any:
    """Shift each int32 lane right by `shift` bits, and saturate it to int16."""
    lanes = builder.ashr(builder.bitcast(integers, _INTEGERS), _repeat_scalar(builder, shift))
    lanes = _call_binary_intrinsic(builder, "smax", lanes, _INTEGERS(-(2**15)))
    return builder.trunc(_call_binary_intrinsic(builder, "smin", lanes, _INTEGERS(2**15 - 1)), _SHORT_LANES)


@_define_intrinsic(_SHORT_VECTOR(_SHORT_VECTOR, _SHORT_VECTOR))
def multiply_high(builder: Any, first: Any, second: Any) -> Any:
    """Return the upper 16 bits of each product. LLVM emits pmulhw for this pattern."""
    products = builder.mul(builder.sext(first, _INTEGERS), builder.sext(second, _INTEGERS))
    return builder.trunc(builder.lshr(products, _INTEGERS(16)), _SHORT_LANES)


@_define_intrinsic(_SHORT_VECTOR(_SHORT_VECTOR, _SHORT_VECTOR))
def add_saturating(builder: Any, first: Any, second: Any) -> Any:
    return _call_binary_intrinsic(builder, "sadd.sat", first, second)


@_define_intrinsic(_SHORT_VECTOR(_SHORT_VECTOR, _SHORT_VECTOR))
def select_maxima(builder: Any, first: Any, second: Any) -> Any:
    return _call_binary_intrinsic(builder, "smax", first, second)


@_define_intrinsic(_VECTOR(types.intp))
def load_int8_values(builder: Any, address: Any) -> Any:
    """Return the LANE_COUNT int8 values at `address`, converted to float32."""
    return builder.sitofp(builder.load(builder.inttoptr(address, _BYTES.as_pointer()), align=1, typ=_BYTES), _FLOATS)


@_define_intrinsic(_VECTOR(types.intp))
def load_half_floats(builder: Any, address: Any) -> Any:
    """Return the LANE_COUNT finite float16 values at `address`, divided exactly by 2**HALF_FLOAT_EXPONENT_OFFSET.

    On a processor without F16C, LLVM's own conversion calls a function that numba does not link.
    """
    bits = builder.load(builder.inttoptr(address, _SHORT_LANES.as_pointer()), align=2, typ=_SHORT_LANES)
    shifted = builder.shl(builder.sext(bits, _INTEGERS), _INTEGERS(_HALF_FLOAT_SHIFT))
    return builder.bitcast(builder.and_(shifted, _INTEGERS(_HALF_FLOAT_MASK)), _FLOATS)


@_define_intrinsic(_VECTOR(_VECTOR, _VECTOR))
def multiply_lanes(builder: Any, first: Any, second: Any) -> Any:
    return builder.fmul(first, second)


@_define_intrinsic(types.float32(_VECTOR))
def sum_lanes(builder: Any, vector: Any) -> Any:
    while (half := len(vector.type) // 2) >= 1:
        masks = (ir.VectorType(_INTEGERS.element, half)(list(range(start, start + half))) for start in (0, half))
        vector = builder.fadd(*[builder.shuffle_vector(vector, vector, mask) for mask in masks])
    return builder.extract_element(vector, _INTEGERS.element(0))


@_define_intrinsic(types.uint16(types.intp))
def load_uint16(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _SHORTS.element.as_pointer()), align=1, typ=_SHORTS.element)


@_define_intrinsic(types.uint32(types.intp))
def load_uint32(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _INTEGERS.element.as_pointer()), align=1, typ=_INTEGERS.element)


@_define_intrinsic(types.void(types.intp))
def prefetch_line(builder: Any, address: Any) -> None:
    """Start to load the cache line at `address`, which may be invalid."""
    emit_prefetch(builder, address)


def emit_prefetch(builder: Any, address: Any) -> None:
    pointer = builder.inttoptr(address, _BYTES.element.as_pointer())
    call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *map(_INTEGERS.element, _PREFETCH_FLAGS))


def _repeat_scalar(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, LANE_COUNT)(None), scalar, _INTEGERS.element(0))
    return builder.shuffle_vector(vector, vector, _INTEGERS(None))


def _call_binary_intrinsic(builder: Any, name: str, first: Any, second: Any) -> Any:
    return call_intrinsic(builder, f"llvm.{name}.v{LANE_COUNT}{first.type.element}", first.type, first, second)


def call_intrinsic(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, function_type, name), arguments)


@compile_inline
def get_address(array: NDArray[Any], index: int) -> int:
    """Return the address of `array[index]`. The caller must keep `array` alive while it uses the address."""
    return int(np.intp(array.ctypes.data)) + index * array.strides[0]
