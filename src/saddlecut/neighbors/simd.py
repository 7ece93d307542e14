"""The arithmetic of a scan as plain LLVM vector code, which compiles for any CPU.

Auto-vectorization would end each short row in a scalar loop, and BLAS would write every product to memory.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from saddlecut.neighbors.vector import (
    F32,
    I32,
    I64,
    broadcast_scalar,
    call_intrinsic,
    get_axis_length,
    get_element_pointer,
    get_vector_pointer,
    select_maximum,
    shuffle_lanes,
)
from saddlecut.utils.jit import llvm_intrinsic

ROW_LANES = 16
# The sums of this many queries and points fill 12 vector registers. numba caches kernels per CPU model.
PANEL_QUERIES = 6
PANEL_POINTS = 32 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 16


def _sum_over_differences(context: Any, builder: Any, signature: Any, args: Any, compute_term: Any) -> Any:
    """Sum `compute_term(difference, i)` over the vectors i of `args[0][args[1]] - args[2][args[3]]`, as float32."""
    n_features = get_axis_length(context, builder, signature.args[0], args[0], 1)
    result = cgutils.alloca_once(builder, F32)
    # For short rows the upper lanes would add only zeros, so both branches give the same bits.
    with builder.if_else(builder.icmp_signed("<=", n_features, I64(ROW_LANES // 2))) as branches:
        for branch, n_lanes in zip(branches, (ROW_LANES // 2, ROW_LANES), strict=True):
            with branch:
                total = _sum_in_lanes(context, builder, signature, args, compute_term, n_features, n_lanes)
                builder.store(total, result)
    return builder.load(result)


def _sum_in_lanes(
    context: Any, builder: Any, signature: Any, args: Any, compute_term: Any, n_features: Any, n_lanes: int
) -> Any:
    left = get_vector_pointer(context, builder, signature.args[0], args[0], n_lanes, args[1], I64(0))
    right = get_vector_pointer(context, builder, signature.args[2], args[2], n_lanes, args[3], I64(0))
    input_type = ir.VectorType(context.get_data_type(signature.args[0].dtype), n_lanes)
    float32_type = ir.VectorType(F32, n_lanes)
    total = cgutils.alloca_once_value(builder, float32_type(None))

    def accumulate(i: Any, load: Any) -> None:
        difference = builder.fsub(load(builder.gep(left, [i])), load(builder.gep(right, [i])))
        difference = difference if input_type == float32_type else builder.fptrunc(difference, float32_type)
        builder.store(builder.fadd(builder.load(total), compute_term(difference, i)), total)

    last_vector = builder.udiv(builder.sub(n_features, I64(1)), I64(n_lanes))
    with cgutils.for_range(builder, last_vector) as loop:
        accumulate(loop.index, lambda pointer: builder.load(pointer, align=4))
    tail_length = builder.sub(n_features, builder.mul(last_vector, I64(n_lanes)))
    tail_lengths = broadcast_scalar(builder, builder.trunc(tail_length, I32), n_lanes)
    tail_mask = builder.icmp_signed("<", tail_lengths.type(list(range(n_lanes))), tail_lengths)

    def load_tail(pointer: Any) -> Any:
        return call_intrinsic(builder, "masked.load", input_type, pointer, I32(4), tail_mask, input_type(None))

    accumulate(last_vector, load_tail)
    sums = builder.load(total)
    while half := sums.type.count // 2:
        lower_half = shuffle_lanes(builder, sums, sums, list(range(half)))
        upper_half = shuffle_lanes(builder, sums, sums, list(range(half, 2 * half)))
        sums = builder.fadd(lower_half, upper_half)
    return builder.extract_element(sums, I32(0))


@llvm_intrinsic
def compute_reduced_distance(typing_context: Any, queries: Any, query: Any, points: Any, point: Any, is_l1: Any) -> Any:
    """Return the squared Euclidean or (if `is_l1`) the Manhattan distance between two rows, equal on every CPU."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def compute_term(difference: Any, i: Any) -> Any:
            magnitude = call_intrinsic(builder, "fabs", difference.type, difference)
            return builder.select(args[4], magnitude, builder.fmul(difference, difference))

        return _sum_over_differences(context, builder, signature, args, compute_term)

    return types.float32(points, types.int64, points, types.int64, types.boolean), generate_code


@llvm_intrinsic
def subtract_origin(
    typing_context: Any, source: Any, row: Any, points: Any, origin: Any, target: Any, target_row: Any
) -> Any:
    """Write `source[row] - points[origin]` to `target[target_row]` and return its squared norm."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def compute_term(difference: Any, i: Any) -> Any:
            output = get_vector_pointer(context, builder, target, args[4], difference.type.count, args[5], I64(0))
            builder.store(difference, builder.gep(output, [i]), align=4)
            return builder.fmul(difference, difference)

        return _sum_over_differences(context, builder, signature, args, compute_term)

    return types.float32(points, types.int64, points, types.int64, target, types.int64), generate_code


@llvm_intrinsic
def multiply_panels(
    typing_context: Any, tile: Any, offsets: Any, panels: Any, start: Any, stop: Any, is_l1: Any, table: Any, slots: Any
) -> Any:
    """Compute a sum for each of the PANEL_QUERIES rows of `tile` and each point of `panels[start:stop]`.

    A panel has a column per point. A sum is `offsets[row]`, plus the column's last entry, plus the products of its
    other entries with the row, or if `is_l1` their maxima. The sums of a row are written from `table[slots[row]]` on.
    """

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        n_features = builder.sub(get_axis_length(context, builder, panels, args[2], 1), I64(1))
        rows = [I64(row) for row in range(PANEL_QUERIES)]
        outputs = []
        for row in rows:
            slot = builder.load(get_element_pointer(context, builder, slots, args[7], row))
            outputs.append(get_vector_pointer(context, builder, table, args[6], PANEL_POINTS, slot, I64(0)))

        def load_broadcast(array_type: Any, array: Any, *indices: Any) -> Any:
            value = builder.load(get_element_pointer(context, builder, array_type, array, *indices))
            return broadcast_scalar(builder, value, PANEL_POINTS)

        def add_maximum(column: Any, value: Any, total: Any) -> Any:
            return builder.fadd(total, select_maximum(builder, column, value))

        def add_product(column: Any, value: Any, total: Any) -> Any:
            return call_intrinsic(builder, "fmuladd", column.type, column, value, total)

        def multiply_panel(step: Any, add_term: Any) -> None:
            panel = builder.add(args[3], step)
            entries = get_vector_pointer(context, builder, panels, args[2], PANEL_POINTS, panel, I64(0), I64(0))
            last_entries = builder.load(builder.gep(entries, [n_features]), align=4)
            initial_sums = [builder.fadd(last_entries, load_broadcast(offsets, args[1], row)) for row in rows]
            sums = [cgutils.alloca_once_value(builder, total) for total in initial_sums]
            with cgutils.for_range(builder, n_features) as loop:
                column = builder.load(builder.gep(entries, [loop.index]), align=4)
                for row, total in zip(rows, sums, strict=True):
                    value = load_broadcast(tile, args[0], row, loop.index)
                    builder.store(add_term(column, value, builder.load(total)), total)
            for output, total in zip(outputs, sums, strict=True):
                builder.store(builder.load(total), builder.gep(output, [step]), align=4)

        n_panels = builder.sub(args[4], args[3])
        with builder.if_else(args[5]) as (l1_branch, l2_branch):
            with l1_branch, cgutils.for_range(builder, n_panels) as l1_loop:
                multiply_panel(l1_loop.index, add_maximum)
            with l2_branch, cgutils.for_range(builder, n_panels) as l2_loop:
                multiply_panel(l2_loop.index, add_product)

    return types.void(tile, offsets, panels, types.int64, types.int64, types.boolean, table, slots), generate_code
