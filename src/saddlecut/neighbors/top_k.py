"""Top-k buffers: each query's nearest candidates so far, kept sorted with vector instructions.

A candidate is one 64-bit key: the bits of its float32 distance above its index. Keys order by distance and
then by index, so ties need no extra code, and inserting one takes no branch that depends on the data.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from saddlecut.neighbors.vector import (
    F32,
    F64,
    I32,
    I64,
    broadcast_scalar,
    count_lanes,
    find_first_lane,
    get_axis_length,
    get_element_pointer,
    select_maximum,
    select_minimum,
    shuffle_lanes,
)
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import inline_kernel, kernel, llvm_intrinsic

KEY_LANES = 8
# The bits of an entry that hold a lane mask; see `expand_lane_masks`.
MASK_BITS = 32

_LANE_MASK = (1 << MASK_BITS) - 1
_UNROLL = 4
_NO_INDEX = 0xFFFFFFFF
# Keys are compared as float64, since AVX2 has no minimum of 64-bit integers. This offset to the distance's bits keeps
# them from being subnormal, which a thread in flush-to-zero mode would read as 0.
_DISTANCE_OFFSET = 1 << 20
_CACHE_LINE_BYTES = 64


def allocate_aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return an uninitialized array that starts a cache line, so that no vector straddles two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(n_bytes + _CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, buffer, offset=-buffer.ctypes.data % _CACHE_LINE_BYTES)


def allocate_top_k(n_queries: int, k: int, max_distances: Floats | float = np.inf) -> Ints:
    """Return empty buffers with capacity for `k` keys each, which accept distances up to `max_distances`."""
    keys = allocate_aligned((n_queries, -(-k // KEY_LANES) * KEY_LANES), np.int64)
    distance_bits = np.asarray(max_distances, np.float32).view(np.int32).astype(np.int64) + _DISTANCE_OFFSET
    keys[:] = (distance_bits << 32 | _NO_INDEX).reshape(-1, 1)
    return keys


def unpack_keys(keys: Ints, k: int) -> tuple[Ints, Floats]:
    """Return the indices and distances of the first `k` keys of each row; an empty slot has index -1."""
    indices = np.empty((len(keys), k), np.int32)
    distances = np.empty((len(keys), k), np.float32)
    unpack_keys_into(np.ascontiguousarray(keys), indices, distances)
    return indices, distances


@kernel
def unpack_keys_into(keys: Ints, indices: Ints, distances: Floats) -> None:
    """Like `unpack_keys`, into arrays of shape (n_queries, k)."""
    distance_bits = distances.view(np.int32)
    for row in range(len(keys)):
        for slot in range(indices.shape[1]):
            indices[row, slot] = keys[row, slot]
            distance_bits[row, slot] = (keys[row, slot] >> 32) - _DISTANCE_OFFSET


def offset_indices(keys: Ints, offset: int) -> Ints:
    """Return `keys` with `offset` added to the index of every slot that is not empty."""
    return np.where(keys & _NO_INDEX == _NO_INDEX, keys, keys + offset)


@inline_kernel
def expand_lane_masks(masks: Ints, n_masks: np.uint64, positions: Ints) -> np.uint64:
    """Write `base + lane` to `positions` for each set lane of `masks[:n_masks]`, and return their number.

    An entry of `masks` is a base above a mask of MASK_BITS lanes. `positions` needs MASK_BITS spare entries.
    """
    count = np.uint64(0)
    for slot in range(n_masks):
        base = masks[slot] >> MASK_BITS
        lanes = masks[slot] & _LANE_MASK
        cursor = count
        count += np.uint64(count_lanes(lanes))
        # Most masks need one iteration, so the exit is predictable.
        while lanes:
            for _ in range(_UNROLL):
                positions[cursor] = base + find_first_lane(lanes)
                lanes &= lanes - 1
                cursor += np.uint64(1)
    return count


@llvm_intrinsic
def insert_candidate(typing_context: Any, keys: Any, query: Any, distance: Any, index: Any) -> Any:
    """Insert a candidate into row `query` of `keys`, and drop the highest key."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        distance_bits = builder.zext(builder.add(builder.bitcast(args[2], I32), I32(_DISTANCE_OFFSET)), I64)
        key = builder.bitcast(builder.or_(builder.shl(distance_bits, I64(32)), args[3]), F64)
        new_keys = broadcast_scalar(builder, key, KEY_LANES)
        first_key = get_element_pointer(context, builder, keys, args[0], args[1], I64(0))
        row = builder.bitcast(first_key, new_keys.type.as_pointer())
        n_vectors = builder.udiv(get_axis_length(context, builder, keys, args[0], 1), I64(KEY_LANES))
        previous = cgutils.alloca_once_value(builder, new_keys.type(None))
        with cgutils.for_range(builder, n_vectors) as loop:
            # new[j] = max(old[j - 1], min(old[j], key))
            pointer = builder.gep(row, [loop.index])
            old_keys = builder.load(pointer, align=8)
            shifted_lanes = list(range(KEY_LANES - 1, 2 * KEY_LANES - 1))
            shifted = shuffle_lanes(builder, builder.load(previous), old_keys, shifted_lanes)
            minima = select_minimum(builder, old_keys, new_keys)
            builder.store(select_maximum(builder, shifted, minima), pointer, align=8)
            builder.store(old_keys, previous)

    return types.void(keys, types.int64, types.float32, types.int64), generate_code


@llvm_intrinsic
def get_kth_distance(typing_context: Any, keys: Any, query: Any, k: Any) -> Any:
    """Return the distance that a candidate must not exceed to enter the first k keys of row `query`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        key = builder.load(get_element_pointer(context, builder, keys, args[0], args[1], builder.sub(args[2], I64(1))))
        distance_bits = builder.trunc(builder.lshr(key, I64(32)), I32)
        return builder.bitcast(builder.sub(distance_bits, I32(_DISTANCE_OFFSET)), F32)

    return types.float32(keys, types.int64, types.int64), generate_code
