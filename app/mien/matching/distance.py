"""Integer distances between templates. The kernels are bound by memory bandwidth."""

import math
from enum import IntEnum
from typing import Any

import numpy as np
from llvmlite import ir
from numba import int32, njit, types, uint64
from numba.extending import intrinsic
from numpy.typing import NDArray

from mien.arrays import make_read_only
from mien.inference.simd import PREFETCH_BYTES, call_intrinsic, emit_prefetch, get_address

type Templates = NDArray[np.uint8]  # (faces, template_size), C-contiguous
type RawDistances = NDArray[np.int32]  # Before multiplication by a model's `distance_scale`.

DISTANCE_DECIMALS = 4  # Distances and thresholds are rounded alike, so that a caller sees the values compared.
CACHE_LINE_BYTES = 64
L2_RESOLUTION = 8  # Raw L2 distances are in units of 1 / L2_RESOLUTION, so that rounding causes few ties.
_BLOCK_BYTES = 32_768  # The templates that stay in the L1 cache while every probe is compared with them.
_LONG_VECTOR_BYTES, _SHORT_VECTOR_BYTES = 256, 64


class Metric(IntEnum):
    L1 = 0  # Over bytes.
    HAMMING = 1  # Over packed bits; the template size is a multiple of 8 bytes.
    INTERSECTION = 2  # Over uint16 bins: the sum of the probe's histogram, minus the histogram intersection.
    L2 = 3  # Over bytes.


def compute_distances(metric: Metric, probes: Templates, templates: Templates) -> RawDistances:
    """Return the (len(probes), len(templates)) raw distances. Any number of probes costs one pass over memory."""
    distances = np.empty((len(probes), len(templates)), np.int32)
    write_distances(int(metric), make_read_only(probes), make_read_only(templates), distances)
    return distances


@njit(nogil=True, cache=True)
def write_distances(metric: int, probes: Templates, templates: Templates, distances: RawDistances) -> None:
    """As `compute_distances`, for kernels. `metric` is a Metric's value."""
    block_rows = max(1, len(templates) if len(probes) == 1 else _BLOCK_BYTES // templates.shape[1])
    if metric == Metric.L1:
        _compute_l1(probes, templates, block_rows, distances)
    elif metric == Metric.L2:
        _compute_l2(probes, templates, block_rows, distances)
    elif metric == Metric.HAMMING:
        _compute_hamming(probes.view(np.uint64), templates.view(np.uint64), block_rows, distances)
    else:
        _compute_intersection(probes.view(np.uint16), templates.view(np.uint16), block_rows, distances)


def _build_distance_intrinsic(size: int, *, is_squared: bool = False) -> Any:
    """Return an intrinsic for the L1 or squared L2 distance between the `size` bytes at two addresses.

    It prefetches the first. LLVM auto-vectorizes a loop 16 bytes at a time; given explicit vectors, it uses the widest
    psadbw or pmaddwd instruction.
    """

    def generate_code(context: Any, builder: Any, signature: Any, addresses: Any) -> Any:
        i32 = ir.IntType(32)
        byte_vector, int_vector = ir.VectorType(ir.IntType(8), size), ir.VectorType(i32, size)
        first, second = (
            builder.load(builder.inttoptr(address, byte_vector.as_pointer()), align=1, typ=byte_vector)
            for address in addresses
        )
        difference = builder.sub(builder.zext(first, int_vector), builder.zext(second, int_vector))
        is_int_min_poison = ir.Constant(ir.IntType(1), 1)
        for offset in range(PREFETCH_BYTES, PREFETCH_BYTES + size, CACHE_LINE_BYTES):
            emit_prefetch(builder, builder.add(addresses[0], addresses[0].type(offset)))
        if is_squared:
            terms = builder.mul(difference, difference)
        else:
            terms = call_intrinsic(builder, f"llvm.abs.v{size}i32", int_vector, difference, is_int_min_poison)
        return call_intrinsic(builder, f"llvm.vector.reduce.add.v{size}i32", i32, terms)

    return intrinsic(lambda typing_context, first, second: (types.int32(types.intp, types.intp), generate_code))


_compute_long_l1 = _build_distance_intrinsic(_LONG_VECTOR_BYTES)
_compute_short_l1 = _build_distance_intrinsic(_SHORT_VECTOR_BYTES)
_compute_squared_l2 = _build_distance_intrinsic(_SHORT_VECTOR_BYTES, is_squared=True)


@njit(nogil=True, cache=True)
def _compute_l1(probes: Templates, templates: Templates, block_rows: int, distances: RawDistances) -> None:
    size = templates.shape[1]
    for start in range(0, len(templates), block_rows):
        for probe in range(len(probes)):
            probe_address = get_address(probes, probe)
            for row in range(start, min(start + block_rows, len(templates))):
                template_address = get_address(templates, row)
                total = i = 0
                while i + _LONG_VECTOR_BYTES <= size:
                    total += _compute_long_l1(template_address + i, probe_address + i)
                    i += _LONG_VECTOR_BYTES
                while i + _SHORT_VECTOR_BYTES <= size:
                    total += _compute_short_l1(template_address + i, probe_address + i)
                    i += _SHORT_VECTOR_BYTES
                while i < size:
                    total += abs(int32(templates[row, i]) - int32(probes[probe, i]))  # uint8 would wrap around.
                    i += 1
                distances[probe, uint64(row)] = total


@njit(nogil=True, cache=True)
def _compute_l2(probes: Templates, templates: Templates, block_rows: int, distances: RawDistances) -> None:
    size = templates.shape[1]
    for start in range(0, len(templates), block_rows):
        for probe in range(len(probes)):
            probe_address = get_address(probes, probe)
            for row in range(start, min(start + block_rows, len(templates))):
                template_address = get_address(templates, row)
                total = i = 0
                while i + _SHORT_VECTOR_BYTES <= size:
                    total += _compute_squared_l2(template_address + i, probe_address + i)
                    i += _SHORT_VECTOR_BYTES
                while i < size:
                    total += (int32(templates[row, i]) - int32(probes[probe, i])) ** 2
                    i += 1
                distances[probe, uint64(row)] = total
    values = distances.ravel()
    for i in range(len(values)):  # A separate loop vectorizes.
        values[i] = int(L2_RESOLUTION * math.sqrt(values[i]) + 0.5)


@njit(nogil=True, cache=True)
def _compute_hamming(
    probes: NDArray[np.uint64], templates: NDArray[np.uint64], block_rows: int, distances: RawDistances
) -> None:
    for start in range(0, len(templates), block_rows):
        for probe in range(len(probes)):
            for row in range(start, min(start + block_rows, len(templates))):
                total = uint64(0)
                for i in range(templates.shape[1]):
                    # LLVM recognizes this population count, and emits popcnt for it.
                    bits = templates[uint64(row), i] ^ probes[probe, i]
                    bits -= (bits >> uint64(1)) & uint64(0x5555555555555555)
                    bits = (bits & uint64(0x3333333333333333)) + ((bits >> uint64(2)) & uint64(0x3333333333333333))
                    bits = (bits + (bits >> uint64(4))) & uint64(0x0F0F0F0F0F0F0F0F)
                    total += (bits * uint64(0x0101010101010101)) >> uint64(56)
                distances[probe, uint64(row)] = total


@njit(nogil=True, cache=True)
def _compute_intersection(
    probes: NDArray[np.uint16], templates: NDArray[np.uint16], block_rows: int, distances: RawDistances
) -> None:
    # sum(probe) - sum(min(probe, template)) ranks as the intersection does, and is 0 for identical histograms.
    for start in range(0, len(templates), block_rows):
        for probe in range(len(probes)):
            for row in range(start, min(start + block_rows, len(templates))):
                total = int32(0)
                for i in range(templates.shape[1]):
                    value = probes[probe, i]
                    total = int32(total + int32(value) - int32(min(value, templates[uint64(row), i])))
                distances[probe, uint64(row)] = total
