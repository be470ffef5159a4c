"""What every processor can do, but the compiler does not find by itself. Only kernels may call these."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WIDTH, WORD_BITS = 16, 64
INT32 = ir.IntType(32)
VECTOR = ir.VectorType(ir.IntType(16), WIDTH)
WHOLE_FLOAT_BITS = 0x433 << 52  # of 2.0**52, whose lower bits count ones


@intrinsic
def count_below(_: Any, values: Any, count: Any, first: Any, out: Any) -> Any:
    """For uint16 arrays: out[i] = sum(values[:count] < values[i]), for WIDTH of i from `first` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, target = (context.make_array(signature.args[at])(context, builder, arguments[at]).data for at in (0, 3))

        def vector_in(array: Any) -> Any:
            return builder.bitcast(builder.gep(array, [arguments[2]]), VECTOR.as_pointer())

        own, counts = builder.load(vector_in(source), align=2), cgutils.alloca_once_value(builder, VECTOR(None))
        with cgutils.for_range(builder, arguments[1]) as loop:
            one = builder.insert_element(VECTOR(None), builder.load(builder.gep(source, [loop.index])), INT32(0))
            is_below = builder.icmp_unsigned(
                "<", builder.shuffle_vector(one, one, ir.VectorType(INT32, WIDTH)(None)), own
            )
            builder.store(builder.add(builder.load(counts), builder.zext(is_below, VECTOR)), counts)
        builder.store(builder.load(counts), vector_in(target), align=2)

    return types.none(values, types.int64, types.int64, out), generate


@intrinsic
def unequal_bits(_: Any, values: Any, first: Any, value: Any) -> Any:
    """For a uint16 array: a word whose bit i says whether values[first + i] != value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = _address(context, builder, signature, arguments)
        same = _vector(builder, [builder.trunc(arguments[2], VECTOR.element)] * WORD_BITS)
        own = builder.load(builder.bitcast(start, same.type.as_pointer()), align=2)
        return builder.bitcast(builder.icmp_unsigned("!=", own, same), ir.IntType(WORD_BITS))

    return types.uint64(values, types.int64, types.int64), generate


@intrinsic
def eight_bytes(_: Any, array: Any, at: Any) -> Any:
    """Of a uint8 array, from array.flat[at] on, as one word. The first is the lowest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(first, ir.IntType(WORD_BITS).as_pointer()), align=1)

    return types.uint64(array, types.int64), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The place of the lowest bit that is set."""
    return types.int64(types.uint64), lambda _, builder, __, arguments: builder.cttz(arguments[0], cgutils.true_bit)


@intrinsic
def add_vector(_: Any, array: Any, at: Any, numbers: Any) -> Any:
    """Add a tuple of numbers of its type to array.flat[at:], all at once."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _add_to(context, builder, signature, arguments, _vector(builder, cgutils.unpack_tuple(builder, arguments[2])))

    return types.none(array, types.int64, numbers), generate


@intrinsic
def add_fields(_: Any, array: Any, at: Any, word: Any, shifts: Any, masks: Any, signs: Any) -> Any:
    """Add the fields of a word to the floats array.flat[at:], all at once. Field i is word >> shifts[i] & masks[i],
    with the bit signs[i] counting negative."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        shift, mask, sign = (_vector(builder, cgutils.unpack_tuple(builder, own)) for own in arguments[3:])
        fields = builder.and_(builder.lshr(_vector(builder, [arguments[2]] * len(shifts)), shift), mask)
        zero, floats = builder.or_(sign, sign.type(WHOLE_FLOAT_BITS)), ir.VectorType(ir.DoubleType(), len(shifts))
        values = builder.fsub(builder.bitcast(builder.xor(fields, zero), floats), builder.bitcast(zero, floats))
        _add_to(context, builder, signature, arguments, values)

    return types.none(array, types.int64, types.int64, shifts, masks, signs), generate


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to bring array.flat[at] into the cache, and do not wait. It may lie beyond the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        item = _address(context, builder, signature, arguments)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        to_read, to_keep, as_data = INT32(0), INT32(3), INT32(1)
        builder.call(function, [builder.bitcast(item, cgutils.voidptr_t), to_read, to_keep, as_data])

    return types.none(array, types.int64), generate


def _vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, INT32(lane))
    return vector


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The first two arguments are an array and a place in it."""
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


def _add_to(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> None:
    first = _address(context, builder, signature, arguments)
    items = builder.bitcast(first, vector.type.as_pointer())
    add = builder.add if isinstance(vector.type.element, ir.IntType) else builder.fadd
    builder.store(add(builder.load(items, align=8), vector), items, align=8)
