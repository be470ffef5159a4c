"""What every processor can do, but the compiler does not find by itself. Only kernels may call these."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WIDTH = 16
INT32 = ir.IntType(32)
VECTOR = ir.VectorType(ir.IntType(16), WIDTH)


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
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to bring array.flat[at] into the cache, and do not wait. It may lie beyond the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        item = builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        to_read, to_keep, as_data = INT32(0), INT32(3), INT32(1)
        builder.call(function, [builder.bitcast(item, cgutils.voidptr_t), to_read, to_keep, as_data])

    return types.none(array, types.int64), generate
