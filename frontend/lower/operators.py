"""C's conversions and operators, on values that have been loaded."""

from __future__ import annotations

from nomp.frontend.lower import pointers, rows
from nomp.frontend.lower.context import Context
from nomp.frontend.lower.values import (
    NULL,
    Address,
    Aggregate,
    Cursor,
    Nothing,
    Number,
    Raw,
    Value,
    map_cursors,
    only,
)
from nomp.frontend.types import types
from nomp.frontend.types.types import Arithmetic, CType, Pointer, Record, Refusal, invalid
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic
from nomp.kernels.ir.arithmetic import COMPARISONS, cast

_INTEGER_ONLY = ("%", "&", "|", "^", "<<", ">>")


def convert(ctx: Context, value: Value, ctype: CType) -> Value:
    if ctype == types.VOID:
        return Nothing()
    match value, ctype:
        case Number(), Arithmetic():
            return as_type(value, ctype)
        case Address(), Arithmetic(_, scalar) if scalar.is_integer:
            is_test = scalar == ir.BOOL
            return Number(ctype, cast(scalar, (pointers.is_set if is_test else pointers.numeric)(ctx, value)))
        case Address(), Pointer():
            return pointers.converted(ctx, value, ctype)
        case Number(source, expr), Pointer() if source.scalar.is_integer:
            return Address(ctype, only(rows.from_integer(ctx, expr, ctype) or Raw(cast(ir.ULONG, expr))))
        case Aggregate(), Record() if value.type == ctype:
            return value
    types.element(ctype)
    raise invalid("this value cannot be converted to the type that is needed here")


def as_type(value: Number, ctype: Arithmetic) -> Number:
    return Number(ctype, cast(ctype.scalar, value.expr))


def number(value: Value, integer: bool = False) -> Number:
    """An operand after the integer promotions."""
    if not isinstance(value, Number) or (integer and not value.type.scalar.is_integer):
        raise invalid(f"{'an integer' if integer else 'a number'} is needed here")
    return as_type(value, types.promoted(value.type))


def truth(ctx: Context, value: Value) -> ir.Expr:
    return pointers.is_set(ctx, value) if isinstance(value, Address) else arithmetic.truth(number(value).expr)


def _in_width(result: Number, *operands: Value) -> Number:
    """Cut an unsigned result down to the widest of its operands, if that is a bit-field."""
    types_ = [each.type for each in operands if isinstance(each, Number)]
    widest = max(types_, key=lambda each: each.width or 8 * each.scalar.size)
    if not widest.width or widest.scalar.kind != "unsigned" or result.type.scalar != widest.scalar:
        return result
    mask = ir.Const(widest.scalar, (1 << widest.width) - 1)
    return Number(widest, arithmetic.binary("&", result.expr, mask))


def unary(ctx: Context, op: str, value: Value) -> Number:
    if op == "!":
        return Number(types.INT, arithmetic.negated(truth(ctx, value)))
    operand = number(value)
    is_complex = operand.type.scalar.kind == "complex"
    if op.startswith("__"):
        part, is_real = types.real_part(operand.type), "real" in op
        if is_complex:
            return Number(part, ir.Call(part.scalar, "creal" if is_real else "cimag", (operand.expr,)))
        return operand if is_real else Number(part, arithmetic.make_constant(part.scalar, 0))
    if op == "~" and is_complex:
        return Number(operand.type, ir.Call(operand.type.scalar, "conj", (operand.expr,)))
    if op == "~":
        return _in_width(Number(operand.type, arithmetic.unary("~", number(value, integer=True).expr)), value)
    return (
        operand if op == "+" else _in_width(Number(operand.type, arithmetic.unary("-", operand.expr)), value)
    )


def binary(ctx: Context, op: str, left: Value, right: Value) -> Value:
    if op == "...":
        raise invalid("a range of values is allowed only after `case` and in a designator")
    if isinstance(left, Address) or isinstance(right, Address):
        return _on_pointers(ctx, op, left, right)
    a, b = number(left, op in _INTEGER_ONLY), number(right, op in _INTEGER_ONLY)
    if op in ("<<", ">>"):
        return _in_width(Number(a.type, arithmetic.binary(op, a.expr, b.expr)), left)
    ctype = types.common(a.type, b.type)
    if ctype.scalar.kind == "complex" and op in COMPARISONS and op not in ("==", "!="):
        raise invalid("complex numbers have no order")
    first, second = as_type(a, ctype).expr, as_type(b, ctype).expr
    is_rounded = ctype.scalar.kind == "float" and op not in COMPARISONS and isinstance(first, ir.Const)
    if is_rounded and ctx.unit.settings.rounds and not ctx.in_static_data:
        first = ir.Call(ctype.scalar, "copysign", (first, first))  # so that it is not folded
    expr = arithmetic.binary(op, first, second)
    return Number(types.INT, expr) if op in COMPARISONS else _in_width(Number(ctype, expr), left, right)


def _on_pointers(ctx: Context, op: str, left: Value, right: Value) -> Value:
    if op in COMPARISONS or (op == "-" and isinstance(left, Address) and isinstance(right, Address)):
        pointer = left.type if isinstance(left, Address) else right.type
        a, b = (each if isinstance(each, Address) else convert(ctx, each, pointer) for each in (left, right))
        assert isinstance(a, Address) and isinstance(b, Address)
        if op in ("==", "!=") and only(NULL) in (a.choices, b.choices):
            is_set = pointers.is_set(ctx, b if a.choices == only(NULL) else a)
            return Number(types.INT, is_set if op == "!=" else arithmetic.negated(is_set))
        first, second, unit = pointers.positions(ctx, a, b)
        result = arithmetic.binary(op, first, second)
        return (
            Number(types.LONG, arithmetic.binary("/", result, unit))
            if op == "-"
            else Number(types.INT, result)
        )
    if op == "+" and isinstance(right, Address):
        left, right = right, left
    if op not in ("+", "-") or not isinstance(left, Address):
        raise invalid(f"`{op}` cannot be applied to a pointer")
    count = cast(ir.LONG, number(right, integer=True).expr)
    settled = Address(left.type, map_cursors(left.choices, Cursor.settled))
    return pointers.advanced(ctx, settled, count if op == "+" else arithmetic.unary("-", count))


def conditional_type(then: Value, otherwise: Value) -> CType:
    if isinstance(then, Number) and isinstance(otherwise, Number):
        return types.common(then.type, otherwise.type)
    if isinstance(then, Nothing) or isinstance(otherwise, Nothing):
        return types.VOID
    addresses = [each for each in (then, otherwise) if isinstance(each, Address)]
    typed = [each.type for each in addresses if each.choices != only(NULL)] or [
        each.type for each in addresses
    ]
    return next((each for each in typed if each.target == types.VOID), typed[0]) if typed else then.type


def select(condition: ir.Expr, then: Value, otherwise: Value) -> Value:
    """Both sides have the same type."""
    match then, otherwise:
        case Number(), Number():
            return Number(then.type, arithmetic.select(condition, then.expr, otherwise.expr))
        case Address(), Address():
            return _select_address(condition, then, otherwise)
        case Aggregate(), Aggregate():
            pairs = zip(then.pointers, otherwise.pointers, strict=False)
            inner = tuple(_select_address(condition, a, b) for a, b in pairs)
            return Aggregate(then.type, arithmetic.select(condition, then.expr, otherwise.expr), inner)
    return Nothing()


def _select_address(condition: ir.Expr, then: Address, otherwise: Address) -> Address:
    if len(then.choices) + len(otherwise.choices) > types.MOST_POINTERS:
        raise Refusal(f"this pointer has more than {types.MOST_POINTERS} possible targets", rule="limit")
    return Address(then.type, pointers.either(condition, then.choices, otherwise.choices))
