"""Work on several numbers at once, where the compiler does not find it by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WIDTH = 16
INT32 = ir.IntType(32)
VECTOR = ir.VectorType(INT32, WIDTH)


@intrinsic
def count_below(_: Any, values: Any, count: Any, first: Any, out: Any) -> Any:
    """In a kernel, for int32 arrays: out[i] = sum(values[:count] < values[i]), for WIDTH of i from `first` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, target = (context.make_array(signature.args[at])(context, builder, arguments[at]).data for at in (0, 3))

        def vector_in(array: Any) -> Any:
            return builder.bitcast(builder.gep(array, [arguments[2]]), VECTOR.as_pointer())

        own, counts = builder.load(vector_in(source), align=4), cgutils.alloca_once_value(builder, VECTOR(None))
        with cgutils.for_range(builder, arguments[1]) as loop:
            one = builder.insert_element(VECTOR(None), builder.load(builder.gep(source, [loop.index])), INT32(0))
            is_below = builder.icmp_signed("<", builder.shuffle_vector(one, one, VECTOR(None)), own)
            builder.store(builder.add(builder.load(counts), builder.zext(is_below, VECTOR)), counts)
        builder.store(builder.load(counts), vector_in(target), align=4)

    return types.none(values, types.int64, types.int64, out), generate
