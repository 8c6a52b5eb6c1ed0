"""The operations on lanes, as LLVM's vector instructions."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from stream_nb.kernels.plain_lanes import LANES

intrinsic: Callable[[Any], Any] = extending.intrinsic  # Its own type keeps the typing context.

_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)
_FUSED = ("contract",)  # A multiplication and an addition may become one instruction.


class _Vector(types.Type):
    def __init__(self, holds_flags: bool) -> None:
        super().__init__("Mask" if holds_flags else "Lanes")
        self.holds_flags = holds_flags


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, _FLAGS if vector.holds_flags else _FLOATS)  # type: ignore[no-untyped-call]


_LANES, _MASK = _Vector(False), _Vector(True)


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """`emit` gets vectors: a plain number is repeated in every lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = (
            value
            if isinstance(kind, _Vector)
            else _repeated(builder, context.cast(builder, value, kind, types.float64))
            for value, kind in zip(values, signature.args, strict=True)
        )
        return emit(builder, *vectors)

    return lower


def _operator(symbol: Any, result: _Vector, emit: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda _: lambda a, b: result if {a, b} & {_LANES, _MASK} else None)
    for operands in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(symbol, *operands)(_lowering(emit))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _symbol in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _operator(_symbol, _LANES, lambda b, x, y, i=_instruction: getattr(b, i)(x, y, "", _FUSED))
for _name, _test in {"gt": ">", "lt": "<", "eq": "=="}.items():
    _operator(getattr(operator, _name), _MASK, lambda b, x, y, t=_test: b.fcmp_ordered(t, x, y))
_operator(operator.and_, _MASK, ir.IRBuilder.and_)


def _llvm(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, arguments, **flags)


def _cells(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any, Any]:
    """The address of `array[index]`, its alignment, and which lanes are in bounds."""
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    if isinstance(index_kind, types.Integer):
        at = context.cast(builder, values[1], index_kind, types.intp)
        address, room = builder.gep(array.data, [at]), builder.sub(array.nitems, at)
    else:
        parts = zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True)
        index = [context.cast(builder, part, own, types.intp) for part, own in parts]
        address = cgutils.get_item_pointer(context, builder, kind, array, index)
        room = builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], index[-1])
    inside = builder.icmp_signed("<", _BITS(list(range(LANES))), _repeated(builder, room))
    return address, ir.IntType(32)(8), inside


def _is_floats(array: Any, index: Any) -> bool:
    is_index = isinstance(index, types.Integer) or len(index) == array.ndim
    return bool(array.dtype == types.float64 and array.layout == "C" and is_index)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The floats from `array[index]` on. Lanes past the end of the last axis are 0.

    An index that is not a tuple counts through the whole array, as if it were flat.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cells = _cells(context, builder, signature, values)
        return _llvm(builder, "masked.load.v8f64.p0", _FLOATS, *cells, _FLOATS(None))

    return (_LANES(array, index), lower) if _is_floats(array, index) else None


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write from `array[index]` on, as far as the last axis goes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cells = _cells(context, builder, signature, values)
        _llvm(builder, "masked.store.v8f64.p0", ir.VoidType(), values[2], *cells)

    return (types.none(array, index, _LANES), lower) if _is_floats(array, index) else None


@intrinsic
def repeated(_: Any, value: Any) -> Any:
    return _LANES(value), _lowering(lambda builder, lanes: lanes)


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return _LANES(_MASK, chosen, otherwise), _lowering(ir.IRBuilder.select)


@intrinsic
def anywhere(_: Any, mask: Any) -> Any:
    emit = _lowering(lambda b, flags: _llvm(b, "vector.reduce.or.v8i1", ir.IntType(1), flags))
    return types.boolean(_MASK), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        zero = ir.DoubleType()(-0.0)
        return _llvm(builder, "vector.reduce.fadd.v8f64", zero.type, zero, x, fastmath=("reassoc",))

    return types.float64(_LANES), _lowering(emit)


@intrinsic
def largest(_: Any, lanes: Any) -> Any:
    """Of lanes that hold no NaN."""

    def emit(builder: Any, x: Any) -> Any:
        return _llvm(builder, "vector.reduce.fmax.v8f64", ir.DoubleType(), x, fastmath=("nnan",))

    return types.float64(_LANES), _lowering(emit)


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    return _LANES(_LANES), _lowering(lambda b, x: _llvm(b, "sqrt.v8f64", _FLOATS, x))


def _on_bits(change: Callable[[Any, Any], Any]) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        return builder.bitcast(change(builder, builder.bitcast(x, _BITS)), _FLOATS)

    return intrinsic(lambda _, lanes: (_LANES(_LANES), _lowering(emit)))


# x = mantissa(x) * 2 ** exponent(x), for a positive, normal x. The mantissa is from 1 to 2.
mantissa = _on_bits(lambda b, bits: b.or_(b.and_(bits, _BITS(2**52 - 1)), _BITS(1023 << 52)))
lower_exponent = _on_bits(lambda b, bits: b.or_(b.lshr(bits, _BITS(52)), _BITS(1075 << 52)))
raise_exponent = _on_bits(lambda b, bits: b.shl(bits, _BITS(52)))
