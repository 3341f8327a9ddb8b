"""Declare, load and store: from places and values to IR references and statements."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import islice

from nomp.frontend.lower import pointers, rows
from nomp.frontend.lower.context import INITIAL, Context, merged
from nomp.frontend.lower.values import (
    NULL,
    Address,
    Aggregate,
    Choices,
    Cursor,
    Nothing,
    Number,
    Place,
    Raw,
    Target,
    Value,
    byte_offset,
    map_cursors,
    only,
    whole,
)
from nomp.frontend.types import bitfields, types
from nomp.frontend.types.types import Arithmetic, ArrayOf, CType, Pointer, Record, Refusal, invalid
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build
from nomp.kernels.ir.arithmetic import binary, long


def leaves(ctype: CType) -> list[tuple[int, Pointer]]:
    return list(islice(types.pointer_leaves(ctype), types.MOST_POINTERS))


def new_local(ctx: Context, hint: str, ctype: CType, *key: Hashable) -> tuple[ir.Var, Place]:
    """A variable and the cells of its pointers. The caller emits its Declare."""
    types.count(ctype)
    var = ctx.variable(hint, types.storage(ctype), *key)
    for byte, _ in leaves(ctype):
        cell = pointers.declare_cell(ctx, var, byte, ctx.block)
        if ctx.flow and cell.key in ctx.flow:
            ctx.flow = {**ctx.flow, cell.key: INITIAL}
    return var, whole(var, ctype)


def temporary(ctx: Context, hint: str, ctype: CType) -> Place:
    var, place = new_local(ctx, hint, ctype, "temporary", id(ctx.node))
    ctx.emit(ir.Declare(var, None, ctx.span))
    return place


def define(ctx: Context, var: ir.Var, value: Value) -> None:
    """Declare a new local with its first value."""
    if isinstance(value, Address):
        pointers.write_cell(ctx, ctx.cells[var.name, 0], value.choices, is_initial=True)
    elif not isinstance(value, Nothing):
        ctx.emit(ir.Declare(var, value.expr, ctx.span))
    if isinstance(value, Aggregate):
        for (byte, _), address in zip(leaves(value.type), value.pointers, strict=False):
            pointers.write_cell(ctx, ctx.cells[var.name, byte], address.choices, is_initial=True)


def materialised(ctx: Context, value: Aggregate) -> Place:
    var, place = new_local(ctx, "value", value.type, id(ctx.node))
    define(ctx, var, value)
    return place


def pinned(ctx: Context, value: Value) -> Value:
    if isinstance(value, Address):
        return Address(value.type, pointers.pinned(ctx, value.choices))
    if isinstance(value, Aggregate):
        inner = tuple(Address(each.type, pointers.pinned(ctx, each.choices)) for each in value.pointers)
        return Aggregate(value.type, ctx.pin(value.expr), inner)
    return Number(value.type, ctx.pin(value.expr)) if isinstance(value, Number) else value


def _followed(ctx: Context, choices: Choices) -> Choices:
    """The choices that lead to memory. Following null is undefined, so that choice is dropped."""
    for _, target in choices:
        if isinstance(target, Raw) and not isinstance(target.address, ir.Const) and not ctx.unevaluated:
            if rows.begin_to_follow(ctx):
                continue
            message = "a kernel cannot follow a pointer that it may overwrite, or one computed as an integer"
            advice = "set the pointers before the loop, or keep the data in one array, as in `a[i * n + j]`"
            if not ctx.outer.has_host:
                message, advice = (
                    "a kernel function cannot follow a pointer that it loads",
                    "pass one flat array",
                )
            raise Refusal(message, advice, "varying-pointer")
    return tuple(choice for choice in choices if isinstance(choice[1], Cursor))


def _cursor(target: Target) -> Cursor:
    assert isinstance(target, Cursor)
    return target


def placeholder(ctx: Context, ctype: CType) -> Value:
    """A value that is never used, but for its type."""
    if isinstance(ctype, Pointer):
        return Address(ctype, only(NULL))
    if not isinstance(ctype, Arithmetic | Record):
        return Nothing()
    var = ctx.variable("unused", types.element(ctype))
    ctx.emit(ir.Declare(var, (), ctx.span))
    return Number(ctype, ir.Ref(var)) if isinstance(ctype, Arithmetic) else Aggregate(ctype, ir.Ref(var))


def reference(ctx: Context, cursor: Cursor, ctype: CType, writing: bool = False) -> ir.Ref:
    ref = replace(cursor.to_ref(ctype), span=ctx.span)
    if (ref.var.name, 0) in ctx.cells and ref.view and not isinstance(ctype, Pointer):
        raise Refusal("a kernel cannot take a pointer apart into bytes", "convert it to `uintptr_t`")
    if ref.view and ref.var in ctx.aliases:
        ctx.known.learn("written", ref.var.name)
    ref = ctx.outer.resolve(ref, writing)
    if writing:
        rows.note_store(ctx, ref, ctype)
    return ref


def _read(ctx: Context, cursor: Cursor, ctype: CType) -> ir.Expr:
    alias = ctx.aliases.get(cursor.ref.var)
    if alias is None or not cursor.is_typed_as(ctype):
        return reference(ctx, cursor, ctype)
    members = cursor.to_ref(ctype).members
    if not members:
        return alias
    assert isinstance(alias, ir.Ref)
    return ctx.outer.resolve(replace(alias, members=(*alias.members, *members), span=ctx.span), False)


def load(ctx: Context, place: Place) -> Value:
    ctype = place.type
    if isinstance(ctype, ArrayOf):
        return Address(Pointer(ctype.element), place.choices)
    if ctype == types.FUNCTION:
        return Address(Pointer(ctype), place.choices)
    if ctype == types.VOID:
        return Nothing()
    types.element(ctype)
    choices = _followed(ctx, place.choices)
    if not choices:
        return placeholder(ctx, ctype)
    if isinstance(ctype, Pointer):
        found = _load_pointer(ctx, _cursor(choices[-1][1]), ctype)
        for when, target in reversed(choices[:-1]):
            found = pointers.either(when, _load_pointer(ctx, _cursor(target), ctype), found)
        return Address(Pointer(ctype.target), found)
    if place.bits:
        assert isinstance(ctype, Arithmetic)
        if 32 < place.bits[1] < 64 and "__clang__" not in ctx.unit.source.macros:
            ctype = replace(ctype, width=place.bits[1])
        return bitfields.extract(ctype, place.bits, lambda k: _expr(load(ctx, _byte(place, k))))
    expr = pointers.choose(choices, lambda target: _read(ctx, _cursor(target), ctype))
    if isinstance(ctype, Arithmetic):
        return Number(replace(ctype, const=False), expr)
    assert isinstance(ctype, Record)
    inner = [load(ctx, each) for each in _pointer_places(replace(place, choices=choices))]
    return Aggregate(
        Record(ctype.definition), expr, tuple(each for each in inner if isinstance(each, Address))
    )


def _expr(value: Value) -> ir.Expr:
    assert isinstance(value, Number)
    return value.expr


def _byte(place: Place, index: int) -> Place:
    return Place(
        types.BYTE, map_cursors(place.choices, lambda cursor: cursor.advanced(types.BYTE, long(index)))
    )


def _pointer_places(place: Place) -> list[Place]:
    """The first pointers within a value, in the order of `leaves`."""
    found: list[Place] = []

    def visit(inner: Place) -> None:
        if isinstance(inner.type, Pointer):
            found.append(inner)
        elif isinstance(inner.type, Record):
            for member in inner.type.definition.layout.members:
                if len(found) < types.MOST_POINTERS and leaves(member.type):
                    visit(inner.member(member))
        elif isinstance(inner.type, ArrayOf) and inner.type.length:
            for index in range(min(build.constant(inner.type.length) or 0, types.MOST_POINTERS)):
                if len(found) < types.MOST_POINTERS:
                    visit(inner.element(long(index)))

    visit(place)
    return found


def _cells(ctx: Context, cursor: Cursor, ctype: Pointer) -> list[tuple[ir.Expr, pointers.Cell]]:
    """The cells that a cursor may be at, each with its condition. None for memory that is not followed."""
    ref = replace(cursor.to_ref(ctype), span=ctx.span)
    offset, root = byte_offset(ref), ctx.outer.roots.get(ref.var)
    byte = build.constant(offset)
    if byte is not None:
        if (root and root.by_value and (ref.var.name, byte) not in ctx.cells) and (
            target := ctx.outer.follow(ref, ctype)
        ):
            pointers.declare_cell(ctx, ref.var, byte, ctx.prologue, only(target))
        cell = ctx.cells.get((ref.var.name, byte))
        return [(arithmetic.TRUE, cell)] if cell else []
    if root:
        return []
    own = [
        (key[1], cell) for key, cell in ctx.cells.items() if isinstance(key, tuple) and key[0] == ref.var.name
    ]
    return (
        [(binary("==", offset, long(at)), cell) for at, cell in own] if len(own) < types.MOST_POINTERS else []
    )


def _load_pointer(ctx: Context, cursor: Cursor, ctype: Pointer) -> Choices:
    if cells := _cells(ctx, cursor, ctype):
        found = pointers.read_cell(ctx, cells[-1][1])
        for when, cell in reversed(cells[:-1]):
            found = pointers.either(when, pointers.read_cell(ctx, cell), found)
        return found
    ref = replace(cursor.to_ref(ctype), span=ctx.span)
    root = ctx.outer.roots.get(ref.var)
    is_fixed = root and not (root.by_value and ctx.known.assumes("written", ref.var.name))
    if is_fixed and not rows.is_walk(ctx, ref) and (target := ctx.outer.follow(ref, ctype)):
        ctx.outer.roots[target.ref.var].loads = ctx.outer.roots[ref.var].loads | {rows.site(ctx)}
        return only(target)
    address = _read(ctx, cursor, ctype)
    return only(rows.loaded(ctx, ref, address, ctype) or Raw(address))


def branch(ctx: Context, cases: list[tuple[ir.Expr, Callable[[], None]]]) -> None:
    """Run the first action whose condition holds, or else the last."""
    if len(cases) < 2:
        for _, action in cases:
            action()
        return
    before = ctx.flow
    with ctx.capture() as then:
        cases[0][1]()
    after, ctx.flow = ctx.flow, before
    with ctx.capture() as otherwise:
        branch(ctx, cases[1:])
    ctx.flow = merged(after, ctx.flow)
    ctx.emit(ir.If(cases[0][0], tuple(then), tuple(otherwise), ctx.span))


def store(ctx: Context, place: Place, value: Value, is_initial: bool = False) -> None:
    """The value already has the place's type."""
    if isinstance(value, Nothing) or isinstance(place.type, ArrayOf):
        raise invalid("this cannot be assigned to")
    if ctx.unevaluated:
        return
    choices = _followed(ctx, place.choices)
    if place.bits or (isinstance(value, Aggregate) and value.pointers):
        place, value = replace(place, choices=choices and pointers.pinned(ctx, choices)), pinned(ctx, value)
        choices = place.choices
    if place.bits and choices:
        for index, byte in bitfields.insert(
            _expr(value), place.bits, lambda k: _expr(load(ctx, _byte(place, k)))
        ):
            store(ctx, _byte(place, index), Number(types.BYTE, byte))
        return

    def write(target: Target) -> Callable[[], None]:
        if isinstance(value, Address):
            return lambda: _store_pointer(ctx, _cursor(target), value, is_initial, in_memory=True)
        assert not isinstance(value, Nothing)
        return lambda: _store_data(ctx, _cursor(target), value, is_initial)

    branch(ctx, [(when, write(target)) for when, target in choices])


def _store_data(ctx: Context, cursor: Cursor, value: Number | Aggregate, is_initial: bool) -> None:
    ctx.emit(ir.Assign(reference(ctx, cursor, value.type, writing=True), value.expr, ctx.span))
    if isinstance(value, Aggregate):
        for inner, address in zip(
            _pointer_places(Place(value.type, only(cursor))), value.pointers, strict=False
        ):
            _store_pointer(ctx, _cursor(inner.choices[0][1]), address, is_initial, in_memory=False)


def _store_pointer(ctx: Context, cursor: Cursor, address: Address, is_initial: bool, in_memory: bool) -> None:
    cells = _cells(ctx, cursor, address.type)
    if in_memory and not (cells and cursor.ref.var.type == ir.ULONG):
        # A struct or an array may be copied whole, so it holds the address as a number too.
        address = Address(address.type, pointers.pinned(ctx, address.choices))
        target = reference(ctx, cursor, address.type, writing=True)
        if cursor.ref.var in ctx.outer.roots:
            pointers.refuse_invented(ctx, address)
        ctx.emit(ir.Assign(target, pointers.numeric(ctx, address), ctx.span))

    def write(cell: pointers.Cell) -> Callable[[], None]:
        return lambda: pointers.write_cell(ctx, cell, address.choices, is_initial and len(cells) == 1)

    branch(ctx, [(when, write(cell)) for when, cell in cells])
