"""Pointer variables, and arithmetic on pointers.

A pointer that is set once is just its value. One that is reassigned becomes two variables: a tag that
says which array it points into, and an offset. The tag is read only where several arrays are possible.
In a kernel that follows loaded pointers, a third holds the pointer to the row.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

from nomp.frontend.lower import rows
from nomp.frontend.lower.context import INITIAL, Context
from nomp.frontend.lower.values import NULL, Address, Callee, Choices, Cursor, Raw, Target, map_cursors, only
from nomp.frontend.types import types
from nomp.frontend.types.types import Pointer, Refusal
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, formula, walk
from nomp.kernels.ir.arithmetic import FALSE, ZERO, binary, cast, long, plus, select

# Locals have no host address. They get distinct ones above any that a host can have.
_LOCAL_ADDRESSES, _LOCAL_SPACING = 1 << 62, 1 << 40
_ANY_RAW = Raw(ir.Const(ir.ULONG, 1))


@dataclass(slots=True)
class Cell:
    """The storage of one pointer. `initial` is what tag 0 stands for."""

    key: Hashable
    tag: ir.Var
    offset: ir.Var
    initial: Choices = ()
    base: ir.Var | None = None


def declare_cell(ctx: Context, var: ir.Var, byte: int, block: list[ir.Stmt], initial: Choices = ()) -> Cell:
    key = (var.name, byte)
    tag, offset = (ctx.known.name(f"{var}_{part}", (key, part)) for part in ("tag", "offset"))
    cell = ctx.cells[key] = Cell(
        key, ir.Var(tag, ir.INT, str(var)), ir.Var(offset, ir.LONG, str(var)), initial
    )
    if ctx.known.assumes("reassigned", key):
        block += [ir.Declare(cell.tag, FALSE, ctx.span), ir.Declare(cell.offset, ZERO, ctx.span)]
        if rows.are_followed(ctx):
            cell.base = ir.Var(ctx.known.name(f"{var}_row", (key, "row")), ir.ULONG, str(var))
            block.append(ir.Declare(cell.base, NULL.address, ctx.span))
            ctx.known.learn("written", cell.base.name)
    return cell


def read_cell(ctx: Context, cell: Cell) -> Choices:
    if not ctx.known.assumes("reassigned", cell.key):
        return cell.initial or only(NULL)
    found: list[tuple[ir.Expr, Target]] = []
    for tag in sorted((ctx.flow or {}).get(cell.key, INITIAL)):
        if not tag and not cell.initial:
            continue
        base = ctx.known.bases[tag] if tag else _split(cell.initial[0][1])[0]
        if isinstance(base, Cursor):
            if not _is_alive(ctx, base.ref.var):
                continue
            # A pointer that only follows links stays at the start of a row, which bounds what it reaches.
            is_moved = not cell.base or ctx.known.assumes("moved", cell.key)
            base = replace(base, offset=base.offset and (ir.Ref(cell.offset) if is_moved else ZERO))
            base = replace(base, base=ir.Ref(cell.base) if base.base and cell.base else None)
        elif base == _ANY_RAW:
            base = Raw(cast(ir.ULONG, ir.Ref(cell.offset)))
        found.append((binary("==", ir.Ref(cell.tag), ir.Const(ir.INT, tag)), base))
    return tuple(found) or only(NULL)


def write_cell(ctx: Context, cell: Cell, choices: Choices, is_initial: bool) -> None:
    if not is_initial:
        ctx.known.learn("reassigned", cell.key)
        ctx.known.learn("written", cell.tag.name)
        ctx.known.learn("written", cell.offset.name)
    elif not ctx.known.assumes("reassigned", cell.key):
        cell.initial = pinned(ctx, map_cursors(choices, Cursor.settled), cell.offset.label)
        return

    def tag_of(target: Target) -> int:
        base = _split(target)[0]
        return 0 if cell.initial and base == _split(cell.initial[0][1])[0] else _tag(ctx, base)

    tags = frozenset(tag_of(target) for _, target in choices)
    tag = ctx.pin(choose(choices, lambda target: ir.Const(ir.INT, tag_of(target))), "tag")
    base = ctx.pin(choose(choices, _base), "row")
    ctx.emit(ir.Assign(ir.Ref(cell.offset), choose(choices, lambda target: _split(target)[1]), ctx.span))
    if cell.base and any(_split(target)[1] != ZERO for _, target in choices):
        ctx.known.learn("moved", cell.key)
    if cell.base and base != NULL.address:
        ctx.emit(ir.Assign(ir.Ref(cell.base), base, ctx.span))
    if len(tags) > 1 or tags != (ctx.flow or {}).get(cell.key, INITIAL):
        ctx.emit(ir.Assign(ir.Ref(cell.tag), tag, ctx.span))
    if ctx.flow is not None:
        ctx.flow = {**ctx.flow, cell.key: tags}


def _base(target: Target) -> ir.Expr:
    return (target.base if isinstance(target, Cursor) else None) or NULL.address


def _is_alive(ctx: Context, var: ir.Var) -> bool:
    return var in ctx.live or var in ctx.outer.roots or ctx.known.assumes("table", var.name)


def _tag(ctx: Context, base: Target) -> int:
    tag = ctx.known.tags.setdefault(base, len(ctx.known.tags) + 1)
    ctx.known.bases[tag] = base
    return tag


def _split(target: Target) -> tuple[Target, ir.Expr]:
    """The part that is known statically, and the offset from it."""
    if isinstance(target, Raw):
        return (NULL, ZERO) if target == NULL else (_ANY_RAW, cast(ir.LONG, target.address))
    if not isinstance(target, Cursor):
        return target, ZERO
    target = replace(target, base=target.base and _ANY_RAW.address)
    if not all(isinstance(index, ir.Const) for index in walk.operands(target.ref)):
        target = target.as_bytes()
    if not target.in_bytes and not types.shape(target.holder):
        return target, ZERO
    return replace(target, indices=(), offset=ZERO), target.flat_offset


def choose(choices: Choices, value: Callable[[Target], ir.Expr]) -> ir.Expr:
    result = value(choices[-1][1])
    for condition, target in reversed(choices[:-1]):
        result = result if (then := value(target)) == result else select(condition, then, result)
    return result


def either(condition: ir.Expr, then: Choices, otherwise: Choices) -> Choices:
    guarded = tuple((binary("&&", condition, when), target) for when, target in then[:-1])
    return (*guarded, (condition, then[-1][1]), *otherwise)


def pinned(ctx: Context, choices: Choices, hint: str = "pointer") -> Choices:
    def pin(expr: ir.Expr) -> ir.Expr:
        return ctx.pin(expr, f"{hint}_offset")

    def pin_target(target: Target) -> Target:
        if isinstance(target, Raw):
            return Raw(pin(target.address))
        return target.changed(pin) if isinstance(target, Cursor) else target

    conditions = [*(ctx.pin(when, "choice") for when, _ in choices[:-1]), arithmetic.TRUE]
    return tuple(zip(conditions, (pin_target(target) for _, target in choices), strict=True))


def numeric(ctx: Context, address: Address) -> ir.Expr:
    """The pointer as the host would see it, a ULONG."""

    def of(target: Target) -> ir.Expr:
        if isinstance(target, Raw):
            return target.address
        if not isinstance(target, Cursor):
            return ir.Const(ir.ULONG, _LOCAL_ADDRESSES + _tag(ctx, target) * _LOCAL_SPACING)
        if target.base:
            return binary("+", target.base, cast(ir.ULONG, target.byte_offset))
        var = target.ref.var
        if var in ctx.outer.roots and not ctx.outer.roots[var].by_value:
            start: ir.Expr = ir.Computed(ir.LONG, formula.Input("address", var.name))
        elif var in ctx.outer.roots and ctx.outer.has_host:
            root = ctx.outer.roots[var]
            host = f"&(long){{(long){root.host}}}"
            start = ir.Ref(ctx.outer.add(f"&{var}", types.LONG, "value", host, ctx.span).var)
        else:
            start = long(_LOCAL_ADDRESSES + _tag(ctx, Cursor(ir.Ref(var), types.BYTE)) * _LOCAL_SPACING)
        return cast(ir.ULONG, plus(start, target.byte_offset))

    return choose(address.choices, of)


def refuse_invented(ctx: Context, address: Address) -> None:
    """For a pointer that is about to meet the host's. A function or a string has no address in a kernel."""
    for _, target in address.choices:
        is_table = isinstance(target, Cursor) and ctx.known.assumes("table", target.ref.var.name)
        if (is_table or isinstance(target, Callee)) and not ctx.unevaluated:
            message = (
                "a kernel cannot store the address of a function or of static data, nor compare it with one"
            )
            raise Refusal(f"{message} from outside", "use a number or an enum constant in its place")


def advanced(ctx: Context, address: Address, count: ir.Expr) -> Address:
    pointee = address.type.target
    count = ctx.pin(count, "index") if len(address.choices) > 1 and arithmetic.is_larger(count, 32) else count

    def move(target: Target) -> Target:
        if isinstance(target, Raw) and (target != NULL or len(address.choices) == 1):
            return Raw(
                binary("+", target.address, cast(ir.ULONG, arithmetic.times(count, types.size(pointee))))
            )
        return target.advanced(pointee, count) if isinstance(target, Cursor) else target

    return Address(address.type, tuple((when, move(target)) for when, target in address.choices))


def positions(ctx: Context, left: Address, right: Address) -> tuple[ir.Expr, ir.Expr, ir.Expr]:
    """Two LONGs that compare as the pointers do, and by how much they differ for each element."""
    (_, a), (_, b), pointee = left.choices[0], right.choices[0], left.type.target
    is_single = len(left.choices) == len(right.choices) == 1
    unit = arithmetic.ONE if isinstance(pointee, types.Opaque) else types.size(pointee)
    if (
        is_single
        and isinstance(a, Cursor)
        and isinstance(b, Cursor)
        and (a.ref.var, a.base) == (b.ref.var, b.base)
    ):
        if a.ref == b.ref and a.is_typed_as(pointee) and b.is_typed_as(pointee):
            return a.flat_offset, b.flat_offset, types.count(pointee)
        return a.byte_offset, b.byte_offset, unit
    for mine, other in ((left, right), (right, left)):
        if any(isinstance(target, Raw) and target != NULL for _, target in other.choices):
            refuse_invented(ctx, mine)
    return cast(ir.LONG, numeric(ctx, left)), cast(ir.LONG, numeric(ctx, right)), unit


def is_set(ctx: Context, address: Address) -> ir.Expr:
    def of(target: Target) -> ir.Expr:
        if isinstance(target, Cursor):
            if target.base:
                return arithmetic.truth(target.base)
            root = ctx.outer.roots.get(target.ref.var)
            if not root or not root.is_pointee:
                return arithmetic.TRUE
            return binary("!=", ir.Computed(ir.LONG, formula.Input("address", root.var.name)), ZERO)
        return arithmetic.truth(target.address) if isinstance(target, Raw) else arithmetic.TRUE

    return arithmetic.truth(choose(address.choices, of))


def converted(ctx: Context, address: Address, pointer: Pointer) -> Address:
    is_completed = isinstance(address.type.target, types.Opaque) and isinstance(pointer.target, types.Record)
    if is_completed or (address.type.target == types.VOID and pointer.target != types.VOID):

        def retyped(cursor: Cursor) -> Cursor:
            return rows.retyped(ctx, cursor, pointer) if cursor.base else ctx.outer.retyped(cursor, pointer)

        return Address(pointer, map_cursors(address.choices, retyped))
    return Address(pointer, address.choices)
