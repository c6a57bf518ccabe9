"""A SIMD vector of float32 for numba, which cannot otherwise keep sums in registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 32  # LLVM splits this into whatever registers the processor has

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSED = ["contract"]


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _Lanes()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    item = cgutils.get_item_pointer(context, builder, signature.args[0], matrix, arguments[1:3])
    return builder.bitcast(item, _VECTOR.as_pointer())


def _repeat(builder: Any, scalar: Any) -> Any:
    index = ir.IntType(32)
    first = builder.insert_element(_VECTOR(None), scalar, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, LANES)(None))


@intrinsic
def zeros(_: Any) -> Any:
    """Lanes that all hold 0."""
    return _lanes(), lambda *_: _VECTOR(None)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + LANES]`"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _lanes(matrix, types.intp, types.intp), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, values: Any) -> Any:
    """`matrix[row, column : column + LANES] = values`"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.void(matrix, types.intp, types.intp, _lanes), emit


@intrinsic
def add_product(_: Any, total: Any, values: Any, scalar: Any) -> Any:
    """`total + values * scalar`"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(arguments[1], _repeat(builder, arguments[2]), flags=_FUSED)
        return builder.fadd(arguments[0], product, flags=_FUSED)

    return _lanes(_lanes, _lanes, types.float32), emit


@intrinsic
def add_squared_gap(_: Any, total: Any, values: Any, scalar: Any) -> Any:
    """`total + (values - scalar) ** 2`"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        gap = builder.fsub(arguments[1], _repeat(builder, arguments[2]))
        return builder.fadd(arguments[0], builder.fmul(gap, gap, flags=_FUSED), flags=_FUSED)

    return _lanes(_lanes, _lanes, types.float32), emit


@intrinsic
def add_gap(_: Any, total: Any, values: Any, scalar: Any) -> Any:
    """`total + abs(values - scalar)`"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        gap = builder.fsub(arguments[1], _repeat(builder, arguments[2]))
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        size = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fabs.v{LANES}f32")
        return builder.fadd(arguments[0], builder.call(size, [gap]))

    return _lanes(_lanes, _lanes, types.float32), emit
