"""A SIMD vector type for kernels, and its operations. They are plain LLVM vector code, which compiles for any CPU.

A vector may be wider than a register. A scalar second operand is broadcast. No index is checked or wrapped.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from saddlecut.utils.jit import llvm_intrinsic

I16 = ir.IntType(16)
I32 = ir.IntType(32)
I64 = ir.IntType(64)
F32 = ir.FloatType()
F64 = ir.DoubleType()
_INFINITY_BITS = 0x7F800000


class Vector(types.Type):
    """The numba type of `n_lanes` values of the type `dtype`."""

    def __init__(self, dtype: Any, n_lanes: int) -> None:
        self.dtype = dtype
        self.n_lanes = n_lanes
        super().__init__(f"Vector({dtype}, {n_lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element_type = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element_type, vector.n_lanes))  # type: ignore[no-untyped-call]


# Helpers for code generators.


def get_element_pointer(context: Any, builder: Any, array_type: Any, array: Any, *indices: Any) -> Any:
    """Return a pointer to `array[indices]`."""
    array = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, array, indices)


def get_vector_pointer(context: Any, builder: Any, array_type: Any, array: Any, n_lanes: int, *indices: Any) -> Any:
    """Return a pointer to the vectors that start at `array[indices]`."""
    pointer = get_element_pointer(context, builder, array_type, array, *indices)
    return builder.bitcast(pointer, ir.VectorType(context.get_data_type(array_type.dtype), n_lanes).as_pointer())


def get_axis_length(context: Any, builder: Any, array_type: Any, array: Any, axis: int) -> Any:
    """Return `array.shape[axis]`."""
    return builder.extract_value(context.make_array(array_type)(context, builder, array).shape, axis)


def shuffle_lanes(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    """Select `lanes` from the concatenation of two vectors."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def broadcast_scalar(builder: Any, value: Any, n_lanes: int) -> Any:
    """Return a vector with `value` in every lane."""
    vector = builder.insert_element(ir.Constant(ir.VectorType(value.type, n_lanes), None), value, I32(0))
    return shuffle_lanes(builder, vector, vector, [0] * n_lanes)


def call_intrinsic(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call the LLVM intrinsic `name` in its form for the vector type `result`."""
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    name = f"llvm.{name}.v{result.count}{result.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def select_minimum(builder: Any, first: Any, second: Any) -> Any:
    """Return the lower float of each lane, or that of `second` if either is NaN."""
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


def select_maximum(builder: Any, first: Any, second: Any) -> Any:
    """Return the higher float of each lane, or that of `second` if either is NaN."""
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _get_pointer_at(context: Any, builder: Any, signature: Any, args: Any, n_lanes: int) -> Any:
    """Return a pointer to the vector at the index tuple `args[1]` of the array `args[0]`."""
    typed_indices = zip(cgutils.unpack_tuple(builder, args[1]), signature.args[1], strict=True)
    indices = [context.cast(builder, index, index_type, types.intp) for index, index_type in typed_indices]
    return get_vector_pointer(context, builder, signature.args[0], args[0], n_lanes, *indices)


def _get_operands(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    vector, operand = signature.args
    if isinstance(operand, Vector):
        return args[0], args[1]
    return args[0], broadcast_scalar(builder, context.cast(builder, args[1], operand, vector.dtype), vector.n_lanes)


def _define_operation(generate_operation: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    def type_operation(typing_context: Any, vector: Any, operand: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return generate_operation(builder, *_get_operands(context, builder, signature, args))

        return vector(vector, operand), generate_code

    return llvm_intrinsic(type_operation)


# Operations for kernels. Each takes a vector and a second operand.

subtract_lanes = _define_operation(lambda builder, first, second: builder.fsub(first, second))
take_minimum = _define_operation(select_minimum)
take_maximum = _define_operation(select_maximum)
add_magnitudes = _define_operation(
    lambda builder, sums, terms: builder.fadd(sums, call_intrinsic(builder, "fabs", terms.type, terms))
)
add_squares = _define_operation(
    lambda builder, sums, terms: call_intrinsic(builder, "fmuladd", terms.type, terms, terms, sums)
)


@llvm_intrinsic
def load_vector(typing_context: Any, array: Any, indices: Any, n_lanes: Any) -> Any:
    """Return the `n_lanes` consecutive values from `array[indices]`. `indices` is a tuple, and `n_lanes` a constant."""
    if not isinstance(n_lanes, types.IntegerLiteral):
        return None

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_get_pointer_at(context, builder, signature, args, n_lanes.literal_value), align=4)

    return Vector(array.dtype, n_lanes.literal_value)(array, indices, n_lanes), generate_code


@llvm_intrinsic
def store_vector(typing_context: Any, array: Any, indices: Any, vector: Any) -> Any:
    """Write `vector` to consecutive values from `array[indices]`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _get_pointer_at(context, builder, signature, args, vector.n_lanes), align=4)

    return types.void(array, indices, vector), generate_code


@llvm_intrinsic
def fill_vector(typing_context: Any, value: Any, n_lanes: Any) -> Any:
    """Return a vector with `value` in each of its `n_lanes`, which is a constant."""
    if not isinstance(n_lanes, types.IntegerLiteral):
        return None

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return broadcast_scalar(builder, args[0], n_lanes.literal_value)

    return Vector(value, n_lanes.literal_value)(value, n_lanes), generate_code


@llvm_intrinsic
def round_to_float32(typing_context: Any, vector: Any) -> Any:
    """Convert a float64 vector."""
    result = Vector(types.float32, vector.n_lanes)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fptrunc(args[0], context.get_value_type(result))

    return result(vector), generate_code


@llvm_intrinsic
def find_lanes_within(typing_context: Any, vector: Any, bounds: Any) -> Any:
    """Return a bit for each lane of `vector` that is at most its bound. NaN is within no bound."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_within = builder.fcmp_ordered("<=", *_get_operands(context, builder, signature, args))
        return builder.zext(builder.bitcast(is_within, ir.IntType(vector.n_lanes)), I64)

    return types.int64(vector, bounds), generate_code


@llvm_intrinsic
def find_first_lane(typing_context: Any, lanes: Any) -> Any:
    """Return the position of the lowest set bit, or 64 if there is none."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate_code


@llvm_intrinsic
def count_lanes(typing_context: Any, lanes: Any) -> Any:
    """Return the number of set bits."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), generate_code


@llvm_intrinsic
def bound_lowest_lanes(typing_context: Any, vector: Any, count: Any) -> Any:
    """Return the `count`-th lowest lane of a float32 `vector`, rounded up by under 1%, or 0 if it is negative.

    A bitonic network sorts the leading 16 bits of the lanes, whose number must be a power of two. None may be NaN.
    """
    n_lanes = vector.n_lanes

    def compare_exchange(builder: Any, values: Any, partner_mask: int) -> Any:
        partners = shuffle_lanes(builder, values, values, [lane ^ partner_mask for lane in range(n_lanes)])
        minima = call_intrinsic(builder, "smin", values.type, values, partners)
        maxima = call_intrinsic(builder, "smax", values.type, values, partners)
        sources = [lane if lane < lane ^ partner_mask else n_lanes + lane for lane in range(n_lanes)]
        return shuffle_lanes(builder, minima, maxima, sources)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.VectorType(I32, n_lanes))
        values = builder.trunc(builder.ashr(bits, bits.type([16] * n_lanes)), ir.VectorType(I16, n_lanes))
        for stage in range(1, n_lanes.bit_length()):
            values = compare_exchange(builder, values, (1 << stage) - 1)
            for step in reversed(range(stage - 1)):
                values = compare_exchange(builder, values, 1 << step)
        leading_bits = builder.sext(builder.extract_element(values, builder.sub(args[1], I64(1))), I32)
        bound = builder.or_(builder.shl(leading_bits, I32(16)), I32(0xFFFF))
        bound = builder.select(builder.icmp_signed("<", bound, I32(0)), I32(0), bound)
        bound = builder.select(builder.icmp_signed(">", bound, I32(_INFINITY_BITS)), I32(_INFINITY_BITS), bound)
        return builder.bitcast(bound, F32)

    return types.float32(vector, types.int64), generate_code


@llvm_intrinsic
def load_scalar(typing_context: Any, array: Any, index: Any) -> Any:
    """Return `array[index]` by a load that LLVM does not vectorize. Its emulated gathers are slower."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = get_element_pointer(context, builder, array, args[0], args[1])
        return builder.load_atomic(pointer, "unordered", array.dtype.bitwidth // 8)

    return array.dtype(array, types.int64), generate_code


@llvm_intrinsic
def prefetch_element(typing_context: Any, array: Any, indices: Any) -> Any:
    """Start to load `array[indices]` into the cache. The tuple `indices` may be out of bounds."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
        prefetch = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        pointer = builder.bitcast(_get_pointer_at(context, builder, signature, args, 1), cgutils.voidptr_t)
        builder.call(prefetch, [pointer, I32(0), I32(3), I32(1)])

    return types.void(array, indices), generate_code
