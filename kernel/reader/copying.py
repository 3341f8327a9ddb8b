"""`memcpy` and `memset`, as one assignment or a loop over the widest unit that divides the size."""

from __future__ import annotations

from nomp.kernels import ir
from nomp.kernels.reader import arithmetic, memory, operators, pointers, types
from nomp.kernels.reader.context import Context
from nomp.kernels.reader.types import Arithmetic, CType, invalid
from nomp.kernels.reader.values import Address, Cursor, Number, Place, Value, map_cursors


def _units(size: ir.Expr, unit: int) -> ir.Expr | None:
    """`size / unit`, if that is plainly whole."""
    if unit == 1:
        return size
    if (known := arithmetic.integer(size)) is not None:
        return None if known % unit else arithmetic.long(known // unit)
    if isinstance(size, ir.Cast) and arithmetic.scalar(size.operand).size == 8:
        return _units(size.operand, unit)
    if isinstance(size, ir.Binary) and size.op == "*":
        for factor, other in ((size.left, size.right), (size.right, size.left)):
            if found := _units(factor, unit):
                return arithmetic.times(found, other)
    return None


def call(ctx: Context, name: str, values: list[Value]) -> Value:
    size = operators.as_type(operators.number(values[2], integer=True), types.SIZE).expr
    target, source = (memory.pinned(ctx, each) for each in values[:2])
    if not isinstance(target, Address) or isinstance(source, Address) != (name == "memcpy"):
        raise invalid(f"`{name}` is given an argument of the wrong type")
    unit: CType = types.leaf(target.type.target)
    is_zero = isinstance(source, Number) and arithmetic.integer(source.expr) == 0
    is_real = isinstance(unit, Arithmetic) and unit.scalar.kind != "complex"
    is_typed = (is_real and is_zero) or (name == "memcpy" and not isinstance(unit, types.Opaque))
    count = _units(size, types.element(unit).size or 1) if is_typed else None
    if not count:
        unit, count = types.BYTE, size

    def element(address: Address, index: ir.Expr) -> Place:
        typed = Address(types.Pointer(unit), map_cursors(address.choices, Cursor.settled))
        return Place(unit, pointers.advanced(ctx, typed, index).choices)

    def copy(index: ir.Expr) -> None:
        value = memory.load(ctx, element(source, index)) if isinstance(source, Address) else source
        memory.store(ctx, element(target, index), operators.convert(ctx, value, unit))

    if arithmetic.integer(count) == 1:
        copy(arithmetic.ZERO)
    else:
        counter = ctx.variable(name, ir.INDEX, id(ctx.node))
        ctx.known.learn("written", counter.name)
        stop = arithmetic.cast(ir.INDEX, ctx.pin(count, "count"))
        with ctx.capture() as body:
            copy(arithmetic.cast(ir.LONG, ir.Ref(counter), exact=True))
        ctx.emit(ir.Loop(counter, ir.Const(ir.INDEX, 0), stop, tuple(body), name, span=ctx.span))
    return Address(types.Pointer(types.VOID), target.choices)
