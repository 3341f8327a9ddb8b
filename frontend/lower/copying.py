"""`memcpy` and `memset`, as one assignment or a loop over the widest unit that divides the size."""

from __future__ import annotations

from nomp.frontend.lower import memory, operators, pointers
from nomp.frontend.lower.context import Context
from nomp.frontend.lower.values import NULL, Address, Cursor, Number, Place, Value, map_cursors, only
from nomp.frontend.types import types
from nomp.frontend.types.types import Arithmetic, CType, Refusal, invalid
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build


def _units(size: ir.Expr, unit: int) -> ir.Expr | None:
    """`size / unit`, if that is plainly whole."""
    if unit == 1:
        return size
    if (known := build.constant(size)) is not None:
        return None if known % unit else arithmetic.long(known // unit)
    if isinstance(size, ir.Cast) and arithmetic.scalar(size.operand).size == 8:
        return _units(size.operand, unit)
    if isinstance(size, ir.Binary) and size.op == "*":
        for factor, other in ((size.left, size.right), (size.right, size.left)):
            if found := _units(factor, unit):
                return arithmetic.times(found, other)
    return None


def elements(size: ir.Expr, ctype: CType) -> ir.Expr:
    """How many of that type it takes to hold so many bytes."""
    unit = arithmetic.cast(ir.LONG, types.size(ctype))
    if (known := build.constant(unit)) is not None and (whole := _units(size, known or 1)):
        return arithmetic.cast(ir.LONG, whole)
    return arithmetic.binary("/", arithmetic.plus(size, arithmetic.plus(unit, arithmetic.long(-1))), unit)


def call(ctx: Context, name: str, values: list[Value]) -> Value:
    size = operators.as_type(operators.number(values[2], integer=True), types.SIZE).expr
    target, source = (memory.pinned(ctx, each) for each in values[:2])
    if not isinstance(target, Address) or isinstance(source, Address) != (name == "memcpy"):
        raise invalid(f"`{name}` is given an argument of the wrong type")
    unit: CType = types.leaf(target.type.target)
    is_zero = isinstance(source, Number) and build.constant(source.expr) == 0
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

    if build.constant(count) == 1:
        copy(arithmetic.ZERO)
    else:
        counter = ctx.variable(name, ir.INDEX, id(ctx.node))
        ctx.known.learn("written", counter.name)
        stop = arithmetic.cast(ir.INDEX, ctx.pin(count, "count"))
        with ctx.capture() as body:
            copy(arithmetic.cast(ir.LONG, ir.Ref(counter), exact=True))
        ctx.emit(ir.Loop(counter, ir.Const(ir.INDEX, 0), stop, tuple(body), name, span=ctx.span))
    if unit == types.BYTE:
        _overwrite_pointers(ctx, target, size, is_zero)
    return Address(types.Pointer(types.VOID), target.choices)


def _overwrite_pointers(ctx: Context, target: Address, size: ir.Expr, is_zero: bool) -> None:
    """The pointers in a local are kept apart from its bytes."""
    for _, cursor in target.choices:
        if not isinstance(cursor, Cursor):
            continue
        start, count = build.constant(cursor.byte_offset), build.constant(size)
        for key, cell in list(ctx.cells.items()):
            if not isinstance(key, tuple) or key[0] != cursor.ref.var.name:
                continue
            if start is None or count is None:
                if cursor.ref.members:  # it stays in that member
                    continue
            elif not start - 8 < key[1] < start + count:
                continue
            if not is_zero or start is None or count is None or len(target.choices) > 1:
                raise Refusal(
                    "a kernel cannot overwrite a pointer byte by byte", "assign the members instead"
                )
            pointers.write_cell(ctx, cell, only(NULL), is_initial=False)
