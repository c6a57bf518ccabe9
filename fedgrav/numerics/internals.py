"""What kernels take from numba's and llvmlite's internals, for which pyproject.toml bounds them.

That is a SIMD vector of float32, since numba cannot otherwise keep sums in registers, and two ways
to make a call on one row cheap.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16  # LLVM splits this into registers. Four sums of it fill half of those of AVX2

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


def compiled_for(function: Any, *arguments: Any) -> Callable[..., Any]:
    """A kernel's code for arguments of just these types, which is then called unchecked.

    numba would work out a model's type at each call, which takes longer than scoring a row.
    Here it does so once, in a millisecond or two.
    """
    entry: Callable[..., Any] = function.compile(tuple(map(numba.typeof, arguments)))
    return entry


@intrinsic
def borrowed(_: Any, kind: Any) -> Any:
    """A tuple whose arrays keep no count of references, which is slow. It must outlive its use."""

    def strip(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        if isinstance(kind, types.BaseTuple):
            items = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
            return context.make_tuple(builder, kind, [strip(context, builder, *it) for it in items])
        return value

    return kind(kind), lambda context, builder, _, given: strip(context, builder, kind, *given)
