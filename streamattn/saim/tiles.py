"""The scan's innermost loop, in explicit vectors.

Left to itself, the compiler vectorises across positions and so stores the sums after every few taps. Here a
tile of sums stays in registers through all the taps. LLVM fits the vectors to whatever the CPU has.
"""

from collections.abc import Callable
from itertools import product
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamattn.saim.pixels import Floats, Integers

_LANES, _VECTORS = 16, 3  # With two rows of weights, that fills 12 of AVX2's 16 registers.
TILE = _LANES * _VECTORS

Weigher = Callable[[Floats, Integers, Floats, Floats, int], None]


def weigher(rows: int) -> Weigher:
    """For kernels to call, on contiguous arrays. With no check of bounds, for TILE positions from `start`:

    sums[row, x] = sum(weights[row] * source[x + offsets])
    """
    vector = ir.VectorType(ir.FloatType(), _LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, offsets, weights, sums = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args[:4], arguments, strict=False)
        )
        start = arguments[4]

        def row_of(array: Any, row: int) -> Any:
            return builder.gep(
                array.data, [builder.mul(builder.extract_value(array.shape, 1), start.type(row))]
            )

        def vector_at(floats: Any, part: int) -> Any:
            place = builder.add(start, start.type(part * _LANES))
            return builder.bitcast(builder.gep(floats, [place]), vector.as_pointer())

        def spread(number: Any) -> Any:
            first = builder.insert_element(vector(None), number, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _LANES)(None))

        tile = product(range(_VECTORS), range(rows))  # In the other order, registers spill.
        totals = {place: cgutils.alloca_once_value(builder, vector(None)) for place in tile}
        with cgutils.for_range(builder, offsets.nitems) as tap:
            shifted = builder.gep(source.data, [builder.load(builder.gep(offsets.data, [tap.index]))])
            for (part, row), total in totals.items():
                weight = spread(builder.load(builder.gep(row_of(weights, row), [tap.index])))
                term = builder.fmul(weight, builder.load(vector_at(shifted, part), align=4), flags=["fast"])
                builder.store(builder.fadd(builder.load(total), term, flags=["fast"]), total)
        for (part, row), total in totals.items():
            builder.store(builder.load(total), vector_at(row_of(sums, row), part), align=4)

    def weigh(typing: Any, source: Any, offsets: Any, weights: Any, sums: Any, start: Any) -> Any:
        return types.void(source, offsets, weights, sums, types.intp), generate

    return cast(Weigher, intrinsic(weigh))
