"""Follow a pointer that only the kernel can load, as in `table[r][c]`; see `nomp.kernels.ir.rows`."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from nomp.frontend.lower.context import Context
from nomp.frontend.lower.values import Cursor
from nomp.frontend.parameters import Root
from nomp.frontend.types import types
from nomp.frontend.types.types import ArrayOf, CType, Pointer, Record, Refusal
from nomp.kernels import ir
from nomp.kernels.analysis.footprint import member_run
from nomp.kernels.ir import rows

_WORD = ir.ULONG.size


def are_followed(ctx: Context) -> bool:
    return ctx.known.assumes("follows rows")


def begin_to_follow(ctx: Context) -> bool:
    """Have the next pass follow loaded pointers, unless this one does."""
    if not ctx.outer.has_host or are_followed(ctx):
        return False
    ctx.known.learn("follows rows")
    ctx.known.has_stale_flows = True
    return True


def site(ctx: Context) -> Hashable:
    """The load in hand, in the same way in every pass."""
    return id(ctx.node), *map(id, ctx.frame.calls)


def is_walk(ctx: Context, place: ir.Ref) -> bool:
    """Whether the load follows its own result, as `p = p->next` does. The host cannot pass every link."""
    if ctx.known.assumes("walks", site(ctx)):
        return True
    if not ctx.outer.has_host or site(ctx) not in ctx.outer.roots[place.var].loads:
        return False
    begin_to_follow(ctx)
    ctx.known.learn("walks", site(ctx))
    ctx.known.has_stale_flows = True
    return True


def note_store(ctx: Context, target: ir.Ref, ctype: CType) -> None:
    """An array of addresses that is written may be another name for one that is followed."""
    root = ctx.outer.roots.get(target.var)
    if not root or root.by_value:
        return
    if isinstance(ctype, Pointer) and not target.members:
        ctx.known.learn("pointer stored")
    if isinstance(ctype, types.Arithmetic) and ctype.scalar in (ir.LONG, ir.ULONG):
        ctx.known.learn("word stored")


def loaded(ctx: Context, place: ir.Ref, load: ir.Expr, pointer: Pointer) -> Cursor | None:
    """`load` reads the pointer at `place`, perhaps from a parameter that holds only a part of it."""
    roots = ctx.outer.roots
    if not are_followed(ctx) or not isinstance(load, ir.Ref) or not {place.var, load.var} <= roots.keys():
        return None
    if ctx.outer.may_change(place) or ctx.outer.may_change(load):
        return None
    if not load.members and ctx.known.assumes("pointer stored"):
        return None
    return _cursor(_array(ctx, _source(load), ctx.outer.spell_every(load), pointer), rows.pointer(load))


def from_integer(ctx: Context, load: ir.Expr, pointer: Pointer) -> Cursor | None:
    """An address that an array holds as a `uintptr_t` or the like."""
    if not isinstance(load, ir.Ref) or not load.indices or load.type.size != _WORD or not are_followed(ctx):
        return None
    return None if ctx.known.assumes("word stored") else loaded(ctx, load, load, pointer)


def retyped(ctx: Context, cursor: Cursor, pointer: Pointer) -> Cursor:
    """A loaded `void *`, converted: rows of the new type rather than of bytes."""
    root = ctx.outer.roots[cursor.ref.var]
    if not cursor.base or cursor != _cursor(root, cursor.base):
        return cursor
    arrays = [_array(ctx, source, root.var.label, pointer) for source in root.sources]
    return _cursor(arrays[0], cursor.base) if len(arrays) == 1 else cursor


def _cursor(array: Root, base: ir.Expr) -> Cursor:
    return Cursor(ir.Ref(array.var), array.type, base=base)


def _array(ctx: Context, source: ir.Source, label: str, pointer: Pointer) -> Root:
    ctype = ArrayOf(_element(pointer), None)
    array = _recurring(ctx, source.array, ctype) or ctx.outer.rows(label, ctype, source, ctx.span)
    array.sources += (source,) * (source not in array.sources)
    return array


def _element(pointer: Pointer) -> CType:
    try:
        types.element(pointer.target)
    except Refusal:
        return types.BYTE
    return types.qualified(types.leaf(pointer.target), False)


def _recurring(ctx: Context, name: str, ctype: ArrayOf) -> Root | None:
    """The nodes of a list or a tree are rows of one array, however many links lead to them."""
    by_name = {root.var.name: root for root in ctx.outer.roots.values()}
    holder = by_name[name]
    while holder.sources and holder.type != ctype:
        holder = by_name[holder.sources[0].array]
    return holder if holder.sources and isinstance(ctype.element, Record) else None


def _source(load: ir.Ref) -> ir.Source:
    element = load.var.element
    if load.view or not isinstance(element, ir.Struct):
        return ir.Source(load.var.name, _WORD, 0, _WORD, _WORD)
    (first, end), step = member_run(element, load.members), _WORD
    subscripts = [k for k, each in enumerate(load.members) if not isinstance(each, str)]
    if subscripts and subscripts[-1] - subscripts[0] < len(subscripts):  # as in `s.items[k].buffer`
        item, inside = replace(load, members=load.members[: subscripts[-1] + 1]).type, subscripts[-1] + 1
        if isinstance(item, ir.Struct):
            first, step = first + member_run(item, load.members[inside:])[0], item.size
    return ir.Source(load.var.name, max(element.size, end), first, end, step)
